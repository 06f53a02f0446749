/*
 * train.c
 *	  The aggregate train, and tgraph.history.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "api/aggregate.h"
#include "api/result.h"
#include "catalog/lookup.h"
#include "scoring/attachment.h"
#include "train/history.h"
#include "train/train.h"
#include "train/whole_row.h"

PG_FUNCTION_INFO_V1(tg_train_step);
PG_FUNCTION_INFO_V1(tg_train_combine);
PG_FUNCTION_INFO_V1(tg_train_serialize);
PG_FUNCTION_INFO_V1(tg_train_final);
PG_FUNCTION_INFO_V1(tg_history);

/* The attribute numbers of a table's primary key and attached scores. */
static Bitmapset *
columns_not_to_learn_from(Oid row_type)
{
	Oid table = get_typ_typrelid(row_type);
	Bitmapset *columns;
	Bitmapset *key;
	Oid constraint;

	if (!OidIsValid(table))
		return NULL;
	columns = tg_attachment_written_columns(table);
	key = get_primary_key_attnos(table, true, &constraint);
	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
		columns = bms_add_member(columns, member + FirstLowInvalidHeapAttributeNumber);
	return columns;
}

static TgDataset *
begin_dataset(FunctionCallInfo fcinfo, HeapTupleHeader row, const text *target,
			  const Jsonb *options)
{
	TupleDesc type =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	TgRowLayout layout;
	TgDataset *dataset;

	tg_train_check_options(options);
	layout = tg_fields_choose(type, target ? text_to_cstring(target) : NULL, options,
							  columns_not_to_learn_from(type->tdtypeid));
	dataset = tg_dataset_create(fcinfo, type, &layout, options);
	ReleaseTupleDesc(type);
	tg_train_prepare(dataset);
	tg_whole_row_speed_up(fcinfo);
	return dataset;
}

Datum
tg_train_step(PG_FUNCTION_ARGS)
{
	TgDataset *dataset = tg_aggregate_state(fcinfo);
	const text *target = PG_ARGISNULL(2) ? NULL : PG_GETARG_TEXT_PP(2);
	const Jsonb *options = PG_NARGS() < 4 || PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONB_P(3);
	HeapTupleHeader row;

	if (PG_ARGISNULL(1))
		return tg_aggregate_return(fcinfo, dataset);

	row = PG_GETARG_HEAPTUPLEHEADER(1);
	if (dataset == NULL)
		dataset = begin_dataset(fcinfo, row, target, options);
	tg_dataset_check_arguments(dataset, target ? VARDATA_ANY(target) : NULL,
							   target ? VARSIZE_ANY_EXHDR(target) : 0, options);
	tg_dataset_add(fcinfo, dataset, row);
	PG_RETURN_POINTER(dataset);
}

Datum
tg_train_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData message;

	pq_begintypsend(&message);
	tg_dataset_send(tg_aggregate_state(fcinfo), &message);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

Datum
tg_train_combine(PG_FUNCTION_ARGS)
{
	TgDataset *dataset = tg_aggregate_state(fcinfo);
	StringInfoData message;

	if (tg_aggregate_message(fcinfo, &message))
		dataset = tg_dataset_receive(fcinfo, dataset, &message);
	return tg_aggregate_return(fcinfo, dataset);
}

Datum
tg_train_final(PG_FUNCTION_ARGS)
{
	TgDataset *dataset = tg_aggregate_state(fcinfo);
	Datum model;

	if (dataset->model != NULL)
		return tg_aggregate_recall(dataset->model);
	if (tg_dataset_finish(fcinfo, dataset) == 0)
		PG_RETURN_NULL();
	model = tg_train(dataset);
	dataset->model = tg_aggregate_keep(fcinfo, model);
	return model;
}

Datum
tg_history(PG_FUNCTION_ARGS)
{
	List *history = tg_history_read(tg_model_open(tg_model_argument_value(fcinfo, 0)));
	TgResult *result = tg_result_begin(fcinfo);
	ListCell *cell;

	foreach(cell, history)
	{
		const TgMeasurement *measurement = lfirst(cell);

		tg_result_value(result, Int32GetDatum(measurement->step));
		tg_result_text(result, measurement->metric);
		tg_result_nullable(result, Float8GetDatum(measurement->training),
						   isnan(measurement->training));
		tg_result_nullable(result, Float8GetDatum(measurement->validation),
						   isnan(measurement->validation));
	}
	return (Datum) 0;
}
