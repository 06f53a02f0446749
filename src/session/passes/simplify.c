/*
 * simplify.c
 *	  Drops nodes that do nothing, so that they do not stand between nodes that could be fused.
 *
 * Only rewrites that keep every bit belong here.
 */
#include "postgres.h"

#include "session/passes/match.h"

/* A chain of views is one view, or none if it ends as it began. */
static TgValue *
shorten_views(TgBuilder *builder, const TgNode *node)
{
	const TgType *type = &node->outputs[0]->known.type;
	TgValue *source = node->inputs[0];

	if (!tg_type_equal(&source->known.type, type) && tg_node_is_view(source->producer))
		source = source->producer->inputs[0];
	if (tg_type_equal(&source->known.type, type))
		return source;
	if (source == node->inputs[0] || source->known.type.dtype != type->dtype)
		return NULL;
	return tg_emit_reshape(builder, source, *type);
}

TgValue *
tg_pass_simplify(TgBuilder *builder, const TgNode *node)
{
	TgValue *input = node->ninputs > 0 ? node->inputs[0] : NULL;

	if (tg_node_is_view(node))
		return shorten_views(builder, node);
	if (tg_node_is(node, "Cast") || tg_node_is(node, "Expand") || tg_node_is(node, "Tile") ||
		tg_node_is(node, "Concat"))
		return input && tg_type_equal(&input->known.type, &node->outputs[0]->known.type) ? input
																						 : NULL;

	/* Exporters write a test for NaN as x == x, which would otherwise lose a missing feature. */
	if (tg_node_is(node, "Equal") && input != NULL && input == node->inputs[1] &&
		tg_dtype_is_float(input->known.type.dtype))
		return tg_emit(builder, "Not", tg_emit(builder, "IsNaN", input));
	return NULL;
}
