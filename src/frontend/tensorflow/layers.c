/*
 * layers.c
 *	  Rules for TensorFlow's convolutions, pools, normalisations and resizing.
 *
 * TensorFlow puts channels last and ONNX puts them second, so each op is wrapped in Transposes. The
 * compiler cancels them.
 */
#include "postgres.h"

#include "frontend/tensorflow/convert.h"

#define X tg_tf_in(node, 0)

#define MAX_SPATIAL_AXES 3

/* Far above any real window, and low enough that products of two cannot overflow. */
#define MAX_WINDOW (1 << 30)

static const char *
format_of(const TgTfNode *node)
{
	return tg_tf_string(node->def, "data_format", strstr(node->def->op, "3D") ? "NDHWC" : "NHWC");
}

static bool
channels_last(const TgTfNode *node)
{
	const char *format = format_of(node);

	if (strcmp(format, "NCHW") == 0 || strcmp(format, "NCDHW") == 0)
		return false;
	if (strcmp(format, "NHWC") != 0 && strcmp(format, "NDHWC") != 0)
		tg_tf_refuse(node, "its data_format is not supported");
	return true;
}

static int
spatial_axes(const TgTfNode *node)
{
	return strchr(format_of(node), 'D') ? 3 : 2;
}

static TgValue *
to_onnx(const TgTfNode *node, TgValue *x)
{
	if (!channels_last(node))
		return x;
	return EMIT_WITH("Transpose",
					 spatial_axes(node) == 2 ? TG_ATTR_INTS_OF("perm", 0, 3, 1, 2)
											 : TG_ATTR_INTS_OF("perm", 0, 4, 1, 2, 3),
					 x);
}

static void
give_back(TgTfNode *node, TgValue *y)
{
	if (channels_last(node))
		y = EMIT_WITH("Transpose",
					  spatial_axes(node) == 2 ? TG_ATTR_INTS_OF("perm", 0, 2, 3, 1)
											  : TG_ATTR_INTS_OF("perm", 0, 2, 3, 4, 1),
					  y);
	tg_tf_out(node, y);
}

/* The spatial part of an attribute that has width numbers for every axis, and fallback for the
 * rest. */
static const int64 *
spatial_part(const TgTfNode *node, const char *name, int width, int64 fallback)
{
	const TgTensor *given = tg_tf_list(node->def, name, TG_INT64);
	int naxes = spatial_axes(node);
	int first = (channels_last(node) ? 1 : 2) * width;
	int64 *values = palloc((naxes + 2) * width * sizeof(int64));

	if (given->type.dims[0] != 0 && given->type.dims[0] != (naxes + 2) * width)
		tg_tf_refuse(node, "attribute \"%s\" has the wrong length", name);
	for (int i = 0; i < (naxes + 2) * width; i++)
	{
		values[i] = given->type.dims[0] != 0 ? ((const int64 *) given->data)[i] : fallback;
		if (values[i] < fallback || values[i] > MAX_WINDOW)
			tg_tf_refuse(node, "attribute \"%s\" is out of range", name);
		if (values[i] != fallback && (i < first || i >= first + naxes * width))
			tg_tf_refuse(
				node,
				"attribute \"%s\" applies to the batch or the channels, which is not supported",
				name);
	}
	return values + first;
}

static const int64 *
dilations_of(const TgTfNode *node)
{
	return spatial_part(node, tg_tf_is(node, "ExtractImagePatches") ? "rates" : "dilations", 1, 1);
}

static bool
pads_as(const TgTfNode *node, const char *padding)
{
	return strcmp(tg_tf_string(node->def, "padding", ""), padding) == 0;
}

