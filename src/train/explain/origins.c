/*
 * origins.c
 *	  Which feature each element of a graph's values is computed from.
 *
 * An op that only moves elements is simply run on their origins. A value without origins, NULL,
 * depends on no feature.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/import.h"
#include "train/explain/anatomy.h"

/* The first input is moved, or for Concat all are. */
#define MOVING_OPS                                                                                 \
	"ArrayFeatureExtractor Concat Expand Flatten Gather Reshape Slice Split Squeeze Tile "         \
	"Transpose Unsqueeze"

#define ELEMENT_WISE_OPS                                                                           \
	"Abs Add And Binarizer Cast CategoryMapper Ceil Clip Div Equal Exp Floor Greater "             \
	"GreaterOrEqual Identity Imputer IsInf IsNaN LabelEncoder Less LessOrEqual Log Max Min Mul "   \
	"Neg Not Or Pow Reciprocal Round Scaler Sign Sqrt Sub Where"

static int32 *
uniform_origins(const TgValue *value, int32 origin)
{
	int64 count = tg_type_count(&value->known.type);
	int32 *origins = tg_memory_allocate(sizeof(int32) * count);

	for (int64 i = 0; i < count; i++)
		origins[i] = origin;
	return origins;
}

static int32
merge(int32 a, int32 b)
{
	return a == TG_ORIGIN_NONE || a == b ? b : b == TG_ORIGIN_NONE ? a : TG_ORIGIN_MIXED;
}

static TgValue *
as_constant(TgBuilder *builder, const TgValue *value, const int32 *origins)
{
	TgTensor tensor = {value->known.type};

	tensor.type.dtype = TG_INT32;
	tensor.data = origins ? unconstify(int32 *, origins) : uniform_origins(value, TG_ORIGIN_NONE);
	return tg_builder_constant(builder, &tensor);
}

/* False if where the elements go is not known beforehand. */
static bool
trace_move(TgBuilder *builder, const TgNode *node, const int32 **origins)
{
	TgValue **inputs = palloc0(sizeof(TgValue *) * node->ninputs);
	TgValue **outputs;

	for (int i = 0; i < node->ninputs; i++)
	{
		const TgValue *input = node->inputs[i];

		if (i == 0 || tg_import_op_in(node, "Concat"))
			inputs[i] = as_constant(builder, input, origins[input->id]);
		else if (input != NULL && input->known.data == NULL)
			return false;
		else if (input != NULL)
			inputs[i] = tg_builder_constant(builder, &input->known);
	}
	outputs =
		tg_builder_node(builder, node->op_type, node->attrs, node->ninputs, inputs, node->noutputs);
	for (int i = 0; i < node->noutputs; i++)
		origins[node->outputs[i]->id] = outputs[i]->known.data;
	return true;
}

static const int32 *
trace_element_wise(TgBuilder *builder, const TgNode *node, const int32 **origins)
{
	const TgType *type = &node->outputs[0]->known.type;
	int32 *result = uniform_origins(node->outputs[0], TG_ORIGIN_NONE);

	for (int i = 0; i < node->ninputs; i++)
	{
		const TgValue *input = node->inputs[i];
		const TgTensor *spread;

		if (input == NULL || origins[input->id] == NULL)
			continue;
		spread = &tg_emit(builder, "Expand", as_constant(builder, input, origins[input->id]),
						  tg_builder_ints(builder, type->rank, type->dims))
					  ->known;
		if (!tg_shape_equal(&spread->type, type))
			return uniform_origins(node->outputs[0], TG_ORIGIN_MIXED);
		for (int64 j = 0, count = tg_type_count(type); j < count; j++)
			result[j] = merge(result[j], ((const int32 *) spread->data)[j]);
	}
	return result;
}

/* The input whose every element becomes a run of the output's, or NULL. */
static const TgValue *
encoded_input(const TgNode *node, const int32 **origins)
{
	if (tg_import_op_in(node, "OneHotEncoder") ||
		(tg_import_op_in(node, "OneHot") && tg_node_int(node, "axis", -1) == -1))
		return node->inputs[0];
	if (tg_import_op_in(node, "Gather") && tg_node_int(node, "axis", 0) == 0 &&
		origins[node->inputs[0]->id] == NULL)
		return node->inputs[1];
	return NULL;
}

static const int32 *
trace_encoding(const TgValue *input, const TgValue *output, const int32 *origins)
{
	int32 *result = uniform_origins(output, TG_ORIGIN_NONE);
	int64 count = tg_type_count(&output->known.type);
	int64 run = count > 0 ? count / tg_type_count(&input->known.type) : 0;

	for (int64 i = 0; i < count; i++)
		result[i] = origins[i / run];
	return result;
}

static void
trace_node(TgBuilder *builder, const TgNode *node, const int32 **origins)
{
	const TgValue *encoded = encoded_input(node, origins);
	int32 all = TG_ORIGIN_NONE;

	for (int i = 0; i < node->ninputs; i++)
	{
		const TgValue *input = node->inputs[i];
		int64 count = input && origins[input->id] ? tg_type_count(&input->known.type) : 0;

		for (int64 j = 0; j < count; j++)
			all = merge(all, origins[input->id][j]);
	}
	if (all == TG_ORIGIN_NONE || node->outputs[0]->known.data != NULL)
		return;
	if (tg_import_op_in(node, MOVING_OPS) && trace_move(builder, node, origins))
		return;
	if (tg_import_op_in(node, ELEMENT_WISE_OPS))
		origins[node->outputs[0]->id] = trace_element_wise(builder, node, origins);
	else if (encoded != NULL && origins[encoded->id] != NULL)
		origins[node->outputs[0]->id] =
			trace_encoding(encoded, node->outputs[0], origins[encoded->id]);
	else
		for (int i = 0; i < node->noutputs; i++)
			origins[node->outputs[i]->id] = uniform_origins(node->outputs[i], all);
}

const int32 *
tg_trace_origins(const TgGraph *graph, const TgValue *value, const int32 **origins)
{
	const bool *needed = tg_graph_needed(graph, list_make1(unconstify(TgValue *, value)), NIL);
	TgBuilder *builder = tg_builder_create();
	ListCell *cell;

	/* In this mode, whatever is emitted on constants is computed. */
	builder->lowering = true;
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		bool wanted = false;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < node->noutputs; i++)
			wanted |= needed[node->outputs[i]->id];
		for (int i = 0; wanted && i < node->noutputs; i++)
			if (!tg_value_is_typed(node->outputs[i]))
				tg_anatomy_refuse("The shapes in its graph depend on the row.");
		if (wanted)
			trace_node(builder, node, origins);
	}
	return origins[value->id] ? origins[value->id] : uniform_origins(value, TG_ORIGIN_NONE);
}
