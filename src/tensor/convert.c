/*
 * convert.c
 *	  SQL's casts: between element types, and between tensors and arrays.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "compat.h"
#include "kernels/map.h"
#include "tensor/bulk.h"
#include "tensor/convert.h"
#include "tensor/text.h"

/* Elements between checks for interrupts. */
#define FLOAT_BLOCK 4096

TgDtype
tg_dtype_parse(const char *name)
{
	TgDtype dtype = tg_dtype_from_name(name, strlen(name));

	if (dtype == TG_UNTYPED)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown element type \"%s\"", name), errhint(TG_DTYPES_HINT));
	return dtype;
}

bool
tg_tensor_set_integer(TgTensor *tensor, int64 index, bool negative, uint64 magnitude)
{
	switch (tensor->type.dtype)
	{
#define SET(dtype, ctype, name)                                                                    \
	case dtype:                                                                                    \
		return !(negative ? __builtin_sub_overflow(0, magnitude, (ctype *) tensor->data + index)   \
						  : __builtin_add_overflow(0, magnitude, (ctype *) tensor->data + index));
		TG_INTEGER_DTYPES(SET)
#undef SET
		default:
			Assert(tensor->type.dtype == TG_BOOL);
			((uint8 *) tensor->data)[index] = magnitude != 0;
			return magnitude <= (negative ? 0 : 1);
	}
}

/* Uninitialised. SQL's own limits bound what is converted, so tgraph.work_mem does not. */
static TgTensor
allocate_like(TgType type, TgDtype dtype)
{
	type.dtype = dtype;
	return (TgTensor){type, MemoryContextAllocHuge(CurrentMemoryContext, tg_type_bytes(&type))};
}

static char *
number_text(const TgTensor *tensor, int64 index)
{
	char text[TG_NUMBER_TEXT_SIZE];

	return pnstrdup(text, tg_tensor_print_number(text, tensor, index));
}

static TG_NORETURN void
out_of_range(const TgTensor *from, TgDtype dtype, int64 index)
{
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("%s is out of range for %s", number_text(from, index), tg_dtype_name(dtype)),
			errdetail("It is element %lld of the tensor.", (long long) index + 1),
			errhint("tgraph.round rounds fractions, and tgraph.cast converts any number."));
}

static void
convert_to_floats(const TgTensor *from, TgTensor *to)
{
	TgMapFn cast = tg_cast_kernel(from->type.dtype, to->type.dtype);
	int64 count = tg_type_count(&from->type);

	for (int64 start = 0; start < count; start += FLOAT_BLOCK)
	{
		int64 end = Min(start + FLOAT_BLOCK, count);
		TgMapInputs in = {{(const char *) from->data + start * tg_dtype_size(from->type.dtype)}};

		CHECK_FOR_INTERRUPTS();
		cast((char *) to->data + start * tg_dtype_size(to->type.dtype), &in, end - start);
		if (from->type.dtype != TG_FLOAT64)
			continue;
		for (int64 i = start; i < end; i++)
			if (unlikely(fabsf(((float *) to->data)[i]) > FLT_MAX) &&
				!isinf(((const double *) from->data)[i]))
				out_of_range(from, TG_FLOAT32, i);
	}
}

static bool
convert_to_integer(const TgTensor *from, TgTensor *to, int64 index)
{
	double value = tg_tensor_get_double(from, index);
	int64 integer;

	if (tg_dtype_is_float(from->type.dtype))
		return value == trunc(value) && fabs(value) < 0x1p64 &&
			   tg_tensor_set_integer(to, index, value < 0, (uint64) fabs(value));
	if (from->type.dtype == TG_UINT64)
		return tg_tensor_set_integer(to, index, false, ((const uint64 *) from->data)[index]);
	integer = tg_tensor_get_int(from, index);
	return tg_tensor_set_integer(to, index, integer < 0,
								 integer < 0 ? -(uint64) integer : (uint64) integer);
}

TgTensor
tg_tensor_convert(const TgTensor *tensor, TgDtype dtype)
{
	int64 count = tg_type_count(&tensor->type);
	TgTensor result;

	if (tensor->type.dtype == dtype)
		return *tensor;
	if (count > 0 && (tensor->type.dtype == TG_STRING || dtype == TG_STRING))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("expected elements of type %s, found %s", tg_dtype_name(dtype),
					   tg_dtype_name(tensor->type.dtype)),
				errhint("tgraph.cast converts between strings and numbers."));
	result = allocate_like(tensor->type, dtype);
	if (count > 0 && tg_dtype_is_float(dtype))
		convert_to_floats(tensor, &result);
	else
		for (int64 i = 0; i < count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			if (!convert_to_integer(tensor, &result, i))
				out_of_range(tensor, dtype, i);
		}
	return result;
}

/* The element type whose bytes are those of an SQL type; TG_UNTYPED for numeric. */
static TgDtype
dtype_of(Oid element_type)
{
	switch (element_type)
	{
		case FLOAT4OID:
			return TG_FLOAT32;
		case FLOAT8OID:
			return TG_FLOAT64;
		case INT2OID:
			return TG_INT16;
		case INT4OID:
			return TG_INT32;
		case INT8OID:
			return TG_INT64;
		case BOOLOID:
			return TG_BOOL;
		case TEXTOID:
		case VARCHAROID:
			return TG_STRING;
		case NUMERICOID:
			return TG_UNTYPED;
		default:
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a tensor cannot hold elements of type %s", format_type_be(element_type)));
	}
}

