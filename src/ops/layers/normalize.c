/*
 * normalize.c
 *	  The normalisations.
 *
 * Those over trailing axes expand to the internal op Normalize(x, scale, bias), and the rest to
 * plain arithmetic. BatchNormalization becomes a product and a sum with constants, which a pass
 * moves into the convolution before it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/normalize.h"
#include "ops/builder.h"
#include "ops/gradient.h"
#include "ops/layers/fused.h"

#define DEFAULT_EPSILON 1e-5F

/* The elements that are normalised between checks for interrupts. */
#define CHUNK (1 << 20)

typedef struct Normalize
{
	const TgNormalizeKernels *kernels;
	TgNormalization how;
	int64 rows;
	size_t row_bytes;
} Normalize;

static bool
infer_normalize(TgCall *call)
{
	call->out[0] = call->in[0]->type;
	return true;
}

static void
prepare_normalize(TgCall *call)
{
	const TgType *type = &call->out[0];
	Normalize *params = call->params = palloc0(sizeof(Normalize));
	int axis = (int) tg_node_int(call->node, "axis", 0);

	params->kernels = type->dtype == TG_FLOAT32 ? tg_normalize_float32_kernels(call->isa)
												: tg_normalize_float64_kernels(call->isa);
	params->how.length = tg_type_span(type, axis, type->rank);
	params->how.epsilon = tg_node_float(call->node, "epsilon", 0);
	params->how.centered = tg_node_int(call->node, "centered", 1) != 0;
	params->rows = tg_type_span(type, 0, axis);
	params->row_bytes = tg_dtype_size(type->dtype) * params->how.length;
	for (int i = 1; i < call->ninputs; i++)
		call->many_rows &= call->in[i] == NULL || call->in[i]->data != NULL;
	call->many_rows &= call->in[0]->data == NULL;
	call->kernel = psprintf("%s normalization", tg_isa_name(call->isa));
}

static void
run_normalize(const TgRun *run)
{
	const Normalize *params = run->params;
	TgNormalization how = params->how;
	int64 rows = run->rows * params->rows;
	int64 chunk = Max(CHUNK / how.length, 1);

	how.scale = tg_run_optional(run, 1, 0);
	how.bias = tg_run_optional(run, 2, 0);
	for (int64 row = 0; row < rows; row += chunk)
	{
		CHECK_FOR_INTERRUPTS();
		params->kernels->normalize(&how, Min(chunk, rows - row),
								   (const char *) run->in[0].data + row * params->row_bytes,
								   (char *) run->out[0].data + row * params->row_bytes);
	}
}

static TgValue *
emit_normalize(TgBuilder *builder, const TgNode *node, TgValue *x, int axis, bool centered)
{
	return tg_emit_with(
		builder, "Normalize",
		list_make3(tg_attr_int("axis", axis),
				   tg_attr_float("epsilon", tg_node_float(node, "epsilon", DEFAULT_EPSILON)),
				   tg_attr_int("centered", centered)),
		x);
}

static TgValue *
emit_number(TgBuilder *builder, const TgValue *like, double number)
{
	return tg_builder_scalar(builder, like->known.type.dtype, number);
}

/* The axes of a value from first on, but for one. */
static TgValue *
emit_axes(TgBuilder *builder, const TgValue *value, int first, int except)
{
	int64 axes[TG_MAX_RANK];
	int count = 0;

	for (int axis = first; axis < value->known.type.rank; axis++)
		if (axis != except)
			axes[count++] = axis;
	return tg_builder_ints(builder, count, axes);
}

/* Both keep the axes. */
static TgValue *
emit_variance(TgBuilder *builder, TgValue *x, TgValue *axes, TgValue **mean)
{
	TgValue *centered;

	*mean = tg_emit(builder, "ReduceMean", x, axes);
	centered = tg_emit(builder, "Sub", x, *mean);
	return tg_emit(builder, "ReduceMean", tg_emit(builder, "Mul", centered, centered), axes);
}

static TgValue *
emit_deviation(TgBuilder *builder, const TgNode *node, TgValue *variance)
{
	float epsilon = tg_node_float(node, "epsilon", DEFAULT_EPSILON);

	return tg_emit(builder, "Sqrt",
				   tg_emit(builder, "Add", variance, emit_number(builder, variance, epsilon)));
}

