/*
 * attention.c
 *	  Attention and RotaryEmbedding.
 *
 * Both expand to plain ops. Most exporters write attention out that way to begin with, so one pass
 * fuses it whichever way it came.
 */
#include "postgres.h"

#include <math.h>

#include "ops/operands.h"

enum
{
	INPUT_MASK = 3,
	INPUT_PAST_KEY,
	INPUT_PAST_VALUE,
	INPUT_KEY_COUNTS
};

static int64
length(const TgValue *value, int axis)
{
	return value->known.type.dims[axis < 0 ? axis + value->known.type.rank : axis];
}

#define RESHAPE(builder, value, ...)                                                               \
	tg_emit_reshape(builder, value, TG_TYPE((value)->known.type.dtype, __VA_ARGS__))
#define TRANSPOSE(builder, value, ...)                                                             \
	tg_emit_with(builder, "Transpose", list_make1(TG_ATTR_INTS_OF("perm", __VA_ARGS__)), value)

static TgValue *
emit_concat(TgBuilder *builder, int axis, TgValue *a, TgValue *b)
{
	return tg_emit_with(builder, "Concat", list_make1(tg_attr_int("axis", axis)), a, b);
}

static TgValue *
emit_slice(TgBuilder *builder, TgValue *x, int axis, int64 start, int64 end)
{
	return tg_emit(builder, "Slice", x, TG_INTS(builder, start), TG_INTS(builder, end),
				   TG_INTS(builder, axis));
}

static TgValue *
emit_range(TgBuilder *builder, int64 start, int64 count)
{
	return tg_emit(builder, "Range", tg_builder_scalar(builder, TG_INT64, (double) start),
				   tg_builder_scalar(builder, TG_INT64, (double) (start + count)),
				   tg_builder_scalar(builder, TG_INT64, 1));
}

/* An input as [batch, heads, sequence, size]. One of rank 3 has its heads in its last axis. */
static TgValue *
emit_heads(TgBuilder *builder, const TgNode *node, int input, const char *attribute)
{
	TgValue *x = node->inputs[input];
	int64 heads = tg_node_int(node, attribute, 0);

	tg_expect_dtype(node, input, TG_FLOAT_TYPES);
	tg_expect_rank(node, input, 3, 4);
	if (x->known.type.rank == 4)
		return x;
	if (heads < 1 || length(x, 2) % heads != 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "%s must divide the %lld elements of input %d, found %lld", attribute,
					  (long long) length(x, 2), input + 1, (long long) heads);
	x = RESHAPE(builder, x, length(x, 0), length(x, 1), heads, length(x, 2) / heads);
	return TRANSPOSE(builder, x, 0, 2, 1, 3);
}

/* Undoes emit_heads for the first input. */
static TgValue *
emit_joined_heads(TgBuilder *builder, const TgNode *node, TgValue *x)
{
	if (node->inputs[0]->known.type.rank == 4)
		return x;
	x = TRANSPOSE(builder, x, 0, 2, 1, 3);
	return RESHAPE(builder, x, length(x, 0), length(x, 1), length(x, 2) * length(x, 3));
}

/* Repeats each head of the keys or values for the heads of the queries that share it. */
static TgValue *
emit_shared_heads(TgBuilder *builder, const TgNode *node, TgValue *x, int64 heads)
{
	TgType type = x->known.type;

	if (type.dims[1] == heads)
		return x;
	if (type.dims[1] == 0 || heads % type.dims[1] != 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "%lld heads of queries cannot share %lld of keys or values",
					  (long long) heads, (long long) type.dims[1]);
	x = RESHAPE(builder, x, type.dims[0], type.dims[1], 1, type.dims[2], type.dims[3]);
	x = tg_emit(builder, "Expand", x, TG_INTS(builder, heads / type.dims[1], 1, 1));
	type.dims[1] = heads;
	return tg_emit_reshape(builder, x, type);
}

/* Adds a mask to the others, if any. A bool one says what may be attended to. */
static TgValue *
add_mask(TgBuilder *builder, TgValue *others, TgValue *mask, TgDtype dtype)
{
	if (mask->known.type.dtype == TG_BOOL)
		mask = tg_emit(builder, "Where", mask, tg_builder_scalar(builder, dtype, 0),
					   tg_builder_scalar(builder, dtype, -INFINITY));
	mask = tg_emit_cast(builder, mask, dtype);
	return others ? tg_emit(builder, "Add", others, mask) : mask;
}

