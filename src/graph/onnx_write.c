/*
 * onnx_write.c
 *	  Writing a graph as an ONNX model.
 *
 * Scratch memory comes from the current context and is left there.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "graph/onnx_proto.h"

/*
 * Opset 24 has nearly every op in its newest form, and more runtimes load it than a later one. A
 * model asks for a later one only if it has an op from this list.
 */
#define IR_VERSION 12
#define BASE_OPSET 24

static const struct
{
	const char *op_type;
	int opset;
} later_ops[] = {
	{"BitCast", 26}, {"CumProd", 26}, {"CausalConvWithState", 27}, {"LinearAttention", 27}};

/* Smaller tensors stay in the graph, where they cost less than a reference would. */
#define MIN_EXTERNAL_BYTES 256

typedef struct Writer
{
	StringInfo out;
	StringInfo weights; /* NULL in a self-contained file */
	int opset;
	List *domains; /* those in use but the default one */
} Writer;

/* A graph that is being written. */
typedef struct Scope
{
	TgGraph *graph;
	const struct Scope *outer;
	int depth;
	const char **names; /* by value id; NULL for an output that is left out */
} Scope;

static void write_graph(Writer *writer, uint32 number, const TgGraph *graph, const Scope *outer,
						const TgNode *owner);

static bool
name_is_visible(const Scope *scope, const char *name)
{
	for (; scope != NULL; scope = scope->outer)
		if (tg_graph_find(scope->graph, name) != NULL)
			return true;
	return false;
}

/* Names made for different scopes or numbers differ. */
static const char *
make_name(const Scope *scope, int number)
{
	for (int attempt = 0;; attempt++)
	{
		const char *name = psprintf("v%d_%d_%d", scope->depth, number, attempt);

		CHECK_FOR_INTERRUPTS();
		if (!name_is_visible(scope, name))
			return name;
	}
}

static bool
looks_made(const char *name)
{
	return name[0] == 'v' && name[1 + strspn(name + 1, "0123456789_")] == '\0';
}

/* ONNX has no shadowing, and subgraphs refer to what they capture by its outer name. */
static void
choose_names(const Writer *writer, Scope *scope, const TgNode *owner)
{
	const TgGraph *graph = scope->graph;
	bool *used = palloc0(list_length(graph->values) * sizeof(bool));
	ListCell *cell;

	foreach(cell, graph->outputs)
		used[((TgValue *) lfirst(cell))->id] = true;
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		for (int i = 0; i < node->ninputs; i++)
			if (node->inputs[i] != NULL)
				used[node->inputs[i]->id] = true;
	}
	scope->names = palloc0(list_length(graph->values) * sizeof(char *));
	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);
		const char *name = value->name;

		/* Other runtimes insist on names for the outputs that are not optional, used or not. */
		if (name == NULL && value->producer && !used[value->id] && writer->weights)
			continue;
		if (name == NULL || (owner && (looks_made(name) || name_is_visible(scope->outer, name))))
			name = make_name(scope, value->id);
		scope->names[value->id] = name;
	}
	for (int back = 1; owner != NULL && back <= owner->ncaptures; back++)
	{
		const TgValue *inner = list_nth(graph->inputs, list_length(graph->inputs) - back);

		scope->names[inner->id] = scope->outer->names[owner->inputs[owner->ninputs - back]->id];
	}
}

static const char *
name_of(const Scope *scope, const TgValue *value)
{
	return value && scope->names[value->id] ? scope->names[value->id] : "";
}

static void
write_pair(StringInfo out, uint32 number, const char *key, const char *value)
{
	int pair = tg_wire_begin(out, number);

	tg_wire_put_name(out, PAIR_KEY, key);
	tg_wire_put_name(out, PAIR_VALUE, value);
	tg_wire_end(out, pair);
}

/* Writes each element of a tensor of float32, int64 or string as a field of its own. */
static void
write_elements(StringInfo out, uint32 number, const TgTensor *tensor)
{
	int64 count = tg_type_count(&tensor->type);
	const TgString *strings = tensor->data;

	for (int64 i = 0; i < count; i++)
	{
		if (tensor->type.dtype == TG_STRING)
			tg_wire_put_bytes(out, number, strings[i].bytes, strings[i].length);
		else if (tensor->type.dtype == TG_FLOAT32)
			tg_wire_put_float(out, number, ((const float *) tensor->data)[i]);
		else
			tg_wire_put_int(out, number, ((const int64 *) tensor->data)[i]);
	}
}

static bool
goes_in_weights(const Writer *writer, const TgTensor *tensor)
{
	return writer->weights != NULL && tensor->type.dtype != TG_STRING &&
		   tg_type_bytes(&tensor->type) >= MIN_EXTERNAL_BYTES;
}

