/*
 * expressions.c
 *	  Emitting the nodes of an expression: operators and calls of ops.
 *
 * Numbers that name no element type are weak: they take the type of what they stand beside, so
 * x * 2 holds for an x of any type and reshape(x, [-1, 4]) gets its int64. Nothing else is
 * converted unasked.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"

#include "frontend/define/internal.h"
#include "ops/invocation.h"
#include "tensor/convert.h"
#include "tensor/text.h"

typedef struct Operator
{
	const char *token;
	int noperands;
	const char *op;
	const char *integer_op; /* if it is another */
} Operator;

static const Operator operators[] = {
	{"+", 2, "Add"},
	{"-", 2, "Sub"},
	{"*", 2, "Mul"},
	{"/", 2, "Div"},
	{"**", 2, "Pow"},
	{"@", 2, "MatMul"},
	{"==", 2, "Equal"},
	{"<", 2, "Less"},
	{"<=", 2, "LessOrEqual"},
	{">", 2, "Greater"},
	{">=", 2, "GreaterOrEqual"},
	{"and", 2, "And"},
	{"or", 2, "Or"},
	{"&", 2, "And", "BitwiseAnd"},
	{"|", 2, "Or", "BitwiseOr"},
	{"^", 2, "Xor", "BitwiseXor"},
	{"-", 1, "Neg"},
	{"not", 1, "Not"},
	{"~", 1, "Not", "BitwiseNot"},
	{".T", 1, "Transpose"},
};

/* As in Python, the remainder has the divisor's sign. ONNX has that only for integers. */
static TgValue *
emit_remainder(TgBuilder *builder, TgValue *a, TgValue *b)
{
	TgValue *rest;
	TgValue *opposed;

	if (!tg_dtype_is_float(a->known.type.dtype))
		return tg_emit(builder, "Mod", a, b);
	rest = tg_emit_with(builder, "Mod", list_make1(tg_attr_int("fmod", 1)), a, b);
	opposed = tg_emit(builder, "Less", tg_emit(builder, "Mul", rest, tg_emit(builder, "Sign", b)),
					  tg_builder_scalar(builder, a->known.type.dtype, 0));
	return tg_emit(builder, "Where", opposed, tg_emit(builder, "Add", rest, b), rest);
}

static TgValue *
emit_floor_division(TgBuilder *builder, TgValue *a, TgValue *b)
{
	TgValue *quotient =
		tg_emit(builder, "Div", tg_emit(builder, "Sub", a, emit_remainder(builder, a, b)), b);

	return tg_dtype_is_float(a->known.type.dtype) ? tg_emit(builder, "Round", quotient) : quotient;
}

static TgValue *
emit_matrix_transpose(TgBuilder *builder, TgValue *value)
{
	int rank = value->known.type.rank;
	int64 order[TG_MAX_RANK];

	if (rank < 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("shape mismatch for .mT: expected at least 2 axes, found %s",
					   tg_type_text(&value->known.type)));
	for (int axis = 0; axis < rank; axis++)
		order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
	return tg_emit_with(builder, "Transpose", list_make1(tg_attr_ints("perm", rank, order)), value);
}

static TgValue *
emit_operator(TgBuilder *builder, const char *token, int count, TgValue **operands)
{
	bool integers = tg_dtype_is_integer(operands[0]->known.type.dtype);

	if (strcmp(token, "^") == 0 && tg_dtype_is_float(operands[0]->known.type.dtype))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for ^: expected integers or bool, found %s",
					   tg_dtype_name(operands[0]->known.type.dtype)),
				errhint("As in Python, ^ is exclusive or, and ** is the power."));
	for (int i = 0; i < (int) lengthof(operators); i++)
	{
		const Operator *found = &operators[i];

		if (found->noperands == count && strcmp(found->token, token) == 0)
			return tg_builder_node(builder,
								   integers && found->integer_op ? found->integer_op : found->op,
								   NIL, count, operands, 1)[0];
	}
	if (strcmp(token, "!=") == 0)
		return tg_emit(builder, "Not", emit_operator(builder, "==", count, operands));
	if (strcmp(token, "%") == 0)
		return emit_remainder(builder, operands[0], operands[1]);
	if (strcmp(token, "//") == 0)
		return emit_floor_division(builder, operands[0], operands[1]);
	Assert(strcmp(token, ".mT") == 0);
	return emit_matrix_transpose(builder, operands[0]);
}

