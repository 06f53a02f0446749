/*
 * unary.c
 *	  Element-wise ops of one input: mathematical functions, activations and tests.
 *
 * An op's variant is its kernel's TgMap.
 */
#include "postgres.h"

#include <math.h>

#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/unary.h"
#include "ops/gradient.h"

TgUnary
tg_unary_function(const TgNode *node)
{
	static const char *const approximations[] = {"none", "tanh", NULL};
	TgMap map = node->op->variant;

	switch (map)
	{
		case TG_MAP_LEAKY_RELU:
			return (TgUnary){map, tg_node_float(node, "alpha", 0.01f)};
		case TG_MAP_HARD_SIGMOID:
			return (TgUnary){map, tg_node_float(node, "alpha", 0.2f),
							 tg_node_float(node, "beta", 0.5f)};
		case TG_MAP_SHRINK:
			return (TgUnary){map, tg_node_float(node, "lambd", 0.5f),
							 tg_node_float(node, "bias", 0)};
		case TG_MAP_IS_INF:
			return (TgUnary){map, tg_node_int(node, "detect_negative", 1) != 0,
							 tg_node_int(node, "detect_positive", 1) != 0};
		case TG_MAP_GELU:
			return (TgUnary){tg_node_choice(node, "approximate", approximations) ? TG_MAP_GELU_TANH
																				 : TG_MAP_GELU};
		case TG_MAP_SELU:
			if (strcmp(node->op_type, "Selu") == 0)
				return (TgUnary){map, tg_node_float(node, "alpha", 1.6732632f),
								 tg_node_float(node, "gamma", 1.050701f)};
			return (TgUnary){map, tg_node_float(node, "alpha", 1), 1};
		default:
			return (TgUnary){map, tg_node_float(node, "alpha", 1)};
	}
}

static bool
infer_unary(TgCall *call)
{
	TgMap map = tg_unary_function(call->node).map;

	tg_expect_dtype(call->node, 0, tg_map_dtypes(map));
	call->out[0] = call->in[0]->type;
	if (map >= TG_MAP_IS_NAN)
		call->out[0].dtype = TG_BOOL;
	return true;
}

static bool
infer_not(TgCall *call)
{
	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_BOOL));
	return infer_unary(call);
}

static void
prepare_unary(TgCall *call)
{
	TgUnary unary = tg_unary_function(call->node);

	tg_broadcast_prepare(call, tg_map_kernel(unary.map, call->in[0]->type.dtype, call->isa), 1,
						 unary.alpha, unary.beta);
}

/* Integers are whole already. */
static bool
expand_rounding(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	if (!tg_dtype_is_integer(tg_input_type(node, 0)->dtype))
		return false;
	outputs[0] = tg_emit(builder, "Identity", node->inputs[0]);
	return true;
}

/* The variant says whether the result is in degrees. */
static bool
expand_angle(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	double factor = node->op->variant ? 180 / M_PI : M_PI / 180;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	outputs[0] = tg_emit(builder, "Mul", node->inputs[0],
						 tg_builder_scalar(builder, tg_input_type(node, 0)->dtype, factor));
	return true;
}

#define MAP(op_name, map)                                                                          \
	.name = op_name, .min_inputs = 1, .max_inputs = 1, .variant = map, .prepare = prepare_unary,   \
	.run = tg_broadcast_run
#define UNARY(op_name, map)                                                                        \
	MAP(op_name, map), .flags = TG_OP_COMPUTES, .infer = infer_unary, .gradient = tg_gradient_unary
#define ANGLE(op_name, to_degrees)                                                                 \
	.name = op_name, .domain = TG_DOMAIN_OWN, .min_inputs = 1, .max_inputs = 1,                    \
	.variant = to_degrees, .expand = expand_angle

