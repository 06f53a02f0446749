/*
 * backward.c
 *	  The reverse walk over a graph's nodes, which calls each op's gradient rule.
 *
 * A composite op needs no rule: its expansion is differentiated instead. But an expansion holds
 * only for the lengths that it was made for, and may have internal ops. So in a graph that will be
 * stored the node is wrapped in the op Gradient, which does the same walk when the graph is
 * compiled.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/call.h"
#include "ops/gradient.h"
#include "train/backward.h"

/* What is known of each value that was there when the walk began, by id less first_id. */
typedef struct Walk
{
	TgBuilder *builder;
	bool lengths_known;
	int first_id;
	const List *wrt; /* those from before first_id follow the others in the arrays */
	int nvalues;	 /* from first_id on */
	bool *varies;	 /* it is a float that depends on one of wrt */
	TgValue **gradients;
} Walk;

/* Where the walk keeps a value's facts; -1 for an older value that it has no interest in. */
static int
slot_of(const Walk *walk, const TgValue *value)
{
	if (value == NULL)
		return -1;
	if (value->id >= walk->first_id)
		return value->id - walk->first_id;
	for (int i = 0; i < list_length(walk->wrt); i++)
		if (list_nth(walk->wrt, i) == value)
			return walk->nvalues + i;
	return -1;
}

static bool
varies(const Walk *walk, const TgValue *value)
{
	return slot_of(walk, value) >= 0 && walk->varies[slot_of(walk, value)];
}

/* Undoes broadcasting, so that no rule has to. */
static TgValue *
sum_to_shape(TgBuilder *builder, TgValue *gradient, const TgType *shape)
{
	int extra = gradient->known.type.rank - shape->rank;
	int64 axes[TG_MAX_RANK];
	int count = 0;

	if (extra < 0)
		return tg_emit_reshape(builder, gradient, *shape);
	for (int axis = 0; axis < extra; axis++)
		axes[axis] = axis;
	if (extra > 0)
		gradient = tg_emit_with(builder, "ReduceSum", list_make1(tg_attr_int("keepdims", 0)),
								gradient, tg_builder_ints(builder, extra, axes));
	for (int axis = 0; axis < shape->rank; axis++)
		if (shape->dims[axis] != gradient->known.type.dims[axis])
			axes[count++] = axis;
	return count > 0
			   ? tg_emit(builder, "ReduceSum", gradient, tg_builder_ints(builder, count, axes))
			   : gradient;
}

/* The same with axes that are computed from the shapes, when the graph is compiled. */
static TgValue *
sum_to_later_shape(TgBuilder *builder, TgValue *gradient, TgValue *value)
{
	TgValue *one = TG_INTS(builder, 1);
	TgValue *shape = tg_emit(builder, "Shape", value);
	TgValue *rank = tg_emit(builder, "Shape", tg_emit(builder, "Shape", gradient));
	TgValue *extra = tg_emit(builder, "Sub", rank, tg_emit(builder, "Shape", shape));
	TgValue *aligned = tg_emit_with(builder, "Concat", list_make1(tg_attr_int("axis", 0)),
									tg_emit(builder, "Expand", one, extra), shape);
	TgValue *axes = tg_emit(builder, "NonZero", tg_emit(builder, "Equal", aligned, one));

	gradient =
		tg_emit_with(builder, "ReduceSum", list_make1(tg_attr_int("noop_with_empty_axes", 1)),
					 gradient, tg_emit(builder, "Squeeze", axes, TG_INTS(builder, 0)));
	return tg_emit_with(builder, "Reshape", list_make1(tg_attr_int("allowzero", 1)), gradient,
						shape);
}

/* Stand-ins cannot tell: a length may be 1 with them and not later, or the other way round. */
static bool
may_broadcast_later(const Walk *walk, const TgNode *node, const TgValue *input)
{
	for (int i = 0; !walk->lengths_known && i < node->ninputs; i++)
		if (node->inputs[i] != NULL && node->inputs[i] != input &&
			node->inputs[i]->known.type.rank > 0)
			return true;
	return false;
}

static void
accumulate(Walk *walk, const TgValue *value, TgValue *gradient)
{
	TgValue **sum;

	if (gradient == NULL || !varies(walk, value))
		return;
	sum = &walk->gradients[slot_of(walk, value)];
	gradient = sum_to_shape(walk->builder, gradient, &value->known.type);
	*sum = *sum ? tg_emit(walk->builder, "Add", *sum, gradient) : gradient;
}

TgValue *
tg_emit_filled(TgBuilder *builder, TgValue *like, double number)
{
	return tg_emit(builder, "Expand", tg_builder_scalar(builder, like->known.type.dtype, number),
				   tg_emit(builder, "Shape", like));
}

static TgValue **walk_back(TgBuilder *builder, int first_node, int first_id, int nseeds,
						   TgValue *const *of, TgValue *const *seeds, const List *wrt,
						   bool lengths_known);

