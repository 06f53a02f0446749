/*
 * result.c
 *	  Filling the result of a set-returning function.
 *
 * Rows are copied into the executor's tuplestore. The rest is in the current memory context.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "api/result.h"
#include "graph/graph.h"

struct TgResult
{
	ReturnSetInfo *set;
	int filled;
	Datum *values;
	bool *nulls;
};

TgResult *
tg_result_begin(FunctionCallInfo fcinfo)
{
	TgResult *result = palloc0(sizeof(TgResult));

	InitMaterializedSRF(fcinfo, 0);
	result->set = (ReturnSetInfo *) fcinfo->resultinfo;
	result->values = palloc(sizeof(Datum) * result->set->setDesc->natts);
	result->nulls = palloc(sizeof(bool) * result->set->setDesc->natts);
	return result;
}

void
tg_result_nullable(TgResult *result, Datum value, bool isnull)
{
	result->values[result->filled] = value;
	result->nulls[result->filled] = isnull;
	if (++result->filled < result->set->setDesc->natts)
		return;
	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(result->set->setResult, result->set->setDesc, result->values,
						 result->nulls);
	result->filled = 0;
}

void
tg_result_value(TgResult *result, Datum value)
{
	tg_result_nullable(result, value, false);
}

void
tg_result_text(TgResult *result, const char *text)
{
	tg_result_nullable(result, text ? CStringGetTextDatum(text) : (Datum) 0, text == NULL);
}

void
tg_result_name(TgResult *result, const char *name)
{
	tg_result_text(result, name ? tg_name_text(name) : NULL);
}

void
tg_result_names(TgResult *result, const List *names)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, names)
	{
		const char *name = lfirst(cell);

		accumArrayResult(array, name ? CStringGetTextDatum(tg_name_text(name)) : (Datum) 0,
						 name == NULL, TEXTOID, CurrentMemoryContext);
	}
	tg_result_nullable(result, makeArrayResult(array, CurrentMemoryContext), names == NIL);
}
