/*
 * graph_define.c
 *	  Making a model from its definition, changing its weights, and drawing it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "api/names.h"
#include "catalog/lookup.h"
#include "frontend/define/define.h"
#include "graph/dot.h"
#include "model/trial.h"
#include "tensor/datum.h"

PG_FUNCTION_INFO_V1(tg_graph_define);
Datum
tg_graph_define(PG_FUNCTION_ARGS)
{
	TgGraph *base;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	base = PG_ARGISNULL(1) ? NULL : tg_model_open(PG_GETARG_DATUM(1));
	return tg_model_seal(tg_define(TextDatumGetCString(PG_GETARG_DATUM(0)), base));
}

static void
set_weight(TgValue *weight, const TgTensor *tensor)
{
	const char *name = tg_name_text(weight->name);
	bool same_dtype = tensor->type.dtype == weight->known.type.dtype;

	if (!tg_value_is_constant(weight))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a weight", name),
				errhint("tgraph.weights lists a model's weights."));
	if (tensor->type.dtype == TG_UNTYPED)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the tensor for \"%s\" is NULL", name));
	if (!tg_type_equal(&tensor->type, &weight->known.type))
		ereport(ERROR,
				errcode(same_dtype ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_DATATYPE_MISMATCH),
				errmsg("%s for \"%s\": expected %s, found %s",
					   same_dtype ? "shape mismatch" : "wrong type", name,
					   tg_type_text(&weight->known.type), tg_type_text(&tensor->type)));
	weight->known = *tensor;
}

PG_FUNCTION_INFO_V1(tg_graph_set_weights);
Datum
tg_graph_set_weights(PG_FUNCTION_ARGS)
{
	TgGraph *graph = tg_model_open(tg_model_argument_value(fcinfo, 0));
	List *weights = tg_values_by_name(graph, PG_GETARG_DATUM(1));
	int count;
	TgTensor *tensors = tg_tensors_from_array(PG_GETARG_DATUM(2), &count);

	tg_values_check_paired(graph, weights, count, "weight");
	for (int i = 0; i < count; i++)
		set_weight(list_nth(weights, i), &tensors[i]);
	return tg_model_seal(graph);
}

PG_FUNCTION_INFO_V1(tg_graph_dot);
Datum
tg_graph_dot(PG_FUNCTION_ARGS)
{
	const TgGraph *graph = tg_model_argument(fcinfo, 0)->graph;
	StringInfoData picture;

	initStringInfo(&picture);
	tg_dot_write(&picture, graph, tg_trial_value_types(graph));
	return CStringGetTextDatum(tg_name_text(picture.data));
}