static const TgOp unary_ops[] = {
	{UNARY("Abs", TG_MAP_ABS)},
	{UNARY("Neg", TG_MAP_NEG)},
	{UNARY("Sign", TG_MAP_SIGN)},
	{UNARY("Floor", TG_MAP_FLOOR), .expand = expand_rounding},
	{UNARY("Ceil", TG_MAP_CEIL), .expand = expand_rounding},
	{UNARY("Round", TG_MAP_ROUND), .expand = expand_rounding},
	{UNARY("Sqrt", TG_MAP_SQRT)},
	{UNARY("Reciprocal", TG_MAP_RECIPROCAL)},
	{UNARY("Exp", TG_MAP_EXP)},
	{UNARY("Log", TG_MAP_LOG)},
	{UNARY("Erf", TG_MAP_ERF)},
	{UNARY("Sin", TG_MAP_SIN)},
	{UNARY("Cos", TG_MAP_COS)},
	{UNARY("Tan", TG_MAP_TAN)},
	{UNARY("Asin", TG_MAP_ASIN)},
	{UNARY("Acos", TG_MAP_ACOS)},
	{UNARY("Atan", TG_MAP_ATAN)},
	{UNARY("Sinh", TG_MAP_SINH)},
	{UNARY("Cosh", TG_MAP_COSH)},
	{UNARY("Tanh", TG_MAP_TANH)},
	{UNARY("Asinh", TG_MAP_ASINH)},
	{UNARY("Acosh", TG_MAP_ACOSH)},
	{UNARY("Atanh", TG_MAP_ATANH)},

	/* ONNX lacks these. Importers spell them with its ops, so that exports run elsewhere. */
	{UNARY("Square", TG_MAP_SQUARE), .domain = TG_DOMAIN_OWN},
	{UNARY("Rsqrt", TG_MAP_RSQRT), .domain = TG_DOMAIN_OWN},
	{UNARY("Expm1", TG_MAP_EXPM1), .domain = TG_DOMAIN_OWN},
	{UNARY("Log1p", TG_MAP_LOG1P), .domain = TG_DOMAIN_OWN},
	{UNARY("Log2", TG_MAP_LOG2), .domain = TG_DOMAIN_OWN},
	{UNARY("Log10", TG_MAP_LOG10), .domain = TG_DOMAIN_OWN},
	{ANGLE("Degrees", true)},
	{ANGLE("Radians", false)},

	{UNARY("Relu", TG_MAP_RELU)},
	{UNARY("LeakyRelu", TG_MAP_LEAKY_RELU), .attributes = "alpha"},
	{UNARY("ThresholdedRelu", TG_MAP_THRESHOLDED_RELU), .attributes = "alpha"},
	{UNARY("Elu", TG_MAP_SELU), .attributes = "alpha"},
	{UNARY("Selu", TG_MAP_SELU), .attributes = "alpha gamma"},
	{UNARY("Celu", TG_MAP_CELU), .attributes = "alpha"},
	{UNARY("Gelu", TG_MAP_GELU), .attributes = "approximate"},
	{UNARY("Sigmoid", TG_MAP_SIGMOID)},
	{UNARY("HardSigmoid", TG_MAP_HARD_SIGMOID), .attributes = "alpha beta"},
	{UNARY("Swish", TG_MAP_SWISH), .attributes = "alpha"},
	{UNARY("HardSwish", TG_MAP_HARD_SWISH)},
	{UNARY("Softplus", TG_MAP_SOFTPLUS)},
	{UNARY("Softsign", TG_MAP_SOFTSIGN)},
	{UNARY("Mish", TG_MAP_MISH)},
	{UNARY("Shrink", TG_MAP_SHRINK), .attributes = "bias lambd"},

	{UNARY("IsNaN", TG_MAP_IS_NAN)},
	{MAP("IsInf", TG_MAP_IS_INF), .flags = TG_OP_MAPS, .infer = infer_unary,
	 .attributes = "detect_negative detect_positive"},
	{MAP("Not", TG_MAP_NOT), .flags = TG_OP_MAPS, .infer = infer_not},
	{MAP("BitwiseNot", TG_MAP_NOT), .flags = TG_OP_MAPS, .infer = infer_unary},
};

TG_REGISTER_OPS(unary_ops);
