/*
 * conv.c
 *	  Conv, ConvTranspose and ConvWeightGradient: their shapes, and the choice of a method.
 *
 * See window.h for the layout, and fused.h for what ConvChannelsLast takes besides.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/gradient.h"
#include "ops/layers/conv.h"
#include "ops/store.h"

#define CONV_ATTRIBUTES TG_WINDOW_ATTRIBUTES " group"
#define TRANSPOSE_ATTRIBUTES CONV_ATTRIBUTES " output_padding output_shape"

static void
expect_groups(const TgNode *node, int64 channels, int64 groups)
{
	if (groups < 1 || groups > TG_MAX_ELEMENTS || channels % groups != 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "%lld channels cannot be split into %lld groups", (long long) channels,
					  (long long) groups);
}

/* Checks the node, and returns the type of its output. */
static TgType
describe(const TgNode *node, TgConv *conv)
{
	TgImages given = tg_images_of(node, 0, TG_FLOAT_TYPES);
	TgType second = node->inputs[1]->known.type;
	TgType weights = second;
	int64 groups = tg_node_int(node, "group", 1);
	TgImages in = given;
	TgImages out = given;

	tg_expect_rank(node, 1, given.axes + 2, given.axes + 2);
	expect_groups(node, given.channels, groups);
	conv->role = (TgConvRole) node->op->variant;
	if (conv->role == TG_CONV_INPUT)
	{
		conv->window = tg_window_transposed(node, &given, second.dims + 2);
		tg_type_check(&TG_TYPE(given.dtype, second.dims[1], groups));
		in = tg_images_like(&given, second.dims[1] * groups, conv->window.in);
	}
	else
	{
		bool has_weights = conv->role == TG_CONV_OUTPUT;

		conv->window = tg_window_of(node, &given, has_weights ? second.dims + 2 : NULL);
		out = tg_images_like(
			&given, has_weights ? second.dims[0] : tg_images_of(node, 1, TG_FLOAT_TYPES).channels,
			conv->window.out);
		expect_groups(node, out.channels, groups);
	}

	weights.dtype = given.dtype;
	weights.dims[0] = out.channels;
	weights.dims[1] = in.channels / groups;
	memcpy(weights.dims + 2, conv->window.kernel + TG_WINDOW_AXES - given.axes,
		   sizeof(int64) * given.axes);
	tg_expect_type(node, 1, conv->role == TG_CONV_WEIGHTS ? tg_images_type(node, &out) : weights);

	conv->pooled = tg_node_has(node, "pooled");
	for (int axis = 1; conv->pooled && axis < TG_WINDOW_AXES; axis++)
	{
		out.lengths[axis] /= 2;
		conv->window.out[axis] = 2 * out.lengths[axis];
	}

	conv->dtype = given.dtype;
	conv->images = given.count;
	conv->sweep = (TgSweep){&conv->window, in.channels, out.channels, groups, tg_poll_interrupts};
	if (conv->role == TG_CONV_WEIGHTS)
		return weights;
	return tg_images_type(node, conv->role == TG_CONV_INPUT ? &in : &out);
}

static bool
infer_conv(TgCall *call)
{
	call->params = palloc0(sizeof(TgConv));
	call->out[0] = describe(call->node, call->params);
	return true;
}

static bool
has_elements(const TgNode *node)
{
	return tg_type_count(&node->inputs[0]->known.type) > 0 &&
		   tg_type_count(&node->inputs[1]->known.type) > 0;
}

/* Of the methods, only Winograd's and that by products pool. */
bool
tg_conv_can_pool(const TgNode *node)
{
	TgConv conv;

	describe(node, &conv);
	return !conv.pooled && conv.sweep.groups == 1 && conv.sweep.out_channels > 1 &&
		   has_elements(node) && tg_conv_can_pad(&conv) &&
		   (node->ninputs <= TG_FUSED_ADDEND || node->inputs[TG_FUSED_ADDEND] == NULL);
}

static void
finish_image(const TgConv *conv, const TgConvJob *job, int64 image)
{
	int64 offset = image * conv->out_places * conv->sweep.out_channels;

	if (job->scale || job->bias || job->addend || conv->clamp.active)
		conv->windows->finish(conv->out_places, conv->sweep.out_channels,
							  (float *) job->out + offset, job->scale, job->bias,
							  job->addend ? job->addend + offset : NULL, conv->clamp);
}

/* For float64, and for shapes that no other method suits. */
static void
run_plainly(const TgConv *conv, const TgConvJob *job)
{
	size_t size = tg_dtype_size(conv->dtype);
	size_t in_bytes = size * conv->in_places * conv->sweep.channels;
	size_t out_bytes = size * conv->out_places * conv->sweep.out_channels;

	if (conv->role == TG_CONV_WEIGHTS)
		memset(job->weights, 0, size * conv->sweep.out_channels * conv->group_in * conv->taps);
	for (int64 i = 0; i < job->images; i++)
	{
		char *in = (char *) job->in + i * in_bytes;
		char *out = (char *) job->out + i * out_bytes;

		CHECK_FOR_INTERRUPTS();
		if (conv->role == TG_CONV_INPUT)
			memset(in, 0, in_bytes);
		else if (conv->role == TG_CONV_OUTPUT)
			memset(out, 0, out_bytes);
		conv->windows->convolve(&conv->sweep, conv->role, in, job->weights, out);
		finish_image(conv, job, i);
	}
}

