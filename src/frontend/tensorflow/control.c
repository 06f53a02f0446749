/*
 * control.c
 *	  Rules for TensorFlow's branches and loops, and for the lists that its loops read and fill.
 *
 * Keras runs a recurrent layer as such a loop. Of a loop's arguments, those that come back
 * unchanged are captured, other tensors are states, and a list becomes two stacked outputs, its
 * items and their indexes, which are put in their places after the loop.
 */
#include "postgres.h"

#include "frontend/tensorflow/convert.h"

/* Rules need the values of axes and the like, so constants this small are copied into subgraphs. */
#define MAX_COPIED_BYTES 64

static bool
is_copied(const TgValue *value)
{
	return value->known.data != NULL && tg_value_is_constant(tg_import_origin(value)) &&
		   tg_type_bytes(&value->known.type) <= MAX_COPIED_BYTES &&
		   !tg_dtype_is_float(value->known.type.dtype);
}

/* An outer value as a subgraph sees it. If it has to be passed in, it is appended to *passed. */
static TgTfValue
capture(const TgTfNode *node, TgBuilder *inner, TgTfValue value, List **passed)
{
	TgValue *outer = value.tensor;

	if (value.kind == TG_TF_TABLE)
		return value;
	if (value.kind == TG_TF_LOOP_LIST)
		tg_tf_refuse(node, "a list that an outer loop fills is not supported");
	if (is_copied(outer))
		value.tensor = tg_builder_constant(inner, &outer->known);
	else
	{
		value.tensor = tg_builder_input(inner, NULL, NULL);
		value.tensor->known.type = outer->known.type;
		*passed = lappend(*passed, outer);
	}
	return value;
}

static TgValue *
as_tensor(const TgTfNode *node, TgTfValue value)
{
	if (value.kind != TG_TF_TENSOR)
		tg_tf_refuse(node, "a result that is not a tensor is not supported");
	return value.tensor;
}

/* TensorFlow takes any other tensor for true unless it is empty. */
static TgValue *
as_condition(const TgTfNode *node, TgBuilder *builder, TgValue *value)
{
	if (tg_value_is_typed(value) && value->known.type.rank != 0)
		tg_tf_refuse(node, "a condition that is not a scalar is not supported");
	return tg_emit_cast(builder, value, TG_BOOL);
}

/* The last ncaptures of the inputs are captured. */
static TgValue **
emit_control(const TgTfNode *node, const char *op_type, List *attrs, const List *inputs,
			 int ncaptures, int noutputs)
{
	TgValue **values = palloc(list_length(inputs) * sizeof(TgValue *));
	TgNode *like;
	ListCell *cell;

	foreach(cell, inputs)
		values[foreach_current_index(cell)] = lfirst(cell);
	like = tg_graph_add_node(tg_graph_create(), TG_DOMAIN_ONNX, op_type, attrs, list_length(inputs),
							 values, noutputs);
	like->name = node->name;
	like->ncaptures = ncaptures;
	return tg_builder_copy_node(node->builder, like, values);
}

static TgAttr *
convert_branch(const TgTfNode *node, const char *attribute, List **passed)
{
	TgBuilder *inner = tg_builder_create();
	TgTfValue *arguments = palloc(tg_tf_count(node) * sizeof(TgTfValue));
	const TgTfValue *results;
	int nresults;

	*passed = NIL;
	for (int i = 1; i < tg_tf_count(node); i++)
		arguments[i - 1] = capture(node, inner, node->in[i], passed);
	results = tg_tf_call(inner, node, attribute, arguments, tg_tf_count(node) - 1, &nresults);
	for (int i = 0; i < nresults; i++)
		tg_builder_output(inner, as_tensor(node, results[i]), NULL);
	tg_graph_prune(inner->graph);
	return tg_attr_graph(attribute, inner->graph);
}

static void
convert_if(TgTfNode *node)
{
	TgValue *condition = as_condition(node, node->builder, tg_tf_in(node, 0));
	List *passed;
	TgAttr *yes = convert_branch(node, "then_branch", &passed);
	TgAttr *no = convert_branch(node, "else_branch", &passed);
	int count = list_length(yes->graph->outputs);
	int ncaptures = list_length(passed);
	TgValue **results =
		emit_control(node, "If", list_make2(yes, no), lcons(condition, passed), ncaptures, count);

	for (int i = 0; i < count; i++)
		tg_tf_out(node, results[i]);
}

