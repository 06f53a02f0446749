/*
 * onnx_read.c
 *	  Reading ONNX's models, functions, graphs and nodes.
 *
 * A graph's values are all made before any input is looked up, because converters do not always
 * write nodes in order. Everything is allocated in the current memory context.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/onnx_proto.h"

#define MAX_VALUES (4 * TG_MAX_NODES)
#define MAX_ATTRIBUTES 256
#define MAX_SUBGRAPHS 2
#define MAX_PROPERTIES 10000

/* A graph that is being read. */
typedef struct Scope
{
	TgOnnxReader *reader;
	TgGraph *graph;
	struct Scope *outer;
	int depth;
	List *captured;	 /* this graph's values that stand for outer ones */
	List *subgraphs; /* the scopes in the node that is being read */
} Scope;

static Scope *read_graph(TgOnnxReader *reader, Scope *outer, TgWire message);

static void
check_limit(int64 count, int64 limit, const char *what)
{
	if (count > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("model has more than %lld %s", (long long) limit, what));
}

static void
count_values(TgOnnxReader *reader, int64 count)
{
	reader->values += count;
	check_limit(reader->values, MAX_VALUES, "values");
}

static Scope *
scope_create(TgOnnxReader *reader, Scope *outer)
{
	Scope *scope = palloc(sizeof(Scope));

	*scope = (Scope){reader, tg_graph_create(), outer, outer ? outer->depth + 1 : 0};
	check_limit(scope->depth, TG_MAX_NESTING, "levels of subgraphs");
	check_limit(++reader->nodes, TG_MAX_NODES + 1, "nodes and graphs");
	return scope;
}

static TgDeclared *
nothing_declared(void)
{
	TgDeclared *declared = palloc0(sizeof(TgDeclared));

	declared->type.rank = TG_UNKNOWN_RANK;
	return declared;
}

/* name may be NULL. */
static TgValue *
add_value(Scope *scope, const char *name)
{
	TgValue *value = tg_graph_add_value(scope->graph, NULL);

	count_values(scope->reader, 1);
	if (name != NULL)
		tg_graph_set_name(scope->graph, value, name);
	return value;
}

static void
add_input(TgGraph *graph, TgValue *value, TgDeclared *declared)
{
	value->declared = declared;
	graph->inputs = lappend(graph->inputs, value);
}

/* A name from further out is captured by every graph on the way. NULL if it is nowhere. */
static TgValue *
scope_find(Scope *scope, const char *name)
{
	TgValue *value = tg_graph_find(scope->graph, name);

	if (value != NULL || scope->outer == NULL || scope_find(scope->outer, name) == NULL)
		return value;
	value = add_value(scope, name);
	scope->captured = lappend(scope->captured, value);
	return value;
}

static TgValue *
resolve(Scope *scope, const TgWire *at, const char *name)
{
	TgValue *value = scope_find(scope, name);

	if (value == NULL)
		tg_wire_damaged(at, "value \"%s\" is used but not defined", tg_name_text(name));
	return value;
}

/* The scope's stand-in for the outer value of this name, if it has one. */
static TgValue *
find_captured(Scope *scope, const char *name)
{
	TgValue *value = tg_graph_find(scope->graph, name);

	if (list_length(scope->captured) > 0 && value != NULL &&
		value->id >= ((TgValue *) linitial(scope->captured))->id)
		return value;
	return NULL;
}

/* Passes whatever any of the node's subgraphs captured to all of them. */
static List *
close_subgraphs(Scope *scope)
{
	List *captures = NIL;
	ListCell *sub;
	ListCell *cell;

	foreach(sub, scope->subgraphs)
		foreach(cell, ((Scope *) lfirst(sub))->captured)
		{
			const char *name = ((TgValue *) lfirst(cell))->name;

			if (foreach_current_index(sub) == 0 || !find_captured(linitial(scope->subgraphs), name))
				captures = lappend(captures, tg_graph_find(scope->graph, name));
		}
	foreach(sub, scope->subgraphs)
		foreach(cell, captures)
		{
			Scope *inner = lfirst(sub);
			TgValue *value = find_captured(inner, ((TgValue *) lfirst(cell))->name);

			add_input(inner->graph, value ? value : add_value(inner, NULL), nothing_declared());
		}
	scope->subgraphs = NIL;
	return captures;
}