static void
write_external(Writer *writer, const TgTensor *tensor)
{
	StringInfo weights = writer->weights;

	while (weights->len % TG_ALIGNMENT != 0)
		appendStringInfoChar(weights, '\0');
	write_pair(writer->out, TENSOR_EXTERNAL, "location", "weights");
	write_pair(writer->out, TENSOR_EXTERNAL, "offset", psprintf("%d", weights->len));
	tg_wire_put_int(writer->out, TENSOR_IS_EXTERNAL, 1);
	appendBinaryStringInfo(weights, tensor->data,
						   (int) Min(tg_type_bytes(&tensor->type), MaxAllocSize));
}

static void
write_tensor(Writer *writer, uint32 number, const TgTensor *tensor, const char *name,
			 bool trainable)
{
	StringInfo out = writer->out;
	int message = tg_wire_begin(out, number);

	for (int axis = 0; axis < tensor->type.rank; axis++)
		tg_wire_put_int(out, TENSOR_DIMS, tensor->type.dims[axis]);
	tg_wire_put_int(out, TENSOR_DTYPE, tensor->type.dtype);
	tg_wire_put_name(out, TENSOR_NAME, name);
	if (tensor->type.dtype == TG_STRING)
		write_elements(out, TENSOR_STRINGS, tensor);
	else if (goes_in_weights(writer, tensor))
		write_external(writer, tensor);
	else
		tg_wire_put_bytes(out, TENSOR_RAW, tensor->data, tg_type_bytes(&tensor->type));
	if (trainable)
		write_pair(out, TENSOR_PROPERTY, PROPERTY_TRAINABLE, "true");
	tg_wire_end(out, message);
}

static void
write_attribute(Writer *writer, const Scope *scope, const TgNode *node, const TgAttr *attr)
{
	static const uint32 fields[] = {
		[TG_ATTR_FLOAT] = ATTR_FLOAT,	[TG_ATTR_INT] = ATTR_INT,
		[TG_ATTR_STRING] = ATTR_STRING, [TG_ATTR_FLOATS] = ATTR_FLOATS,
		[TG_ATTR_INTS] = ATTR_INTS,		[TG_ATTR_STRINGS] = ATTR_STRINGS};
	int message = tg_wire_begin(writer->out, NODE_ATTRIBUTE);

	tg_wire_put_name(writer->out, ATTR_NAME, attr->name);
	if (attr->kind == TG_ATTR_GRAPH)
		write_graph(writer, ATTR_GRAPH, attr->graph, scope, node);
	else if (attr->kind == TG_ATTR_TENSOR || goes_in_weights(writer, &attr->value))
		write_tensor(writer, ATTR_TENSOR, &attr->value, NULL, false);
	else if (attr->kind == TG_ATTR_REFERENCE)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "an attribute has no value");
	else
		write_elements(writer->out, fields[attr->kind], &attr->value);
	tg_wire_put_int(writer->out, ATTR_KIND, attr->kind);
	tg_wire_end(writer->out, message);
}

static void
note_opset(Writer *writer, const TgNode *node)
{
	ListCell *cell;

	if (strcmp(node->domain, TG_DOMAIN_ONNX) == 0)
	{
		for (int i = 0; i < lengthof(later_ops); i++)
			if (strcmp(node->op_type, later_ops[i].op_type) == 0)
				writer->opset = Max(writer->opset, later_ops[i].opset);
		return;
	}
	foreach(cell, writer->domains)
		if (strcmp(lfirst(cell), node->domain) == 0)
			return;
	writer->domains = lappend(writer->domains, pstrdup(node->domain));
}

static void
write_node(Writer *writer, const Scope *scope, const TgNode *node, const char *name)
{
	StringInfo out = writer->out;
	int message = tg_wire_begin(out, GRAPH_NODE);
	ListCell *cell;

	note_opset(writer, node);
	for (int i = 0; i < node->ninputs - node->ncaptures; i++)
		tg_wire_put_name(out, NODE_INPUT, name_of(scope, node->inputs[i]));
	for (int i = 0; i < node->noutputs; i++)
		tg_wire_put_name(out, NODE_OUTPUT, name_of(scope, node->outputs[i]));
	tg_wire_put_name(out, NODE_NAME, name);
	tg_wire_put_name(out, NODE_OP_TYPE, node->op_type);
	foreach(cell, node->attrs)
		write_attribute(writer, scope, node, lfirst(cell));
	tg_wire_put_name(out, NODE_DOMAIN, node->domain[0] ? node->domain : NULL);
	if (node->device != NULL)
		write_pair(out, NODE_PROPERTY, PROPERTY_DEVICE, node->device);
	tg_wire_end(out, message);
}

/* Other runtimes refuse two nodes of one name, so only the first keeps it in an export. */
static void
write_nodes(Writer *writer, const Scope *scope)
{
	TgGraph *taken = tg_graph_create();
	ListCell *cell;

	foreach(cell, scope->graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		const char *name = node->name;

		if (name != NULL && writer->weights == NULL)
		{
			if (tg_graph_find(taken, name) != NULL)
				name = NULL;
			else
				tg_graph_set_name(taken, tg_graph_add_value(taken, NULL), name);
		}
		write_node(writer, scope, node, name);
	}
}

