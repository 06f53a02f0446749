/*
 * seal.c
 *	  The two ways that a model comes to be: a graph is sealed, or bytes are verified.
 *
 * Both end in the same checks of the metadata, so its readers may rely on them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "model/trial.h"
#include "model/value.h"
#include "ops/registry.h"

/* Classes without names are numbered, up to this many. */
#define MAX_NUMBERED_CLASSES 100000

/* NULL if name is, or if the graph has no such output. */
static const TgValue *
find_output(const TgGraph *graph, const char *name)
{
	ListCell *cell;

	foreach(cell, graph->outputs)
		if (name != NULL && strcmp(((TgValue *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* The elements in a batch of one row; -1 if the graph does not say. */
static int64
row_width(const TgValue *value)
{
	TgType type;

	if (value == NULL || value->declared == NULL || value->declared->type.dtype == TG_UNTYPED ||
		value->declared->type.rank == TG_UNKNOWN_RANK)
		return -1;
	type = value->declared->type;
	if (type.rank > 0 && type.dims[0] == TG_UNKNOWN_DIM)
		type.dims[0] = 1;
	for (int axis = 1; axis < type.rank; axis++)
		if (type.dims[axis] == TG_UNKNOWN_DIM)
			return -1;
	tg_type_check(&type);
	return tg_type_count(&type);
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

static void
check_distinct(const List *names, const char *what)
{
	List *sorted = list_copy(names);

	list_sort(sorted, compare_names);
	for (int i = 1; i < list_length(sorted); i++)
		if (strcmp(list_nth(sorted, i - 1), list_nth(sorted, i)) == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s \"%s\" is named twice", what, tg_name_text(list_nth(sorted, i))));
}

static void
check_features(const TgGraph *graph, const TgMeta *meta)
{
	int64 width = 0;
	ListCell *cell;

	if (meta->features == NIL)
		return;
	check_distinct(meta->features, "feature");
	foreach(cell, graph->inputs)
	{
		if (row_width(lfirst(cell)) < 0)
			return;
		width += row_width(lfirst(cell));
	}
	if (width != list_length(meta->features))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrong number of feature names: expected %lld, found %d", (long long) width,
					   list_length(meta->features)),
				errhint("Name each element of the model's inputs, in order."));
}

/*
 * The output whose elements stand for the classes. Scores beside a label may be for pairs of them.
 */
static const TgValue *
class_output(const TgGraph *graph, const TgMeta *meta)
{
	if (meta->proba_output != NULL)
		return find_output(graph, meta->proba_output);
	return meta->label_output == NULL ? find_output(graph, meta->main_output) : NULL;
}

static bool
classes_fit(const TgGraph *graph, const TgMeta *meta)
{
	int64 width = row_width(class_output(graph, meta));
	int count = list_length(meta->classes);

	return count == 0 || width < 0 || width == count || (width == 1 && count == 2);
}

static bool
has_class(const TgMeta *meta, const char *label)
{
	ListCell *cell;

	foreach(cell, meta->classes)
		if (strcmp(lfirst(cell), label) == 0)
			return true;
	return false;
}

static void
check_classes(const TgGraph *graph, const TgMeta *meta)
{
	check_distinct(meta->classes, "class");
	if (!classes_fit(graph, meta))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrong number of classes: output \"%s\" has %lld values a row, found %d "
					   "classes",
					   tg_name_text(class_output(graph, meta)->name),
					   (long long) row_width(class_output(graph, meta)),
					   list_length(meta->classes)));
	if (meta->positive == NULL)
		return;
	if (list_length(meta->classes) != 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a positive class needs a model with two classes, found %d",
					   list_length(meta->classes)));
	if (!has_class(meta, meta->positive))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("positive class \"%s\" is not a class of the model",
					   tg_name_text(meta->positive)),
				errdetail("Its classes are \"%s\" and \"%s\".",
						  tg_name_text(linitial(meta->classes)),
						  tg_name_text(lsecond(meta->classes))));
}

static void
check_has_outputs(const TgGraph *graph)
{
	if (graph->outputs == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("model has no outputs"));
}

static void
check_meta(const TgGraph *graph, const TgMeta *meta)
{
	const char *outputs[] = {meta->main_output, meta->label_output, meta->proba_output};

	if (meta->main_output == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("model names no main output"));
	for (int i = 0; i < (int) lengthof(outputs); i++)
		if (outputs[i] != NULL && find_output(graph, outputs[i]) == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("model has no output \"%s\"", tg_name_text(outputs[i])));
	check_features(graph, meta);
	check_classes(graph, meta);
}