static TgDeclared *
read_declared(TgWire info)
{
	TgWire type = tg_wire_get_message(tg_wire_get_message(info, INFO_TYPE), TYPE_TENSOR);
	TgDeclared *declared = nothing_declared();
	TgField field;
	TgWire shape;

	declared->type.dtype = tg_onnx_dtype(tg_wire_get_int(type, TENSOR_TYPE_DTYPE));
	if (!tg_wire_find(type, TENSOR_TYPE_SHAPE, &field))
		return declared;
	shape = tg_field_message(&field);
	tg_rank_check(tg_wire_count(shape, SHAPE_DIM, TG_WIRE_BYTES));
	declared->type.rank = 0;
	while (tg_wire_seek(&shape, SHAPE_DIM, &field))
	{
		TgWire dim = tg_field_message(&field);
		int axis = declared->type.rank++;

		declared->type.dims[axis] = TG_UNKNOWN_DIM;
		if (tg_wire_find(dim, DIM_LENGTH, &field))
			declared->type.dims[axis] = Max(tg_field_int(&field), TG_UNKNOWN_DIM);
		else if (tg_wire_find(dim, DIM_NAME, &field) && tg_field_bytes(&field).length > 0)
			declared->dim_names[axis] = tg_field_name(&field);
	}
	return declared;
}

static TgGraph *
read_subgraph(Scope *scope, TgWire message)
{
	Scope *inner;

	check_limit(list_length(scope->subgraphs) + 1, MAX_SUBGRAPHS, "subgraphs in one node");
	inner = read_graph(scope->reader, scope, message);
	scope->subgraphs = lappend(scope->subgraphs, inner);
	return inner->graph;
}

static TgAttr *
read_attribute(Scope *scope, TgWire message)
{
	TgAttr *attr = tg_onnx_read_attribute(scope->reader, message);

	count_values(scope->reader, 1);
	if (attr != NULL && attr->kind == TG_ATTR_GRAPH)
		attr->graph = read_subgraph(scope, tg_wire_get_message(message, ATTR_GRAPH));
	return attr;
}

static List *
read_attributes(Scope *scope, TgWire message, uint32 number)
{
	List *attrs = NIL;
	TgField field;

	while (tg_wire_seek(&message, number, &field))
	{
		TgAttr *attr = read_attribute(scope, tg_field_message(&field));

		if (attr != NULL && tg_attr_find(attrs, attr->name) == NULL)
			attrs = lappend(attrs, attr);
		check_limit(list_length(attrs), MAX_ATTRIBUTES, "attributes in one node");
	}
	return attrs;
}

static const char *
read_domain(TgWire message, uint32 number)
{
	const char *domain = tg_wire_get_name(message, number);

	return strcmp(domain, "ai.onnx") == 0 ? TG_DOMAIN_ONNX : domain;
}

static const char *
read_op_name(TgWire message, uint32 name_field, uint32 overload_field)
{
	const char *name = tg_wire_get_name(message, name_field);
	const char *overload = tg_wire_get_name(message, overload_field);

	return overload[0] ? psprintf("%s:%s", name, overload) : name;
}

/* Adds a node with its outputs, but no inputs or attributes yet. */
static void
declare_node(Scope *scope, TgWire message)
{
	int64 noutputs = tg_wire_count(message, NODE_OUTPUT, TG_WIRE_BYTES);
	const char *name = tg_wire_get_name(message, NODE_NAME);
	TgField field;
	TgNode *node;

	check_limit(++scope->reader->nodes, TG_MAX_NODES + 1, "nodes and graphs");
	count_values(scope->reader, noutputs);
	node = tg_graph_add_node(scope->graph, read_domain(message, NODE_DOMAIN),
							 read_op_name(message, NODE_OP_TYPE, NODE_OVERLOAD), NIL, 0, NULL,
							 (int) noutputs);
	node->name = name[0] ? name : NULL;
	node->device = tg_onnx_find_pair(message, NODE_PROPERTY, PROPERTY_DEVICE);
	for (int i = 0; tg_wire_seek(&message, NODE_OUTPUT, &field); i++)
		if (tg_field_bytes(&field).length > 0)
			tg_graph_set_name(scope->graph, node->outputs[i], tg_field_name(&field));
}

