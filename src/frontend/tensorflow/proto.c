/*
 * proto.c
 *	  Reading TensorFlow's graphs, functions, attributes and tensors.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/tensorflow/proto.h"
#include "graph/onnx.h"
#include "model/model.h"

/* clang-format off */
enum { MAP_KEY = 1, MAP_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_LIBRARY = 2, GRAPH_VERSIONS = 4 };
enum { VERSIONS_PRODUCER = 1 };
enum { LIBRARY_FUNCTION = 1 };
enum { FUNCTION_SIGNATURE = 1, FUNCTION_NODE = 3, FUNCTION_RESULT = 4 };
enum { OP_NAME = 1, OP_INPUT = 2, OP_OUTPUT = 3 };
enum { ARGUMENT_NAME = 1 };
enum { NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_DEVICE = 4, NODE_ATTR = 5 };
enum { ATTR_LIST = 1, ATTR_STRING = 2, ATTR_INT = 3, ATTR_FLOAT = 4, ATTR_BOOL = 5, ATTR_TYPE = 6,
	   ATTR_SHAPE = 7, ATTR_TENSOR = 8, ATTR_FUNCTION = 10 };
enum { CALLED_NAME = 1 };
enum { SHAPE_DIM = 2, SHAPE_UNKNOWN_RANK = 3 };
enum { DIM_SIZE = 1 };
enum { TENSOR_TYPE = 1, TENSOR_SHAPE = 2, TENSOR_CONTENT = 4 };
/* clang-format on */

/* TensorFlow 1 adds this to the element type of a reference to a variable. */
#define REFERENCE_TYPES 100

/* Up to this version of the producer, a placeholder's empty shape meant any shape. */
#define LAST_LOOSE_PRODUCER 21

/* By TensorFlow's code: ONNX's code, and the field of a TensorProto that lists such elements. */
static const struct
{
	int onnx;
	uint32 field;
} types[] = {
	[1] = {TG_FLOAT32, 5},		   [2] = {TG_FLOAT64, 6},  [3] = {TG_INT32, 7},
	[4] = {TG_UINT8, 7},		   [5] = {TG_INT16, 7},	   [6] = {TG_INT8, 7},
	[7] = {TG_STRING, 8},		   [9] = {TG_INT64, 10},   [10] = {TG_BOOL, 11},
	[14] = {TG_ONNX_BFLOAT16, 13}, [17] = {TG_UINT16, 7},  [19] = {TG_ONNX_FLOAT16, 13},
	[22] = {TG_UINT32, 16},		   [23] = {TG_UINT64, 17},
};

void
tg_tf_index_add(TgTfIndex *index, const char *name, void *item)
{
	if (list_length(index->items) >= TG_MAX_NODES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("model has more than %d nodes, functions or variables", TG_MAX_NODES));
	if (index->names == NULL)
		index->names = tg_graph_create();
	tg_graph_set_name(index->names, tg_graph_add_value(index->names, NULL), name);
	index->items = lappend(index->items, item);
}

int
tg_tf_index_place(const TgTfIndex *index, const char *name)
{
	const TgValue *value = index->names ? tg_graph_find(index->names, name) : NULL;

	return value ? value->id : -1;
}

void *
tg_tf_index_find(const TgTfIndex *index, const char *name)
{
	int place = tg_tf_index_place(index, name);

	return place < 0 ? NULL : list_nth(index->items, place);
}

static void
read_defs(TgTfBody *body, TgWire message, uint32 number)
{
	TgField field;

	while (tg_wire_seek(&message, number, &field))
	{
		TgTfDef *def = palloc0(sizeof(TgTfDef));
		const char *device;

		def->message = tg_field_message(&field);
		def->name = tg_wire_get_name(def->message, NODE_NAME);
		def->op = tg_wire_get_name(def->message, NODE_OP);
		device = tg_wire_get_name(def->message, NODE_DEVICE);
		def->device = device[0] ? device : NULL;
		for (TgWire wire = def->message; tg_wire_seek(&wire, NODE_INPUT, &field);)
		{
			char *input = tg_field_name(&field);

			if (input[0] == '^')
				def->controls = lappend(def->controls, input + 1);
			else
				def->inputs = lappend(def->inputs, input);
			if (list_length(def->inputs) + list_length(def->controls) > TG_MAX_NODES)
				tg_wire_damaged(&wire, "a node has too many inputs");
		}
		tg_tf_index_add(&body->defs, def->name, def);
	}
}

