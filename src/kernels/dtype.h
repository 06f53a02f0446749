/*
 * dtype.h
 *	  Element types.
 */
#ifndef TG_KERNELS_DTYPE_H
#define TG_KERNELS_DTYPE_H

#include <stdint.h>

/* These numbers are ONNX's, and are stored on disk. */
typedef enum TgDtype
{
	TG_UNTYPED = 0,
	TG_FLOAT32 = 1,
	TG_UINT8 = 2,
	TG_INT8 = 3,
	TG_UINT16 = 4,
	TG_INT16 = 5,
	TG_INT32 = 6,
	TG_INT64 = 7,
	TG_STRING = 8,
	TG_BOOL = 9, /* one byte, 0 or 1 */
	TG_FLOAT64 = 11,
	TG_UINT32 = 12,
	TG_UINT64 = 13
} TgDtype;

#define TG_DTYPE_LIMIT (TG_UINT64 + 1)

/* X(dtype, C type, name), for writing one definition for many types. */
#define TG_FLOAT_DTYPES(X) X(TG_FLOAT32, float, float32) X(TG_FLOAT64, double, float64)
#define TG_SIGNED_DTYPES(X)                                                                        \
	X(TG_INT8, int8_t, int8)                                                                       \
	X(TG_INT16, int16_t, int16) X(TG_INT32, int32_t, int32) X(TG_INT64, int64_t, int64)
#define TG_UNSIGNED_DTYPES(X)                                                                      \
	X(TG_UINT8, uint8_t, uint8)                                                                    \
	X(TG_UINT16, uint16_t, uint16) X(TG_UINT32, uint32_t, uint32) X(TG_UINT64, uint64_t, uint64)
#define TG_INTEGER_DTYPES(X) TG_SIGNED_DTYPES(X) TG_UNSIGNED_DTYPES(X)
#define TG_NUMERIC_DTYPES(X) TG_FLOAT_DTYPES(X) TG_INTEGER_DTYPES(X)

/*
 * An element of a string tensor. The bytes are borrowed and not terminated. Text is UTF-8
 * whatever the database's encoding. All zeros is the empty string.
 */
typedef struct TgString
{
	const char *bytes;
	int64_t length;
} TgString;

#endif /* TG_KERNELS_DTYPE_H */
