/*
 * fit_aggregate.c
 *	  The functions of the aggregate tgraph.fit.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/datum.h"

#include "api/aggregate.h"
#include "catalog/lookup.h"
#include "train/network/fit.h"
#include "train/whole_row.h"

enum
{
	ARG_STATE,
	ARG_MODEL,
	ARG_X,
	ARG_Y,
	ARG_OPTIONS
};

typedef struct FitState
{
	TgFit *fit;
	Datum given;	/* the model's name or toast pointer as the first row had it; else 0 */
	TgRows *fitted; /* the result's bytes, where the aggregate may be asked for it again */
} FitState;

static Datum
options_argument(FunctionCallInfo fcinfo)
{
	return PG_NARGS() > ARG_OPTIONS && !PG_ARGISNULL(ARG_OPTIONS)
			   ? PointerGetDatum(PG_GETARG_JSONB_P(ARG_OPTIONS))
			   : (Datum) 0;
}

static bool
is_name(FunctionCallInfo fcinfo)
{
	return get_fn_expr_argtype(fcinfo->flinfo, ARG_MODEL) == TEXTOID;
}

static FitState *
begin(FunctionCallInfo fcinfo)
{
	Datum model = tg_model_argument_value(fcinfo, ARG_MODEL);
	Datum options = options_argument(fcinfo);
	MemoryContext previous = MemoryContextSwitchTo(tg_aggregate_context(fcinfo));
	FitState *state = palloc0(sizeof(FitState));

	state->fit = tg_fit_create(fcinfo, model, (Jsonb *) DatumGetPointer(options),
							   get_fn_expr_argtype(fcinfo->flinfo, ARG_Y));
	tg_fit_bind(state->fit, get_fn_expr_argtype(fcinfo->flinfo, ARG_X));
	if (is_name(fcinfo) || VARATT_IS_EXTERNAL_ONDISK(PG_GETARG_POINTER(ARG_MODEL)))
		state->given = datumCopy(PG_GETARG_DATUM(ARG_MODEL), false, -1);
	MemoryContextSwitchTo(previous);
	tg_whole_row_speed_up(fcinfo);
	return state;
}

static void
check_arguments(FunctionCallInfo fcinfo, FitState *state)
{
	Datum model = PG_GETARG_DATUM(ARG_MODEL);
	Datum options = options_argument(fcinfo);
	bool same =
		(options != 0) == (state->fit->options != NULL) &&
		(options == 0 || datumIsEqual(options, PointerGetDatum(state->fit->options), false, -1));

	if (is_name(fcinfo))
		same &= datum_image_eq(model, state->given, false, -1);
	else if (state->given == 0 || !datumIsEqual(model, state->given, false, -1))
		same &= memcmp(tg_model_hash(model).bytes,
					   tg_model_hash(PointerGetDatum(state->fit->model)).bytes,
					   sizeof(TgModelHash)) == 0;
	if (!same)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the model and the options must be the same for all rows of a group"));
}

PG_FUNCTION_INFO_V1(tg_fit_step);
Datum
tg_fit_step(PG_FUNCTION_ARGS)
{
	FitState *state = tg_aggregate_state(fcinfo);

	if (PG_ARGISNULL(ARG_MODEL))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the model to fit is NULL"));
	if (state == NULL)
		state = begin(fcinfo);
	check_arguments(fcinfo, state);
	tg_fit_add(fcinfo, state->fit, fcinfo->args[ARG_X], fcinfo->args[ARG_Y]);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(tg_fit_serialize);
Datum
tg_fit_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData message;

	pq_begintypsend(&message);
	tg_fit_send(((FitState *) PG_GETARG_POINTER(ARG_STATE))->fit, &message);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

PG_FUNCTION_INFO_V1(tg_fit_combine);
Datum
tg_fit_combine(PG_FUNCTION_ARGS)
{
	FitState *state = tg_aggregate_state(fcinfo);
	MemoryContext previous = MemoryContextSwitchTo(tg_aggregate_context(fcinfo));
	StringInfoData message;

	if (state == NULL)
		state = palloc0(sizeof(FitState));
	if (tg_aggregate_message(fcinfo, &message))
		state->fit = tg_fit_receive(fcinfo, state->fit, &message);
	MemoryContextSwitchTo(previous);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(tg_fit_final);
Datum
tg_fit_final(PG_FUNCTION_ARGS)
{
	FitState *state = (FitState *) PG_GETARG_POINTER(ARG_STATE);
	TgFit *fit = state->fit;
	Datum model;

	if (state->fitted != NULL)
		return tg_aggregate_recall(state->fitted);
	if (fit == NULL || fit->network.rows == NULL || tg_rows_count(fit->network.rows) == 0)
		PG_RETURN_NULL();
	model = tg_fit_finish(fit);
	state->fitted = tg_aggregate_keep(fcinfo, model);
	return model;
}
