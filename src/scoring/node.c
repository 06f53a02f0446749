/*
 * node.c
 *	  The batch node: a Custom Scan that scores blocks of its child's rows.
 *
 * It reads rows until a feed is full, writing features straight into the models' inputs and keeping
 * the other columns aside. Then it runs the models and hands the rows out in their order. An answer
 * is made only as its row goes out, and after the qual unless the qual needs it.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "scoring/calls.h"
#include "scoring/feed.h"
#include "scoring/node.h"

/* custom_private is a list of these integers, and then the demand's hash joins. */
enum
{
	PRIVATE_QUAL_CALLS,
	PRIVATE_STREAMING,
	PRIVATE_HASH_JOINS
};

/* Rows of many models are read further ahead, or each model would get only a few. */
#define MIXED_BATCHES 8

typedef struct Passed
{
	int attribute; /* of the child, counting from 0 */
	int16 length;
	bool by_value;
} Passed;

typedef struct Answer
{
	TgFeed *feed;
	TgAnswerKind kind;
} Answer;

typedef struct BatchState
{
	CustomScanState scan;
	int batch_size; /* the most rows for one run of a model */
	int max_rows;

	/* Whether it may read ahead: see TgDemand. */
	bool all_rows;
	List *hash_joins; /* HashJoinState */

	int npassed;
	Passed *passed;
	int child_attributes; /* how many of the child's those need */
	List *runs;			  /* a call for each feed */
	TgFeed **feeds;
	int nfeeds;
	Answer *answers;
	int nanswers;
	int qual_answers;

	/* The current batch. */
	Datum *values; /* npassed for each row */
	bool *nulls;
	MemoryContext copies;
	size_t copied_bytes;
	int rows;
	int next;
	bool child_done;
} BatchState;

static const CustomScanMethods plan_methods;
static const CustomExecMethods exec_methods;

