/*
 * padding.c
 *	  Gives a convolution the zeros that its input was padded with, as TensorFlow's often is.
 *
 * Pad has become a Concat with constants for each axis by now.
 */
#include "postgres.h"

#include "ops/layers/fused.h"
#include "ops/layers/window.h"
#include "session/passes/match.h"

static bool
is_zeros(const TgValue *value)
{
	return tg_value_is_constant(value) &&
		   tg_bytes_are_zero(value->known.data, tg_type_bytes(&value->known.type));
}

/*
 * If the images are others with fewer zeros on each side than a window spans, adds those to the
 * window's padding and returns the others.
 */
static TgValue *
take_zeros(const TgValue *images, TgWindow *window)
{
	const TgNode *node = tg_sole_producer(images, "Concat");
	int rank = images->known.type.rank;
	TgValue *inner = NULL;
	int64 pads[2];
	int axis;
	int own;

	if (node == NULL)
		return NULL;
	axis = tg_expect_axis(node, tg_node_int(node, "axis", 0), rank);
	if (axis == 0 || axis == rank - 1)
		return NULL;
	own = axis + TG_WINDOW_AXES + 1 - rank;
	pads[0] = window->pad[own];
	pads[1] = window->pad_end[own];
	for (int i = 0; i < node->ninputs; i++)
		if (is_zeros(node->inputs[i]))
			pads[inner != NULL] += tg_input_type(node, i)->dims[axis];
		else if (inner == NULL)
			inner = node->inputs[i];
		else
			return NULL;
	if (inner == NULL || Max(pads[0], pads[1]) > (window->kernel[own] - 1) * window->dilation[own])
		return NULL;
	window->pad[own] = pads[0];
	window->pad_end[own] = pads[1];
	return inner;
}

TgValue *
tg_pass_padding(TgBuilder *builder, const TgNode *node)
{
	TgImages images;
	TgWindow window;
	TgValue *x;
	int64 pads[2 * TG_WINDOW_AXES];
	List *attrs;

	if (!tg_node_is(node, "ConvChannelsLast") || node->ninputs > 2 || tg_node_has(node, "pooled"))
		return NULL;
	images = tg_images_of(node, 0, TG_FLOAT_TYPES);
	window = tg_window_of(node, &images, tg_input_type(node, 1)->dims + 2);
	x = node->inputs[0];
	for (TgValue *inner; (inner = take_zeros(x, &window)) != NULL;)
		x = inner;
	if (x == node->inputs[0])
		return NULL;

	for (int axis = 0; axis < images.axes; axis++)
	{
		pads[axis] = window.pad[axis + TG_WINDOW_AXES - images.axes];
		pads[images.axes + axis] = window.pad_end[axis + TG_WINDOW_AXES - images.axes];
		if (Max(pads[axis], pads[images.axes + axis]) > TG_WINDOW_MAX_ATTRIBUTE)
			return NULL;
	}
	attrs = list_delete_ptr(list_copy(node->attrs), tg_attr_find(node->attrs, "auto_pad"));
	attrs = list_delete_ptr(attrs, tg_attr_find(attrs, "pads"));
	attrs = lappend(attrs, tg_attr_ints("pads", 2 * images.axes, pads));
	return tg_emit_with(builder, node->op_type, attrs, x, node->inputs[1]);
}
