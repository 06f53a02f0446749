/*
 * wire.c
 *	  Protobuf's wire format.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "graph/wire.h"

/* Room for the deepest graphs: each is three messages inside the one around it. */
#define MAX_DEPTH 128

#define MAX_VARINT_BYTES 10
#define MAX_LENGTH_BYTES 5

/* A longer message keeps a padded length, which every parser takes, to save moving it. */
#define MAX_MOVED_BYTES 65536

TgWire
tg_wire_open(const char *bytes, size_t size)
{
	return (TgWire){bytes, bytes + size, bytes, 0};
}

void
tg_wire_damaged(const TgWire *at, const char *format, ...)
{
	char problem[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	problem[pg_mbcliplen(problem, strlen(problem), sizeof(problem) - MAX_MULTIBYTE_CHAR_LEN)] = 0;
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("model file is damaged or cut short"),
			errdetail("At byte %lld: %s.", (long long) (at->next - at->file), problem));
}

static pg_attribute_always_inline bool
read_varint(TgWire *wire, uint64 *value)
{
	if (likely(wire->next < wire->end && !IS_HIGHBIT_SET(*wire->next)))
	{
		*value = (uint8) *wire->next++;
		return true;
	}
	*value = 0;
	for (int i = 0; i < MAX_VARINT_BYTES && wire->next < wire->end; i++)
	{
		uint8 byte = (uint8) *wire->next++;

		*value |= (uint64) (byte & 0x7F) << (7 * i);
		if (byte < 0x80)
			return true;
	}
	return false;
}

uint64
tg_wire_varint(TgWire *wire)
{
	uint64 value;

	if (!read_varint(wire, &value))
		tg_wire_damaged(wire, "a number has no end");
	return value;
}

static size_t
fixed_size(TgWireType type)
{
	return type == TG_WIRE_FIXED32 ? 4 : 8;
}

