/*
 * signature.c
 *	  What a model takes for one row.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "features/integers.h"

static void
describe_input(TgInput *input, const TgValue *value)
{
	TgType *type = &input->type;
	bool open;

	input->name = tg_name_text(value->name);
	*type = value->declared->type;
	input->declared = type->dtype;
	open = type->rank == TG_UNKNOWN_RANK;
	input->batched = open || (type->rank > 0 && (type->dims[0] < 0 || type->dims[0] == 1));
	if (input->batched)
		type->dims[0] = 1;
	for (int axis = 0; axis < type->rank; axis++)
		open |= type->dims[axis] < 0;
	if (!open)
		tg_type_check(type);
	input->count = open ? -1 : tg_type_count(type);
}

/* The names are those of all elements, or else of the inputs. */
static void
name_features(TgSignature *signature, const List *features)
{
	int count = list_length(features);
	const char **names = palloc(sizeof(char *) * count);
	TgInput *first = signature->inputs;

	for (int i = 0; i < count; i++)
		names[i] = tg_name_text(list_nth(features, i));
	if (signature->ninputs == 1 && first->count < 0 && count > 1 &&
		tg_input_fit(first, &TG_TYPE(first->type.dtype, count), &first->type))
		signature->count = first->count = count;

	for (int i = 0; i < signature->ninputs; i++)
	{
		TgInput *input = &signature->inputs[i];

		if (count == signature->count)
		{
			input->features = names;
			names += input->count;
		}
		else if (count == signature->ninputs)
			input->name = names[i];
	}
}

static const TgString *
choose_null_string(const TgLoadedModel *model)
{
	static const TgString empty = {0};
	static const TgString zero_byte = {"", 1};

	if (tg_graph_property(model->graph, TG_PROPERTY_NEEDS_TEXT) != NULL ||
		(model->meta->source != NULL && strcmp(model->meta->source, "tensorflow") == 0))
		return NULL;
	return tg_graph_property(model->graph, TG_PROPERTY_DISTINCT_NULL) ? &zero_byte : &empty;
}

static bool
is_answer(const TgMeta *meta, const TgValue *output)
{
	const char *names[] = {meta->main_output, meta->label_output, meta->proba_output};

	for (int i = 0; i < (int) lengthof(names); i++)
		if (names[i] != NULL && strcmp(names[i], output->name) == 0)
			return true;
	return false;
}

/* An input that nothing reads stays, as whoever made the model expects it to be passed. */
static List *
choose_inputs(const TgLoadedModel *model)
{
	const TgGraph *graph = model->graph;
	List *answers = NIL;
	List *inputs = NIL;
	bool *for_answers;
	bool *for_any;
	List *results;
	ListCell *cell;

	if (model->meta->features != NIL || list_length(graph->inputs) < 2)
		return graph->inputs;
	foreach(cell, graph->outputs)
		if (is_answer(model->meta, lfirst(cell)))
			answers = lappend(answers, lfirst(cell));
	for_answers = tg_graph_needed(graph, answers, NIL);
	results = list_copy(graph->outputs);
	foreach(cell, graph->nodes)
		results = lappend(results, ((TgNode *) lfirst(cell))->outputs[0]);
	for_any = tg_graph_needed(graph, results, NIL);
	list_free(results);
	foreach(cell, graph->inputs)
		if (for_answers[((TgValue *) lfirst(cell))->id] || !for_any[((TgValue *) lfirst(cell))->id])
			inputs = lappend(inputs, lfirst(cell));
	pfree(for_answers);
	pfree(for_any);
	return inputs;
}

/* Sealing has made sure that there is one. */
static const TgValue *
main_output(const TgLoadedModel *model)
{
	ListCell *cell;

	foreach(cell, model->graph->outputs)
		if (strcmp(((TgValue *) lfirst(cell))->name, model->meta->main_output) == 0)
			return lfirst(cell);
	elog(ERROR, "the model has no main output");
}

/* A file has no batch axis, but the network behind its decoder may declare one. */
static bool
output_is_batched(const TgSignature *signature, const TgLoadedModel *model)
{
	const TgDeclared *output = main_output(model)->declared;
	bool declares_batch = output != NULL && output->type.rank > 0 &&
						  (output->type.dims[0] == 1 || output->dim_names[0] != NULL);

	for (int i = 0; i < signature->ninputs; i++)
	{
		const TgInput *input = &signature->inputs[i];

		if (input->batched ||
			(declares_batch && input->type.rank == 0 && input->declared == TG_STRING))
			return true;
	}
	return false;
}

