/*
 * tensor_aggregate.c
 *	  The aggregates sum, avg and stack.
 *
 * Sums are kept in 64 bits, so that float32 rows lose nothing to the size of the total or to the
 * order that workers add them in. States live in the aggregate's context.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "api/aggregate.h"
#include "ops/formula.h"
#include "ops/operands.h"
#include "tensor/binary.h"
#include "tensor/datum.h"

typedef struct State
{
	TgType row; /* the type of every row */
	int64 count;

	/* The sum; or the rows so far, with their count as the first length. */
	TgTensor value;
	size_t capacity; /* in bytes, of a stack */
} State;

static void
check_row(const State *state, const TgType *row)
{
	bool same_dtype = state->row.dtype == row->dtype;

	if (!same_dtype || !tg_shape_equal(&state->row, row))
		ereport(ERROR,
				errcode(same_dtype ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_DATATYPE_MISMATCH),
				errmsg("%s in an aggregate: expected %s, found %s",
					   same_dtype ? "shape mismatch" : "wrong type", tg_type_text(&state->row),
					   tg_type_text(row)),
				errdetail("All of its tensors must have one element type and one shape."));
}

static TgFormula *
site_formula(FunctionCallInfo fcinfo, TgRecipe recipe)
{
	FmgrInfo *flinfo = fcinfo->flinfo;

	if (flinfo->fn_extra == NULL)
		flinfo->fn_extra = tg_formula_create(flinfo->fn_mcxt, recipe, NULL);
	return flinfo->fn_extra;
}

static TgType
sum_type(TgType row)
{
	if (row.dtype == TG_STRING)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for a sum: expected numbers, found %s", tg_type_text(&row)));
	row.dtype = tg_dtype_is_float(row.dtype)				  ? TG_FLOAT64
				: TG_DTYPE_BIT(row.dtype) & TG_UNSIGNED_TYPES ? TG_UINT64
															  : TG_INT64;
	return row;
}

/* An average of integers is a float anyway, and in floats its sum cannot wrap. */
static TgType
average_type(TgType row)
{
	TgType type = sum_type(row);

	type.dtype = TG_FLOAT64;
	return type;
}

static TgValue *
emit_add(TgBuilder *builder, int ninputs, TgValue **inputs, void *argument)
{
	return tg_emit(builder, "Add", inputs[0],
				   tg_emit_cast(builder, inputs[1], inputs[0]->known.type.dtype));
}

/* Adds the sum of count rows. */
static State *
add_rows(FunctionCallInfo fcinfo, const TgType *row, int64 count, const TgTensor *addend,
		 TgType (*total_type)(TgType))
{
	State *state = tg_aggregate_state(fcinfo);

	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(tg_aggregate_context(fcinfo));

		state = palloc(sizeof(State));
		*state = (State){*row, 0, *tg_tensor_create(total_type ? total_type(*row) : addend->type)};
		MemoryContextSwitchTo(caller);
	}
	check_row(state, row);
	tg_formula_update(site_formula(fcinfo, emit_add), 2, (TgTensor[]){state->value, *addend});
	state->count += count;
	return state;
}

static Datum
add_argument(FunctionCallInfo fcinfo, TgType (*total_type)(TgType))
{
	TgTensor row;

	if (PG_ARGISNULL(1))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	row = tg_tensor_from_datum(PG_GETARG_DATUM(1));
	PG_RETURN_POINTER(add_rows(fcinfo, &row.type, 1, &row, total_type));
}

PG_FUNCTION_INFO_V1(tg_tensor_sum_add);
Datum
tg_tensor_sum_add(PG_FUNCTION_ARGS)
{
	return add_argument(fcinfo, sum_type);
}

PG_FUNCTION_INFO_V1(tg_tensor_avg_add);
Datum
tg_tensor_avg_add(PG_FUNCTION_ARGS)
{
	return add_argument(fcinfo, average_type);
}

PG_FUNCTION_INFO_V1(tg_tensor_sum_combine);
Datum
tg_tensor_sum_combine(PG_FUNCTION_ARGS)
{
	const State *other = (const State *) PG_GETARG_POINTER(1);

	if (PG_ARGISNULL(1))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	PG_RETURN_POINTER(add_rows(fcinfo, &other->row, other->count, &other->value, NULL));
}

/* The inputs are the sum, a number of the result's element type, and for an average the count. */
static TgValue *
emit_final(TgBuilder *builder, int ninputs, TgValue **inputs, void *argument)
{
	TgValue *value = ninputs > 2 ? tg_emit(builder, "Div", inputs[0], inputs[2]) : inputs[0];

	return tg_emit_cast(builder, value, inputs[1]->known.type.dtype);
}

static Datum
finish_sum(FunctionCallInfo fcinfo, bool average)
{
	const State *state = tg_aggregate_state(fcinfo);
	double count = (double) state->count;
	TgDtype dtype = state->row.dtype == TG_FLOAT32 ? TG_FLOAT32 : state->value.type.dtype;
	TgTensor inputs[] = {
		state->value, {TG_SCALAR_TYPE(dtype), &count}, {TG_SCALAR_TYPE(TG_FLOAT64), &count}};

	if (!average && dtype == state->value.type.dtype)
		return tg_tensor_to_datum(&state->value);
	return tg_formula_datum(site_formula(fcinfo, emit_final), average ? 3 : 2, inputs);
}