/* The executor would have checked this for the call that the node stands in for. */
static void
check_may_execute(Oid function)
{
	AclResult result = tg_function_aclcheck(function, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

static void
init_passed(BatchState *state, const List *columns)
{
	state->passed = palloc(sizeof(Passed) * list_length(columns));
	while (IsA(list_nth_node(TargetEntry, columns, state->npassed)->expr, Var))
	{
		const Var *var = (Var *) list_nth_node(TargetEntry, columns, state->npassed)->expr;
		Passed *passed = &state->passed[state->npassed++];

		passed->attribute = var->varattno - 1;
		get_typlenbyval(var->vartype, &passed->length, &passed->by_value);
		state->child_attributes = Max(state->child_attributes, var->varattno);
	}
}

static void
init_batch(BatchState *state, const List *columns)
{
	/* Very wide rows make smaller batches. */
	size_t room = (size_t) work_mem * 1024 / (sizeof(Datum) * (state->npassed + 1));
	int batches = 1;
	ListCell *cell;

	for_each_from(cell, columns, state->npassed)
		if (!tg_feed_model_is_fixed(castNode(FuncExpr, lfirst_node(TargetEntry, cell)->expr)->args,
									outerPlanState(state)))
			batches = MIXED_BATCHES;
	state->batch_size = (int) Min((size_t) Max(tg_batch_size, 2), room);
	state->max_rows = (int) Min((size_t) state->batch_size * batches, room);
	state->values = palloc(sizeof(Datum) * state->npassed * state->max_rows);
	state->nulls = palloc(state->npassed * state->max_rows);
	state->copies =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph batch", ALLOCSET_DEFAULT_SIZES);
}

/* Calls with the same arguments share a feed. */
static void
init_answers(BatchState *state, const List *columns)
{
	int count = list_length(columns) - state->npassed;
	int *feed_of = palloc(sizeof(int) * count);
	int *kinds = palloc0(sizeof(int) * count);

	state->nanswers = count;
	state->answers = palloc(sizeof(Answer) * count);
	for (int i = 0; i < count; i++)
	{
		FuncExpr *call =
			castNode(FuncExpr, list_nth_node(TargetEntry, columns, state->npassed + i)->expr);
		int feed = 0;

		check_may_execute(call->funcid);
		if (!tg_call_kind(call->funcid, &state->answers[i].kind))
			elog(ERROR, "function %u is not one of the predict functions", call->funcid);
		if (!tg_calls_share_run(state->runs, call))
			state->runs = lappend(state->runs, call);
		while (!equal(list_nth_node(FuncExpr, state->runs, feed)->args, call->args))
			feed++;
		feed_of[i] = feed;
		kinds[feed] |= TG_ANSWER_BIT(state->answers[i].kind);
	}

	state->nfeeds = list_length(state->runs);
	state->feeds = palloc(sizeof(TgFeed *) * state->nfeeds);
	for (int i = 0; i < state->nfeeds; i++)
		state->feeds[i] =
			tg_feed_create(list_nth_node(FuncExpr, state->runs, i)->args, outerPlanState(state),
						   kinds[i], state->batch_size, state->max_rows);
	for (int i = 0; i < count; i++)
		state->answers[i].feed = state->feeds[feed_of[i]];
}

static void
begin(CustomScanState *node, EState *estate, int flags)
{
	BatchState *state = (BatchState *) node;
	const CustomScan *plan = (const CustomScan *) node->ss.ps.plan;

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, flags);
	state->qual_answers = list_nth_int(plan->custom_private, PRIVATE_QUAL_CALLS);
	init_passed(state, plan->custom_scan_tlist);
	init_batch(state, plan->custom_scan_tlist);
	init_answers(state, plan->custom_scan_tlist);
}

static bool
may_read_ahead(const BatchState *state)
{
	ListCell *cell;

	foreach(cell, state->hash_joins)
		if (lfirst_node(HashJoinState, cell)->hj_HashTable == NULL)
			return false;
	return state->all_rows;
}

/* False if the batch should end for its size. */
static bool
keep_passed(BatchState *state, TupleTableSlot *slot, int row)
{
	Datum *values = state->values + row * state->npassed;
	bool *nulls = state->nulls + row * state->npassed;

	slot_getsomeattrs(slot, state->child_attributes);
	for (int i = 0; i < state->npassed; i++)
	{
		const Passed *passed = &state->passed[i];

		values[i] = slot->tts_values[passed->attribute];
		nulls[i] = slot->tts_isnull[passed->attribute];
		if (!passed->by_value && !nulls[i])
		{
			MemoryContext previous = MemoryContextSwitchTo(state->copies);

			values[i] = datumCopy(values[i], false, passed->length);
			state->copied_bytes += datumGetSize(values[i], false, passed->length);
			MemoryContextSwitchTo(previous);
		}
	}
	return state->copied_bytes < (size_t) work_mem * 1024;
}

static void
discard_batch(BatchState *state)
{
	ExecClearTuple(state->scan.ss.ss_ScanTupleSlot);
	MemoryContextReset(state->copies);
	state->copied_bytes = 0;
	state->rows = state->next = 0;
}

/* Another partition's node can use the scorers that this one has done with. */
static void
rest(BatchState *state)
{
	for (int i = 0; i < state->nfeeds; i++)
		tg_feed_rest(state->feeds[i]);
}

/* A sequential scan that has begun, with nothing to filter, project, count or recheck. */
static bool
is_bare_scan(const PlanState *child)
{
	return IsA(child, SeqScanState) && ((const ScanState *) child)->ss_currentScanDesc != NULL &&
		   child->plan->targetlist == NIL && child->qual == NULL && child->instrument == NULL &&
		   child->chgParam == NULL && child->state->es_epq_active == NULL;
}

/* False at the end. The executor's way to a bare scan's rows costs as much as a small model. */
static inline bool
fetch_row(PlanState *child, bool bare, TgChildRow *row)
{
	if (bare)
	{
		row->returned = row->scanned = ((ScanState *) child)->ss_ScanTupleSlot;
		return table_scan_getnextslot(((ScanState *) child)->ss_currentScanDesc,
									  ForwardScanDirection, row->scanned);
	}
	row->returned = ExecProcNode(child);

	/* A scan that projects leaves its tuple here, also when it rechecks a row that was updated. */
	row->scanned = child->ps_ProjInfo ? child->ps_ExprContext->ecxt_scantuple : row->returned;
	return !TupIsNull(row->returned);
}

static void
read_rows(BatchState *state)
{
	PlanState *child = outerPlanState(state);
	MemoryContext per_row = state->scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	int limit = may_read_ahead(state) ? state->max_rows : 1;
	bool bare = is_bare_scan(child);
	bool room = true;

	for (int row = 0; room && row < limit; state->rows = ++row)
	{
		TgChildRow from;
		MemoryContext previous;

		if (!fetch_row(child, bare, &from))
		{
			state->child_done = true;
			break;
		}
		if (!per_row->isReset)
			MemoryContextReset(per_row);
		previous = MemoryContextSwitchTo(per_row);
		for (int i = 0; i < state->nfeeds; i++)
			room &= tg_feed_add(state->feeds[i], from, row);
		MemoryContextSwitchTo(previous);
		if (state->npassed > 0)
			room &= keep_passed(state, from.returned, row);
	}
}

/* False at the end of the child's rows. */
static pg_noinline bool
score_batch(BatchState *state)
{
	MemoryContext previous;

	discard_batch(state);
	for (int i = 0; i < state->nfeeds; i++)
		tg_feed_clear(state->feeds[i]);
	if (!state->child_done)
		read_rows(state);
	if (state->rows == 0)
	{
		rest(state);
		return false;
	}
	previous = MemoryContextSwitchTo(state->scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
	for (int i = 0; i < state->nfeeds; i++)
		tg_feed_run(state->feeds[i]);
	MemoryContextSwitchTo(previous);

	/* A spare counter of the instrumentation, which adds up the workers' for us. */
	InstrCountTuples2(state, 1);
	return true;
}

static inline void
make_answers(const BatchState *state, int row, int from, int to, ExprContext *context)
{
	TupleTableSlot *slot = context->ecxt_scantuple;
	MemoryContext previous = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	for (int i = from; i < to; i++)
		slot->tts_values[state->npassed + i] =
			tg_feed_answer(state->answers[i].feed, row, state->answers[i].kind,
						   &slot->tts_isnull[state->npassed + i]);
	MemoryContextSwitchTo(previous);
}

/*
 * Not through ExecScan, which would look for a row of this node's own to recheck after an update.
 */
static TupleTableSlot *
next_row(CustomScanState *node)
{
	BatchState *state = (BatchState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;
	TupleTableSlot *slot = context->ecxt_scantuple = node->ss.ss_ScanTupleSlot;

	while (state->next < state->rows || score_batch(state))
	{
		int row = state->next++;

		if (!context->ecxt_per_tuple_memory->isReset)
			ResetExprContext(context);

		/* The slot stays stored from row to row, unless someone has made it copy its values. */
		if (TTS_EMPTY(slot) || TTS_SHOULDFREE(slot))
			ExecStoreVirtualTuple(ExecClearTuple(slot));
		for (int i = 0; i < state->npassed; i++)
		{
			slot->tts_values[i] = state->values[row * state->npassed + i];
			slot->tts_isnull[i] = state->nulls[row * state->npassed + i];
		}
		if (node->ss.ps.qual != NULL)
		{
			make_answers(state, row, 0, state->qual_answers, context);
			if (!ExecQual(node->ss.ps.qual, context))
			{
				InstrCountFiltered1(node, 1);
				CHECK_FOR_INTERRUPTS();
				continue;
			}
		}
		make_answers(state, row, state->qual_answers, state->nanswers, context);
		return node->ss.ps.ps_ProjInfo ? ExecProject(node->ss.ps.ps_ProjInfo) : slot;
	}
	return NULL;
}

static void
rescan(CustomScanState *node)
{
	BatchState *state = (BatchState *) node;

	discard_batch(state);
	state->child_done = false;

	/* Otherwise its next fetch does it. */
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static char *
model_text(Node *model, List *deparse_context, const ExplainState *es)
{
	const Const *constant = (const Const *) model;

	if (!IsA(model, Const) || constant->constisnull)
		return deparse_expression(model, deparse_context, es->verbose, false);
	return constant->consttype == TEXTOID ? TextDatumGetCString(constant->constvalue) : "(a value)";
}

static void
explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	BatchState *state = (BatchState *) node;
	const Instrumentation *counts = node->ss.ps.instrument;
	List *context = set_deparse_context_plan(es->deparse_cxt, node->ss.ps.plan, ancestors);
	List *models = NIL;
	ListCell *cell;

	foreach(cell, state->runs)
		models =
			lappend(models, model_text(linitial(lfirst_node(FuncExpr, cell)->args), context, es));
	ExplainPropertyList("Model", models, es);
	ExplainPropertyInteger("Batch Size", NULL, state->batch_size, es);
	if (es->analyze && counts != NULL)
	{
		ExplainPropertyFloat("Rows Scored", NULL, counts->ntuples + counts->nfiltered1, 0, es);
		ExplainPropertyFloat("Batches", NULL, counts->ntuples2, 0, es);
	}
}

static Node *
create_state(CustomScan *plan)
{
	BatchState *state = (BatchState *) newNode(sizeof(BatchState), T_CustomScanState);

	state->scan.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods plan_methods = {
	.CustomName = "Predict",
	.CreateCustomScanState = create_state,
};

static const CustomExecMethods exec_methods = {
	.CustomName = "Predict",
	.BeginCustomScan = begin,
	.ExecCustomScan = next_row,
	.ReScanCustomScan = rescan,
	.EndCustomScan = end,
	.ExplainCustomScan = explain,
};

void
tg_batch_node_register(void)
{
	RegisterCustomScanMethods(&plan_methods);
}

CustomScan *
tg_batch_node_create(const TgDemand *demand, int qual_calls)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &plan_methods;
	plan->custom_private =
		list_concat(list_make2_int(qual_calls, demand->streaming), demand->hash_joins);
	return plan;
}

typedef struct Nodes
{
	List *batches;
	List *hash_joins;
} Nodes;

static bool
find_nodes(PlanState *node, void *context)
{
	Nodes *nodes = context;

	if (IsA(node, CustomScanState) && ((CustomScanState *) node)->methods == &exec_methods)
		nodes->batches = lappend(nodes->batches, node);
	if (IsA(node, HashJoinState))
		nodes->hash_joins = lappend(nodes->hash_joins, node);
	return planstate_tree_walker(node, find_nodes, context);
}

static void
start_node(BatchState *state, bool all_rows, const List *hash_joins)
{
	List *demand = ((const CustomScan *) state->scan.ss.ps.plan)->custom_private;
	List *ids = list_copy_tail(demand, PRIVATE_HASH_JOINS);
	ListCell *cell;

	state->all_rows = all_rows || !list_nth_int(demand, PRIVATE_STREAMING);
	foreach(cell, hash_joins)
		if (list_member_int(ids, ((PlanState *) lfirst(cell))->plan->plan_node_id))
			state->hash_joins = list_append_unique_ptr(state->hash_joins, lfirst(cell));
	list_free(ids);
}

/* This runs at every fetch from a statement that is read in parts, so it frees what it can. */
void
tg_batch_nodes_start(PlanState *top, bool all_rows)
{
	MemoryContext previous = MemoryContextSwitchTo(top->state->es_query_cxt);
	Nodes nodes = {0};
	ListCell *cell;

	find_nodes(top, &nodes);
	foreach(cell, nodes.batches)
		start_node(lfirst(cell), all_rows, nodes.hash_joins);
	list_free(nodes.batches);
	list_free(nodes.hash_joins);
	MemoryContextSwitchTo(previous);
}
