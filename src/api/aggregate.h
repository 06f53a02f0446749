/*
 * aggregate.h
 *	  What the aggregates with internal states share.
 *
 * The deserial function tgraph.pass_state hands the serialised bytes on as they are. A combine
 * function then reads them straight into its own state, so rows are not copied twice.
 */
#ifndef TG_API_AGGREGATE_H
#define TG_API_AGGREGATE_H

#include "fmgr.h"
#include "lib/stringinfo.h"

/* Raises an error unless the call comes from an aggregate. */
extern MemoryContext tg_aggregate_context(FunctionCallInfo fcinfo);

/* The first argument; NULL before the first row. */
static inline void *
tg_aggregate_state(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(0) ? NULL : PG_GETARG_POINTER(0);
}

/* In a combine function, what the other state's serial function sent. False if it saw no rows. */
extern bool tg_aggregate_message(FunctionCallInfo fcinfo, StringInfo message);

/*
 * For a final function that uses its state up. A hashed aggregate that is scanned again calls it
 * again, whatever FINALFUNC_MODIFY says, so the first result, a varlena, is kept for then. Keeping
 * returns NULL under any other plan.
 */
extern struct TgRows *tg_aggregate_keep(FunctionCallInfo fcinfo, Datum result);
extern Datum tg_aggregate_recall(struct TgRows *kept);

/* For returning a state, which may be NULL. */
static inline Datum
tg_aggregate_return(FunctionCallInfo fcinfo, void *state)
{
	fcinfo->isnull = state == NULL;
	return PointerGetDatum(state);
}

#endif /* TG_API_AGGREGATE_H */
