/*
 * coordinates.c
 *	  Rare ops on images, as arithmetic on coordinates and a scatter.
 */
#include "postgres.h"

#include "ops/layers/window.h"
#include "ops/operands.h"

/* The centres of the pixels of an axis, on a scale from -1 to 1. */
static TgValue *
emit_coordinates(TgBuilder *builder, int64 length, bool align_corners)
{
	double span = (double) (align_corners ? Max(length - 1, 1) : length);
	TgValue *places = tg_emit_cast(builder, tg_emit_iota(builder, length), TG_FLOAT64);

	return tg_emit(
		builder, "Add",
		tg_emit(builder, "Mul", places, tg_builder_scalar(builder, TG_FLOAT64, 2 / span)),
		tg_builder_scalar(builder, TG_FLOAT64, align_corners ? -1 : 1 / span - 1));
}

static bool
expand_affine_grid(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgDtype dtype = tg_input_type(node, 0)->dtype;
	bool align_corners = tg_node_int(node, "align_corners", 0) != 0;
	TgType size, plane = {0}, grid = {0};
	TgValue *columns[4];
	TgValue *points, *matrices;
	int axes;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	if (!tg_input_known(node, 1))
		return false;
	size = tg_input_shape(node, 1, dtype);
	axes = size.rank - 2;
	if (axes != 2 && axes != 3)
		tg_node_invalid(node, "expected a size of 4 or 5 lengths, found %s", tg_shape_text(&size));
	tg_expect_type(node, 0, TG_TYPE(dtype, size.dims[0], axes, axes + 1));

	/* A point is x, y, perhaps z, and 1; x goes along the last axis. */
	tg_type_extend(&plane, &size, 2, size.rank);
	tg_type_append(&plane, 1);
	for (int column = 0; column < axes; column++)
	{
		int axis = axes - 1 - column;
		TgValue *line = emit_coordinates(builder, plane.dims[axis], align_corners);

		columns[column] =
			tg_emit_expand(builder, tg_emit_along(builder, line, axis, plane.rank), &plane);
	}
	columns[axes] = tg_emit_expand(builder, tg_builder_scalar(builder, TG_FLOAT64, 1), &plane);
	points = tg_builder_node(builder, "Concat", TG_AXIS(-1), axes + 1, columns, 1)[0];
	matrices = tg_emit_with(builder, "Transpose", list_make1(TG_ATTR_INTS_OF("perm", 0, 2, 1)),
							tg_emit_cast(builder, node->inputs[0], TG_FLOAT64));
	points = tg_emit(builder, "MatMul", tg_emit_reshape(builder, points, TG_TYPE(0, -1, axes + 1)),
					 matrices);

	tg_type_append(&grid, size.dims[0]);
	tg_type_extend(&grid, &size, 2, size.rank);
	tg_type_append(&grid, axes);
	outputs[0] = tg_emit_reshape(builder, tg_emit_cast(builder, points, dtype), grid);
	return true;
}

/* count multiples of step, along an axis. */
static TgValue *
emit_multiples(TgBuilder *builder, int64 count, int64 step, int axis, int rank)
{
	TgValue *multiples =
		tg_emit(builder, "Mul", tg_emit_iota(builder, count), TG_INTS(builder, step));

	return tg_emit_along(builder, multiples, axis, rank);
}

/* Where each tap of each place of a window lies in the padded image. */
static TgValue *
emit_taps(TgBuilder *builder, const TgWindow *window, const TgType *padded)
{
	TgValue *taps = TG_INTS(builder, 0);
	int64 step = 1;

	for (int axis = TG_WINDOW_AXES - 1, own = padded->rank - 1; own >= 2; axis--, own--)
	{
		taps = tg_emit(builder, "Add", taps,
					   emit_multiples(builder, window->kernel[axis], window->dilation[axis] * step,
									  axis, 2 * TG_WINDOW_AXES));
		taps = tg_emit(builder, "Add", taps,
					   emit_multiples(builder, window->out[axis], window->stride[axis] * step,
									  TG_WINDOW_AXES + axis, 2 * TG_WINDOW_AXES));
		step *= padded->dims[own];
	}
	return tg_emit_along(builder, taps, 0, 1);
}

