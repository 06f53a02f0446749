/*
 * movement.c
 *	  Gradients of the ops that move elements without changing them.
 */
#include "postgres.h"

#include "ops/call.h"
#include "ops/gradients/notation.h"

/* For an op that at most broadcasts its first input. */
void
tg_gradient_pass_on(TgGradient *gradient)
{
	SET_DX(0, DY);
}

void
tg_gradient_view(TgGradient *gradient)
{
	SET_DX(0, SHAPED_LIKE(DY, X(0)));
}

void
tg_gradient_transpose(TgGradient *gradient)
{
	int64 inverse[TG_MAX_RANK];
	int64 rank;
	const int64 *order = tg_node_ints(gradient->node, "perm", &rank);

	for (int axis = 0; axis < rank; axis++)
		inverse[tg_expect_axis(gradient->node, order[axis], (int) rank)] = axis;
	SET_DX(0, tg_emit_with(gradient->builder, "Transpose",
						   rank > 0 ? list_make1(tg_attr_ints("perm", rank, inverse)) : NIL, DY));
}

void
tg_gradient_concat(TgGradient *gradient)
{
	int count = gradient->node->ninputs;
	int64 axis = tg_node_int(gradient->node, "axis", 0);
	TgValue **lengths = palloc(sizeof(TgValue *) * count);
	TgValue *inputs[2] = {DY};

	for (int i = 0; i < count; i++)
		lengths[i] = OP("Gather", OP("Shape", X(i)), INTS(axis));
	inputs[1] = tg_builder_node(gradient->builder, "Concat", list_make1(tg_attr_int("axis", 0)),
								count, lengths, 1)[0];
	gradient->of_inputs = tg_builder_node(gradient->builder, "Split",
										  list_make1(tg_attr_int("axis", axis)), 2, inputs, count);
}

void
tg_gradient_split(TgGradient *gradient)
{
	const TgNode *node = gradient->node;
	TgValue **parts = palloc(sizeof(TgValue *) * node->noutputs);

	for (int i = 0; i < node->noutputs; i++)
		parts[i] = gradient->of_outputs[i] ? gradient->of_outputs[i] : ZEROS_LIKE(node->outputs[i]);
	SET_DX(0, tg_builder_node(gradient->builder, "Concat",
							  list_make1(tg_attr_int("axis", tg_node_int(node, "axis", 0))),
							  node->noutputs, parts, 1)[0]);
}

static TgValue *
emit_scatter_sum(const TgGradient *gradient, const char *op_type, TgValue *into, TgValue *places,
				 TgValue *values)
{
	return tg_emit_with(gradient->builder, op_type, list_make1(tg_attr_string("reduction", "add")),
						into, places, values);
}

/*
 * For any op that only copies elements of its first input: running it on the elements' numbers
 * tells where each came from. They count from 1, so that what it fills in is 0 and is left out.
 */
void
tg_gradient_rearrangement(TgGradient *gradient)
{
	const TgNode *node = gradient->node;
	TgValue **inputs = memcpy(palloc(sizeof(TgValue *) * node->ninputs), node->inputs,
							  sizeof(TgValue *) * node->ninputs);
	TgValue *one = tg_builder_scalar(gradient->builder, TG_INT64, 1);
	TgValue *end = ADD(OP("Size", X(0)), one);
	TgValue *sources;
	TgValue *sums;

	/* Pad's filler is the one other input of these ops that has the type of the elements. */
	for (int i = 1; i < node->ninputs; i++)
		if (inputs[i] != NULL && tg_dtype_is_float(TYPE_OF(inputs[i])->dtype))
			inputs[i] = NULL;
	inputs[0] = SHAPED_LIKE(OP("Range", one, end, one), X(0));
	sources =
		tg_builder_node(gradient->builder, node->op_type, node->attrs, node->ninputs, inputs, 1)[0];
	sums = emit_scatter_sum(gradient, "ScatterElements", OP("Expand", NUMBER(0), FLATTENED(end)),
							FLATTENED(sources), FLATTENED(DY));

	SET_DX(0, SHAPED_LIKE(OP("Slice", sums, INTS(1), INTS(PG_INT64_MAX)), X(0)));
	for (int i = 1; i < node->ninputs; i++)
		SET_DX(i, OP("Gather", sums, tg_builder_scalar(gradient->builder, TG_INT64, 0)));
}

/* Whole rows of a table, as an embedding looks them up, are added back as whole rows. */
void
tg_gradient_gather(TgGradient *gradient)
{
	const TgNode *node = gradient->node;

	if (tg_expect_axis(node, tg_node_int(node, "axis", 0), TYPE_OF(X(0))->rank) != 0)
		tg_gradient_rearrangement(gradient);
	else
		SET_DX(0,
			   emit_scatter_sum(
				   gradient, "ScatterND", ZEROS_LIKE(X(0)),
				   OP("Unsqueeze", tg_emit_cast(gradient->builder, X(1), TG_INT64), INTS(-1)), DY));
}

void
tg_gradient_scatter(TgGradient *gradient)
{
	const TgNode *node = gradient->node;
	const char *reduction = tg_node_string(node, "reduction", "none");
	bool adds = strcmp(reduction, "add") == 0;
	List *axis = tg_node_has(node, "axis") ? list_make1(tg_attr_find(node->attrs, "axis")) : NIL;

	if (!adds && strcmp(reduction, "none") != 0)
		tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
					  "the op has no gradient with the reduction \"%s\"", reduction);
	SET_DX(0,
		   adds ? DY
				: tg_emit_with(gradient->builder, node->op_type, axis, DY, X(1), ZEROS_LIKE(X(2))));
	SET_DX(2, tg_emit_with(gradient->builder,
						   strcmp(node->op_type, "ScatterND") == 0 ? "GatherND" : "GatherElements",
						   axis, DY, X(1)));
}

void
tg_gradient_top_k(TgGradient *gradient)
{
	const TgNode *node = gradient->node;
	TgValue *places = tg_builder_node(gradient->builder, node->op_type, node->attrs, node->ninputs,
									  node->inputs, 2)[1];

	SET_DX(0, OP_WITH("ScatterElements", "axis", tg_node_int(node, "axis", -1), ZEROS_LIKE(X(0)),
					  places, DY));
}
