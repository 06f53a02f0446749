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
	 * Filled in by the rule; NULL is zero. One may have the shape that its input was broadcast to:
	 * the reverse walk sums it back.
	 */
	TgValue **of_inputs;
} TgGradient;

#endif /* TG_OPS_GRADIENT_H */
