/*
 * graph_run.c
 *	  tgraph.run: feeding and fetching any values of a graph.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/names.h"
#include "api/result.h"
#include "catalog/lookup.h"
#include "tensor/datum.h"

/* An input's unknown length, as the first feed that has it gave it. */
typedef struct BoundLength
{
	const char *name;
	int64 length;
	const TgValue *input;
} BoundLength;

static void
check_feed(const TgValue *value, const TgTensor *tensor, bool loose_scalars)
{
	const TgType *found = &tensor->type;
	TgType expected = {TG_UNTYPED, TG_UNKNOWN_RANK};
	bool fits;

	if (found->dtype == TG_UNTYPED)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("missing feed for \"%s\": it is NULL", tg_name_text(value->name)));
	if (tg_value_is_constant(value))
		expected.dtype = value->known.type.dtype;
	else if (value->declared != NULL)
		expected = value->declared->type;

	if (expected.dtype != TG_UNTYPED && expected.dtype != found->dtype)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("wrong type for \"%s\": expected %s, found %s", tg_name_text(value->name),
				   tg_dtype_name(expected.dtype), tg_dtype_name(found->dtype)),
			errhint("Name the type in a literal, as in '%s:[1,2]', or convert with tgraph.cast.",
					tg_dtype_name(expected.dtype)));
	if (loose_scalars && expected.rank == 0)
		return;
	fits = expected.rank == found->rank;
	for (int axis = 0; axis < found->rank && fits; axis++)
		fits = expected.dims[axis] == TG_UNKNOWN_DIM || expected.dims[axis] == found->dims[axis];
	if (!fits && expected.rank != TG_UNKNOWN_RANK)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("shape mismatch for \"%s\": expected %s, found %s",
					   tg_name_text(value->name), tg_shape_text(&expected), tg_shape_text(found)));
}

/* Lengths of one name must agree, or a batch of one would broadcast against a larger one. */
static List *
bind_lengths(List *bound, const TgValue *input, const TgType *found)
{
	for (int axis = 0; axis < input->declared->type.rank; axis++)
	{
		const char *name = input->declared->dim_names[axis];
		BoundLength *first = NULL;
		ListCell *cell;

		if (name == NULL || input->declared->type.dims[axis] != TG_UNKNOWN_DIM)
			continue;
		foreach(cell, bound)
			if (strcmp(((BoundLength *) lfirst(cell))->name, name) == 0)
				first = lfirst(cell);
		if (first == NULL)
		{
			first = palloc(sizeof(BoundLength));
			*first = (BoundLength){name, found->dims[axis], input};
			bound = lappend(bound, first);
		}
		if (first->length != found->dims[axis])
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("shape mismatch for \"%s\": expected %s to be %lld as in \"%s\", found %lld",
					   tg_name_text(input->name), tg_name_text(name), (long long) first->length,
					   tg_name_text(first->input->name), (long long) found->dims[axis]));
	}
	return bound;
}

static void
check_feeds(const TgLoadedModel *model, const List *feeds, const TgTensor *tensors)
{
	/* Exported files give one name to lengths that differ. */
	bool trust_names = model->meta->source != NULL && strcmp(model->meta->source, "define") == 0;

	/* TensorFlow lets any tensor be fed where a file declares a scalar, and models rely on it. */
	bool loose_scalars =
		model->meta->source != NULL && strcmp(model->meta->source, "tensorflow") == 0;
	List *bound = NIL;
	ListCell *cell;

	foreach(cell, feeds)
	{
		const TgValue *value = lfirst(cell);
		const TgTensor *tensor = &tensors[foreach_current_index(cell)];

		CHECK_FOR_INTERRUPTS();
		check_feed(value, tensor, loose_scalars);
		if (trust_names && value->producer == NULL && !tg_value_is_constant(value))
			bound = bind_lengths(bound, value, &tensor->type);
	}
}

static List *
find_feeds(FunctionCallInfo fcinfo, TgGraph *graph, int count)
{
	List *feeds;

	if (PG_ARGISNULL(2))
	{
		if (count > list_length(graph->inputs))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("too many feeds: expected at most %d, found %d",
						   list_length(graph->inputs), count),
					errhint("To feed other values than the inputs, name them in input_names."));
		return list_truncate(list_copy(graph->inputs), count);
	}
	feeds = tg_values_by_name(graph, PG_GETARG_DATUM(2));
	tg_values_check_paired(graph, feeds, count, "feed");
	return feeds;
}

PG_FUNCTION_INFO_V1(tg_graph_run);
Datum
tg_graph_run(PG_FUNCTION_ARGS)
{
	TgResult *rows = tg_result_begin(fcinfo);
	TgLoadedModel *model;
	TgTensor *tensors = NULL;
	int count = 0;
	List *feeds;
	List *fetches;
	TgTensor *results;
	ListCell *cell;

	if (PG_ARGISNULL(0))
		return (Datum) 0;
	model = tg_model_argument(fcinfo, 0);
	if (!PG_ARGISNULL(1))
		tensors = tg_tensors_from_array(PG_GETARG_DATUM(1), &count);
	feeds = find_feeds(fcinfo, model->graph, count);
	check_feeds(model, feeds, tensors);
	fetches = PG_ARGISNULL(3) ? model->graph->outputs
							  : tg_values_by_name(model->graph, PG_GETARG_DATUM(3));
	if (fetches == NIL)
		return (Datum) 0;

	results = tg_session_run(model->session, feeds, tensors, fetches);
	model->calls++;
	model->rows++;
	foreach(cell, fetches)
	{
		tg_result_name(rows, ((TgValue *) lfirst(cell))->name);
		tg_result_value(rows, tg_tensor_to_datum(&results[foreach_current_index(cell)]));
	}
	return (Datum) 0;
}
