/*
 * split.h
 *	  Moving the calls of one plan node into a batch node above it.
 */
#ifndef TG_SCORING_SPLIT_H
#define TG_SCORING_SPLIT_H

#include "scoring/node.h"
#include "scoring/plans.h"

/* Whether the node is expected to give enough rows to pay for setting up a batch. */
extern bool tg_split_pays(const Plan *plan);

/*
 * A batch node over what is left of plan, which may have more calls that must come first. NULL if
 * there is nothing to move.
 */
extern Plan *tg_split_plan(TgStatement *statement, const Plan *plan, const TgDemand *demand);

#endif /* TG_SCORING_SPLIT_H */
