/*
 * import_options.c
 *	  The import options that mean the same for every format.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "frontend/import.h"
#include "graph/spelling.h"

TgValue *
tg_import_find_value(TgGraph *graph, const char *key, const char *name)
{
	TgValue *value = tg_graph_find_spelt(graph, name);
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		if (value != NULL)
			break;
		if (node->name != NULL && strcmp(node->name, name) == 0)
			value = node->outputs[0];
	}
	CHECK_FOR_INTERRUPTS();
	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("option \"%s\" names \"%s\", which the model does not have", key,
					   tg_name_text(name)),
				errhint("tgraph.nodes() lists a model's nodes and values."));
	return value;
}

static List *
find_values(TgImport *import, const char *key)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, tg_import_names(import, key))
	{
		TgValue *value = tg_import_find_value(import->builder->graph, key, lfirst(cell));

		if (list_member_ptr(values, value))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("option \"%s\" names \"%s\" twice", key, tg_name_text(lfirst(cell))));
		values = lappend(values, value);
	}
	return values;
}

/* An inner value that becomes an input has the batch as its first axis, if the inputs do. */
static TgDeclared
declare_cut(const TgGraph *graph, const TgValue *value)
{
	TgDeclared declared = {value->known.type};
	const TgValue *first = graph->inputs ? linitial(graph->inputs) : NULL;

	if (list_member_ptr(graph->inputs, value))
		return *value->declared;
	if (!tg_value_is_typed(value))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("\"%s\" cannot become an input, because its type is not known",
					   tg_name_text(value->name)));
	if (value->producer != NULL && first != NULL &&
		first->declared->type.dims[0] == TG_UNKNOWN_DIM && declared.type.rank > 0 &&
		declared.type.dims[0] == 1)
		declared.type.dims[0] = TG_UNKNOWN_DIM;
	return declared;
}

/* Without a choice of inputs, those that the outputs need stay. */
static List *
complete_inputs(const TgGraph *graph, List *chosen, const List *outputs)
{
	bool *needed = tg_graph_needed(graph, outputs, chosen);
	List *inputs = list_copy(chosen);
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		TgValue *input = lfirst(cell);

		if (!needed[input->id] || list_member_ptr(chosen, input))
			continue;
		if (chosen != NIL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the outputs need input \"%s\", which option \"inputs\" leaves out",
						   tg_name_text(input->name)));
		inputs = lappend(inputs, input);
	}
	return inputs;
}

static bool
is_output(TgGraph *graph, const char *name)
{
	return name != NULL && list_member_ptr(graph->outputs, tg_graph_find(graph, name));
}

/* Forgets what the file said of inputs and outputs that are gone. */
static void
trim_meta(TgMeta *meta, TgGraph *graph, bool same_inputs)
{
	if (!same_inputs)
		meta->features = NIL;
	if (!is_output(graph, meta->label_output))
		meta->label_output = NULL;
	if (!is_output(graph, meta->proba_output))
		meta->proba_output = NULL;
	if (meta->main_output != NULL && !is_output(graph, meta->main_output))
		*meta = (TgMeta){.source = meta->source, .features = meta->features};
}

static bool
same_values(const List *a, const List *b)
{
	ListCell *in_a;
	ListCell *in_b;

	forboth(in_a, a, in_b, b)
		if (lfirst(in_a) != lfirst(in_b))
			return false;
	return list_length(a) == list_length(b);
}

void
tg_import_select(TgImport *import)
{
	TgGraph *graph = import->builder->graph;
	List *inputs = find_values(import, "inputs");
	List *outputs = find_values(import, "outputs");
	TgBuilder *builder;
	TgValue **map;
	ListCell *cell;

	if (inputs == NIL && outputs == NIL)
		return;
	tg_graph_name_values(graph);
	if (outputs == NIL)
		outputs = graph->outputs;
	inputs = complete_inputs(graph, inputs, outputs);

	builder = tg_builder_create();
	builder->stand_in = import->builder->stand_in;
	builder->graph->description = graph->description;
	builder->graph->properties = graph->properties;
	map = palloc0(sizeof(TgValue *) * list_length(graph->values));
	foreach(cell, inputs)
	{
		const TgValue *input = lfirst(cell);
		TgDeclared declared = declare_cut(graph, input);

		map[input->id] = tg_builder_input(builder, input->name, &declared);
	}
	tg_builder_replay(builder, graph, outputs, map, true);
	foreach(cell, outputs)
	{
		const TgValue *output = lfirst(cell);

		if (tg_builder_output(builder, map[output->id], NULL)->declared == NULL)
			map[output->id]->declared = output->declared;
	}
	import->builder = builder;
	trim_meta(import->meta, builder->graph, same_values(inputs, graph->inputs));
}

/* The names in a graph of their own, which finds them by hash; a value's id is its place. */
static TgGraph *
index_names(const List *names)
{
	TgGraph *index = tg_graph_create();
	ListCell *cell;

	foreach(cell, names)
		tg_graph_add_value(index, lfirst(cell));
	return index;
}

