/*
 * compact.c
 *	  Copying a lowered graph out of the memory that it was made in.
 *
 * Lowering leaves several times as much behind as it keeps, and a text model has a plan for each
 * length, in every backend. Elements that lie in the session's graph or in its store stay borrowed.
 * All else is copied into the current memory context.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "session/plan.h"

static List *
add_tensor(List *extents, const TgTensor *tensor)
{
	TgExtent *extent;

	if (tensor->data == NULL)
		return extents;
	extent = palloc(sizeof(TgExtent));
	*extent = (TgExtent){tensor->data, tg_type_bytes(&tensor->type)};
	return lappend(extents, extent);
}

static int
compare_starts(const ListCell *a, const ListCell *b)
{
	uintptr_t first = (uintptr_t) ((const TgExtent *) lfirst(a))->start;
	uintptr_t second = (uintptr_t) ((const TgExtent *) lfirst(b))->start;

	return (first > second) - (first < second);
}

/* The memory that outlives the plan, in order of address. */
static List *
lasting_extents(const TgGraph *source, const TgStore *store)
{
	List *extents = tg_store_extents(store);
	ListCell *cell;
	ListCell *attr;

	foreach(cell, source->values)
		if (tg_value_is_constant(lfirst(cell)))
			extents = add_tensor(extents, &((TgValue *) lfirst(cell))->known);
	foreach(cell, source->nodes)
		foreach(attr, ((TgNode *) lfirst(cell))->attrs)
			if (((TgAttr *) lfirst(attr))->kind != TG_ATTR_GRAPH)
				extents = add_tensor(extents, &((TgAttr *) lfirst(attr))->value);
	list_sort(extents, compare_starts);
	return extents;
}

static bool
lasts(const List *extents, const void *data)
{
	int low = 0;
	int high = list_length(extents);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		const TgExtent *extent = list_nth(extents, middle);

		if ((uintptr_t) data < (uintptr_t) extent->start)
			high = middle;
		else if ((uintptr_t) data - (uintptr_t) extent->start < extent->size)
			return true;
		else
			low = middle + 1;
	}
	return false;
}

static void
keep_elements(TgTensor *tensor, const List *extents)
{
	TgTensor *copy;

	if (tensor->data == NULL || lasts(extents, tensor->data))
		return;
	copy = tg_tensor_copy(tensor);
	tensor->data = copy->data;
	pfree(copy);
}

static const char *
copy_name(const char *name)
{
	return name != NULL ? pstrdup(name) : NULL;
}

static void
copy_node(TgGraph *graph, const TgNode *original, TgValue *values, const List *extents)
{
	TgNode *node = palloc(sizeof(TgNode));
	ListCell *cell;

	*node = *original;
	node->name = copy_name(original->name);
	node->attrs = list_copy(original->attrs);
	foreach(cell, node->attrs)
	{
		TgAttr *attr = memcpy(palloc(sizeof(TgAttr)), lfirst(cell), sizeof(TgAttr));

		attr->name = copy_name(attr->name);
		keep_elements(&attr->value, extents);
		lfirst(cell) = attr;
	}
	node->inputs = palloc(sizeof(TgValue *) * (node->ninputs + node->noutputs));
	node->outputs = node->inputs + node->ninputs;
	for (int i = 0; i < node->ninputs; i++)
		node->inputs[i] = original->inputs[i] ? &values[original->inputs[i]->id] : NULL;
	for (int i = 0; i < node->noutputs; i++)
	{
		node->outputs[i] = &values[original->outputs[i]->id];
		node->outputs[i]->producer = node;
	}
	graph->nodes = lappend(graph->nodes, node);
}

static List *
map_values(const List *originals, TgValue *values)
{
	List *copies = list_copy(originals);
	ListCell *cell;

	foreach(cell, copies)
		lfirst(cell) = &values[((TgValue *) lfirst(cell))->id];
	return copies;
}

static bool
has_subgraphs(const TgGraph *graph)
{
	ListCell *cell;
	ListCell *attr;

	foreach(cell, graph->nodes)
		foreach(attr, ((TgNode *) lfirst(cell))->attrs)
			if (((TgAttr *) lfirst(attr))->kind == TG_ATTR_GRAPH)
				return true;
	return false;
}

TgGraph *
tg_plan_compact_graph(const TgGraph *lowered, const TgGraph *source, const TgStore *store)
{
	MemoryContext caller;
	TgGraph *graph;
	TgValue *values;
	List *extents;
	ListCell *cell;

	if (has_subgraphs(lowered))
		return NULL;
	caller = MemoryContextSwitchTo(lowered->context);
	extents = lasting_extents(source, store);
	MemoryContextSwitchTo(caller);

	graph = tg_graph_create();
	graph->properties = source->properties;
	graph->lowered = true;
	values = palloc(sizeof(TgValue) * list_length(lowered->values));
	foreach(cell, lowered->values)
	{
		TgValue *value = &values[foreach_current_index(cell)];

		CHECK_FOR_INTERRUPTS();
		*value = *(TgValue *) lfirst(cell);
		value->name = copy_name(value->name);
		value->producer = NULL;
		value->declared = NULL;
		keep_elements(&value->known, extents);
	}
	graph->values = map_values(lowered->values, values);
	graph->inputs = map_values(lowered->inputs, values);
	graph->outputs = map_values(lowered->outputs, values);
	foreach(cell, lowered->nodes)
		copy_node(graph, lfirst(cell), values, extents);
	return graph;
}
