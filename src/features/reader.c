/*
 * reader.c
 *	  Reading SQL values as numbers, text or tensors.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/arrayaccess.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "features/decimal.h"
#include "features/reader.h"
#include "tensor/datum.h"
#include "tensor/text.h"

/* From 1970, where extract(epoch) counts from, to PostgreSQL's own zero. */
#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

const char tg_null_string_bytes[] = "";

/* pgvector's stored form. */
typedef struct Vector
{
	int32 header;
	int16 length;
	int16 unused;
	float4 elements[FLEXIBLE_ARRAY_MEMBER];
} Vector;

static const struct
{
	Oid type;
	TgElement element;
} built_in_types[] = {
	{FLOAT4OID, TG_ELEMENT_FLOAT4},		  {FLOAT8OID, TG_ELEMENT_FLOAT8},
	{INT4OID, TG_ELEMENT_INT4},			  {INT8OID, TG_ELEMENT_INT8},
	{INT2OID, TG_ELEMENT_INT2},			  {BOOLOID, TG_ELEMENT_BOOL},
	{TEXTOID, TG_ELEMENT_TEXT},			  {NUMERICOID, TG_ELEMENT_NUMERIC},
	{VARCHAROID, TG_ELEMENT_TEXT},		  {BPCHAROID, TG_ELEMENT_BPCHAR},
	{CHAROID, TG_ELEMENT_CHAR},			  {NAMEOID, TG_ELEMENT_NAME},
	{BYTEAOID, TG_ELEMENT_BYTES},		  {DATEOID, TG_ELEMENT_DATE},
	{TIMESTAMPOID, TG_ELEMENT_TIMESTAMP}, {TIMESTAMPTZOID, TG_ELEMENT_TIMESTAMP},
	{TIMEOID, TG_ELEMENT_TIME},			  {INTERVALOID, TG_ELEMENT_INTERVAL},
};

/*
 * Other extensions' types have no fixed OID or schema. They go by name, and their bytes are not
 * trusted. Those of a tensor are, so it must be ours.
 */
static bool
init_extension_type(TgReader *reader, Form_pg_type type)
{
	const char *name = NameStr(type->typname);

	if (type->typtype != TYPTYPE_BASE || type->typlen != -1)
		return false;
	if (strcmp(name, "tensor") == 0 && type->oid == tg_tensor_type_oid())
	{
		reader->container = TG_CONTAINER_TENSOR;
		reader->element = TG_ELEMENT_ANY;
	}
	else if (strcmp(name, "vector") == 0)
	{
		reader->container = TG_CONTAINER_VECTOR;
		reader->element = TG_ELEMENT_FLOAT4;
	}
	else if (strcmp(name, "citext") == 0)
		reader->element = TG_ELEMENT_TEXT;
	else
		return false;
	return true;
}

bool
tg_reader_init(TgReader *reader, Oid type)
{
	HeapTuple tuple;
	Form_pg_type form;
	bool readable = true;

	*reader = (TgReader){.type = type, .container = TG_CONTAINER_NONE};
	for (int i = 0; i < (int) lengthof(built_in_types); i++)
		if (built_in_types[i].type == type)
		{
			reader->element = built_in_types[i].element;
			return true;
		}

	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_type) GETSTRUCT(tuple);
	if (form->typtype == TYPTYPE_DOMAIN)
		readable = tg_reader_init(reader, getBaseType(type));
	else if (form->typtype == TYPTYPE_ENUM)
		reader->element = TG_ELEMENT_ENUM;
	else if (IsTrueArrayType(form))
	{
		readable = tg_reader_init(reader, form->typelem) && reader->container == TG_CONTAINER_NONE;
		reader->type = type;
		reader->container = TG_CONTAINER_ARRAY;
	}
	else
		readable = init_extension_type(reader, form);
	ReleaseSysCache(tuple);
	return readable;
}

static double
timestamp_seconds(Timestamp value)
{
	if (TIMESTAMP_NOT_FINITE(value))
		return TIMESTAMP_IS_NOBEGIN(value) ? -INFINITY : INFINITY;
	return ((double) value + (double) EPOCH_DAYS * USECS_PER_DAY) / USECS_PER_SEC;
}

static double
date_seconds(DateADT value)
{
	if (DATE_NOT_FINITE(value))
		return DATE_IS_NOBEGIN(value) ? -INFINITY : INFINITY;
	return ((double) value + EPOCH_DAYS) * SECS_PER_DAY;
}

static double
read_integer_numeric(Datum value)
{
	double number = tg_decimal_to_double(value);
	int64 integer;

	if (fabs(number) < 0x1p63 && number == trunc(number) && !tg_decimal_to_integer(value, &integer))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("expected an integer, found %s",
					   DatumGetCString(DirectFunctionCall1(numeric_out, value))),
				errhint("Round it first if that is what you mean."));
	return number;
}