static inline uint64
read_fixed(const char *bytes, TgWireType type)
{
	uint32 narrow;
	uint64 wide;

	if (type == TG_WIRE_FIXED32)
	{
		memcpy(&narrow, bytes, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, bytes, sizeof(wide));
	return wide;
}

/*
 * Returns what is wrong, having left the cursor where it was, or NULL. Lists of millions come as a
 * field for each element, so loops inline this and keep the cursor and the field in registers.
 */
static pg_attribute_always_inline const char *
read_field(TgWire *wire, TgField *field)
{
	TgWire rest = *wire;
	TgWireType type;
	uint64 tag;
	uint64 bits = 0;
	uint64 size = 0;

	CHECK_FOR_INTERRUPTS();
	if (!read_varint(&rest, &tag) || tag >> 3 == 0 || tag > PG_UINT32_MAX)
		return "expected a field's tag";
	type = (TgWireType) (tag & 7);
	if (type == TG_WIRE_FIXED32 || type == TG_WIRE_FIXED64)
		size = fixed_size(type);
	else if (type != TG_WIRE_VARINT && type != TG_WIRE_BYTES)
		return "a field has an unknown wire type";
	else if (!read_varint(&rest, &bits))
		return "a number has no end";
	if (type == TG_WIRE_BYTES)
		size = bits;
	if (size > (uint64) (rest.end - rest.next))
		return "a field is longer than what is left";
	if (type == TG_WIRE_FIXED32 || type == TG_WIRE_FIXED64)
		bits = read_fixed(rest.next, type);
	*field = (TgField){
		(uint32) (tag >> 3), type, bits, {rest.next, rest.next + size, rest.file, rest.depth + 1}};
	wire->next = rest.next + size;
	return NULL;
}

static pg_attribute_always_inline bool
next_field(TgWire *wire, TgField *field)
{
	const char *problem;

	if (wire->next == wire->end)
		return false;
	problem = read_field(wire, field);
	if (unlikely(problem != NULL))
		tg_wire_damaged(&(TgWire){wire->next, .file = wire->file}, "%s", problem);
	return true;
}

bool
tg_wire_peek(TgWire *wire, TgField *field)
{
	return read_field(wire, field) == NULL;
}

bool
tg_wire_next(TgWire *wire, TgField *field)
{
	return next_field(wire, field);
}

bool
tg_wire_seek(TgWire *wire, uint32 number, TgField *field)
{
	while (next_field(wire, field))
		if (field->number == number)
			return true;
	return false;
}

static void
expect_type(const TgField *field, TgWireType type)
{
	if (field->type != type)
		tg_wire_damaged(&field->body, "expected wire type %d for field %u, found %d", type,
						field->number, field->type);
}

int64
tg_field_int(const TgField *field)
{
	expect_type(field, TG_WIRE_VARINT);
	return (int64) field->bits;
}

float
tg_field_float(const TgField *field)
{
	float value;

	expect_type(field, TG_WIRE_FIXED32);
	memcpy(&value, &field->bits, sizeof(value));
	return value;
}

TgString
tg_field_bytes(const TgField *field)
{
	expect_type(field, TG_WIRE_BYTES);
	return (TgString){field->body.next, field->body.end - field->body.next};
}

static TgString
field_text(const TgField *field)
{
	TgString text = tg_field_bytes(field);

	if (text.length >= MaxAllocSize || !pg_verify_mbstr(PG_UTF8, text.bytes, text.length, true))
		tg_wire_damaged(&field->body, "a string is not UTF-8 text");
	return text;
}

char *
tg_field_name(const TgField *field)
{
	TgString text = field_text(field);

	return pnstrdup(text.bytes, text.length);
}

TgWire
tg_field_message(const TgField *field)
{
	expect_type(field, TG_WIRE_BYTES);
	if (field->body.depth > MAX_DEPTH)
		tg_wire_damaged(&field->body, "messages are nested more than %d deep", MAX_DEPTH);
	return field->body;
}

bool
tg_wire_find(TgWire message, uint32 number, TgField *field)
{
	TgField candidate;
	bool found = false;

	while (tg_wire_seek(&message, number, &candidate))
	{
		*field = candidate;
		found = true;
	}
	return found;
}

void
tg_wire_find_each(TgWire message, uint32 limit, TgField *fields)
{
	TgField field;

	memset(fields, 0, sizeof(TgField) * limit);
	while (next_field(&message, &field))
		if (field.number < limit)
			fields[field.number] = field;
}

int64
tg_wire_get_int(TgWire message, uint32 number)
{
	TgField field;

	return tg_wire_find(message, number, &field) ? tg_field_int(&field) : 0;
}

char *
tg_wire_get_name(TgWire message, uint32 number)
{
	TgField field;

	return tg_wire_find(message, number, &field) ? tg_field_name(&field) : pstrdup("");
}

TgWire
tg_wire_get_message(TgWire message, uint32 number)
{
	TgField field;

	if (tg_wire_find(message, number, &field))
		return tg_field_message(&field);
	message.end = message.next;
	return message;
}

/* The common sizes are spelled out, so that each is one instruction and not a call. */
static inline void
store_number(char *to, uint64 value, size_t size)
{
	if (size == sizeof(uint64))
		memcpy(to, &value, sizeof(uint64));
	else if (size == sizeof(uint32))
		memcpy(to, &value, sizeof(uint32));
	else
		memcpy(to, &(uint64){value}, size);
}

/* Counts the values of a packed field, and stores them unless values is NULL. */
static int64
unpack(TgWire packed, TgWireType type, size_t size, char *values)
{
	size_t bytes = packed.end - packed.next;
	int64 count = 0;

	if (type != TG_WIRE_VARINT)
	{
		if (bytes % fixed_size(type) != 0)
			tg_wire_damaged(&packed, "a list ends in the middle of a number");
		if (values != NULL)
			memcpy(values, packed.next, bytes);
		return bytes / fixed_size(type);
	}
	for (; packed.next < packed.end; count++)
	{
		uint64 value = tg_wire_varint(&packed);

		CHECK_FOR_INTERRUPTS();
		if (values != NULL)
			store_number(values + count * size, value, size);
	}
	return count;
}

static int64
read_repeated(TgWire message, uint32 number, TgWireType type, size_t size, char *values)
{
	TgField field;
	int64 count = 0;

	while (next_field(&message, &field))
	{
		char *next = values ? values + count * size : NULL;

		if (field.number != number)
			continue;
		if (field.type == TG_WIRE_BYTES && type != TG_WIRE_BYTES)
		{
			count += unpack(field.body, type, size, next);
			continue;
		}
		expect_type(&field, type);
		if (next != NULL && type == TG_WIRE_BYTES)
			*(TgString *) next = field_text(&field);
		else if (next != NULL)
			store_number(next, field.bits, size);
		count++;
	}
	return count;
}

int64
tg_wire_count(TgWire message, uint32 number, TgWireType type)
{
	return read_repeated(message, number, type, 0, NULL);
}

void
tg_wire_fill(TgWire message, uint32 number, TgWireType type, size_t size, void *values)
{
	Assert(type == TG_WIRE_VARINT || type == TG_WIRE_BYTES || size == fixed_size(type));
	read_repeated(message, number, type, size, values);
}

TgWireType
tg_wire_type_of(TgDtype dtype)
{
	switch (dtype)
	{
		case TG_FLOAT32:
			return TG_WIRE_FIXED32;
		case TG_FLOAT64:
			return TG_WIRE_FIXED64;
		case TG_STRING:
			return TG_WIRE_BYTES;
		default:
			return TG_WIRE_VARINT;
	}
}

/* Takes at least min_bytes, and returns how many. */
static int
encode_varint(char *to, uint64 value, int min_bytes)
{
	int size = 0;

	for (; value >= 0x80 || size + 1 < min_bytes; value >>= 7)
		to[size++] = (char) (value | 0x80);
	to[size++] = (char) value;
	return size;
}

static void
put_varint(StringInfo out, uint64 value)
{
	char bytes[MAX_VARINT_BYTES];

	appendBinaryStringInfo(out, bytes, encode_varint(bytes, value, 1));
}

static void
put_tag(StringInfo out, uint32 number, TgWireType type)
{
	CHECK_FOR_INTERRUPTS();
	put_varint(out, number << 3 | type);
}

void
tg_wire_put_int(StringInfo out, uint32 number, int64 value)
{
	put_tag(out, number, TG_WIRE_VARINT);
	put_varint(out, (uint64) value);
}

void
tg_wire_put_float(StringInfo out, uint32 number, float value)
{
	put_tag(out, number, TG_WIRE_FIXED32);
	appendBinaryStringInfo(out, (const char *) &value, sizeof(value));
}

void
tg_wire_put_bytes(StringInfo out, uint32 number, const void *bytes, size_t size)
{
	put_tag(out, number, TG_WIRE_BYTES);
	put_varint(out, size);

	/* Cutting the size to the most that can be allocated leaves it too large to append. */
	if (size > 0)
		appendBinaryStringInfo(out, bytes, (int) Min(size, MaxAllocSize));
}

void
tg_wire_put_name(StringInfo out, uint32 number, const char *name)
{
	if (name != NULL)
		tg_wire_put_bytes(out, number, name, strlen(name));
}

int
tg_wire_begin(StringInfo out, uint32 number)
{
	put_tag(out, number, TG_WIRE_BYTES);
	appendStringInfoSpaces(out, MAX_LENGTH_BYTES);
	return out->len;
}

void
tg_wire_end(StringInfo out, int begun)
{
	char *length = out->data + begun - MAX_LENGTH_BYTES;
	int size = out->len - begun;
	int used = encode_varint(length, size, size > MAX_MOVED_BYTES ? MAX_LENGTH_BYTES : 1);

	if (used < MAX_LENGTH_BYTES)
	{
		/* The buffer's terminator moves too. */
		memmove(length + used, out->data + begun, size + 1);
		out->len -= MAX_LENGTH_BYTES - used;
	}
}
