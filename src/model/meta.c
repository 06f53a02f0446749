/*
 * meta.c
 *	  A model's metadata, to and from its graph's properties.
 *
 * A list is one property, with a newline after each item. Within an item a backslash comes before
 * each newline and backslash.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "model/meta.h"

#define TASK_KEY "tgraph.task"
#define SOURCE_KEY "tgraph.source"
#define FEATURES_KEY "tgraph.features"
#define CLASSES_KEY "tgraph.classes"
#define POSITIVE_KEY "tgraph.positive"
#define MAIN_OUTPUT_KEY "tgraph.main_output"
#define LABEL_OUTPUT_KEY "tgraph.label_output"
#define PROBA_OUTPUT_KEY "tgraph.proba_output"

static const char *const task_names[] = {
	[TG_TASK_TENSOR] = "tensor",
	[TG_TASK_REGRESSION] = "regression",
	[TG_TASK_CLASSIFICATION] = "classification",
	[TG_TASK_CLUSTERING] = "clustering",
	[TG_TASK_ANOMALY] = "anomaly",
};

const char *
tg_task_name(TgTask task)
{
	return task_names[task];
}

static TgTask
task_from_name(const char *name)
{
	if (name == NULL)
		return TG_TASK_TENSOR;
	for (int task = 0; task < (int) lengthof(task_names); task++)
		if (strcmp(name, task_names[task]) == 0)
			return (TgTask) task;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the model names the unknown task \"%s\"", tg_name_text(name)));
}

static List *
split_list(const char *text)
{
	List *items = NIL;
	char *item;
	char *end;

	if (text == NULL)
		return NIL;
	item = end = palloc(strlen(text) + 1);
	for (; *text != '\0'; text++)
	{
		if (*text == '\n')
		{
			*end++ = '\0';
			items = lappend(items, item);
			item = end;
			continue;
		}
		if (*text == '\\' && text[1] != '\0')
			text++;
		*end++ = *text;
	}
	*end = '\0';
	return end > item ? lappend(items, item) : items;
}

static const char *
join_list(const List *items)
{
	StringInfoData text;
	ListCell *cell;

	if (items == NIL)
		return NULL;
	initStringInfo(&text);
	foreach(cell, items)
	{
		for (const char *next = lfirst(cell); *next != '\0'; next++)
		{
			if (*next == '\n' || *next == '\\')
				appendStringInfoChar(&text, '\\');
			appendStringInfoCharMacro(&text, *next);
		}
		appendStringInfoChar(&text, '\n');
	}
	return text.data;
}

TgMeta *
tg_meta_read(const TgGraph *graph)
{
	TgMeta *meta = palloc0(sizeof(TgMeta));

	meta->task = task_from_name(tg_graph_property(graph, TASK_KEY));
	meta->source = tg_graph_property(graph, SOURCE_KEY);
	meta->features = split_list(tg_graph_property(graph, FEATURES_KEY));
	meta->classes = split_list(tg_graph_property(graph, CLASSES_KEY));
	meta->positive = tg_graph_property(graph, POSITIVE_KEY);
	meta->main_output = tg_graph_property(graph, MAIN_OUTPUT_KEY);
	meta->label_output = tg_graph_property(graph, LABEL_OUTPUT_KEY);
	meta->proba_output = tg_graph_property(graph, PROBA_OUTPUT_KEY);
	return meta;
}

void
tg_meta_write(TgGraph *graph, const TgMeta *meta)
{
	MemoryContext caller = MemoryContextSwitchTo(graph->context);

	tg_graph_set_property(graph, TASK_KEY, tg_task_name(meta->task));
	tg_graph_set_property(graph, SOURCE_KEY, meta->source);
	tg_graph_set_property(graph, FEATURES_KEY, join_list(meta->features));
	tg_graph_set_property(graph, CLASSES_KEY, join_list(meta->classes));
	tg_graph_set_property(graph, POSITIVE_KEY, meta->positive);
	tg_graph_set_property(graph, MAIN_OUTPUT_KEY, meta->main_output);
	tg_graph_set_property(graph, LABEL_OUTPUT_KEY, meta->label_output);
	tg_graph_set_property(graph, PROBA_OUTPUT_KEY, meta->proba_output);
	MemoryContextSwitchTo(caller);
}
