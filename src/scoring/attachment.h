/*
 * attachment.h
 *	  A column that a model keeps scored, as its triggers record it.
 *
 * There is no catalog of attachments but pg_trigger, so dumps, partitions and DROP TABLE need no
 * help. Each has a trigger on tgraph.hold_columns, which does nothing. Its UPDATE OF list has the
 * score, the version if there is one, and the features: there they follow renames and cannot be
 * dropped. Its arguments have the rest. The triggers on tgraph.score do the work; they cannot have
 * such a list, which would hide what other triggers change. All start with the attachment's number.
 */
#ifndef TG_SCORING_ATTACHMENT_H
#define TG_SCORING_ATTACHMENT_H

#include "nodes/bitmapset.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

#include "catalog/name.h"

#define TG_HOLD_FUNCTION "hold_columns"
#define TG_SCORE_FUNCTION "score"

typedef enum TgMode
{
	TG_MODE_ROW,
	TG_MODE_STATEMENT
} TgMode;

/* By TgMode, and then NULL. */
extern const char *const tg_mode_names[];

typedef struct TgAttachment
{
	Oid relid;
	int number;
	TgModelName model;
	TgMode mode;
	AttrNumber score;
	AttrNumber version; /* InvalidAttrNumber if there is none */
	List *features;		/* attribute numbers */

	/* What the features were called when they were matched by name; NIL if they go by position. */
	List *names;
	bool inherited; /* from a partitioned table */
} TgAttachment;

/* One of the triggers on either function. */
typedef struct TgAttachedTrigger
{
	const char *name;
	int number;
	bool enabled;
	TgAttachment *attachment; /* only in the one that holds the columns */
} TgAttachedTrigger;

/*
 * A table's triggers and attachments, or with InvalidOid the database's. They take no lock on it.
 */
extern List *tg_attachment_triggers(Oid relid);
extern List *tg_attachment_list(Oid relid);

/* Raises an error if the column is not attached. */
extern TgAttachment *tg_attachment_of_column(Oid relid, const char *column);

/* From the relation cache. NULL if there is none. */
extern TgAttachment *tg_attachment_by_number(Relation table, int number);

/* Whether this trigger of its table is one of the attachment's. */
extern bool tg_attachment_owns(const TgAttachment *attachment, const Trigger *trigger);

/* False if a trigger that scores has been disabled or dropped. */
extern bool tg_attachment_is_enabled(const TgAttachment *attachment);

/* The number that a trigger's arguments start with; 0 if they do not. */
extern int tg_attachment_number(int nargs, char *const *args);

/* The columns and the arguments of the trigger that holds them, as SQL. */
extern char *tg_attachment_columns_sql(const TgAttachment *attachment);
extern char *tg_attachment_arguments_sql(const TgAttachment *attachment);

/* The attribute numbers of a table's score and version columns. */
extern Bitmapset *tg_attachment_written_columns(Oid relid);

/* The attachments to any version of the model in table, whose owners may read it. */
extern List *tg_attachment_users(const TgModelName *model, Oid table);

/* Raises an error if a trigger uses this version of the model in table, or without one, any. */
extern void tg_attachment_check_unused(const TgModelName *model, Oid table);

#endif /* TG_SCORING_ATTACHMENT_H */
