/*
 * pass.h
 *	  Compiler passes that rewrite a lowered graph.
 *
 * By then composite ops are expanded, constants folded, and values typed unless they depend on the
 * data. A pass is a rule that is offered each typed node with one output, in order. It looks back
 * through the inputs' producers and their uses, and either returns NULL, having emitted nothing, or
 * returns a value of the same type to take the output's place. Nodes left unused are dropped.
 */
#ifndef TG_SESSION_PASS_H
#define TG_SESSION_PASS_H

#include "ops/builder.h"

/* With this property "bfloat16", a graph lets its products trade accuracy for speed. */
#define TG_PROPERTY_PRECISION "tgraph.precision"

typedef TgValue *(*TgPassFn)(TgBuilder *builder, const TgNode *node);

/* Runs the passes that passes.c lists. */
extern void tg_passes_run(TgBuilder *builder);

static inline bool
tg_node_is(const TgNode *node, const char *op_type)
{
	return node != NULL && strcmp(node->op_type, op_type) == 0;
}

/* The value's producer, if it is of this op and nothing else uses the value; else NULL. */
static inline const TgNode *
tg_sole_producer(const TgValue *value, const char *op_type)
{
	return value->uses == 1 && tg_node_is(value->producer, op_type) ? value->producer : NULL;
}

/* The passes, which lie in passes/. */
extern TgValue *tg_pass_simplify(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_formulas(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_attention(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_move_transposes(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_fold_transposes(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_padding(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_fuse(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_gather_sum(TgBuilder *builder, const TgNode *node);
extern TgValue *tg_pass_precision(TgBuilder *builder, const TgNode *node);

#endif /* TG_SESSION_PASS_H */
