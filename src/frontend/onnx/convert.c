/*
 * convert.c
 *	  Building a graph from an old one: functions are inlined, and each node is upgraded.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/onnx/convert.h"

/* What the nodes of a graph, and of the subgraphs in it, are read against. */
typedef struct Frame
{
	const TgOnnxModel *model;
	TgOpsets opsets;
	const List *arguments; /* within a function: its call's attributes, then its defaults */
} Frame;

static TgGraph *convert_subgraph(const Frame *frame, const TgGraph *old, const TgNode *owner);

static List *
convert_attributes(const Frame *frame, const TgNode *old)
{
	List *attrs = NIL;
	ListCell *cell;

	foreach(cell, old->attrs)
	{
		TgAttr *attr = lfirst(cell);

		if (attr->kind == TG_ATTR_GRAPH)
			attr = tg_attr_graph(attr->name, convert_subgraph(frame, attr->graph, old));
		else if (attr->kind == TG_ATTR_REFERENCE)
		{
			const TgString *name = attr->value.data;
			const TgAttr *argument =
				name->length ? tg_attr_find(frame->arguments, pnstrdup(name->bytes, name->length))
							 : NULL;
			const char *own_name = attr->name;

			if (argument == NULL)
				continue;
			if (argument->kind == TG_ATTR_GRAPH || argument->kind == TG_ATTR_REFERENCE)
				tg_node_error(old, ERRCODE_FEATURE_NOT_SUPPORTED,
							  "a function's attributes can only be plain values");
			attr = palloc(sizeof(TgAttr));
			*attr = *argument;
			attr->name = own_name;
		}
		attrs = lappend(attrs, attr);
	}
	return attrs;
}

static void convert_nodes(const Frame *frame, TgBuilder *builder, const TgGraph *old,
						  TgValue **map);

static TgValue **
create_map(const TgGraph *old)
{
	return palloc0(list_length(old->values) * sizeof(TgValue *));
}

static void
inline_call(const Frame *caller, TgBuilder *builder, const TgOnnxFunction *function,
			const TgNode *call, TgValue **outputs)
{
	Frame frame = {caller->model, function->opsets,
				   list_concat_copy(call->attrs, function->defaults)};
	const TgGraph *body = function->body;
	TgValue **map = create_map(body);

	if (call->ninputs > list_length(body->inputs) || call->noutputs > list_length(body->outputs))
		tg_node_error(call, ERRCODE_INVALID_PARAMETER_VALUE,
					  "the function has %d inputs and %d outputs, and is called with %d and %d",
					  list_length(body->inputs), list_length(body->outputs), call->ninputs,
					  call->noutputs);
	for (int i = 0; i < call->ninputs; i++)
		map[((TgValue *) list_nth(body->inputs, i))->id] = call->inputs[i];
	convert_nodes(&frame, builder, body, map);
	for (int i = 0; i < call->noutputs; i++)
		outputs[i] = map[((TgValue *) list_nth(body->outputs, i))->id];
	pfree(map);
}

/* Gives the value that stands for an old one its name. */
static TgValue *
adopt(TgBuilder *builder, TgValue *value, const TgValue *old)
{
	if (old->name == NULL)
		return value;
	if (value->name != NULL && strcmp(value->name, old->name) != 0)
		value = tg_emit(builder, "Identity", value);
	tg_graph_set_name(builder->graph, value, old->name);
	return value;
}

/* An input of a function that its call leaves out is left out within subgraphs too. */
static void
drop_omitted_captures(TgNode *node)
{
	int count = node->ninputs - node->ncaptures;

	for (int i = count; i < node->ninputs; i++)
		if (node->inputs[i] != NULL)
			node->inputs[count++] = node->inputs[i];
	node->ncaptures -= node->ninputs - count;
	node->ninputs = count;
}

