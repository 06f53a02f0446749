/*
 * pad.c
 *	  Padding and cropping, one axis at a time: by Slice, by Concat with a constant, or by Gather.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/gradient.h"
#include "ops/operands.h"

typedef enum PadMode
{
	PAD_CONSTANT,
	PAD_REFLECT,
	PAD_EDGE,
	PAD_WRAP
} PadMode;

static const char *const mode_names[] = {"constant", "reflect", "edge", "wrap", NULL};

typedef struct Padding
{
	PadMode mode;
	TgValue *filler;
	int64 before[TG_MAX_RANK]; /* negative to crop */
	int64 after[TG_MAX_RANK];
} Padding;

/* Which element of an axis stands at a place that may be outside it. */
static int64
source_of(PadMode mode, int64 place, int64 length)
{
	int64 period = mode == PAD_WRAP ? length : Max(2 * (length - 1), 1);

	if (mode == PAD_EDGE)
		return Min(Max(place, 0), length - 1);
	place = (place % period + period) % period;
	return place < length ? place : period - place;
}

static TgValue *
emit_repeated(TgBuilder *builder, TgValue *x, PadMode mode, int axis, int64 before, int64 after)
{
	int64 length = x->known.type.dims[axis];
	TgTensor *sources = tg_tensor_create(TG_TYPE(TG_INT64, before + length + after));

	for (int64 i = 0; i < sources->type.dims[0]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		((int64 *) sources->data)[i] = source_of(mode, i - before, length);
	}
	return tg_emit_with(builder, "Gather", TG_AXIS(axis), x, tg_builder_constant(builder, sources));
}

static TgValue *
emit_filled(TgBuilder *builder, TgValue *x, TgValue *filler, int axis, int64 before, int64 after)
{
	TgType front = x->known.type, back = x->known.type;
	TgValue *head;

	front.dims[axis] = before;
	back.dims[axis] = after;
	head = tg_emit_expand(builder, filler, &front);
	return tg_emit_with(builder, "Concat", TG_AXIS(axis), head, x,
						before == after ? head : tg_emit_expand(builder, filler, &back));
}

static TgValue *
emit_padding(TgBuilder *builder, const TgNode *node, const Padding *padding)
{
	TgValue *x = tg_emit(builder, "Identity", node->inputs[0]);

	for (int axis = x->known.type.rank - 1; axis >= 0; axis--)
	{
		int64 before = padding->before[axis], after = padding->after[axis];
		int64 length = x->known.type.dims[axis];

		if (before < -length || after < -length - Min(before, 0) ||
			Max(before, after) > TG_MAX_ELEMENTS)
			tg_node_invalid(node, "cannot pad axis %d, of length %lld, by %lld and %lld", axis,
							(long long) length, (long long) before, (long long) after);
		if (before < 0 || after < 0)
			x = tg_emit(builder, "Slice", x, TG_INTS(builder, -Min(before, 0)),
						TG_INTS(builder, length + Min(after, 0)), TG_INTS(builder, axis));
		if (before <= 0 && after <= 0)
			continue;
		if (padding->mode == PAD_CONSTANT)
			x = emit_filled(builder, x, padding->filler, axis, Max(before, 0), Max(after, 0));
		else if (x->known.type.dims[axis] > 0)
			x = emit_repeated(builder, x, padding->mode, axis, Max(before, 0), Max(after, 0));
		else
			tg_node_invalid(node, "axis %d has no elements to pad with", axis);
	}
	return x;
}

/* Returns how many there are: all of the first input's, if none are given. */
static int
resolve_axes(const TgNode *node, const int64 *given, int64 count, int *axes)
{
	int rank = tg_input_type(node, 0)->rank;

	for (int axis = 0; axis < rank; axis++)
		axes[axis] = axis;
	tg_expect_axes(node, given, count, rank, axes);
	return given ? (int) count : rank;
}

static bool
expand_pad(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgDtype dtype = tg_input_type(node, 0)->dtype;
	Padding padding = {tg_node_choice(node, "mode", mode_names), tg_emit_zero(builder, dtype)};
	int axes[TG_MAX_RANK];
	const int64 *given, *pads;
	int64 count;

	if (tg_input(node, 2) != NULL && tg_type_count(tg_input_type(node, 2)) > 0)
	{
		tg_expect_dtype(node, 2, TG_DTYPE_BIT(dtype));
		tg_expect_single(node, 2);
	}
	if (!tg_input_known(node, 1) || !tg_input_known(node, 3))
		return false;
	if (tg_input(node, 2) != NULL && tg_type_count(tg_input_type(node, 2)) > 0)
		padding.filler = tg_emit_reshape(builder, node->inputs[2], TG_SCALAR_TYPE(dtype));
	given = tg_input_ints(node, 3, &count);
	count = resolve_axes(node, given, count, axes);
	pads = tg_input_ints_exactly(node, 1, 2 * count);
	for (int i = 0; i < count; i++)
	{
		padding.before[axes[i]] = pads[i];
		padding.after[axes[i]] = pads[count + i];
	}
	outputs[0] = emit_padding(builder, node, &padding);
	return true;
}

static bool
expand_center_crop_pad(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgType *in = tg_input_type(node, 0);
	Padding padding = {PAD_CONSTANT, tg_emit_zero(builder, in->dtype)};
	int axes[TG_MAX_RANK];
	int64 count;
	const int64 *given = tg_node_ints(node, "axes", &count);
	TgType wanted;

	count = resolve_axes(node, given, count, axes);
	if (!tg_input_known(node, 1))
		return false;
	tg_input_ints_exactly(node, 1, count);
	wanted = tg_input_shape(node, 1, in->dtype);
	for (int i = 0; i < count; i++)
	{
		int64 change = wanted.dims[i] - in->dims[axes[i]];

		padding.before[axes[i]] = change / 2;
		padding.after[axes[i]] = change - change / 2;
	}
	outputs[0] = emit_padding(builder, node, &padding);
	return true;
}

static const TgOp pad_ops[] = {
	{.name = "Pad",
	 .min_inputs = 2,
	 .max_inputs = 4,
	 .attributes = "mode",
	 .expand = expand_pad,
	 .gradient = tg_gradient_rearrangement},
	{.name = "CenterCropPad",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .attributes = "axes",
	 .expand = expand_center_crop_pad},
};

TG_REGISTER_OPS(pad_ops);
