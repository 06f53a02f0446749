/*
 * post_transform.c
 *	  What the ops of ai.onnx.ml may do to their scores, written with ordinary nodes.
 */
#include "postgres.h"

#include <math.h>

#include "ops/ml/post_transform.h"

/* The constant in Winitzki's approximation of the inverse error function. */
#define WINITZKI 0.147

#define NUMBER(value) tg_builder_scalar(builder, dtype, value)

TgPostTransform
tg_node_post_transform(const TgNode *node)
{
	static const char *const names[] = {"NONE",			"SOFTMAX", "LOGISTIC",
										"SOFTMAX_ZERO", "PROBIT",  NULL};

	return tg_node_choice(node, "post_transform", names);
}

/* A softmax in which scores of about 0 stay about 0. */
static TgValue *
emit_softmax_zero(TgBuilder *builder, TgValue *scores, TgDtype dtype)
{
	TgValue *axis = TG_INTS(builder, 1);
	TgValue *largest = tg_emit(builder, "ReduceMax", scores, axis);
	TgValue *counts = tg_emit(builder, "Greater", tg_emit(builder, "Abs", scores), NUMBER(1e-7));
	TgValue *usual = tg_emit(builder, "Exp", tg_emit(builder, "Sub", scores, largest));
	TgValue *scale = tg_emit(builder, "Exp", tg_emit(builder, "Neg", largest));
	TgValue *terms =
		tg_emit(builder, "Where", counts, usual, tg_emit(builder, "Mul", scores, scale));

	return tg_emit(builder, "Div", terms, tg_emit(builder, "ReduceSum", terms, axis));
}

/* ONNX's reference and ONNX Runtime both use this approximation, so it is the definition. */
static TgValue *
emit_probit(TgBuilder *builder, TgValue *scores, TgDtype dtype)
{
	TgValue *x = tg_emit(builder, "Sub", tg_emit(builder, "Add", scores, scores), NUMBER(1));
	TgValue *log = tg_emit(builder, "Log",
						   tg_emit(builder, "Mul", tg_emit(builder, "Sub", NUMBER(1), x),
								   tg_emit(builder, "Add", NUMBER(1), x)));
	TgValue *v = tg_emit(builder, "Add", NUMBER(2 / (M_PI * WINITZKI)),
						 tg_emit(builder, "Mul", NUMBER(0.5), log));
	TgValue *root = tg_emit(builder, "Sqrt",
							tg_emit(builder, "Sub", tg_emit(builder, "Mul", v, v),
									tg_emit(builder, "Div", log, NUMBER(WINITZKI))));
	TgValue *size = tg_emit(builder, "Sqrt", tg_emit(builder, "Sub", root, v));

	return tg_emit(builder, "Mul", size,
				   tg_emit(builder, "Mul", tg_emit(builder, "Sign", x), NUMBER(M_SQRT2)));
}

TgValue *
tg_emit_post_transform(TgBuilder *builder, TgValue *scores, TgDtype dtype,
					   TgPostTransform transform)
{
	switch (transform)
	{
		case TG_POST_NONE:
			break;
		case TG_POST_SOFTMAX:
			return tg_emit(builder, "Softmax", scores);
		case TG_POST_LOGISTIC:
			return tg_emit(builder, "Sigmoid", scores);
		case TG_POST_SOFTMAX_ZERO:
			return emit_softmax_zero(builder, scores, dtype);
		case TG_POST_PROBIT:
			return emit_probit(builder, scores, dtype);
	}
	return scores;
}
