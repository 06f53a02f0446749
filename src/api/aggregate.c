/*
 * aggregate.c
 *	  Passing a partial aggregate's state to a combine function, and keeping a final result.
 */
#include "postgres.h"

#include "nodes/execnodes.h"

#include "api/aggregate.h"
#include "compat.h"
#include "train/rows.h"

/* A result is added in pieces, so that it can spill like any rows. */
#define PIECE_BYTES (64 * 1024)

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

TgRows *
tg_aggregate_keep(FunctionCallInfo fcinfo, Datum result)
{
	const char *bytes = DatumGetPointer(result);
	TgRows *kept;

	if (castNode(AggState, fcinfo->context)->aggstrategy != AGG_HASHED)
		return NULL;
	kept = tg_rows_create_for_aggregate(1, fcinfo);
	for (size_t done = 0; done < VARSIZE(bytes); done += PIECE_BYTES)
	{
		size_t size = Min(VARSIZE(bytes) - done, PIECE_BYTES);

		memcpy(tg_rows_add(kept, size), bytes + done, size);
	}
	return kept;
}

Datum
tg_aggregate_recall(TgRows *kept)
{
	return PointerGetDatum(tg_rows_read(kept, 0, tg_rows_count(kept), palloc(tg_rows_count(kept))));
}