static TG_NORETURN void
no_gradient(const TgNode *node, const char *reason)
{
	tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED, "the op has no gradient%s", reason);
}

static List *
wanted_inputs(const TgGradient *gradient)
{
	List *inputs = NIL;

	for (int i = 0; i < gradient->node->ninputs; i++)
		if (gradient->wanted[i])
			inputs = lappend(inputs, gradient->node->inputs[i]);
	return inputs;
}

static void
differentiate_expansion(TgGradient *gradient)
{
	TgBuilder *builder = gradient->builder;
	const TgNode *node = gradient->node;
	int first_node = list_length(builder->graph->nodes);
	int first_id = list_length(builder->graph->values);
	TgValue **outputs = palloc0(sizeof(TgValue *) * node->noutputs);
	List *wrt = wanted_inputs(gradient);
	void **elements = palloc(sizeof(void *) * node->ninputs);
	TgValue **results;

	/* An expansion that saw a parameter's elements might compute with them, and lose the trail. */
	for (int i = 0; i < node->ninputs; i++)
		if (gradient->wanted[i])
		{
			elements[i] = node->inputs[i]->known.data;
			node->inputs[i]->known.data = NULL;
		}
	if (!gradient->equivalent(builder, node, outputs))
		no_gradient(node, " with these inputs and attributes");
	for (int i = node->ninputs - 1; i >= 0; i--)
		if (gradient->wanted[i])
			node->inputs[i]->known.data = elements[i];

	results = walk_back(builder, first_node, first_id, node->noutputs, outputs,
						gradient->of_outputs, wrt, true);
	for (int i = 0; i < node->ninputs; i++)
		if (gradient->wanted[i])
			gradient->of_inputs[i] = *results++;
}

/*
 * Wraps the node in a Gradient. That takes the node's inputs and then its outputs' gradients, and
 * its body, which has the same inputs, gives each output with its gradient.
 */
static void
defer(TgGradient *gradient)
{
	const TgNode *node = gradient->node;
	TgBuilder *body = tg_builder_create();
	TgValue **inner = palloc0(sizeof(TgValue *) * node->ninputs);
	TgValue **outer = palloc(sizeof(TgValue *) * ((size_t) node->ninputs + node->noutputs));
	int64 *wrt = palloc(sizeof(int64) * node->ninputs);
	TgValue **results;
	int nouter = 0;
	int nwrt = 0;

	for (int i = 0; i < node->ninputs; i++)
	{
		if (node->inputs[i] == NULL)
			continue;
		if (gradient->wanted[i])
			wrt[nwrt++] = nouter;
		inner[i] = tg_builder_input(
			body, NULL, &(TgDeclared){{node->inputs[i]->known.type.dtype, TG_UNKNOWN_RANK}});
		outer[nouter++] = node->inputs[i];
	}
	results = tg_builder_copy_node(body, node, inner);
	for (int i = 0; i < node->noutputs; i++)
	{
		if (gradient->of_outputs[i] == NULL)
			continue;
		tg_builder_output(body, results[i], NULL);
		outer[nouter++] = gradient->of_outputs[i];
	}
	tg_graph_name_values(body->graph);

	results = tg_builder_node(
		gradient->builder, "Gradient",
		list_make2(tg_attr_graph("body", body->graph), tg_attr_ints("wrt", nwrt, wrt)), nouter,
		outer, nwrt);
	for (int i = 0; i < node->ninputs; i++)
		if (gradient->wanted[i])
			gradient->of_inputs[i] = *results++;
}

static void
step_back(Walk *walk, const TgNode *node)
{
	bool *wanted = palloc(node->ninputs);
	TgGradient gradient = {
		.builder = walk->builder,
		.node = node,
		.of_outputs = palloc(sizeof(TgValue *) * node->noutputs),
		.wanted = wanted,
		.lengths_known = walk->lengths_known,
		.of_inputs = palloc0(sizeof(TgValue *) * node->ninputs),
	};
	bool reached = false;
	bool needed = false;

	for (int i = 0; i < node->noutputs; i++)
		reached |=
			(gradient.of_outputs[i] = walk->gradients[slot_of(walk, node->outputs[i])]) != NULL;
	for (int i = 0; i < node->ninputs; i++)
		needed |= wanted[i] = varies(walk, node->inputs[i]);
	if (!reached || !needed)
		return;

	if (node->op->gradient != NULL)
		node->op->gradient(&gradient);
	else if ((gradient.equivalent = node->op->expand) == NULL)
		no_gradient(node, "");
	if (gradient.equivalent != NULL && walk->builder->transient)
		differentiate_expansion(&gradient);
	else if (gradient.equivalent != NULL || gradient.deferred)
		defer(&gradient);
	for (int i = 0; i < node->ninputs; i++)
	{
		TgValue *input = node->inputs[i];
		TgValue *share = gradient.of_inputs[i];

		if (wanted[i] && share != NULL && share->known.type.rank >= input->known.type.rank &&
			gradient.equivalent == NULL && !gradient.deferred &&
			may_broadcast_later(walk, node, input))
			share = sum_to_later_shape(walk->builder, share, input);
		accumulate(walk, input, share);
	}
}

