/*
 * dataset.c
 *	  Collecting the rows that train is given, and merging what its workers collected.
 *
 * The length of an array column is not known until a value is seen, perhaps by another worker. The
 * rows kept until then are rewritten in the wider layout, with that column missing.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/float.h"

#include "compat.h"
#include "train/float_runs.h"

/* A summary is not started for rows that take much less room than it does. */
#define SUMMARIZE_BYTES (128 * 1024)

static MemoryContext
enter_state_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return MemoryContextSwitchTo(context);
}

TgDataset *
tg_dataset_create(FunctionCallInfo fcinfo, TupleDesc type, const TgRowLayout *layout,
				  const Jsonb *options)
{
	MemoryContext caller = enter_state_context(fcinfo);
	TgDataset *dataset = palloc0(sizeof(TgDataset));

	if (options != NULL)
		dataset->options = memcpy(palloc(VARSIZE(options)), options, VARSIZE(options));
	dataset->layout = tg_fields_arrange(layout->fields, layout->nfields);
	dataset->rows = tg_rows_create_for_aggregate(layout->width, fcinfo);
	dataset->spellings = tg_spellings_create(fcinfo);
	if (type != NULL)
	{
		dataset->type = CreateTupleDescCopyConstr(type);
		dataset->values = palloc(type->natts * sizeof(Datum));
		dataset->nulls = palloc(type->natts * sizeof(bool));
		dataset->runs = tg_float_runs_create(dataset->type, &dataset->layout);
	}
	MemoryContextSwitchTo(caller);
	return dataset;
}

/*
 * Which categories are rare is not known until the end, and scaling is learnt without the weights.
 * So these, like arrays of any length and rows for validation, need the rows.
 */
static bool
can_summarize(const TgRowLayout *layout)
{
	return layout->nfields <= TG_SUMMARY_MAX_COLUMNS && layout->cells[TG_CELL_KEY] == 0 &&
		   !layout->has_containers && layout->with_role[TG_ROLE_WEIGHT] == NULL &&
		   layout->with_role[TG_ROLE_VALIDATION] == NULL;
}

void
tg_dataset_try_summary(TgDataset *dataset)
{
	dataset->summarized = can_summarize(&dataset->layout);
}

static TgSummary *
summary_of(FunctionCallInfo fcinfo, TgDataset *dataset)
{
	MemoryContext caller = enter_state_context(fcinfo);

	if (dataset->summary == NULL)
		dataset->summary = tg_summary_create(dataset->layout.nfields);
	MemoryContextSwitchTo(caller);
	return dataset->summary;
}

/* Moves the rows into the summary, if there is to be one and they take more than this room. */
static inline void
summarize_beyond(FunctionCallInfo fcinfo, TgDataset *dataset, size_t bytes)
{
	const TgRowLayout *layout = &dataset->layout;
	const TgDataField *target = layout->with_role[TG_ROLE_TARGET];
	double *values;

	if (!dataset->summarized || tg_rows_count(dataset->rows) * layout->width <= bytes)
		return;

	values = palloc(TG_SUMMARY_BLOCK_ROWS * layout->nfields * sizeof(double));
	for (TgScan scan = tg_scan_begin(dataset->rows, TG_SUMMARY_BLOCK_ROWS); tg_scan_next(&scan);)
	{
		for (int i = 0; i < scan.count; i++)
		{
			const char *row = scan.block + i * layout->width;

			tg_fields_read_numbers(layout, row, values + i * layout->nfields);
			if (target != NULL)
				values[i * layout->nfields + layout->nfeatures] = tg_cell_number(row, target);
		}
		tg_summary_add(summary_of(fcinfo, dataset), values, scan.count);
	}
	tg_rows_clear(dataset->rows);
	pfree(values);
}

int64
tg_dataset_finish(FunctionCallInfo fcinfo, TgDataset *dataset)
{
	summarize_beyond(fcinfo, dataset, 0);
	return dataset->summary ? tg_summary_count(dataset->summary) : tg_rows_count(dataset->rows);
}

static TG_NORETURN void
arguments_differ(const char *argument)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the %s of train must be the same for all rows of a group", argument));
}

