/*
 * reduction.c
 *	  Gradients of the ops that work along axes: reductions, softmax and normalisation.
 */
#include "postgres.h"

#include "ops/call.h"
#include "ops/gradients/notation.h"

/* The node's own reduction of another value, keeping the axes. */
static TgValue *
reduce_alike(const TgGradient *gradient, const char *op_type, TgValue *value)
{
	return OP_WITH(op_type, "noop_with_empty_axes",
				   tg_node_int(gradient->node, "noop_with_empty_axes", 0), value,
				   HAS_INPUT(1) ? X(1) : NULL);
}

/* The output or its gradient, in a shape that broadcasts against the input. */
static TgValue *
with_axes_kept(const TgGradient *gradient, TgValue *value)
{
	int rank = TYPE_OF(value)->rank;

	return rank == 0 || rank == TYPE_OF(X(0))->rank ? value : OP("Unsqueeze", value, X(1));
}

/* The product of the others, which dividing the whole would get wrong at a zero. */
static TgValue *
product_of_others(const TgGradient *gradient)
{
	TgValue *is_zero = AS_NUMBER(OP("Equal", X(0), NUMBER(0)));
	TgValue *non_zero = ADD(X(0), is_zero);

	return WHERE(OP("Equal", reduce_alike(gradient, "ReduceSum", is_zero), is_zero),
				 DIV(reduce_alike(gradient, "ReduceProd", non_zero), non_zero), NUMBER(0));
}

static bool
is(const TgGradient *gradient, const char *op_type)
{
	return strcmp(gradient->node->op_type, op_type) == 0;
}

/* How the result changes with each element; it may need broadcasting. NULL for 1. */
static TgValue *
reduction_slope(const TgGradient *gradient)
{
	TgValue *y = with_axes_kept(gradient, Y);
	TgValue *chosen;

	if (is(gradient, "ReduceSum"))
		return NULL;
	if (is(gradient, "ReduceMean"))
		return DIV(AS_NUMBER(OP("Size", Y)), AS_NUMBER(OP("Size", X(0))));
	if (is(gradient, "ReduceProd"))
		return product_of_others(gradient);
	if (is(gradient, "ReduceSumSquare"))
		return ADD(X(0), X(0));
	if (is(gradient, "ReduceL1"))
		return OP("Sign", X(0));
	if (is(gradient, "ReduceL2"))
		return DIV(X(0), WHERE(OP("Equal", y, NUMBER(0)), NUMBER(1), y));
	if (is(gradient, "ReduceLogSum"))
		return OP("Exp", OP("Neg", y));
	if (is(gradient, "ReduceLogSumExp"))
		return OP("Exp", SUB(X(0), y));

	/* Equal extremes share the gradient. */
	Assert(is(gradient, "ReduceMin") || is(gradient, "ReduceMax"));
	chosen = AS_NUMBER(OP("Equal", X(0), y));
	return DIV(chosen, reduce_alike(gradient, "ReduceSum", chosen));
}

void
tg_gradient_reduction(TgGradient *gradient)
{
	TgValue *slope = reduction_slope(gradient);
	TgValue *dy = with_axes_kept(gradient, DY);

	SET_DX(0, OP("Expand", slope ? MUL(dy, slope) : dy, OP("Shape", X(0))));
}

void
tg_gradient_softmax(TgGradient *gradient)
{
	TgValue *axis = INTS(tg_node_int(gradient->node, "axis", -1));

	if (is(gradient, "LogSoftmax"))
		SET_DX(0, SUB(DY, MUL(OP("Exp", Y), OP("ReduceSum", DY, axis))));
	else
		SET_DX(0, MUL(Y, SUB(DY, OP("ReduceSum", MUL(DY, Y), axis))));
}

void
tg_gradient_cumulative_sum(TgGradient *gradient)
{
	List *attrs = list_make2(tg_attr_int("exclusive", tg_node_int(gradient->node, "exclusive", 0)),
							 tg_attr_int("reverse", !tg_node_int(gradient->node, "reverse", 0)));

	SET_DX(0, tg_emit_with(gradient->builder, "CumSum", attrs, DY, X(1)));
}

/* Y is the data over its deviation. The scale and bias are fused in only after differentiation. */
void
tg_gradient_normalize(TgGradient *gradient)
{
	const TgNode *node = gradient->node;
	bool centered = tg_node_int(node, "centered", 1) != 0;
	TgValue *axes =
		tg_emit_axes(gradient->builder, (int) tg_node_int(node, "axis", 0), TYPE_OF(X(0))->rank);
	TgValue *data = centered ? SUB(X(0), OP("ReduceMean", X(0), axes)) : X(0);
	TgValue *variance =
		ADD(OP("ReduceMean", MUL(data, data), axes), NUMBER(tg_node_float(node, "epsilon", 0)));
	TgValue *dy = centered ? SUB(DY, OP("ReduceMean", DY, axes)) : DY;

	Assert(node->ninputs == 1);
	SET_DX(0, DIV(SUB(dy, MUL(Y, OP("ReduceMean", MUL(DY, Y), axes))), OP("Sqrt", variance)));
}