/* SAME is spelt out where it does not depend on the input, as ONNX Runtime needs with dilations. */
static TgAttr *
padding_of(const TgTfNode *node, const int64 *kernel)
{
	const int64 *strides = spatial_part(node, "strides", 1, 1);
	const int64 *dilations = dilations_of(node);
	const int64 *explicit = spatial_part(node, "explicit_paddings", 2, 0);
	bool same = pads_as(node, "SAME");
	int naxes = spatial_axes(node);
	int64 pads[2 * MAX_SPATIAL_AXES];

	if (!same && !pads_as(node, "VALID") && !pads_as(node, "EXPLICIT"))
		tg_tf_refuse(node, "its padding is not supported");
	for (int i = 0; i < naxes; i++)
	{
		int64 total = (Min(kernel[i], MAX_WINDOW) - 1) * dilations[i];

		if (same && strides[i] > 1 && kernel[i] > 1)
			return tg_attr_string("auto_pad", "SAME_UPPER");
		pads[i] = same ? total / 2 : explicit[2 * i];
		pads[naxes + i] = same ? total - total / 2 : explicit[2 * i + 1];
	}
	return tg_attr_ints("pads", 2 * naxes, pads);
}

static List *
steps_of(const TgTfNode *node)
{
	return list_make2(
		tg_attr_ints("strides", spatial_axes(node), spatial_part(node, "strides", 1, 1)),
		tg_attr_ints("dilations", spatial_axes(node), dilations_of(node)));
}

/* The spatial axes, then the channels in, then those out. */
static const int64 *
filter_shape(const TgTfNode *node)
{
	const TgValue *filter = tg_tf_in(node, 1);

	if (!tg_value_is_typed(filter) || filter->known.type.rank != spatial_axes(node) + 2 ||
		tg_type_count(&filter->known.type) == 0)
		tg_tf_refuse(node, "its filter must have a known shape of rank %d", spatial_axes(node) + 2);
	return filter->known.type.dims;
}

static TgValue *
onnx_filter(const TgTfNode *node, TgValue *filter)
{
	return EMIT_WITH("Transpose",
					 spatial_axes(node) == 2 ? TG_ATTR_INTS_OF("perm", 3, 2, 0, 1)
											 : TG_ATTR_INTS_OF("perm", 4, 3, 0, 1, 2),
					 filter);
}

/* Only the input's channels tell. If they are not known, a wrong guess fails as a mismatch of
 * shapes. */
static int64
count_groups(const TgTfNode *node, int64 channels_in_group)
{
	TgType type = X->known.type;
	TgTfEdge edge = node->inputs[0];

	if (!tg_value_is_typed(X) && edge.node != NULL)
		type = tg_tf_noted_shape(node->frame->model->graph, edge.node->def, edge.index);
	if (type.rank != spatial_axes(node) + 2)
		return 1;
	return Max(type.dims[channels_last(node) ? type.rank - 1 : 1] / channels_in_group, 1);
}

static void
convert_convolution(TgTfNode *node)
{
	const int64 *shape = filter_shape(node);
	TgValue *filter = tg_tf_in(node, 1);
	int64 groups = count_groups(node, shape[spatial_axes(node)]);

	if (tg_tf_is(node, "DepthwiseConv2dNative"))
	{
		groups = shape[2];
		filter = RESHAPE(filter, INTS(shape[0], shape[1], 1, -1));
	}
	give_back(node, tg_emit_with(node->builder, "Conv",
								 lappend(lappend(steps_of(node), padding_of(node, shape)),
										 tg_attr_int("group", groups)),
								 to_onnx(node, X), onnx_filter(node, filter)));
}

/*
 * The whole result is made, and then cut or padded to the shape that the first input asks for. That
 * may have only the spatial axes.
 */