double
tg_read_number(const TgReader *reader, Datum value)
{
	switch (reader->element)
	{
		case TG_ELEMENT_FLOAT4:
			return DatumGetFloat4(value);
		case TG_ELEMENT_FLOAT8:
			return DatumGetFloat8(value);
		case TG_ELEMENT_INT2:
			return DatumGetInt16(value);
		case TG_ELEMENT_INT4:
			return DatumGetInt32(value);
		case TG_ELEMENT_INT8:
			return (double) DatumGetInt64(value);
		case TG_ELEMENT_BOOL:
			return DatumGetBool(value);
		case TG_ELEMENT_NUMERIC:
			return reader->integers ? read_integer_numeric(value) : tg_decimal_to_double(value);
		case TG_ELEMENT_DATE:
			return date_seconds(DatumGetDateADT(value));
		case TG_ELEMENT_TIMESTAMP:
			return timestamp_seconds(DatumGetTimestamp(value));
		case TG_ELEMENT_TIME:
			return (double) DatumGetTimeADT(value) / USECS_PER_SEC;
		case TG_ELEMENT_INTERVAL:
			return DatumGetFloat8(
				DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), value));
		default:
			elog(ERROR, "type %u is not read as a number", reader->type);
	}
}

static TgString
read_cstring(const char *text)
{
	return tg_string_from_server(text, strlen(text));
}

TgString
tg_read_text(const TgReader *reader, Datum value)
{
	struct varlena *stored;
	int length;

	if (reader->element == TG_ELEMENT_ENUM)
		return read_cstring(DatumGetCString(DirectFunctionCall1(enum_out, value)));
	if (reader->element == TG_ELEMENT_CHAR)
		return read_cstring(DatumGetCString(DirectFunctionCall1(charout, value)));
	if (reader->element == TG_ELEMENT_NAME)
		return read_cstring(NameStr(*DatumGetName(value)));

	stored = PG_DETOAST_DATUM_PACKED(value);
	length = VARSIZE_ANY_EXHDR(stored);
	if (reader->element == TG_ELEMENT_BYTES)
		return (TgString){VARDATA_ANY(stored), length};
	if (reader->element == TG_ELEMENT_BPCHAR)
		length = bpchartruelen(VARDATA_ANY(stored), length);
	return tg_string_from_server(VARDATA_ANY(stored), length);
}

/* The element type whose bytes are the same as these elements', if there is one. */
static TgDtype
native_dtype(TgElement element)
{
	static const TgDtype dtypes[TG_ELEMENT_ANY + 1] = {
		[TG_ELEMENT_FLOAT4] = TG_FLOAT32, [TG_ELEMENT_FLOAT8] = TG_FLOAT64,
		[TG_ELEMENT_INT2] = TG_INT16,	  [TG_ELEMENT_INT4] = TG_INT32,
		[TG_ELEMENT_INT8] = TG_INT64,	  [TG_ELEMENT_BOOL] = TG_BOOL,
	};

	return dtypes[element];
}

static TgTensor
read_single(const TgReader *reader, Datum value)
{
	TgTensor tensor = {TG_SCALAR_TYPE(TG_FLOAT64), palloc(sizeof(TgString))};

	if (tg_reader_is_text(reader))
	{
		tensor.type.dtype = TG_STRING;
		*(TgString *) tensor.data = tg_read_text(reader, value);
	}
	else if (reader->element == TG_ELEMENT_INT8)
	{
		tensor.type.dtype = TG_INT64;
		*(int64 *) tensor.data = DatumGetInt64(value);
	}
	else if (reader->element == TG_ELEMENT_NUMERIC && tg_decimal_to_integer(value, tensor.data))
		tensor.type.dtype = TG_INT64;
	else
		*(double *) tensor.data = tg_read_number(reader, value);
	return tensor;
}

static TgTensor
read_array(const TgReader *reader, Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	TgTensor tensor = {TG_TYPE(native_dtype(reader->element), 0), ARR_DATA_PTR(array)};
	bool is_text = reader->element >= TG_ELEMENT_TEXT;
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	array_iter iterator;
	int16 length;
	bool by_value;
	char alignment;

	tensor.type.rank = Max(ARR_NDIM(array), 1);
	for (int axis = 0; axis < ARR_NDIM(array); axis++)
		tensor.type.dims[axis] = ARR_DIMS(array)[axis];
	if (tensor.type.dtype != TG_UNTYPED && !array_contains_nulls(array))
		return tensor;

	tensor.type.dtype = is_text ? TG_STRING : TG_FLOAT64;
	tensor.data = tg_memory_allocate(tg_type_bytes(&tensor.type));
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	array_iter_setup(&iterator, (AnyArrayType *) array);
	for (int i = 0; i < count; i++)
	{
		bool isnull;
		Datum element = array_iter_next(&iterator, &isnull, i, length, by_value, alignment);

		if (is_text)
			((TgString *) tensor.data)[i] = isnull ? TG_NULL_STRING : tg_read_text(reader, element);
		else
			((double *) tensor.data)[i] = isnull ? NAN : tg_read_number(reader, element);
	}
	return tensor;
}

static TgTensor
read_vector(Datum value)
{
	Vector *vector = (Vector *) PG_DETOAST_DATUM(value);

	if (VARSIZE(vector) < offsetof(Vector, elements) ||
		VARSIZE(vector) - offsetof(Vector, elements) != vector->length * sizeof(float4))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a value of type vector is not stored as pgvector stores it"),
				errhint("Cast it to an array."));
	return (TgTensor){TG_TYPE(TG_FLOAT32, vector->length), vector->elements};
}

TgTensor
tg_read_tensor(const TgReader *reader, Datum value)
{
	switch (reader->container)
	{
		case TG_CONTAINER_NONE:
			return read_single(reader, value);
		case TG_CONTAINER_ARRAY:
			return read_array(reader, value);
		case TG_CONTAINER_TENSOR:
			return tg_tensor_from_datum(value);
		case TG_CONTAINER_VECTOR:
			return read_vector(value);
	}
	pg_unreachable();
}