static void
write_shape(StringInfo out, const TgDeclared *declared)
{
	int shape = tg_wire_begin(out, TENSOR_TYPE_SHAPE);

	for (int axis = 0; axis < declared->type.rank; axis++)
	{
		int dim = tg_wire_begin(out, SHAPE_DIM);

		if (declared->type.dims[axis] != TG_UNKNOWN_DIM)
			tg_wire_put_int(out, DIM_LENGTH, declared->type.dims[axis]);
		else
			tg_wire_put_name(out, DIM_NAME, declared->dim_names[axis]);
		tg_wire_end(out, dim);
	}
	tg_wire_end(out, shape);
}

static void
write_info(StringInfo out, uint32 number, const char *name, const TgDeclared *declared)
{
	int info = tg_wire_begin(out, number);

	tg_wire_put_name(out, INFO_NAME, name);
	if (declared != NULL && declared->type.dtype != TG_UNTYPED)
	{
		int type = tg_wire_begin(out, INFO_TYPE);
		int tensor = tg_wire_begin(out, TYPE_TENSOR);

		tg_wire_put_int(out, TENSOR_TYPE_DTYPE, declared->type.dtype);
		if (declared->type.rank != TG_UNKNOWN_RANK)
			write_shape(out, declared);
		tg_wire_end(out, tensor);
		tg_wire_end(out, type);
	}
	tg_wire_end(out, info);
}

/* ONNX Runtime wants each output of a subgraph to be made by one of its nodes, for it alone. */
static void
write_outputs(Writer *writer, const Scope *scope)
{
	const TgGraph *graph = scope->graph;
	bool *written = palloc0(list_length(graph->values) * sizeof(bool));
	StringInfo out = writer->out;
	ListCell *cell;

	foreach(cell, graph->outputs)
	{
		const TgValue *value = lfirst(cell);
		const char *name = name_of(scope, value);

		if (scope->outer != NULL && (value->producer == NULL || written[value->id]))
		{
			int node = tg_wire_begin(out, GRAPH_NODE);

			tg_wire_put_name(out, NODE_INPUT, name);
			name = make_name(scope, list_length(graph->values) + foreach_current_index(cell));
			tg_wire_put_name(out, NODE_OUTPUT, name);
			tg_wire_put_name(out, NODE_OP_TYPE, "Identity");
			tg_wire_end(out, node);
		}
		written[value->id] = true;
		write_info(out, GRAPH_OUTPUT, name, value->declared);
	}
}

/* owner is the node, in outer, that has the graph as an attribute; both are NULL at the top. */
static void
write_graph(Writer *writer, uint32 number, const TgGraph *graph, const Scope *outer,
			const TgNode *owner)
{
	Scope scope = {unconstify(TgGraph *, graph), outer, outer ? outer->depth + 1 : 0};
	int ninputs = list_length(graph->inputs) - (owner ? owner->ncaptures : 0);
	int message = tg_wire_begin(writer->out, number);
	ListCell *cell;

	check_stack_depth();
	choose_names(writer, &scope, owner);
	write_nodes(writer, &scope);
	tg_wire_put_name(writer->out, GRAPH_NAME, owner ? "body" : "main");
	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);

		if (tg_value_is_constant(value))
			write_tensor(writer, GRAPH_INITIALIZER, &value->known, name_of(&scope, value),
						 value->trainable);
	}
	for (int i = 0; i < ninputs; i++)
	{
		const TgValue *value = list_nth(graph->inputs, i);

		write_info(writer->out, GRAPH_INPUT, name_of(&scope, value), value->declared);
	}
	write_outputs(writer, &scope);
	tg_wire_end(writer->out, message);
}

static void
write_opset(StringInfo out, const char *domain, int version)
{
	int message = tg_wire_begin(out, MODEL_OPSET);

	tg_wire_put_name(out, OPSET_DOMAIN, domain);
	tg_wire_put_int(out, OPSET_VERSION, version);
	tg_wire_end(out, message);
}

void
tg_onnx_write(const TgGraph *graph, StringInfo file, StringInfo weights)
{
	Writer writer = {file, weights, BASE_OPSET, NIL};
	ListCell *cell;

	tg_wire_put_int(file, MODEL_IR_VERSION, IR_VERSION);
	tg_wire_put_name(file, MODEL_PRODUCER, "tgraph");
	tg_wire_put_name(file, MODEL_DOC, graph->description);
	write_graph(&writer, MODEL_GRAPH, graph, NULL, NULL);
	write_opset(file, TG_DOMAIN_ONNX, writer.opset);
	foreach(cell, writer.domains)
		write_opset(file, lfirst(cell),
					strcmp(lfirst(cell), TG_DOMAIN_ML) == 0 ? TG_ONNX_ML_OPSET : 1);
	foreach(cell, graph->properties)
	{
		const TgProperty *property = lfirst(cell);

		write_pair(file, MODEL_PROPERTY, property->key, property->value);
	}
}
