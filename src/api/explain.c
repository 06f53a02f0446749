/*
 * explain.c
 *	  tgraph.explain and tgraph.importance.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "api/result.h"
#include "catalog/lookup.h"
#include "train/explain/explain.h"

/* What a call keeps from row to row. */
typedef struct Call
{
	TgModelRef *ref;
	TgColumns columns;
	MemoryContext context; /* of the explainer */
	TgLoadedModel *model;  /* NULL while there is no explainer */
	TgExplainer *explainer;
} Call;

static Call *
create_call(FunctionCallInfo fcinfo)
{
	MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Call *call = palloc0(sizeof(Call));

	call->ref = tg_model_ref_for_argument(fcinfo, 0);
	call->columns = tg_columns_of_call(fcinfo, 1);
	call->context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph explainer", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(previous);
	return call;
}

static TgExplainer *
find_explainer(Call *call, Datum argument)
{
	TgLoadedModel *model = tg_model_by_argument(call->ref, argument);

	if (model != call->model)
	{
		MemoryContext previous = MemoryContextSwitchTo(call->context);

		call->model = NULL;
		MemoryContextReset(call->context);
		call->explainer = tg_explainer_create(model, &call->columns);
		call->model = model;
		MemoryContextSwitchTo(previous);
	}
	return call->explainer;
}

PG_FUNCTION_INFO_V1(tg_explain);
Datum
tg_explain(PG_FUNCTION_ARGS)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	Jsonb *explanation;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = create_call(fcinfo);
	for (int i = 1; i < PG_NARGS(); i++)
	{
		values[i - 1] = PG_GETARG_DATUM(i);
		nulls[i - 1] = PG_ARGISNULL(i);
	}
	explanation =
		tg_explain_row(find_explainer(fcinfo->flinfo->fn_extra, PG_GETARG_DATUM(0)), values, nulls);
	if (explanation == NULL)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(explanation);
}

PG_FUNCTION_INFO_V1(tg_importance);
Datum
tg_importance(PG_FUNCTION_ARGS)
{
	TgResult *result = tg_result_begin(fcinfo);
	ListCell *cell;

	foreach(cell, tg_importance_of(tg_model_argument(fcinfo, 0)))
	{
		const TgImportance *importance = lfirst(cell);

		tg_result_text(result, importance->feature);
		tg_result_value(result, Float8GetDatum(importance->share));
		tg_result_text(result, importance->measure);
	}
	return (Datum) 0;
}