static bool
expand_col2im(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgType *in = tg_input_type(node, 0);
	TgImages images = {in->dtype, .lengths = {1, 1, 1}};
	int64 crops[2 * TG_MAX_RANK] = {0};
	TgType size, block, padded, flat;
	TgWindow window;
	TgValue *updates, *sums;

	tg_expect_rank(node, 0, 3, 3);
	if (!tg_inputs_known(node, 1))
		return false;
	size = tg_input_shape(node, 1, in->dtype);
	block = tg_input_shape(node, 2, in->dtype);
	if (size.rank < 1 || size.rank > TG_WINDOW_AXES || block.rank != size.rank)
		tg_node_invalid(node, "the image %s and the block %s must both have 1, 2 or 3 axes",
						tg_shape_text(&size), tg_shape_text(&block));
	images.axes = size.rank;
	memcpy(images.lengths + TG_WINDOW_AXES - size.rank, size.dims, size.rank * sizeof(int64));
	window = tg_window_of(node, &images, block.dims);

	padded = TG_TYPE(in->dtype, in->dims[0], in->dims[1] / tg_type_count(&block));
	for (int axis = TG_WINDOW_AXES - size.rank; axis < TG_WINDOW_AXES; axis++)
	{
		crops[padded.rank] = -window.pad[axis];
		crops[padded.rank + size.rank + 2] = -window.pad_end[axis];
		tg_type_append(&padded, window.pad[axis] + window.in[axis] + window.pad_end[axis]);
	}
	tg_type_check(&padded);
	tg_expect_type(node, 0,
				   TG_TYPE(in->dtype, in->dims[0], padded.dims[1] * tg_type_count(&block),
						   tg_volume(window.out)));

	flat = TG_TYPE(in->dtype, in->dims[0] * padded.dims[1], tg_type_span(&padded, 2, padded.rank));
	updates = tg_emit_reshape(
		builder, node->inputs[0],
		TG_TYPE(0, flat.dims[0], tg_length_multiply(tg_type_count(&block), in->dims[2])));
	sums = tg_emit_with(
		builder, "ScatterElements", lappend(TG_AXIS(1), tg_attr_string("reduction", "add")),
		tg_emit_expand(builder, tg_emit_zero(builder, in->dtype), &flat),
		tg_emit_expand(builder, emit_taps(builder, &window, &padded), &updates->known.type),
		updates);
	outputs[0] = tg_emit(builder, "Pad", tg_emit_reshape(builder, sums, padded),
						 tg_builder_ints(builder, 2 * padded.rank, crops));
	return true;
}

static bool
expand_max_unpool(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgImages pooled = tg_images_of(node, 0, TG_NUMERIC_TYPES);
	TgWindow window = tg_window_transposed(node, &pooled, NULL);
	TgImages images = tg_images_like(&pooled, pooled.channels, window.in);
	TgType out = tg_images_type(node, &images), indexes = *tg_input_type(node, 0);
	TgValue *zeros;

	indexes.dtype = TG_INT64;
	tg_expect_type(node, 1, indexes);
	if (!tg_input_known(node, 2))
		return false;
	if (tg_input(node, 2) != NULL)
	{
		TgType stated = tg_input_shape(node, 2, out.dtype);

		/* ONNX's tests count indexes in the inferred shape, and ONNX Runtime in the stated one. */
		if (!tg_shape_equal(&stated, &out))
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
						  "the indexes are ambiguous, because the output shape is %s and not %s",
						  tg_shape_text(&stated), tg_shape_text(&out));
	}
	zeros =
		tg_emit_expand(builder, tg_emit_zero(builder, out.dtype), &TG_TYPE(0, tg_type_count(&out)));
	outputs[0] = tg_emit_reshape(builder,
								 tg_emit(builder, "ScatterElements", zeros,
										 tg_emit_along(builder, node->inputs[1], 0, 1),
										 tg_emit_along(builder, node->inputs[0], 0, 1)),
								 out);
	return true;
}

static const TgOp image_ops[] = {
	{.name = "AffineGrid",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .attributes = "align_corners",
	 .expand = expand_affine_grid},
	{.name = "Col2Im",
	 .min_inputs = 3,
	 .max_inputs = 3,
	 .attributes = "dilations pads strides",
	 .expand = expand_col2im},
	{.name = "MaxUnpool",
	 .min_inputs = 2,
	 .max_inputs = 3,
	 .attributes = "kernel_shape pads strides",
	 .expand = expand_max_unpool},
};

TG_REGISTER_OPS(image_ops);