static bool
is_list(TgTfValue value)
{
	return value.kind == TG_TF_LIST || value.kind == TG_TF_EMPTY_LIST;
}

/* The list with a stack of items put at a vector of indexes. What was never put there is zeros. */
static TgTfValue
put_items(const TgTfNode *node, TgTfValue list, TgValue *indexes, TgValue *items)
{
	TgValue *stack = list.tensor;

	if (!is_list(list))
		tg_tf_refuse(node, "expected a list");
	if (list.kind == TG_TF_EMPTY_LIST)
		stack =
			EMIT("Expand", EMIT("CastLike", tg_builder_scalar(node->builder, TG_FLOAT32, 0), items),
				 CONCAT(list.tensor, LENGTHS(items, 1, TG_MAX_RANK)));
	return (TgTfValue){TG_TF_LIST,
					   EMIT("ScatterND", stack, EMIT("Unsqueeze", indexes, INTS(1)), items)};
}

typedef enum Role
{
	ROLE_CAPTURED,
	ROLE_STATE,
	ROLE_FILLED
} Role;

static Role *
find_roles(const TgTfNode *node)
{
	TgTfFrame *frame = tg_tf_frame_for(node, "body");
	Role *roles = palloc(tg_tf_count(node) * sizeof(Role));

	if (list_length(frame->body->results) != tg_tf_count(node))
		tg_tf_refuse(node, "its body has the wrong number of results");
	for (int i = 0; i < tg_tf_count(node); i++)
	{
		TgTfEdge source = tg_tf_source(frame, list_nth(frame->body->results, i));

		roles[i] = source.node == NULL && source.index == i ? ROLE_CAPTURED
				   : is_list(node->in[i])					? ROLE_FILLED
															: ROLE_STATE;
	}
	return roles;
}

static TgValue *
emit_condition(const TgTfNode *node, TgBuilder *builder, const TgTfValue *arguments)
{
	int nresults;
	const TgTfValue *results =
		tg_tf_call(builder, node, "cond", arguments, tg_tf_count(node), &nresults);

	if (nresults != 1)
		tg_tf_refuse(node, "its condition has %d results", nresults);
	return as_condition(node, builder, as_tensor(node, results[0]));
}

/* Adds the body's inputs, and appends what the Loop passes for them to *passed. */
static TgTfValue *
declare_body(const TgTfNode *node, TgBuilder *body, const Role *roles, List **passed, int *nstates)
{
	TgTfValue *arguments = palloc(tg_tf_count(node) * sizeof(TgTfValue));

	tg_builder_input(body, NULL, &(TgDeclared){TG_SCALAR_TYPE(TG_INT64)});
	tg_builder_input(body, NULL, &(TgDeclared){TG_SCALAR_TYPE(TG_BOOL)});
	for (int i = 0; i < tg_tf_count(node); i++)
		if (roles[i] == ROLE_STATE)
		{
			arguments[i] = (TgTfValue){TG_TF_TENSOR, tg_builder_input(body, NULL, NULL)};
			*passed = lappend(*passed, tg_tf_in(node, i));
		}
	*nstates = list_length(*passed);
	for (int i = 0; i < tg_tf_count(node); i++)
		if (roles[i] != ROLE_STATE)
			arguments[i] = roles[i] == ROLE_FILLED ? (TgTfValue){TG_TF_LOOP_LIST}
												   : capture(node, body, node->in[i], passed);
	return arguments;
}

static void
finish_body(const TgTfNode *node, TgBuilder *body, const Role *roles, const TgTfValue *results)
{
	tg_builder_output(body, emit_condition(node, body, results), NULL);
	for (int i = 0; i < tg_tf_count(node); i++)
		if (roles[i] == ROLE_STATE)
			tg_builder_output(body, as_tensor(node, results[i]), NULL);
	for (int i = 0; i < tg_tf_count(node); i++)
		if (roles[i] == ROLE_FILLED)
		{
			if (results[i].kind != TG_TF_LOOP_LIST || results[i].tensor == NULL)
				tg_tf_refuse(node, "a loop can only set one item of a list in each turn");
			tg_builder_output(body, results[i].extra, NULL);
			tg_builder_output(body, results[i].tensor, NULL);
		}
	tg_graph_prune(body->graph);
}

static TgValue *
last_turn(const TgTfNode *node, TgValue *stack)
{
	return EMIT("Slice", stack, INTS(-1), INTS(PG_INT64_MAX));
}