/* A name of the file's own in another place is a mix-up, and would give wrong answers silently. */
static void
check_order(const List *given, const List *own, const char *key)
{
	TgGraph *index = index_names(own);
	ListCell *cell;

	foreach(cell, given)
	{
		const TgValue *found = tg_graph_find(index, lfirst(cell));

		if (found != NULL && found->id != foreach_current_index(cell))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" has the model's own names in another order", key),
				errdetail("\"%s\" is number %d in the model, and number %d in the option.",
						  tg_name_text(found->name), found->id + 1,
						  foreach_current_index(cell) + 1),
				errhint(
					"The option renames by position. Leave it out, or keep to the model's order."));
	}
}

static void
check_count(const List *given, int64 expected, const char *key)
{
	if (expected != list_length(given))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrong number of names in option \"%s\": expected %lld, found %d", key,
					   (long long) expected, list_length(given)));
}

/* The inputs' names, if each input is one feature. */
static List *
column_inputs(const TgGraph *graph)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgValue *input = lfirst(cell);

		if (tg_import_row_width(input) != 1)
			return NIL;
		names = lappend(names, pstrdup(input->name));
	}
	return names;
}

static void
rename_features(TgImport *import, List *features)
{
	TgMeta *meta = import->meta;

	if (meta->features != NIL)
		check_count(features, list_length(meta->features), "features");
	check_order(features, meta->features ? meta->features : column_inputs(import->builder->graph),
				"features");
	meta->features = features;
}

static TgAttr *
labels_attr(const char *name, const List *labels, TgDtype dtype)
{
	TgTensor *tensor = tg_tensor_create(TG_TYPE(dtype, list_length(labels)));
	ListCell *cell;

	foreach(cell, labels)
	{
		if (dtype == TG_STRING)
			((TgString *) tensor->data)[foreach_current_index(cell)] = tg_string(lfirst(cell));
		else
			((int64 *) tensor->data)[foreach_current_index(cell)] = pg_strtoint64(lfirst(cell));
	}
	return dtype == TG_STRING ? tg_attr_strings(name, list_length(labels), tensor->data)
							  : tg_attr_ints(name, list_length(labels), tensor->data);
}

/* Has the model's own label come out under the new names, in an export too. */
static void
relabel(TgImport *import, const List *classes)
{
	TgBuilder *builder = import->builder;
	TgValue *label = tg_graph_find(builder->graph, import->meta->label_output);
	bool is_text = label->known.type.dtype == TG_STRING ||
				   (label->declared != NULL && label->declared->type.dtype == TG_STRING);
	TgAttr *keys = is_text ? labels_attr("keys_strings", import->meta->classes, TG_STRING)
						   : labels_attr("keys_int64s", import->meta->classes, TG_INT64);
	TgValue *renamed =
		tg_emit_with(builder, "LabelEncoder",
					 list_make2(keys, labels_attr("values_strings", classes, TG_STRING)),
					 is_text ? label : tg_emit_cast(builder, label, TG_INT64));
	const char *name = label->name;
	ListCell *cell;

	while (tg_graph_find(builder->graph, name) != NULL)
		name = psprintf("%s_own", name);
	tg_graph_set_name(builder->graph, label, name);
	tg_graph_set_name(builder->graph, renamed, import->meta->label_output);
	foreach(cell, builder->graph->outputs)
		if (lfirst(cell) == label)
			lfirst(cell) = renamed;
}

static void
rename_classes(TgImport *import, List *classes)
{
	TgMeta *meta = import->meta;
	bool changed = false;
	ListCell *own;
	ListCell *given;

	if (meta->task == TG_TASK_REGRESSION || meta->task == TG_TASK_ANOMALY)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"classes\" does not apply to a model whose task is %s",
					   tg_task_name(meta->task)));

	/* A model that lists no classes gives their numbers. */
	if (meta->classes == NIL)
		foreach(given, classes)
			meta->classes = lappend(meta->classes, psprintf("%d", foreach_current_index(given)));
	else
	{
		check_count(classes, list_length(meta->classes), "classes");
		check_order(classes, meta->classes, "classes");
	}
	forboth(own, meta->classes, given, classes)
		changed |= strcmp(lfirst(own), lfirst(given)) != 0;
	if (changed && meta->label_output != NULL)
		relabel(import, classes);
	if (changed)
		meta->positive = NULL;
	meta->classes = classes;
}

void
tg_import_rename(TgImport *import)
{
	List *features = tg_import_names(import, "features");
	List *classes = tg_import_names(import, "classes");
	const char *positive = tg_option_string(import->options, "positive", NULL);

	if (features != NIL)
		rename_features(import, features);
	if (classes != NIL)
		rename_classes(import, classes);
	if (positive != NULL)
		import->meta->positive = pg_server_to_any(positive, strlen(positive), PG_UTF8);
}
