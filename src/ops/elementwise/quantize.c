/*
 * quantize.c
 *	  Quantized models: conversions to and from integers, and products of those.
 *
 * Products are taken in a float type that holds every sum exactly, so they give the integer answer
 * on the float kernels. Cast saturates, which is all the clamping that is needed.
 */
#include "postgres.h"

#include "ops/operands.h"

#define BYTE_TYPES (TG_DTYPE_BIT(TG_INT8) | TG_DTYPE_BIT(TG_UINT8))

static List *
keeping_no_axes(void)
{
	return list_make1(tg_attr_int("keepdims", 0));
}

/*
 * A scale or zero point as a float that broadcasts with a tensor of this rank. It is one number, or
 * a vector along axis, or has its full rank already.
 */
static TgValue *
emit_parameter(TgBuilder *builder, TgValue *value, TgDtype dtype, int axis, int rank)
{
	const TgType *type = &value->known.type;

	if (tg_type_count(type) == 1)
		value = tg_emit_reshape(builder, value, TG_SCALAR_TYPE(dtype));
	else if (type->rank == 1)
		value = tg_emit_along(builder, value, axis, rank);
	return tg_emit_cast(builder, value, dtype);
}

/* The same for QuantizeLinear and DequantizeLinear, where one may also serve a block. */
static TgValue *
emit_linear_parameter(TgBuilder *builder, const TgNode *node, int input, TgDtype dtype)
{
	const TgType *x = tg_input_type(node, 0), *given = tg_input_type(node, input);
	int64 block = tg_node_int(node, "block_size", 0);
	TgType expected = *x;
	TgValue *blocks;
	int axis;

	if (tg_type_count(given) == 1)
		return emit_parameter(builder, node->inputs[input], dtype, 0, 0);
	axis = tg_expect_axis(node, tg_node_int(node, "axis", 1), x->rank);
	if (block <= 0)
	{
		tg_expect_type(node, input, TG_TYPE(given->dtype, x->dims[axis]));
		return emit_parameter(builder, node->inputs[input], dtype, axis, x->rank);
	}
	expected.dtype = given->dtype;
	expected.dims[axis] = x->dims[axis] / block + (x->dims[axis] % block != 0);
	tg_expect_type(node, input, expected);
	blocks = tg_emit(builder, "Div", tg_emit_iota(builder, x->dims[axis]), TG_INTS(builder, block));
	return tg_emit_with(builder, "Gather", TG_AXIS(axis),
						tg_emit_cast(builder, node->inputs[input], dtype), blocks);
}

/* zero_point may be NULL. */
static TgValue *
emit_rounded(TgBuilder *builder, TgValue *scaled, TgValue *zero_point, TgDtype dtype)
{
	TgValue *whole = tg_emit(builder, "Round", scaled);

	return tg_emit_cast(builder, zero_point ? tg_emit(builder, "Add", whole, zero_point) : whole,
						dtype);
}

static bool
expand_quantize(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	bool shifted = tg_input(node, 2) != NULL;
	TgDtype precision = tg_node_dtype(node, "precision", TG_FLOAT32);
	TgDtype dtype =
		shifted ? tg_input_type(node, 2)->dtype : tg_node_dtype(node, "output_dtype", TG_UINT8);
	TgValue *scaled;

	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	tg_expect_dtype(node, 1, TG_NUMERIC_TYPES);
	if (!tg_dtype_is_integer(dtype) || !tg_dtype_is_float(precision))
		tg_node_error(node, ERRCODE_DATATYPE_MISMATCH, "cannot quantize to %s by way of %s",
					  tg_dtype_name(dtype), tg_dtype_name(precision));
	scaled = tg_emit(builder, "Div", tg_emit_cast(builder, node->inputs[0], precision),
					 emit_linear_parameter(builder, node, 1, precision));
	outputs[0] =
		emit_rounded(builder, scaled,
					 shifted ? emit_linear_parameter(builder, node, 2, precision) : NULL, dtype);
	return true;
}

static bool
expand_dequantize(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgDtype dtype;
	TgValue *x;

	tg_expect_dtype(node, 0, TG_INTEGER_TYPES);
	tg_expect_dtype(node, 1, TG_FLOAT_TYPES);
	dtype = tg_node_dtype(node, "output_dtype", tg_input_type(node, 1)->dtype);
	x = tg_emit_cast(builder, node->inputs[0], dtype);
	if (tg_input(node, 2) != NULL)
		x = tg_emit(builder, "Sub", x, emit_linear_parameter(builder, node, 2, dtype));
	outputs[0] = tg_emit(builder, "Mul", x, emit_linear_parameter(builder, node, 1, dtype));
	return true;
}

static bool
expand_dynamic_quantize(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0];
	TgValue *zero = tg_emit_zero(builder, TG_FLOAT32);
	TgValue *low, *high, *scale;

	tg_expect_dtype(node, 0, TG_DTYPE_BIT(TG_FLOAT32));
	low = tg_emit(builder, "Min", tg_emit_with(builder, "ReduceMin", keeping_no_axes(), x), zero);
	high = tg_emit(builder, "Max", tg_emit_with(builder, "ReduceMax", keeping_no_axes(), x), zero);
	scale = tg_emit(builder, "Div", tg_emit(builder, "Sub", high, low),
					tg_builder_scalar(builder, TG_FLOAT32, UINT8_MAX));

	/* All zeros have no range; ONNX Runtime gives them a scale of 1. */
	outputs[1] = tg_emit(builder, "Where", tg_emit(builder, "Equal", high, low),
						 tg_builder_scalar(builder, TG_FLOAT32, 1), scale);
	outputs[2] = tg_emit(builder, "QuantizeLinear", tg_emit(builder, "Neg", low), outputs[1]);
	outputs[0] = tg_emit(builder, "QuantizeLinear", x, outputs[1], outputs[2]);
	return true;
}

