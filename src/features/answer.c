/*
 * answer.c
 *	  From one row of a model's output to what each of the predict functions returns.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "features/answer.h"
#include "kernels/map.h"
#include "kernels/reduce.h"
#include "tensor/datum.h"
#include "tensor/text.h"

static bool
has_classes(const TgMeta *meta)
{
	return meta->task == TG_TASK_CLASSIFICATION || meta->task == TG_TASK_CLUSTERING;
}

static const char *
source_name(const TgMeta *meta, TgAnswerKind kind)
{
	switch (kind)
	{
		case TG_ANSWER_NUMBER:
			if (!has_classes(meta))
				return meta->main_output;
			return meta->positive != NULL ? meta->proba_output : NULL;
		case TG_ANSWER_LABEL:
			if (meta->label_output != NULL)
				return meta->label_output;
			if (meta->task == TG_TASK_REGRESSION || meta->task == TG_TASK_ANOMALY)
				return NULL;
			return meta->proba_output != NULL ? meta->proba_output : meta->main_output;
		case TG_ANSWER_PROBA:
			return meta->proba_output;
		case TG_ANSWER_TENSOR:
			return meta->main_output;
	}
	pg_unreachable();
}

TgValue *
tg_answer_source(const TgLoadedModel *model, TgAnswerKind kind)
{
	const char *name = source_name(model->meta, kind);
	ListCell *cell;

	foreach(cell, model->graph->outputs)
		if (name != NULL && strcmp(((TgValue *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

static const char *
class_name(const TgMeta *meta, int index)
{
	return tg_name_text(list_nth(meta->classes, index));
}

static TG_NORETURN void
refuse_number(const TgMeta *meta)
{
	int count = list_length(meta->classes);

	if (meta->task == TG_TASK_CLUSTERING)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("predict returns one number, but the model is a clustering"),
				errhint("Use predict_label for the cluster, or predict_tensor for its scores."));
	if (meta->proba_output == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("predict returns a probability, but the model gives none"),
				errhint("Use predict_label for the class, or predict_tensor for its scores."));
	if (count == 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the model does not say which class is the positive one"),
				errdetail("Its classes are \"%s\" and \"%s\".", class_name(meta, 0),
						  class_name(meta, 1)),
				errhint("Name it with the option \"positive\" when you import or train the model, "
						"or use predict_proba."));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg_plural("predict needs a classifier of two classes, found %d class",
						  "predict needs a classifier of two classes, found %d classes", count,
						  count),
			errhint("Use predict_label for the class, or predict_proba for the probabilities."));
}

static TG_NORETURN void
refuse_label(void)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("the model gives no labels"),
			errhint("Use predict for its number."));
}

static void
check_numbers(const TgType *source)
{
	if (source->dtype == TG_STRING)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("expected numbers from the model, found strings"),
				errhint("Use predict_label or predict_tensor."));
}

int
tg_answer_number_place(const TgLoadedModel *model, const TgType *source)
{
	const TgMeta *meta = model->meta;
	int64 count = tg_type_count(source);

	check_numbers(source);
	if (has_classes(meta) && (count == 1 || count == 2))
		return count - 2 + (strcmp(meta->positive, lsecond(meta->classes)) == 0);
	if (count != 1)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("predict returns one number, but the model gives %lld", (long long) count),
				errhint("Use predict_tensor for all of them, or predict_label for the largest."));
	return 0;
}

void
tg_answer_check(TgLoadedModel *model, TgAnswerKind kind)
{
	const TgValue *source = tg_answer_source(model, kind);

	if (source == NULL && kind == TG_ANSWER_NUMBER)
		refuse_number(model->meta);
	if (source == NULL && kind == TG_ANSWER_LABEL)
		refuse_label();
	if (source == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("the model gives no probabilities"),
				errhint(model->meta->task == TG_TASK_REGRESSION
							? "Use predict for its number."
							: "Use predict_tensor for its scores; tgraph.softmax turns logits into "
							  "probabilities."));
	if (kind == TG_ANSWER_NUMBER && source->declared != NULL &&
		source->declared->type.dtype != TG_UNTYPED && source->declared->type.rank >= 0)
	{
		TgType type = source->declared->type;

		for (int axis = 0; axis < type.rank; axis++)
			type.dims[axis] = type.dims[axis] < 0 ? 1 : type.dims[axis];
		tg_type_check(&type);
		tg_answer_number_place(model, &type);
	}
}

static Datum
make_number(const TgLoadedModel *model, const TgTensor *source)
{
	int place = tg_answer_number_place(model, &source->type);
	double value = tg_tensor_get_double(source, Max(place, 0));

	return Float8GetDatum(place < 0 ? 1 - value : value);
}

static Datum
make_proba(const TgMeta *meta, const TgTensor *source)
{
	int64 count = tg_type_count(&source->type);
	bool second_only = count == 1 && list_length(meta->classes) != 1;
	size_t size = ARR_OVERHEAD_NONULLS(1) + sizeof(float8) * (count + second_only);
	ArrayType *array;
	float8 *elements;

	check_numbers(&source->type);
	if (count == 0)
		return PointerGetDatum(construct_empty_array(FLOAT8OID));
	array = palloc(size);
	*array = (ArrayType){.ndim = 1, .elemtype = FLOAT8OID};
	SET_VARSIZE(array, size);
	ARR_DIMS(array)[0] = (int) count + second_only;
	ARR_LBOUND(array)[0] = 1;
	elements = (float8 *) ARR_DATA_PTR(array);
	tg_cast_kernel(source->type.dtype, TG_FLOAT64)(elements + second_only,
												   &(TgMapInputs){.data = {source->data}}, count);
	if (second_only)
		elements[0] = 1 - elements[1];
	return PointerGetDatum(array);
}

static Datum
class_label(const TgMeta *meta, int64 index)
{
	char digits[MAXINT8LEN + 1];

	if (index < list_length(meta->classes))
		return CStringGetTextDatum(class_name(meta, index));
	return PointerGetDatum(cstring_to_text_with_len(digits, pg_lltoa(index, digits)));
}

/* Classes that are named, and not by numbers, stand for the model's labels 0, 1 and so on. */
static bool
classes_rename_labels(const TgMeta *meta)
{
	ListCell *cell;

	foreach(cell, meta->classes)
	{
		const char *name = lfirst(cell);

		if (name[strspn(name, "-0123456789")] != '\0')
			return true;
	}
	return false;
}

