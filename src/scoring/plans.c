/*
 * plans.c
 *	  What the batch node's planning knows about PostgreSQL's plan nodes.
 *
 * A type of node that is not in the table, such as another extension's, is left as it is, with all
 * that is below it, and nothing reads ahead of it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "scoring/plans.h"

#define PROJECTS 0x01
#define SCANS_TABLE (0x02 | PROJECTS)
#define HAS_EFFECTS 0x04

typedef struct PlanType
{
	NodeTag tag;
	size_t size;
	int flags;
	size_t expressions[3]; /* offsets of those beside the target list and qual; 0 for none */
} PlanType;

#define PLAN(type) T_##type, sizeof(type)
#define JOINQUAL offsetof(Join, joinqual)

static const PlanType plan_types[] = {
	{PLAN(SeqScan), SCANS_TABLE},
	{PLAN(IndexScan),
	 SCANS_TABLE,
	 {offsetof(IndexScan, indexqualorig), offsetof(IndexScan, indexorderbyorig)}},
	{PLAN(BitmapHeapScan), SCANS_TABLE, {offsetof(BitmapHeapScan, bitmapqualorig)}},
	{PLAN(SampleScan), SCANS_TABLE, {offsetof(SampleScan, tablesample)}},
	{PLAN(TidScan), SCANS_TABLE, {offsetof(TidScan, tidquals)}},
	{PLAN(TidRangeScan), SCANS_TABLE, {offsetof(TidRangeScan, tidrangequals)}},
	{PLAN(IndexOnlyScan),
	 PROJECTS,
	 {offsetof(IndexOnlyScan, indexqual), offsetof(IndexOnlyScan, indexorderby)}},
	{PLAN(SubqueryScan), PROJECTS},
	{PLAN(FunctionScan), PROJECTS, {offsetof(FunctionScan, functions)}},
	{PLAN(TableFuncScan), PROJECTS, {offsetof(TableFuncScan, tablefunc)}},
	{PLAN(ValuesScan), PROJECTS, {offsetof(ValuesScan, values_lists)}},
	{PLAN(CteScan), PROJECTS},
	{PLAN(NamedTuplestoreScan), PROJECTS},
	{PLAN(WorkTableScan), PROJECTS},
	{PLAN(ForeignScan), PROJECTS, {offsetof(ForeignScan, fdw_exprs)}},
	{PLAN(Result), PROJECTS, {offsetof(Result, resconstantqual)}},
	{PLAN(NestLoop), PROJECTS, {JOINQUAL}},
	{PLAN(MergeJoin), PROJECTS, {JOINQUAL, offsetof(MergeJoin, mergeclauses)}},
	{PLAN(HashJoin), PROJECTS, {JOINQUAL, offsetof(HashJoin, hashclauses)}},
	{PLAN(Agg), PROJECTS},
	{PLAN(Group), PROJECTS},
	{PLAN(WindowAgg), PROJECTS, {offsetof(WindowAgg, startOffset), offsetof(WindowAgg, endOffset)}},
	{PLAN(Gather), PROJECTS},
	{PLAN(GatherMerge), PROJECTS},
	{PLAN(Append)},
	{PLAN(MergeAppend)},
	{PLAN(RecursiveUnion)},
	{PLAN(ProjectSet)},
	{PLAN(Material)},
	{PLAN(Memoize)},
	{PLAN(Sort)},
	{PLAN(IncrementalSort)},
	{PLAN(Unique)},
	{PLAN(Hash)},
	{PLAN(SetOp)},
	{PLAN(Limit), 0, {offsetof(Limit, limitOffset), offsetof(Limit, limitCount)}},
	{PLAN(LockRows), HAS_EFFECTS},
	{PLAN(ModifyTable), HAS_EFFECTS},
};

static const PlanType *
type_of(const Plan *plan)
{
	/* An Append drives an asynchronous scan itself, and a foreign scan may be the write. */
	if (plan->async_capable ||
		(IsA(plan, ForeignScan) && ((ForeignScan *) plan)->operation != CMD_SELECT))
		return NULL;
	for (int i = 0; i < (int) lengthof(plan_types); i++)
		if (plan_types[i].tag == nodeTag(plan))
			return &plan_types[i];
	return NULL;
}

static bool
has_flags(const Plan *plan, int flags)
{
	const PlanType *type = type_of(plan);

	return type != NULL && (type->flags & flags) == flags;
}

bool
tg_plan_is_known(const Plan *plan)
{
	return type_of(plan) != NULL;
}

bool
tg_plan_projects(const Plan *plan)
{
	/* A run condition refers to the target list by position. */
	if (IsA(plan, WindowAgg) && ((WindowAgg *) plan)->runCondition != NIL)
		return false;
	return has_flags(plan, PROJECTS);
}

bool
tg_plan_scans_table(const Plan *plan)
{
	return has_flags(plan, SCANS_TABLE);
}

Plan *
tg_plan_copy(const Plan *plan)
{
	size_t size = type_of(plan)->size;

	return memcpy(palloc(size), plan, size);
}

static List **
child_list(Plan *plan)
{
	if (IsA(plan, Append))
		return &((Append *) plan)->appendplans;
	return IsA(plan, MergeAppend) ? &((MergeAppend *) plan)->mergeplans : NULL;
}

