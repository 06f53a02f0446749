/*
 * recurrent.c
 *	  Gradients of RNN, GRU and LSTM, which are those of the layer unrolled into plain ops.
 *
 * That covers the layers that frameworks export: no peepholes, clipping, coupled gates, sequence
 * lengths, or activations with parameters of their own.
 */
#include "postgres.h"

#include "ops/gradients/notation.h"
#include "ops/invocation.h"
#include "ops/layers/recurrent.h"

/* One direction of a layer. Its states are [batch, hidden]. */
typedef struct Cell
{
	TgBuilder *builder;
	const TgNode *node;
	int gates;
	const char *activations[3];
	TgValue **weights; /* from the hidden state, for each gate */
	TgValue **biases;  /* likewise; NULL if there are none */
	TgValue *hidden;
	TgValue *memory;
} Cell;

static TgValue *
input_of(const TgNode *node, TgRecurrentInput input)
{
	return (int) input < node->ninputs ? node->inputs[input] : NULL;
}

static TgValue *
pick(TgBuilder *builder, TgValue *value, int axis, int64 index)
{
	return tg_emit_with(builder, "Gather", list_make1(tg_attr_int("axis", axis)), value,
						tg_builder_scalar(builder, TG_INT64, (double) index));
}

static TgValue **
split(TgBuilder *builder, TgValue *value, int axis, int count)
{
	return tg_builder_node(builder, "Split",
						   list_make2(tg_attr_int("axis", axis), tg_attr_int("num_outputs", count)),
						   1, &value, count);
}

static TgValue *
stack(TgBuilder *builder, TgValue **values, int count, int axis)
{
	for (int i = 0; i < count; i++)
		values[i] = tg_emit(builder, "Unsqueeze", values[i], TG_INTS(builder, axis));
	return tg_builder_node(builder, "Concat", list_make1(tg_attr_int("axis", axis)), count, values,
						   1)[0];
}

static TgValue *
affine(TgBuilder *builder, TgValue *x, TgValue *weights, TgValue *bias)
{
	return tg_emit_with(builder, "Gemm", list_make1(tg_attr_int("transB", 1)), x, weights, bias);
}

static TgValue *
from_hidden(const Cell *cell, int gate, TgValue *hidden)
{
	return affine(cell->builder, hidden, cell->weights[gate],
				  cell->biases ? cell->biases[gate] : NULL);
}

static TgValue *
activate(const Cell *cell, int activation, TgValue *a, TgValue *b)
{
	return tg_emit(cell->builder, cell->activations[activation],
				   tg_emit(cell->builder, "Add", a, b));
}

static void
step(Cell *cell, TgValue *from_input)
{
	TgBuilder *builder = cell->builder;
	TgValue **x = split(builder, from_input, 1, cell->gates);
	TgValue *g[TG_CELL_LSTM] = {0};

	for (int i = 0; i < (cell->gates == TG_CELL_GRU ? 2 : cell->gates); i++)
		g[i] = activate(cell, i == 3, x[i], from_hidden(cell, i, cell->hidden));
	if (cell->gates == TG_CELL_RNN)
		cell->hidden = g[0];
	else if (cell->gates == TG_CELL_GRU)
	{
		TgValue *next =
			activate(cell, 1, x[2],
					 tg_node_int(cell->node, "linear_before_reset", 0)
						 ? tg_emit(builder, "Mul", g[1], from_hidden(cell, 2, cell->hidden))
						 : from_hidden(cell, 2, tg_emit(builder, "Mul", g[1], cell->hidden)));

		cell->hidden =
			tg_emit(builder, "Add", next,
					tg_emit(builder, "Mul", g[0], tg_emit(builder, "Sub", cell->hidden, next)));
	}
	else
	{
		cell->memory = tg_emit(builder, "Add", tg_emit(builder, "Mul", g[2], cell->memory),
							   tg_emit(builder, "Mul", g[0], g[3]));
		cell->hidden =
			tg_emit(builder, "Mul", g[1], tg_emit(builder, cell->activations[2], cell->memory));
	}
}