static Datum
own_label(const TgMeta *meta, const TgTensor *source)
{
	char text[TG_NUMBER_TEXT_SIZE];

	if (tg_type_count(&source->type) != 1)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("expected one label for a row, found shape %s", tg_shape_text(&source->type)),
			errhint("Use predict_proba, predict_tensor or tgraph.run."));
	if (source->type.dtype == TG_STRING)
		return CStringGetTextDatum(tg_string_to_server(*(const TgString *) source->data));
	if (tg_dtype_is_integer(source->type.dtype) && tg_tensor_get_int(source, 0) >= 0 &&
		classes_rename_labels(meta))
		return class_label(meta, tg_tensor_get_int(source, 0));
	return PointerGetDatum(cstring_to_text_with_len(text, tg_tensor_print_number(text, source, 0)));
}

/*
 * One score for each class. The largest would mean nothing among labels or indexes, which are not
 * quantised as scores can be, or among the scores of several tokens or pixels.
 */
static bool
holds_scores(const TgType *type)
{
	int64 count = tg_type_count(type);

	for (int axis = 0; axis < type->rank; axis++)
		if (type->dims[axis] != 1 && type->dims[axis] != count)
			return false;
	return tg_dtype_is_float(type->dtype) ||
		   (count > 1 && type->dtype != TG_INT64 && type->dtype != TG_BOOL);
}

static Datum
make_label(const TgMeta *meta, const TgTensor *source, bool *isnull)
{
	int64 count = tg_type_count(&source->type);
	int64 best = 0;
	TgReduceFn first_largest = tg_reduce_kernel(TG_REDUCE_FIRST_MAX, source->type.dtype, tg_isa);
	double largest;

	if (meta->label_output != NULL || !holds_scores(&source->type))
		return own_label(meta, source);
	check_numbers(&source->type);
	if (count == 0 || (count == 1 && meta->classes == NIL))
		refuse_label();
	if (first_largest == NULL)
		refuse_label();
	first_largest(&best, source->data, 1, count, 1);
	largest = tg_tensor_get_double(source, best);
	*isnull = isnan(largest);

	/* One number for two classes is the second's probability, or else its logit. */
	if (count == 1 && list_length(meta->classes) == 2)
		best = largest > (meta->proba_output != NULL ? 0.5 : 0);
	return class_label(meta, best);
}

static Datum
make_tensor(TgLoadedModel *model, TgTensor source)
{
	TgType *type = &source.type;

	if (tg_signature_of(model)->batched && type->rank > 0 && type->dims[0] == 1)
		memmove(type->dims, type->dims + 1, sizeof(int64) * --type->rank);
	return tg_tensor_to_datum(&source);
}

Datum
tg_answer_make(TgLoadedModel *model, TgAnswerKind kind, const TgTensor *source, bool *isnull)
{
	*isnull = false;
	switch (kind)
	{
		case TG_ANSWER_NUMBER:
			return make_number(model, source);
		case TG_ANSWER_LABEL:
			return make_label(model->meta, source, isnull);
		case TG_ANSWER_PROBA:
			return make_proba(model->meta, source);
		case TG_ANSWER_TENSOR:
			return make_tensor(model, *source);
	}
	pg_unreachable();
}
