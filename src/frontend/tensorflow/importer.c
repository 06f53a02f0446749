/*
 * importer.c
 *	  Importing a GraphDef or a SavedModel: choosing its graph, its inputs and its outputs.
 *
 * Inputs and outputs go by a signature's keys, and every other value by its node's name.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "frontend/tensorflow/convert.h"
#include "graph/onnx.h"

/* clang-format off */
enum { MAP_KEY = 1, MAP_VALUE = 2 };
enum { MODEL_GRAPH = 2 };
enum { META_INFO = 1, META_GRAPH = 2, META_SAVER = 3, META_SIGNATURE = 5 };
enum { INFO_TAG = 4 };
enum { SAVER_RESTORE_OP = 3 };
enum { SIGNATURE_INPUT = 1, SIGNATURE_OUTPUT = 2 };
enum { TENSOR_NAME = 1, TENSOR_TYPE = 2, TENSOR_SHAPE = 3 };
/* clang-format on */

#define INIT_SIGNATURE "__saved_model_init_op"

/* Nodes that nothing uses are a GraphDef's outputs, but for these. */
#define NEVER_OUTPUTS                                                                              \
	"Assert Assign AssignVariableOp Const NoOp Placeholder PlaceholderV2 SaveV2 " TG_TF_TABLE_INITIALIZERS

/* An input or an output. */
typedef struct Port
{
	const char *name;
	const char *tensor;
	TgType type; /* what a signature says; it may have no element type */
} Port;

typedef struct Conversion
{
	TgImport *import;
	TgTfFrame *main;
	bool has_signature;
	List *inputs;
	List *outputs;
} Conversion;

/* It opens with its schema's version, 1, and then has its graphs. */
static bool
is_saved_model(const TgFile *file)
{
	return file->size > 3 && memcmp(file->bytes, "\x08\x01\x12", 3) == 0;
}

/* It opens with a node, which opens with a name and an op. The rest may be cut short. */
static bool
is_graph_def(const TgFile *file)
{
	size_t start = 1;
	TgWire node;
	TgField name;
	TgField op;

	while (start < Min(file->size, 5) && IS_HIGHBIT_SET(file->bytes[start]))
		start++;
	if (start >= file->size || file->bytes[0] != '\x0a')
		return false;
	node = tg_wire_open(file->bytes + start + 1, file->size - start - 1);
	return tg_wire_peek(&node, &name) && name.number == 1 && name.type == TG_WIRE_BYTES &&
		   tg_wire_peek(&node, &op) && op.number == 2 && op.type == TG_WIRE_BYTES;
}

static bool
recognise(const TgFile *file)
{
	return is_saved_model(file) || is_graph_def(file);
}

static char *
tags_of(TgWire meta)
{
	TgWire info = tg_wire_get_message(meta, META_INFO);
	List *tags = NIL;
	TgField field;

	while (list_length(tags) < 100 && tg_wire_seek(&info, INFO_TAG, &field))
		tags = lappend(tags, tg_field_name(&field));
	return tg_import_join_names(tags);
}

/* The tags must be the same set. */
static TgWire
choose_graph(const TgImport *import, TgWire file)
{
	List *wanted = tg_import_names(import, "tags");
	const char *tags = wanted ? tg_import_join_names(wanted) : "serve";
	StringInfoData offered;
	TgField field;

	initStringInfo(&offered);
	while (tg_wire_seek(&file, MODEL_GRAPH, &field))
	{
		const char *found = tags_of(tg_field_message(&field));

		if (strcmp(found, tags) == 0)
			return field.body;
		if (offered.len < 1000)
			appendStringInfo(&offered, "%s[%s]", offered.len > 0 ? " or " : "", found);
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("the SavedModel has no graph with the tags [%s]", tags),
			errhint("Set option \"tags\" to %s.", offered.data));
}

static Port *
port_create(const char *name, const char *tensor)
{
	Port *port = palloc(sizeof(Port));

	*port = (Port){name, tensor, {TG_UNTYPED, TG_UNKNOWN_RANK}};
	return port;
}

static int
compare_ports(const ListCell *a, const ListCell *b)
{
	CHECK_FOR_INTERRUPTS();
	return strcmp(((const Port *) lfirst(a))->name, ((const Port *) lfirst(b))->name);
}

