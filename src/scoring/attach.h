/*
 * attach.h
 *	  Attaching a model to a column, detaching it, and scoring the rows that are there already.
 */
#ifndef TG_SCORING_ATTACH_H
#define TG_SCORING_ATTACH_H

#include "storage/lockdefs.h"
#include "utils/jsonb.h"
#include "utils/relcache.h"

#include "catalog/name.h"

extern void tg_attach_column(Oid relid, const char *column, const char *model,
							 const Jsonb *options);
extern void tg_detach_column(Oid relid, const char *column);

/* After a deploy: raises an error if the live version does not fit a column that follows it. */
extern void tg_attach_check_live(const TgModelName *model);

/* Unless atomic, it commits as it goes. */
extern void tg_rescore_column(Oid relid, const char *column, const Jsonb *options, bool atomic);

/* Raises an error, before it waits for the lock, unless this is a table of the current user. */
extern Relation tg_attach_open_table(Oid relid, LOCKMODE lock);

/* The attribute numbers of the primary key. Raises an error if there is none. */
extern List *tg_attach_key(Relation table);

/* Raises an error if another trigger could change a row after mode "row" has scored it. */
extern void tg_attach_check_fires_last(Relation table);

#endif /* TG_SCORING_ATTACH_H */
