/*
 * one_row.c
 *	  Scoring one row a call.
 *
 * The model is resolved at every call, which is nearly free while nothing has changed. What is kept
 * in fn_extra can outlive a statement, as it does in PL/pgSQL, so it never assumes that nothing
 * has.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/lookup.h"
#include "features/scorer.h"
#include "scoring/one_row.h"
#include "scoring/simplify.h"

typedef struct Call
{
	TgModelRef *ref;
	TgColumns columns;
	Datum *values;
	bool *nulls;

	MemoryContext lease; /* of the scorer */
	TgLoadedModel *model;
	TgScorer *scorer;
} Call;

static Call *
create_call(FunctionCallInfo fcinfo)
{
	MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Call *call = palloc0(sizeof(Call));

	call->ref = tg_model_ref_for_argument(fcinfo, 0);
	call->columns = tg_columns_of_call(fcinfo, 1);
	if (PG_NARGS() > 2 && IsA(fcinfo->flinfo->fn_expr, FuncExpr))
		tg_simplify_name_columns(((FuncExpr *) fcinfo->flinfo->fn_expr)->args, &call->columns);
	call->values = palloc(sizeof(Datum) * call->columns.count);
	call->nulls = palloc(call->columns.count);
	call->lease = AllocSetContextCreate(CurrentMemoryContext, "tgraph call", ALLOCSET_SMALL_SIZES);
	MemoryContextSwitchTo(previous);
	return call;
}

static void
switch_model(Call *call, TgLoadedModel *model, TgAnswerKind kind)
{
	MemoryContext previous = MemoryContextSwitchTo(call->lease);

	call->model = NULL;
	MemoryContextReset(call->lease);
	call->scorer = tg_scorer_acquire(model, &call->columns, TG_ANSWER_BIT(kind), 1);
	call->model = model;
	MemoryContextSwitchTo(previous);
}

Datum
tg_one_row_call(FunctionCallInfo fcinfo, TgAnswerKind kind)
{
	Call *call = fcinfo->flinfo->fn_extra;
	TgLoadedModel *model;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (call == NULL)
		call = fcinfo->flinfo->fn_extra = create_call(fcinfo);
	model = tg_model_by_argument(call->ref, PG_GETARG_DATUM(0));
	if (model != call->model)
		switch_model(call, model, kind);
	for (int i = 0; i < call->columns.count; i++)
	{
		call->values[i] = PG_GETARG_DATUM(i + 1);
		call->nulls[i] = PG_ARGISNULL(i + 1);
	}
	return tg_scorer_score(call->scorer, call->values, call->nulls, kind, &fcinfo->isnull);
}
