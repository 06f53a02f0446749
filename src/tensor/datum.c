/*
 * datum.c
 *	  The stored form of a tensor.
 *
 * A header is followed by one int32 for each axis, zeros up to the elements' own alignment, and the
 * elements. Strings are a uint32 for each, saying where it ends, and then all of their bytes.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "tensor/bulk.h"
#include "tensor/datum.h"

typedef struct Stored
{
	int32 vl_len_;
	uint8 dtype;
	uint8 rank;
	uint16 flags;
	int32 dims[FLEXIBLE_ARRAY_MEMBER];
} Stored;

#define FLAG_ROUNDED 0x01

/* Room for an aligned copy of all that comes before the elements. */
typedef union Header
{
	Stored stored;
	char bytes[offsetof(Stored, dims) + TG_MAX_RANK * sizeof(int32)];
} Header;

/* A line of COPY must fit in 1 GB; this leaves room for the other columns. */
#define MAX_TEXT_BYTES INT64CONST(1000000000)

/* The longest text of one element, with its comma; for a string, that of the empty one. */
static const uint8 text_widths[TG_DTYPE_LIMIT] = {
	[TG_FLOAT32] = 16, [TG_FLOAT64] = 25, [TG_INT8] = 5,  [TG_INT16] = 7,
	[TG_INT32] = 12,   [TG_INT64] = 21,	  [TG_UINT8] = 4, [TG_UINT16] = 6,
	[TG_UINT32] = 11,  [TG_UINT64] = 21,  [TG_BOOL] = 6,  [TG_STRING] = 3,
};

Oid
tg_tensor_type_oid(void)
{
	static const Oid arguments[] = {CSTRINGOID, OIDOID, INT4OID};
	oidvector *signature = buildoidvector(arguments, lengthof(arguments));
	Oid input = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("tensor_in"),
								PointerGetDatum(signature),
								ObjectIdGetDatum(get_namespace_oid("tgraph", false)));

	pfree(signature);
	return get_func_rettype(input);
}

static inline size_t
elements_offset(TgDtype dtype, int rank)
{
	size_t offset = offsetof(Stored, dims) + rank * sizeof(int32);
	bool wide = dtype == TG_FLOAT64 || dtype == TG_INT64 || dtype == TG_UINT64;

	return wide ? TYPEALIGN(sizeof(int64), offset) : offset;
}

static void
read_type(const Stored *stored, TgType *type)
{
	*type = (TgType){.dtype = stored->dtype, .rank = stored->rank};
	for (int axis = 0; axis < stored->rank; axis++)
		type->dims[axis] = stored->dims[axis];
}

TgString
tg_varlena_part(Datum datum, size_t offset, size_t size)
{
	struct varlena *value = (struct varlena *) DatumGetPointer(datum);
	size_t length;

	offset -= VARHDRSZ;
	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
	{
		value = PG_DETOAST_DATUM_SLICE(datum, offset, size);
		offset = 0;
	}
	length = VARSIZE_ANY_EXHDR(value);
	offset = Min(offset, length);
	return (TgString){VARDATA_ANY(value) + offset, (int64) Min(size, length - offset)};
}

static const Stored *
read_header(Datum datum, Header *header)
{
	TgString part = tg_varlena_part(datum, VARHDRSZ, sizeof(Header) - VARHDRSZ);

	memcpy(header->bytes + VARHDRSZ, part.bytes, part.length);
	return &header->stored;
}

void
tg_tensor_datum_type(Datum datum, TgType *type)
{
	Header header = {0};

	read_type(read_header(datum, &header), type);
}

static TgString *
read_strings(const uint32 *ends, int64 count)
{
	TgString *strings = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(TgString));
	const char *bytes = (const char *) (ends + count);
	uint32 start = 0;

	for (int64 i = 0; i < count; i++)
	{
		strings[i] = (TgString){bytes + start, ends[i] - start};
		start = ends[i];
	}
	return strings;
}

void
tg_tensor_open_datum(Datum datum, TgTensor *tensor)
{
	Stored *stored = (Stored *) PG_DETOAST_DATUM(datum);

	read_type(stored, &tensor->type);
	tensor->data = (char *) stored + elements_offset(stored->dtype, stored->rank);
	if (stored->dtype == TG_STRING)
		tensor->data = read_strings(tensor->data, tg_type_count(&tensor->type));
}

TgTensor
tg_tensor_from_datum(Datum datum)
{
	TgTensor tensor;

	tg_tensor_open_datum(datum, &tensor);
	return tensor;
}

TgTensor *
tg_tensors_from_array(Datum datum, int *count)
{
	ArrayType *array = DatumGetArrayTypeP(datum);
	TgTensor *tensors;
	Datum *elements;
	bool *nulls;

	deconstruct_array(array, ARR_ELEMTYPE(array), -1, false, TYPALIGN_DOUBLE, &elements, &nulls,
					  count);
	tensors = palloc0(*count * sizeof(TgTensor));
	for (int i = 0; i < *count; i++)
		if (!nulls[i])
			tg_tensor_open_datum(elements[i], &tensors[i]);
	return tensors;
}