/* Checks an input that must broadcast to the first, and gives it that one's element type. */
static TgValue *
broadcast_input(TgBuilder *builder, const TgNode *node, int input)
{
	const TgType *type = &node->inputs[0]->known.type;
	const TgType *found = &node->inputs[input]->known.type;
	TgType both;

	tg_expect_dtype(node, input, TG_FLOAT_TYPES);
	if (!tg_shape_broadcast(type, found, &both) || !tg_shape_equal(&both, type))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "shape mismatch for input %d: expected one that broadcasts to %s, found %s",
					  input + 1, tg_shape_text(type), tg_shape_text(found));
	return tg_emit_cast(builder, node->inputs[input], type->dtype);
}

/* Checks an input with one element for each channel of the first, and lines it up with them. */
static TgValue *
channel_input(TgBuilder *builder, const TgNode *node, int input)
{
	TgType type = node->inputs[0]->known.type;

	tg_expect_dtype(node, input, TG_FLOAT_TYPES);
	tg_expect_type(node, input, TG_TYPE(node->inputs[input]->known.type.dtype, type.dims[1]));
	for (int axis = 0; axis < type.rank; axis++)
		if (axis != 1)
			type.dims[axis] = 1;
	return tg_emit_reshape(builder, tg_emit_cast(builder, node->inputs[input], type.dtype), type);
}

static TgValue *
checked_data(const TgNode *node, int min_rank)
{
	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	tg_expect_rank(node, 0, min_rank, TG_MAX_RANK);
	return node->inputs[0];
}

/* LayerNormalization, whose variant is 1, and RMSNormalization. */
static bool
expand_layer(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_data(node, 1);
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -1), x->known.type.rank);
	TgValue *mean;
	TgValue *deviation;

	outputs[0] = tg_emit(builder, "Mul", emit_normalize(builder, node, x, axis, node->op->variant),
						 broadcast_input(builder, node, 1));
	if (node->ninputs > 2)
		outputs[0] = tg_emit(builder, "Add", outputs[0], broadcast_input(builder, node, 2));
	if (node->noutputs == 1)
		return true;

	/* ONNX has the statistics in float32 whatever the data is. */
	deviation = emit_deviation(builder, node,
							   emit_variance(builder, x, emit_axes(builder, x, axis, -1), &mean));
	outputs[1] = tg_emit_cast(builder, mean, TG_FLOAT32);
	if (node->noutputs > 2)
		outputs[2] = tg_emit_cast(builder, tg_emit(builder, "Reciprocal", deviation), TG_FLOAT32);
	return true;
}

/* GroupNormalization, and InstanceNormalization, whose variant is 1: a group for each channel. */
static bool
expand_groups(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_data(node, 2);
	TgType type = x->known.type;
	int64 groups = node->op->variant ? Max(type.dims[1], 1) : tg_node_int(node, "num_groups", 0);

	if (groups < 1 || type.dims[1] % groups != 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "%lld channels cannot be split into %lld groups", (long long) type.dims[1],
					  (long long) groups);
	x = tg_emit_reshape(
		builder, x,
		TG_TYPE(type.dtype, type.dims[0], groups, tg_type_span(&type, 1, type.rank) / groups));
	x = tg_emit_reshape(builder, emit_normalize(builder, node, x, 2, true), type);
	x = tg_emit(builder, "Mul", x, channel_input(builder, node, 1));
	outputs[0] = tg_emit(builder, "Add", x, channel_input(builder, node, 2));
	return true;
}

/* The running statistic of an input, moved towards the batch's. */
static TgValue *
emit_running(TgBuilder *builder, const TgNode *node, int input, TgValue *of_batch)
{
	TgValue *running = node->inputs[input];
	double momentum = tg_node_float(node, "momentum", 0.9F);

	of_batch = tg_emit_cast(builder, tg_emit_reshape(builder, of_batch, running->known.type),
							running->known.type.dtype);
	return tg_emit(builder, "Add",
				   tg_emit(builder, "Mul", running, emit_number(builder, running, momentum)),
				   tg_emit(builder, "Mul", of_batch, emit_number(builder, running, 1 - momentum)));
}

static bool
expand_batch(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_data(node, 2);
	TgValue *mean = channel_input(builder, node, 3);
	TgValue *variance = channel_input(builder, node, 4);
	TgValue *factor;
	TgValue *shift;

	if (tg_node_int(node, "training_mode", 0) != 0)
	{
		variance = emit_variance(builder, x, emit_axes(builder, x, 0, 1), &mean);
		for (int i = 1; i < node->noutputs; i++)
			outputs[i] = emit_running(builder, node, 2 + i, i == 1 ? mean : variance);
	}
	factor = tg_emit(builder, "Div", channel_input(builder, node, 1),
					 emit_deviation(builder, node, variance));
	shift = tg_emit(builder, "Sub", channel_input(builder, node, 2),
					tg_emit(builder, "Mul", mean, factor));
	outputs[0] = tg_emit(builder, "Add", tg_emit(builder, "Mul", x, factor), shift);
	return true;
}

