/*
 * fit_target.c
 *	  The targets of tgraph.fit: numbers in the shape of the prediction, or labels of classes.
 *
 * No worker sees all the labels, so rows hold their keys, and classes are settled at the end.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "model/meta.h"
#include "train/history.h"
#include "train/network/fit.h"
#include "train/network/loss.h"

/* The logit of a class that is certain, as far as float32 can tell. */
#define CERTAIN_LOGIT 20

static int64
class_count(const TgFit *fit)
{
	return Max(tg_type_count(&fit->target), 2);
}

size_t
tg_fit_target_arrange(TgFit *fit, TgType prediction)
{
	TgNetwork *network = &fit->network;
	bool is_fraction = fit->y.element == TG_ELEMENT_FLOAT4 || fit->y.element == TG_ELEMENT_FLOAT8 ||
					   fit->y.element == TG_ELEMENT_NUMERIC;
	int64 count = tg_type_count(&prediction);

	fit->target = prediction;

	/* One integer for several outputs can only be a class, as for a network that ends in logits. */
	if (count > 1 && fit->y.container == TG_CONTAINER_NONE && !is_fraction &&
		!tg_option_given(fit->options, "loss") && !tg_loss_classifies(network->loss))
		network->loss = TG_LOSS_CROSS_ENTROPY;
	if (network->loss == TG_LOSS_CROSS_ENTROPY && count == 1)
		network->loss = TG_LOSS_BINARY_CROSS_ENTROPY;
	fit->labelled = tg_loss_classifies(network->loss) && fit->y.container == TG_CONTAINER_NONE &&
					count > 0 && !(is_fraction && count == 1);
	if (!fit->labelled && tg_reader_is_text(&fit->y))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for the target: expected numbers, found %s",
					   format_type_be(fit->y.type)),
				errhint("Labels need the loss \"cross_entropy\"."));
	return fit->labelled ? sizeof(uint64) : tg_type_bytes(&prediction);
}

static TgString
label_text(const TgReader *y, Datum value, char *digits)
{
	if (tg_reader_is_text(y))
		return tg_read_text(y, value);
	if (y->element == TG_ELEMENT_BOOL)
		return tg_string(DatumGetBool(value) ? "true" : "false");
	if (y->element == TG_ELEMENT_INT8)
		return (TgString){digits, pg_lltoa(DatumGetInt64(value), digits)};
	return (TgString){digits, double_to_shortest_decimal_bufn(tg_read_number(y, value), digits)};
}

static bool
read_label(TgFit *fit, Datum y, char *to)
{
	char digits[DOUBLE_SHORTEST_DECIMAL_LEN];
	uint64 key;

	if (tg_reader_is_number(&fit->y) && isnan(tg_read_number(&fit->y, y)))
		return false;
	key = tg_spellings_add(&fit->labels, label_text(&fit->y, y, digits));
	if (key == TG_KEY_TOO_LONG)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a label can have at most %d bytes", TG_MAX_SPELLING));
	memcpy(to, &key, sizeof(key));
	return true;
}

bool
tg_fit_target_read(TgFit *fit, Datum y, char *to)
{
	TgTensor target = {fit->target, to};
	int64 count = tg_type_count(&target.type);
	TgTensor given;

	if (fit->labelled)
		return read_label(fit, y, to);
	given = tg_read_tensor(&fit->y, y);
	if (tg_type_count(&given.type) != count)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("shape mismatch for the target: expected %lld values, found %lld",
					   (long long) count, (long long) tg_type_count(&given.type)),
				errhint("For classes, use the loss \"cross_entropy\"."));
	for (int64 i = 0; i < count; i++)
	{
		double value = tg_tensor_get_double(&given, i);

		if (isnan(value))
			return false;
		tg_tensor_set_double(&target, i, value);
		if (isinf(tg_tensor_get_double(&target, i)))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("the target %g is out of range for %s", value,
						   tg_dtype_name(target.type.dtype)));
		if (tg_loss_classifies(fit->network.loss) && (value < 0 || value > 1))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("a cross-entropy needs targets from 0 to 1, found %g", value),
					errhint("Give labels as integers or text, or use the loss \"mse\"."));
	}
	return true;
}

typedef struct Label
{
	uint64 key;
	const char *text;
} Label;

/* By value if both are numbers, which come before other labels. */
static int
compare_labels(const void *left, const void *right)
{
	const char *a = ((const Label *) left)->text;
	const char *b = ((const Label *) right)->text;
	char *a_end;
	char *b_end;
	double a_value = strtod(a, &a_end);
	double b_value = strtod(b, &b_end);
	bool a_is_number = *a_end == '\0' && isfinite(a_value);
	bool b_is_number = *b_end == '\0' && isfinite(b_value);

	if (a_is_number != b_is_number)
		return a_is_number ? -1 : 1;
	if (a_is_number && a_value != b_value)
		return a_value < b_value ? -1 : 1;
	return strcmp(a, b);
}

static Label *
distinct_labels(TgFit *fit, int *count)
{
	size_t offset = fit->offsets[list_length(fit->network.inputs)];
	size_t width = tg_rows_width(fit->network.rows);
	tg_key_map_iterator iterator;
	const TgKeyEntry *entry;
	Label *labels;

	for (TgScan scan = tg_scan_begin(fit->network.rows, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
			if (!tg_key_map_count(fit->classes, *(const uint64 *) (scan.block + i * width + offset),
								  (uint32) Min(class_count(fit), PG_INT32_MAX)))
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the rows have more labels than the model's %lld classes",
							   (long long) class_count(fit)));
	tg_spellings_find(&fit->labels, fit->classes);

	*count = 0;
	labels = palloc(sizeof(Label) * fit->classes->members);
	tg_key_map_start_iterate(fit->classes, &iterator);
	while ((entry = tg_key_map_iterate(fit->classes, &iterator)) != NULL)
		labels[(*count)++] = (Label){entry->key, tg_spelling(fit->classes, entry->key)};
	qsort(labels, *count, sizeof(Label), compare_labels);
	return labels;
}

