/*
 * resize.c
 *	  Resize.
 *
 * Every mode is separable, so it expands to one node for each axis that changes: a Gather for
 * "nearest", and otherwise the internal op Interpolate(x, places, weights), each of whose outputs
 * is a weighted sum of a few places along its axis.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/window.h"
#include "ops/builder.h"
#include "ops/gradient.h"
#include "ops/layers/fused.h"
#include "ops/operands.h"

enum
{
	INPUT_ROI = 1,
	INPUT_SCALES,
	INPUT_SIZES
};

typedef enum Sampling
{
	NEAREST,
	LINEAR,
	CUBIC
} Sampling;

typedef enum Coordinates
{
	HALF_PIXEL,
	HALF_PIXEL_SYMMETRIC,
	PYTORCH_HALF_PIXEL,
	TF_HALF_PIXEL,
	ALIGN_CORNERS,
	ASYMMETRIC,
	CROP
} Coordinates;

typedef struct Axis
{
	int index;
	int64 in;
	int64 out;
	double scale;
	double start; /* of the region, as fractions */
	double end;
} Axis;

typedef struct Resize
{
	const TgNode *node;
	Sampling mode;
	Coordinates coordinates;
	int naxes;
	Axis axes[TG_MAX_RANK];
} Resize;

/* Where an output place lies in the input. */
static double
source(const Resize *resize, const Axis *axis, int64 place)
{
	double x = (double) place;
	double last = (double) (axis->in - 1);
	double along = axis->out > 1 ? x * last / (double) (axis->out - 1) : 0;
	double centered = (x + 0.5) / axis->scale - 0.5;

	switch (resize->coordinates)
	{
		case HALF_PIXEL:
			return centered;
		case HALF_PIXEL_SYMMETRIC:
			return centered + ((double) axis->in - (double) axis->out / axis->scale) / 2;
		case PYTORCH_HALF_PIXEL:
			return axis->out > 1 ? centered : 0;
		case TF_HALF_PIXEL:
			return centered + 0.5;
		case ALIGN_CORNERS:
			return along;
		case ASYMMETRIC:
			return x / axis->scale;
		case CROP:
			return axis->start * last +
				   (axis->end - axis->start) * (axis->out > 1 ? along : last / 2);
	}
	pg_unreachable();
}

static int64
nearest_inside(const Axis *axis, double place)
{
	return place > 0 ? (int64) Min(place, (double) (axis->in - 1)) : 0;
}

static TgValue *
emit_nearest(TgBuilder *builder, const Resize *resize, const Axis *axis, TgValue *x)
{
	static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
											"ceil", NULL};
	int rounding = tg_node_choice(resize->node, "nearest_mode", roundings);
	TgTensor *places = tg_tensor_create(TG_TYPE(TG_INT64, axis->out));

	for (int64 i = 0; i < axis->out; i++)
	{
		/* A scale is a float32, so a place that is whole in that precision is meant to be. */
		double at =
			axis->in < (1 << 22) ? (float) source(resize, axis, i) : source(resize, axis, i);
		double rounded[] = {ceil(at - 0.5), floor(at + 0.5), floor(at), ceil(at)};

		CHECK_FOR_INTERRUPTS();
		((int64 *) places->data)[i] = nearest_inside(axis, rounded[rounding]);
	}
	return tg_emit_with(builder, "Gather", list_make1(tg_attr_int("axis", axis->index)), x,
						tg_builder_constant(builder, places));
}

