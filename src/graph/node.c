/*
 * node.c
 *	  Reading a node's inputs and attributes, and errors that name a node.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "graph/graph.h"

void
tg_node_error(const TgNode *node, int sqlstate, const char *format, ...)
{
	const char *name = node->name;
	StringInfoData problem;
	int needed = 0;

	initStringInfo(&problem);
	do
	{
		va_list arguments;

		enlargeStringInfo(&problem, needed);
		va_start(arguments, format);
		needed = appendStringInfoVA(&problem, format, arguments);
		va_end(arguments);
	} while (needed != 0);

	if ((name == NULL || name[0] == '\0') && node->noutputs > 0)
		name = node->outputs[0]->name;
	if (name == NULL)
		ereport(ERROR, errcode(sqlstate),
				errmsg("%s: %s", tg_name_text(node->op_type), problem.data));
	ereport(ERROR, errcode(sqlstate),
			errmsg("%s node \"%s\": %s", tg_name_text(node->op_type), tg_name_text(name),
				   problem.data));
}

bool
tg_node_inputs_are_typed(const TgNode *node)
{
	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && !tg_value_is_typed(node->inputs[i]))
			return false;
	return true;
}

static TG_NORETURN void
wrong_kind(const TgNode *node, const char *name, const char *expected)
{
	tg_node_error(node, ERRCODE_DATATYPE_MISMATCH, "attribute \"%s\" must be %s", name, expected);
}

/* The elements of an attribute that is a single value or a list. */
static const void *
get_list(const TgNode *node, const char *name, TgDtype dtype, const char *expected, int64 *count)
{
	const TgAttr *attr = tg_attr_find(node->attrs, name);

	*count = 0;
	if (attr == NULL)
		return NULL;
	if (attr->kind == TG_ATTR_GRAPH || attr->value.type.rank > 1)
		wrong_kind(node, name, expected);
	*count = tg_type_count(&attr->value.type);
	if (attr->value.type.dtype == dtype || *count == 0)
		return attr->value.data;
	if (dtype == TG_FLOAT32 && attr->value.type.dtype == TG_INT64)
	{
		float *floats = tg_memory_allocate(*count * sizeof(float));

		for (int64 i = 0; i < *count; i++)
			floats[i] = (float) ((const int64 *) attr->value.data)[i];
		return floats;
	}
	wrong_kind(node, name, expected);
}

static const void *
get_single(const TgNode *node, const char *name, TgDtype dtype, const char *expected)
{
	int64 count;
	const void *elements = get_list(node, name, dtype, expected, &count);

	if (count != 1 && tg_node_has(node, name))
		wrong_kind(node, name, expected);
	return elements;
}

bool
tg_node_has(const TgNode *node, const char *name)
{
	return tg_attr_find(node->attrs, name) != NULL;
}

int64
tg_node_int(const TgNode *node, const char *name, int64 fallback)
{
	const int64 *value = get_single(node, name, TG_INT64, "an integer");

	return value ? *value : fallback;
}

float
tg_node_float(const TgNode *node, const char *name, float fallback)
{
	const float *value = get_single(node, name, TG_FLOAT32, "a number");

	return value ? *value : fallback;
}

const char *
tg_node_string(const TgNode *node, const char *name, const char *fallback)
{
	const TgString *value = get_single(node, name, TG_STRING, "a string");

	if (value == NULL)
		return fallback;
	return value->length > 0 ? pnstrdup(value->bytes, value->length) : "";
}

const int64 *
tg_node_ints(const TgNode *node, const char *name, int64 *count)
{
	return get_list(node, name, TG_INT64, "a list of integers", count);
}

const float *
tg_node_floats(const TgNode *node, const char *name, int64 *count)
{
	return get_list(node, name, TG_FLOAT32, "a list of numbers", count);
}

const TgString *
tg_node_strings(const TgNode *node, const char *name, int64 *count)
{
	return get_list(node, name, TG_STRING, "a list of strings", count);
}

const TgTensor *
tg_node_tensor(const TgNode *node, const char *name)
{
	const TgAttr *attr = tg_attr_find(node->attrs, name);

	if (attr != NULL && attr->kind == TG_ATTR_GRAPH)
		wrong_kind(node, name, "a tensor");
	return attr ? &attr->value : NULL;
}

TgGraph *
tg_node_graph(const TgNode *node, const char *name)
{
	const TgAttr *attr = tg_attr_find(node->attrs, name);

	if (attr == NULL || attr->kind != TG_ATTR_GRAPH)
		wrong_kind(node, name, "a graph");
	return attr->graph;
}

int
tg_node_choice(const TgNode *node, const char *name, const char *const *choices)
{
	const char *value = tg_node_string(node, name, choices[0]);
	StringInfoData valid;

	for (int i = 0; choices[i] != NULL; i++)
		if (strcmp(choices[i], value) == 0)
			return i;

	initStringInfo(&valid);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&valid, "%s\"%s\"", i > 0 ? ", " : "", choices[i]);
	tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
				  "attribute \"%s\" must be one of %s, found \"%s\"", name, valid.data,
				  tg_name_text(value));
}
