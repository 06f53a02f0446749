/*
 * window.c
 *	  Reading the attributes of convolutions and pools.
 */
#include "postgres.h"

#include "ops/call.h"
#include "ops/layers/window.h"

typedef enum AutoPad
{
	PAD_AS_GIVEN,
	PAD_SAME_UPPER,
	PAD_SAME_LOWER,
	PAD_VALID
} AutoPad;

static bool
channels_are_last(const TgNode *node)
{
	return (node->op->flags & TG_OP_INTERNAL) != 0;
}

TgImages
tg_images_of(const TgNode *node, int input, uint32 dtypes)
{
	const TgType *type = &node->inputs[input]->known.type;
	bool last = channels_are_last(node);
	TgImages images = {.dtype = type->dtype, .axes = type->rank - 2, .lengths = {1, 1, 1}};

	tg_expect_dtype(node, input, dtypes);
	tg_expect_rank(node, input, 3, 2 + TG_WINDOW_AXES);
	images.count = type->dims[0];
	images.channels = type->dims[last ? type->rank - 1 : 1];
	memcpy(images.lengths + TG_WINDOW_AXES - images.axes, type->dims + (last ? 1 : 2),
		   sizeof(int64) * images.axes);
	return images;
}

TgType
tg_images_type(const TgNode *node, const TgImages *images)
{
	bool last = channels_are_last(node);
	TgType type = {images->dtype, images->axes + 2, {images->count}};

	type.dims[last ? type.rank - 1 : 1] = images->channels;
	memcpy(type.dims + (last ? 1 : 2), images->lengths + TG_WINDOW_AXES - images->axes,
		   sizeof(int64) * images->axes);
	tg_type_check(&type);
	return type;
}

TgImages
tg_images_like(const TgImages *images, int64 channels, const int64 *lengths)
{
	TgImages like = *images;

	like.channels = channels;
	memcpy(like.lengths, lengths, sizeof(like.lengths));
	return like;
}

/* An attribute with count values of at least min, or NULL. */
static const int64 *
checked_ints(const TgNode *node, const char *name, int count, int64 min)
{
	int64 found;
	const int64 *values = tg_node_ints(node, name, &found);

	if (found == 0)
		return NULL;
	if (found != count)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "wrong number of values in %s: expected %d, found %lld", name, count,
					  (long long) found);
	for (int i = 0; i < count; i++)
		if (values[i] < min || values[i] > TG_WINDOW_MAX_ATTRIBUTE)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "%s is out of range: expected %lld to %lld, found %lld", name,
						  (long long) min, (long long) TG_WINDOW_MAX_ATTRIBUTE,
						  (long long) values[i]);
	return values;
}

/* Fills the last axes from values, which may be NULL, and the rest with fallback. */
static void
place(int64_t to[TG_WINDOW_AXES], const int64 *values, int axes, int64 fallback)
{
	for (int axis = 0; axis < TG_WINDOW_AXES; axis++)
	{
		int own = axis - (TG_WINDOW_AXES - axes);

		to[axis] = values != NULL && own >= 0 ? values[own] : fallback;
	}
}

/* Fills in all but the lengths. */
static AutoPad
read_attributes(const TgNode *node, int axes, const int64 *kernel, TgWindow *window)
{
	static const char *const modes[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
	AutoPad mode = (AutoPad) tg_node_choice(node, "auto_pad", modes);
	const int64 *stated = checked_ints(node, "kernel_shape", axes, 1);
	const int64 *pads = mode == PAD_AS_GIVEN ? checked_ints(node, "pads", 2 * axes, 0) : NULL;

	if (kernel == NULL && stated == NULL)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "attribute kernel_shape is missing");
	for (int axis = 0; kernel != NULL && axis < axes; axis++)
		if (kernel[axis] == 0 || (stated != NULL && stated[axis] != kernel[axis]))
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "shape mismatch on axis %d of the weights: expected %s, found %lld",
						  axis + 2,
						  stated ? psprintf("%lld", (long long) stated[axis]) : "at least 1",
						  (long long) kernel[axis]);
	place(window->kernel, kernel ? kernel : stated, axes, 1);
	place(window->stride, checked_ints(node, "strides", axes, 1), axes, 1);
	place(window->dilation, checked_ints(node, "dilations", axes, 1), axes, 1);
	place(window->pad, pads, axes, 0);
	place(window->pad_end, pads ? pads + axes : NULL, axes, 0);
	return mode;
}

