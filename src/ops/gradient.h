/*
 * gradient.h
 *	  What an op's gradient rule is given.
 *
 * A rule emits ordinary nodes. It may go by ranks, element types and the shapes of constants, but
 * takes other lengths from Shape nodes, because they may only be standing in for unknown ones.
 */
#ifndef TG_OPS_GRADIENT_H
#define TG_OPS_GRADIENT_H

#include "ops/builder.h"

typedef struct TgGradient
{
	TgBuilder *builder;
	const TgNode *node;	  /* in the builder's graph, and typed */
	TgValue **of_outputs; /* NULL where nothing depends on the output */
	const bool *wanted;	  /* for each input */

	/*
	 * No length is a stand-in. A rule that cannot do without that sets deferred and returns; it is
	 * called again when the graph is compiled.
	 */
	bool lengths_known;
	bool deferred;

	/* A rule may set this in place of of_inputs: an expansion to be differentiated instead. */
	bool (*equivalent)(TgBuilder *builder, const TgNode *node, TgValue **outputs);

	/*
	 * Filled in by the rule; NULL is zero. One may have the shape that its input was broadcast to:
	 * the reverse walk sums it back.
	 */
	TgValue **of_inputs;
} TgGradient;

/* The rules, in gradients/. One serves a whole family of ops. */
extern void tg_gradient_unary(TgGradient *gradient);
extern void tg_gradient_binary(TgGradient *gradient);
extern void tg_gradient_cast(TgGradient *gradient);

extern void tg_gradient_reduction(TgGradient *gradient);
extern void tg_gradient_softmax(TgGradient *gradient);
extern void tg_gradient_cumulative_sum(TgGradient *gradient);
extern void tg_gradient_normalize(TgGradient *gradient);

extern void tg_gradient_pass_on(TgGradient *gradient);
extern void tg_gradient_view(TgGradient *gradient);
extern void tg_gradient_transpose(TgGradient *gradient);
extern void tg_gradient_concat(TgGradient *gradient);
extern void tg_gradient_split(TgGradient *gradient);
extern void tg_gradient_gather(TgGradient *gradient);
extern void tg_gradient_rearrangement(TgGradient *gradient);
extern void tg_gradient_scatter(TgGradient *gradient);
extern void tg_gradient_top_k(TgGradient *gradient);

extern void tg_gradient_matmul(TgGradient *gradient);
extern void tg_gradient_gemm(TgGradient *gradient);
extern void tg_gradient_conv(TgGradient *gradient);
extern void tg_gradient_pool(TgGradient *gradient);
extern void tg_gradient_sum_pool(TgGradient *gradient);
extern void tg_gradient_interpolate(TgGradient *gradient);
extern void tg_gradient_recurrent(TgGradient *gradient);

#endif /* TG_OPS_GRADIENT_H */