static void
trace_forward(Walk *walk, const TgNode *node)
{
	bool any = false;

	for (int i = 0; i < node->ninputs; i++)
		any |= varies(walk, node->inputs[i]);
	for (int i = 0; any && !(node->op->flags & TG_OP_TYPES_ONLY) && i < node->noutputs; i++)
	{
		if (!tg_value_is_typed(node->outputs[i]))
			no_gradient(node, " where shapes depend on the data");
		walk->varies[slot_of(walk, node->outputs[i])] |=
			tg_dtype_is_float(node->outputs[i]->known.type.dtype);
	}
}

/* Walks the nodes from first_node on. A value that is in wrt twice gets its gradient once. */
static TgValue **
walk_back(TgBuilder *builder, int first_node, int first_id, int nseeds, TgValue *const *of,
		  TgValue *const *seeds, const List *wrt, bool lengths_known)
{
	int nvalues = list_length(builder->graph->values) - first_id;
	size_t nslots = (size_t) nvalues + list_length(wrt);
	Walk walk = {builder,
				 lengths_known,
				 first_id,
				 wrt,
				 nvalues,
				 palloc0(nslots),
				 palloc0(sizeof(TgValue *) * nslots)};
	int end = list_length(builder->graph->nodes);
	TgValue **results = palloc(sizeof(TgValue *) * list_length(wrt));
	ListCell *cell;

	check_stack_depth();
	foreach(cell, wrt)
		walk.varies[slot_of(&walk, lfirst(cell))] = true;
	for (int n = first_node; n < end; n++)
		trace_forward(&walk, list_nth(builder->graph->nodes, n));
	for (int i = 0; i < nseeds; i++)
		accumulate(&walk, of[i], seeds[i]);
	for (int n = end - 1; n >= first_node; n--)
		step_back(&walk, list_nth(builder->graph->nodes, n));

	foreach(cell, wrt)
	{
		TgValue **gradient = &walk.gradients[slot_of(&walk, lfirst(cell))];

		results[foreach_current_index(cell)] = *gradient;
		*gradient = NULL;
	}
	return results;
}

TgValue **
tg_backward(TgBuilder *builder, TgValue *of, const List *wrt, bool lengths_known)
{
	TgValue *seed;

	if (!tg_value_is_typed(of))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot differentiate a value whose shape depends on the data"));
	seed = tg_emit_filled(builder, of, 1);
	return walk_back(builder, 0, 0, 1, &of, &seed, wrt, lengths_known);
}

/* The walk needs composite nodes kept whole, so it is done in a graph of its own. */
static bool
expand_gradient(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgGraph *body = tg_node_graph(node, "body");
	int nforward = list_length(body->inputs);
	int nseeds = list_length(body->outputs);
	TgBuilder *scratch = tg_builder_create();
	TgValue **inputs = palloc(sizeof(TgValue *) * node->ninputs);
	TgValue **of;
	TgValue **results;
	List *wrt = NIL;
	int64 nwrt;
	const int64 *places = tg_node_ints(node, "wrt", &nwrt);

	scratch->transient = true;
	if (nforward + nseeds != node->ninputs || nwrt != node->noutputs)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "its inputs and outputs do not match its body");
	for (int i = 0; i < node->ninputs; i++)
	{
		inputs[i] = tg_builder_input(scratch, NULL, &(TgDeclared){node->inputs[i]->known.type});
		inputs[i]->known = node->inputs[i]->known;
	}
	of = tg_builder_inline(scratch, body, inputs);
	for (int i = 0; i < nseeds; i++)
		if (!tg_type_equal(&of[i]->known.type, &inputs[nforward + i]->known.type))
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "gradient %d does not fit its output", i + 1);
	for (int i = 0; i < nwrt; i++)
		wrt = lappend(wrt, inputs[tg_expect_axis(node, places[i], nforward)]);

	results = walk_back(scratch, 0, 0, nseeds, of, inputs + nforward, wrt, true);
	for (int i = 0; i < nwrt; i++)
		tg_builder_output(
			scratch, results[i] ? results[i] : tg_emit_filled(scratch, list_nth(wrt, i), 0), NULL);
	memcpy(outputs, tg_builder_inline(builder, scratch->graph, node->inputs),
		   sizeof(TgValue *) * nwrt);
	return true;
}

static const TgOp gradient_ops[] = {
	{
		.name = "Gradient",
		.domain = TG_DOMAIN_OWN,
		.min_inputs = 2,
		.max_inputs = TG_VARIADIC,
		.max_outputs = TG_VARIADIC,
		.attributes = "body wrt",
		.expand = expand_gradient,
	},
};

TG_REGISTER_OPS(gradient_ops);
