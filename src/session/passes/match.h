/*
 * match.h
 *	  Questions that several passes ask of a graph. Each takes NULL for a node or a value, and then
 *	  says no.
 */
#ifndef TG_SESSION_PASSES_MATCH_H
#define TG_SESSION_PASSES_MATCH_H

#include <math.h>

#include "ops/operands.h"
#include "session/pass.h"

static inline bool
tg_node_is_view(const TgNode *node)
{
	return node != NULL && (node->op->flags & TG_OP_VIEW);
}

/* The value's producer if it is of this op, whatever else uses the value; else NULL. */
static inline const TgNode *
tg_producer(const TgValue *value, const char *op_type)
{
	return value != NULL && tg_node_is(value->producer, op_type) ? value->producer : NULL;
}

/* The value that this one is a view of, as long as nothing else uses any of them. */
extern TgValue *tg_behind_views(TgValue *value);

/* Whether the value is a constant of one float, which is then returned in number. */
extern bool tg_match_number(const TgValue *value, double *number);

/* Whether a number from a file is the one that is meant, as nearly as float32 can say. */
static inline bool
tg_nearly(double found, double meant)
{
	return fabs(found - meant) <= fabs(meant) * 2e-7;
}

/* Whether the value is a constant of one float that is nearly this number. */
extern bool tg_is_number(const TgValue *value, double number);

/* If a node of two inputs has a constant number as one, the other. */
extern TgValue *tg_match_beside_number(const TgNode *node, double *number);

/* If the value is another of its type times or over a constant number, that other. */
extern TgValue *tg_match_scaled(const TgValue *value, double *factor);

/*
 * Whether the value comes from a Transpose, whose input's axis for each of its own is then given.
 */
extern bool tg_match_transpose(const TgValue *value, int64 perm[TG_MAX_RANK]);

#endif /* TG_SESSION_PASSES_MATCH_H */
