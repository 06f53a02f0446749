/*
 * feed.h
 *	  One model and its features in a batch node: from the child's rows to answers.
 *
 * A feed lives in the memory context that it was created in.
 */
#ifndef TG_SCORING_FEED_H
#define TG_SCORING_FEED_H

#include "nodes/execnodes.h"

#include "features/scorer.h"

typedef struct TgFeed TgFeed;

/* The row that the child is on. */
typedef struct TgChildRow
{
	TupleTableSlot *returned;
	TupleTableSlot *scanned; /* the table's own, if the child scans one */
} TgChildRow;

/* The whole-row Var of a named type that a lone feature is, or converts; else NULL. */
extern const Var *tg_feed_whole_row(const Expr *feature);

/* The members of a lone ROW or ARRAY that mean the same without it; else NIL. */
extern List *tg_feed_members(const Expr *feature);

/* arguments are a call's, as node.h describes them. */
extern bool tg_feed_model_is_fixed(const List *arguments, const PlanState *child);

/* It takes max_rows at a time, of which any one model gets at most batch_size. */
extern TgFeed *tg_feed_create(const List *arguments, PlanState *child, int answers, int batch_size,
							  int max_rows);

/* False if there is no room for another. */
extern bool tg_feed_add(TgFeed *feed, TgChildRow from, int row);
extern void tg_feed_run(TgFeed *feed);
extern Datum tg_feed_answer(TgFeed *feed, int row, TgAnswerKind kind, bool *isnull);
extern void tg_feed_clear(TgFeed *feed);

/* Clears the feed and lets go of its models. */
extern void tg_feed_rest(TgFeed *feed);

#endif /* TG_SCORING_FEED_H */
