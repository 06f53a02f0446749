/*
 * rewrite.c
 *	  Putting batch nodes into a statement's plan as it starts to run.
 *
 * Doing this after planning needs no preloading, leaves cached plans as they are, and lets
 * tgraph.batch_size apply to them at once. Parallel workers receive the rewritten plan.
 *
 * The plan is walked from the top with the demand for each node's rows. A batch node reads ahead,
 * so it goes only where every row would be read anyway.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "features/scorer.h"
#include "scoring/pushdown.h"
#include "scoring/rewrite.h"
#include "scoring/split.h"

typedef struct Rewrite
{
	TgStatement statement;

	/* For each subplan: whether a CteScan reads it, and the least that its readers demand. */
	bool *scanned;
	TgDemand *demands;
} Rewrite;

static const TgDemand every_row = {.all = true};
static const TgDemand some_rows = {.all = false};

static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;

static TgDemand
child_demand(const Plan *plan, int child, TgDemand demand)
{
	switch (nodeTag(plan))
	{
		case T_Sort:
		case T_Hash:
			return every_row;
		case T_Agg:
			return ((Agg *) plan)->aggstrategy == AGG_PLAIN ||
						   ((Agg *) plan)->aggstrategy == AGG_HASHED
					   ? every_row
					   : demand;
		case T_SetOp:
			return ((SetOp *) plan)->strategy == SETOP_HASHED ? every_row : some_rows;
		case T_Limit:
		case T_MergeJoin:
			return some_rows;
		case T_WindowAgg:
			return ((WindowAgg *) plan)->runCondition == NIL ? demand : some_rows;
		case T_NestLoop:
			if (child == 1 &&
				(((Join *) plan)->inner_unique || (((Join *) plan)->jointype != JOIN_INNER &&
												   ((Join *) plan)->jointype != JOIN_LEFT)))
				return some_rows;
			return demand;
		case T_HashJoin:
			/* It may fetch one outer row, find that nothing could match, and stop. */
			if (child == 0 && demand.all)
				demand.hash_joins = lappend_int(list_copy(demand.hash_joins), plan->plan_node_id);
			return demand;
		default:
			return demand;
	}
}

static void
note_cte_scan(Rewrite *rewrite, const CteScan *scan, const TgDemand *demand)
{
	TgDemand *noted = &rewrite->demands[scan->ctePlanId - 1];

	if (!rewrite->scanned[scan->ctePlanId - 1])
		*noted = every_row;
	rewrite->scanned[scan->ctePlanId - 1] = true;
	noted->all &= demand->all;
	noted->hash_joins = list_union_int(noted->hash_joins, demand->hash_joins);
	noted->streaming |= demand->streaming;
}

/* Scans of common table expressions may hide below a node that is left alone. */
static void
note_unknown_scans(Rewrite *rewrite)
{
	for (int i = 0; i < list_length(rewrite->statement.original->subplans); i++)
	{
		rewrite->scanned[i] = true;
		rewrite->demands[i] = some_rows;
	}
}

/* Returns the same plan if nothing in it changes. */
static Plan *
rewrite_plan(Rewrite *rewrite, Plan *plan, TgDemand demand)
{
	List *children = NIL;
	bool changed = false;
	Plan *split;
	ListCell *cell;

	check_stack_depth();
	if (!tg_plan_is_known(plan))
	{
		note_unknown_scans(rewrite);
		return plan;
	}
	foreach(cell, plan->initPlan)
		if (lfirst_node(SubPlan, cell)->subLinkType == ARRAY_SUBLINK)
			rewrite->demands[lfirst_node(SubPlan, cell)->plan_id - 1] = every_row;
	if (demand.all && (split = tg_split_plan(&rewrite->statement, plan, &demand)) != NULL)
	{
		split->lefttree = rewrite_plan(rewrite, split->lefttree, demand);
		return split;
	}
	if (child_demand(plan, 0, demand).all &&
		(split = tg_push_calls_down(&rewrite->statement, plan)) != NULL)
		plan = split;
	if (IsA(plan, CteScan))
		note_cte_scan(rewrite, (CteScan *) plan, &demand);

	foreach(cell, tg_plan_children(plan))
	{
		children = lappend(children,
						   rewrite_plan(rewrite, lfirst(cell),
										child_demand(plan, foreach_current_index(cell), demand)));
		changed |= llast(children) != lfirst(cell);
	}
	return changed ? tg_plan_with_children(plan, children) : plan;
}