static int64
extent(const TgWindow *window, int axis)
{
	return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

static void
share_padding(TgWindow *window, int axis, int64 total, AutoPad mode)
{
	total = Max(total, 0);
	window->pad[axis] = mode == PAD_SAME_UPPER ? total / 2 : total - total / 2;
	window->pad_end[axis] = total - window->pad[axis];
}

TgWindow
tg_window_of(const TgNode *node, const TgImages *images, const int64 *kernel)
{
	TgWindow w;
	AutoPad mode = read_attributes(node, images->axes, kernel, &w);
	bool ceiling = tg_node_int(node, "ceil_mode", 0) != 0;

	for (int axis = 0; axis < TG_WINDOW_AXES; axis++)
	{
		int64 in = w.in[axis] = images->lengths[axis];
		int64 stride = w.stride[axis];
		int64 padded = w.pad[axis] + in + w.pad_end[axis];
		int64 slack = padded - extent(&w, axis) + (ceiling ? stride - 1 : 0);

		if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER)
		{
			w.out[axis] = (in + stride - 1) / stride;
			share_padding(&w, axis, (w.out[axis] - 1) * stride + extent(&w, axis) - in, mode);
			continue;
		}
		if (slack < 0)
			tg_node_error(
				node, ERRCODE_INVALID_PARAMETER_VALUE,
				"shape mismatch on axis %d: expected at least the window's %lld with padding, found %lld",
				axis - (TG_WINDOW_AXES - images->axes) + 2, (long long) extent(&w, axis),
				(long long) padded);
		w.out[axis] = slack / stride + 1;

		/* Rounding up adds no window that starts beyond the image. */
		if (ceiling && (w.out[axis] - 1) * stride >= w.pad[axis] + in)
			w.out[axis]--;
	}
	return w;
}

TgWindow
tg_window_transposed(const TgNode *node, const TgImages *images, const int64 *kernel)
{
	TgWindow w;
	int axes = images->axes;
	AutoPad mode = read_attributes(node, axes, kernel, &w);
	const int64 *shape = checked_ints(node, "output_shape", axes, 1);
	int64_t extra[TG_WINDOW_AXES];

	place(extra, checked_ints(node, "output_padding", axes, 0), axes, 0);
	place(w.in, shape, axes, 1);
	for (int axis = 0; axis < TG_WINDOW_AXES; axis++)
	{
		int64 out = w.out[axis] = images->lengths[axis];
		int64 whole = (out - 1) * w.stride[axis] + extent(&w, axis) + extra[axis];

		if (shape != NULL || mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER)
		{
			if (shape == NULL)
				w.in[axis] = out * w.stride[axis];
			share_padding(&w, axis, whole - w.in[axis], mode);
			continue;
		}
		w.in[axis] = whole - w.pad[axis] - w.pad_end[axis];
		if (w.in[axis] < 0)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "pads remove more than the %lld places of axis %d", (long long) whole,
						  axis - (TG_WINDOW_AXES - axes) + 2);
	}
	return w;
}

/* Moves one axis to another place. */
static TgValue *
emit_move(TgBuilder *builder, TgValue *value, int from, int to)
{
	int rank = value->known.type.rank;
	int64 perm[TG_MAX_RANK];

	for (int axis = 0, next = 0; axis < rank; axis++)
	{
		next += next == from;
		perm[axis] = axis == to ? from : next++;
	}
	return tg_emit_with(builder, "Transpose", list_make1(tg_attr_ints("perm", rank, perm)), value);
}

TgValue *
tg_emit_channels_last(TgBuilder *builder, TgValue *value)
{
	return emit_move(builder, value, 1, value->known.type.rank - 1);
}

TgValue *
tg_emit_channels_first(TgBuilder *builder, TgValue *value)
{
	return emit_move(builder, value, value->known.type.rank - 1, 1);
}
