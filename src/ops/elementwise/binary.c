/*
 * binary.c
 *	  Element-wise ops of several inputs, which broadcast: arithmetic, comparisons, logic, choices.
 *
 * An op's variant is its kernel's TgMap.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/elementwise/broadcast.h"
#include "ops/gradient.h"

static TgMap
choose_map(const TgNode *node)
{
	static const char *const directions[] = {"LEFT", "RIGHT", NULL};
	TgMap map = node->op->variant;

	if (map == TG_MAP_MOD && tg_node_int(node, "fmod", 0) != 0)
		return TG_MAP_FMOD;
	if (map == TG_MAP_SHIFT_LEFT && tg_node_choice(node, "direction", directions) == 1)
		return TG_MAP_SHIFT_RIGHT;
	return map;
}

static bool
infer_binary(TgCall *call)
{
	const TgNode *node = call->node;
	TgMap map = choose_map(node);
	int first = map == TG_MAP_WHERE ? 1 : 0;
	TgDtype dtype = call->in[first]->type.dtype;

	if (map == TG_MAP_WHERE)
		tg_expect_dtype(node, 0, TG_DTYPE_BIT(TG_BOOL));
	tg_expect_dtype(node, first, tg_map_dtypes(map));
	for (int i = first + 1; i < call->ninputs; i++)
		tg_expect_dtype(node, i, TG_DTYPE_BIT(dtype));
	call->out[0] = tg_broadcast_type(node, map >= TG_MAP_IS_NAN ? TG_BOOL : dtype);
	return true;
}

static bool
infer_logic(TgCall *call)
{
	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_BOOL));
	return infer_binary(call);
}

static void
run_integer_division(const TgRun *run)
{
	static const char zero[sizeof(int64)];
	const TgOperand *divisor = &run->in[1];
	size_t size = tg_dtype_size(divisor->type->dtype);
	int64 count = tg_type_count(divisor->type) * (divisor->stride > 0 ? run->rows : 1);

	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (memcmp((const char *) divisor->data + i * size, zero, size) == 0)
			tg_node_error(run->node, ERRCODE_DIVISION_BY_ZERO, "integer division by zero");
	}
	tg_broadcast_run(run);
}

static void
prepare_binary(TgCall *call)
{
	TgMap map = choose_map(call->node);
	TgDtype dtype = call->in[1]->type.dtype;

	tg_broadcast_prepare(call, tg_map_kernel(map, dtype, call->isa), call->ninputs, 0, 0);
	if (tg_dtype_is_integer(dtype) &&
		(map == TG_MAP_DIV || map == TG_MAP_MOD || map == TG_MAP_FMOD))
		call->run = run_integer_division;
}

/* The common exponents have kernels of their own, as in NumPy and ONNX Runtime. */
static void
prepare_pow(TgCall *call)
{
	const TgTensor *exponent = call->in[1];
	TgDtype dtype = exponent->type.dtype;
	double power = 0;
	TgMap map;

	if (tg_dtype_is_float(dtype) && exponent->data != NULL && tg_type_count(&exponent->type) == 1)
		power = tg_tensor_get_double(exponent, 0);
	map = power == 2	 ? TG_MAP_SQUARE
		  : power == 3	 ? TG_MAP_CUBE
		  : power == 0.5 ? TG_MAP_SQRT
		  : power == -1	 ? TG_MAP_RECIPROCAL
						 : TG_MAP_POW;
	tg_broadcast_prepare(call, tg_map_kernel(map, dtype, call->isa), map == TG_MAP_POW ? 2 : 1, 0,
						 0);
}

/* The exponent may have another type than the base, whose type the result has. */
static bool
expand_pow(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgDtype base = tg_input_type(node, 0)->dtype, exponent = tg_input_type(node, 1)->dtype;
	TgDtype common = tg_dtype_is_float(base)	   ? base
					 : tg_dtype_is_float(exponent) ? TG_FLOAT64
												   : TG_INT64;

	if (base == exponent)
		return false;
	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	tg_expect_dtype(node, 1, TG_NUMERIC_TYPES);
	outputs[0] =
		tg_emit_cast(builder,
					 tg_emit(builder, "Pow", tg_emit_cast(builder, node->inputs[0], common),
							 tg_emit_cast(builder, node->inputs[1], common)),
					 base);
	return true;
}