/* Arithmetic on literals alone is done now, and for weak ones in float64. */
static TgValue *
fold(TgDefiner *definer, TgBuilder *folder, const TgExpr *expression)
{
	int count = list_length(expression->operands);
	TgValue *operands[2];

	check_stack_depth();
	definer->at = expression->at;
	if (expression->kind == TG_EXPR_LITERAL)
		return tg_builder_constant(
			folder,
			tg_tensor_parse(expression->text, expression->is_weak ? TG_FLOAT64 : TG_UNTYPED));
	if (expression->kind != TG_EXPR_OPERATOR)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("expected a literal, found \"%s\"", tg_name_text(expression->text)));
	for (int i = 0; i < count; i++)
		operands[i] = fold(definer, folder, list_nth(expression->operands, i));
	definer->at = expression->at;
	return emit_operator(folder, expression->text, count, operands);
}

TgTensor
tg_define_constant(TgDefiner *definer, const TgExpr *expression, TgDtype dtype)
{
	TgBuilder *folder;
	TgValue *value;

	definer->at = expression->at;
	if (!expression->is_weak || dtype == TG_STRING)
		dtype = TG_UNTYPED;
	if (expression->kind == TG_EXPR_LITERAL)
		return *tg_tensor_parse(expression->text, dtype);

	folder = tg_builder_create();
	folder->lowering = true;
	value = fold(definer, folder, expression);
	if (!expression->is_weak)
		return value->known;
	return tg_tensor_convert(&value->known, dtype == TG_UNTYPED ? TG_FLOAT32 : dtype);
}

static TgValue *
build_operator(TgDefiner *definer, const TgExpr *expression)
{
	int count = list_length(expression->operands);
	int first = count == 2 && ((TgExpr *) linitial(expression->operands))->is_weak;
	TgValue *operands[2];

	operands[first] = tg_define_value(definer, list_nth(expression->operands, first), TG_UNTYPED);
	if (count == 2)
		operands[!first] = tg_define_value(definer, list_nth(expression->operands, !first),
										   operands[first]->known.type.dtype);
	definer->at = expression->at;
	return emit_operator(definer->builder, expression->text, count, operands);
}

/* An attribute's value in a tensor's text form. A bare word is a string. */
static const char *
attribute_text(TgDefiner *definer, const TgExpr *argument)
{
	StringInfoData text;
	TgTensor value;

	if (argument->kind == TG_EXPR_LITERAL)
		return argument->text;
	initStringInfo(&text);
	if (argument->kind == TG_EXPR_NAME)
	{
		escape_json(&text, tg_name_text(argument->text));
		return text.data;
	}
	value = tg_define_constant(definer, argument, TG_FLOAT64);
	tg_tensor_print_json(&text, &value);
	return text.data;
}

static bool
leaves_out(const TgExpr *argument)
{
	return argument->kind == TG_EXPR_NAME &&
		   (strcmp(argument->text, "None") == 0 || strcmp(argument->text, "_") == 0);
}

static void
add_argument(TgDefiner *definer, TgInvocation *invocation, const TgExpr *argument, int position)
{
	if (leaves_out(argument))
		return;
	if (argument->keyword != NULL)
		position = tg_op_input_position(invocation->op, argument->keyword);
	definer->at = argument->at;
	if (position < 0)
		tg_invocation_set(invocation, argument->keyword, attribute_text(definer, argument));
	else if (argument->kind == TG_EXPR_LITERAL && argument->is_weak)
		tg_invocation_set_literal(invocation, position, argument->text);
	else
		tg_invocation_set_input(
			invocation, position,
			tg_define_value(definer, argument,
							argument->is_weak ? tg_invocation_literal_dtype(invocation, position)
											  : TG_UNTYPED));
}

TgValue **
tg_define_results(TgDefiner *definer, const TgExpr *call, int count)
{
	TgInvocation invocation = {definer->builder};
	ListCell *cell;

	definer->at = call->at;
	if (call->kind != TG_EXPR_CALL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("expected a call of an op with %d results", count));
	invocation.op = tg_op_lookup(call->text, count == 1 ? tg_define_layer_names() : NIL);

	/* Weak numbers come last, to take their type from the rest. */
	for (int weak = 0; weak <= 1; weak++)
		foreach(cell, call->operands)
			if (((TgExpr *) lfirst(cell))->is_weak == weak)
				add_argument(definer, &invocation, lfirst(cell), foreach_current_index(cell));
	definer->at = call->at;
	return tg_invocation_emit(&invocation, count);
}

TgValue *
tg_define_value(TgDefiner *definer, const TgExpr *expression, TgDtype dtype)
{
	TgValue *layer;

	check_stack_depth();
	if (expression->is_weak || expression->kind == TG_EXPR_LITERAL)
	{
		TgTensor constant = tg_define_constant(definer, expression, dtype);

		return tg_builder_constant(definer->builder, &constant);
	}
	if (expression->kind == TG_EXPR_NAME)
		return tg_define_resolve(definer, expression);
	if (expression->kind == TG_EXPR_OPERATOR)
		return build_operator(definer, expression);
	layer = tg_define_layer(definer, expression);
	return layer ? layer : tg_define_results(definer, expression, 1)[0];
}
