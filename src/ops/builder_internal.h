/*
 * builder_internal.h
 *	  What the builder's files share.
 */
#ifndef TG_OPS_BUILDER_INTERNAL_H
#define TG_OPS_BUILDER_INTERNAL_H

#include "ops/builder.h"

/*
 * Appends a node whose op, arity and attributes' names are checked, but that is not yet inferred.
 */
extern TgNode *tg_builder_append(TgBuilder *builder, const char *op_type, List *attrs, int ninputs,
								 TgValue *const *inputs, int ncaptures, int noutputs);

/* Expands, infers and folds the node just appended. Returns what stands for its outputs. */
extern TgValue **tg_builder_resolve(TgBuilder *builder, TgNode *node);

#endif /* TG_OPS_BUILDER_INTERNAL_H */
