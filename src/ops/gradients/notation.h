/*
 * notation.h
 *	  Shorthand that lets a gradient rule read like its formula. It expects a TgGradient named
 *	  gradient in scope.
 */
#ifndef TG_OPS_GRADIENTS_NOTATION_H
#define TG_OPS_GRADIENTS_NOTATION_H

#include "ops/gradient.h"

/* The node's inputs, its first output, and that output's gradient. */
#define X(i) (gradient->node->inputs[i])
#define Y (gradient->node->outputs[0])
#define DY (gradient->of_outputs[0])

#define HAS_INPUT(i) ((i) < gradient->node->ninputs && X(i) != NULL)
#define TYPE_OF(value) (&(value)->known.type)

/* Sets an input's gradient. The formula is emitted only if that is wanted. */
#define SET_DX(i, formula)                                                                         \
	do                                                                                             \
	{                                                                                              \
		if (HAS_INPUT(i) && gradient->wanted[i])                                                   \
			gradient->of_inputs[i] = (formula);                                                    \
	} while (0)

/* A number of the output's element type. */
#define NUMBER(value) tg_builder_scalar(gradient->builder, TYPE_OF(Y)->dtype, value)
#define INTS(...) TG_INTS(gradient->builder, __VA_ARGS__)

#define OP(...) tg_emit(gradient->builder, __VA_ARGS__)
#define OP_WITH(op_type, name, integer, ...)                                                       \
	tg_emit_with(gradient->builder, op_type, list_make1(tg_attr_int(name, integer)), __VA_ARGS__)

#define ADD(a, b) OP("Add", a, b)
#define SUB(a, b) OP("Sub", a, b)
#define MUL(a, b) OP("Mul", a, b)
#define DIV(a, b) OP("Div", a, b)
#define WHERE(condition, a, b) OP("Where", condition, a, b)
#define AS_NUMBER(value) tg_emit_cast(gradient->builder, value, TYPE_OF(Y)->dtype)
#define SHAPED_LIKE(value, model) OP_WITH("Reshape", "allowzero", 1, value, OP("Shape", model))
#define FLATTENED(value) OP("Reshape", value, INTS(-1))
#define ZEROS_LIKE(model) OP("Expand", NUMBER(0), OP("Shape", model))

/* The list of axes from <= axis < to, as a constant. */
static inline TgValue *
tg_emit_axes(TgBuilder *builder, int from, int to)
{
	int64 axes[TG_MAX_RANK];

	for (int axis = from; axis < to; axis++)
		axes[axis - from] = axis;
	return tg_builder_ints(builder, to - from, axes);
}

#endif /* TG_OPS_GRADIENTS_NOTATION_H */