static void
read_function(TgTfGraph *graph, TgWire message)
{
	TgWire signature = tg_wire_get_message(message, FUNCTION_SIGNATURE);
	const char *name = tg_wire_get_name(signature, OP_NAME);
	TgTfBody *body = palloc0(sizeof(TgTfBody));
	TgTfIndex results = {0};
	TgField field;

	read_defs(body, message, FUNCTION_NODE);
	while (tg_wire_seek(&message, FUNCTION_RESULT, &field))
		tg_tf_index_add(&results, tg_wire_get_name(tg_field_message(&field), MAP_KEY),
						tg_wire_get_name(field.body, MAP_VALUE));
	while (tg_wire_next(&signature, &field))
	{
		char *argument;

		if (field.number != OP_INPUT && field.number != OP_OUTPUT)
			continue;
		argument = tg_wire_get_name(tg_field_message(&field), ARGUMENT_NAME);
		if (field.number == OP_INPUT)
			tg_tf_index_add(&body->arguments, argument, NULL);
		else if (tg_tf_index_find(&results, argument) != NULL)
			body->results = lappend(body->results, tg_tf_index_find(&results, argument));
		else
			tg_wire_damaged(&field.body, "function \"%s\" lacks a result", tg_name_text(name));
	}
	tg_tf_index_add(&graph->functions, name, body);
}

TgTfGraph *
tg_tf_read_graph(TgWire message)
{
	TgTfGraph *graph = palloc0(sizeof(TgTfGraph));
	TgWire library = tg_wire_get_message(message, GRAPH_LIBRARY);
	TgField field;

	graph->producer =
		tg_wire_get_int(tg_wire_get_message(message, GRAPH_VERSIONS), VERSIONS_PRODUCER);
	read_defs(&graph->main, message, GRAPH_NODE);
	while (tg_wire_seek(&library, LIBRARY_FUNCTION, &field))
		read_function(graph, tg_field_message(&field));
	return graph;
}

bool
tg_tf_map_find(TgWire message, uint32 number, const char *key, TgWire *value)
{
	TgField entry;
	TgField field;

	while (tg_wire_seek(&message, number, &entry))
		if (tg_wire_find(tg_field_message(&entry), MAP_KEY, &field) &&
			tg_string_equal(tg_field_bytes(&field), tg_string(key)))
		{
			*value = tg_wire_get_message(entry.body, MAP_VALUE);
			return true;
		}
	return false;
}

int
tg_tf_onnx_type(int64 code)
{
	if (code > REFERENCE_TYPES)
		code -= REFERENCE_TYPES;
	return code >= 0 && code < lengthof(types) ? types[code].onnx : 0;
}

TgType
tg_tf_read_shape(TgWire message, TgDtype dtype)
{
	TgType type = {dtype};
	TgField field;

	if (tg_wire_get_int(message, SHAPE_UNKNOWN_RANK))
		return (TgType){dtype, TG_UNKNOWN_RANK};
	tg_rank_check(tg_wire_count(message, SHAPE_DIM, TG_WIRE_BYTES));
	while (tg_wire_seek(&message, SHAPE_DIM, &field))
	{
		int64 size = tg_wire_get_int(tg_field_message(&field), DIM_SIZE);

		type.dims[type.rank++] = Max(size, TG_UNKNOWN_DIM);
	}
	return type;
}

TgType
tg_tf_stored_type(const char *name, int code, TgWire shape, double *total)
{
	TgType type = tg_tf_read_shape(shape, tg_onnx_dtype(code));

	if (type.dtype == TG_UNTYPED)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("tensor \"%s\" has an element type that is not supported", tg_name_text(name)),
			errhint("Complex numbers, quantized types and variants are not supported."));
	tg_type_check(&type);
	*total += (double) tg_type_bytes(&type);
	if (*total > TG_MAX_MODEL_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("model is too large"),
				errdetail("With tensor \"%s\" its weights take more than %d MB.",
						  tg_name_text(name), TG_MAX_MODEL_BYTES / (1024 * 1024)));
	return type;
}

/* The field that holds an attribute's value, which must be of this kind. */
static bool
find_attr(const TgTfDef *def, const char *name, uint32 kind, TgField *field)
{
	TgWire value;

	if (!tg_tf_map_find(def->message, NODE_ATTR, name, &value))
		return false;
	if (!tg_wire_find(value, kind, field))
		tg_wire_damaged(&value, "attribute \"%s\" of node \"%s\" is of the wrong kind", name,
						tg_name_text(def->name));
	return true;
}

static TgWire
required_attr(const TgTfDef *def, const char *name, uint32 kind)
{
	TgField field;

	if (!find_attr(def, name, kind, &field))
		tg_wire_damaged(&def->message, "node \"%s\" lacks attribute \"%s\"",
						tg_name_text(def->name), name);
	return tg_field_message(&field);
}

bool
tg_tf_has(const TgTfDef *def, const char *name)
{
	TgWire value;

	return tg_tf_map_find(def->message, NODE_ATTR, name, &value);
}

