/*
 * npy.c
 *	  NumPy's file format.
 *
 * A magic string and a version are followed by the length of the header, the header, and the
 * elements. The header is a Python dictionary with the keys descr, fortran_order and shape. Strings
 * have one width, in UTF-32 or in bytes, and are padded with zeros.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "compat.h"
#include "tensor/binary.h"
#include "tensor/npy.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_LENGTH (sizeof(MAGIC) - 1)
#define HEADER_ALIGNMENT 64
#define SPACE " \t\r\n"

/* With NumPy's width in bytes, these letters name the element types. */
static const char kinds[TG_DTYPE_LIMIT] = {
	[TG_FLOAT32] = 'f', [TG_FLOAT64] = 'f', [TG_INT8] = 'i',  [TG_INT16] = 'i',
	[TG_INT32] = 'i',	[TG_INT64] = 'i',	[TG_UINT8] = 'u', [TG_UINT16] = 'u',
	[TG_UINT32] = 'u',	[TG_UINT64] = 'u',	[TG_BOOL] = 'b',
};

typedef struct Format
{
	TgDtype dtype;
	char kind;
	int64 size;
	bool swap;
} Format;

static TG_NORETURN void
damaged(const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION), errmsg("invalid .npy file"),
			errdetail_internal("%s", detail), hint ? errhint("%s", hint) : 0);
}

/* The start of a key's value. */
static const char *
find_value(const char *header, const char *key)
{
	const char *at = strstr(header, key);

	if (at == NULL || (at = strchr(at, ':')) == NULL)
		damaged(psprintf("Its header has no \"%s\".", key), NULL);
	return at + 1 + strspn(at + 1, SPACE);
}

static Format
read_format(const char *descr)
{
	Format format = {TG_UNTYPED};
	char *end = NULL;

	if ((descr[0] == '\'' || descr[0] == '"') && strspn(descr + 1, "<>|=") == 1 && descr[2] != '\0')
	{
		format.swap = descr[1] == (TG_BIG_ENDIAN ? '<' : '>');
		format.kind = descr[2];
		format.size = strtoll(descr + 3, &end, 10);
	}
	for (int dtype = 0; dtype < TG_DTYPE_LIMIT; dtype++)
		if (kinds[dtype] != 0 && kinds[dtype] == format.kind &&
			format.size == (int64) tg_dtype_size(dtype))
			format.dtype = dtype;
	if ((format.kind == 'U' || format.kind == 'S') && format.size >= 1 &&
		format.size <= PG_INT32_MAX)
	{
		format.dtype = TG_STRING;
		format.size *= format.kind == 'U' ? sizeof(pg_wchar) : 1;
	}
	if (format.dtype == TG_UNTYPED || *end != descr[0])
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("NumPy's element type %.*s is not supported",
					   (int) Min(strcspn(descr, ",}"), 40), descr),
				errhint("Convert the array first, as with astype(numpy.float32)."));
	return format;
}

static TgType
read_shape(const char *at, TgDtype dtype, bool reverse)
{
	TgType shape = {dtype};
	TgType reversed;

	if (*at++ != '(')
		damaged("Its shape is not a tuple.", NULL);
	for (at += strspn(at, SPACE); *at != ')'; at += strspn(at, ",L" SPACE))
	{
		char *end;

		if (*at < '0' || *at > '9')
			damaged("Its shape is not a tuple of lengths.", NULL);
		tg_rank_check(shape.rank + 1);
		shape.dims[shape.rank++] = strtoll(at, &end, 10);
		at = end;
	}
	tg_type_check(&shape);
	reversed = shape;
	for (int axis = 0; axis < shape.rank; axis++)
		reversed.dims[axis] = shape.dims[shape.rank - 1 - axis];
	return reverse ? reversed : shape;
}

static void
read_strings(TgTensor *tensor, const char *bytes, Format format)
{
	int64 count = tg_type_count(&tensor->type);
	int64 unit = format.kind == 'U' ? sizeof(pg_wchar) : 1;
	unsigned char *text = tg_memory_allocate(count * format.size);

	for (int64 i = 0; i < count; i++, bytes += format.size)
	{
		TgString *string = (TgString *) tensor->data + i;
		int64 size = format.size;

		CHECK_FOR_INTERRUPTS();
		while (size > 0 && bytes[size - 1] == 0)
			size--;
		*string = (TgString){unit == 1 ? bytes : (char *) text, unit == 1 ? size : 0};
		for (int64 offset = 0; unit > 1 && offset < size; offset += unit)
		{
			pg_wchar code;

			tg_copy_elements(&code, bytes + offset, 1, sizeof(code), format.swap);
			if (!is_valid_unicode_codepoint(code))
				damaged(psprintf("String %lld is not text.", (long long) i + 1), NULL);
			string->length += pg_utf_mblen(unicode_to_utf8(code, text + string->length));
		}
		text += string->length;
	}
}

