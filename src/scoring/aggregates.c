/*
 * aggregates.c
 *	  Moving the calls in aggregates' arguments down to where the rows come from.
 *
 * They become entries of the child's target list, which a batch node can then take over. They go
 * through an Append, so that each partition's scan is read directly.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "scoring/calls.h"
#include "scoring/split.h"

typedef struct Pushdown
{
	List *calls;
	bool in_aggregate;
	List *targetlist; /* what the Agg needs, in terms of its old child's columns */
} Pushdown;

static Node *
refer_to_child(Node *node, void *context)
{
	Pushdown *pushdown = context;
	bool was_in_aggregate = pushdown->in_aggregate;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) ||
		(pushdown->in_aggregate && IsA(node, FuncExpr) && list_member(pushdown->calls, node)))
		return (Node *) tg_targetlist_add(&pushdown->targetlist, (Expr *) node, OUTER_VAR);
	pushdown->in_aggregate |= IsA(node, Aggref);
	node = expression_tree_mutator(node, refer_to_child, context);
	pushdown->in_aggregate = was_in_aggregate;
	return node;
}

static Node *
substitute_columns(Node *node, void *targetlist)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, targetlist, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, substitute_columns, targetlist);
}

/* Whether its entries can be evaluated twice, or not at all, with nothing to tell by. */
static bool
only_names_columns(const List *targetlist)
{
	ListCell *cell;

	foreach(cell, targetlist)
	{
		Expr *expression = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(expression, ConvertRowtypeExpr))
			expression = ((ConvertRowtypeExpr *) expression)->arg;
		if (!IsA(expression, Var) && !IsA(expression, Const))
			return false;
	}
	return true;
}

static List *
pass_on(const List *targetlist)
{
	List *passed = NIL;
	ListCell *cell;

	foreach(cell, targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		passed = lappend(passed, makeTargetEntry((Expr *) makeVarFromTargetEntry(OUTER_VAR, entry),
												 entry->resno, NULL, false));
	}
	return passed;
}

/* A plan that gives the target list, which is in terms of plan's columns and uses agg's params. */
static Plan *
project(TgStatement *statement, Plan *plan, List *targetlist, const Plan *agg)
{
	Plan *result;

	check_stack_depth();
	if (IsA(plan, Append) && ((Append *) plan)->nasyncplans == 0 &&
		!contain_subplans((Node *) targetlist))
	{
		List *children = NIL;
		ListCell *cell;

		foreach(cell, tg_plan_children(plan))
			children = lappend(children, project(statement, lfirst(cell), targetlist, agg));
		result = tg_plan_with_children(plan, children);
		result->targetlist = pass_on(targetlist);
	}
	else if (tg_plan_projects(plan) && only_names_columns(plan->targetlist))
	{
		result = tg_plan_copy(plan);
		result->targetlist = (List *) substitute_columns((Node *) targetlist, plan->targetlist);
	}
	else
	{
		result = (Plan *) makeNode(Result);
		tg_plan_place_above(statement, result, plan);
		result->targetlist = targetlist;
	}
	result->extParam = bms_union(result->extParam, agg->allParam);
	result->allParam = bms_union(result->allParam, agg->allParam);
	return result;
}

Plan *
tg_split_aggregates(TgStatement *statement, const Agg *agg)
{
	Plan *child = agg->plan.lefttree;
	Pushdown pushdown = {0};
	List *columns;
	Agg *copy;

	if (!tg_split_pays(child))
		return NULL;
	pushdown.calls = tg_calls_aggregated(NIL, (Node *) agg->plan.targetlist);
	pushdown.calls = tg_calls_aggregated(pushdown.calls, (Node *) agg->plan.qual);
	if (pushdown.calls == NIL || !tg_plan_is_pure(statement, child))
		return NULL;

	copy = (Agg *) tg_plan_copy(&agg->plan);
	columns = pass_on(child->targetlist);

	/* Grouping sets refer to the child's columns from many places, so all stay where they are. */
	if (agg->groupingSets != NIL)
		pushdown.targetlist = list_copy(columns);
	copy->grpColIdx = palloc(sizeof(AttrNumber) * agg->numCols);
	for (int i = 0; i < agg->numCols; i++)
	{
		Expr *column = list_nth_node(TargetEntry, columns, agg->grpColIdx[i] - 1)->expr;

		copy->grpColIdx[i] = tg_targetlist_add(&pushdown.targetlist, column, OUTER_VAR)->varattno;
	}
	copy->plan.targetlist = (List *) refer_to_child((Node *) agg->plan.targetlist, &pushdown);
	copy->plan.qual = (List *) refer_to_child((Node *) agg->plan.qual, &pushdown);
	if (list_length(pushdown.targetlist) > MaxTupleAttributeNumber)
		return NULL;
	copy->plan.lefttree = project(statement, child, pushdown.targetlist, &agg->plan);
	return &copy->plan;
}