static void
choose_activations(Cell *cell, int way)
{
	int each = Max(cell->gates - 1, 1);
	int64 count;
	const TgString *names = tg_node_strings(cell->node, "activations", &count);

	for (int i = 0; i < each; i++)
		if (count > 0)
			cell->activations[i] =
				tg_op_lookup(pnstrdup(names[way * each + i].bytes, names[way * each + i].length),
							 NIL)
					->name;
		else
			cell->activations[i] = each > 1 && i == 0 ? "Sigmoid" : "Tanh";
}

static TgValue *
first_state(const Cell *cell, TgRecurrentInput input, int ways_axis, int way)
{
	const TgNode *node = cell->node;
	TgType type = TG_TYPE(TG_FLOAT32, node->inputs[TG_RECURRENT_X]->known.type.dims[1 - ways_axis],
						  node->inputs[TG_RECURRENT_R]->known.type.dims[2]);

	if (input_of(node, input) != NULL)
		return pick(cell->builder, node->inputs[input], ways_axis, way);
	return tg_builder_constant(cell->builder, tg_tensor_create(type));
}

/* Returns the hidden states of all steps. The axis of time is also that of the states' ways. */
static TgValue *
unroll_direction(Cell *cell, int way, bool reversed, int time_axis)
{
	TgBuilder *builder = cell->builder;
	const TgNode *node = cell->node;
	TgType type = node->inputs[TG_RECURRENT_X]->known.type;
	int steps = (int) type.dims[time_axis];
	TgValue **states = palloc(sizeof(TgValue *) * steps);
	TgValue **biases =
		input_of(node, TG_RECURRENT_BIAS)
			? split(builder, pick(builder, node->inputs[TG_RECURRENT_BIAS], 0, way), 0, 2)
			: NULL;
	TgValue *all = tg_emit_with(builder, "Flatten", list_make1(tg_attr_int("axis", 2)),
								node->inputs[TG_RECURRENT_X]);
	TgValue **inputs;

	choose_activations(cell, way);
	cell->weights =
		split(builder, pick(builder, node->inputs[TG_RECURRENT_R], 0, way), 0, cell->gates);
	cell->biases = biases ? split(builder, biases[1], 0, cell->gates) : NULL;
	cell->hidden = first_state(cell, TG_RECURRENT_HIDDEN, time_axis, way);
	cell->memory = first_state(cell, TG_RECURRENT_CELL, time_axis, way);

	all = affine(builder, all, pick(builder, node->inputs[TG_RECURRENT_W], 0, way),
				 biases ? biases[0] : NULL);
	type.dims[2] = all->known.type.dims[1];
	inputs = split(builder, tg_emit_reshape(builder, all, type), time_axis, steps);
	for (int i = 0; i < steps; i++)
	{
		int time = reversed ? steps - 1 - i : i;

		step(cell, tg_emit(builder, "Squeeze", inputs[time], TG_INTS(builder, time_axis)));
		states[time] = cell->hidden;
	}
	return stack(builder, states, steps, time_axis);
}

static bool
unroll(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const char *direction = tg_node_string(node, "direction", "forward");
	int ways = strcmp(direction, "bidirectional") == 0 ? 2 : 1;
	int time_axis = tg_node_int(node, "layout", 0) != 0;
	int64 steps = node->inputs[TG_RECURRENT_X]->known.type.dims[time_axis];
	TgValue *results[3][2];

	if (input_of(node, TG_RECURRENT_LENGTHS) != NULL ||
		input_of(node, TG_RECURRENT_PEEPHOLES) != NULL || tg_node_has(node, "clip") ||
		tg_node_has(node, "activation_alpha") || tg_node_has(node, "activation_beta") ||
		tg_node_int(node, "input_forget", 0) != 0 || steps < 1 || steps > TG_MAX_NODES)
		return false;
	for (int way = 0; way < ways; way++)
	{
		Cell cell = {builder, node, node->op->variant};

		results[0][way] =
			unroll_direction(&cell, way, way == 1 || strcmp(direction, "reverse") == 0, time_axis);
		results[1][way] = cell.hidden;
		results[2][way] = cell.memory;
	}
	for (int i = 0; i < Min(node->noutputs, 3); i++)
		outputs[i] = stack(builder, results[i], ways, time_axis + (i == 0));
	return true;
}

void
tg_gradient_recurrent(TgGradient *gradient)
{
	gradient->equivalent = unroll;
}
