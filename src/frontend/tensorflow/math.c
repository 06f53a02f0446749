/*
 * math.c
 *	  Rules for TensorFlow's element-wise ops, reductions and products.
 */
#include "postgres.h"

#include "frontend/tensorflow/convert.h"

#define X tg_tf_in(node, 0)
#define Y tg_tf_in(node, 1)
#define NUMBER(number) tg_tf_scalar(node, number)

/* ONNX Runtime has no Where for bools. */
TgValue *
tg_tf_where(const TgTfNode *node, TgValue *condition, TgValue *yes, TgValue *no)
{
	if (tg_tf_type(node->def, "T", TG_FLOAT32) == TG_BOOL)
		return EMIT("Or", EMIT("And", condition, yes), EMIT("And", EMIT("Not", condition), no));
	return EMIT("Where", condition, yes, no);
}

/* The op has the same inputs and meaning in ONNX. */
static void
convert_alike(TgTfNode *node)
{
	TgValue **inputs = palloc(tg_tf_count(node) * sizeof(TgValue *));

	for (int i = 0; i < tg_tf_count(node); i++)
		inputs[i] = tg_tf_in(node, i);
	tg_tf_out(node,
			  tg_builder_node(node->builder, node->onnx_op, NIL, tg_tf_count(node), inputs, 1)[0]);
}

static void
convert_add_n(TgTfNode *node)
{
	TgValue *sum = X;

	for (int i = 1; i < tg_tf_count(node); i++)
		sum = EMIT("Add", sum, tg_tf_in(node, i));
	tg_tf_out(node, sum);
}

static void
convert_cast(TgTfNode *node)
{
	tg_tf_dtype(node, "DstT", TG_UNTYPED);
	if (tg_tf_bool(node->def, "Truncate", false))
		tg_tf_refuse(node, "Truncate is not supported");
	tg_tf_out(node,
			  tg_import_emit_cast(node->builder, X, tg_tf_type(node->def, "DstT", TG_UNTYPED)));
}

/* Keras' argmax reads signs so. Halves have been widened, and have other bits. */
static void
convert_bitcast(TgTfNode *node)
{
	TgDtype to = tg_tf_dtype(node, "type", TG_UNTYPED);

	if (tg_tf_type(node->def, "type", 0) != (int) to ||
		tg_tf_type(node->def, "T", 0) != (int) tg_tf_dtype(node, "T", TG_UNTYPED))
		tg_tf_refuse(node, "the bits of 16-bit floats are not supported");
	tg_tf_out(node, EMIT_WITH("BitCast", tg_attr_int("to", to), X));
}

static void
convert_square(TgTfNode *node)
{
	TgValue *x = tg_tf_is(node, "Square") ? X : EMIT("Sub", X, Y);

	tg_tf_out(node, EMIT("Mul", x, x));
}

static void
convert_rsqrt(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Reciprocal", EMIT("Sqrt", X)));
}

static void
convert_erfc(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Sub", NUMBER(1), EMIT("Erf", X)));
}

/* tanh(x / 2) (e^x + 1), which keeps its digits near 0. */
static void
convert_expm1(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Mul", EMIT("Tanh", EMIT("Mul", X, NUMBER(0.5))),
						 EMIT("Add", EMIT("Exp", X), NUMBER(1))));
}

/* Near 0, what rounding 1 + x lost is added back. */
static void
convert_log1p(TgTfNode *node)
{
	TgValue *sum = EMIT("Add", X, NUMBER(1));
	TgValue *lost = EMIT("Div", EMIT("Sub", X, EMIT("Sub", sum, NUMBER(1))), sum);

	lost = EMIT("Where", EMIT("Less", EMIT("Abs", X), NUMBER(0.5)), lost, NUMBER(0));
	tg_tf_out(node, EMIT("Add", EMIT("Log", sum), lost));
}

static void
convert_round(TgTfNode *node)
{
	tg_tf_out(node, tg_dtype_is_float(tg_tf_dtype(node, "T", TG_FLOAT32)) ? EMIT("Round", X) : X);
}

static void
convert_is_finite(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Not", EMIT("Or", EMIT("IsNaN", X), EMIT("IsInf", X))));
}

static void
convert_not_equal(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Not", EMIT("Equal", X, Y)));
}

static void
convert_relu6(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Clip", X, NUMBER(0), NUMBER(6)));
}

static void
convert_leaky_relu(TgTfNode *node)
{
	tg_tf_out(node, EMIT_WITH("LeakyRelu",
							  tg_attr_float("alpha", tg_tf_float(node->def, "alpha", 0.2f)), X));
}

static void
convert_clip(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Max", EMIT("Min", X, tg_tf_in(node, 2)), Y));
}

