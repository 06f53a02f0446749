/*
 * encoding.c
 *	  Learning an encoding, applying it, and emitting it as standard ONNX ops.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "train/encoding.h"
#include "train/spread.h"

/*
 * Only the first so many distinct values of a column are counted. The rows are in random order, so
 * any value that is frequent is among them.
 */
#define MAX_COUNTED 3000

static inline const uint64 *
keys_of(const TgRowLayout *layout, const char *row)
{
	return (const uint64 *) (row + layout->offsets[TG_CELL_KEY]);
}

static void
measure_rows(const TgEncoding *encoding, TgRows *rows, TgSpread *spreads)
{
	const TgRowLayout *layout = encoding->layout;
	size_t width = encoding->nnumbers;
	TgScan scan = tg_scan_begin(rows, 0);
	double *numbers = palloc(scan.capacity * width * sizeof(double));

	while (tg_scan_next(&scan))
	{
		for (int i = 0; i < scan.count; i++)
			tg_fields_read_numbers(layout, scan.block + i * layout->width, numbers + i * width);
		encoding->kernels->measure(numbers, scan.count, width, width, spreads);
	}
	pfree(numbers);
}

static void
learn_scales(TgEncoding *encoding, const TgDataset *dataset)
{
	const TgRowLayout *layout = encoding->layout;
	bool standardize = tg_option_bool(dataset->options, "standardize", true);
	TgSpread *spreads = palloc0(encoding->nnumbers * sizeof(TgSpread));
	int number = 0;

	if (dataset->summary == NULL)
		measure_rows(encoding, dataset->rows, spreads);
	else
		for (int column = 0; column < encoding->nnumbers; column++)
			spreads[column] = tg_summary_spread(dataset->summary, column);

	encoding->means = palloc(encoding->nnumbers * sizeof(double));
	encoding->factors = palloc(encoding->nnumbers * sizeof(double));
	for (TgCell cell = TG_CELL_FLOAT64; cell <= TG_CELL_FLOAT32; cell++)
		for (const TgDataField *field = layout->fields; field < layout->fields + layout->nfeatures;
			 field++)
			for (int i = 0; field->cell == cell && i < field->count; i++, number++)
			{
				double factor = 1 / tg_spread_deviation(&spreads[number]);

				tg_spread_check(&spreads[number], NameStr(field->name));
				encoding->means[number] = tg_spread_mean(&spreads[number]);

				/* Nothing can be learnt from a constant, so later values of it must not matter. */
				encoding->factors[number] = !standardize ? 1 : isinf(factor) ? 0 : factor;
			}
	pfree(spreads);
}

static int
most_frequent_first(const void *left, const void *right)
{
	const TgKeyEntry *a = left;
	const TgKeyEntry *b = right;

	if (a->value != b->value)
		return a->value > b->value ? -1 : 1;
	return (a->key > b->key) - (a->key < b->key);
}

/* How often a value must occur to get a code of its own. */
static int64
least_count(int64 rows)
{
	return rows < 20 ? 1 : Min(2 + rows / 2000, 10);
}

/* Returns the keys that get codes, by code, and adds them to wanted. */
static TgKeyEntry *
choose_categories(TgCategories *categories, TgKeyMap *counts, int64 least, TgKeyMap *wanted)
{
	TgKeyEntry *chosen = palloc((counts->members + 1) * sizeof(TgKeyEntry));
	int count = 1;
	tg_key_map_iterator iterator;
	TgKeyEntry *entry;
	bool found;

	tg_key_map_start_iterate(counts, &iterator);
	while ((entry = tg_key_map_iterate(counts, &iterator)) != NULL)
		if (entry->value >= least && entry->key != TG_KEY_TOO_LONG)
			chosen[count++] = *entry;
	qsort(chosen + 1, count - 1, sizeof(TgKeyEntry), most_frequent_first);
	tg_key_map_destroy(counts);

	categories->ncodes = Min(count, TG_MAX_CATEGORIES + 1);
	categories->codes = tg_key_map_create(CurrentMemoryContext, 2 * categories->ncodes, NULL);
	for (int code = 1; code < categories->ncodes; code++)
	{
		tg_key_map_insert(categories->codes, chosen[code].key, &found)->value = code;
		tg_key_map_insert(wanted, chosen[code].key, &found);
	}
	return repalloc(chosen, categories->ncodes * sizeof(TgKeyEntry));
}