static void
convert_transposed(TgTfNode *node)
{
	int naxes = spatial_axes(node);
	TgValue *sizes = tg_tf_vector(node, 0);
	TgValue *others = EMIT("Sub", EMIT("Shape", sizes), INTS(naxes));
	TgValue *first = channels_last(node) ? EMIT("Div", others, INTS(2)) : others;
	TgValue *y =
		tg_emit_with(node->builder, "ConvTranspose", steps_of(node),
					 to_onnx(node, tg_tf_in(node, 2)), onnx_filter(node, tg_tf_in(node, 1)));
	TgValue *wanted = EMIT("Slice", sizes, first, EMIT("Add", first, INTS(naxes)));
	TgValue *growth = EMIT("Sub", wanted, LENGTHS(y, 2, TG_MAX_RANK));
	TgValue *before = EMIT("Div", EMIT("Min", growth, INTS(0)), INTS(2));

	if (!pads_as(node, "SAME") && !pads_as(node, "VALID"))
		tg_tf_refuse(node, "its padding is not supported");
	give_back(node, EMIT("Pad", y, CONCAT(before, EMIT("Sub", growth, before)), NULL,
						 tg_builder_ints(node->builder, naxes, (int64[]){2, 3, 4})));
}

static void
convert_pool(TgTfNode *node)
{
	const int64 *kernel = spatial_part(node, "ksize", 1, 1);
	List *attrs = list_make3(linitial(steps_of(node)), padding_of(node, kernel),
							 tg_attr_ints("kernel_shape", spatial_axes(node), kernel));

	give_back(node, tg_emit_with(node->builder, node->onnx_op, attrs, to_onnx(node, X)));
}

static void
convert_bias_add(TgTfNode *node)
{
	TgValue *bias = tg_tf_in(node, 1);

	tg_tf_out(node, EMIT("Add", X, channels_last(node) ? bias : tg_tf_pad_rank(node, bias, X, 1)));
}

/*
 * Keras 2 makes its layer normalisation of the training form, whose statistics are the input's own.
 */
static void
convert_batch_norm(TgTfNode *node)
{
	TgValue *x = to_onnx(node, X);
	TgValue *mean = tg_tf_in(node, 3);
	TgValue *variance = tg_tf_in(node, 4);

	if (tg_tf_bool(node->def, "is_training", true))
	{
		TgValue *axes =
			tg_builder_ints(node->builder, spatial_axes(node) + 1, (int64[]){0, 2, 3, 4});
		TgValue *centre = EMIT("ReduceMean", x, axes);
		TgValue *centred = EMIT("Sub", x, centre);

		mean = EMIT("Squeeze", centre, axes);
		variance = EMIT_WITH("ReduceMean", tg_attr_int("keepdims", 0),
							 EMIT("Mul", centred, centred), axes);
	}
	give_back(node, EMIT_WITH("BatchNormalization",
							  tg_attr_float("epsilon", tg_tf_float(node->def, "epsilon", 0.0001f)),
							  x, tg_tf_in(node, 1), tg_tf_in(node, 2), mean, variance));
}

/* ONNX divides alpha by the size of the window. */
static void
convert_lrn(TgTfNode *node)
{
	int64 radius = tg_tf_int(node->def, "depth_radius", 5);
	int64 size = radius < 0 || radius > MAX_WINDOW ? 0 : 2 * radius + 1;
	List *attrs =
		list_make4(tg_attr_int("size", size),
				   tg_attr_float("alpha", tg_tf_float(node->def, "alpha", 1) * (float) size),
				   tg_attr_float("beta", tg_tf_float(node->def, "beta", 0.5f)),
				   tg_attr_float("bias", tg_tf_float(node->def, "bias", 1)));

	give_back(node, tg_emit_with(node->builder, "LRN", attrs, to_onnx(node, X)));
}

static void
convert_blocks(TgTfNode *node)
{
	give_back(node, EMIT_WITH(node->onnx_op,
							  tg_attr_int("blocksize", tg_tf_int(node->def, "block_size", 0)),
							  to_onnx(node, X)));
}

static void
convert_bilinear(TgTfNode *node)
{
	const char *mode = tg_tf_bool(node->def, "align_corners", false)		? "align_corners"
					   : tg_tf_bool(node->def, "half_pixel_centers", false) ? "half_pixel"
																			: "asymmetric";
	TgValue *x = to_onnx(node, tg_emit_cast(node->builder, X, TG_FLOAT32));
	List *attrs = list_make2(tg_attr_string("mode", "linear"),
							 tg_attr_string("coordinate_transformation_mode", mode));

	give_back(node, tg_emit_with(node->builder, "Resize", attrs, x, NULL, NULL,
								 CONCAT(LENGTHS(x, 0, 2), tg_tf_vector(node, 1))));
}

