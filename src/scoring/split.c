/*
 * split.c
 *	  Moving the calls of one plan node into a batch node above it.
 *
 * A node's quals run in order and then its target list, each only for the rows that passed what
 * came before. Row security relies on that, and so does a qual that guards a call. So a batch node
 * takes over from some point in that order to the end, and scores only what was certain to be
 * scored at that point. Calls at an earlier point get another batch node below it.
 *
 * Only the calls' arguments are computed early. All else that moves up, volatile functions too, is
 * evaluated for one row at a time, as before.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "scoring/calls.h"
#include "scoring/feed.h"
#include "scoring/split.h"

/* A node is worth batching at this many rows, or at a cost that dwarfs setting a batch up. */
#define MIN_ROWS 8
#define MIN_COST 100
#define MIN_SCAN_COST 5

typedef struct Split
{
	List *calls;	 /* as they are in the original */
	bool from_table; /* the batch node reads the columns of the child's table itself */
	List *child_targetlist;
	List *passed;	 /* a target list of the child's columns that go up */
	List *call_vars; /* what stands for the calls above; numbered after passed is complete */
} Split;

bool
tg_split_pays(const Plan *plan)
{
	/* A filter's estimate is often far off, and does not count the rows that it scores itself. */
	return plan->plan_rows >= MIN_ROWS ||
		   plan->total_cost >= (IsA(plan, SeqScan) ? MIN_SCAN_COST : MIN_COST);
}

static bool
is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, MergeJoin) || IsA(plan, HashJoin);
}

/*
 * How many of the last join quals are mere filters. An outer or semi join needs its quals to find
 * its matches, and one that stops at a unique match needs the equalities that prove it unique.
 */
static int
count_join_filters(const Plan *plan)
{
	const Join *join = (const Join *) plan;
	int count = 0;

	if (!is_join(plan) || join->jointype != JOIN_INNER)
		return 0;
	for (; count < list_length(join->joinqual); count++)
	{
		OpExpr *qual = list_nth(join->joinqual, list_length(join->joinqual) - 1 - count);

		if (join->inner_unique && IsA(qual, OpExpr) &&
			op_mergejoinable(qual->opno, exprType(linitial(qual->args))))
			break;
	}
	return count;
}

/* The quals that could as well be applied above the node, in their order. */
static List *
movable_quals(const Plan *plan)
{
	int count = count_join_filters(plan);
	List *joinqual = count > 0 ? ((const Join *) plan)->joinqual : NIL;

	return list_concat(list_copy_tail(joinqual, list_length(joinqual) - count), plan->qual);
}

static void
drop_last_quals(Plan *plan, int count)
{
	int kept = list_length(plan->qual) - count;

	plan->qual = list_truncate(list_copy(plan->qual), Max(kept, 0));
	if (kept < 0)
	{
		Join *join = (Join *) plan;

		join->joinqual =
			list_truncate(list_copy(join->joinqual), list_length(join->joinqual) + kept);
	}
}

static bool
all_share_runs(const List *calls, const List *others)
{
	ListCell *cell;

	foreach(cell, others)
		if (!tg_calls_share_run(calls, lfirst(cell)))
			return false;
	return true;
}

/* The first of the quals that the batch node takes over, whose calls are all that the rest need. */
static int
choose_first_qual(List *quals, List *target_calls, List **qual_calls)
{
	int first = list_length(quals);
	List *later = NIL;

	*qual_calls = NIL;
	for (int i = first - 1; i >= 0; i--)
	{
		List *calls = tg_calls_certain(NIL, list_nth(quals, i));

		if (calls == NIL)
			continue;
		if (list_difference(later, calls) != NIL || !all_share_runs(calls, target_calls))
			break;
		*qual_calls = later = calls;
		first = i;
	}
	return first;
}

static Node *
refer_to_scan_tuple(Node *node, void *context)
{
	Split *split = context;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (IsA(node, FuncExpr))
		foreach(cell, split->calls)
			if (equal(node, lfirst(cell)))
			{
				Var *var = makeVar(INDEX_VAR, foreach_current_index(cell) + 1, exprType(node), -1,
								   exprCollation(node), 0);

				split->call_vars = lappend(split->call_vars, var);
				return (Node *) var;
			}

	/* These are what only the child can compute. */
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc))
	{
		Var *column = tg_targetlist_add(&split->child_targetlist, (Expr *) node, OUTER_VAR);

		return (Node *) tg_targetlist_add(&split->passed, (Expr *) column, INDEX_VAR);
	}
	return expression_tree_mutator(node, refer_to_scan_tuple, context);
}