PG_FUNCTION_INFO_V1(tg_tensor_sum_final);
Datum
tg_tensor_sum_final(PG_FUNCTION_ARGS)
{
	return finish_sum(fcinfo, false);
}

PG_FUNCTION_INFO_V1(tg_tensor_avg_final);
Datum
tg_tensor_avg_final(PG_FUNCTION_ARGS)
{
	return finish_sum(fcinfo, true);
}

static TgType
stack_type(const TgType *row, int64 count)
{
	TgType type = TG_TYPE(row->dtype, count);

	tg_type_extend(&type, row, 0, row->rank);
	return type;
}

/* Appends count rows that lie at data. */
static State *
stack_rows(FunctionCallInfo fcinfo, const TgType *row, int64 count, void *data)
{
	MemoryContext caller = MemoryContextSwitchTo(tg_aggregate_context(fcinfo));
	State *state = tg_aggregate_state(fcinfo);
	size_t used;
	size_t needed;

	if (state == NULL)
	{
		state = palloc(sizeof(State));
		*state = (State){*row, .value.data = palloc(0)};
	}
	check_row(state, row);
	used = state->count * tg_type_bytes(row);
	state->count += count;
	state->value.type = stack_type(row, state->count);
	tg_tensor_check_storable(&state->value.type);
	needed = tg_type_bytes(&state->value.type);
	if (needed > state->capacity)
	{
		state->capacity = Max(needed, 2 * state->capacity);
		state->value.data = repalloc_huge(state->value.data, state->capacity);
	}
	memcpy((char *) state->value.data + used, data, needed - used);

	for (size_t i = used / sizeof(TgString);
		 row->dtype == TG_STRING && i < needed / sizeof(TgString); i++)
	{
		TgString *string = (TgString *) state->value.data + i;

		CHECK_FOR_INTERRUPTS();
		string->bytes = pnstrdup(string->bytes, string->length);
	}
	MemoryContextSwitchTo(caller);
	return state;
}

PG_FUNCTION_INFO_V1(tg_tensor_stack_add);
Datum
tg_tensor_stack_add(PG_FUNCTION_ARGS)
{
	TgTensor row;

	if (PG_ARGISNULL(1))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	row = tg_tensor_from_datum(PG_GETARG_DATUM(1));
	PG_RETURN_POINTER(stack_rows(fcinfo, &row.type, 1, row.data));
}

PG_FUNCTION_INFO_V1(tg_tensor_stack_combine);
Datum
tg_tensor_stack_combine(PG_FUNCTION_ARGS)
{
	const State *other = (const State *) PG_GETARG_POINTER(1);

	if (PG_ARGISNULL(1))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	PG_RETURN_POINTER(stack_rows(fcinfo, &other->row, other->count, other->value.data));
}

PG_FUNCTION_INFO_V1(tg_tensor_stack_final);
Datum
tg_tensor_stack_final(PG_FUNCTION_ARGS)
{
	return tg_tensor_to_datum(&((State *) tg_aggregate_state(fcinfo))->value);
}

/* A state travels as its count, its rows' element type, and its value. */
PG_FUNCTION_INFO_V1(tg_tensor_state_send);
Datum
tg_tensor_state_send(PG_FUNCTION_ARGS)
{
	const State *state = tg_aggregate_state(fcinfo);
	StringInfoData bytes;

	pq_begintypsend(&bytes);
	pq_sendint64(&bytes, state->count);
	pq_sendbyte(&bytes, state->row.dtype);
	tg_tensor_write(&bytes, &state->value);
	PG_RETURN_BYTEA_P(pq_endtypsend(&bytes));
}

static Datum
receive_state(FunctionCallInfo fcinfo, bool is_stack)
{
	bytea *given = PG_GETARG_BYTEA_PP(0);
	StringInfoData bytes = {.data = VARDATA_ANY(given), .len = VARSIZE_ANY_EXHDR(given)};
	State *state = palloc0(sizeof(State));
	const TgType *found = &state->value.type;
	TgType expected;

	tg_aggregate_context(fcinfo);
	state->count = pq_getmsgint64(&bytes);
	state->row.dtype = pq_getmsgbyte(&bytes);
	state->value = tg_tensor_read(&bytes);
	pq_getmsgend(&bytes);
	tg_type_extend(&state->row, found, is_stack, found->rank);
	tg_type_check(&state->row);

	expected = is_stack						? stack_type(&state->row, state->count)
			   : found->dtype == TG_FLOAT64 ? average_type(state->row)
											: sum_type(state->row);
	if (state->count < 1 || state->count > TG_MAX_ELEMENTS || !tg_type_equal(found, &expected))
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid state of a tensor aggregate"));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(tg_tensor_sum_receive);
Datum
tg_tensor_sum_receive(PG_FUNCTION_ARGS)
{
	return receive_state(fcinfo, false);
}

PG_FUNCTION_INFO_V1(tg_tensor_stack_receive);
Datum
tg_tensor_stack_receive(PG_FUNCTION_ARGS)
{
	return receive_state(fcinfo, true);
}
