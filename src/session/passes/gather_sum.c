/*
 * gather_sum.c
 *	  Fuses look-ups in constant tables with the sums that follow them.
 */
#include "postgres.h"

#include "session/passes/match.h"

/* The Gather of rows of a constant matrix that makes a value which nothing else uses, or NULL. */
static const TgNode *
match_look_up(const TgValue *value)
{
	const TgNode *gather = tg_sole_producer(value, "Gather");
	const TgValue *table = gather != NULL ? gather->inputs[0] : NULL;

	if (table == NULL || !tg_value_is_constant(table) || table->known.type.rank != 2 ||
		table->known.type.dims[1] == 0 || tg_node_int(gather, "axis", 0) != 0)
		return NULL;
	return gather;
}

/* Whether a node sums one axis away, given as its distance from the end. */
static bool
sums_axis(const TgNode *node, int from_end)
{
	const int64 *axes;
	int64 count;

	if (!tg_node_is(node, "ReduceSum") || !tg_inputs_known(node, 1) ||
		tg_node_int(node, "keepdims", 1) != 0)
		return false;
	axes = tg_input_ints(node, 1, &count);
	return count == 1 &&
		   (axes[0] == -from_end || axes[0] == node->inputs[0]->known.type.rank - from_end);
}

static TgValue *
fuse_sum(TgBuilder *builder, const TgNode *node)
{
	const TgNode *gather = match_look_up(node->inputs[0]);

	if (gather == NULL || !tg_dtype_is_float(node->outputs[0]->known.type.dtype))
		return NULL;
	return tg_emit(builder, "GatherSum", gather->inputs[0], gather->inputs[1]);
}

static bool
is_row_vector(const TgValue *value, TgDtype dtype)
{
	const TgType *type = &value->known.type;

	return type->dtype == dtype && type->rank == 2 && type->dims[0] == 1;
}

static bool
all_within(const TgTensor *indexes, int64 length)
{
	bool within = true;

	for (int64 i = 0, count = tg_type_count(&indexes->type); i < count; i++)
		within &=
			((const int32 *) indexes->data)[i] >= 0 && ((const int32 *) indexes->data)[i] < length;
	return within;
}

/* The pattern is the one that the LightGBM importer emits. */
static TgValue *
fuse_dot(TgBuilder *builder, const TgNode *node)
{
	const TgNode *product = tg_sole_producer(node->inputs[0], "Mul");
	const TgNode *weights = product != NULL ? match_look_up(product->inputs[1]) : NULL;
	const TgNode *picked = NULL;
	const TgNode *columns = NULL;

	if (weights != NULL)
		picked = tg_sole_producer(tg_behind_views(product->inputs[0]), "GatherElements");
	if (picked != NULL)
		columns = match_look_up(tg_behind_views(picked->inputs[1]));
	if (columns == NULL || columns->inputs[1] != weights->inputs[1] ||
		columns->inputs[1]->known.type.dtype != TG_INT32 ||
		!is_row_vector(picked->inputs[0], TG_FLOAT64) ||
		!is_row_vector(picked->inputs[1], TG_INT32) || tg_node_int(picked, "axis", 0) != 1 ||
		!tg_shape_equal(&columns->inputs[0]->known.type, &weights->inputs[0]->known.type) ||
		!tg_shape_equal(&product->inputs[0]->known.type, &product->inputs[1]->known.type) ||
		!all_within(&columns->inputs[0]->known, picked->inputs[0]->known.type.dims[1]))
		return NULL;
	return tg_emit(builder, "GatherDot", picked->inputs[0], columns->inputs[0], weights->inputs[0],
				   weights->inputs[1]);
}

TgValue *
tg_pass_gather_sum(TgBuilder *builder, const TgNode *node)
{
	if (sums_axis(node, 2))
		return fuse_sum(builder, node);
	return sums_axis(node, 1) ? fuse_dot(builder, node) : NULL;
}