static void
connect_node(Scope *scope, TgNode *node, TgWire message)
{
	int64 ninputs = tg_wire_count(message, NODE_INPUT, TG_WIRE_BYTES);
	List *captures;
	ListCell *cell;
	TgField field;

	check_limit(ninputs, MAX_VALUES, "inputs to one node");
	node->attrs = read_attributes(scope, message, NODE_ATTRIBUTE);
	captures = close_subgraphs(scope);
	node->ncaptures = list_length(captures);
	node->inputs = palloc((ninputs + node->ncaptures) * sizeof(TgValue *));
	while (tg_wire_seek(&message, NODE_INPUT, &field))
	{
		const char *name = tg_field_name(&field);

		node->inputs[node->ninputs++] = name[0] ? resolve(scope, &field.body, name) : NULL;
	}
	foreach(cell, captures)
		node->inputs[node->ninputs++] = lfirst(cell);
}

/* Puts each node after those that it reads from, keeping the order of a sorted graph. */
static void
sort_nodes(TgGraph *graph)
{
	/* For each node, under its first output's id: how many of its inputs have been visited. */
	int *progress = palloc0(list_length(graph->values) * sizeof(int));
	const int placed = -1;
	List *sorted = NIL;
	List *stack = NIL;
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		TgNode *root = lfirst(cell);

		if (root->noutputs > 0 && progress[root->outputs[0]->id] == 0)
			stack = lappend(stack, root);
		while (stack != NIL)
		{
			TgNode *node = llast(stack);
			int *visited = &progress[node->outputs[0]->id];
			TgValue *input;

			CHECK_FOR_INTERRUPTS();
			if (*visited == node->ninputs)
			{
				*visited = placed;
				sorted = lappend(sorted, node);
				stack = list_delete_last(stack);
				continue;
			}
			input = node->inputs[(*visited)++];
			if (input == NULL || input->producer == NULL ||
				progress[input->producer->outputs[0]->id] == placed)
				continue;
			if (progress[input->producer->outputs[0]->id] > 0)
				tg_node_error(node, ERRCODE_INVALID_BINARY_REPRESENTATION, "it is part of a cycle");
			stack = lappend(stack, input->producer);
		}
	}
	graph->nodes = sorted;
	pfree(progress);
}

static void
read_nodes(Scope *scope, TgWire message, uint32 number)
{
	TgWire wire = message;
	TgField field;

	while (tg_wire_seek(&wire, number, &field))
		declare_node(scope, tg_field_message(&field));
	for (int i = 0; tg_wire_seek(&message, number, &field); i++)
		connect_node(scope, list_nth(scope->graph->nodes, i), field.body);
	sort_nodes(scope->graph);
}

static void
read_initializer(Scope *scope, TgWire message, bool sparse)
{
	TgWire named = sparse ? tg_wire_get_message(message, SPARSE_VALUES) : message;
	TgValue *value = add_value(scope, tg_wire_get_name(named, TENSOR_NAME));

	value->known = sparse ? tg_onnx_read_sparse_tensor(scope->reader, message)
						  : tg_onnx_read_tensor(scope->reader, message);
	value->trainable = tg_onnx_find_pair(named, TENSOR_PROPERTY, PROPERTY_TRAINABLE) != NULL;
}

static void
add_output(Scope *scope, TgValue *value)
{
	count_values(scope->reader, 1);
	scope->graph->outputs = lappend(scope->graph->outputs, value);
}

