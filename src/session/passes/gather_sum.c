/*
 * gather_sum.c
 *	  Fuses a look-up of rows in a constant table with their sum.
 */
#include "postgres.h"

#include "session/passes/match.h"

TgValue *
tg_pass_gather_sum(TgBuilder *builder, const TgNode *node)
{
	const TgNode *gather =
		tg_node_is(node, "ReduceSum") ? tg_sole_producer(node->inputs[0], "Gather") : NULL;
	const TgType *table;
	const int64 *axes;
	int64 count;
	int rank;

	if (gather == NULL || !tg_value_is_constant(gather->inputs[0]) || !tg_inputs_known(node, 1))
		return NULL;
	table = &gather->inputs[0]->known.type;
	rank = gather->inputs[1]->known.type.rank;
	axes = tg_input_ints(node, 1, &count);
	if (!tg_dtype_is_float(table->dtype) || table->rank != 2 || table->dims[1] == 0 || rank == 0 ||
		tg_node_int(gather, "axis", 0) != 0 || count != 1 ||
		(axes[0] != rank - 1 && axes[0] != -2) || tg_node_int(node, "keepdims", 1) != 0)
		return NULL;
	return tg_emit(builder, "GatherSum", gather->inputs[0], gather->inputs[1]);
}