/* Whatever can be stored must be printable, or it could not be dumped. */
static void
check_text_size(const TgType *type, int64 string_text_bytes)
{
	int64 lists = 0;
	int64 count = 1;
	bool fits = true;

	for (int axis = 0; axis < type->rank; axis++)
	{
		fits &= type->dims[axis] <= PG_INT32_MAX;
		lists += count;
		count *= type->dims[axis];
	}
	if (count > 0)
		fits &= count * text_widths[type->dtype] + 2 * lists + string_text_bytes <= MAX_TEXT_BYTES;
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a tensor of type %s is too large to store", tg_type_text(type)),
				errdetail("Its text form must fit in 1 GB, and each of its lengths in an integer."),
				errhint("Split it into several rows."));
}

void
tg_tensor_check_storable(const TgType *type)
{
	tg_type_check(type);
	check_text_size(type, 0);
}

static Datum
allocate(const TgType *type, size_t bytes, void **data)
{
	size_t offset = elements_offset(type->dtype, type->rank);
	Stored *stored = tg_memory_advise(palloc(offset + bytes), offset + bytes);

	*data = (char *) stored + offset;
	memset((char *) *data - sizeof(int32), 0, sizeof(int32)); /* padding, if there is any */
	SET_VARSIZE(stored, offset + bytes);
	stored->dtype = type->dtype;
	stored->rank = type->rank;
	stored->flags = 0;
	for (int axis = 0; axis < type->rank; axis++)
		stored->dims[axis] = (int32) type->dims[axis];
	return PointerGetDatum(stored);
}

Datum
tg_tensor_datum_allocate(const TgType *type, void **data)
{
	Assert(type->dtype != TG_STRING);
	tg_tensor_check_storable(type);
	return allocate(type, tg_type_bytes(type), data);
}

/* The most bytes that a string takes once JSON and then COPY have escaped it, in any encoding. */
static int64
escaped_length(TgString string)
{
	int64 length = 0;

	for (int64 i = 0; i < string.length; i++)
	{
		uint8 byte = string.bytes[i];

		length += byte < ' ' ? 7 : byte == '"' || byte == '\\' ? 4 : IS_HIGHBIT_SET(byte) ? 2 : 1;
	}
	return length;
}

static Datum
strings_to_datum(const TgTensor *tensor)
{
	const TgString *strings = tensor->data;
	int64 count = tg_type_count(&tensor->type);
	int64 total = 0;
	int64 text_bytes = 0;
	Datum datum;
	void *data;
	uint32 *ends;

	tg_tensor_check_storable(&tensor->type);
	for (int64 i = 0; i < count && text_bytes <= MAX_TEXT_BYTES; i++)
	{
		CHECK_FOR_INTERRUPTS();
		total += strings[i].length;
		text_bytes += escaped_length(strings[i]);
	}
	check_text_size(&tensor->type, text_bytes);

	datum = allocate(&tensor->type, count * sizeof(uint32) + total, &data);
	ends = data;
	total = 0;
	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (strings[i].length > 0)
		{
			/* This refuses bad UTF-8, and characters that the database's encoding lacks. */
			char *text = pg_any_to_server(strings[i].bytes, (int) strings[i].length, PG_UTF8);

			if (text != strings[i].bytes)
				pfree(text);
			memcpy((char *) (ends + count) + total, strings[i].bytes, strings[i].length);
		}
		total += strings[i].length;
		ends[i] = (uint32) total;
	}
	return datum;
}

static inline Datum
numbers_to_datum(const TgType *type, const void *elements, size_t bytes)
{
	void *data;
	Datum datum = allocate(type, bytes, &data);

	tg_bulk_copy(data, elements, bytes);
	return datum;
}

Datum
tg_tensor_to_datum(const TgTensor *tensor)
{
	if (tensor->type.dtype == TG_STRING)
		return strings_to_datum(tensor);
	tg_tensor_check_storable(&tensor->type);
	return numbers_to_datum(&tensor->type, tensor->data, tg_type_bytes(&tensor->type));
}

Datum
tg_tensor_datum_part(Datum datum, const TgType *whole, int64 first, const TgType *part)
{
	size_t skipped = first * tg_dtype_size(whole->dtype);
	size_t bytes = tg_type_bytes(part);

	if (whole->dtype == TG_STRING)
		return strings_to_datum(
			&(TgTensor){*part, (char *) tg_tensor_from_datum(datum).data + skipped});

	/* What was stored whole can be stored in part. */
	skipped += elements_offset(whole->dtype, whole->rank);
	return numbers_to_datum(part, tg_varlena_part(datum, skipped, bytes).bytes, bytes);
}

void
tg_tensor_datum_mark_rounded(Datum datum)
{
	((Stored *) DatumGetPointer(datum))->flags |= FLAG_ROUNDED;
}

bool
tg_tensor_datum_is_rounded(Datum datum)
{
	Header header = {0};

	return (read_header(datum, &header)->flags & FLAG_ROUNDED) != 0;
}
