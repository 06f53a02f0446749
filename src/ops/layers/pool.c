/*
 * pool.c
 *	  Pooling over windows and over whole images, and the gradients of the former. See window.h.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/gradient.h"
#include "ops/layers/fused.h"
#include "ops/layers/window.h"

#define POOL_ATTRIBUTES TG_WINDOW_ATTRIBUTES " ceil_mode"
#define MAX_ATTRIBUTES POOL_ATTRIBUTES " storage_order"
#define MEAN_ATTRIBUTES POOL_ATTRIBUTES " count_include_pad"

/* MaxPool alone takes these, and float32 holds them exactly. */
#define BYTE_TYPES (TG_DTYPE_BIT(TG_INT8) | TG_DTYPE_BIT(TG_UINT8))

typedef struct Pool
{
	TgImages images;
	TgWindow window;
	TgSweep sweep;
	TgPooling pooling;
	const TgWindowKernels *kernels;
	size_t in_bytes; /* of one image */
	size_t out_bytes;
	bool column_major; /* of MaxPool's indices */
} Pool;

/* Checks the node, and returns the type of the pooled images. A second input must have it. */
static TgType
describe(const TgNode *node, uint32 dtypes, Pool *pool)
{
	TgImages pooled;
	TgType type;

	pool->images = tg_images_of(node, 0, dtypes);
	pool->window = tg_window_of(node, &pool->images, NULL);
	pooled = tg_images_like(&pool->images, pool->images.channels, pool->window.out);
	type = tg_images_type(node, &pooled);
	if (node->ninputs > 1)
		tg_expect_type(node, 1, type);
	return type;
}

static bool
infer_pool(TgCall *call)
{
	Pool *pool = call->params = palloc0(sizeof(Pool));

	call->out[0] = describe(call->node, TG_FLOAT_TYPES, pool);
	return true;
}

static bool
infer_gradient(TgCall *call)
{
	infer_pool(call);
	call->out[0] = call->in[0]->type;
	return true;
}

static bool
infer_indices(TgCall *call)
{
	infer_pool(call);
	call->out[0].dtype = TG_INT64;
	return true;
}

static void
prepare_pool(TgCall *call)
{
	Pool *pool = call->params;
	size_t place_bytes = tg_dtype_size(pool->images.dtype) * pool->images.channels;

	pool->sweep = (TgSweep){&pool->window, pool->images.channels, .poll = tg_poll_interrupts};
	pool->pooling = tg_node_int(call->node, "count_include_pad", 0) != 0
						? TG_POOL_PADDED_MEAN
						: (TgPooling) call->op->variant;
	pool->kernels = tg_window_kernels(pool->images.dtype, call->isa);
	pool->in_bytes = place_bytes * tg_volume(pool->window.in);
	pool->out_bytes = place_bytes * tg_volume(pool->window.out);
	pool->column_major = tg_node_int(call->node, "storage_order", 0) != 0;
	if (call->ninputs > 1)
		call->scratch_bytes = 2 * place_bytes * pool->window.out[2];
	call->kernel = psprintf("%s pooling", tg_isa_name(call->isa));
}

static void
run_pool(const TgRun *run)
{
	const Pool *pool = run->params;

	for (int64 i = 0; i < pool->images.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		pool->kernels->pool(&pool->sweep, pool->pooling,
							(const char *) run->in[0].data + i * pool->in_bytes,
							(char *) run->out[0].data + i * pool->out_bytes);
	}
}

static void
run_gradient(const TgRun *run)
{
	const Pool *pool = run->params;

	for (int64 i = 0; i < pool->images.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		pool->kernels->pool_gradient(&pool->sweep, pool->pooling,
									 (const char *) run->in[0].data + i * pool->in_bytes,
									 (const char *) run->in[1].data + i * pool->out_bytes,
									 (char *) run->out[0].data + i * pool->in_bytes, run->scratch);
	}
}

/* Indices count through the whole input with its channels first. */
static void
run_indices(const TgRun *run)
{
	const Pool *pool = run->params;
	const int64_t *in = pool->window.in;
	int64 channels = pool->images.channels;
	int64 count = tg_volume(pool->window.out) * channels;

	for (int64 i = 0; i < pool->images.count; i++)
	{
		int64_t *indices = (int64_t *) run->out[0].data + i * count;

		pool->kernels->find_maxima(&pool->sweep,
								   (const char *) run->in[0].data + i * pool->in_bytes,
								   (const char *) run->in[1].data + i * pool->out_bytes, indices);
		for (int64 j = 0; j < count; j++)
		{
			int64 at = indices[j];

			CHECK_FOR_INTERRUPTS();
			if (at < 0)
				continue;
			if (pool->column_major)
				at = (at % in[2] * in[1] + at / in[2] % in[1]) * in[0] + at / in[2] / in[1];
			indices[j] = (i * channels + j % channels) * tg_volume(in) + at;
		}
	}
}

/* The node's first input with its channels last, once the node is checked. */
static TgValue *
checked_images(TgBuilder *builder, const TgNode *node, uint32 dtypes)
{
	Pool pool;

	describe(node, dtypes, &pool);
	return tg_emit_channels_last(builder, node->inputs[0]);
}

