/*
 * scan.c
 *	  The op Scan, as a Loop whose body gathers each sequence's next element.
 *
 * Scan's inputs are its states, its sequences and its captures. The Loop has the same states, and
 * captures the other two.
 */
#include "postgres.h"

#include "ops/call.h"
#include "session/control/subgraph.h"

/* An element of a list attribute that has one for each of count things, and defaults to zeros. */
static int64
setting(const TgNode *node, const char *attribute, int count, int index)
{
	int64 found;
	const int64 *values = tg_node_ints(node, attribute, &found);

	if (found != 0 && found != count)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected %d values in attribute \"%s\", found %lld", count, attribute,
					  (long long) found);
	return found ? values[index] : 0;
}

static TgValue *
emit_reverse(TgBuilder *builder, TgValue *value, int64 axis)
{
	TgValue *backwards = TG_INTS(builder, -1);

	return tg_emit(builder, "Slice", value, backwards, TG_INTS(builder, PG_INT64_MIN),
				   TG_INTS(builder, axis), backwards);
}

static TgGraph *
loop_body(const TgGraph *scan_body, int nstates, int nsequences, const int *axes)
{
	TgBuilder *builder = tg_builder_create();
	TgValue *number = tg_builder_input(builder, NULL, NULL);
	TgValue **inputs = palloc(sizeof(TgValue *) * list_length(scan_body->inputs));
	TgValue **outputs;

	tg_builder_output(builder, tg_builder_input(builder, NULL, NULL), NULL);
	for (int i = 0; i < list_length(scan_body->inputs); i++)
		inputs[i] = tg_builder_input(builder, NULL, NULL);
	for (int i = 0; i < nsequences; i++)
		inputs[nstates + i] =
			tg_emit_with(builder, "Gather", list_make1(tg_attr_int("axis", axes[i])),
						 inputs[nstates + i], number);
	outputs = tg_builder_inline(builder, scan_body, inputs);
	for (int i = 0; i < list_length(scan_body->outputs); i++)
		tg_builder_output(builder, outputs[i], NULL);
	return builder->graph;
}

/* The stack's rank is known only if the loop was unrolled, so the body's own output is asked. */
static TgValue *
move_first_axis(TgBuilder *builder, const TgNode *node, TgValue *stack, const TgValue *part,
				int64 to)
{
	int rank = stack->known.type.rank;
	int64 order[TG_MAX_RANK];

	if (!tg_value_is_typed(stack))
	{
		if (part->declared == NULL || part->declared->type.rank == TG_UNKNOWN_RANK)
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
						  "scan_output_axes needs the ranks of the body's outputs");
		rank = part->declared->type.rank + 1;
		tg_rank_check(rank);
	}
	to = tg_expect_axis(node, to, rank);
	for (int axis = 0; axis < rank; axis++)
		order[axis] = axis < to ? axis + 1 : axis == to ? 0 : axis;
	return tg_emit_with(builder, "Transpose", list_make1(tg_attr_ints("perm", rank, order)), stack);
}

static bool
expand_scan(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	int nexplicit = node->ninputs - node->ncaptures;
	int64 nsequences = tg_node_int(node, "num_scan_inputs", 0);
	int nstates;
	int *axes;
	int64 length = 0;
	const TgGraph *body = tg_subgraph_of(node, "body", nexplicit, node->noutputs);
	TgNode loop = *node;

	if (nsequences < 1 || nsequences > nexplicit || nexplicit - nsequences > node->noutputs)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "num_scan_inputs of %lld does not fit %d inputs and %d outputs",
					  (long long) nsequences, nexplicit, node->noutputs);
	if (tg_expand_distances(builder, node, body, outputs))
		return true;
	nstates = nexplicit - (int) nsequences;
	axes = palloc(sizeof(int) * nsequences);
	loop.op_type = "Loop";
	loop.ninputs = 2 + node->ninputs;
	loop.ncaptures = node->ninputs - nstates;
	loop.inputs = palloc0(sizeof(TgValue *) * loop.ninputs);
	memcpy(loop.inputs + 2, node->inputs, sizeof(TgValue *) * node->ninputs);

	for (int i = 0; i < nsequences; i++)
	{
		TgValue **sequence = &loop.inputs[2 + nstates + i];
		const TgType *type = &(*sequence)->known.type;

		axes[i] =
			tg_expect_axis(node, setting(node, "scan_input_axes", (int) nsequences, i), type->rank);
		if (i > 0 && type->dims[axes[i]] != length)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "shape mismatch: expected a sequence of length %lld, found %s",
						  (long long) length, tg_shape_text(type));
		length = type->dims[axes[i]];
		if (setting(node, "scan_input_directions", (int) nsequences, i) != 0)
			*sequence = emit_reverse(builder, *sequence, axes[i]);
	}
	loop.inputs[0] = tg_builder_scalar(builder, TG_INT64, (double) length);
	loop.attrs =
		list_make1(tg_attr_graph("body", loop_body(body, nstates, (int) nsequences, axes)));
	memcpy(outputs, tg_builder_copy_node(builder, &loop, loop.inputs),
		   sizeof(TgValue *) * node->noutputs);

	for (int i = nstates; i < node->noutputs; i++)
	{
		int64 axis = setting(node, "scan_output_axes", node->noutputs - nstates, i - nstates);

		if (setting(node, "scan_output_directions", node->noutputs - nstates, i - nstates) != 0)
			outputs[i] = emit_reverse(builder, outputs[i], 0);
		if (axis != 0)
			outputs[i] =
				move_first_axis(builder, node, outputs[i], list_nth(body->outputs, i), axis);
	}
	return true;
}

static const TgOp scan_ops[] = {
	{
		.name = "Scan",
		.min_inputs = 1,
		.max_inputs = TG_VARIADIC,
		.max_outputs = TG_VARIADIC,
		.attributes =
			"body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
		.expand = expand_scan,
	},
};

TG_REGISTER_OPS(scan_ops);
