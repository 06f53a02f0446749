/*
 * tensor.c
 *	  Element types, shapes and tensors in memory.
 */
#include "postgres.h"

#include <math.h>
#include <sys/mman.h>

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "compat.h"
#include "tensor/bulk.h"
#include "tensor/fence.h"
#include "tensor/tensor.h"

int tg_work_mem = 1024 * 1024;

static const struct
{
	const char *name;
	size_t size;
} dtypes[TG_DTYPE_LIMIT] = {[TG_BOOL] = {"bool", 1},
							[TG_STRING] = {"string", sizeof(TgString)},
#define DESCRIBE(dtype, ctype, name) [dtype] = {#name, sizeof(ctype)},
							TG_NUMERIC_DTYPES(DESCRIBE)
#undef DESCRIBE
};

bool
tg_dtype_is_valid(int64 code)
{
	return code >= 0 && code < TG_DTYPE_LIMIT && dtypes[code].name != NULL;
}

size_t
tg_dtype_size(TgDtype dtype)
{
	return dtypes[dtype].size;
}

const char *
tg_dtype_name(TgDtype dtype)
{
	return tg_dtype_is_valid(dtype) ? dtypes[dtype].name : "?";
}

TgDtype
tg_dtype_from_name(const char *name, size_t length)
{
	for (int code = 0; code < TG_DTYPE_LIMIT; code++)
		if (tg_dtype_is_valid(code) && strlen(dtypes[code].name) == length &&
			pg_strncasecmp(dtypes[code].name, name, length) == 0)
			return (TgDtype) code;
	return TG_UNTYPED;
}

void
tg_rank_check(int64 rank)
{
	if (rank < 0 || rank > TG_MAX_RANK)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a tensor can have at most %d axes, found %lld", TG_MAX_RANK, (long long) rank));
}

void
tg_type_check(const TgType *type)
{
	int64 count = 1;

	if (!tg_dtype_is_valid(type->dtype))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("element type %d is not supported", (int) type->dtype));
	tg_rank_check(type->rank);
	for (int axis = 0; axis < type->rank; axis++)
	{
		int64 length = type->dims[axis];

		if (length < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("axis %d of a tensor has the negative length %lld", axis,
						   (long long) length));
		if (__builtin_mul_overflow(count, Max(length, 1), &count) || count > TG_MAX_ELEMENTS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("a tensor of shape %s is too large", tg_shape_text(type)));
	}
}

int64
tg_type_span(const TgType *type, int from, int to)
{
	int64 count = 1;

	for (int axis = from; axis < to; axis++)
		count *= type->dims[axis];
	return count;
}

int64
tg_type_count(const TgType *type)
{
	return tg_type_span(type, 0, type->rank);
}

size_t
tg_type_bytes(const TgType *type)
{
	return tg_type_count(type) * tg_dtype_size(type->dtype);
}

bool
tg_shape_equal(const TgType *a, const TgType *b)
{
	if (a->rank != b->rank)
		return false;
	for (int axis = 0; axis < a->rank; axis++)
		if (a->dims[axis] != b->dims[axis])
			return false;
	return true;
}

bool
tg_type_equal(const TgType *a, const TgType *b)
{
	return a->dtype == b->dtype && tg_shape_equal(a, b);
}

bool
tg_shape_broadcast(const TgType *a, const TgType *b, TgType *result)
{
	TgType shape = {.dtype = result->dtype, .rank = Max(a->rank, b->rank)};

	for (int back = 1; back <= shape.rank; back++)
	{
		int64 from_a = back <= a->rank ? a->dims[a->rank - back] : 1;
		int64 from_b = back <= b->rank ? b->dims[b->rank - back] : 1;

		if (from_a != from_b && from_a != 1 && from_b != 1)
			return false;
		shape.dims[shape.rank - back] = from_a == 1 ? from_b : from_a;
	}
	*result = shape;
	return true;
}

char *
tg_shape_text(const TgType *type)
{
	StringInfoData text;

	if (type->rank == TG_UNKNOWN_RANK)
		return pstrdup("[...]");
	initStringInfo(&text);
	appendStringInfoChar(&text, '[');
	for (int axis = 0; axis < type->rank; axis++)
	{
		if (axis > 0)
			appendStringInfoChar(&text, ',');
		if (type->dims[axis] == TG_UNKNOWN_DIM)
			appendStringInfoChar(&text, '?');
		else
			appendStringInfo(&text, "%lld", (long long) type->dims[axis]);
	}
	appendStringInfoChar(&text, ']');
	return text.data;
}

char *
tg_type_text(const TgType *type)
{
	return psprintf("%s%s", tg_dtype_name(type->dtype), tg_shape_text(type));
}

void
tg_memory_check(double bytes)
{
	if (bytes > tg_work_mem * 1024.0)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the computation needs more memory than tgraph.work_mem allows"),
				errdetail("It needs at least %.0f kB, and the limit is %d kB.", ceil(bytes / 1024),
						  tg_work_mem),
				errhint("Raise tgraph.work_mem, or use smaller tensors."));
}

