/*
 * cost.h
 *	  Telling the planner what a model costs.
 */
#ifndef TG_SCORING_COST_H
#define TG_SCORING_COST_H

#include "nodes/primnodes.h"

/* Of one call, in the planner's units. False if the model is not known yet, or may not be read. */
extern bool tg_cost_of_call(const FuncExpr *call, Cost *cost);

/* Installs the hook that offers parallel scans of tables that are small but costly to score. */
extern void tg_cost_init(void);

#endif /* TG_SCORING_COST_H */
