/*
 * pushdown.c
 *	  Moving calls down from the arguments of aggregates and of set-returning functions.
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
#include "scoring/pushdown.h"
#include "scoring/split.h"

typedef struct Pushdown
{
	List *calls;
	bool per_input_row; /* what is being visited runs for a row of the child */
	List *targetlist;	/* what the parent needs, in terms of its old child's columns */
} Pushdown;

static Node *
refer_to_child(Node *node, void *context)
{
	Pushdown *pushdown = context;
	Aggref *aggregate;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) ||
		(pushdown->per_input_row && IsA(node, FuncExpr) && list_member(pushdown->calls, node)))
		return (Node *) tg_targetlist_add(&pushdown->targetlist, (Expr *) node, OUTER_VAR);
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, refer_to_child, context);

	/* Direct arguments are evaluated once for a group, even for one that has no row. */
	aggregate = memcpy(palloc(sizeof(Aggref)), node, sizeof(Aggref));
	aggregate->aggdirectargs = (List *) refer_to_child((Node *) aggregate->aggdirectargs, context);
	pushdown->per_input_row = true;
	aggregate->args = (List *) refer_to_child((Node *) aggregate->args, context);
	aggregate->aggfilter = (Expr *) refer_to_child((Node *) aggregate->aggfilter, context);
	pushdown->per_input_row = false;
	return (Node *) aggregate;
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

/*
 * A plan that gives the target list, which is in terms of plan's columns and parent's parameters.
 */
static Plan *
project(TgStatement *statement, Plan *plan, List *targetlist, const Plan *parent)
{
	Plan *result;

	check_stack_depth();
	if (IsA(plan, Append) && ((Append *) plan)->nasyncplans == 0 &&
		!contain_subplans((Node *) targetlist))
	{
		List *children = NIL;
		ListCell *cell;

		foreach(cell, tg_plan_children(plan))
			children = lappend(children, project(statement, lfirst(cell), targetlist, parent));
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
	result->extParam = bms_union(result->extParam, parent->allParam);
	result->allParam = bms_union(result->allParam, parent->allParam);
	return result;
}

static List *
find_calls(const Plan *plan)
{
	List *calls = NIL;
	ListCell *cell;

	if (IsA(plan, Agg))
		return tg_calls_aggregated(tg_calls_aggregated(NIL, (Node *) plan->targetlist),
								   (Node *) plan->qual);
	foreach(cell, plan->targetlist)
	{
		FuncExpr *entry = (FuncExpr *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(entry, FuncExpr) && entry->funcretset)
			calls = tg_calls_certain(calls, (Node *) entry->args);
	}
	return calls;
}

static void
renumber_groups(Agg *agg, Pushdown *pushdown)
{
	List *columns = pass_on(agg->plan.lefttree->targetlist);
	const AttrNumber *old = agg->grpColIdx;

	/* Grouping sets refer to the child's columns from many places, so all stay where they are. */
	if (agg->groupingSets != NIL)
		pushdown->targetlist = list_copy(columns);
	agg->grpColIdx = palloc(sizeof(AttrNumber) * agg->numCols);
	for (int i = 0; i < agg->numCols; i++)
	{
		Expr *column = list_nth_node(TargetEntry, columns, old[i] - 1)->expr;

		agg->grpColIdx[i] = tg_targetlist_add(&pushdown->targetlist, column, OUTER_VAR)->varattno;
	}
}

Plan *
tg_push_calls_down(TgStatement *statement, const Plan *plan)
{
	Pushdown pushdown = {.per_input_row = IsA(plan, ProjectSet)};
	Plan *copy;

	if (!(IsA(plan, Agg) || IsA(plan, ProjectSet)) || !tg_split_pays(plan->lefttree))
		return NULL;
	pushdown.calls = find_calls(plan);
	if (pushdown.calls == NIL || !tg_plan_is_pure(statement, plan->lefttree))
		return NULL;

	copy = tg_plan_copy(plan);
	if (IsA(copy, Agg))
		renumber_groups((Agg *) copy, &pushdown);
	copy->targetlist = (List *) refer_to_child((Node *) plan->targetlist, &pushdown);
	copy->qual = (List *) refer_to_child((Node *) plan->qual, &pushdown);
	if (list_length(pushdown.targetlist) > MaxTupleAttributeNumber)
		return NULL;
	copy->lefttree = project(statement, plan->lefttree, pushdown.targetlist, plan);
	return copy;
}