static Expr *
provide_value(Split *split, Expr *value)
{
	if (IsA(value, Const) ||
		(split->from_table && IsA(value, Var) && ((Var *) value)->varattno > 0))
		return value;
	return (Expr *) tg_targetlist_add(&split->child_targetlist, value, OUTER_VAR);
}

static List *
provide_values(Split *split, const List *values)
{
	List *provided = NIL;
	ListCell *cell;

	foreach(cell, values)
		provided = lappend(provided, provide_value(split, lfirst(cell)));
	return provided;
}

/* A lone feature is not put together only to be taken apart again. */
static Expr *
provide_lone_feature(Split *split, Expr *feature)
{
	if (split->from_table && tg_feed_whole_row(feature) != NULL)
		return feature;
	if (tg_feed_members(feature) == NIL)
		return provide_value(split, feature);
	feature = copyObject(feature);
	if (IsA(feature, RowExpr))
		((RowExpr *) feature)->args = provide_values(split, tg_feed_members(feature));
	else
		((ArrayExpr *) feature)->elements = provide_values(split, tg_feed_members(feature));
	return feature;
}

static Expr *
provide_call(Split *split, const FuncExpr *call)
{
	FuncExpr *copy = memcpy(palloc(sizeof(FuncExpr)), call, sizeof(FuncExpr));

	if (list_length(call->args) == 2)
	{
		Expr *model = provide_value(split, linitial(call->args));

		copy->args = list_make2(model, provide_lone_feature(split, lsecond(call->args)));
	}
	else
		copy->args = provide_values(split, call->args);
	return (Expr *) copy;
}

/* Whether another batch node may come between this one and its child. */
static bool
has_earlier_calls(const Plan *child, const List *calls)
{
	ListCell *cell;

	foreach(cell, calls)
		if (tg_calls_certain(NIL, (Node *) lfirst_node(FuncExpr, cell)->args) != NIL)
			return true;
	return tg_calls_certain(NIL, (Node *) child->qual) != NIL;
}

/* UPDATE's SET (a, b) = (SELECT ...) ties entries of the target list to one another. */
static bool
sets_several_columns(Node *node, void *context)
{
	if (node != NULL && IsA(node, SubPlan) && ((SubPlan *) node)->subLinkType == MULTIEXPR_SUBLINK)
		return true;
	return node != NULL && expression_tree_walker(node, sets_several_columns, context);
}

Plan *
tg_split_plan(TgStatement *statement, const Plan *plan, const TgDemand *demand)
{
	Split split = {0};
	List *quals;
	List *target_calls;
	List *qual_calls;
	Plan *child;
	CustomScan *node;
	ListCell *cell;

	if (!tg_split_pays(plan) || !tg_plan_projects(plan) || (IsA(plan, Result) && !plan->lefttree))
		return NULL;
	quals = movable_quals(plan);
	target_calls = tg_calls_certain(NIL, (Node *) plan->targetlist);
	quals = list_copy_tail(quals, choose_first_qual(quals, target_calls, &qual_calls));
	split.calls = list_concat_unique(list_copy(qual_calls), target_calls);
	if (split.calls == NIL || sets_several_columns((Node *) plan->targetlist, NULL))
		return NULL;

	child = tg_plan_copy(plan);
	child->initPlan = NIL;
	drop_last_quals(child, list_length(quals));
	split.from_table = tg_plan_scans_table(child) && !has_earlier_calls(child, split.calls);

	node = tg_batch_node_create(demand, list_length(qual_calls));
	node->scan.plan.targetlist = (List *) refer_to_scan_tuple((Node *) plan->targetlist, &split);
	node->scan.plan.qual = (List *) refer_to_scan_tuple((Node *) quals, &split);
	node->scan.plan.initPlan = plan->initPlan;
	foreach(cell, split.call_vars)
		lfirst_node(Var, cell)->varattno += list_length(split.passed);
	node->custom_scan_tlist = split.passed;
	foreach(cell, split.calls)
		node->custom_scan_tlist =
			lappend(node->custom_scan_tlist,
					makeTargetEntry(provide_call(&split, lfirst(cell)),
									list_length(node->custom_scan_tlist) + 1, NULL, false));
	child->targetlist = split.child_targetlist;

	if (list_length(node->custom_scan_tlist) > MaxTupleAttributeNumber ||
		list_length(child->targetlist) > MaxTupleAttributeNumber ||
		!tg_plan_is_pure(statement, child))
		return NULL;
	tg_plan_place_above(statement, &node->scan.plan, child);
	return &node->scan.plan;
}
