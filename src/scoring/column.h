/*
 * column.h
 *	  An attachment that is bound to one version of its model, and ready to score rows.
 *
 * It lives in the memory context that it was created in, and needs the table to stay locked.
 */
#ifndef TG_SCORING_COLUMN_H
#define TG_SCORING_COLUMN_H

#include "executor/tuptable.h"

#include "features/scorer.h"
#include "scoring/attachment.h"
#include "scoring/score_cast.h"

typedef struct TgScoredColumn
{
	const TgAttachment *attachment;
	int32 version;
	List *features; /* the attribute numbers that this version reads */
	TgScorer *scorer;
	TgScoreCast *score_cast;
	TgScoreCast *version_cast; /* NULL without a version column */

	/* Room for one row's features, if they go by position. */
	Datum *values;
	bool *nulls;
} TgScoredColumn;

/*
 * Reads the model under the active snapshot, with the rights of the table's owner. An attachment
 * without features takes them by name.
 */
extern TgScoredColumn *tg_column_bind(Relation table, const TgAttachment *attachment, int max_rows);

/*
 * Raises an error if the model does not fit the columns, and returns those that it reads. A bare
 * check reads the model as the current user, and has bare casts.
 */
extern List *tg_column_check(Relation table, const TgAttachment *attachment, bool bare);

/* Adds a row of the table to the scorer, and returns its number there. */
extern int tg_column_add(TgScoredColumn *column, TupleTableSlot *row);

/* After a run, what goes in the score column and in the version column. */
extern Datum tg_column_score(TgScoredColumn *column, int row, bool *isnull);
extern Datum tg_column_version(TgScoredColumn *column);

/* Whether two versions of a row differ in any of these attributes, or in this one. */
extern bool tg_column_any_differs(TupleTableSlot *a, TupleTableSlot *b, const List *attributes);
extern bool tg_column_differs(TupleTableSlot *a, TupleTableSlot *b, AttrNumber attribute);

/* Has errors name the table, the column and the model, until tg_column_leave. */
typedef struct TgColumnScope
{
	ErrorContextCallback callback;
	Relation table;
	const TgAttachment *attachment;
} TgColumnScope;

extern void tg_column_enter(TgColumnScope *scope, Relation table, const TgAttachment *attachment);
extern void tg_column_leave(TgColumnScope *scope);

#endif /* TG_SCORING_COLUMN_H */