/* For each new place along an axis, the old one that it copies. */
static TgValue *
nearest_places(const TgTfNode *node, TgValue *old_length, TgValue *new_length)
{
	bool corners = tg_tf_bool(node->def, "align_corners", false);
	TgValue *from = EMIT("Sub", old_length, INTS(corners));
	TgValue *to = EMIT("Max", EMIT("Sub", new_length, INTS(corners)), INTS(1));
	TgValue *places = tg_emit_cast(node->builder, tg_tf_places(node, new_length), TG_FLOAT32);

	if (tg_tf_bool(node->def, "half_pixel_centers", false))
		places = EMIT("Add", places, tg_builder_scalar(node->builder, TG_FLOAT32, 0.5));
	places = EMIT("Mul", places,
				  EMIT("Div", tg_emit_cast(node->builder, from, TG_FLOAT32),
					   tg_emit_cast(node->builder, to, TG_FLOAT32)));

	/* This takes halves upwards, and nothing just below a half, as adding 0.5 would. */
	if (corners)
		places = EMIT("Sub", EMIT("Floor", EMIT("Add", places, places)), EMIT("Floor", places));
	return EMIT("Min", tg_emit_cast(node->builder, places, TG_INT64),
				EMIT("Sub", old_length, INTS(1)));
}

/* Between two pixels, the rounding of TensorFlow's float32 scale decides. Resize would differ. */
static void
convert_nearest(TgTfNode *node)
{
	TgValue *sizes = tg_tf_vector(node, 1);
	TgValue *x = X;

	for (int axis = 1; axis <= 2; axis++)
		x = EMIT_WITH("Gather", tg_attr_int("axis", axis), x,
					  nearest_places(node, LENGTHS(X, axis, axis + 1),
									 EMIT("Gather", sizes, INTS(axis - 1))));
	tg_tf_out(node, x);
}

/* Each channel is an image of its own, and each filter picks one place of the window. */
static void
convert_patches(TgTfNode *node)
{
	const int64 *kernel = spatial_part(node, "ksizes", 1, 1);
	int64 area = kernel[0] * kernel[1];
	TgValue *x = to_onnx(node, X);
	TgValue *filter = EMIT("EyeLike", EMIT("Expand", tg_tf_scalar(node, 0), INTS(area, area)));
	TgValue *y =
		tg_emit_with(node->builder, "Conv", lappend(steps_of(node), padding_of(node, kernel)),
					 RESHAPE(x, CONCAT(INTS(-1, 1), LENGTHS(x, 2, 4))),
					 RESHAPE(filter, INTS(area, 1, kernel[0], kernel[1])));

	y = RESHAPE(y, CONCAT(LENGTHS(x, 0, 2), LENGTHS(y, 1, 4)));
	y = EMIT_WITH("Transpose", TG_ATTR_INTS_OF("perm", 0, 3, 4, 2, 1), y);
	tg_tf_out(node, EMIT("Reshape", y, INTS(0, 0, 0, -1)));
}

const TgTfRule tg_tf_layer_rules[] = {
	{"BiasAdd BiasAddV1", convert_bias_add},
	{"Conv2D Conv3D DepthwiseConv2dNative", convert_convolution},
	{"Conv2DBackpropInput Conv3DBackpropInputV2", convert_transposed},
	{"AvgPool AvgPool3D", convert_pool, "AveragePool"},
	{"MaxPool MaxPool3D", convert_pool, "MaxPool"},
	{"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", convert_batch_norm},
	{"LRN", convert_lrn},
	{"DepthToSpace SpaceToDepth", convert_blocks},
	{"ResizeBilinear", convert_bilinear},
	{"ResizeNearestNeighbor", convert_nearest},
	{"ExtractImagePatches", convert_patches},
	{NULL},
};
