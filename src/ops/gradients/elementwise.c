/*
 * elementwise.c
 *	  Gradients of the element-wise ops.
 */
#include "postgres.h"

#include <math.h>

#include "ops/elementwise/unary.h"
#include "ops/gradients/notation.h"

#define ABOVE(a, number) OP("Greater", a, NUMBER(number))
#define SCALED(number, a) MUL(NUMBER(number), a)
#define SQUARE(a) MUL(a, a)
#define PLUS(number, a) ADD(NUMBER(number), a)
#define ONE_MINUS(a) SUB(NUMBER(1), a)
#define OVER(number, a) DIV(NUMBER(number), a)

/* The slope of x * s(x), given s and its slope. */
static TgValue *
gated_slope(const TgGradient *gradient, TgValue *gate, TgValue *gate_slope)
{
	return ADD(gate, MUL(X(0), gate_slope));
}

static TgValue *
activation_slope(const TgGradient *gradient, TgUnary f)
{
	TgValue *x = X(0);
	TgValue *t;

	switch (f.map)
	{
		case TG_MAP_RELU:
			return OP("Sign", Y);
		case TG_MAP_LEAKY_RELU:
			return WHERE(ABOVE(x, 0), NUMBER(1), NUMBER(f.alpha));
		case TG_MAP_THRESHOLDED_RELU:
			return AS_NUMBER(ABOVE(x, f.alpha));
		case TG_MAP_SHRINK:
			return AS_NUMBER(ABOVE(OP("Abs", x), f.alpha));
		case TG_MAP_SELU:
			return WHERE(ABOVE(x, 0), NUMBER(f.beta), PLUS((double) f.alpha * f.beta, Y));
		case TG_MAP_CELU:
			return WHERE(ABOVE(x, 0), NUMBER(1), OP("Exp", DIV(x, NUMBER(f.alpha))));
		case TG_MAP_SIGMOID:
			return MUL(Y, ONE_MINUS(Y));
		case TG_MAP_HARD_SIGMOID:
			return WHERE(ABOVE(MUL(Y, ONE_MINUS(Y)), 0), NUMBER(f.alpha), NUMBER(0));
		case TG_MAP_HARD_SWISH:
			t = PLUS(0.5, SCALED(1.0 / 3, x));
			return WHERE(ABOVE(x, 3), NUMBER(1), WHERE(ABOVE(x, -3), t, NUMBER(0)));
		case TG_MAP_SOFTPLUS:
			return OP("Sigmoid", x);
		case TG_MAP_SOFTSIGN:
			t = PLUS(1, OP("Abs", x));
			return OVER(1, SQUARE(t));
		case TG_MAP_SWISH:
			t = OP("Sigmoid", SCALED(f.alpha, x));
			return gated_slope(gradient, t, SCALED(f.alpha, MUL(t, ONE_MINUS(t))));
		case TG_MAP_MISH:
			t = OP("Tanh", OP("Softplus", x));
			return gated_slope(gradient, t, MUL(ONE_MINUS(SQUARE(t)), OP("Sigmoid", x)));
		case TG_MAP_GELU:
			t = SCALED(0.5, PLUS(1, OP("Erf", SCALED(M_SQRT1_2, x))));
			return gated_slope(gradient, t,
							   SCALED(1 / sqrt(2 * M_PI), OP("Exp", SCALED(-0.5, SQUARE(x)))));
		case TG_MAP_GELU_TANH:
			t = OP("Tanh", SCALED(sqrt(M_2_PI), MUL(x, PLUS(1, SCALED(0.044715, SQUARE(x))))));
			return gated_slope(gradient, SCALED(0.5, PLUS(1, t)),
							   MUL(SCALED(sqrt(M_2_PI) / 2, ONE_MINUS(SQUARE(t))),
								   PLUS(1, SCALED(3 * 0.044715, SQUARE(x)))));
		default:
			tg_node_error(gradient->node, ERRCODE_FEATURE_NOT_SUPPORTED, "the op has no gradient");
	}
}