/* What is added to scores of this type; NULL if nothing is. */
static TgValue *
emit_masks(TgBuilder *builder, const TgNode *node, TgType scores)
{
	TgValue *given = tg_input(node, INPUT_MASK);
	TgValue *past = tg_input(node, INPUT_PAST_KEY);
	TgValue *counts = tg_input(node, INPUT_KEY_COUNTS);
	TgValue *keys = emit_range(builder, 0, scores.dims[3]);
	TgValue *mask = NULL;

	if (given != NULL)
	{
		tg_expect_dtype(node, INPUT_MASK, TG_NUMERIC_TYPES | TG_DTYPE_BIT(TG_BOOL));
		tg_expect_rank(node, INPUT_MASK, 1, 4);
		mask = add_mask(builder, NULL, given, scores.dtype);
		if (length(mask, -1) < scores.dims[3])
			mask = tg_emit(
				builder, "Pad", mask, TG_INTS(builder, 0, scores.dims[3] - length(mask, -1)),
				tg_builder_scalar(builder, scores.dtype, -INFINITY), TG_INTS(builder, -1));
	}
	if (tg_node_int(node, "is_causal", 0) != 0)
	{
		TgValue *queries = emit_range(builder, past ? length(past, 2) : 0, scores.dims[2]);

		/* ONNX's versions disagree on where the queries lie among such keys. */
		if (counts != NULL)
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
						  "is_causal is not supported together with nonpad_kv_seqlen");
		queries = RESHAPE(builder, queries, scores.dims[2], 1);
		mask =
			add_mask(builder, mask, tg_emit(builder, "LessOrEqual", keys, queries), scores.dtype);
	}
	if (counts != NULL)
	{
		tg_expect_type(node, INPUT_KEY_COUNTS, TG_TYPE(TG_INT64, scores.dims[0]));
		counts = RESHAPE(builder, counts, scores.dims[0], 1, 1, 1);
		mask = add_mask(builder, mask, tg_emit(builder, "Less", keys, counts), scores.dtype);
	}
	return mask;
}

/* Which queries may attend to no key at all; NULL if none can be such. */
static TgValue *
emit_shut_out(TgBuilder *builder, const TgNode *node, TgValue *mask)
{
	if (tg_input(node, INPUT_MASK) == NULL && tg_input(node, INPUT_KEY_COUNTS) == NULL)
		return NULL;
	return tg_emit(builder, "Equal", tg_emit(builder, "ReduceMax", mask, TG_INTS(builder, -1)),
				   tg_builder_scalar(builder, mask->known.type.dtype, -INFINITY));
}

/* where may be NULL. */
static TgValue *
emit_zeroed(TgBuilder *builder, TgValue *where, TgValue *x)
{
	return where ? tg_emit(builder, "Where", where, tg_emit_zero(builder, x->known.type.dtype), x)
				 : x;
}

static bool
expand_attention(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *q = emit_heads(builder, node, 0, "q_num_heads");
	TgValue *k = emit_heads(builder, node, 1, "kv_num_heads");
	TgValue *v = emit_heads(builder, node, 2, "kv_num_heads");
	TgDtype dtype = q->known.type.dtype;
	double scale = tg_node_has(node, "scale") ? tg_node_float(node, "scale", 0)
											  : 1 / sqrt((double) length(q, 3));
	float softcap = tg_node_float(node, "softcap", 0);
	int64 shown = tg_node_int(node, "qk_matmul_output_mode", 0);
	TgValue *stages[4];
	TgValue *mask;
	TgValue *shut_out;
	TgValue *weights;

	if (shown < 0 || shown >= (int64) lengthof(stages))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "qk_matmul_output_mode is out of range: expected 0 to 3, found %lld",
					  (long long) shown);
	if (tg_input(node, INPUT_PAST_KEY) != NULL)
		k = emit_concat(builder, 2, node->inputs[INPUT_PAST_KEY], k);
	if (tg_input(node, INPUT_PAST_VALUE) != NULL)
		v = emit_concat(builder, 2, node->inputs[INPUT_PAST_VALUE], v);
	for (int i = 1; i < Min(node->noutputs, 3); i++)
		outputs[i] = tg_emit(builder, "Identity", i == 1 ? k : v);

	k = TRANSPOSE(builder, emit_shared_heads(builder, node, k, length(q, 1)), 0, 1, 3, 2);
	v = emit_shared_heads(builder, node, v, length(q, 1));
	stages[0] = stages[1] = tg_emit(builder, "Mul", tg_emit(builder, "MatMul", q, k),
									tg_builder_scalar(builder, dtype, scale));
	if (softcap > 0)
	{
		TgValue *cap = tg_builder_scalar(builder, dtype, softcap);

		stages[1] = tg_emit(builder, "Mul",
							tg_emit(builder, "Tanh", tg_emit(builder, "Div", stages[0], cap)), cap);
	}
	mask = emit_masks(builder, node, stages[1]->known.type);
	stages[2] = mask ? tg_emit(builder, "Add", stages[1], mask) : stages[1];

	/* Such a query gives zeros. Its mask is lifted first, so that no NaN reaches a gradient. */
	shut_out = emit_shut_out(builder, node, mask);
	weights =
		tg_emit(builder, "Softmax",
				shut_out ? tg_emit(builder, "Add", stages[1], emit_zeroed(builder, shut_out, mask))
						 : stages[2]);
	stages[3] = emit_zeroed(builder, shut_out, weights);
	outputs[0] = emit_joined_heads(
		builder, node, emit_zeroed(builder, shut_out, tg_emit(builder, "MatMul", weights, v)));
	if (node->noutputs > 3)
		outputs[3] = stages[shown];
	return true;
}

