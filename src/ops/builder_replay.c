/*
 * builder_replay.c
 *	  Building from the nodes of another graph. Copying, verifying, inlining and compiling a graph
 *	  are all this one walk.
 */
#include "postgres.h"

#include "ops/builder_internal.h"

/* Checks a subgraph's nodes as far as they can be without the types of its inputs. */
static void
check_subgraphs(const TgNode *node)
{
	ListCell *cell;

	foreach(cell, node->attrs)
	{
		const TgAttr *attr = lfirst(cell);
		TgBuilder *builder;
		TgValue **map;
		ListCell *input;

		if (attr->kind != TG_ATTR_GRAPH)
			continue;
		builder = tg_builder_create();
		map = palloc0(sizeof(TgValue *) * list_length(attr->graph->values));
		foreach(input, attr->graph->inputs)
			map[((TgValue *) lfirst(input))->id] = tg_builder_input(builder, NULL, NULL);
		tg_builder_replay(builder, attr->graph, attr->graph->outputs, map, false);
	}
}

/* The compiler never searches by name, so it need not pay for the index. */
static void
copy_name(TgBuilder *builder, TgValue *value, const TgValue *original)
{
	if (builder->lowering)
		value->name = original->name;
	else if (original->name != NULL)
		tg_graph_set_name(builder->graph, value, original->name);
}

/* map, if given, has the outputs that are fed, which keep their names to themselves. */
static TgValue **
copy_node(TgBuilder *builder, const TgNode *original, TgValue *const *inputs, TgValue *const *map,
		  bool keep_names, bool stable)
{
	const char *outer_name = builder->node_name;
	TgNode *node;

	if (original->name != NULL || keep_names)
		builder->node_name = original->name;
	node = tg_builder_append(builder, original->op_type, original->attrs, original->ninputs, inputs,
							 original->ncaptures, original->noutputs);
	builder->node_name = outer_name;
	if (original->device != NULL)
		node->device = original->device;
	for (int i = 0; keep_names && i < node->noutputs; i++)
		if (map == NULL || map[original->outputs[i]->id] == NULL)
			copy_name(builder, node->outputs[i], original->outputs[i]);
	node->stable = stable && node->outputs[0]->name != NULL;
	if (!builder->lowering)
		check_subgraphs(node);
	return tg_builder_resolve(builder, node);
}

TgValue **
tg_builder_copy_node(TgBuilder *builder, const TgNode *node, TgValue *const *inputs)
{
	return copy_node(builder, node, inputs, NULL, true, false);
}

static TgValue *
mapped(TgValue *const *map, const TgValue *value)
{
	if (map[value->id] == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
				errmsg("missing feed for \"%s\"", value->name ? tg_name_text(value->name) : "?"));
	return map[value->id];
}

void
tg_builder_replay(TgBuilder *builder, const TgGraph *graph, const List *wanted, TgValue **map,
				  bool keep_names)
{
	/* Names stand for the same thing in every plan only if they are the session's own graph's. */
	bool may_be_stable = builder->lowering && keep_names;
	List *given = NIL;
	bool *needed;
	ListCell *cell;

	foreach(cell, graph->values)
		if (map[foreach_current_index(cell)] != NULL)
			given = lappend(given, lfirst(cell));
	needed = tg_graph_needed(graph, wanted ? wanted : graph->values, given);

	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);
		TgValue *copy;

		if (!needed[value->id] || map[value->id] != NULL || !tg_value_is_constant(value))
			continue;
		copy = map[value->id] = tg_builder_constant(builder, &value->known);
		copy->trainable = value->trainable;
		copy->stable = may_be_stable && value->name != NULL && (value->stable || !graph->lowered);
		if (keep_names)
			copy_name(builder, copy, value);
	}

	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		TgValue **inputs;
		TgValue **outputs;
		bool runs = false;

		for (int i = 0; i < node->noutputs; i++)
			runs |= needed[node->outputs[i]->id] && map[node->outputs[i]->id] == NULL;
		if (!runs)
			continue;
		inputs = palloc(sizeof(TgValue *) * node->ninputs);
		for (int i = 0; i < node->ninputs; i++)
			inputs[i] = node->inputs[i] ? mapped(map, node->inputs[i]) : NULL;
		outputs = copy_node(builder, node, inputs, map, keep_names,
							may_be_stable && (node->stable || !graph->lowered));
		for (int i = 0; i < node->noutputs; i++)
			if (map[node->outputs[i]->id] == NULL)
				map[node->outputs[i]->id] = outputs[i];
		pfree(inputs);
	}

	foreach(cell, wanted)
		mapped(map, lfirst(cell));
	list_free(given);
	pfree(needed);
}

TgValue **
tg_builder_inline(TgBuilder *builder, const TgGraph *graph, TgValue *const *inputs)
{
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(graph->values));
	TgValue **outputs = palloc(sizeof(TgValue *) * list_length(graph->outputs));
	ListCell *cell;

	foreach(cell, graph->inputs)
		map[((TgValue *) lfirst(cell))->id] = inputs[foreach_current_index(cell)];
	tg_builder_replay(builder, graph, graph->outputs, map, false);
	foreach(cell, graph->outputs)
		outputs[foreach_current_index(cell)] = map[((TgValue *) lfirst(cell))->id];
	pfree(map);
	return outputs;
}

void
tg_builder_copy_graph(TgBuilder *builder, const TgGraph *graph, TgValue **map)
{
	ListCell *cell;

	if (builder->graph->description == NULL)
		builder->graph->description = graph->description;
	builder->graph->properties = list_copy(graph->properties);
	foreach(cell, graph->inputs)
	{
		const TgValue *input = lfirst(cell);

		if (map[input->id] == NULL)
			map[input->id] = tg_builder_input(builder, input->name, input->declared);
	}
	tg_builder_replay(builder, graph, NIL, map, true);
	foreach(cell, graph->outputs)
	{
		const TgValue *output = lfirst(cell);
		TgValue *copy = tg_builder_output(builder, mapped(map, output), NULL);

		if (copy->declared == NULL && output->declared != NULL)
		{
			copy->declared = palloc(sizeof(TgDeclared));
			*copy->declared = *output->declared;
		}
	}
}

TgBuilder *
tg_builder_from(const TgGraph *graph, int64 stand_in)
{
	TgBuilder *builder = tg_builder_create();
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(graph->values));

	builder->stand_in = stand_in;
	tg_builder_copy_graph(builder, graph, map);
	pfree(map);
	return builder;
}

void
tg_builder_evaluate(const TgNode *node, const TgTensor *const *inputs, TgTensor *outputs)
{
	TgBuilder builder = {.graph = tg_graph_create(), .lowering = true};
	TgValue **constants = palloc(sizeof(TgValue *) * node->ninputs);
	TgValue **results;

	for (int i = 0; i < node->ninputs; i++)
		constants[i] = inputs[i] ? tg_builder_constant(&builder, inputs[i]) : NULL;
	results = copy_node(&builder, node, constants, NULL, false, false);
	for (int i = 0; i < node->noutputs; i++)
	{
		if (!tg_value_is_constant(results[i]))
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
						  "cannot be computed from these inputs");
		outputs[i] = results[i]->known;
	}
}
