/*
 * window.c
 *	  Gradients of convolutions, pools and interpolation.
 *
 * A convolution's input, weights and output are alike in that each of the three follows from the
 * other two, so these rules only say which to compute, for one window.
 */
#include "postgres.h"

#include "ops/call.h"
#include "ops/gradients/notation.h"
#include "ops/layers/window.h"

/* How far the last window reaches past the image. Negative if it leaves places unread. */
static int64
past_end(const TgWindow *window, int axis)
{
	return (window->out[axis] - 1) * window->stride[axis] +
		   (window->kernel[axis] - 1) * window->dilation[axis] + 1 - window->pad[axis] -
		   window->in[axis];
}

/* The attributes that spell a window out. With transposed, they restore its input's lengths. */
static List *
window_attrs(const TgNode *node, TgWindow window, int axes, bool transposed)
{
	int first = TG_WINDOW_AXES - axes;
	int64 pads[2 * TG_WINDOW_AXES];
	int64 unread[TG_WINDOW_AXES];
	List *attrs;

	for (int i = 0; i < axes; i++)
	{
		int axis = first + i;

		pads[i] = window.pad[axis];
		pads[axes + i] = Max(past_end(&window, axis), 0);
		unread[i] = Max(-past_end(&window, axis), 0);
	}
	attrs = list_make5(tg_attr_ints("kernel_shape", axes, window.kernel + first),
					   tg_attr_ints("strides", axes, window.stride + first),
					   tg_attr_ints("dilations", axes, window.dilation + first),
					   tg_attr_ints("pads", 2 * axes, pads),
					   tg_attr_int("group", tg_node_int(node, "group", 1)));
	return transposed ? lappend(attrs, tg_attr_ints("output_padding", axes, unread)) : attrs;
}

/* A transposed convolution's output may end in so much padding that another window would fit. */
static TgValue *
without_spare_windows(const TgGradient *gradient, const TgWindow *window, int axes)
{
	TgValue *dy = DY;

	for (int axis = TG_WINDOW_AXES - axes; axis < TG_WINDOW_AXES; axis++)
		if (-past_end(window, axis) >= window->stride[axis])
			dy =
				OP("Slice", dy, INTS(0), INTS(past_end(window, axis)), INTS(axis - TG_WINDOW_AXES));
	return dy;
}

/*
 * Padding depends on the image's lengths only where the window moves by more than 1. The window's
 * own lengths are certain if they are given, or the weights are.
 */
static bool
needs_lengths(const TgGradient *gradient)
{
	int64 count;
	const int64 *strides = tg_node_ints(gradient->node, "strides", &count);
	bool needed = tg_node_has(gradient->node, "output_shape") ||
				  (!tg_node_has(gradient->node, "kernel_shape") && !tg_value_is_constant(X(1)));

	for (int i = 0; i < count; i++)
		needed |= strides[i] != 1;
	return needed;
}

void
tg_gradient_conv(TgGradient *gradient)
{
	static const int64 all_but_channels[] = {0, 2, 3, 4};
	const TgNode *node = gradient->node;
	bool transposed = node->op->variant == TG_CONV_INPUT;
	TgImages images = tg_images_of(node, 0, TG_FLOAT_TYPES);
	TgWindow window =
		(transposed ? tg_window_transposed : tg_window_of)(node, &images, TYPE_OF(X(1))->dims + 2);
	TgValue *dy;

	gradient->deferred = !gradient->lengths_known && needs_lengths(gradient);
	if (gradient->deferred)
		return;
	dy = transposed ? without_spare_windows(gradient, &window, images.axes) : DY;
	SET_DX(0, tg_emit_with(gradient->builder, transposed ? "Conv" : "ConvTranspose",
						   window_attrs(node, window, images.axes, !transposed), dy, X(1)));
	SET_DX(1, tg_emit_with(gradient->builder, "ConvWeightGradient",
						   window_attrs(node, window, images.axes, false), transposed ? dy : X(0),
						   transposed ? X(0) : dy));
	SET_DX(2, OP_WITH("ReduceSum", "keepdims", 0, DY,
					  tg_builder_ints(gradient->builder, images.axes + 1, all_but_channels)));
}

void
tg_gradient_pool(TgGradient *gradient)
{
	SET_DX(0, tg_emit_with(gradient->builder, psprintf("%sGradient", gradient->node->op_type),
						   gradient->node->attrs, X(0), DY));
}

/* A sum is the mean over a whole window, padding included, times the window's size. */
static bool
sum_as_mean(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	List *attrs = list_delete_ptr(list_copy(node->attrs), tg_attr_find(node->attrs, "p"));
	TgValue *x = node->inputs[0];
	int64 count;
	const int64 *kernel = tg_node_ints(node, "kernel_shape", &count);
	double size = 1;

	for (int i = 0; i < count; i++)
		size *= (double) kernel[i];
	x = tg_emit_with(builder, "AveragePool", lappend(attrs, tg_attr_int("count_include_pad", 1)),
					 tg_emit_channels_first(builder, x));
	outputs[0] = tg_emit(builder, "Mul", tg_emit_channels_last(builder, x),
						 tg_builder_scalar(builder, x->known.type.dtype, size));
	return tg_node_int(node, "ceil_mode", 0) == 0;
}

void
tg_gradient_sum_pool(TgGradient *gradient)
{
	gradient->equivalent = sum_as_mean;
}

static bool
interpolate_by_gathering(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	int axis = (int) tg_node_int(node, "axis", 0);
	TgValue *taps = tg_emit_with(builder, "Gather", node->attrs, node->inputs[0], node->inputs[1]);
	TgType shape = node->inputs[2]->known.type;

	while (shape.rank < taps->known.type.rank - axis)
		shape.dims[shape.rank++] = 1;
	taps = tg_emit(builder, "Mul", taps, tg_emit_reshape(builder, node->inputs[2], shape));
	outputs[0] = tg_emit_with(builder, "ReduceSum", list_make1(tg_attr_int("keepdims", 0)), taps,
							  TG_INTS(builder, axis + 1));
	return true;
}

void
tg_gradient_interpolate(TgGradient *gradient)
{
	gradient->equivalent = interpolate_by_gathering;
}
