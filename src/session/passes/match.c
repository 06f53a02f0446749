/*
 * match.c
 *	  Questions that several passes ask of a graph.
 */
#include "postgres.h"

#include "session/passes/match.h"

TgValue *
tg_behind_views(TgValue *value)
{
	while (value->uses == 1 && tg_node_is_view(value->producer))
		value = value->producer->inputs[0];
	return value;
}

bool
tg_match_number(const TgValue *value, double *number)
{
	if (value == NULL || !tg_value_is_constant(value) ||
		!tg_dtype_is_float(value->known.type.dtype) || tg_type_count(&value->known.type) != 1)
		return false;
	*number = tg_tensor_get_double(&value->known, 0);
	return true;
}

bool
tg_is_number(const TgValue *value, double number)
{
	double found;

	return tg_match_number(value, &found) && tg_nearly(found, number);
}

TgValue *
tg_match_beside_number(const TgNode *node, double *number)
{
	for (int i = 0; node != NULL && node->ninputs == 2 && i < 2; i++)
		if (tg_match_number(node->inputs[i], number) &&
			tg_type_equal(tg_input_type(node, 1 - i), &node->outputs[0]->known.type))
			return node->inputs[1 - i];
	return NULL;
}

TgValue *
tg_match_scaled(const TgValue *value, double *factor)
{
	const TgNode *quotient = tg_producer(value, "Div");
	TgValue *dividend;

	if (quotient == NULL)
		return tg_match_beside_number(tg_producer(value, "Mul"), factor);
	dividend = tg_match_beside_number(quotient, factor);
	if (dividend != quotient->inputs[0])
		return NULL;
	*factor = 1 / *factor;
	return dividend;
}

bool
tg_match_transpose(const TgValue *value, int64 perm[TG_MAX_RANK])
{
	const TgNode *node = tg_producer(value, "Transpose");
	const int64 *given;
	int64 count;
	int rank;

	if (node == NULL)
		return false;
	rank = value->known.type.rank;
	given = tg_node_ints(node, "perm", &count);
	for (int axis = 0; axis < rank; axis++)
		perm[axis] = count > 0 ? tg_expect_axis(node, given[axis], rank) : rank - 1 - axis;
	return true;
}
