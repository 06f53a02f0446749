/*
 * simplify.h
 *	  Rewriting a call of predict before it is planned.
 */
#ifndef TG_SCORING_SIMPLIFY_H
#define TG_SCORING_SIMPLIFY_H

#include "nodes/pathnodes.h"

/* A new call that means the same, or NULL. root may be NULL. */
extern FuncExpr *tg_simplify_call(const PlannerInfo *root, const FuncExpr *call);

#endif /* TG_SCORING_SIMPLIFY_H */