static void
learn_categories(TgEncoding *encoding, TgRows *rows, const TgSpellings *spellings)
{
	const TgRowLayout *layout = encoding->layout;
	int nkeys = layout->cells[TG_CELL_KEY];
	TgKeyMap **counts = palloc(nkeys * sizeof(TgKeyMap *));
	TgKeyEntry **chosen = palloc(nkeys * sizeof(TgKeyEntry *));
	TgKeyMap *wanted = tg_key_map_create(CurrentMemoryContext, 16, NULL);

	for (int k = 0; k < nkeys; k++)
		counts[k] = tg_key_map_create(CurrentMemoryContext, 16, NULL);
	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
			for (int k = 0; k < nkeys; k++)
				tg_key_map_count(counts[k], keys_of(layout, scan.block + i * layout->width)[k],
								 MAX_COUNTED);

	encoding->categories = palloc(nkeys * sizeof(TgCategories));
	for (int k = 0; k < nkeys; k++)
		chosen[k] = choose_categories(&encoding->categories[k], counts[k],
									  least_count(tg_rows_count(rows)), wanted);

	tg_spellings_find(spellings, wanted);
	for (int k = 0; k < nkeys; k++)
	{
		TgCategories *categories = &encoding->categories[k];

		categories->spellings = palloc(categories->ncodes * sizeof(TgString));
		categories->spellings[0] = tg_string("");
		for (int code = 1; code < categories->ncodes; code++)
			categories->spellings[code] = tg_string(tg_spelling(wanted, chosen[k][code].key));
	}
}

TgEncoding *
tg_encoding_learn(const TgDataset *dataset, TgForm form)
{
	const TgRowLayout *layout = &dataset->layout;
	TgEncoding *encoding = palloc0(sizeof(TgEncoding));
	int nkeys = layout->cells[TG_CELL_KEY];

	encoding->layout = layout;
	encoding->kernels = tg_scaling_kernels(tg_isa);
	encoding->form = form;
	encoding->nnumbers = layout->cells[TG_CELL_FLOAT64] + layout->cells[TG_CELL_FLOAT32];
	if (encoding->nnumbers + nkeys == 0)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("column \"%s\" is NULL in every row, so its length is not known",
					   NameStr(layout->fields[0].name)),
				errdetail("There is no other feature to learn from."));
	if (form == TG_FORM_DENSE && encoding->nnumbers > 0)
		learn_scales(encoding, dataset);
	if (nkeys > 0)
		learn_categories(encoding, dataset->rows, &dataset->spellings);

	encoding->width = encoding->nnumbers;
	encoding->ncodes = palloc0((encoding->nnumbers + nkeys) * sizeof(int));
	for (int k = 0; k < nkeys; k++)
	{
		encoding->ncodes[encoding->nnumbers + k] = encoding->categories[k].ncodes;
		encoding->width += form == TG_FORM_DENSE ? encoding->categories[k].ncodes : 1;
	}
	return encoding;
}

void
tg_encoding_apply(const TgEncoding *encoding, const char *row, bool sparse, double *features)
{
	const TgRowLayout *layout = encoding->layout;
	bool dense = encoding->form == TG_FORM_DENSE;
	int first = encoding->nnumbers; /* of a category's features, in the dense form */

	tg_fields_read_numbers(layout, row, features);
	if (dense)
		encoding->kernels->standardize(features, encoding->nnumbers, encoding->means,
									   encoding->factors);

	features += encoding->nnumbers;
	for (int k = 0; k < layout->cells[TG_CELL_KEY]; k++)
	{
		const TgCategories *categories = &encoding->categories[k];
		const TgKeyEntry *entry = tg_key_map_lookup(categories->codes, keys_of(layout, row)[k]);
		int code = entry ? entry->value : 0;

		if (sparse)
		{
			*features++ = first + code;
			first += categories->ncodes;
		}
		else if (dense)
		{
			memset(features, 0, categories->ncodes * sizeof(double));
			features[code] = 1;
			features += categories->ncodes;
		}
		else
			*features++ = code;
	}
}