/* A map has no order, so they are sorted by name. */
static List *
read_ports(TgWire signature, uint32 number)
{
	List *ports = NIL;
	TgField field;

	while (tg_wire_seek(&signature, number, &field))
	{
		TgWire info = tg_wire_get_message(tg_field_message(&field), MAP_VALUE);
		Port *port =
			port_create(tg_wire_get_name(field.body, MAP_KEY), tg_wire_get_name(info, TENSOR_NAME));

		if (port->tensor[0] == '\0')
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("\"%s\" is a sparse or ragged tensor, which is not supported",
						   tg_name_text(port->name)));
		if (tg_wire_find(info, TENSOR_SHAPE, &field))
			port->type = tg_tf_read_shape(tg_field_message(&field), TG_UNTYPED);
		port->type.dtype = tg_onnx_dtype(tg_tf_onnx_type(tg_wire_get_int(info, TENSOR_TYPE)));
		ports = lappend(ports, port);
	}
	list_sort(ports, compare_ports);
	return ports;
}

static TG_NORETURN void
unknown_signature(TgWire meta, const char *name)
{
	List *names = NIL;
	TgField field;

	while (tg_wire_seek(&meta, META_SIGNATURE, &field))
	{
		char *found = tg_wire_get_name(tg_field_message(&field), MAP_KEY);

		if (strcmp(found, INIT_SIGNATURE) != 0)
			names = lappend(names, found);
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("the SavedModel has no signature \"%s\"", name),
			names ? errhint("Set option \"signature\" to one of: %s.", tg_import_join_names(names))
				  : errhint("It has none at all. Name nodes in option \"outputs\"."));
}

static void
read_signature(Conversion *conversion, TgWire meta)
{
	const Jsonb *options = conversion->import->options;
	const char *name = tg_option_string(options, "signature", "serving_default");
	TgWire signature;

	conversion->has_signature = tg_tf_map_find(
		meta, META_SIGNATURE, pg_server_to_any(name, strlen(name), PG_UTF8), &signature);
	if (conversion->has_signature)
	{
		conversion->inputs = read_ports(signature, SIGNATURE_INPUT);
		conversion->outputs = read_ports(signature, SIGNATURE_OUTPUT);
	}
	else if (tg_option_given(options, "signature") || !tg_option_given(options, "outputs"))
		unknown_signature(meta, name);
}

/* Traces what TensorFlow would run on loading a SavedModel. */
static void
trace_loading(TgTfFrame *main, TgWire meta)
{
	const char *restore = tg_wire_get_name(tg_wire_get_message(meta, META_SAVER), SAVER_RESTORE_OP);
	TgWire signature;
	ListCell *cell;

	tg_tf_trace(tg_tf_edge_named(main, restore).node);
	if (tg_tf_map_find(meta, META_SIGNATURE, INIT_SIGNATURE, &signature))
		foreach(cell, read_ports(signature, SIGNATURE_OUTPUT))
			tg_tf_trace(tg_tf_edge_named(main, ((Port *) lfirst(cell))->tensor).node);
}

/* Every node of the main graph that is of one of these ops. */
static List *
nodes_of(TgTfFrame *main, const char *ops)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, main->body->defs.items)
		if (tg_tf_is(&(TgTfNode){lfirst(cell)}, ops))
			nodes = lappend(nodes, tg_tf_node_named(main, ((TgTfDef *) lfirst(cell))->name));
	return nodes;
}

