/*
 * reader.h
 *	  Reading SQL values as numbers, text or tensors. Training and scoring both read through this,
 *	  so a model sees a value the same way in both.
 *
 * What is returned may point into the datum, or be allocated in the current memory context.
 */
#ifndef TG_FEATURES_READER_H
#define TG_FEATURES_READER_H

#include "tensor/tensor.h"

/* How one element is stored. */
typedef enum TgElement
{
	TG_ELEMENT_FLOAT4,
	TG_ELEMENT_FLOAT8,
	TG_ELEMENT_INT2,
	TG_ELEMENT_INT4,
	TG_ELEMENT_INT8,
	TG_ELEMENT_BOOL,
	TG_ELEMENT_NUMERIC,
	TG_ELEMENT_DATE,
	TG_ELEMENT_TIMESTAMP,
	TG_ELEMENT_TIME,
	TG_ELEMENT_INTERVAL,

	TG_ELEMENT_TEXT, /* the first that is not a number */
	TG_ELEMENT_BPCHAR,
	TG_ELEMENT_CHAR,
	TG_ELEMENT_NAME,
	TG_ELEMENT_ENUM,
	TG_ELEMENT_BYTES,

	TG_ELEMENT_ANY /* a tensor: each value says */
} TgElement;

typedef enum TgContainer
{
	TG_CONTAINER_NONE,
	TG_CONTAINER_ARRAY,
	TG_CONTAINER_TENSOR,
	TG_CONTAINER_VECTOR /* pgvector's */
} TgContainer;

typedef struct TgReader
{
	Oid type; /* with domains looked through */
	TgContainer container;
	TgElement element;
	bool integers; /* the caller may set this: refuse a numeric that would only round to one */
} TgReader;

/* False if values of this type cannot be features. */
extern bool tg_reader_init(TgReader *reader, Oid type);

static inline bool
tg_reader_is_number(const TgReader *reader)
{
	return reader->container == TG_CONTAINER_NONE && reader->element < TG_ELEMENT_TEXT;
}

static inline bool
tg_reader_is_text(const TgReader *reader)
{
	return reader->container == TG_CONTAINER_NONE && reader->element >= TG_ELEMENT_TEXT;
}

/* true is 1. Dates, times and intervals are the seconds that extract(epoch FROM x) gives. */
extern double tg_read_number(const TgReader *reader, Datum value);

/* UTF-8, without the padding of char(n); a bytea's bytes as they are. */
extern TgString tg_read_text(const TgReader *reader, Datum value);

/* An empty string that its address tells from any other. */
extern const char tg_null_string_bytes[];
#define TG_NULL_STRING ((TgString){tg_null_string_bytes, 0})

/*
 * Any value, a single one as rank 0. The element type is whichever holds the values exactly, so
 * read them with tg_tensor_get_double. An array's NULL is NaN, or TG_NULL_STRING.
 */
extern TgTensor tg_read_tensor(const TgReader *reader, Datum value);

#endif /* TG_FEATURES_READER_H */