static void
convert_no_nan(TgTfNode *node)
{
	tg_tf_out(node,
			  EMIT("Where", EMIT("Equal", Y, NUMBER(0)), NUMBER(0), EMIT(node->onnx_op, X, Y)));
}

static void
convert_x_unless_zero(TgTfNode *node)
{
	TgValue *result = tg_tf_is(node, "Xlogy") ? EMIT("Mul", X, EMIT("Log", Y)) : EMIT("Div", X, Y);

	tg_tf_out(node, EMIT("Where", EMIT("Equal", X, NUMBER(0)), NUMBER(0), result));
}

static void
convert_floor_div(TgTfNode *node)
{
	if (tg_dtype_is_float(tg_tf_dtype(node, "T", TG_FLOAT32)))
		tg_tf_out(node, EMIT("Floor", EMIT("Div", X, Y)));
	else
		tg_tf_out(node, EMIT("Div", EMIT("Sub", X, EMIT("Mod", X, Y)), Y));
}

/* For floats, ONNX has only the remainder with the dividend's sign. */
static void
convert_mod(TgTfNode *node)
{
	bool floors = tg_tf_is(node, "FloorMod");
	bool truncates = !floors || tg_dtype_is_float(tg_tf_dtype(node, "T", TG_FLOAT32));
	TgValue *rest = EMIT_WITH("Mod", tg_attr_int("fmod", truncates), X, Y);

	if (floors && truncates)
		rest = EMIT("Where", EMIT("Less", EMIT("Mul", rest, EMIT("Sign", Y)), NUMBER(0)),
					EMIT("Add", rest, Y), rest);
	tg_tf_out(node, rest);
}

/* In the older op, a vector chooses whole rows. */
static void
convert_select(TgTfNode *node)
{
	TgValue *condition = tg_tf_is(node, "Select") ? tg_tf_pad_rank(node, X, Y, 0) : X;

	tg_tf_out(node, tg_tf_where(node, condition, Y, tg_tf_in(node, 2)));
}

static void
convert_bucketize(TgTfNode *node)
{
	TgValue *bounds =
		tg_builder_constant(node->builder, tg_tf_list(node->def, "boundaries", TG_FLOAT32));
	TgValue *x = EMIT("Unsqueeze", X, INTS(-1));
	TgValue *passed;

	if (tg_tf_dtype(node, "T", TG_FLOAT32) == TG_FLOAT64)
		bounds = tg_emit_cast(node->builder, bounds, TG_FLOAT64);
	else
		x = tg_emit_cast(node->builder, x, TG_FLOAT32);
	passed = tg_emit_cast(node->builder, EMIT("Not", EMIT("Less", x, bounds)), TG_INT32);
	tg_tf_out(node, EMIT_WITH("ReduceSum", tg_attr_int("keepdims", 0), passed, INTS(-1)));
}

static TgValue *
emit_reduction(const TgTfNode *node, TgValue *x)
{
	List *attrs = list_make2(tg_attr_int("keepdims", tg_tf_bool(node->def, "keep_dims", false)),
							 tg_attr_int("noop_with_empty_axes", 1));

	return tg_emit_with(node->builder, node->onnx_op, attrs, x, tg_tf_vector(node, 1));
}

static void
convert_reduction(TgTfNode *node)
{
	tg_tf_out(node, emit_reduction(node, X));
}

/* Counts the trues, or for All the falses. */
static void
convert_any_all(TgTfNode *node)
{
	bool all = tg_tf_is(node, "All");
	TgValue *ones = tg_emit_cast(node->builder, all ? EMIT("Not", X) : X, TG_INT64);
	TgValue *any = tg_emit_cast(node->builder, emit_reduction(node, ones), TG_BOOL);

	tg_tf_out(node, all ? EMIT("Not", any) : any);
}

static void
convert_arg(TgTfNode *node)
{
	List *attrs =
		list_make2(tg_attr_int("axis", tg_tf_known_int(node, 1)), tg_attr_int("keepdims", 0));

	tg_tf_out(node,
			  tg_emit_cast(node->builder, tg_emit_with(node->builder, node->onnx_op, attrs, X),
						   tg_tf_dtype(node, "output_type", TG_INT64)));
}

static void
convert_cumulative(TgTfNode *node)
{
	List *attrs = list_make2(tg_attr_int("exclusive", tg_tf_bool(node->def, "exclusive", false)),
							 tg_attr_int("reverse", tg_tf_bool(node->def, "reverse", false)));

	tg_tf_out(node, tg_emit_with(node->builder, node->onnx_op, attrs, X, Y));
}

