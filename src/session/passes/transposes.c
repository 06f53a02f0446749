/*
 * transposes.c
 *	  Gets rid of Transposes.
 *
 * One pass moves each Transpose past the ops that do not care in which order the axes are, until it
 * meets another and they merge or cancel. That keeps a network's images channels-last from its
 * first convolution to its last. A second pass folds what is left into products and views.
 */
#include "postgres.h"

#include "ops/elementwise/broadcast.h"
#include "session/passes/match.h"

/* Every plan has its own copy of a constant that is transposed here. */
#define MAX_CONSTANT_ELEMENTS 65536

static bool
is_identity(const int64 *perm, int rank)
{
	for (int axis = 0; axis < rank; axis++)
		if (perm[axis] != axis)
			return false;
	return true;
}

/* Whether transposing a tensor of this shape leaves its elements in their order. */
static bool
moves_nothing(const TgType *type, const int64 *perm)
{
	int64 previous = -1;

	for (int axis = 0; axis < type->rank; axis++)
	{
		if (type->dims[perm[axis]] == 1)
			continue;
		if (perm[axis] < previous)
			return false;
		previous = perm[axis];
	}
	return true;
}

/* Merges with a Transpose that the value comes from. */
static TgValue *
emit_transpose(TgBuilder *builder, TgValue *value, const int64 *perm)
{
	int rank = value->known.type.rank;
	int64 inner[TG_MAX_RANK];
	int64 merged[TG_MAX_RANK];

	if (tg_match_transpose(value, inner))
	{
		for (int axis = 0; axis < rank; axis++)
			merged[axis] = inner[perm[axis]];
		value = value->producer->inputs[0];
		perm = merged;
	}
	if (is_identity(perm, rank))
		return value;
	return tg_emit_with(builder, "Transpose", list_make1(tg_attr_ints("perm", rank, perm)), value);
}

/* The type with leading axes of length 1, as broadcasting sees it. */
static TgType
widened(const TgType *type, int rank)
{
	TgType wide = TG_SCALAR_TYPE(type->dtype);

	while (wide.rank < rank - type->rank)
		tg_type_append(&wide, 1);
	tg_type_extend(&wide, type, 0, type->rank);
	return wide;
}

/* A Transpose that is being moved past a node. */
typedef struct Move
{
	int rank;
	int64 perm[TG_MAX_RANK];
	int64 inverse[TG_MAX_RANK];
} Move;

static bool
begin_move(const TgValue *value, Move *move)
{
	if (!tg_match_transpose(value, move->perm))
		return false;
	move->rank = value->known.type.rank;
	for (int axis = 0; axis < move->rank; axis++)
		move->inverse[move->perm[axis]] = axis;
	return true;
}

/* Whether another input can be had in the order before the Transpose at no cost in a run. */
static bool
can_undo(const Move *move, const TgValue *value)
{
	TgType wide = widened(&value->known.type, move->rank);
	int64 perm[TG_MAX_RANK];

	if (tg_value_is_constant(value) && tg_type_count(&wide) <= MAX_CONSTANT_ELEMENTS)
		return true;
	return moves_nothing(&wide, move->inverse) ||
		   (value->known.type.rank == move->rank && tg_match_transpose(value, perm) &&
			memcmp(perm, move->perm, sizeof(int64) * move->rank) == 0);
}

static TgValue *
undo(TgBuilder *builder, const Move *move, TgValue *value)
{
	const TgType *type = &value->known.type;

	if (tg_type_count(type) == 1 && type->rank < move->rank)
		return value;
	if (type->rank < move->rank)
		value = tg_emit_reshape(builder, value, widened(type, move->rank));
	return emit_transpose(builder, value, move->inverse);
}

/*
 * Emits the node ahead of the Transpose. Its first ndata inputs are laid out like the output, and
 * its axes replace the input at axes_input unless that is 0.
 */
static TgValue *
move_past(TgBuilder *builder, const Move *move, const TgNode *node, List *attrs, int ndata,
		  int axes_input, TgValue *axes)
{
	int ninputs = Max(node->ninputs, axes_input + 1);
	TgValue **inputs;

	for (int i = 0; i < ndata; i++)
		if (!can_undo(move, node->inputs[i]))
			return NULL;
	inputs = palloc(sizeof(TgValue *) * ninputs);
	for (int i = 0; i < ninputs; i++)
		inputs[i] = i < ndata ? undo(builder, move, node->inputs[i]) : tg_input(node, i);
	if (axes_input > 0)
		inputs[axes_input] = axes;
	return emit_transpose(
		builder, tg_builder_node(builder, node->op_type, attrs, ninputs, inputs, 1)[0], move->perm);
}

/*
 * Where the axes that an input lists were before the Transpose. Left out, it lists the first few.
 */