/* -1 if the model has no such class. Without names, classes go by their numbers. */
static int64
find_class(const TgFit *fit, const List *names, const char *label)
{
	char *end;
	int64 number = strtoi64(label, &end, 10);
	ListCell *cell;

	foreach(cell, names)
		if ((fit->y.element == TG_ELEMENT_BOOL ? pg_strcasecmp : strcmp)(lfirst(cell), label) == 0)
			return foreach_current_index(cell);
	if (names != NIL)
		return -1;
	if (fit->y.element == TG_ELEMENT_BOOL)
		return strcmp(label, "true") == 0;
	return end != label && *end == '\0' && number >= 0 && number < class_count(fit) ? number : -1;
}

/* NIL if the classes are merely numbered. */
static List *
class_names(const TgFit *fit, const TgMeta *meta)
{
	ListCell *cell;

	if (list_length(meta->classes) == class_count(fit))
		foreach(cell, meta->classes)
			if (strcmp(lfirst(cell), psprintf("%d", foreach_current_index(cell))) != 0)
				return meta->classes;
	return NIL;
}

/* A group that has one label must not fail the query, so the other units get names as in train. */
static List *
add_absent_classes(const TgFit *fit, List *names, const char *positive)
{
	const char *only = linitial(names);

	if (positive != NULL && strcmp(positive, only) != 0)
		names = lappend(names, pstrdup(positive));
	else
		names = lappend(names, psprintf("not %s", only));
	while (list_length(names) < class_count(fit))
		names = lappend(names, psprintf("not %s %d", only, list_length(names)));
	return names;
}

/*
 * A new network whose rows have one label becomes a constant: its last layer gets weights of 0, and
 * only that layer's bias is left to train. One that has learnt before must not lose that to a batch
 * of rows that happen to be alike.
 */
static void
make_constant(TgFit *fit, const TgMeta *meta, int64 class)
{
	TgNetwork *network = &fit->network;
	const TgNode *layer = network->prediction->producer;
	int64 units = tg_type_count(&fit->target);
	TgValue *weights;
	TgValue *bias;

	if (meta->source == NULL || strcmp(meta->source, "define") != 0 ||
		tg_history_read(network->graph) != NIL || layer == NULL ||
		strcmp(layer->op_type, "Gemm") != 0 || layer->ninputs < 3 || layer->attrs != NIL)
		return;
	weights = layer->inputs[1];
	bias = layer->inputs[2];
	if (!list_member_ptr(network->parameters, weights) ||
		!list_member_ptr(network->parameters, bias) || tg_type_count(&bias->known.type) != units)
		return;

	weights->known = *tg_tensor_create(weights->known.type);
	bias->known = *tg_tensor_create(bias->known.type);
	for (int64 unit = 0; unit < units; unit++)
		tg_tensor_set_double(&bias->known, unit,
							 class == (units == 1 ? 1 : unit) ? CERTAIN_LOGIT : -CERTAIN_LOGIT);
	network->parameters = list_make1(bias);
}

void
tg_fit_target_learn(TgFit *fit)
{
	TgMeta *meta = tg_meta_read(fit->network.graph);
	List *names = class_names(fit, meta);
	const char *positive = tg_option_string(fit->options, "positive", NULL);
	const char *unknown = NULL;
	Label *labels;
	int count;

	if (positive != NULL)
		positive = pg_server_to_any(positive, (int) strlen(positive), PG_UTF8);
	fit->classes = tg_key_map_create(CurrentMemoryContext, 16, NULL);
	labels = distinct_labels(fit, &count);
	for (int i = 0; i < count; i++)
		if ((tg_key_map_lookup(fit->classes, labels[i].key)->value =
				 find_class(fit, names, labels[i].text)) < 0)
			unknown = tg_name_text(labels[i].text);

	if (unknown != NULL && names != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("label \"%s\" is not a class of the model", unknown));
	if (unknown != NULL && count > 1 && count != class_count(fit))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("wrong number of labels: the model has %lld classes, found %d",
				   (long long) class_count(fit), count),
			errhint("Give the last layer one unit for each label, or number the labels from 0."));
	for (int i = 0; unknown != NULL && i < count; i++)
	{
		tg_key_map_lookup(fit->classes, labels[i].key)->value = i;
		names = lappend(names, unconstify(char *, labels[i].text));
		meta->positive = NULL;
	}
	if (unknown != NULL && count == 1)
		names = add_absent_classes(fit, names, positive);
	if (count == 1)
		make_constant(fit, meta, tg_key_map_lookup(fit->classes, labels[0].key)->value);
	if (names == NIL && fit->y.element == TG_ELEMENT_BOOL && class_count(fit) == 2)
	{
		names = list_make2("false", "true");
		meta->positive = NULL;
	}

	/* A lone logit stays what it was: the model's one number. */
	if (meta->proba_output == NULL && tg_type_count(&fit->target) == 1)
		return;
	if (names != NIL)
		meta->classes = names;
	if (positive != NULL)
		meta->positive = positive;
	meta->task = TG_TASK_CLASSIFICATION;
	tg_meta_write(fit->network.graph, meta);
}

int64
tg_fit_target_class(const TgFit *fit, const char *from)
{
	return tg_key_map_lookup(fit->classes, *(const uint64 *) from)->value;
}
