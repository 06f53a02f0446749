/*
 * stateful.c
 *	  Sequence layers that hand a state on from call to call: a causal convolution, and linear
 *	  attention, which is unrolled over time.
 */
#include "postgres.h"

#include <math.h>

#include "ops/operands.h"

/* An optional input that holds the state; zeros if it is left out. */
static TgValue *
emit_past(TgBuilder *builder, const TgNode *node, int input, TgType type)
{
	if (tg_input(node, input) == NULL)
		return tg_emit_expand(builder, tg_emit_zero(builder, type.dtype), &type);
	tg_expect_type(node, input, type);
	return node->inputs[input];
}

static bool
expand_causal_conv(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	static const char *const activations[] = {"none", "silu", "swish", NULL};
	const TgType *in = tg_input_type(node, 0), *weights = tg_input_type(node, 1);
	TgValue *past, *whole;

	tg_expect_rank(node, 0, 3, 3);
	tg_expect_rank(node, 1, 3, 3);
	past = emit_past(builder, node, 3,
					 TG_TYPE(in->dtype, in->dims[0], in->dims[1], weights->dims[2] - 1));
	whole = tg_emit_with(builder, "Concat", TG_AXIS(2), past, node->inputs[0]);
	outputs[0] = tg_emit_with(builder, "Conv", list_make1(tg_attr_int("group", in->dims[1])), whole,
							  node->inputs[1], tg_input(node, 2));
	if (tg_node_choice(node, "activation", activations) > 0)
		outputs[0] = tg_emit(builder, "Swish", outputs[0]);
	if (node->noutputs > 1)
		outputs[1] = tg_emit(builder, "Slice", whole, TG_INTS(builder, in->dims[2]),
							 TG_INTS(builder, PG_INT64_MAX), TG_INTS(builder, 2));
	return true;
}

/*
 * Each is [batch, time, heads, 1 or a group of queries, width], or has its last two axes swapped.
 */
typedef struct Sequences
{
	TgValue *queries;
	TgValue *key_rows;
	TgValue *key_columns;
	TgValue *values;
	TgValue *decays; /* NULL unless the state is gated */
	TgValue *rates;	 /* NULL unless the delta rule applies */
} Sequences;

/* Splits the last axis of an input that is [batch, time, ...]. */
static TgValue *
emit_heads(TgBuilder *builder, const TgNode *node, int input, int64 heads, int64 rows,
		   int64 columns)
{
	const TgType *queries = tg_input_type(node, 0);
	int64 width = tg_length_multiply(heads, tg_length_multiply(rows, columns));

	tg_expect_type(node, input, TG_TYPE(queries->dtype, queries->dims[0], queries->dims[1], width));
	return tg_emit_reshape(builder, node->inputs[input],
						   TG_TYPE(0, queries->dims[0], queries->dims[1], heads, rows, columns));
}

static int64
width_of(const TgNode *node, int input)
{
	tg_expect_rank(node, input, 3, 3);
	return tg_input_type(node, input)->dims[2];
}

static Sequences
read_sequences(TgBuilder *builder, const TgNode *node)
{
	static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
	const char *rule = rules[tg_node_choice(node, "update_rule", rules)];
	int64 heads = tg_node_required_int(node, "kv_num_heads");
	int64 query_heads = tg_node_required_int(node, "q_num_heads");
	Sequences sequences = {0};
	int64 depth;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	if (heads < 1 || query_heads < 1 || query_heads % heads != 0)
		tg_node_invalid(node, "q_num_heads must be a positive multiple of kv_num_heads");
	depth = width_of(node, 0) / query_heads;
	sequences.queries = emit_heads(builder, node, 0, heads, query_heads / heads, depth);
	sequences.key_rows = emit_heads(builder, node, 1, heads, 1, depth);
	sequences.key_columns = emit_heads(builder, node, 1, heads, depth, 1);
	sequences.values = emit_heads(builder, node, 2, heads, 1, width_of(node, 2) / heads);
	if (strstr(rule, "gated") != NULL)
		sequences.decays =
			tg_emit(builder, "Exp",
					emit_heads(builder, node, 4, heads, width_of(node, 4) == heads ? 1 : depth, 1));
	if (strstr(rule, "delta") != NULL)
		sequences.rates = emit_heads(builder, node, 5, width_of(node, 5) == 1 ? 1 : heads, 1, 1);
	return sequences;
}

static TgValue *
emit_moment(TgBuilder *builder, TgValue *sequence, int64 time)
{
	return tg_emit_with(builder, "Gather", TG_AXIS(1), sequence,
						tg_builder_scalar(builder, TG_INT64, (double) time));
}

static TgValue *
emit_update(TgBuilder *builder, const Sequences *sequences, TgValue *state, int64 time)
{
	TgValue *value = emit_moment(builder, sequences->values, time);

	if (sequences->decays != NULL)
		state = tg_emit(builder, "Mul", state, emit_moment(builder, sequences->decays, time));
	if (sequences->rates != NULL)
	{
		TgValue *recalled =
			tg_emit(builder, "MatMul", emit_moment(builder, sequences->key_rows, time), state);

		value = tg_emit(builder, "Mul", tg_emit(builder, "Sub", value, recalled),
						emit_moment(builder, sequences->rates, time));
	}
	return tg_emit(
		builder, "Add", state,
		tg_emit(builder, "Mul", emit_moment(builder, sequences->key_columns, time), value));
}

static bool
expand_linear_attention(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	Sequences sequences = read_sequences(builder, node);
	TgType shape = sequences.queries->known.type;
	int64 batch = shape.dims[0], steps = shape.dims[1], heads = shape.dims[2],
		  depth = shape.dims[4];
	int64 width = sequences.values->known.type.dims[4];
	double scale = tg_node_float(node, "scale", 0);
	TgValue *state = emit_past(builder, node, 3, TG_TYPE(shape.dtype, batch, heads, depth, width));
	TgValue **reads = tg_memory_allocate(steps * sizeof(TgValue *));
	TgValue *joined;

	for (int64 time = 0; time < steps; time++)
	{
		state = emit_update(builder, &sequences, state, time);
		reads[time] =
			tg_emit(builder, "MatMul", emit_moment(builder, sequences.queries, time), state);
	}
	joined = tg_builder_node(builder, "Concat", TG_AXIS(1), (int) steps, reads, 1)[0];
	outputs[0] = tg_emit(
		builder, "Mul",
		tg_emit_reshape(builder, joined, TG_TYPE(0, batch, steps, heads * shape.dims[3] * width)),
		tg_builder_scalar(builder, shape.dtype, scale != 0 ? scale : 1 / sqrt((double) depth)));
	if (node->noutputs > 1)
		outputs[1] = state;
	return true;
}

static const TgOp stateful_ops[] = {
	{.name = "CausalConvWithState",
	 .min_inputs = 2,
	 .max_inputs = 4,
	 .max_outputs = 2,
	 .attributes = "activation",
	 .expand = expand_causal_conv},
	{.name = "LinearAttention",
	 .min_inputs = 3,
	 .max_inputs = 6,
	 .max_outputs = 2,
	 .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule",
	 .expand = expand_linear_attention},
};

TG_REGISTER_OPS(stateful_ops);