void
tg_dataset_check_arguments(const TgDataset *dataset, const char *target, size_t length,
						   const Jsonb *options)
{
	const TgDataField *field = dataset->layout.with_role[TG_ROLE_TARGET];

	if (field == NULL || target == NULL ? field != NULL || target != NULL
										: length != strlen(NameStr(field->name)) ||
											  memcmp(target, NameStr(field->name), length) != 0)
		arguments_differ("target");
	if (options == NULL || dataset->options == NULL
			? options != dataset->options
			: VARSIZE(options) != VARSIZE(dataset->options) ||
				  memcmp(options, dataset->options, VARSIZE(options)) != 0)
		arguments_differ("options");
}

static inline void
put_number(char *row, const TgDataField *field, int index, double number)
{
	/* Equal numbers must have equal bits: adding 0 turns -0 into 0. */
	number = isnan(number) ? get_float8_nan() : number + 0.0;

	if (field->cell == TG_CELL_FLOAT64)
		((double *) (row + field->offset))[index] = number;
	else
		number = ((float *) (row + field->offset))[index] = (float) number;

	if (unlikely(isinf(number)))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("column \"%s\" holds an infinite value", NameStr(field->name)),
				errhint("Leave out such rows, or replace the value by NULL."));
}

static void
put_missing(char *row, const TgDataField *field)
{
	for (int i = 0; i < field->count; i++)
		put_number(row, field, i, get_float8_nan());
}

/* The last four bytes may be padding. */
static inline char *
add_row(TgRows *rows, const TgRowLayout *layout)
{
	char *row = tg_rows_add(rows, 1);

	memset(row + layout->width - sizeof(uint64), 0, sizeof(uint64));
	return row;
}

/* Moves rows to a dataset whose layout is theirs with more lengths known. */
static void
move_rows(TgRows *rows, const TgRowLayout *layout, TgDataset *dataset)
{
	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
		{
			char *row = add_row(dataset->rows, &dataset->layout);

			for (int f = 0; f < layout->nfields; f++)
			{
				const TgDataField *from = &layout->fields[f];
				const TgDataField *to = &dataset->layout.fields[f];

				if (from->count == 0)
					put_missing(row, to);
				else
					memcpy(row + to->offset, scan.block + i * layout->width + from->offset,
						   to->count *
							   (to->cell == TG_CELL_FLOAT32 ? sizeof(float) : sizeof(uint64)));
			}
		}
	tg_rows_free(rows);
}

/* Takes note that a field has a value of this length. */
static void
settle_length(FunctionCallInfo fcinfo, TgDataset *dataset, int index, int64 count)
{
	TgRowLayout narrow = dataset->layout;
	const TgDataField *field = &narrow.fields[index];
	TgRows *rows = dataset->rows;
	TgDataField *fields;
	MemoryContext caller;

	if (count == field->count && count > 0)
		return;
	if (count == 0)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("column \"%s\" holds a value with no elements", NameStr(field->name)),
				errhint("Use NULL for a missing value."));
	if (field->count != 0)
		ereport(
			ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
			errmsg("the values of column \"%s\" differ in length", NameStr(field->name)),
			errdetail("One has %d elements, and another %lld.", field->count, (long long) count));

	fields = tg_fields_arrange(narrow.fields, narrow.nfields).fields;
	fields[index].count = Min(count, TG_MAX_FEATURES + 1);
	caller = enter_state_context(fcinfo);
	dataset->layout = tg_fields_arrange(fields, narrow.nfields);
	MemoryContextSwitchTo(caller);
	dataset->rows = tg_rows_create_for_aggregate(dataset->layout.width, fcinfo);
	move_rows(rows, &narrow, dataset);
	pfree(fields);
	pfree(narrow.fields);
}

static inline double
read_number(const TgDataset *dataset, const TgDataField *field)
{
	Datum value = dataset->values[field->place];

	if (dataset->nulls[field->place])
		return get_float8_nan();
	return tg_read_number(&field->reader, value);
}

/* Rows with no target, or no weight, have nothing to teach. */
static bool
is_wanted(const TgDataset *dataset)
{
	const TgDataField *target = dataset->layout.with_role[TG_ROLE_TARGET];
	const TgDataField *weight = dataset->layout.with_role[TG_ROLE_WEIGHT];

	if (target != NULL && (target->cell == TG_CELL_KEY ? dataset->nulls[target->place]
													   : isnan(read_number(dataset, target))))
		return false;
	if (weight != NULL && read_number(dataset, weight) < 0)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("column \"%s\" holds a negative weight", NameStr(weight->name)));
	return weight == NULL || read_number(dataset, weight) > 0;
}