static TgValue *
emit_moved_axes(TgBuilder *builder, const Move *move, const TgNode *node, int input, int64 few)
{
	int64 count;
	const int64 *axes = tg_input_ints(node, input, &count);
	int64 moved[TG_MAX_RANK];

	if (count == 0)
	{
		axes = NULL;
		count = few;
	}
	for (int i = 0; i < count; i++)
		moved[i] = move->perm[axes ? tg_expect_axis(node, axes[i], move->rank) : i];
	return tg_builder_ints(builder, count, moved);
}

static TgValue *
move_past_elementwise(TgBuilder *builder, const TgNode *node)
{
	Move move;

	for (int i = 0; i < node->ninputs; i++)
		if (tg_shape_equal(tg_input_type(node, i), &node->outputs[0]->known.type) &&
			begin_move(node->inputs[i], &move))
			return move_past(builder, &move, node, node->attrs, node->ninputs, 0, NULL);
	return NULL;
}

static TgValue *
move_past_reduction(TgBuilder *builder, const Move *move, const TgNode *node)
{
	const TgType *type = &node->outputs[0]->known.type;
	TgValue *result;

	if (tg_type_count(type) == tg_type_count(tg_input_type(node, 0)))
		return NULL;
	result = move_past(builder, move, node, NIL, 1, 1,
					   emit_moved_axes(builder, move, node, 1, move->rank));
	return type->rank == move->rank ? result : tg_emit_reshape(builder, result, *type);
}

TgValue *
tg_pass_move_transposes(TgBuilder *builder, const TgNode *node)
{
	bool concatenates = tg_node_is(node, "Concat");
	int first = 0;
	Move move;

	if (node->op->run == tg_broadcast_run)
		return move_past_elementwise(builder, node);
	while (concatenates && first < node->ninputs - 1 &&
		   !tg_producer(node->inputs[first], "Transpose"))
		first++;
	if (node->ninputs == 0 || !begin_move(node->inputs[first], &move) || move.rank < 2 ||
		tg_type_count(tg_input_type(node, first)) == 0)
		return NULL;

	if (tg_match_transpose(node->outputs[0], move.perm))
		return emit_transpose(builder, node->inputs[0], move.perm);
	if (concatenates || tg_node_is(node, "Interpolate") ||
		(tg_node_is(node, "Gather") && tg_input_type(node, 1)->rank == 1))
	{
		int axis = tg_expect_axis(node, tg_node_int(node, "axis", 0), move.rank);

		return move_past(builder, &move, node, list_make1(tg_attr_int("axis", move.perm[axis])),
						 concatenates ? node->ninputs : 1, 0, NULL);
	}
	if (tg_node_is(node, "Slice"))
	{
		int64 few = tg_type_count(tg_input_type(node, 1));

		return move_past(builder, &move, node, node->attrs, 1, 3,
						 emit_moved_axes(builder, &move, node, 3, few));
	}
	if (tg_node_is(node, "ReduceSum") || tg_node_is(node, "ReduceMean") ||
		tg_node_is(node, "ReduceMax") || tg_node_is(node, "ReduceMin"))
		return move_past_reduction(builder, &move, node);
	return NULL;
}

/* Whether the value is another with its last two axes swapped. */
static bool
is_transposed_matrix(const TgValue *value)
{
	int rank = value->known.type.rank;
	int64 perm[TG_MAX_RANK];

	return rank >= 2 && tg_match_transpose(value, perm) && is_identity(perm, rank - 2) &&
		   perm[rank - 1] == rank - 2;
}

static TgValue *
fold_into_product(TgBuilder *builder, const TgNode *node)
{
	static const char *const names[] = {"transA", "transB"};
	TgValue *inputs[] = {node->inputs[0], node->inputs[1]};
	List *attrs = NIL;

	if (node->ninputs > 2 || (!is_transposed_matrix(inputs[0]) && !is_transposed_matrix(inputs[1])))
		return NULL;
	for (int i = 0; i < 2; i++)
	{
		bool folds = is_transposed_matrix(inputs[i]);

		if (folds)
			inputs[i] = inputs[i]->producer->inputs[0];
		if (folds != (tg_node_int(node, names[i], 0) != 0))
			attrs = lappend(attrs, tg_attr_int(names[i], 1));
	}
	return tg_emit_with(builder, "Dense", attrs, inputs[0], inputs[1]);
}

TgValue *
tg_pass_fold_transposes(TgBuilder *builder, const TgNode *node)
{
	int64 perm[TG_MAX_RANK];

	if (tg_match_transpose(node->outputs[0], perm) && moves_nothing(tg_input_type(node, 0), perm))
		return tg_emit_reshape(builder, node->inputs[0], node->outputs[0]->known.type);
	return tg_node_is(node, "Dense") ? fold_into_product(builder, node) : NULL;
}