void *
tg_memory_advise(void *memory, size_t bytes)
{
#ifdef MADV_HUGEPAGE
	const size_t huge_page = (size_t) 2 * 1024 * 1024;
	uintptr_t start = TYPEALIGN(huge_page, memory);
	uintptr_t end = TYPEALIGN_DOWN(huge_page, (char *) memory + bytes);

	if (bytes >= 2 * huge_page)
		(void) madvise((void *) start, end - start, MADV_HUGEPAGE);
#endif
	return memory;
}

void *
tg_memory_allocate(size_t bytes)
{
	char *memory;
	char *aligned;

	tg_memory_check((double) bytes);
	if (bytes < TG_ALIGNMENT)
		return palloc(bytes);
	memory = MemoryContextAllocHuge(CurrentMemoryContext, bytes + TG_ALIGNMENT);
	aligned = (char *) TYPEALIGN(TG_ALIGNMENT, memory);
	tg_fence(memory, bytes + TG_ALIGNMENT, true);
	tg_fence(aligned, bytes, false);
	return tg_memory_advise(aligned, bytes);
}

TgTensor *
tg_tensor_create(TgType type)
{
	TgTensor *tensor = palloc(sizeof(TgTensor));

	tg_type_check(&type);
	tensor->type = type;
	tensor->data = tg_memory_allocate(tg_type_bytes(&type));
	tg_bulk_zero(tensor->data, tg_type_bytes(&type));
	return tensor;
}

TgTensor *
tg_tensor_copy(const TgTensor *tensor)
{
	TgTensor *copy = palloc(sizeof(TgTensor));
	size_t bytes = tg_type_bytes(&tensor->type);

	copy->type = tensor->type;
	copy->data = tg_memory_allocate(bytes);
	tg_bulk_copy(copy->data, tensor->data, bytes);
	if (tensor->type.dtype == TG_STRING)
	{
		TgString *strings = copy->data;
		int64 count = tg_type_count(&tensor->type);
		size_t total = 0;
		char *next;

		for (int64 i = 0; i < count; i++)
			total += strings[i].length;
		next = tg_memory_allocate(total);
		for (int64 i = 0; i < count; i++)
		{
			tg_bulk_copy(next, strings[i].bytes, strings[i].length);
			strings[i].bytes = next;
			next += strings[i].length;
		}
	}
	return copy;
}

static TG_NORETURN void
not_a_number(const TgTensor *tensor)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("expected numbers, found a tensor of type %s", tg_type_text(&tensor->type)));
}

double
tg_tensor_get_double(const TgTensor *tensor, int64 index)
{
	switch (tensor->type.dtype)
	{
#define GET(dtype, ctype, name)                                                                    \
	case dtype:                                                                                    \
		return (double) ((const ctype *) tensor->data)[index];
		TG_NUMERIC_DTYPES(GET)
		GET(TG_BOOL, uint8, bool)
#undef GET
		default:
			not_a_number(tensor);
	}
}

/*
 * high need not be exact as a double: 2^63 - 1 rounds to 2^63, the first value that does not fit.
 */
#define SATURATE(ctype, value, low, high)                                                          \
	(isnan(value)				  ? 0                                                              \
	 : (value) <= (double) (low)  ? (low)                                                          \
	 : (value) >= (double) (high) ? (high)                                                         \
								  : (ctype) (value))

int64
tg_tensor_get_int(const TgTensor *tensor, int64 index)
{
	double value;

	if (tensor->type.dtype == TG_INT64)
		return ((const int64 *) tensor->data)[index];
	if (tensor->type.dtype == TG_UINT64)
		return (int64) Min(((const uint64 *) tensor->data)[index], (uint64) PG_INT64_MAX);
	value = tg_tensor_get_double(tensor, index);
	return SATURATE(int64, value, PG_INT64_MIN, PG_INT64_MAX);
}

void
tg_tensor_set_double(TgTensor *tensor, int64 index, double value)
{
	switch (tensor->type.dtype)
	{
#define SET(dtype, ctype, converted)                                                               \
	case dtype:                                                                                    \
		((ctype *) tensor->data)[index] = (ctype) (converted);                                     \
		break;
		SET(TG_FLOAT32, float, value)
		SET(TG_FLOAT64, double, value)
		SET(TG_BOOL, uint8, value != 0)
		SET(TG_INT8, int8, SATURATE(int8, value, PG_INT8_MIN, PG_INT8_MAX))
		SET(TG_INT16, int16, SATURATE(int16, value, PG_INT16_MIN, PG_INT16_MAX))
		SET(TG_INT32, int32, SATURATE(int32, value, PG_INT32_MIN, PG_INT32_MAX))
		SET(TG_INT64, int64, SATURATE(int64, value, PG_INT64_MIN, PG_INT64_MAX))
		SET(TG_UINT8, uint8, SATURATE(uint8, value, 0, PG_UINT8_MAX))
		SET(TG_UINT16, uint16, SATURATE(uint16, value, 0, PG_UINT16_MAX))
		SET(TG_UINT32, uint32, SATURATE(uint32, value, 0, PG_UINT32_MAX))
		SET(TG_UINT64, uint64, SATURATE(uint64, value, 0, PG_UINT64_MAX))
#undef SET
		default:
			not_a_number(tensor);
	}
}