static void
convert_node(const Frame *frame, TgBuilder *builder, const TgNode *old, TgValue **map)
{
	const TgOnnxFunction *function = tg_onnx_function_of(frame->model, old);
	TgValue **outputs = palloc0(old->noutputs * sizeof(TgValue *));
	TgNode node = *old;

	node.inputs = palloc(old->ninputs * sizeof(TgValue *));
	for (int i = 0; i < old->ninputs; i++)
		node.inputs[i] = old->inputs[i] ? map[old->inputs[i]->id] : NULL;
	node.attrs = convert_attributes(frame, &node);
	drop_omitted_captures(&node);
	builder->node_name = old->name;
	builder->node_device = old->device;
	if (function != NULL)
		inline_call(frame, builder, function, &node, outputs);
	else
		tg_onnx_upgrade(builder, &node,
						strcmp(old->domain, TG_DOMAIN_ML) == 0 ? frame->opsets.ml
															   : frame->opsets.onnx,
						outputs);
	for (int i = 0; i < old->noutputs; i++)
	{
		if (outputs[i] != NULL)
			map[old->outputs[i]->id] = adopt(builder, outputs[i], old->outputs[i]);
		else if (old->outputs[i]->uses > 0)
			tg_node_error(old, ERRCODE_FEATURE_NOT_SUPPORTED, "output %d is not supported", i + 1);
	}
	builder->node_name = builder->node_device = NULL;
}

/* map has the inputs, by old ids, and gets the rest. */
static void
convert_nodes(const Frame *frame, TgBuilder *builder, const TgGraph *old, TgValue **map)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, old->values)
	{
		const TgValue *value = lfirst(cell);

		if (!tg_value_is_constant(value))
			continue;
		map[value->id] = adopt(builder, tg_builder_constant(builder, &value->known), value);
		map[value->id]->trainable = value->trainable;
	}
	foreach(cell, old->nodes)
	{
		CHECK_FOR_INTERRUPTS();
		convert_node(frame, builder, lfirst(cell), map);
	}
}

/* Files get their outputs' types wrong, so those serve only where none can be worked out. */
static void
convert_outputs(TgBuilder *builder, const TgGraph *old, TgValue **map)
{
	ListCell *cell;

	foreach(cell, old->outputs)
	{
		const TgValue *output = lfirst(cell);
		TgValue *value = tg_builder_output(builder, map[output->id], NULL);

		if (value->declared == NULL && !tg_value_is_typed(value))
			value->declared = output->declared;
	}
}

/* A subgraph's inputs stay untyped until its node is compiled. */
static TgGraph *
convert_subgraph(const Frame *frame, const TgGraph *old, const TgNode *owner)
{
	TgBuilder *builder = tg_builder_create();
	TgValue **map = create_map(old);
	ListCell *cell;

	foreach(cell, old->inputs)
	{
		const TgValue *input = lfirst(cell);
		int from_end = list_length(old->inputs) - foreach_current_index(cell);

		if (from_end <= owner->ncaptures && owner->inputs[owner->ninputs - from_end] == NULL)
			continue;
		map[input->id] = tg_builder_input(builder, input->name, NULL);
		map[input->id]->declared = input->declared;
	}
	convert_nodes(frame, builder, old, map);
	foreach(cell, old->outputs)
		if (map[((TgValue *) lfirst(cell))->id] == NULL)
			tg_node_error(owner, ERRCODE_INVALID_PARAMETER_VALUE,
						  "its result is an input that the call of its function leaves out");
	convert_outputs(builder, old, map);
	return builder->graph;
}

void
tg_onnx_convert(const TgOnnxModel *model, TgBuilder *builder)
{
	Frame frame = {model, model->opsets, NIL};
	TgValue **map = create_map(model->graph);
	ListCell *cell;

	foreach(cell, model->graph->inputs)
	{
		const TgValue *input = lfirst(cell);

		if (input->declared->type.dtype == TG_UNTYPED)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("input \"%s\" is not a tensor of a supported element type",
					   tg_name_text(input->name)),
				errhint(
					"Sequences, maps, optional values, complex numbers and types of under 8 bits are not supported."));
		map[input->id] = tg_builder_input(builder, input->name, input->declared);
	}
	convert_nodes(&frame, builder, model->graph, map);
	convert_outputs(builder, model->graph, map);
}