static bool
expand_lp(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_data(node, 1);
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -1), x->known.type.rank);
	int64 p = tg_node_int(node, "p", 2);
	TgValue *norm;

	if (p != 1 && p != 2)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "p must be 1 or 2, found %lld",
					  (long long) p);
	norm = tg_emit(builder, p == 1 ? "ReduceL1" : "ReduceL2", x, TG_INTS(builder, axis));
	norm = tg_emit(builder, "Where", tg_emit(builder, "Equal", norm, emit_number(builder, x, 0)),
				   emit_number(builder, x, 1), norm);
	outputs[0] = tg_emit(builder, "Div", x, norm);
	return true;
}

static bool
expand_mean_variance(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_data(node, 1);
	int64 count;
	const int64 *given = tg_node_ints(node, "axes", &count);
	TgValue *axes = count > 0 ? tg_builder_ints(builder, count, given) : TG_INTS(builder, 0, 2, 3);
	TgValue *mean;
	TgValue *deviation = tg_emit(builder, "Sqrt", emit_variance(builder, x, axes, &mean));

	outputs[0] = tg_emit(builder, "Div", tg_emit(builder, "Sub", x, mean),
						 tg_emit(builder, "Add", deviation, emit_number(builder, x, 1e-9)));
	return true;
}

/*
 * Its window slides along the channels, so those are pooled as a line, with the rest as channels.
 */
static bool
expand_lrn(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = checked_data(node, 2);
	TgType type = x->known.type;
	int64 size = tg_node_int(node, "size", 0);
	TgValue *sums;

	if (size < 1)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "size must be positive, found %lld",
					  (long long) size);
	sums = tg_emit_reshape(
		builder, tg_emit(builder, "Mul", x, x),
		TG_TYPE(type.dtype, type.dims[0], type.dims[1], tg_type_span(&type, 2, type.rank)));
	sums = tg_emit_with(builder, "SumPoolChannelsLast",
						list_make2(TG_ATTR_INTS_OF("kernel_shape", size),
								   TG_ATTR_INTS_OF("pads", (size - 1) / 2, size / 2)),
						sums);
	sums = tg_emit(builder, "Mul", tg_emit_reshape(builder, sums, type),
				   emit_number(builder, x, tg_node_float(node, "alpha", 1e-4F) / (double) size));
	sums = tg_emit(builder, "Add", sums, emit_number(builder, x, tg_node_float(node, "bias", 1)));
	outputs[0] = tg_emit(
		builder, "Div", x,
		tg_emit(builder, "Pow", sums, emit_number(builder, x, tg_node_float(node, "beta", 0.75F))));
	return true;
}

#define COMPOSITE(op_name, fewest, most, names, function)                                          \
	.name = (op_name), .min_inputs = (fewest), .max_inputs = (most), .attributes = (names),        \
	.expand = (function)

static const TgOp normalize_ops[] = {
	{COMPOSITE("BatchNormalization", 5, 5, "epsilon momentum training_mode", expand_batch),
	 .max_outputs = 3},
	{COMPOSITE("LayerNormalization", 2, 3, "axis epsilon stash_type", expand_layer),
	 .max_outputs = 3, .variant = 1},
	{COMPOSITE("RMSNormalization", 2, 2, "axis epsilon stash_type", expand_layer)},
	{COMPOSITE("InstanceNormalization", 3, 3, "epsilon", expand_groups), .variant = 1},
	{COMPOSITE("GroupNormalization", 3, 3, "epsilon num_groups stash_type", expand_groups)},
	{COMPOSITE("LpNormalization", 1, 1, "axis p", expand_lp)},
	{COMPOSITE("MeanVarianceNormalization", 1, 1, "axes", expand_mean_variance)},
	{COMPOSITE("LRN", 1, 1, "alpha beta bias size", expand_lrn)},
	{.name = "Normalize",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 1,
	 .max_inputs = 3,
	 .attributes = "axis epsilon centered",
	 .flags = TG_OP_INTERNAL | TG_OP_MANY_ROWS,
	 .infer = infer_normalize,
	 .prepare = prepare_normalize,
	 .run = run_normalize,
	 .gradient = tg_gradient_normalize},
};

TG_REGISTER_OPS(normalize_ops);
