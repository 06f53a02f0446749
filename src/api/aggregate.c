/*
 * aggregate.c
 *	  Passing a partial aggregate's state to a combine function.
 */
#include "postgres.h"

#include "api/aggregate.h"
#include "compat.h"

PG_FUNCTION_INFO_V1(tg_pass_state);

MemoryContext
tg_aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return context;
}

Datum
tg_pass_state(PG_FUNCTION_ARGS)
{
	tg_aggregate_context(fcinfo);
	PG_RETURN_POINTER(PG_GETARG_BYTEA_PP(0));
}

bool
tg_aggregate_message(FunctionCallInfo fcinfo, StringInfo message)
{
	bytea *sent;

	if (PG_ARGISNULL(1))
		return false;
	sent = (bytea *) PG_GETARG_POINTER(1);
	*message = (StringInfoData){.data = VARDATA_ANY(sent), .len = VARSIZE_ANY_EXHDR(sent)};
	return true;
}
