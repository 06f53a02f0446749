/*
 * tensor_order.c
 *	  Equality, order and hashing of tensors, for indexes, ANALYZE, DISTINCT and GROUP BY.
 *
 * Tensors are ordered by element type, rank, lengths and then elements. As with SQL's floats, the
 * two zeros are equal, and NaN equals itself and follows every number. Strings go by their bytes.
 * Index support functions must free what they allocate.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/float.h"

#include "tensor/datum.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Elements that are compared or hashed at a time. Hashes are stored, so this must never change. */
#define BLOCK 256

typedef struct Argument
{
	Datum given;
	struct varlena *plain;
	TgTensor tensor;
} Argument;

static void
open_argument(Datum datum, Argument *argument)
{
	argument->given = datum;
	argument->plain = PG_DETOAST_DATUM(datum);
	tg_tensor_open_datum(PointerGetDatum(argument->plain), &argument->tensor);
}

static void
close_argument(const Argument *argument)
{
	if (argument->tensor.type.dtype == TG_STRING)
		pfree(argument->tensor.data);
	if (PointerGetDatum(argument->plain) != argument->given)
		pfree(argument->plain);
}

static inline int
compare_strings(TgString a, TgString b)
{
	int order = memcmp(a.bytes, b.bytes, Min(a.length, b.length));

	return order != 0 ? ORDER(order, 0) : ORDER(a.length, b.length);
}

static int
compare_elements(const TgTensor *a, const TgTensor *b, int64 start, int64 end)
{
	int order = 0;

	switch (a->type.dtype)
	{
#define COMPARE(dtype, ctype, compare)                                                             \
	case dtype:                                                                                    \
		for (int64 i = start; i < end && order == 0; i++)                                          \
			order = compare(((const ctype *) a->data)[i], ((const ctype *) b->data)[i]);           \
		break;
#define COMPARE_INTEGERS(dtype, ctype, name) COMPARE(dtype, ctype, ORDER)
		COMPARE(TG_FLOAT32, float, float4_cmp_internal)
		COMPARE(TG_FLOAT64, double, float8_cmp_internal)
		COMPARE(TG_STRING, TgString, compare_strings)
		COMPARE(TG_BOOL, uint8, ORDER)
		TG_INTEGER_DTYPES(COMPARE_INTEGERS)
		case TG_UNTYPED:
			break;
	}
	return order;
}

static int
compare_tensors(const TgTensor *a, const TgTensor *b)
{
	int64 count = tg_type_count(&a->type);
	size_t size = tg_dtype_size(a->type.dtype);
	int order = 0;

	if (a->type.dtype != b->type.dtype)
		return ORDER(a->type.dtype, b->type.dtype);
	if (a->type.rank != b->type.rank)
		return ORDER(a->type.rank, b->type.rank);
	for (int axis = 0; axis < a->type.rank; axis++)
		if (a->type.dims[axis] != b->type.dims[axis])
			return ORDER(a->type.dims[axis], b->type.dims[axis]);

	for (int64 start = 0; start < count && order == 0; start += BLOCK)
	{
		int64 end = Min(start + BLOCK, count);

		CHECK_FOR_INTERRUPTS();
		if (memcmp((const char *) a->data + start * size, (const char *) b->data + start * size,
				   (end - start) * size) != 0)
			order = compare_elements(a, b, start, end);
	}
	return order;
}

static int
compare_arguments(FunctionCallInfo fcinfo)
{
	Argument a;
	Argument b;
	int order;

	open_argument(PG_GETARG_DATUM(0), &a);
	open_argument(PG_GETARG_DATUM(1), &b);
	order = compare_tensors(&a.tensor, &b.tensor);
	close_argument(&a);
	close_argument(&b);
	return order;
}

PG_FUNCTION_INFO_V1(tg_tensor_cmp);
Datum
tg_tensor_cmp(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(compare_arguments(fcinfo));
}

#define COMPARISON(name, holds)                                                                    \
	PG_FUNCTION_INFO_V1(tg_tensor_##name);                                                         \
	Datum tg_tensor_##name(PG_FUNCTION_ARGS)                                                       \
	{                                                                                              \
		PG_RETURN_BOOL(compare_arguments(fcinfo) holds 0);                                         \
	}                                                                                              \
	extern int no_such_variable

COMPARISON(eq, ==);
COMPARISON(ne, !=);
COMPARISON(lt, <);
COMPARISON(le, <=);
COMPARISON(gt, >);
COMPARISON(ge, >=);

/* Equal elements give equal words. */
static uint64
element_word(const TgTensor *tensor, int64 index)
{
	double value;
	uint64 word;

	if (tensor->type.dtype == TG_STRING)
	{
		TgString string = ((const TgString *) tensor->data)[index];

		return hash_bytes((const unsigned char *) string.bytes, (int) string.length);
	}
	if (!tg_dtype_is_float(tensor->type.dtype))
		return tensor->type.dtype == TG_UINT64 ? ((const uint64 *) tensor->data)[index]
											   : (uint64) tg_tensor_get_int(tensor, index);
	value = tg_tensor_get_double(tensor, index);
	if (isnan(value))
		return PG_UINT64_MAX;
	memcpy(&word, &value, sizeof(word));
	return value == 0 ? 0 : word;
}

static uint64
hash_argument(Datum datum, uint64 seed)
{
	Argument argument;
	const TgType *type = &argument.tensor.type;
	int64 count;
	uint64 hash;

	open_argument(datum, &argument);
	count = tg_type_count(type);
	hash = hash_bytes_extended((const unsigned char *) type->dims, type->rank * (int) sizeof(int64),
							   seed + type->dtype);
	for (int64 start = 0; start < count; start += BLOCK)
	{
		uint64 words[BLOCK];
		int length = (int) Min(count - start, BLOCK);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < length; i++)
			words[i] = element_word(&argument.tensor, start + i);
		hash =
			hash_bytes_extended((const unsigned char *) words, length * (int) sizeof(uint64), hash);
	}
	close_argument(&argument);
	return hash;
}

PG_FUNCTION_INFO_V1(tg_tensor_hash);
Datum
tg_tensor_hash(PG_FUNCTION_ARGS)
{
	PG_RETURN_UINT32((uint32) hash_argument(PG_GETARG_DATUM(0), 0));
}

PG_FUNCTION_INFO_V1(tg_tensor_hash_extended);
Datum
tg_tensor_hash_extended(PG_FUNCTION_ARGS)
{
	PG_RETURN_UINT64(hash_argument(PG_GETARG_DATUM(0), PG_GETARG_INT64(1)));
}