int64
tg_tf_int(const TgTfDef *def, const char *name, int64 fallback)
{
	TgField field;

	return find_attr(def, name, ATTR_INT, &field) ? tg_field_int(&field) : fallback;
}

bool
tg_tf_bool(const TgTfDef *def, const char *name, bool fallback)
{
	TgField field;

	return find_attr(def, name, ATTR_BOOL, &field) ? tg_field_int(&field) != 0 : fallback;
}

float
tg_tf_float(const TgTfDef *def, const char *name, float fallback)
{
	TgField field;

	return find_attr(def, name, ATTR_FLOAT, &field) ? tg_field_float(&field) : fallback;
}

const char *
tg_tf_string(const TgTfDef *def, const char *name, const char *fallback)
{
	TgField field;

	return find_attr(def, name, ATTR_STRING, &field) ? tg_field_name(&field) : fallback;
}

const char *
tg_tf_function_name(const TgTfDef *def, const char *name)
{
	return tg_wire_get_name(required_attr(def, name, ATTR_FUNCTION), CALLED_NAME);
}

int
tg_tf_type(const TgTfDef *def, const char *name, int fallback)
{
	TgField field;

	return find_attr(def, name, ATTR_TYPE, &field) ? tg_tf_onnx_type(tg_field_int(&field))
												   : fallback;
}

TgTensor *
tg_tf_list(const TgTfDef *def, const char *name, TgDtype dtype)
{
	uint32 number = dtype == TG_INT64 ? ATTR_INT : ATTR_FLOAT;
	TgWire list = tg_tf_has(def, name) ? required_attr(def, name, ATTR_LIST) : tg_wire_open("", 0);
	TgTensor *tensor =
		tg_tensor_create(TG_TYPE(dtype, tg_wire_count(list, number, tg_wire_type_of(dtype))));

	tg_wire_fill(list, number, tg_wire_type_of(dtype), tg_dtype_size(dtype), tensor->data);
	return tensor;
}

/* A list that is too short is filled with its last element, or if empty with zeros. */
static void *
read_listed(TgWire message, int64 code, int64 count)
{
	int onnx = types[code].onnx;
	size_t size = tg_onnx_element_size(onnx);
	TgWireType wire_type = tg_wire_type_of((TgDtype) onnx);
	int64 listed = tg_wire_count(message, types[code].field, wire_type);
	char *elements = tg_memory_allocate(Max(count, listed) * size);

	tg_wire_fill(message, types[code].field, wire_type, size, elements);
	if (listed == 0)
		memset(elements, 0, count * size);
	for (int64 i = listed; listed > 0 && i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		memcpy(elements + i * size, elements + (listed - 1) * size, size);
	}
	return onnx == TG_STRING ? elements : tg_onnx_elements(onnx, elements, count);
}

TgTensor
tg_tf_tensor(const TgTfDef *def, const char *name, double *total)
{
	TgWire message = required_attr(def, name, ATTR_TENSOR);
	int64 code = tg_wire_get_int(message, TENSOR_TYPE);
	int onnx = code < REFERENCE_TYPES ? tg_tf_onnx_type(code) : 0;
	TgType type =
		tg_tf_stored_type(def->name, onnx, tg_wire_get_message(message, TENSOR_SHAPE), total);
	int64 count = tg_type_count(&type);
	TgWire content = tg_wire_get_message(message, TENSOR_CONTENT);

	if (content.next == content.end)
		return (TgTensor){type, read_listed(message, code, count)};
	if (onnx == TG_STRING || content.end - content.next != count * tg_onnx_element_size(onnx))
		tg_wire_damaged(&content, "the content of tensor \"%s\" does not fit its type, %s",
						tg_name_text(def->name), tg_type_text(&type));
	return (TgTensor){type, tg_onnx_elements(onnx, content.next, count)};
}

TgType
tg_tf_noted_shape(const TgTfGraph *graph, const TgTfDef *def, int output)
{
	TgField field;

	if (strncmp(def->op, "Placeholder", strlen("Placeholder")) == 0 && tg_tf_has(def, "shape"))
	{
		TgType type = tg_tf_read_shape(required_attr(def, "shape", ATTR_SHAPE), TG_UNTYPED);

		if (type.rank != 0 || graph->producer > LAST_LOOSE_PRODUCER)
			return type;
	}
	else if (tg_tf_has(def, "_output_shapes"))
		for (TgWire list = required_attr(def, "_output_shapes", ATTR_LIST);
			 tg_wire_seek(&list, ATTR_SHAPE, &field);)
			if (output-- == 0)
				return tg_tf_read_shape(tg_field_message(&field), TG_UNTYPED);
	return (TgType){TG_UNTYPED, TG_UNKNOWN_RANK};
}