static void
convert_while(TgTfNode *node)
{
	const Role *roles = find_roles(node);
	TgBuilder *body = tg_builder_create();
	List *passed = NIL;
	int nstates;
	int count;
	const TgTfValue *arguments = declare_body(node, body, roles, &passed, &nstates);
	const TgTfValue *results = tg_tf_call(body, node, "body", arguments, tg_tf_count(node), &count);
	int ncaptures = list_length(passed) - nstates;
	TgValue **states;
	TgValue **stacks;

	finish_body(node, body, roles, results);
	states = emit_control(node, "Loop", list_make1(tg_attr_graph("body", body->graph)),
						  lcons(NULL, lcons(emit_condition(node, node->builder, node->in), passed)),
						  ncaptures, list_length(body->graph->outputs) - 1);
	stacks = states + nstates;
	for (int i = 0; i < count; i++)
	{
		if (roles[i] == ROLE_CAPTURED)
			tg_tf_give(node, node->in[i]);
		else if (roles[i] == ROLE_STATE)
			tg_tf_out(node, *states++);
		else
		{
			/* With the same index in every turn, only the last item counts. */
			if (tg_value_is_constant(results[i].extra))
				tg_tf_give(node, put_items(node, node->in[i], last_turn(node, stacks[0]),
										   last_turn(node, stacks[1])));
			else
				tg_tf_give(node, put_items(node, node->in[i], stacks[0], stacks[1]));
			stacks += 2;
		}
	}
}

static void
convert_list_reserve(TgTfNode *node)
{
	tg_tf_give(node, (TgTfValue){TG_TF_EMPTY_LIST, tg_tf_vector(node, 1)});
}

static void
convert_list_from_tensor(TgTfNode *node)
{
	tg_tf_give(node, (TgTfValue){TG_TF_LIST, tg_tf_in(node, 0)});
}

static void
convert_list_read(TgTfNode *node)
{
	TgTfValue list = tg_tf_input(node, 0);

	if (list.kind != TG_TF_LIST)
		tg_tf_refuse(node, "reading a list that is empty, or still being filled, is not supported");
	tg_tf_out(node, tg_tf_is(node, "TensorListStack")
						? list.tensor
						: EMIT("Gather", list.tensor, tg_tf_in(node, 1)));
}

static void
convert_list_set(TgTfNode *node)
{
	TgTfValue list = tg_tf_input(node, 0);

	if (list.kind == TG_TF_LOOP_LIST && list.tensor == NULL)
		tg_tf_give(node, (TgTfValue){TG_TF_LOOP_LIST, tg_tf_in(node, 2), tg_tf_ints(node, 1)});
	else
		tg_tf_give(node, put_items(node, list, tg_tf_vector(node, 1),
								   EMIT("Unsqueeze", tg_tf_in(node, 2), INTS(0))));
}

/* TensorFlow 1's branches. Models use them to tell training from inference, by a constant. */
static void
convert_switch(TgTfNode *node)
{
	const TgValue *condition = tg_tf_in(node, 1);
	bool taken = tg_tf_known_int(node, 1) != 0;

	if (!tg_value_is_constant(tg_import_origin(condition)))
		tg_tf_refuse(node, "input 2 must be a constant");
	tg_tf_give(node, taken ? (TgTfValue){TG_TF_DEAD} : node->in[0]);
	tg_tf_give(node, taken ? node->in[0] : (TgTfValue){TG_TF_DEAD});
}

static void
convert_merge(TgTfNode *node)
{
	TgTfValue live = {TG_TF_DEAD};

	for (int i = 0; i < tg_tf_count(node); i++)
	{
		if (node->in[i].kind == TG_TF_DEAD)
			continue;
		if (live.kind != TG_TF_DEAD)
			tg_tf_refuse(node, "it is not known which of its inputs is taken");
		live = node->in[i];
	}
	tg_tf_give(node, live);
}

const TgTfRule tg_tf_control_rules[] = {
	{"If StatelessIf", convert_if},
	{"While StatelessWhile", convert_while},
	{"TensorListReserve", convert_list_reserve},
	{"TensorListFromTensor", convert_list_from_tensor},
	{"TensorListGetItem TensorListStack", convert_list_read},
	{"TensorListSetItem", convert_list_set},
	{"Switch", convert_switch},
	{"Merge", convert_merge},
	{NULL},
};