static void
convert_top_k(TgTfNode *node)
{
	TgValue **results =
		tg_builder_node(node->builder, "TopK", NIL, 2, (TgValue *[]){X, tg_tf_vector(node, 1)}, 2);

	tg_tf_out(node, results[0]);
	tg_tf_out(node,
			  tg_emit_cast(node->builder, results[1], tg_tf_dtype(node, "index_type", TG_INT32)));
}

/* An input of a product, with its last two axes swapped if either attribute says so. */
static TgValue *
factor(const TgTfNode *node, int index, const char *transposed, const char *adjoint)
{
	TgValue *x = tg_tf_in(node, index);
	int rank = tg_tf_is(node, "MatMul") ? 2 : tg_value_is_typed(x) ? x->known.type.rank : 0;
	int64 order[TG_MAX_RANK];

	if (!tg_tf_bool(node->def, transposed, false) && !tg_tf_bool(node->def, adjoint, false))
		return x;
	if (rank < 2)
		return EMIT_WITH("Einsum", tg_attr_string("equation", "...ij->...ji"), x);
	for (int axis = 0; axis < rank; axis++)
		order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
	return EMIT_WITH("Transpose", tg_attr_ints("perm", rank, order), x);
}

static void
convert_product(TgTfNode *node)
{
	if (tg_tf_is(node, "BatchMatMulV3") &&
		(tg_tf_type(node->def, "Ta", 0) != tg_tf_type(node->def, "Tout", 0)))
		tg_tf_refuse(node, "a result of another type than the inputs is not supported");
	tg_tf_out(node, EMIT("MatMul", factor(node, 0, "transpose_a", "adj_x"),
						 factor(node, 1, "transpose_b", "adj_y")));
}

static void
convert_einsum(TgTfNode *node)
{
	TgAttr *equation = tg_attr_string("equation", tg_tf_string(node->def, "equation", ""));

	tg_tf_out(node, tg_tf_count(node) == 1 ? EMIT_WITH("Einsum", equation, X)
										   : EMIT_WITH("Einsum", equation, X, Y));
}

const TgTfRule tg_tf_math_rules[] = {
	{"Abs Acos Acosh Add Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Cosh Elu Equal Erf Exp Floor Greater IsInf Less Log LogSoftmax Mul Neg Pow Range Reciprocal Relu Selu Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Sub Tan Tanh",
	 convert_alike},
	{"AddV2", convert_alike, "Add"},
	{"Div RealDiv", convert_alike, "Div"},
	{"GreaterEqual", convert_alike, "GreaterOrEqual"},
	{"Inv", convert_alike, "Reciprocal"},
	{"IsNan", convert_alike, "IsNaN"},
	{"LessEqual", convert_alike, "LessOrEqual"},
	{"LogicalAnd", convert_alike, "And"},
	{"LogicalNot", convert_alike, "Not"},
	{"LogicalOr", convert_alike, "Or"},
	{"Maximum", convert_alike, "Max"},
	{"Minimum", convert_alike, "Min"},
	{"AddN", convert_add_n},
	{"Bitcast", convert_bitcast},
	{"Bucketize", convert_bucketize},
	{"Cast", convert_cast},
	{"ClipByValue", convert_clip},
	{"DivNoNan", convert_no_nan, "Div"},
	{"Erfc", convert_erfc},
	{"Expm1", convert_expm1},
	{"FloorDiv", convert_floor_div},
	{"FloorMod Mod TruncateMod", convert_mod},
	{"IsFinite", convert_is_finite},
	{"LeakyRelu", convert_leaky_relu},
	{"Log1p", convert_log1p},
	{"MulNoNan", convert_no_nan, "Mul"},
	{"NotEqual", convert_not_equal},
	{"Relu6", convert_relu6},
	{"Rint Round", convert_round},
	{"Rsqrt", convert_rsqrt},
	{"Select SelectV2", convert_select},
	{"Square SquaredDifference", convert_square},
	{"Xdivy Xlogy", convert_x_unless_zero},
	{"All Any", convert_any_all, "ReduceSum"},
	{"ArgMax ArgMin", convert_arg},
	{"Cumprod", convert_cumulative, "CumProd"},
	{"Cumsum", convert_cumulative, "CumSum"},
	{"EuclideanNorm", convert_reduction, "ReduceL2"},
	{"Max", convert_reduction, "ReduceMax"},
	{"Mean", convert_reduction, "ReduceMean"},
	{"Min", convert_reduction, "ReduceMin"},
	{"Prod", convert_reduction, "ReduceProd"},
	{"Sum", convert_reduction, "ReduceSum"},
	{"TopKV2", convert_top_k},
	{"BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul", convert_product},
	{"Einsum", convert_einsum},
	{NULL},
};