/* NULL if nothing changes. */
static PlannedStmt *
rewrite_statement(const PlannedStmt *original, TgDemand demand)
{
	int count = list_length(original->subplans);
	Rewrite rewrite = {{.original = original, .last_node_id = -1},
					   palloc0(count),
					   palloc0(sizeof(TgDemand) * count)};
	PlannedStmt *copy = memcpy(palloc(sizeof(PlannedStmt)), original, sizeof(PlannedStmt));
	bool changed;

	copy->planTree = rewrite_plan(&rewrite, original->planTree, demand);
	changed = copy->planTree != original->planTree;

	/* A subplan is planned before whatever uses it. */
	copy->subplans = list_copy(original->subplans);
	for (int i = count - 1; i >= 0; i--)
	{
		Plan *subplan = list_nth(original->subplans, i);

		if (subplan == NULL)
			continue;
		lfirst(list_nth_cell(copy->subplans, i)) = rewrite_plan(
			&rewrite, subplan, IsA(subplan, ModifyTable) ? every_row : rewrite.demands[i]);
		changed |= list_nth(copy->subplans, i) != subplan;
	}
	return changed ? copy : NULL;
}

/* Plans depend on every function that is not built in, so most are passed over here. */
static bool
may_call_predict(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->invalItems)
		if (lfirst_node(PlanInvalItem, cell)->cacheId == PROCOID)
			return true;
	return false;
}

/* A cursor may move backward, or be asked for the row that its scan is on. */
static bool
is_cursor(const QueryDesc *query, int flags)
{
	return (flags & EXEC_FLAG_BACKWARD) ||
		   (ActivePortal != NULL && ActivePortal->name[0] != '\0' &&
			list_member_ptr(ActivePortal->stmts, query->plannedstmt));
}

static void
start_next(QueryDesc *query, int flags)
{
	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

/*
 * The rewritten plan belongs to the executor's state, and goes with it. The caller's QueryDesc may
 * last longer, so it gets the original back.
 */
static void
executor_start(QueryDesc *query, int flags)
{
	PlannedStmt *original = query->plannedstmt;
	PlannedStmt *rewritten;
	MemoryContext context;
	MemoryContext previous;

	if (tg_batch_size == 1 || !may_call_predict(original))
	{
		start_next(query, flags);
		return;
	}
	context = AllocSetContextCreate(CurrentMemoryContext, "tgraph rewrite", ALLOCSET_DEFAULT_SIZES);
	previous = MemoryContextSwitchTo(context);
	rewritten = rewrite_statement(original, (TgDemand){!is_cursor(query, flags), true, NIL});
	MemoryContextSwitchTo(previous);

	query->plannedstmt = rewritten != NULL ? rewritten : original;
	start_next(query, flags);
	query->plannedstmt = original;
	if (rewritten != NULL)
		MemoryContextSetParent(context, query->estate->es_query_cxt);
	else
		MemoryContextDelete(context);
}

static void
executor_run(TG_EXECUTOR_RUN_PARAMETERS)
{
	if (query->estate->es_plannedstmt != query->plannedstmt || IsParallelWorker())
		tg_batch_nodes_start(query->planstate, count == 0);
	(next_executor_run ? next_executor_run : standard_ExecutorRun)(TG_EXECUTOR_RUN_ARGUMENTS);
}

void
tg_rewrite_init(void)
{
	tg_batch_node_register();
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
	next_executor_run = ExecutorRun_hook;
	ExecutorRun_hook = executor_run;
}