static void
run_depthwise(const TgConv *conv, const TgConvJob *job)
{
	int64 channels = conv->sweep.channels;
	float *weights = (float *) job->scratch;

	conv->products->transpose(channels, conv->taps, job->weights, conv->taps, weights, channels);
	for (int64 i = 0; i < job->images; i++)
	{
		CHECK_FOR_INTERRUPTS();
		conv->windows->depthwise(&conv->sweep, (float *) job->in + i * conv->in_places * channels,
								 weights, (float *) job->out + i * conv->out_places * channels);
		finish_image(conv, job, i);
	}
}

static bool
prepare_depthwise(TgCall *call, TgConv *conv)
{
	if (conv->role != TG_CONV_OUTPUT || conv->group_in != 1 || conv->group_out != 1)
		return false;
	tg_conv_reserve(conv, (double) (conv->sweep.channels * conv->taps));
	conv->run = run_depthwise;
	call->kernel = "depthwise";
	return true;
}

static void
prepare_conv(TgCall *call)
{
	TgConv *conv = call->params;
	bool fast = conv->dtype == TG_FLOAT32 && has_elements(call->node);

	conv->in_places = tg_volume(conv->window.in);
	conv->out_places = tg_volume(conv->window.out);
	conv->taps = tg_volume(conv->window.kernel);
	conv->group_in = conv->sweep.channels / conv->sweep.groups;
	conv->group_out = conv->sweep.out_channels / conv->sweep.groups;
	conv->clamp = tg_fused_clamp(call->node);
	conv->products = tg_product_kernels(call->isa);
	conv->windows = tg_window_kernels(conv->dtype, call->isa);

	call->cost = tg_product_cost(call, (double) conv->images * (double) conv->out_places *
										   (double) conv->sweep.out_channels *
										   (double) (conv->group_in * conv->taps));

	if (fast && (prepare_depthwise(call, conv) || tg_conv_prepare_winograd(call, conv) ||
				 tg_conv_prepare_products(call, conv)))
		call->kernel = psprintf("%s %s", tg_isa_name(call->isa), call->kernel);
	else
	{
		conv->run = run_plainly;
		call->kernel = "plain convolution";
	}
	call->scratch_bytes = conv->scratch_bytes;
}

static void
run_conv(const TgRun *run)
{
	const TgConv *conv = run->params;
	int64 together = conv->role != TG_CONV_WEIGHTS && tg_fused_rows_stack(run) ? run->rows : 1;

	for (int64 row = 0; row < run->rows; row += together)
	{
		void *first = tg_operand_row(&run->in[0], row);
		void *second = tg_operand_row(&run->in[1], row);
		void *result = tg_operand_row(&run->out[0], row);
		TgConvJob job = {
			.images = together * conv->images,
			.in = conv->role == TG_CONV_INPUT ? result : first,
			.weights = conv->role == TG_CONV_WEIGHTS ? result : second,
			.out = conv->role == TG_CONV_OUTPUT	 ? result
				   : conv->role == TG_CONV_INPUT ? first
												 : second,
			.scale = tg_run_optional(run, TG_FUSED_SCALE, row),
			.bias = tg_run_optional(run, TG_FUSED_BIAS, row),
			.addend = tg_run_optional(run, TG_FUSED_ADDEND, row),
			.scratch = run->scratch,
		};

		conv->run(conv, &job);
	}
}

static bool
expand_conv(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgConv conv;
	TgType type = describe(node, &conv);
	TgValue *x = tg_emit_channels_last(builder, node->inputs[0]);
	TgValue *second = node->inputs[1];
	TgValue *result;

	if (conv.role == TG_CONV_WEIGHTS)
		second = tg_emit_channels_last(builder, second);
	result =
		tg_emit_with(builder, psprintf("%sChannelsLast", node->op_type), node->attrs, x, second);
	if (node->ninputs > 2)
	{
		tg_expect_type(node, 2, TG_TYPE(type.dtype, type.dims[1]));
		result = tg_emit(builder, "Add", result, node->inputs[2]);
	}
	outputs[0] = conv.role == TG_CONV_WEIGHTS ? result : tg_emit_channels_first(builder, result);
	return true;
}

#define PUBLIC(op_name, op_domain, inputs, names, role)                                            \
	.name = (op_name), .domain = (op_domain), .min_inputs = 2, .max_inputs = (inputs),             \
	.attributes = (names), .variant = (role), .expand = expand_conv

#define INTERNAL(op_name, inputs, names, role)                                                     \
	.name = op_name "ChannelsLast", .domain = TG_DOMAIN_OWN, .min_inputs = 2,                      \
	.max_inputs = (inputs), .attributes = (names), .flags = TG_OP_INTERNAL | TG_OP_MANY_ROWS,      \
	.variant = (role), .infer = infer_conv, .prepare = prepare_conv, .run = run_conv

static const TgOp conv_ops[] = {
	{PUBLIC("Conv", NULL, 3, CONV_ATTRIBUTES, TG_CONV_OUTPUT), .gradient = tg_gradient_conv},
	{PUBLIC("ConvTranspose", NULL, 3, TRANSPOSE_ATTRIBUTES, TG_CONV_INPUT),
	 .gradient = tg_gradient_conv},

	/* From Conv's input and the gradient of its output, summed over the images. */
	{PUBLIC("ConvWeightGradient", TG_DOMAIN_OWN, 2, CONV_ATTRIBUTES, TG_CONV_WEIGHTS)},

	{INTERNAL("Conv", TG_FUSED_INPUTS, CONV_ATTRIBUTES " clamp pooled", TG_CONV_OUTPUT)},
	{INTERNAL("ConvTranspose", 2, TRANSPOSE_ATTRIBUTES, TG_CONV_INPUT)},
	{INTERNAL("ConvWeightGradient", 2, CONV_ATTRIBUTES, TG_CONV_WEIGHTS)},
};

TG_REGISTER_OPS(conv_ops);