/* NULL for a function that is flat wherever it has a slope. */
static TgValue *
function_slope(const TgGradient *gradient, TgUnary f)
{
	TgValue *x = X(0);

	switch (f.map)
	{
		case TG_MAP_SIGN:
		case TG_MAP_FLOOR:
		case TG_MAP_CEIL:
		case TG_MAP_ROUND:
			return NULL;
		case TG_MAP_ABS:
			return OP("Sign", x);
		case TG_MAP_NEG:
			return NUMBER(-1);
		case TG_MAP_SQUARE:
			return ADD(x, x);
		case TG_MAP_SQRT:
			return OVER(0.5, Y);
		case TG_MAP_RSQRT:
			return SCALED(-0.5, DIV(Y, x));
		case TG_MAP_RECIPROCAL:
			return SCALED(-1, SQUARE(Y));
		case TG_MAP_EXP:
			return Y;
		case TG_MAP_EXPM1:
			return PLUS(1, Y);
		case TG_MAP_LOG:
			return OVER(1, x);
		case TG_MAP_LOG2:
			return OVER(M_LOG2E, x);
		case TG_MAP_LOG10:
			return OVER(M_LOG10E, x);
		case TG_MAP_LOG1P:
			return OVER(1, PLUS(1, x));
		case TG_MAP_ERF:
			return SCALED(M_2_SQRTPI, OP("Exp", SCALED(-1, SQUARE(x))));
		case TG_MAP_SIN:
			return OP("Cos", x);
		case TG_MAP_COS:
			return SCALED(-1, OP("Sin", x));
		case TG_MAP_TAN:
			return PLUS(1, SQUARE(Y));
		case TG_MAP_ASIN:
		case TG_MAP_ACOS:
			return OVER(f.map == TG_MAP_ASIN ? 1 : -1, OP("Sqrt", ONE_MINUS(SQUARE(x))));
		case TG_MAP_ATAN:
			return OVER(1, PLUS(1, SQUARE(x)));
		case TG_MAP_SINH:
			return OP("Cosh", x);
		case TG_MAP_COSH:
			return OP("Sinh", x);
		case TG_MAP_TANH:
			return ONE_MINUS(SQUARE(Y));
		case TG_MAP_ASINH:
		case TG_MAP_ACOSH:
			return OVER(1, OP("Sqrt", PLUS(f.map == TG_MAP_ASINH ? 1 : -1, SQUARE(x))));
		case TG_MAP_ATANH:
			return OVER(1, ONE_MINUS(SQUARE(x)));
		default:
			return activation_slope(gradient, f);
	}
}

void
tg_gradient_unary(TgGradient *gradient)
{
	TgValue *slope = function_slope(gradient, tg_unary_function(gradient->node));

	SET_DX(0, slope ? MUL(DY, slope) : NULL);
}

/* At a base of 0 these take the limits that other frameworks do, not 0 times infinity. */
static void
power_gradient(TgGradient *gradient)
{
	TgValue *exponent = AS_NUMBER(X(1));
	TgValue *lower = WHERE(OP("Equal", exponent, NUMBER(0)), NUMBER(0), PLUS(-1, exponent));

	SET_DX(0, MUL(DY, MUL(exponent, OP("Pow", X(0), lower))));
	SET_DX(1, tg_emit_cast(
				  gradient->builder,
				  MUL(DY, MUL(Y, OP("Log", WHERE(OP("Equal", X(0), NUMBER(0)), NUMBER(1), X(0))))),
				  TYPE_OF(X(1))->dtype));
}

/* Each element goes to the first input that equals the result, so that a tie counts once. */
static void
choice_gradient(TgGradient *gradient)
{
	TgValue *left = DY;

	for (int i = 0; i < gradient->node->ninputs; i++)
	{
		TgValue *chosen = HAS_INPUT(i) ? OP("Equal", X(i), Y) : NULL;

		SET_DX(i, WHERE(chosen, left, NUMBER(0)));
		left = chosen ? WHERE(chosen, NUMBER(0), left) : left;
	}
}

void
tg_gradient_binary(TgGradient *gradient)
{
	switch ((TgMap) gradient->node->op->variant)
	{
		case TG_MAP_ADD:
			SET_DX(0, DY);
			SET_DX(1, DY);
			break;
		case TG_MAP_SUB:
			SET_DX(0, DY);
			SET_DX(1, OP("Neg", DY));
			break;
		case TG_MAP_MUL:
			SET_DX(0, MUL(DY, X(1)));
			SET_DX(1, MUL(DY, X(0)));
			break;
		case TG_MAP_DIV:
			SET_DX(0, DIV(DY, X(1)));
			SET_DX(1, OP("Neg", DIV(MUL(DY, Y), X(1))));
			break;
		case TG_MAP_MOD:
			SET_DX(0, DY);
			SET_DX(1, MUL(DY, OP("Round", DIV(SUB(Y, X(0)), X(1)))));
			break;
		case TG_MAP_POW:
			power_gradient(gradient);
			break;
		case TG_MAP_PRELU:
			SET_DX(0, WHERE(ABOVE(X(0), 0), DY, MUL(DY, X(1))));
			SET_DX(1, MUL(DY, OP("Min", X(0), NUMBER(0))));
			break;
		case TG_MAP_WHERE:
			SET_DX(1, WHERE(X(0), DY, NUMBER(0)));
			SET_DX(2, WHERE(X(0), NUMBER(0), DY));
			break;
		default:
			choice_gradient(gradient); /* Min, Max and Clip */
			break;
	}
}

void
tg_gradient_cast(TgGradient *gradient)
{
	SET_DX(0, tg_emit_cast(gradient->builder, DY, TYPE_OF(X(0))->dtype));
}
