/*
 * indexing.c
 *	  Rules for TensorFlow's ops that pick or place elements by their indexes.
 */
#include "postgres.h"

#include "frontend/tensorflow/convert.h"

#define X tg_tf_in(node, 0)

static void
convert_slice(TgTfNode *node)
{
	TgValue *starts = tg_tf_vector(node, 1);
	TgValue *sizes = tg_tf_vector(node, 2);

	tg_tf_out(node, EMIT("Slice", X, starts,
						 EMIT("Where", EMIT("Less", sizes, INTS(0)), INTS(PG_INT64_MAX),
							  EMIT("Add", starts, sizes))));
}

/* One element of a vector of int64, as a scalar or as a vector. */
static TgValue *
element(const TgTfNode *node, TgValue *vector, int index, bool scalar)
{
	TgType type = scalar ? TG_SCALAR_TYPE(TG_INT64) : TG_TYPE(TG_INT64, 1);

	if (tg_value_is_constant(vector) && index < tg_type_count(&vector->known.type))
		return tg_builder_constant(node->builder,
								   &(TgTensor){type, (int64 *) vector->known.data + index});
	return EMIT("Gather", vector,
				scalar ? tg_builder_scalar(node->builder, TG_INT64, index) : INTS(index));
}

static bool
masked(const TgTfNode *node, const char *mask, int entry)
{
	return (tg_tf_int(node->def, mask, 0) >> entry & 1) != 0;
}

static TgValue *
length_of(const TgTfNode *node, TgValue *x, int64 axis)
{
	return EMIT("Gather", EMIT("Shape", x), INTS(axis));
}

/* Going backwards from before the first element finds nothing. ONNX would start at that element. */
static TgValue *
emit_slice(const TgTfNode *node, TgValue *x, int axis, TgValue *start, TgValue *end, int64 step)
{
	if (step < 0)
		end =
			EMIT("Where", EMIT("Less", start, EMIT("Neg", length_of(node, x, axis))), INTS(0), end);
	return EMIT("Slice", x, start, end, INTS(axis), INTS(step));
}

/*
 * NumPy's subscripts, one entry at a time. Axes after an ellipsis are counted from the end, so the
 * rank need not be known.
 */
static void
convert_strided_slice(TgTfNode *node)
{
	const TgTensor *strides = tg_tf_known_ints(node, 3, -1);
	int count = (int) strides->type.dims[0];
	TgValue *starts = tg_tf_vector(node, 1);
	TgValue *ends = tg_tf_vector(node, 2);
	TgValue *x = X;
	bool from_end = false;
	int axis = 0;

	for (int i = 0; i < count; i++)
	{
		int64 step = ((const int64 *) strides->data)[i];
		bool open_start = masked(node, "begin_mask", i);
		bool open_end = masked(node, "end_mask", i);

		if (masked(node, "ellipsis_mask", i))
		{
			from_end = true;
			axis = 0;
			for (int later = i + 1; later < count; later++)
				axis -= !masked(node, "new_axis_mask", later);
		}
		else if (masked(node, "new_axis_mask", i))
		{
			x = EMIT("Unsqueeze", x, INTS(from_end ? axis - 1 : axis));
			axis += !from_end;
		}
		else if (masked(node, "shrink_axis_mask", i))
		{
			x = EMIT_WITH("Gather", tg_attr_int("axis", axis), x, element(node, starts, i, true));
			axis += from_end;
		}
		else
		{
			if (!open_start || !open_end || step != 1)
				x = emit_slice(node, x, axis,
							   open_start ? INTS(step > 0 ? 0 : -1)
										  : element(node, starts, i, false),
							   open_end ? INTS(step > 0 ? PG_INT64_MAX : PG_INT64_MIN)
										: element(node, ends, i, false),
							   step);
			axis++;
		}
	}
	tg_tf_out(node, x);
}

static void
convert_reverse(TgTfNode *node)
{
	const TgTensor *axes = tg_tf_known_ints(node, 1, -1);
	TgValue *x = X;

	for (int i = 0; i < axes->type.dims[0]; i++)
		x = EMIT("Slice", x, INTS(-1), INTS(PG_INT64_MIN), INTS(((const int64 *) axes->data)[i]),
				 INTS(-1));
	tg_tf_out(node, x);
}

static void
convert_roll(TgTfNode *node)
{
	const TgTensor *axes = tg_tf_known_ints(node, 2, -1);
	TgValue *shifts = tg_tf_vector(node, 1);
	TgValue *x = X;

	for (int i = 0; i < axes->type.dims[0]; i++)
	{
		int64 axis = ((const int64 *) axes->data)[i];
		TgValue *length = length_of(node, x, axis);
		TgValue *from = EMIT("Sub", tg_tf_places(node, length), element(node, shifts, i, false));

		x = EMIT_WITH("Gather", tg_attr_int("axis", axis), x, EMIT("Mod", from, length));
	}
	tg_tf_out(node, x);
}

