/*
 * plans.h
 *	  What the batch node's planning knows about PostgreSQL's plan nodes.
 *
 * A finished plan may be cached and is never changed. What is to differ is a shallow copy, in the
 * current memory context.
 */
#ifndef TG_SCORING_PLANS_H
#define TG_SCORING_PLANS_H

#include "nodes/plannodes.h"

/* One statement, while its plan is rewritten. */
typedef struct TgStatement
{
	const PlannedStmt *original;
	int last_node_id; /* -1 until one is needed */
	char *purity;	  /* what is known of each subplan's */
} TgStatement;

/* Whether the node's type is one that can be copied and looked into. */
extern bool tg_plan_is_known(const Plan *plan);

/* Whether it evaluates its own target list and qual, so that either may be changed. */
extern bool tg_plan_projects(const Plan *plan);

/* Whether it scans a table, so that each column of its scan tuple can be read. */
extern bool tg_plan_scans_table(const Plan *plan);

extern Plan *tg_plan_copy(const Plan *plan);

/* A node's children, in a list that the caller must not change; and a copy with others. */
extern List *tg_plan_children(const Plan *plan);
extern Plan *tg_plan_with_children(const Plan *plan, List *children);

/* Whether fetching its rows has no effect, so that it cannot matter when they are fetched. */
extern bool tg_plan_is_pure(TgStatement *statement, const Plan *plan);

/* Makes plan a new parent of child, with its estimates and parameters. */
extern void tg_plan_place_above(TgStatement *statement, Plan *plan, Plan *child);

/* A Var for the expression's place in a target list, to which it is added if need be. */
extern Var *tg_targetlist_add(List **targetlist, Expr *expression, int varno);

#endif /* TG_SCORING_PLANS_H */