/* The cosines or sines for [batch, heads, sequence, pairs], with an axis for the pair's two. */
static TgValue *
emit_angles(TgBuilder *builder, const TgNode *node, int input, int64 pairs, bool interleaved)
{
	TgValue *angles = node->inputs[input];
	TgValue *positions = tg_input(node, 3);

	tg_expect_rank(node, input, positions ? 2 : 3, positions ? 2 : 3);
	if (length(angles, -1) != pairs)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "shape mismatch for input %d: expected a last axis of %lld, found %s",
					  input + 1, (long long) pairs, tg_shape_text(&angles->known.type));
	if (positions != NULL)
	{
		tg_expect_rank(node, 3, 2, 2);
		angles = tg_emit(builder, "Gather", angles, positions);
	}
	return RESHAPE(builder, angles, length(angles, 0), 1, length(angles, 1),
				   interleaved ? pairs : 1, interleaved ? 1 : pairs);
}

static bool
expand_rotary(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = emit_heads(builder, node, 0, "num_heads");
	TgType type = x->known.type;
	bool interleaved = tg_node_int(node, "interleaved", 0) != 0;
	int axis = interleaved ? 4 : 3;
	int64 width = tg_node_int(node, "rotary_embedding_dim", 0);
	TgValue *cosines;
	TgValue *sines;
	TgValue *pairs;
	TgValue *real;
	TgValue *imaginary;

	if (width == 0)
		width = type.dims[3];
	if (width < 0 || width > type.dims[3] || width % 2 != 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "cannot rotate %lld of a head's %lld elements", (long long) width,
					  (long long) type.dims[3]);
	cosines = emit_angles(builder, node, 1, width / 2, interleaved);
	sines = emit_angles(builder, node, 2, width / 2, interleaved);

	pairs = emit_slice(builder, x, 3, 0, width);
	pairs = RESHAPE(builder, pairs, type.dims[0], type.dims[1], type.dims[2],
					interleaved ? width / 2 : 2, interleaved ? 2 : width / 2);
	real = emit_slice(builder, pairs, axis, 0, 1);
	imaginary = emit_slice(builder, pairs, axis, 1, 2);
	pairs = emit_concat(builder, axis,
						tg_emit(builder, "Sub", tg_emit(builder, "Mul", cosines, real),
								tg_emit(builder, "Mul", sines, imaginary)),
						tg_emit(builder, "Add", tg_emit(builder, "Mul", sines, real),
								tg_emit(builder, "Mul", cosines, imaginary)));
	pairs = RESHAPE(builder, pairs, type.dims[0], type.dims[1], type.dims[2], width);
	if (width < type.dims[3])
		pairs = emit_concat(builder, 3, pairs, emit_slice(builder, x, 3, width, type.dims[3]));
	outputs[0] = emit_joined_heads(builder, node, pairs);
	return true;
}

static const TgOp attention_ops[] = {
	{.name = "Attention",
	 .min_inputs = 3,
	 .max_inputs = 7,
	 .max_outputs = 4,
	 .attributes =
		 "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
	 .expand = expand_attention},
	{.name = "RotaryEmbedding",
	 .min_inputs = 3,
	 .max_inputs = 4,
	 .attributes = "interleaved num_heads rotary_embedding_dim",
	 .expand = expand_rotary},
};

TG_REGISTER_OPS(attention_ops);
