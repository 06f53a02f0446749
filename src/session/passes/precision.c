/*
 * precision.c
 *	  Lets products with constant weights round their operands to bfloat16, if the graph allows it.
 */
#include "postgres.h"

#include "ops/layers/fused.h"
#include "session/pass.h"

TgValue *
tg_pass_precision(TgBuilder *builder, const TgNode *node)
{
	const char *precision;

	if (!tg_node_is(node, "Dense") || !tg_value_is_constant(node->inputs[TG_FUSED_WEIGHTS]) ||
		tg_node_has(node, "bfloat16"))
		return NULL;
	precision = tg_graph_property(builder->graph, TG_PROPERTY_PRECISION);
	if (precision == NULL || strcmp(precision, "bfloat16") != 0)
		return NULL;
	return tg_builder_node(builder, node->op_type,
						   lappend(list_copy(node->attrs), tg_attr_int("bfloat16", 1)),
						   node->ninputs, node->inputs, 1)[0];
}