static Scope *
read_graph(TgOnnxReader *reader, Scope *outer, TgWire message)
{
	Scope *scope = scope_create(reader, outer);
	TgField field;

	check_stack_depth();
	for (TgWire wire = message; tg_wire_next(&wire, &field);)
		if (field.number == GRAPH_INITIALIZER || field.number == GRAPH_SPARSE_INITIALIZER)
			read_initializer(scope, tg_field_message(&field), field.number != GRAPH_INITIALIZER);
	for (TgWire wire = message; tg_wire_seek(&wire, GRAPH_INPUT, &field);)
	{
		const char *name = tg_wire_get_name(tg_field_message(&field), INFO_NAME);
		TgValue *existing = tg_graph_find(scope->graph, name);

		/* Older files list their initializers as inputs too. */
		if (existing == NULL || !tg_value_is_constant(existing))
			add_input(scope->graph, add_value(scope, name), read_declared(field.body));
	}
	read_nodes(scope, message, GRAPH_NODE);
	for (TgWire wire = message; tg_wire_seek(&wire, GRAPH_OUTPUT, &field);)
	{
		TgWire info = tg_field_message(&field);
		TgValue *value = resolve(scope, &info, tg_wire_get_name(info, INFO_NAME));

		if (value->declared == NULL)
			value->declared = read_declared(info);
		add_output(scope, value);
	}
	return scope;
}

static TgOpsets
read_opsets(TgWire message, uint32 number)
{
	TgOpsets opsets = {0};
	TgField field;

	while (tg_wire_seek(&message, number, &field))
	{
		const char *domain = read_domain(tg_field_message(&field), OPSET_DOMAIN);
		int64 version = tg_wire_get_int(field.body, OPSET_VERSION);

		if (strcmp(domain, TG_DOMAIN_ONNX) == 0)
			opsets.onnx = Max(opsets.onnx, version);
		else if (strcmp(domain, TG_DOMAIN_ML) == 0)
			opsets.ml = Max(opsets.ml, version);
	}
	return opsets;
}

static TgOnnxFunction *
read_function(TgOnnxReader *reader, TgWire message)
{
	TgOnnxFunction *function = palloc(sizeof(TgOnnxFunction));
	Scope *scope = scope_create(reader, NULL);
	TgField field;

	function->domain = read_domain(message, FUNCTION_DOMAIN);
	function->name = read_op_name(message, FUNCTION_NAME, FUNCTION_OVERLOAD);
	function->opsets = read_opsets(message, FUNCTION_OPSET);
	function->defaults = read_attributes(scope_create(reader, NULL), message, FUNCTION_DEFAULT);
	function->body = scope->graph;
	for (TgWire wire = message; tg_wire_seek(&wire, FUNCTION_INPUT, &field);)
		add_input(scope->graph, add_value(scope, tg_field_name(&field)), nothing_declared());
	read_nodes(scope, message, FUNCTION_NODE);
	for (TgWire wire = message; tg_wire_seek(&wire, FUNCTION_OUTPUT, &field);)
		add_output(scope, resolve(scope, &field.body, tg_field_name(&field)));
	return function;
}

TgOnnxModel *
tg_onnx_read(const char *file, size_t size, TgOnnxExternalFn external, void *argument)
{
	TgOnnxReader reader = {external, argument};
	TgOnnxModel *model = palloc0(sizeof(TgOnnxModel));
	TgWire message = tg_wire_open(file, size);
	TgField field;

	if (!tg_wire_find(message, MODEL_GRAPH, &field))
		tg_wire_damaged(&message, "the model has no graph");
	model->graph = read_graph(&reader, NULL, tg_field_message(&field))->graph;
	model->producer = tg_wire_get_name(message, MODEL_PRODUCER);
	model->opsets = read_opsets(message, MODEL_OPSET);
	check_limit(tg_wire_count(message, MODEL_PROPERTY, TG_WIRE_BYTES), MAX_PROPERTIES,
				"properties");
	while (tg_wire_next(&message, &field))
	{
		if (field.number == MODEL_DOC && tg_field_bytes(&field).length > 0)
			model->graph->description = tg_field_name(&field);
		else if (field.number == MODEL_PROPERTY)
			tg_graph_set_property(model->graph, tg_wire_get_name(field.body, PAIR_KEY),
								  tg_wire_get_name(field.body, PAIR_VALUE));
		else if (field.number == MODEL_FUNCTION)
			model->functions =
				lappend(model->functions, read_function(&reader, tg_field_message(&field)));
	}
	return model;
}

static TgString
stored_weights(void *weights, const char *location)
{
	return *(TgString *) weights;
}

TgGraph *
tg_onnx_read_stored(const char *file, size_t file_size, const char *weights, size_t weights_size)
{
	TgString section = {weights, (int64) weights_size};

	return tg_onnx_read(file, file_size, stored_weights, &section)->graph;
}
