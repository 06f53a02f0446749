/*
 * trainable.c
 *	  Which of an imported graph's constants are its weights.
 *
 * No format says. A constant counts if it has an axis and fills a place where layers keep what they
 * learn. The constants of a formula are scalars, and those that normalise an input are subtracted
 * or divided by, so both stay as they are.
 */
#include "postgres.h"

#include "frontend/trainable.h"
#include "ops/op.h"

#define INPUT(i) (1U << (i))

static const struct
{
	const char *op_type;
	uint32 inputs;
} places[] = {
	{"Add", INPUT(0) | INPUT(1)},
	{"BatchNormalization", INPUT(1) | INPUT(2)},
	{"Conv", INPUT(1) | INPUT(2)},
	{"ConvTranspose", INPUT(1) | INPUT(2)},
	{"GRU", INPUT(1) | INPUT(2) | INPUT(3)},
	{"Gather", INPUT(0)},
	{"Gemm", INPUT(0) | INPUT(1) | INPUT(2)},
	{"GroupNormalization", INPUT(1) | INPUT(2)},
	{"InstanceNormalization", INPUT(1) | INPUT(2)},
	{"LSTM", INPUT(1) | INPUT(2) | INPUT(3)},
	{"LayerNormalization", INPUT(1) | INPUT(2)},
	{"MatMul", INPUT(0) | INPUT(1)},
	{"PRelu", INPUT(1)},
	{"RMSNormalization", INPUT(1)},
	{"RNN", INPUT(1) | INPUT(2) | INPUT(3)},
};

static uint32
weight_inputs(const TgNode *node)
{
	for (size_t i = 0; i < lengthof(places); i++)
		if (strcmp(node->op_type, places[i].op_type) == 0)
			return places[i].inputs;
	return 0;
}

static bool
rearranges(const TgNode *node)
{
	return (node->op->flags & TG_OP_VIEW) || strcmp(node->op_type, "Transpose") == 0;
}

void
tg_import_mark_trainable(TgGraph *graph)
{
	TgValue **sources = palloc0(sizeof(TgValue *) * list_length(graph->values));
	bool *learnt = palloc0(list_length(graph->values));
	ListCell *cell;

	foreach(cell, graph->values)
	{
		TgValue *value = lfirst(cell);

		/* An export of ours says which they are. */
		if (value->trainable)
			return;
		if (tg_value_is_constant(value) && value->known.type.rank > 0 &&
			tg_dtype_is_float(value->known.type.dtype))
			sources[value->id] = value;
	}
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		uint32 inputs = weight_inputs(node);
		bool after_weights = false;

		if (rearranges(node))
			sources[node->outputs[0]->id] = sources[node->inputs[0]->id];
		for (int i = 0; i < node->ninputs; i++)
			after_weights |= node->inputs[i] != NULL && learnt[node->inputs[i]->id];

		/* What is added ahead of every layer shifts an input or a forest's sum, and is no bias. */
		if (strcmp(node->op_type, "Add") == 0 && !after_weights)
			inputs = 0;
		for (int i = 0; inputs != 0 && i < node->ninputs; i++, inputs >>= 1)
			if ((inputs & 1) && node->inputs[i] != NULL && sources[node->inputs[i]->id] != NULL)
				after_weights = sources[node->inputs[i]->id]->trainable = true;
		for (int i = 0; i < node->noutputs; i++)
			learnt[node->outputs[i]->id] = after_weights;
	}
}
