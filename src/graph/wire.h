/*
 * wire.h
 *	  Protobuf's wire format: a cursor that copies nothing and checks every bound, and a writer.
 *
 * Fields and strings borrow the bytes that the cursor was opened on.
 */
#ifndef TG_GRAPH_WIRE_H
#define TG_GRAPH_WIRE_H

#include "lib/stringinfo.h"

#include "compat.h"
#include "tensor/tensor.h"

#ifdef WORDS_BIGENDIAN
#error "tgraph uses little-endian weights where they lie"
#endif

typedef enum TgWireType
{
	TG_WIRE_VARINT = 0,
	TG_WIRE_FIXED64 = 1,
	TG_WIRE_BYTES = 2,
	TG_WIRE_FIXED32 = 5
} TgWireType;

/* What is left of a message. Copy it to read the message again. */
typedef struct TgWire
{
	const char *next;
	const char *end;
	const char *file; /* errors give offsets from here */
	int depth;
} TgWire;

typedef struct TgField
{
	uint32 number;
	TgWireType type;
	uint64 bits; /* unless the type is TG_WIRE_BYTES */
	TgWire body;
} TgField;

extern TgWire tg_wire_open(const char *bytes, size_t size);

/* False at the end of the message. Raises an error if it is damaged. */
extern bool tg_wire_next(TgWire *wire, TgField *field);

/* The same, but false at damage too, with wire->next short of wire->end. */
extern bool tg_wire_peek(TgWire *wire, TgField *field);

/* Skips to the next field of this number. */
extern bool tg_wire_seek(TgWire *wire, uint32 number, TgField *field);

/* A varint without a tag. */
extern uint64 tg_wire_varint(TgWire *wire);

extern TG_NORETURN void tg_wire_damaged(const TgWire *at, const char *format, ...)
	pg_attribute_printf(2, 3);

/* Each raises an error if the field has another wire type. Text is UTF-8 without NULs. */
extern int64 tg_field_int(const TgField *field);
extern float tg_field_float(const TgField *field);
extern TgString tg_field_bytes(const TgField *field);
extern char *tg_field_name(const TgField *field); /* text, as a terminated copy */
extern TgWire tg_field_message(const TgField *field);

/* A message's field by number. The last one counts; an absent one is 0 or empty. */
extern bool tg_wire_find(TgWire message, uint32 number, TgField *field);
extern int64 tg_wire_get_int(TgWire message, uint32 number);
extern char *tg_wire_get_name(TgWire message, uint32 number);
extern TgWire tg_wire_get_message(TgWire message, uint32 number);

/* tg_wire_find for each number below limit, in one pass. An absent field has the number 0. */
extern void tg_wire_find_each(TgWire message, uint32 limit, TgField *fields);

/*
 * The values of a repeated field, packed or not, whose own wire type is type. Numbers are cut to
 * size bytes each, and TG_WIRE_BYTES gives a TgString of text. values has room for the count.
 */
extern int64 tg_wire_count(TgWire message, uint32 number, TgWireType type);
extern void tg_wire_fill(TgWire message, uint32 number, TgWireType type, size_t size, void *values);

/* The wire type of one element in the typed fields of ONNX's and TensorFlow's tensors. */
extern TgWireType tg_wire_type_of(TgDtype dtype);

extern void tg_wire_put_int(StringInfo out, uint32 number, int64 value);
extern void tg_wire_put_float(StringInfo out, uint32 number, float value);
extern void tg_wire_put_bytes(StringInfo out, uint32 number, const void *bytes, size_t size);
extern void tg_wire_put_name(StringInfo out, uint32 number, const char *name); /* unless NULL */

/* What is put between these two is one message. */
extern int tg_wire_begin(StringInfo out, uint32 number);
extern void tg_wire_end(StringInfo out, int begun);

#endif /* TG_GRAPH_WIRE_H */