/* Applies an op of two inputs from left to right. */
static TgValue *
emit_chain(TgBuilder *builder, const TgNode *node, const char *op_type)
{
	TgValue *result = node->inputs[0];

	tg_expect_dtype(node, 0, TG_NUMBER_OR_BOOL_TYPES);
	for (int i = 1; i < node->ninputs; i++)
		tg_expect_dtype(node, i, TG_DTYPE_BIT(result->known.type.dtype));
	(void) tg_broadcast_type(node, TG_UNTYPED);
	for (int i = 1; i < node->ninputs; i++)
		result = tg_emit(builder, op_type, result, node->inputs[i]);
	return node->ninputs > 1 ? result : tg_emit(builder, "Identity", result);
}

static bool
expand_extreme(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	if (node->ninputs == 2)
		return false;
	outputs[0] = emit_chain(builder, node, node->op_type);
	return true;
}

static bool
expand_sum(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	outputs[0] = emit_chain(builder, node, "Add");
	return true;
}

static bool
expand_mean(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	outputs[0] = tg_emit(builder, "Div", emit_chain(builder, node, "Add"),
						 tg_builder_scalar(builder, tg_input_type(node, 0)->dtype, node->ninputs));
	return true;
}

/* Only a Clip with both bounds runs as itself. */
static bool
expand_clip(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0], *low = tg_input(node, 1), *high = tg_input(node, 2);

	if (low != NULL && high != NULL)
		return false;
	outputs[0] = low	? tg_emit(builder, "Max", x, low)
				 : high ? tg_emit(builder, "Min", x, high)
						: tg_emit(builder, "Identity", x);
	return true;
}

#define MAP(op_name, map, fewest, most)                                                            \
	.name = op_name, .min_inputs = fewest, .max_inputs = most, .variant = TG_MAP_##map,            \
	.run = tg_broadcast_run
#define COMPUTES                                                                                   \
	.gradient = tg_gradient_binary, .flags = TG_OP_COMPUTES, .infer = infer_binary,                \
	.prepare = prepare_binary
#define ARITHMETIC(op_name, map) MAP(op_name, map, 2, 2), COMPUTES
#define BINARY(op_name, map, infer_function)                                                       \
	MAP(op_name, map, 2, 2), .flags = TG_OP_MAPS, .infer = infer_function, .prepare = prepare_binary

static const TgOp binary_ops[] = {
	{ARITHMETIC("Add", ADD)},
	{ARITHMETIC("Sub", SUB)},
	{ARITHMETIC("Mul", MUL)},
	{ARITHMETIC("Div", DIV)},
	{ARITHMETIC("Mod", MOD), .attributes = "fmod"},
	{ARITHMETIC("PRelu", PRELU)},
	{MAP("Pow", POW, 2, 2), .flags = TG_OP_COMPUTES, .expand = expand_pow, .infer = infer_binary,
	 .prepare = prepare_pow, .gradient = tg_gradient_binary},
	{MAP("Min", MIN, 1, TG_VARIADIC), COMPUTES, .expand = expand_extreme},
	{MAP("Max", MAX, 1, TG_VARIADIC), COMPUTES, .expand = expand_extreme},
	{MAP("Clip", CLIP, 1, 3), COMPUTES, .expand = expand_clip},
	{MAP("Where", WHERE, 3, 3), COMPUTES},
	{.name = "Sum", .min_inputs = 1, .max_inputs = TG_VARIADIC, .expand = expand_sum},
	{.name = "Mean", .min_inputs = 1, .max_inputs = TG_VARIADIC, .expand = expand_mean},

	{BINARY("Equal", EQUAL, infer_binary)},
	{BINARY("Less", LESS, infer_binary)},
	{BINARY("LessOrEqual", LESS_OR_EQUAL, infer_binary)},
	{BINARY("Greater", GREATER, infer_binary)},
	{BINARY("GreaterOrEqual", GREATER_OR_EQUAL, infer_binary)},

	{BINARY("And", AND, infer_logic)},
	{BINARY("Or", OR, infer_logic)},
	{BINARY("Xor", XOR, infer_logic)},
	{BINARY("BitwiseAnd", AND, infer_binary)},
	{BINARY("BitwiseOr", OR, infer_binary)},
	{BINARY("BitwiseXor", XOR, infer_binary)},
	{BINARY("BitShift", SHIFT_LEFT, infer_binary), .attributes = "direction"},
};

TG_REGISTER_OPS(binary_ops);