/* A graph that was built on another inherits metadata about outputs that it may not have. */
static void
choose_outputs(const TgGraph *graph, TgMeta *meta)
{
	bool lost_main = meta->main_output != NULL && find_output(graph, meta->main_output) == NULL;
	ListCell *cell;

	if (find_output(graph, meta->label_output) == NULL)
		meta->label_output = NULL;
	if (find_output(graph, meta->proba_output) == NULL)
		meta->proba_output = NULL;
	if (find_output(graph, meta->main_output) == NULL)
		meta->main_output = meta->proba_output;
	foreach(cell, graph->outputs)
		if (meta->main_output == NULL && lfirst(cell) != find_output(graph, meta->label_output))
			meta->main_output = ((TgValue *) lfirst(cell))->name;
	if (meta->main_output == NULL)
		meta->main_output = meta->label_output;

	if (lost_main && meta->label_output == NULL && meta->proba_output == NULL)
	{
		meta->task = TG_TASK_TENSOR;
		if (!classes_fit(graph, meta))
		{
			meta->classes = NIL;
			meta->positive = NULL;
		}
	}
}

/* Whether a row of the output is one distribution over classes, or the second of two. */
static bool
is_probability(const TgValue *output)
{
	const TgNode *node = output->producer;
	const TgType *type;
	int64 width = row_width(output);
	int64 axis;

	while (node != NULL && (width == 1 ? (tg_registry_find(node->op_type)->flags & TG_OP_VIEW) != 0
									   : strcmp(node->op_type, "Identity") == 0))
		node = node->inputs[0]->producer;
	if (node == NULL || width < 1)
		return false;
	if (strcmp(node->op_type, "Sigmoid") == 0)
		return width == 1;
	if (strcmp(node->op_type, "Softmax") != 0 || width == 1)
		return false;
	type = &output->declared->type;
	axis = tg_node_int(node, "axis", -1);
	axis += axis < 0 ? type->rank : 0;
	return axis >= 0 && axis < type->rank && type->dims[axis] == width;
}

static void
choose_task(const TgGraph *graph, TgMeta *meta)
{
	const TgValue *output = find_output(graph, meta->main_output);

	if ((meta->task == TG_TASK_TENSOR || meta->task == TG_TASK_CLASSIFICATION) &&
		meta->proba_output == NULL && meta->label_output == NULL && is_probability(output))
		meta->proba_output = meta->main_output;
	if (meta->task != TG_TASK_TENSOR)
		return;
	if (meta->classes != NIL || meta->proba_output != NULL || meta->label_output != NULL)
		meta->task = TG_TASK_CLASSIFICATION;
	else if (row_width(output) == 1 && tg_dtype_is_float(output->declared->type.dtype))
		meta->task = TG_TASK_REGRESSION;
}

static bool
spells(const char *label, const char *const *spellings)
{
	for (; *spellings != NULL; spellings++)
		if (pg_strcasecmp(label, *spellings) == 0)
			return true;
	return false;
}

static void
choose_classes(const TgGraph *graph, TgMeta *meta)
{
	static const char *const yes[] = {"1", "1.0", "true", NULL};
	static const char *const no[] = {"0", "0.0", "-1", "-1.0", "false", NULL};
	int64 width = row_width(class_output(graph, meta));

	/* A model that gives its own labels does not say by its shapes what they are. */
	if (meta->classes == NIL && meta->label_output == NULL && width >= 1 &&
		width <= MAX_NUMBERED_CLASSES &&
		(meta->task == TG_TASK_CLASSIFICATION || meta->positive != NULL))
		for (int i = 0; i < Max(width, 2); i++)
			meta->classes = lappend(meta->classes, psprintf("%d", i));

	if (meta->task != TG_TASK_CLASSIFICATION || list_length(meta->classes) != 2)
		return;
	for (int i = 0; i < 2 && meta->positive == NULL; i++)
		if (spells(list_nth(meta->classes, i), yes) && spells(list_nth(meta->classes, 1 - i), no))
			meta->positive = list_nth(meta->classes, i);
}

Datum
tg_model_seal(TgGraph *graph)
{
	MemoryContext caller = MemoryContextSwitchTo(graph->context);
	TgMeta *meta = tg_meta_read(graph);

	check_has_outputs(graph);
	tg_graph_name_values(graph);
	tg_trial_compile(graph);
	choose_outputs(graph, meta);
	choose_task(graph, meta);
	choose_classes(graph, meta);
	check_meta(graph, meta);
	tg_meta_write(graph, meta);
	MemoryContextSwitchTo(caller);
	return tg_model_pack(graph);
}

void
tg_model_verify(const struct varlena *bytes)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph verify", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	TgGraph *graph;

	tg_model_check_bytes(bytes);
	graph = tg_model_open(PointerGetDatum(bytes));
	check_has_outputs(graph);
	check_meta(graph, tg_meta_read(graph));
	tg_trial_check_nodes(graph);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}