/* Reads the arrays and tensors, which may widen the layout. NULL if there are none. */
static TgTensor *
read_tensors(FunctionCallInfo fcinfo, TgDataset *dataset)
{
	TgTensor *tensors = NULL;

	for (int f = 0; dataset->layout.has_containers && f < dataset->layout.nfeatures; f++)
	{
		const TgDataField *field = &dataset->layout.fields[f];

		if (field->reader.container == TG_CONTAINER_NONE || dataset->nulls[field->place])
			continue;
		if (tensors == NULL)
			tensors = palloc(dataset->layout.nfeatures * sizeof(TgTensor));
		tensors[f] = tg_read_tensor(&field->reader, dataset->values[field->place]);
		if (tensors[f].type.dtype == TG_STRING)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" holds a tensor of strings, which cannot be a feature",
						   NameStr(field->name)),
					errhint("Leave it out with the option \"exclude\"."));
		settle_length(fcinfo, dataset, f, tg_type_count(&tensors[f].type));
	}
	return tensors;
}

static void
put_tensor(char *row, const TgDataField *field, const TgTensor *tensor)
{
	if (tensor->type.dtype == TG_FLOAT32)
		for (int i = 0; i < field->count; i++)
			put_number(row, field, i, ((const float *) tensor->data)[i]);
	else
		for (int i = 0; i < field->count; i++)
			put_number(row, field, i, tg_tensor_get_double(tensor, i));
}

static void
put_key(char *row, const TgDataField *field, TgDataset *dataset)
{
	TgString string = dataset->nulls[field->place]
						  ? tg_string("")
						  : tg_read_text(&field->reader, dataset->values[field->place]);
	uint64 key = tg_spellings_add(&dataset->spellings, string);

	memcpy(row + field->offset, &key, sizeof(key));
}

/* The commonest case by far, a float that is finite, needs no conversion. False for any other. */
static inline bool
put_plain_float(char *row, const TgDataField *field, Datum value)
{
	if (field->reader.type == FLOAT4OID && field->cell == TG_CELL_FLOAT32)
		return isfinite(*(float *) (row + field->offset) = DatumGetFloat4(value) + 0.0f);
	if (field->reader.type == FLOAT8OID)
		return isfinite(*(double *) (row + field->offset) = DatumGetFloat8(value) + 0.0);
	return false;
}

static inline void
put_field(char *row, TgDataset *dataset, int index, const TgTensor *tensors)
{
	const TgDataField *field = &dataset->layout.fields[index];

	if (!dataset->nulls[field->place] && put_plain_float(row, field, dataset->values[field->place]))
		return;
	if (field->cell == TG_CELL_KEY)
		put_key(row, field, dataset);
	else if (field->reader.container == TG_CONTAINER_NONE)
		put_number(row, field, 0, read_number(dataset, field));
	else if (dataset->nulls[field->place])
		put_missing(row, field);
	else
		put_tensor(row, field, &tensors[index]);
}

void
tg_dataset_add(FunctionCallInfo fcinfo, TgDataset *dataset, HeapTupleHeader row)
{
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	const TgFloatRuns *runs = dataset->runs;
	TgTensor *tensors;
	bool in_place;
	char *cells;
	ListCell *cell;

	if (HeapTupleHeaderGetTypeId(row) != dataset->type->tdtypeid ||
		HeapTupleHeaderGetTypMod(row) != dataset->type->tdtypmod)
		arguments_differ("row type");
	in_place = runs != NULL && tg_float_runs_deform(runs, row, dataset->values, dataset->nulls);
	if (!in_place)
		heap_deform_tuple(&tuple, dataset->type, dataset->values, dataset->nulls);
	if (!is_wanted(dataset))
		return;

	tensors = read_tensors(fcinfo, dataset);
	cells = add_row(dataset->rows, &dataset->layout);
	if (in_place && tg_float_runs_copy(runs, row, cells))
		foreach(cell, tg_float_runs_others(runs))
			put_field(cells, dataset, lfirst_int(cell), tensors);
	else
	{
		if (in_place)
			heap_deform_tuple(&tuple, dataset->type, dataset->values, dataset->nulls);
		for (int f = 0; f < dataset->layout.nfields; f++)
			put_field(cells, dataset, f, tensors);
	}
	summarize_beyond(fcinfo, dataset, SUMMARIZE_BYTES);
}