static Plan **
first_child(Plan *plan)
{
	return IsA(plan, SubqueryScan) ? &((SubqueryScan *) plan)->subplan : &plan->lefttree;
}

/* A bitmap and a foreign scan's plan for rechecks are parts of their scans, not children. */
List *
tg_plan_children(const Plan *plan)
{
	Plan *node = unconstify(Plan *, plan);

	if (child_list(node) != NULL)
		return *child_list(node);
	if (*first_child(node) == NULL || IsA(plan, BitmapHeapScan) || IsA(plan, ForeignScan))
		return NIL;
	return plan->righttree ? list_make2(plan->lefttree, plan->righttree)
						   : list_make1(*first_child(node));
}

Plan *
tg_plan_with_children(const Plan *plan, List *children)
{
	Plan *copy = tg_plan_copy(plan);

	if (child_list(copy) != NULL)
		*child_list(copy) = children;
	else
	{
		*first_child(copy) = linitial(children);
		copy->righttree = list_length(children) > 1 ? lsecond(children) : NULL;
	}
	return copy;
}

static bool
subplan_is_pure(TgStatement *statement, int id)
{
	const List *subplans = statement->original->subplans;

	if (statement->purity == NULL)
		statement->purity = palloc0(list_length(subplans) + 1);
	if (statement->purity[id] == '\0')
	{
		const Plan *plan = list_nth(subplans, id - 1);

		statement->purity[id] = plan == NULL || tg_plan_is_pure(statement, plan) ? 'y' : 'n';
	}
	return statement->purity[id] == 'y';
}

static bool
has_impure_subplan(Node *node, void *statement)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) && !subplan_is_pure(statement, ((SubPlan *) node)->plan_id))
		return true;
	return IsA(node, CurrentOfExpr) || expression_tree_walker(node, has_impure_subplan, statement);
}

static bool
expression_is_pure(TgStatement *statement, void *expression)
{
	return !contain_volatile_functions(expression) && !has_impure_subplan(expression, statement);
}

bool
tg_plan_is_pure(TgStatement *statement, const Plan *plan)
{
	const PlanType *type = type_of(plan);
	ListCell *cell;

	check_stack_depth();
	if (type == NULL || (type->flags & HAS_EFFECTS) ||
		!expression_is_pure(statement, plan->targetlist) ||
		!expression_is_pure(statement, plan->qual))
		return false;
	for (int i = 0; i < (int) lengthof(type->expressions) && type->expressions[i] != 0; i++)
		if (!expression_is_pure(statement, *(Node *const *) ((char *) plan + type->expressions[i])))
			return false;
	foreach(cell, plan->initPlan)
	{
		const SubPlan *subplan = lfirst(cell);

		/* A common table expression runs only as far as its scans ask. */
		if (subplan->subLinkType != CTE_SUBLINK && !subplan_is_pure(statement, subplan->plan_id))
			return false;
	}
	if (IsA(plan, CteScan) && !subplan_is_pure(statement, ((CteScan *) plan)->ctePlanId))
		return false;
	foreach(cell, tg_plan_children(plan))
		if (!tg_plan_is_pure(statement, lfirst(cell)))
			return false;
	return true;
}

/* Visits every node, also those that are otherwise left alone. */
static int
last_node_id(const Plan *plan)
{
	List *more = NIL;
	ListCell *cell;
	int last;
	int other;

	if (plan == NULL)
		return 0;
	check_stack_depth();
	if (IsA(plan, BitmapAnd))
		more = ((BitmapAnd *) plan)->bitmapplans;
	else if (IsA(plan, BitmapOr))
		more = ((BitmapOr *) plan)->bitmapplans;
	else if (IsA(plan, CustomScan))
		more = ((CustomScan *) plan)->custom_plans;
	else if (IsA(plan, SubqueryScan) || child_list(unconstify(Plan *, plan)) != NULL)
		more = tg_plan_children(plan);

	last = last_node_id(plan->lefttree);
	other = last_node_id(plan->righttree);
	last = Max(Max(last, other), plan->plan_node_id);
	foreach(cell, more)
	{
		other = last_node_id(lfirst(cell));
		last = Max(last, other);
	}
	return last;
}

/* Parallel query keys a node's shared state and its instrumentation by this. */
static int
new_node_id(TgStatement *statement)
{
	ListCell *cell;

	if (statement->last_node_id < 0)
	{
		statement->last_node_id = last_node_id(statement->original->planTree);
		foreach(cell, statement->original->subplans)
		{
			int last = last_node_id(lfirst(cell));

			statement->last_node_id = Max(statement->last_node_id, last);
		}
	}
	return ++statement->last_node_id;
}

void
tg_plan_place_above(TgStatement *statement, Plan *plan, Plan *child)
{
	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->parallel_safe = child->parallel_safe;
	plan->extParam = child->extParam;
	plan->allParam = child->allParam;
	plan->plan_node_id = new_node_id(statement);
	plan->lefttree = child;
}

Var *
tg_targetlist_add(List **targetlist, Expr *expression, int varno)
{
	TargetEntry *entry = tlist_member(expression, *targetlist);

	if (entry == NULL)
	{
		entry = makeTargetEntry(expression, list_length(*targetlist) + 1, NULL, false);
		*targetlist = lappend(*targetlist, entry);
	}
	return makeVarFromTargetEntry(varno, entry);
}