static double
filter(Sampling mode, double a, double distance)
{
	double x = fabs(distance);

	if (mode == LINEAR)
		return x < 1 ? 1 - x : 0;
	if (x <= 1)
		return ((a + 2) * x - (a + 3)) * x * x + 1;
	return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

static TgValue *
emit_interpolation(TgBuilder *builder, const Resize *resize, const Axis *axis, TgValue *x)
{
	const TgNode *node = resize->node;
	double a = tg_node_float(node, "cubic_coeff_a", -0.75F);
	bool inside_only = tg_node_int(node, "exclude_outside", 0) != 0;

	/* Against aliasing the filter is stretched to the spacing of the outputs. */
	double squeeze = tg_node_int(node, "antialias", 0) != 0 ? Min(axis->scale, 1) : 1;
	int64 reach = (int64) ceil((resize->mode == CUBIC ? 2 : 1) / squeeze);
	TgTensor *places = tg_tensor_create(TG_TYPE(TG_INT64, axis->out, 2 * reach));
	TgTensor *weights = tg_tensor_create(TG_TYPE(TG_FLOAT64, axis->out, 2 * reach));

	for (int64 i = 0; i < axis->out; i++)
	{
		double at = source(resize, axis, i);
		double *weight = (double *) weights->data + i * 2 * reach;
		double total = 0;

		for (int64 tap = 0; tap < 2 * reach; tap++)
		{
			double place = floor(at) + (double) (tap + 1 - reach);

			CHECK_FOR_INTERRUPTS();
			((int64 *) places->data)[i * 2 * reach + tap] = nearest_inside(axis, place);
			if (!inside_only || (place >= 0 && place < (double) axis->in))
				total += weight[tap] = filter(resize->mode, a, (place - at) * squeeze);
		}
		for (int64 tap = 0; tap < 2 * reach && total != 0; tap++)
			weight[tap] /= total;
	}
	return tg_emit_with(
		builder, "Interpolate", list_make1(tg_attr_int("axis", axis->index)), x,
		tg_builder_constant(builder, places),
		tg_emit_cast(builder, tg_builder_constant(builder, weights), x->known.type.dtype));
}

/* Replaces the places that a region takes from outside the input. */
static TgValue *
emit_extrapolation(TgBuilder *builder, const Resize *resize, const Axis *axis, TgValue *x)
{
	TgType type = {TG_BOOL, x->known.type.rank, {1, 1, 1, 1, 1, 1, 1, 1}};
	TgTensor *inside;

	type.dims[axis->index] = axis->out;
	inside = tg_tensor_create(type);
	for (int64 i = 0; i < axis->out; i++)
	{
		float at = (float) source(resize, axis, i);

		CHECK_FOR_INTERRUPTS();
		((bool *) inside->data)[i] = at >= 0 && at <= (float) (axis->in - 1);
	}
	return tg_emit(builder, "Where", tg_builder_constant(builder, inside), x,
				   tg_builder_scalar(builder, x->known.type.dtype,
									 tg_node_float(resize->node, "extrapolation_value", 0)));
}

/* An input with so many values for each axis; NULL if it is left out or empty. */
static const TgTensor *
given(const Resize *resize, int input, uint32 dtypes, int each)
{
	const TgNode *node = resize->node;
	const TgValue *value = input < node->ninputs ? node->inputs[input] : NULL;

	if (value == NULL || tg_type_count(&value->known.type) == 0)
		return NULL;
	tg_expect_dtype(node, input, dtypes);
	tg_expect_type(node, input, TG_TYPE(value->known.type.dtype, each * resize->naxes));
	return &value->known;
}

static void
read_axes(Resize *resize)
{
	const TgType *type = &resize->node->inputs[0]->known.type;
	int64 count;
	const int64 *axes = tg_node_ints(resize->node, "axes", &count);
	int indexes[TG_MAX_RANK];

	tg_expect_axes(resize->node, axes, count, type->rank, indexes);
	resize->naxes = count > 0 ? (int) count : type->rank;
	for (int i = 0; i < resize->naxes; i++)
	{
		int index = count > 0 ? indexes[i] : i;

		resize->axes[i] = (Axis){.index = index, .in = type->dims[index], .end = 1};
	}
}

static void
set_length(const Resize *resize, Axis *axis, double length)
{
	if (!(length >= 0 && length <= (double) TG_MAX_ELEMENTS) || (axis->in == 0 && length >= 1))
		tg_node_error(resize->node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "cannot resize axis %d from %lld to %g", axis->index, (long long) axis->in,
					  length);
	axis->out = (int64) length;
}

static void
read_scales(Resize *resize, const TgTensor *scales)
{
	for (int i = 0; i < resize->naxes; i++)
	{
		Axis *axis = &resize->axes[i];
		double length;

		axis->scale = tg_tensor_get_double(scales, i);
		length = (double) axis->in * axis->scale;
		if (length < (1 << 22))
			length = (float) length;
		set_length(resize, axis, length);

		/* ONNX's reference and the tools that export to it read these cases differently. */
		if ((resize->coordinates == ALIGN_CORNERS || resize->coordinates == CROP) &&
			(length != (double) axis->out || axis->start != 0 || axis->end != 1))
			tg_node_error(
				resize->node, ERRCODE_FEATURE_NOT_SUPPORTED,
				"a scale of %g is ambiguous for axis %d with this coordinate_transformation_mode; give sizes instead",
				axis->scale, axis->index);
	}
}

static void
read_sizes(Resize *resize, const TgTensor *sizes)
{
	static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
	int policy = tg_node_choice(resize->node, "keep_aspect_ratio_policy", policies);
	double common = 0;

	for (int i = 0; i < resize->naxes; i++)
	{
		Axis *axis = &resize->axes[i];

		set_length(resize, axis, tg_tensor_get_double(sizes, i));
		axis->scale = axis->in > 0 ? (double) axis->out / (double) axis->in : 1;
		if (i == 0 || (policy == 1 ? axis->scale < common : axis->scale > common))
			common = axis->scale;
	}
	for (int i = 0; policy != 0 && i < resize->naxes; i++)
	{
		resize->axes[i].scale = common;
		set_length(resize, &resize->axes[i], common * (double) resize->axes[i].in + 0.5);
	}
}

/* False if the elements that decide the shape are not known yet. */
static bool
read_resize(Resize *resize)
{
	static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
	static const char *const coordinates[] = {
		"half_pixel",	 "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
		"align_corners", "asymmetric",			 "tf_crop_and_resize", NULL};
	const TgNode *node = resize->node;
	const TgTensor *roi;
	const TgTensor *scales;
	const TgTensor *sizes;

	resize->mode = (Sampling) tg_node_choice(node, "mode", modes);
	resize->coordinates =
		(Coordinates) tg_node_choice(node, "coordinate_transformation_mode", coordinates);
	read_axes(resize);
	roi = resize->coordinates == CROP ? given(resize, INPUT_ROI, TG_FLOAT_TYPES, 2) : NULL;
	scales = given(resize, INPUT_SCALES, TG_FLOAT_TYPES, 1);
	sizes = given(resize, INPUT_SIZES, TG_INDEX_TYPES, 1);
	if ((scales == NULL) == (sizes == NULL))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected either scales or sizes, found %s", scales ? "both" : "neither");
	if ((roi != NULL && roi->data == NULL) || (scales ? scales : sizes)->data == NULL)
		return false;

	for (int i = 0; roi != NULL && i < resize->naxes; i++)
	{
		resize->axes[i].start = tg_tensor_get_double(roi, i);
		resize->axes[i].end = tg_tensor_get_double(roi, resize->naxes + i);
	}
	if (scales != NULL)
		read_scales(resize, scales);
	else
		read_sizes(resize, sizes);
	return true;
}

/*
 * Axes that shrink go first and those that grow last, which keeps what lies between small. An outer
 * axis is the quickest to resize, so it goes where the tensor is largest.
 */
static int
compare_axes(const void *first, const void *second)
{
	const Axis *a = first;
	const Axis *b = second;

	return (a->out > a->in ? 2 * TG_MAX_RANK - a->index : a->index) -
		   (b->out > b->in ? 2 * TG_MAX_RANK - b->index : b->index);
}

static bool
expand_resize(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	Resize resize = {node};
	TgValue *x = node->inputs[0];
	TgDtype dtype = x->known.type.dtype;

	if (!read_resize(&resize))
		return false;
	if (resize.mode != NEAREST || resize.coordinates == CROP)
		tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	if (resize.mode != NEAREST && !tg_dtype_is_float(dtype))
		x = tg_emit_cast(builder, x, tg_dtype_size(dtype) <= 2 ? TG_FLOAT32 : TG_FLOAT64);

	qsort(resize.axes, resize.naxes, sizeof(Axis), compare_axes);
	for (const Axis *axis = resize.axes; axis < resize.axes + resize.naxes; axis++)
		if (axis->in != axis->out || axis->scale != 1 || axis->start != 0 || axis->end != 1)
			x = resize.mode == NEAREST || axis->out == 0
					? emit_nearest(builder, &resize, axis, x)
					: emit_interpolation(builder, &resize, axis, x);
	for (int i = 0; resize.coordinates == CROP && i < resize.naxes; i++)
		x = emit_extrapolation(builder, &resize, &resize.axes[i], x);

	if (x->known.type.dtype != dtype)
		x = tg_emit_cast(builder, tg_emit(builder, "Round", x), dtype);
	outputs[0] = x == node->inputs[0] ? tg_emit(builder, "Identity", x) : x;
	return true;
}

typedef struct Interpolate
{
	const TgWindowKernels *kernels;
	TgInterpolation shape;
} Interpolate;

static bool
infer_interpolate(TgCall *call)
{
	Interpolate *params = call->params = palloc(sizeof(Interpolate));
	const TgType *type = &call->in[0]->type;
	const int64 *taps = call->in[1]->type.dims;
	int axis = (int) tg_node_int(call->node, "axis", 0);

	params->kernels = tg_window_kernels(type->dtype, call->isa);
	params->shape = (TgInterpolation){.outer = tg_type_span(type, 0, axis),
									  .in = type->dims[axis],
									  .out = taps[0],
									  .inner = tg_type_span(type, axis + 1, type->rank),
									  .taps = taps[1],
									  .poll = tg_poll_interrupts};
	call->out[0] = *type;
	call->out[0].dims[axis] = taps[0];
	return true;
}

static void
run_interpolate(const TgRun *run)
{
	const Interpolate *params = run->params;

	params->kernels->interpolate(&params->shape, run->in[1].data, run->in[2].data, run->in[0].data,
								 run->out[0].data);
}

static const TgOp resize_ops[] = {
	{.name = "Resize",
	 .min_inputs = 1,
	 .max_inputs = 4,
	 .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
				   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
	 .expand = expand_resize},
	{.name = "Interpolate",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 3,
	 .max_inputs = 3,
	 .attributes = "axis",
	 .flags = TG_OP_INTERNAL,
	 .infer = infer_interpolate,
	 .run = run_interpolate,
	 .gradient = tg_gradient_interpolate},
};

TG_REGISTER_OPS(resize_ops);