void
tg_dataset_send(TgDataset *dataset, StringInfo message)
{
	int options_size = dataset->options ? VARSIZE(dataset->options) : 0;

	pq_sendint32(message, options_size);
	if (options_size > 0)
		pq_sendbytes(message, (const char *) dataset->options, options_size);
	pq_sendint32(message, dataset->layout.nfields);
	pq_sendbytes(message, (const char *) dataset->layout.fields,
				 dataset->layout.nfields * sizeof(TgDataField));
	tg_rows_send(dataset->spellings.log, message);
	tg_rows_send(dataset->rows, message);
	pq_sendbyte(message, dataset->summarized);
	pq_sendbyte(message, dataset->summary != NULL);
	if (dataset->summary != NULL)
		tg_summary_send(dataset->summary, message);
}

static TG_NORETURN void
invalid_state(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("invalid state of a partial train aggregate"));
}

/* Reads a count and that many items, into aligned memory. */
static void *
receive_array(StringInfo message, size_t item_size, int *count)
{
	const char *items;

	*count = pq_getmsgint(message, 4);
	if (*count < 0 || (size_t) *count > message->len / item_size)
		invalid_state();
	items = pq_getmsgbytes(message, *count * item_size);
	return *count > 0 ? memcpy(palloc(*count * item_size), items, *count * item_size) : NULL;
}

static Jsonb *
receive_options(StringInfo message)
{
	int size;
	Jsonb *options = receive_array(message, 1, &size);

	if (size > 0 && (size < (int) sizeof(Jsonb) || (int) VARSIZE(options) != size))
		invalid_state();
	return options;
}

static TgRowLayout
receive_layout(StringInfo message)
{
	int nfields;
	TgDataField *fields = receive_array(message, sizeof(TgDataField), &nfields);

	if (nfields == 0 || fields[0].role != TG_ROLE_FEATURE)
		invalid_state();
	for (TgDataField *field = fields; field < fields + nfields; field++)
	{
		bool single = field->role != TG_ROLE_FEATURE || field->cell == TG_CELL_KEY;

		if ((unsigned) field->role >= TG_NROLES || (unsigned) field->cell >= TG_NCELLS ||
			(field > fields && field->role < field[-1].role) ||
			(single ? field->count != 1 : field->count < 0) ||
			NameStr(field->name)[NAMEDATALEN - 1] != '\0')
			invalid_state();
	}
	return tg_fields_arrange(fields, nfields);
}

static void
receive_summary(FunctionCallInfo fcinfo, TgDataset *dataset, StringInfo message)
{
	if (pq_getmsgbyte(message))
		tg_dataset_try_summary(dataset);
	if (pq_getmsgbyte(message))
	{
		if (!dataset->summarized)
			invalid_state();
		tg_summary_receive(summary_of(fcinfo, dataset), message);
	}
	summarize_beyond(fcinfo, dataset, SUMMARIZE_BYTES);
}

TgDataset *
tg_dataset_receive(FunctionCallInfo fcinfo, TgDataset *dataset, StringInfo message)
{
	Jsonb *options = receive_options(message);
	TgRowLayout layout = receive_layout(message);
	const TgDataField *target = layout.with_role[TG_ROLE_TARGET];
	bool same_layout = true;

	if (dataset == NULL)
		dataset = tg_dataset_create(fcinfo, NULL, &layout, options);
	tg_dataset_check_arguments(dataset, target ? NameStr(target->name) : NULL,
							   target ? strlen(NameStr(target->name)) : 0, options);
	if (layout.nfields != dataset->layout.nfields)
		arguments_differ("row type");
	for (int f = 0; f < layout.nfields; f++)
	{
		const TgDataField *field = &layout.fields[f];

		if (field->cell != dataset->layout.fields[f].cell ||
			field->role != dataset->layout.fields[f].role)
			arguments_differ("row type");
		if (field->count > 0)
			settle_length(fcinfo, dataset, f, field->count);
		same_layout &= field->count == dataset->layout.fields[f].count;
	}

	tg_rows_receive(dataset->spellings.log, message);
	if (same_layout)
		tg_rows_receive(dataset->rows, message);
	else
	{
		TgRows *narrow = tg_rows_create(layout.width);

		tg_rows_receive(narrow, message);
		move_rows(narrow, &layout, dataset);
	}
	receive_summary(fcinfo, dataset, message);
	pq_getmsgend(message);
	return dataset;
}
