/*
 * model_inspect.c
 *	  SQL functions that show what is in a model: export, signature, nodes, weights and plan.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "api/result.h"
#include "catalog/lookup.h"
#include "graph/onnx.h"
#include "model/trial.h"
#include "tensor/datum.h"
#include "tensor/text.h"

/* tgraph.nodes gives only the type of a longer attribute. */
#define MAX_SHOWN_ELEMENTS 1000

PG_FUNCTION_INFO_V1(tg_export);
Datum
tg_export(PG_FUNCTION_ARGS)
{
	TgGraph *graph = tg_model_open(tg_model_argument_value(fcinfo, 0));
	StringInfoData file;

	initStringInfo(&file);
	appendStringInfoSpaces(&file, VARHDRSZ);
	tg_onnx_write(graph, &file, NULL);
	SET_VARSIZE(file.data, file.len);
	PG_RETURN_BYTEA_P(file.data);
}

static void
put_shape(TgResult *result, const TgType *type)
{
	Datum lengths[TG_MAX_RANK];
	bool unknown[TG_MAX_RANK];
	int count = Max(type->rank, 0);
	int first = 1;

	for (int axis = 0; axis < count; axis++)
	{
		unknown[axis] = type->dims[axis] == TG_UNKNOWN_DIM;
		lengths[axis] = DirectFunctionCall1(int84, Int64GetDatum(type->dims[axis]));
	}
	tg_result_nullable(result,
					   PointerGetDatum(construct_md_array(lengths, unknown, 1, &count, &first,
														  INT4OID, 4, true, TYPALIGN_INT)),
					   type->rank == TG_UNKNOWN_RANK);
}

static void
put_signature(TgResult *result, const char *direction, const List *values)
{
	ListCell *cell;

	foreach(cell, values)
	{
		const TgValue *value = lfirst(cell);
		TgType type = value->declared ? value->declared->type : (TgType){.rank = TG_UNKNOWN_RANK};

		tg_result_text(result, direction);
		tg_result_name(result, value->name);
		tg_result_text(result, type.dtype != TG_UNTYPED ? tg_dtype_name(type.dtype) : NULL);
		put_shape(result, &type);
	}
}

PG_FUNCTION_INFO_V1(tg_signature);
Datum
tg_signature(PG_FUNCTION_ARGS)
{
	const TgGraph *graph = tg_model_argument(fcinfo, 0)->graph;
	TgResult *result = tg_result_begin(fcinfo);

	put_signature(result, "input", graph->inputs);
	put_signature(result, "output", graph->outputs);
	return (Datum) 0;
}

static Datum
attributes_json(const TgNode *node)
{
	StringInfoData json;
	ListCell *cell;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	foreach(cell, node->attrs)
	{
		const TgAttr *attr = lfirst(cell);

		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(&json, ',');
		escape_json(&json, tg_name_text(attr->name));
		appendStringInfoChar(&json, ':');
		if (attr->kind == TG_ATTR_GRAPH)
			escape_json(&json, psprintf("graph of %d nodes", list_length(attr->graph->nodes)));
		else if (attr->value.type.dtype == TG_UNTYPED || attr->value.data == NULL ||
				 tg_type_count(&attr->value.type) > MAX_SHOWN_ELEMENTS)
			escape_json(&json, tg_type_text(&attr->value.type));
		else
			tg_tensor_print_json(&json, &attr->value);
	}
	appendStringInfoChar(&json, '}');
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
}

static void
put_value_names(TgResult *result, int count, TgValue *const *values)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
		names = lappend(names, values[i] ? unconstify(char *, values[i]->name) : NULL);
	if (names != NIL)
		tg_result_names(result, names);
	else
		tg_result_value(result, PointerGetDatum(construct_empty_array(TEXTOID)));
}

/* types is by value id; without it, the outputs' known types are shown. */
static void
put_output_types(TgResult *result, const TgNode *node, const TgDeclared *types)
{
	List *texts = NIL;

	for (int i = 0; i < node->noutputs; i++)
	{
		const TgValue *output = node->outputs[i];
		const TgType *type = types ? &types[output->id].type : &output->known.type;

		texts = lappend(texts, type->dtype != TG_UNTYPED ? tg_type_text(type) : NULL);
	}
	tg_result_names(result, texts);
}

static const char *
node_name(const TgNode *node)
{
	return node->name != NULL || node->noutputs == 0 ? node->name : node->outputs[0]->name;
}

PG_FUNCTION_INFO_V1(tg_nodes);
Datum
tg_nodes(PG_FUNCTION_ARGS)
{
	const TgGraph *graph = tg_model_argument(fcinfo, 0)->graph;
	const TgDeclared *types = tg_trial_value_types(graph);
	TgResult *result = tg_result_begin(fcinfo);
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		tg_result_name(result, node_name(node));
		tg_result_name(result, node->op_type);
		tg_result_name(result, node->device);
		put_value_names(result, node->ninputs, node->inputs);
		put_value_names(result, node->noutputs, node->outputs);
		tg_result_value(result, attributes_json(node));
		put_output_types(result, node, types);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(tg_weights);
Datum
tg_weights(PG_FUNCTION_ARGS)
{
	const TgGraph *graph = tg_model_argument(fcinfo, 0)->graph;
	TgResult *result = tg_result_begin(fcinfo);
	ListCell *cell;

	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);
		Datum tensor;

		if (!tg_value_is_constant(value))
			continue;
		tensor = tg_tensor_to_datum(&value->known);
		tg_result_name(result, value->name);
		tg_result_value(result, tensor);
		tg_result_value(result, BoolGetDatum(value->trainable));
		pfree(DatumGetPointer(tensor));
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(tg_plan);
Datum
tg_plan(PG_FUNCTION_ARGS)
{
	TgLoadedModel *model = tg_model_argument(fcinfo, 0);
	TgRequest request = {TG_PURPOSE_ROWS, model->graph->inputs, tg_trial_input_types(model->graph),
						 model->graph->outputs};
	List *steps = tg_plan_summary(tg_session_plan(model->session, &request));
	TgResult *result = tg_result_begin(fcinfo);
	ListCell *cell;

	foreach(cell, steps)
	{
		const TgStepSummary *step = lfirst(cell);

		tg_result_value(result, Int32GetDatum(foreach_current_index(cell) + 1));
		tg_result_name(result, node_name(step->node));
		tg_result_name(result, step->node->op_type);
		tg_result_text(result, step->kernel);
		put_output_types(result, step->node, NULL);
	}
	return (Datum) 0;
}
