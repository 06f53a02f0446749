/*
 * pushdown.h
 *	  Moving calls down from the arguments of aggregates and of set-returning functions.
 */
#ifndef TG_SCORING_PUSHDOWN_H
#define TG_SCORING_PUSHDOWN_H

#include "scoring/plans.h"

/* A copy of an Agg or a ProjectSet whose child computes those calls. NULL if there are none. */
extern Plan *tg_push_calls_down(TgStatement *statement, const Plan *plan);

#endif /* TG_SCORING_PUSHDOWN_H */