/* Joins the values of a list along the feature axis. */
static TgValue *
emit_join(TgBuilder *builder, const List *values)
{
	TgValue **inputs = palloc(list_length(values) * sizeof(TgValue *));

	for (int i = 0; i < list_length(values); i++)
		inputs[i] = list_nth(values, i);
	if (list_length(values) == 1)
		return inputs[0];
	return tg_builder_node(builder, "Concat", list_make1(tg_attr_int("axis", 1)),
						   list_length(values), inputs, 1)[0];
}

static TgValue *
emit_input(TgBuilder *builder, const TgDataField *field)
{
	static const TgDtype dtypes[TG_NCELLS] = {
		[TG_CELL_FLOAT64] = TG_FLOAT64, [TG_CELL_FLOAT32] = TG_FLOAT32, [TG_CELL_KEY] = TG_STRING};
	const char *name = NameStr(field->name);
	TgDeclared *declared = palloc(sizeof(TgDeclared));

	*declared = (TgDeclared){TG_TYPE(dtypes[field->cell], TG_UNKNOWN_DIM, field->count), {"n"}};
	return tg_builder_input(builder, pg_server_to_any(name, strlen(name), PG_UTF8), declared);
}

static TgValue *
emit_standardized(TgTraining *training, TgValue *numbers)
{
	TgBuilder *builder = training->builder;
	const TgEncoding *encoding = training->encoding;
	TgType type = TG_TYPE(TG_FLOAT64, encoding->nnumbers);

	numbers =
		tg_emit(builder, "Sub", numbers, tg_training_constant(training, type, encoding->means));
	numbers =
		tg_emit(builder, "Mul", numbers, tg_training_constant(training, type, encoding->factors));
	return tg_emit(builder, "Where", tg_emit(builder, "IsNaN", numbers),
				   tg_builder_scalar(builder, TG_FLOAT64, 0), numbers);
}

static TgValue *
emit_categories(TgBuilder *builder, const TgCategories *categories, TgForm form, TgValue *strings)
{
	int64 codes[TG_MAX_CATEGORIES + 1];

	/* ONNX allows no empty list, so a column with only rare values maps '' to their code. */
	int first = categories->ncodes > 1;
	int count = categories->ncodes - first;
	TgValue *code;

	for (int i = 0; i < categories->ncodes; i++)
		codes[i] = i;
	code = tg_emit_with(
		builder, "LabelEncoder",
		list_make3(tg_attr_strings("keys_strings", count, categories->spellings + first),
				   tg_attr_ints("values_int64s", count, codes + first),
				   tg_attr_int("default_int64", 0)),
		strings);
	if (form == TG_FORM_NATIVE)
		return code;
	return tg_emit(builder, "Equal", code, tg_builder_ints(builder, categories->ncodes, codes));
}

TgValue *
tg_encoding_emit(TgTraining *training)
{
	TgBuilder *builder = training->builder;
	const TgEncoding *encoding = training->encoding;
	const TgRowLayout *layout = encoding->layout;
	List *inputs[TG_NCELLS] = {NIL};
	List *pieces;
	TgDtype dtype = layout->cells[TG_CELL_FLOAT64] > 0 ||
							(encoding->form == TG_FORM_DENSE && encoding->nnumbers > 0)
						? TG_FLOAT64
						: TG_FLOAT32;

	/* An array column that was always NULL has no length to declare, and is left out. */
	for (const TgDataField *field = layout->fields; field < layout->fields + layout->nfeatures;
		 field++)
		if (field->count > 0)
			inputs[field->cell] = lappend(inputs[field->cell], emit_input(builder, field));

	pieces = inputs[TG_CELL_FLOAT64];
	if (inputs[TG_CELL_FLOAT32] != NIL)
		pieces = lappend(pieces,
						 tg_emit_cast(builder, emit_join(builder, inputs[TG_CELL_FLOAT32]), dtype));
	if (encoding->form == TG_FORM_DENSE && pieces != NIL)
		pieces = list_make1(emit_standardized(training, emit_join(builder, pieces)));

	for (int k = 0; k < layout->cells[TG_CELL_KEY]; k++)
	{
		TgValue *coded = emit_categories(builder, &encoding->categories[k], encoding->form,
										 list_nth(inputs[TG_CELL_KEY], k));

		pieces = lappend(pieces, tg_emit_cast(builder, coded, dtype));
	}
	return emit_join(builder, pieces);
}
