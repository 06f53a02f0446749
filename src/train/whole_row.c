/*
 * whole_row.c
 *	  Projecting a table's whole row by copying its tuple.
 *
 * PostgreSQL deforms the tuple and forms it again, which takes longer than a linear model does to
 * learn from it. So a scan that returns only columns and its whole row is given another projection,
 * which has the same result, and leaves any unusual tuple to the original.
 *
 * It is swapped in after the first row, by when PostgreSQL has checked the row's type. That takes
 * no hook, and so works in the query that loads the library. The executor's state owns it.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "features/tuple.h"
#include "train/whole_row.h"

typedef struct Projection
{
	ProjectionInfo info;
	ProjectionInfo *original;
	const List *targets;
} Projection;

static inline const Var *
target_var(const ListCell *cell)
{
	return (const Var *) lfirst_node(TargetEntry, cell)->expr;
}

/* A projection has no value of its own, and isnull may be NULL. */
static Datum
project(ExprState *state, ExprContext *context, bool *isnull)
{
	const Projection *projection = state->evalfunc_private;
	TupleTableSlot *from = context->ecxt_scantuple;
	TupleTableSlot *to = state->resultslot;
	HeapTuple tuple = TTS_IS_BUFFERTUPLE(from) ? ((HeapTupleTableSlot *) from)->tuple : NULL;
	ListCell *cell;

	/* A tuple that is older than a column lacks that column's default. */
	if (tuple == NULL || HeapTupleHasExternal(tuple) ||
		HeapTupleHeaderGetNatts(tuple->t_data) != from->tts_tupleDescriptor->natts)
		return ExecEvalExpr(&projection->original->pi_state, context, isnull);

	tg_prefetch_later_tuple((BufferHeapTupleTableSlot *) from);
	foreach(cell, projection->targets)
	{
		int place = foreach_current_index(cell);
		AttrNumber column = target_var(cell)->varattno;

		to->tts_isnull[place] = false;
		to->tts_values[place] = column == InvalidAttrNumber
									? heap_copy_tuple_as_datum(tuple, from->tts_tupleDescriptor)
									: slot_getattr(from, column, &to->tts_isnull[place]);
	}
	return (Datum) 0;
}

static bool
projects_whole_row(const PlanState *scan)
{
	bool found = false;
	ListCell *cell;

	if (!(IsA(scan, SeqScanState) || IsA(scan, IndexScanState) || IsA(scan, BitmapHeapScanState) ||
		  IsA(scan, SampleScanState)) ||
		scan->ps_ProjInfo == NULL || scan->ps_ProjInfo->pi_state.evalfunc == project)
		return false;
	foreach(cell, scan->plan->targetlist)
	{
		const Var *var = target_var(cell);

		if (!IsA(var, Var) || var->varattno < 0 ||
			(var->varattno == InvalidAttrNumber && var->vartype != scan->scandesc->tdtypeid))
			return false;
		found |= var->varattno == InvalidAttrNumber;
	}
	return found;
}

void
tg_whole_row_speed_up(FunctionCallInfo fcinfo)
{
	PlanState *scan;
	Projection *projection;

	if (AggCheckCallContext(fcinfo, NULL) != AGG_CONTEXT_AGGREGATE ||
		!projects_whole_row(scan = outerPlanState(fcinfo->context)))
		return;
	projection = MemoryContextAlloc(scan->state->es_query_cxt, sizeof(Projection));
	*projection = (Projection){*scan->ps_ProjInfo, scan->ps_ProjInfo, scan->plan->targetlist};
	projection->info.pi_state.evalfunc = project;
	projection->info.pi_state.evalfunc_private = projection;
	scan->ps_ProjInfo = &projection->info;
}