static bool
expand_max(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_images(builder, node, TG_FLOAT_TYPES | BYTE_TYPES);
	TgDtype dtype = x->known.type.dtype;
	TgValue *maxima;

	if (!tg_dtype_is_float(dtype))
		x = tg_emit_cast(builder, x, TG_FLOAT32);
	maxima = tg_emit_with(builder, "MaxPoolChannelsLast", node->attrs, x);
	outputs[0] = tg_emit_channels_first(builder, tg_emit_cast(builder, maxima, dtype));
	if (node->noutputs > 1)
		outputs[1] = tg_emit_channels_first(
			builder, tg_emit_with(builder, "MaxPoolIndicesChannelsLast", node->attrs, x, maxima));
	return true;
}

/* AveragePool and the gradients. */
static bool
expand_directly(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_images(builder, node, TG_FLOAT_TYPES);
	TgValue *of_out = node->ninputs > 1 ? tg_emit_channels_last(builder, node->inputs[1]) : NULL;

	outputs[0] = tg_emit_channels_first(
		builder,
		tg_emit_with(builder, psprintf("%sChannelsLast", node->op_type), node->attrs, x, of_out));
	return true;
}

static double
norm_order(const TgNode *node)
{
	float p = tg_node_float(node, "p", 2);

	if (!(p > 0))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "p must be positive, found %g", p);
	return p;
}

static TgValue *
emit_power(TgBuilder *builder, TgValue *x, double exponent)
{
	return tg_emit(builder, "Pow", x, tg_builder_scalar(builder, x->known.type.dtype, exponent));
}

static bool
expand_lp(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_images(builder, node, TG_FLOAT_TYPES);
	double p = norm_order(node);

	x = emit_power(builder, tg_emit(builder, "Abs", x), p);
	x = tg_emit_with(builder, "SumPoolChannelsLast", node->attrs, x);
	outputs[0] = tg_emit_channels_first(builder, emit_power(builder, x, 1 / p));
	return true;
}

static bool
expand_global(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	static const int64 axes[] = {2, 3, 4, 5, 6, 7};
	TgValue *x = node->inputs[0];
	TgValue *spatial;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	tg_expect_rank(node, 0, 3, TG_MAX_RANK);
	spatial = tg_builder_ints(builder, x->known.type.rank - 2, axes);
	if (node->op->variant == TG_POOL_SUM)
	{
		x = emit_power(builder, tg_emit(builder, "Abs", x), norm_order(node));
		outputs[0] =
			emit_power(builder, tg_emit(builder, "ReduceSum", x, spatial), 1 / norm_order(node));
	}
	else
		outputs[0] = tg_emit(builder, node->op->variant == TG_POOL_MAX ? "ReduceMax" : "ReduceMean",
							 x, spatial);
	return true;
}

#define PUBLIC(op_name, op_domain, inputs, names, function)                                        \
	.name = (op_name), .domain = (op_domain), .min_inputs = (inputs), .max_inputs = (inputs),      \
	.attributes = (names), .expand = (function)

#define INTERNAL(op_name, inputs, names, pooling, kind)                                            \
	.name = op_name "ChannelsLast", .domain = TG_DOMAIN_OWN, .min_inputs = (inputs),               \
	.max_inputs = (inputs), .attributes = (names), .flags = TG_OP_INTERNAL, .variant = (pooling),  \
	.infer = infer_##kind, .prepare = prepare_pool, .run = run_##kind

static const TgOp pool_ops[] = {
	{PUBLIC("MaxPool", NULL, 1, MAX_ATTRIBUTES, expand_max), .max_outputs = 2,
	 .gradient = tg_gradient_pool},
	{PUBLIC("AveragePool", NULL, 1, MEAN_ATTRIBUTES, expand_directly),
	 .gradient = tg_gradient_pool},
	{PUBLIC("LpPool", NULL, 1, POOL_ATTRIBUTES " p", expand_lp)},
	{PUBLIC("GlobalMaxPool", NULL, 1, NULL, expand_global), .variant = TG_POOL_MAX},
	{PUBLIC("GlobalAveragePool", NULL, 1, NULL, expand_global), .variant = TG_POOL_MEAN},
	{PUBLIC("GlobalLpPool", NULL, 1, "p", expand_global), .variant = TG_POOL_SUM},

	/* From the pool's input and the gradient of its output. */
	{PUBLIC("MaxPoolGradient", TG_DOMAIN_OWN, 2, MAX_ATTRIBUTES, expand_directly)},
	{PUBLIC("AveragePoolGradient", TG_DOMAIN_OWN, 2, MEAN_ATTRIBUTES, expand_directly)},

	{INTERNAL("MaxPool", 1, MAX_ATTRIBUTES, TG_POOL_MAX, pool)},
	{INTERNAL("AveragePool", 1, MEAN_ATTRIBUTES, TG_POOL_MEAN, pool)},
	{INTERNAL("SumPool", 1, POOL_ATTRIBUTES " p", TG_POOL_SUM, pool),
	 .gradient = tg_gradient_sum_pool},
	{INTERNAL("MaxPoolIndices", 2, MAX_ATTRIBUTES, TG_POOL_MAX, indices)},
	{INTERNAL("MaxPoolGradient", 2, MAX_ATTRIBUTES, TG_POOL_MAX, gradient)},
	{INTERNAL("AveragePoolGradient", 2, MEAN_ATTRIBUTES, TG_POOL_MEAN, gradient)},
};

TG_REGISTER_OPS(pool_ops);