/*
 * The second input. A negative index is an error, where ONNX would count it from the end, so it is
 * moved out of every range.
 */
static TgValue *
strict_indexes(const TgTfNode *node)
{
	TgValue *indexes = tg_tf_ints(node, 1);

	if (strcmp(tg_tf_string(node->def, "bad_indices_policy", ""), "IGNORE") == 0)
		tg_tf_refuse(node, "ignoring bad indices is not supported");
	return EMIT("Where", EMIT("Less", indexes, tg_builder_scalar(node->builder, TG_INT64, 0)),
				tg_builder_scalar(node->builder, TG_INT64, PG_INT32_MIN), indexes);
}

static void
convert_gather(TgTfNode *node)
{
	int64 batch = tg_tf_int(node->def, "batch_dims", 0);
	int64 axis = tg_tf_is(node, "GatherV2") ? tg_tf_known_int(node, 2) : batch;

	if (batch != 0 && axis < 0 && tg_value_is_typed(X))
		axis += X->known.type.rank;
	if (batch < 0 && tg_value_is_typed(tg_tf_in(node, 1)))
		batch += tg_tf_in(node, 1)->known.type.rank;
	if (batch == 0)
		tg_tf_out(node, EMIT_WITH("Gather", tg_attr_int("axis", axis), X, strict_indexes(node)));
	else if (batch > 0 && axis == batch)
		tg_tf_out(node, EMIT_WITH("GatherND", tg_attr_int("batch_dims", batch), X,
								  EMIT("Unsqueeze", strict_indexes(node), INTS(-1))));
	else
		tg_tf_refuse(node, "an axis that does not follow the batch's is not supported");
}

static void
convert_gather_nd(TgTfNode *node)
{
	tg_tf_out(node, EMIT("GatherND", X, strict_indexes(node)));
}

static void
convert_scatter_update(TgTfNode *node)
{
	tg_tf_out(node, EMIT("ScatterND", X, strict_indexes(node), tg_tf_in(node, 2)));
}

/* Of float32, from the first two inputs. ONNX would count a negative index from the end. */
static TgValue *
emit_one_hot(const TgTfNode *node, int64 axis)
{
	static const float off_on[] = {0, 1};
	TgValue *indices = tg_tf_ints(node, 0);
	TgValue *depth = tg_tf_ints(node, 1);
	TgValue *negative = EMIT("Less", indices, tg_builder_scalar(node->builder, TG_INT64, 0));

	return EMIT_WITH("OneHot", tg_attr_int("axis", axis), EMIT("Where", negative, depth, indices),
					 depth,
					 tg_builder_constant(node->builder, &tg_attr_floats(NULL, 2, off_on)->value));
}

static void
convert_one_hot(TgTfNode *node)
{
	TgValue *hot =
		tg_emit_cast(node->builder, emit_one_hot(node, tg_tf_int(node->def, "axis", -1)), TG_BOOL);

	tg_tf_out(node, tg_tf_where(node, hot, tg_tf_in(node, 2), tg_tf_in(node, 3)));
}

/* Counts along the last axis, for Keras' multi-hot encodings. */
static void
convert_bincount(TgTfNode *node)
{
	const TgValue *weights = tg_tf_in(node, 2);
	TgValue *counts =
		EMIT_WITH("ReduceSum", tg_attr_int("keepdims", 0), emit_one_hot(node, -1), INTS(-2));

	if (!tg_value_is_typed(weights) || tg_type_count(&weights->known.type) > 0)
		tg_tf_refuse(node, "weights are not supported");
	if (tg_tf_bool(node->def, "binary_output", false))
		counts = EMIT("Sign", counts);
	tg_tf_out(node, tg_emit_cast(node->builder, counts, tg_tf_dtype(node, "T", TG_FLOAT32)));
}

const TgTfRule tg_tf_index_rules[] = {
	{"Slice", convert_slice},
	{"StridedSlice", convert_strided_slice},
	{"ReverseV2", convert_reverse},
	{"Gather GatherV2 ResourceGather", convert_gather},
	{"GatherNd ResourceGatherNd", convert_gather_nd},
	{"TensorScatterUpdate", convert_scatter_update},
	{"OneHot", convert_one_hot},
	{"DenseBincount", convert_bincount},
	{"Roll", convert_roll},
	{NULL},
};
