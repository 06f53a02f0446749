/*
 * tensor_make.c
 *	  SQL functions that make tensors from shapes and files, and take them apart.
 */
#include "postgres.h"

#include "funcapi.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "ops/formula.h"
#include "ops/operands.h"
#include "tensor/bulk.h"
#include "tensor/convert.h"
#include "tensor/datum.h"
#include "tensor/npy.h"
#include "tensor/random.h"

/* Bytes that are copied at a time: few enough to be read from the cache. */
#define FILL_STEP ((size_t) 16 * 1024)

static TgType
type_arguments(Datum shape, Datum dtype)
{
	TgTensor lengths = tg_tensor_from_array(DatumGetArrayTypeP(shape), TG_INT64);
	TgType type = {tg_dtype_parse(TextDatumGetCString(dtype))};

	if (lengths.type.rank != 1)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("a shape must be an array of one dimension, found %d", lengths.type.rank));
	tg_rank_check(lengths.type.dims[0]);
	for (; type.rank < lengths.type.dims[0]; type.rank++)
		type.dims[type.rank] = tg_tensor_get_int(&lengths, type.rank);
	tg_tensor_check_storable(&type);
	return type;
}

static Datum
fill(TgType type, TgDtype given, void *number)
{
	TgTensor value = tg_tensor_convert(&(TgTensor){TG_SCALAR_TYPE(given), number}, type.dtype);
	size_t bytes = tg_type_bytes(&type);
	size_t done = Min(tg_dtype_size(type.dtype), bytes);
	void *data;
	Datum datum = tg_tensor_datum_allocate(&type, &data);

	memcpy(data, value.data, done);
	for (size_t step; done < bytes; done += step)
	{
		step = Min(Min(done, bytes - done), FILL_STEP);
		tg_bulk_copy((char *) data + done, data, step);
	}
	return datum;
}

PG_FUNCTION_INFO_V1(tg_tensor_zeros);
Datum
tg_tensor_zeros(PG_FUNCTION_ARGS)
{
	return tg_tensor_to_datum(
		tg_tensor_create(type_arguments(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1))));
}

PG_FUNCTION_INFO_V1(tg_tensor_ones);
Datum
tg_tensor_ones(PG_FUNCTION_ARGS)
{
	return fill(type_arguments(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)), TG_INT64, &(int64){1});
}

PG_FUNCTION_INFO_V1(tg_tensor_fill);
Datum
tg_tensor_fill(PG_FUNCTION_ARGS)
{
	return fill(type_arguments(PG_GETARG_DATUM(0), PG_GETARG_DATUM(2)), TG_FLOAT64,
				&(double){PG_GETARG_FLOAT8(1)});
}

PG_FUNCTION_INFO_V1(tg_tensor_fill_integer);
Datum
tg_tensor_fill_integer(PG_FUNCTION_ARGS)
{
	return fill(type_arguments(PG_GETARG_DATUM(0), PG_GETARG_DATUM(2)), TG_INT64,
				&(int64){PG_GETARG_INT64(1)});
}

PG_FUNCTION_INFO_V1(tg_tensor_random);
Datum
tg_tensor_random(PG_FUNCTION_ARGS)
{
	const char *distribution;
	pg_prng_state random;
	TgTensor *tensor;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		PG_RETURN_NULL();
	distribution = TextDatumGetCString(PG_GETARG_DATUM(2));
	tensor = tg_tensor_create(type_arguments(PG_GETARG_DATUM(0), PG_GETARG_DATUM(3)));

	/* Drawing the seed from random() makes setseed() hold here too. */
	if (PG_ARGISNULL(1))
		pg_prng_fseed(&random, DatumGetFloat8(DirectFunctionCall1(drandom, 0)));
	else
		pg_prng_seed(&random, (uint64) PG_GETARG_INT64(1));

	if (pg_strcasecmp(distribution, "uniform") == 0)
		tg_tensor_fill_uniform(tensor, &random, 0, 1);
	else if (pg_strcasecmp(distribution, "normal") == 0)
		tg_tensor_fill_normal(tensor, &random, 0, 1);
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown distribution \"%s\"", distribution),
				errhint("The distributions are uniform and normal."));
	return tg_tensor_to_datum(tensor);
}

/* The argument is the attributes. */
static TgValue *
emit_transpose(TgBuilder *builder, int ninputs, TgValue **inputs, void *argument)
{
	return tg_emit_with(builder, "Transpose", argument, inputs[0]);
}

PG_FUNCTION_INFO_V1(tg_tensor_from_npy);
Datum
tg_tensor_from_npy(PG_FUNCTION_ARGS)
{
	bytea *file = PG_GETARG_BYTEA_PP(0);
	bool transposed;
	TgTensor tensor = tg_npy_read(VARDATA_ANY(file), VARSIZE_ANY_EXHDR(file), &transposed);

	if (transposed)
		tensor = tg_recipe_evaluate(emit_transpose, NIL, 1, &tensor);
	return tg_tensor_to_datum(&tensor);
}

PG_FUNCTION_INFO_V1(tg_tensor_to_npy);
Datum
tg_tensor_to_npy(PG_FUNCTION_ARGS)
{
	TgTensor tensor = tg_tensor_from_datum(PG_GETARG_DATUM(0));
	StringInfoData file;

	pq_begintypsend(&file);
	tg_npy_write(&file, &tensor);
	PG_RETURN_BYTEA_P(pq_endtypsend(&file));
}

static TgTensor
move_axis_first(TgTensor tensor, int32 given)
{
	int axis = tg_expect_axis(&(TgNode){.op_type = "unstack"}, given, tensor.type.rank);
	int64 order[TG_MAX_RANK] = {axis};

	if (axis == 0)
		return tensor;
	for (int i = 1; i < tensor.type.rank; i++)
		order[i] = i <= axis ? i - 1 : i;
	return tg_recipe_evaluate(
		emit_transpose, list_make1(tg_attr_ints("perm", tensor.type.rank, order)), 1, &tensor);
}

typedef struct Unstacking
{
	TgTensor next;
	size_t step;
} Unstacking;

static void
begin_unstacking(FuncCallContext *calls, Datum tensor, int32 axis)
{
	MemoryContext caller = MemoryContextSwitchTo(calls->multi_call_memory_ctx);
	TgTensor whole = move_axis_first(tg_tensor_from_datum(tensor), axis);
	Unstacking *state = palloc(sizeof(Unstacking));

	state->next = (TgTensor){TG_SCALAR_TYPE(whole.type.dtype), whole.data};
	tg_type_extend(&state->next.type, &whole.type, 1, whole.type.rank);
	state->step = tg_type_bytes(&state->next.type);
	calls->max_calls = whole.type.dims[0];
	calls->user_fctx = state;
	MemoryContextSwitchTo(caller);
}

PG_FUNCTION_INFO_V1(tg_tensor_unstack);
Datum
tg_tensor_unstack(PG_FUNCTION_ARGS)
{
	FuncCallContext *calls;
	Unstacking *state;
	Datum result;

	if (SRF_IS_FIRSTCALL())
		begin_unstacking(SRF_FIRSTCALL_INIT(), PG_GETARG_DATUM(0), PG_GETARG_INT32(1));
	calls = SRF_PERCALL_SETUP();
	state = calls->user_fctx;
	if (calls->call_cntr == calls->max_calls)
		SRF_RETURN_DONE(calls);
	result = tg_tensor_to_datum(&state->next);
	state->next.data = (char *) state->next.data + state->step;
	SRF_RETURN_NEXT(calls, result);
}