static Port *
find_port(const List *ports, const char *name)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, ports)
		if (strcmp(((Port *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static const char *
edge_name(TgTfEdge edge)
{
	return edge.index == 0 ? edge.node->name : psprintf("%s:%d", edge.node->name, edge.index);
}

/*
 * Adds to ports what an option names, from among known or the main graph's nodes. Returns false if
 * there are other names; those can only be found once functions are inlined.
 */
static bool
add_named_ports(const Conversion *conversion, const char *key, const List *known, List **ports)
{
	bool all_found = true;
	ListCell *cell;

	foreach(cell, tg_import_names(conversion->import, key))
	{
		Port *port = find_port(known, lfirst(cell));
		TgTfEdge edge = tg_tf_edge_named(conversion->main, lfirst(cell));

		if (port == NULL && edge.node != NULL)
			port = port_create(edge_name(edge), lfirst(cell));
		if (port == NULL)
			all_found = false;
		else if (find_port(*ports, port->name) == NULL)
			*ports = lappend(*ports, port);
	}
	return all_found;
}

static List *
unused_nodes(TgTfFrame *main)
{
	const TgTfIndex *defs = &main->body->defs;
	bool *used = palloc0(list_length(defs->items) * sizeof(bool));
	List *ports = NIL;
	ListCell *cell;
	ListCell *input;

	foreach(cell, defs->items)
		foreach(input, list_concat_copy(((TgTfDef *) lfirst(cell))->inputs,
										((TgTfDef *) lfirst(cell))->controls))
		{
			const TgTfNode *node = tg_tf_edge_named(main, lfirst(input)).node;

			if (node != NULL)
				used[tg_tf_index_place(defs, node->name)] = true;
		}
	foreach(cell, defs->items)
	{
		const TgTfDef *def = lfirst(cell);

		if (!used[foreach_current_index(cell)] && !tg_tf_is(&(TgTfNode){def}, NEVER_OUTPUTS))
			ports = lappend(ports, port_create(def->name, def->name));
	}
	return ports;
}

static void
choose_ports(Conversion *conversion)
{
	List *chosen = NIL;
	ListCell *cell;

	add_named_ports(conversion, "inputs", conversion->inputs, &conversion->inputs);
	if (!add_named_ports(conversion, "outputs", conversion->outputs, &chosen) || chosen == NIL)
	{
		List *named = chosen;

		chosen = conversion->has_signature ? conversion->outputs : unused_nodes(conversion->main);
		foreach(cell, named)
			if (find_port(chosen, ((Port *) lfirst(cell))->name) == NULL)
				chosen = lappend(chosen, lfirst(cell));
	}
	conversion->outputs = chosen;
	if (chosen == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("model has no outputs"),
				errhint("Name nodes in option \"outputs\"."));
}

/* A node's attributes nearly always give its output's element type. */
static TgDtype
output_dtype(const TgTfNode *node)
{
	static const char *const attributes[] = {"DstT",  "out_type", "output_type",
											 "dtype", "Tparams",  "T"};

	if (strncmp(node->def->op, "Decode", strlen("Decode")) == 0 &&
		!tg_tf_has(node->def, "out_type"))
		return tg_tf_dtype(node, "dtype", TG_UINT8);
	for (int i = 0; i < lengthof(attributes); i++)
		if (tg_tf_has(node->def, attributes[i]))
			return tg_tf_dtype(node, attributes[i], TG_UNTYPED);
	tg_tf_refuse(node, "it cannot be an input, because its element type is not known");
}

/* Cuts the graph at a tensor, which need not be a placeholder's. */
static void
feed(Conversion *conversion, const Port *port)
{
	TgTfEdge edge = tg_tf_edge_named(conversion->main, port->tensor);
	TgDeclared declared = {port->type};
	TgTfFeed *fed;

	if (edge.node == NULL)
		edge = tg_tf_follow(conversion->main, port->tensor);
	if (tg_tf_fed(edge) != NULL)
		return;
	if (declared.type.rank == TG_UNKNOWN_RANK)
		declared.type =
			tg_tf_noted_shape(conversion->main->model->graph, edge.node->def, edge.index);
	declared.type.dtype = port->type.dtype;
	if (declared.type.dtype == TG_UNTYPED || tg_tf_is(edge.node, "Placeholder"))
		declared.type.dtype = output_dtype(edge.node);
	fed = palloc(sizeof(TgTfFeed));
	*fed = (TgTfFeed){edge.index,
					  tg_builder_input(conversion->import->builder, port->name, &declared)};
	edge.node->fed = lappend(edge.node->fed, fed);
}

/* Makes the inputs, and returns the nodes that lead from them to the outputs. */
static List *
place_nodes(Conversion *conversion)
{
	TgBuilder *builder = conversion->import->builder;
	List *nodes = NIL;
	List *unfed = NIL;
	ListCell *cell;

	foreach(cell, conversion->inputs)
		feed(conversion, lfirst(cell));
	foreach(cell, conversion->outputs)
		nodes = tg_tf_place(nodes, tg_tf_follow(conversion->main, ((Port *) lfirst(cell))->tensor));
	foreach(cell, nodes_of(conversion->main, "Placeholder PlaceholderV2"))
	{
		const TgTfNode *node = lfirst(cell);

		if (node->placed)
			feed(conversion, port_create(node->name, node->name));
	}
	foreach(cell, nodes)
		if (!tg_tf_is(lfirst(cell), "Placeholder PlaceholderV2") ||
			((TgTfNode *) lfirst(cell))->fed == NIL)
			unfed = lappend(unfed, lfirst(cell));

	/* Which lengths can stand in is known only now. */
	builder->stand_in = tg_import_stand_in(conversion->import, builder->graph->inputs);
	foreach(cell, builder->graph->inputs)
		if (builder->stand_in == 0)
			((TgValue *) lfirst(cell))->known.type = TG_SCALAR_TYPE(TG_UNTYPED);
	return unfed;
}

static void
add_outputs(const Conversion *conversion)
{
	TgBuilder *builder = conversion->import->builder;
	ListCell *cell;

	foreach(cell, conversion->outputs)
	{
		const Port *port = lfirst(cell);
		TgTfEdge edge = tg_tf_follow(conversion->main, port->tensor);
		TgTfValue value = tg_tf_value(edge, NULL);
		const char *name = port->name;
		TgValue *output = value.tensor;
		TgDeclared *declared = palloc0(sizeof(TgDeclared));

		if (value.kind != TG_TF_TENSOR)
			tg_tf_refuse(
				edge.node,
				"it cannot be an output: it is random, on a branch that is not taken, or not a tensor");

		/* A signature may have one key for an input and an output. */
		while (tg_graph_find(builder->graph, name) != NULL &&
			   tg_graph_find(builder->graph, name) != output)
			name = psprintf("%s_out", name);
		if (strcmp(name, edge_name(edge)) != 0 && output->name == NULL)
			output = tg_emit(builder, "Identity", output);
		output = tg_builder_output(builder, output, name);
		declared->type = port->type;
		if (output->declared == NULL && !tg_value_is_typed(output))
			output->declared = declared;
	}
}

/* Comes last, so that a signature's keys have first claim to their names. */
static void
name_values(TgGraph *graph, const List *nodes)
{
	ListCell *cell;

	foreach(cell, nodes)
	{
		TgTfNode *node = lfirst(cell);

		for (int i = 0; i < node->noutputs; i++)
		{
			const char *name = edge_name((TgTfEdge){node, i});

			CHECK_FOR_INTERRUPTS();
			if (node->out[i].kind == TG_TF_TENSOR && node->out[i].tensor->name == NULL &&
				tg_graph_find(graph, name) == NULL)
				tg_graph_set_name(graph, node->out[i].tensor, name);
		}
	}
}

static const char *
refusal_hint(const List *unsupported)
{
	ListCell *cell;

	foreach(cell, unsupported)
		if (strcmp(lfirst(cell), "StatelessRandomGetKeyCounter") == 0)
			return "The model draws random numbers. Keras' export leaves layers such as RandomFlip on: export a function that calls the model with training=False.";
	return "Options \"inputs\" and \"outputs\" import only a part of a model, and \"signature\" another of its functions.";
}

static void
read_model(TgImport *import)
{
	TgWire message = tg_wire_open(import->file->bytes, import->file->size);
	bool saved = is_saved_model(import->file);
	TgWire meta = saved ? choose_graph(import, message) : message;
	TgTfModel model = {tg_tf_read_graph(saved ? tg_wire_get_message(meta, META_GRAPH) : message)};
	Conversion conversion = {import, tg_tf_frame_create(&model, &model.graph->main, "", 0)};
	List *nodes;
	ListCell *cell;

	if (saved)
	{
		read_signature(&conversion, meta);
		model.bundle = tg_tf_bundle_open(import);
		trace_loading(conversion.main, meta);
	}
	else
		tg_import_refuse_signature(import);
	foreach(cell, nodes_of(conversion.main, TG_TF_TABLE_INITIALIZERS))
		tg_tf_trace(lfirst(cell));

	choose_ports(&conversion);
	nodes = place_nodes(&conversion);
	tg_tf_judge(&model, nodes);
	tg_import_refuse_ops(model.unsupported, refusal_hint(model.unsupported));
	tg_tf_convert(import->builder, nodes, NULL);
	add_outputs(&conversion);
	name_values(import->builder->graph, nodes);
	tg_graph_prune(import->builder->graph);
	tg_import_mark_weights(import->builder->graph);
}

const TgImporter tg_tensorflow_importer = {"tensorflow", recognise, read_model};