static void
describe(TgSignature *signature, const TgLoadedModel *model)
{
	ListCell *cell;

	signature->values = choose_inputs(model);
	signature->ninputs = list_length(signature->values);
	signature->inputs = palloc0(sizeof(TgInput) * signature->ninputs);
	foreach(cell, signature->values)
	{
		const TgValue *value = lfirst(cell);
		TgInput *input = &signature->inputs[foreach_current_index(cell)];

		describe_input(input, value);
		input->flattens = tg_graph_property(model->graph, TG_PROPERTY_FLATTENS) != NULL;
		if (input->count < 0 || signature->count < 0)
			signature->count = -1;
		else
			signature->count += input->count;
	}
	signature->imputes = tg_graph_property(model->graph, TG_PROPERTY_IMPUTES) != NULL;
	tg_integers_allow_missing(signature, model->graph);
	if (model->meta->features != NIL)
		name_features(signature, model->meta->features);
	signature->batched = output_is_batched(signature, model);
	signature->null_string = choose_null_string(model);
}

const TgSignature *
tg_signature_of(TgLoadedModel *model)
{
	if (model->signature == NULL)
	{
		MemoryContext context =
			AllocSetContextCreate(CurrentMemoryContext, "tgraph signature", ALLOCSET_SMALL_SIZES);
		MemoryContext previous = MemoryContextSwitchTo(context);
		TgSignature *signature = palloc0(sizeof(TgSignature));

		describe(signature, model);
		MemoryContextSwitchTo(previous);
		MemoryContextSetParent(context, model->context);
		model->signature = signature;
	}
	return model->signature;
}

static TgType
without_unit_axes(const TgType *type)
{
	TgType result = {type->dtype, 0, {0}};

	for (int axis = 0; axis < type->rank; axis++)
		if (type->dims[axis] != 1)
			result.dims[result.rank++] = type->dims[axis];
	return result;
}

/* Takes the unknown lengths from the value, whose axes are the type's last ones. */
static bool
fit_axes(const TgType *value, TgType *type)
{
	int64 *dims = type->dims + type->rank - value->rank;

	for (int axis = 0; axis < value->rank; axis++)
	{
		if (dims[axis] >= 0 && dims[axis] != value->dims[axis])
			return false;
		dims[axis] = value->dims[axis];
	}
	return true;
}

/* Has the one unknown length take up the count. */
static bool
fit_count(int64 count, TgType *type)
{
	int unknown = -1;

	for (int axis = 0; axis < type->rank; axis++)
	{
		int64 length = type->dims[axis];

		if (length < 0 && unknown < 0)
			unknown = axis;
		else if (length <= 0 || count % length != 0)
			return false;
		else
			count /= length;
	}
	type->dims[unknown] = count;
	return true;
}

bool
tg_input_fit(const TgInput *input, const TgType *value, TgType *type)
{
	TgType fitted = input->type;
	bool fits = true;

	if (input->count >= 0)
	{
		fits = tg_type_count(value) == input->count;
		if (fits && value->rank > 1 && !input->flattens)
		{
			TgType wanted = without_unit_axes(&fitted);
			TgType given = without_unit_axes(value);

			fits = given.rank <= 1 || tg_shape_equal(&wanted, &given);
		}
	}
	else if (fitted.rank == TG_UNKNOWN_RANK)
	{
		tg_rank_check(value->rank + 1);
		fitted.rank = value->rank + 1;
		memcpy(fitted.dims + 1, value->dims, sizeof(int64) * value->rank);
	}
	else if (value->rank == fitted.rank || value->rank == fitted.rank - input->batched)
		fits = fit_axes(value, &fitted);
	else
		fits = value->rank <= 1 && fit_count(tg_type_count(value), &fitted);

	if (fits)
		*type = fitted;
	return fits;
}

char *
tg_input_shape_text(const TgInput *input)
{
	TgType example = input->type;

	if (input->batched && example.rank > 0)
		memmove(example.dims, example.dims + 1, sizeof(int64) * --example.rank);
	return tg_shape_text(&example);
}
