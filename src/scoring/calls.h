/*
 * calls.h
 *	  Finding calls of the predict functions in expressions.
 */
#ifndef TG_SCORING_CALLS_H
#define TG_SCORING_CALLS_H

#include "nodes/primnodes.h"

#include "features/answer.h"

/* False if the function is not one of them. */
extern bool tg_call_kind(Oid function, TgAnswerKind *kind);

/*
 * Appends to calls those (FuncExpr) that run whenever the expression is evaluated, each once. A
 * call inside another's arguments is left out, and so is one with a volatile argument.
 */
extern List *tg_calls_certain(List *calls, Node *expression);

/* The same for the arguments of the expression's aggregates, which run for every input row. */
extern List *tg_calls_aggregated(List *calls, Node *expression);

/* Whether one of the calls has the same model and features as this one. */
extern bool tg_calls_share_run(const List *calls, const FuncExpr *call);

#endif /* TG_SCORING_CALLS_H */
