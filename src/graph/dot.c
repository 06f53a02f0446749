/*
 * dot.c
 *	  Drawing a graph.
 *
 * Inputs and outputs are ovals and ops are boxes. An edge is a value, labelled with its type.
 * Constants are lines in the boxes that use them, which keeps the picture as narrow as the network.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/dot.h"

/* A node may have thousands of constants; its box lists the first of them. */
#define MAX_LISTED_CONSTANTS 8

/* Within quotes Graphviz gives meaning to backslashes and to HTML's entities. */
static void
write_text(StringInfo out, const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (*text == '"' || *text == '\\')
			appendStringInfo(out, "\\%c", *text);
		else if (*text == '&')
			appendStringInfoString(out, "&amp;");
		else if (*text == '\n')
			appendStringInfoString(out, "\\n");
		else
			appendStringInfoChar(out, (unsigned char) *text < ' ' ? ' ' : *text);
	}
}

static void
write_type(StringInfo out, const TgDeclared *declared)
{
	const TgType *type = &declared->type;

	if (type->dtype == TG_UNTYPED)
		return;
	appendStringInfoString(out, tg_dtype_name(type->dtype));
	for (int axis = 0; axis < type->rank; axis++)
	{
		appendStringInfoChar(out, axis == 0 ? '[' : ',');
		if (type->dims[axis] != TG_UNKNOWN_DIM)
			appendStringInfo(out, "%lld", (long long) type->dims[axis]);
		else
			write_text(out, declared->dim_names[axis] ? declared->dim_names[axis] : "?");
	}
	if (type->rank > 0)
		appendStringInfoChar(out, ']');
}

static int64
parameter_count(const TgValue *value)
{
	return value->trainable ? tg_type_count(&value->known.type) : 0;
}

static void
write_parameter_count(StringInfo out, int64 count)
{
	appendStringInfo(out, "%lld parameter%s", (long long) count, count == 1 ? "" : "s");
}

static void
write_oval(StringInfo out, char prefix, const TgValue *value, const char *colour)
{
	appendStringInfo(out, "\t%c%d [shape=oval, fillcolor=\"%s\", label=\"", prefix, value->id,
					 colour);
	write_text(out, value->name);
	appendStringInfoString(out, "\"];\n");
}

/* A node goes by the id of its first output. */
static void
write_edge(StringInfo out, const TgValue *value, const TgDeclared *types, char prefix, int id)
{
	const TgValue *source = value->producer ? value->producer->outputs[0] : value;

	appendStringInfo(out, "\tv%d -> %c%d [label=\" ", source->id, prefix, id);
	write_type(out, &types[value->id]);
	appendStringInfoString(out, "\"];\n");
}

static void
write_node(StringInfo out, const TgNode *node, const TgDeclared *types)
{
	int id = node->outputs[0]->id;
	int64 parameters = 0;
	int constants = 0;

	appendStringInfo(out, "\tv%d [label=\"", id);
	for (int i = 0; i < node->noutputs; i++)
	{
		write_text(out, node->outputs[i]->name);
		appendStringInfoString(out, i + 1 < node->noutputs ? ", " : " = ");
	}
	write_text(out, node->op_type);
	for (int i = 0; i < node->ninputs; i++)
	{
		const TgValue *input = node->inputs[i];

		if (input == NULL || !tg_value_is_constant(input))
			continue;
		parameters += parameter_count(input);
		if (++constants > MAX_LISTED_CONSTANTS)
			continue;
		appendStringInfoString(out, "\\n");
		write_text(out, psprintf("%s %s", input->name, tg_shape_text(&input->known.type)));
	}
	if (constants > MAX_LISTED_CONSTANTS)
		appendStringInfo(out, "\\nand %d more", constants - MAX_LISTED_CONSTANTS);
	if (parameters > 0)
	{
		appendStringInfoString(out, "\\n");
		write_parameter_count(out, parameters);
	}
	appendStringInfo(out, "\"%s];\n", parameters > 0 ? ", fillcolor=\"#fff2cc\"" : "");

	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && !tg_value_is_constant(node->inputs[i]))
			write_edge(out, node->inputs[i], types, 'v', id);
}

void
tg_dot_write(StringInfo out, const TgGraph *graph, const TgDeclared *types)
{
	int64 parameters = 0;
	ListCell *cell;

	foreach(cell, graph->values)
		parameters += parameter_count(lfirst(cell));
	appendStringInfoString(out, "digraph model {\n\tlabel=\"");
	if (graph->description != NULL && graph->description[0] != '\0')
		write_text(out, psprintf("%s\n", graph->description));
	write_parameter_count(out, parameters);
	appendStringInfoString(
		out, "\";\n"
			 "\tgraph [labelloc=t, fontname=Helvetica, fontsize=12, ranksep=0.2];\n"
			 "\tnode [shape=box, style=\"rounded,filled\", fillcolor=\"#f3f3f3\", height=0.3, "
			 "fontname=Helvetica, fontsize=10];\n"
			 "\tedge [fontname=Helvetica, fontsize=9, arrowsize=0.7];\n");

	foreach(cell, graph->inputs)
		write_oval(out, 'v', lfirst(cell), "#d9ead3");
	foreach(cell, graph->nodes)
	{
		CHECK_FOR_INTERRUPTS();
		write_node(out, lfirst(cell), types);
	}
	foreach(cell, graph->outputs)
	{
		const TgValue *output = lfirst(cell);

		write_oval(out, 'o', output, "#cfe2f3");
		if (!tg_value_is_constant(output))
			write_edge(out, output, types, 'o', output->id);
	}
	appendStringInfoString(out, "}\n");
}
