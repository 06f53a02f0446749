/*
 * graph.c
 *	  Adding to a graph, and finding what its outputs need.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/graph.h"

TgGraph *
tg_graph_create(void)
{
	TgGraph *graph = palloc0(sizeof(TgGraph));

	graph->context = CurrentMemoryContext;
	return graph;
}

TgValue *
tg_graph_add_value(TgGraph *graph, const char *name)
{
	TgValue *value = palloc0(sizeof(TgValue));

	value->name = name;
	value->id = list_length(graph->values);
	graph->values = lappend(graph->values, value);
	return value;
}

TgNode *
tg_graph_add_node(TgGraph *graph, const char *domain, const char *op_type, List *attrs, int ninputs,
				  TgValue *const *inputs, int noutputs)
{
	TgNode *node = palloc0(sizeof(TgNode));

	if (list_length(graph->nodes) >= TG_MAX_NODES || noutputs > TG_MAX_NODES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a graph can have at most %d nodes", TG_MAX_NODES));
	node->domain = domain;
	node->op_type = op_type;
	node->attrs = attrs;
	node->ninputs = ninputs;
	node->noutputs = noutputs;
	node->inputs = palloc(sizeof(TgValue *) * ((size_t) ninputs + noutputs));
	node->outputs = node->inputs + ninputs;
	for (int i = 0; i < ninputs; i++)
		node->inputs[i] = inputs[i];
	for (int i = 0; i < noutputs; i++)
	{
		node->outputs[i] = tg_graph_add_value(graph, NULL);
		node->outputs[i]->producer = node;
	}
	graph->nodes = lappend(graph->nodes, node);
	return node;
}

static bool *
mark_values(const TgGraph *graph, const List *values)
{
	bool *marks = palloc0(list_length(graph->values));
	ListCell *cell;

	foreach(cell, values)
		marks[((TgValue *) lfirst(cell))->id] = true;
	return marks;
}

bool *
tg_graph_needed(const TgGraph *graph, const List *wanted, const List *given)
{
	bool *needed = mark_values(graph, wanted);
	bool *is_given = mark_values(graph, given);

	for (int n = list_length(graph->nodes) - 1; n >= 0; n--)
	{
		const TgNode *node = list_nth(graph->nodes, n);
		bool runs = false;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < node->noutputs; i++)
			runs |= needed[node->outputs[i]->id] && !is_given[node->outputs[i]->id];
		for (int i = 0; runs && i < node->ninputs; i++)
			if (node->inputs[i] != NULL)
				needed[node->inputs[i]->id] = true;
	}
	pfree(is_given);
	return needed;
}

void
tg_graph_prune(TgGraph *graph)
{
	bool *needed = tg_graph_needed(graph, graph->outputs, NIL);
	int nnodes = 0;
	int nvalues = 0;
	ListCell *cell;

	foreach(cell, graph->values)
		((TgValue *) lfirst(cell))->uses = 0;
	foreach(cell, graph->outputs)
		((TgValue *) lfirst(cell))->uses++;
	foreach(cell, graph->inputs)
		needed[((TgValue *) lfirst(cell))->id] = true;

	foreach(cell, graph->nodes)
	{
		TgNode *node = lfirst(cell);
		bool runs = false;

		for (int i = 0; i < node->noutputs; i++)
			runs |= needed[node->outputs[i]->id];
		if (!runs)
			continue;
		for (int i = 0; i < node->noutputs; i++)
			needed[node->outputs[i]->id] = true;
		for (int i = 0; i < node->ninputs; i++)
			if (node->inputs[i] != NULL)
				node->inputs[i]->uses++;
		lfirst(list_nth_cell(graph->nodes, nnodes++)) = node;
	}
	foreach(cell, graph->values)
	{
		TgValue *value = lfirst(cell);

		if (!needed[value->id])
			continue;
		value->id = nvalues;
		lfirst(list_nth_cell(graph->values, nvalues++)) = value;
	}
	graph->nodes = list_truncate(graph->nodes, nnodes);
	graph->values = list_truncate(graph->values, nvalues);
	graph->index = NULL;
	pfree(needed);
}

static TgProperty *
find_property(const TgGraph *graph, const char *key)
{
	ListCell *cell;

	foreach(cell, graph->properties)
	{
		TgProperty *property = lfirst(cell);

		if (strcmp(property->key, key) == 0)
			return property;
	}
	return NULL;
}

const char *
tg_graph_property(const TgGraph *graph, const char *key)
{
	const TgProperty *property = find_property(graph, key);

	return property ? property->value : NULL;
}

/* A property is replaced and never changed, because copies of a graph share them. */
void
tg_graph_set_property(TgGraph *graph, const char *key, const char *value)
{
	graph->properties = list_delete_ptr(graph->properties, find_property(graph, key));
	if (value != NULL)
	{
		TgProperty *property = palloc(sizeof(TgProperty));

		*property = (TgProperty){key, value};
		graph->properties = lappend(graph->properties, property);
	}
}