/*
 * Where the inputs of a product of integers are; a QLinear op has each scale before its zero point.
 */
typedef struct Layout
{
	int factors[2];
	int zero_points[2];
} Layout;

static const Layout integer_layout = {{0, 1}, {2, 3}};
static const Layout qlinear_layout = {{0, 3}, {2, 5}};

/* An op's variant says whether it is a convolution. This is the axis that a vector lies along. */
static TgValue *
emit_factor_parameter(TgBuilder *builder, const TgNode *node, int input, int which, TgDtype dtype)
{
	if (node->op->variant && which == 0)
		tg_expect_single(node, input);
	if (node->op->variant)
		return emit_parameter(builder, node->inputs[input], dtype, 0, tg_input_type(node, 0)->rank);
	return emit_parameter(builder, node->inputs[input], dtype, 0, which == 0 ? 2 : 1);
}

static TgValue *
emit_integer_product(TgBuilder *builder, const TgNode *node, const Layout *layout)
{
	const TgType *a = tg_input_type(node, 0), *b = tg_input_type(node, layout->factors[1]);
	int64 terms = node->op->variant ? tg_type_span(b, 1, b->rank)
				  : a->rank > 0		? a->dims[a->rank - 1]
									: 1;

	/* Fast convolutions round along the way, so they need digits to spare. */
	TgDtype dtype = !node->op->variant && terms * 255 * 255 <= 1 << 24 ? TG_FLOAT32 : TG_FLOAT64;
	TgValue *factors[2];
	TgValue *product;

	for (int i = 0; i < 2; i++)
	{
		tg_expect_dtype(node, layout->factors[i], BYTE_TYPES);
		factors[i] = tg_emit_cast(builder, node->inputs[layout->factors[i]], dtype);
		if (tg_input(node, layout->zero_points[i]) == NULL)
			continue;
		tg_expect_dtype(node, layout->zero_points[i], BYTE_TYPES);
		factors[i] =
			tg_emit(builder, "Sub", factors[i],
					emit_factor_parameter(builder, node, layout->zero_points[i], i, dtype));
	}
	product = tg_builder_node(builder, node->op->variant ? "Conv" : "MatMul", node->attrs, 2,
							  factors, 1)[0];
	return tg_emit_cast(builder, tg_emit(builder, "Round", product), TG_INT32);
}

static bool
expand_integer_product(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	outputs[0] = emit_integer_product(builder, node, &integer_layout);
	return true;
}

static bool
expand_qlinear_product(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *sums = emit_integer_product(builder, node, &qlinear_layout);
	int rank = sums->known.type.rank;
	TgValue *scale;

	tg_expect_dtype(node, 7, BYTE_TYPES);
	if (tg_input(node, 8) != NULL)
		sums = tg_emit(builder, "Add", sums,
					   emit_parameter(builder, node->inputs[8], TG_INT32, 1, rank));
	scale =
		tg_emit(builder, "Mul", emit_factor_parameter(builder, node, 1, 0, TG_FLOAT32),
				node->op->variant ? emit_parameter(builder, node->inputs[4], TG_FLOAT32, 1, rank)
								  : emit_factor_parameter(builder, node, 4, 1, TG_FLOAT32));
	scale = tg_emit(builder, "Div", scale, emit_factor_parameter(builder, node, 6, 0, TG_FLOAT32));
	outputs[0] = emit_rounded(
		builder, tg_emit(builder, "Mul", tg_emit_cast(builder, sums, TG_FLOAT32), scale),
		emit_factor_parameter(builder, node, 7, 0, TG_FLOAT32), tg_input_type(node, 7)->dtype);
	return true;
}

#define CONVOLUTION                                                                                \
	.variant = true, .attributes = "auto_pad dilations group kernel_shape pads strides"

static const TgOp quantize_ops[] = {
	{.name = "QuantizeLinear",
	 .min_inputs = 2,
	 .max_inputs = 3,
	 .attributes = "axis block_size output_dtype precision saturate",
	 .expand = expand_quantize},
	{.name = "DequantizeLinear",
	 .min_inputs = 2,
	 .max_inputs = 3,
	 .attributes = "axis block_size output_dtype",
	 .expand = expand_dequantize},
	{.name = "DynamicQuantizeLinear",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .min_outputs = 3,
	 .expand = expand_dynamic_quantize},
	{.name = "MatMulInteger", .min_inputs = 2, .max_inputs = 4, .expand = expand_integer_product},
	{.name = "ConvInteger",
	 .min_inputs = 2,
	 .max_inputs = 4,
	 CONVOLUTION,
	 .expand = expand_integer_product},
	{.name = "QLinearMatMul", .min_inputs = 8, .max_inputs = 8, .expand = expand_qlinear_product},
	{.name = "QLinearConv",
	 .min_inputs = 8,
	 .max_inputs = 9,
	 CONVOLUTION,
	 .expand = expand_qlinear_product},
};

TG_REGISTER_OPS(quantize_ops);