/* Returns the header, terminated, and steps past it. */
static char *
read_header(const char **bytes, size_t *size)
{
	const uint8 *start = (const uint8 *) *bytes;
	size_t length = 0;
	size_t offset;
	char *header;

	if (*size < MAGIC_LENGTH + 2 + sizeof(uint32) || memcmp(start, MAGIC, MAGIC_LENGTH) != 0)
		damaged("It does not start as numpy.save starts a file.",
				*size >= 2 && memcmp(start, "PK", 2) == 0
					? "This may be an .npz archive: unzip it, and read one of its arrays."
					: NULL);
	if (start[MAGIC_LENGTH] < 1 || start[MAGIC_LENGTH] > 3)
		damaged(psprintf("Expected version 1, 2 or 3, found %d.", start[MAGIC_LENGTH]), NULL);
	offset = MAGIC_LENGTH + 2 + (start[MAGIC_LENGTH] == 1 ? sizeof(uint16) : sizeof(uint32));
	for (size_t i = offset; i > MAGIC_LENGTH + 2; i--)
		length = length << 8 | start[i - 1];
	if (length > *size - offset)
		damaged("Its header is cut short.", NULL);

	/* Parts of it may go into a message. */
	header = pnstrdup(*bytes + offset, length);
	for (char *at = header; *at != '\0'; at++)
		if (IS_HIGHBIT_SET(*at))
			*at = '?';
	*bytes += offset + length;
	*size -= offset + length;
	return header;
}

TgTensor
tg_npy_read(const char *bytes, size_t size, bool *transposed)
{
	const char *header = read_header(&bytes, &size);
	Format format = read_format(find_value(header, "descr"));
	TgTensor tensor;
	int64 count;

	*transposed = strncmp(find_value(header, "fortran_order"), "True", strlen("True")) == 0;
	tensor.type = read_shape(find_value(header, "shape"), format.dtype, *transposed);
	count = tg_type_count(&tensor.type);
	if ((double) count * (double) format.size != (double) size)
		damaged(psprintf("Expected %.0f bytes of elements for %s, found %zu.",
						 (double) count * (double) format.size, tg_type_text(&tensor.type), size),
				NULL);

	tensor.data = tg_memory_allocate(tg_type_bytes(&tensor.type));
	if (format.dtype == TG_STRING)
		read_strings(&tensor, bytes, format);
	else
		tg_copy_elements(tensor.data, bytes, count, format.size, format.swap);
	for (int64 i = 0; format.dtype == TG_BOOL && i < count; i++)
		((uint8 *) tensor.data)[i] = bytes[i] != 0;
	return tensor;
}

/* Writes valid UTF-8 as little-endian UTF-32 unless out is NULL. Returns its characters. */
static int64
widen(char *out, TgString string)
{
	const unsigned char *at = (const unsigned char *) string.bytes;
	int64 count = 0;

	CHECK_FOR_INTERRUPTS();
	for (; at < (const unsigned char *) string.bytes + string.length; at += pg_utf_mblen(at))
	{
		pg_wchar code = utf8_to_unicode(at);

		if (out != NULL)
			tg_copy_elements(out + count * sizeof(code), &code, 1, sizeof(code), TG_BIG_ENDIAN);
		count++;
	}
	return count;
}

static void
write_header(StringInfo out, const TgType *type, char kind, int64 width)
{
	StringInfoData header;
	int before = MAGIC_LENGTH + 2 + sizeof(uint16);

	initStringInfo(&header);
	appendStringInfo(&header, "{'descr': '%c%c%lld', 'fortran_order': False, 'shape': (",
					 width == 1 && kind != 'U' ? '|' : '<', kind, (long long) width);
	for (int axis = 0; axis < type->rank; axis++)
		appendStringInfo(&header, "%s%lld", axis > 0 ? ", " : "", (long long) type->dims[axis]);
	appendStringInfoString(&header, type->rank == 1 ? ",), }" : "), }");
	appendStringInfoSpaces(&header,
						   HEADER_ALIGNMENT - (before + header.len + 1) % HEADER_ALIGNMENT);
	appendStringInfoChar(&header, '\n');

	appendBinaryStringInfo(out, MAGIC "\x01\x00", MAGIC_LENGTH + 2);
	appendStringInfoChar(out, (char) (header.len & 0xFF));
	appendStringInfoChar(out, (char) (header.len >> 8));
	appendBinaryStringInfo(out, header.data, header.len);
}

void
tg_npy_write(StringInfo out, const TgTensor *tensor)
{
	bool is_string = tensor->type.dtype == TG_STRING;
	const TgString *strings = tensor->data;
	int64 count = tg_type_count(&tensor->type);
	int64 width = is_string ? 1 : (int64) tg_dtype_size(tensor->type.dtype);
	int64 size;
	char *elements;

	for (int64 i = 0; is_string && i < count; i++)
	{
		int64 characters = widen(NULL, strings[i]);

		width = Max(width, characters);
	}
	size = is_string ? width * (int64) sizeof(pg_wchar) : width;
	write_header(out, &tensor->type, is_string ? 'U' : kinds[tensor->type.dtype], width);
	enlargeStringInfo(out, (int) Min(count * size, PG_INT32_MAX));
	elements = out->data + out->len;
	out->len += (int) (count * size);

	if (is_string)
		memset(elements, 0, count * size);
	else
		tg_copy_elements(elements, tensor->data, count, size, TG_BIG_ENDIAN);
	for (int64 i = 0; is_string && i < count; i++)
		widen(elements + i * size, strings[i]);
}