/* Reads one element of an array into a tensor of any type that can hold it. */
static void
read_array_element(Datum datum, Oid element_type, TgTensor *tensor, int64 index)
{
	TgDtype dtype = tensor->type.dtype;
	size_t size = tg_dtype_size(dtype);
	void *element = (char *) tensor->data + index * size;
	TgTensor scalar = {TG_SCALAR_TYPE(dtype_of(element_type)), NULL};
	int64 storage;

	if (scalar.type.dtype == TG_STRING)
	{
		text *string = DatumGetTextPP(datum);
		TgString converted = tg_string_from_server(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));

		scalar.data = &converted;
		memcpy(element, tg_tensor_convert(&scalar, dtype).data, size);
	}
	else if (element_type == NUMERICOID)
	{
		char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, datum));
		TgTensor *parsed = tg_tensor_parse(digits, dtype);

		memcpy(element, parsed->data, size);
		pfree(parsed->data);
		pfree(parsed);
	}
	else
	{
		scalar.data = &storage;
		store_att_byval(&storage, datum, (int) tg_dtype_size(scalar.type.dtype));
		memcpy(element, tg_tensor_convert(&scalar, dtype).data, size);
	}
}

TgTensor
tg_tensor_from_array(ArrayType *array, TgDtype dtype)
{
	Oid element_type = ARR_ELEMTYPE(array);
	TgTensor tensor = {{.dtype = dtype_of(element_type), .rank = Max(ARR_NDIM(array), 1)}, NULL};
	ArrayIterator iterator;
	Datum datum;
	bool isnull;

	for (int axis = 0; axis < ARR_NDIM(array); axis++)
		tensor.type.dims[axis] = ARR_DIMS(array)[axis];
	if (dtype == TG_UNTYPED)
		dtype = element_type == NUMERICOID ? TG_FLOAT32 : tensor.type.dtype;
	if (!ARR_HASNULL(array) && element_type != NUMERICOID && tensor.type.dtype != TG_STRING)
	{
		tensor.data = ARR_DATA_PTR(array);
		return tg_tensor_convert(&tensor, dtype);
	}

	tensor = allocate_like(tensor.type, dtype);
	iterator = array_create_iterator(array, 0, NULL);
	for (int64 i = 0; array_iterate(iterator, &datum, &isnull); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!isnull)
			read_array_element(datum, element_type, &tensor, i);
		else if (tg_dtype_is_float(dtype))
			tg_tensor_set_double(&tensor, i, NAN);
		else
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("a tensor of %s cannot hold NULL", tg_dtype_name(dtype)),
					errdetail("Element %lld of the array is NULL.", (long long) i + 1),
					errhint("Replace it, or cast to a float type, where NULL becomes NaN."));
	}
	array_free_iterator(iterator);
	return tensor;
}

/* Of text or of numeric. */
static Datum *
variable_elements(const TgTensor *tensor, Oid element_type)
{
	int64 count = tg_type_count(&tensor->type);
	Datum *elements = palloc(count * sizeof(Datum));
	bool strings = tensor->type.dtype == TG_STRING;

	for (int64 i = 0; i < count; i++)
	{
		char *text = strings ? tg_string_to_server(((const TgString *) tensor->data)[i])
							 : number_text(tensor, i);

		CHECK_FOR_INTERRUPTS();
		elements[i] = element_type == TEXTOID
						  ? CStringGetTextDatum(text)
						  : DirectFunctionCall3(numeric_in, CStringGetDatum(text),
												ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
		pfree(text);
	}
	return elements;
}

ArrayType *
tg_tensor_to_array(const TgTensor *tensor, Oid element_type)
{
	TgDtype dtype = dtype_of(element_type);
	int64 count = tg_type_count(&tensor->type);
	int rank = Max(tensor->type.rank, 1);
	int dims[MAXDIM] = {1};
	int bounds[MAXDIM];
	const void *elements;
	ArrayType *array;
	size_t size;

	if (count == 0)
		return construct_empty_array(element_type);
	if (rank > MAXDIM)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("an array can have at most %d dimensions, found a tensor of shape %s",
					   MAXDIM, tg_shape_text(&tensor->type)));
	for (int axis = 0; axis < tensor->type.rank; axis++)
		dims[axis] = (int) tensor->type.dims[axis];
	for (int axis = 0; axis < rank; axis++)
		bounds[axis] = 1;
	(void) ArrayGetNItems(rank, dims);

	if (dtype == TG_STRING || element_type == NUMERICOID)
		return construct_md_array(variable_elements(tensor, element_type), NULL, rank, dims, bounds,
								  element_type, -1, false, TYPALIGN_INT);

	elements = tensor->type.dtype == dtype ? tensor->data : tg_tensor_convert(tensor, dtype).data;
	size = ARR_OVERHEAD_NONULLS(rank) + count * tg_dtype_size(dtype);
	array = palloc(size);
	memset(array, 0, ARR_OVERHEAD_NONULLS(rank));
	SET_VARSIZE(array, size);
	array->ndim = rank;
	array->elemtype = element_type;
	memcpy(ARR_DIMS(array), dims, rank * sizeof(int));
	memcpy(ARR_LBOUND(array), bounds, rank * sizeof(int));
	tg_bulk_copy(ARR_DATA_PTR(array), elements, count * tg_dtype_size(dtype));
	return array;
}
