/*
 * tensor.h
 *	  A tensor in memory: an element type, a shape, and elements in row-major order.
 *
 * Whatever is returned here is allocated in the current memory context.
 */
#ifndef TG_TENSOR_TENSOR_H
#define TG_TENSOR_TENSOR_H

#include "kernels/dtype.h"

#define TG_MAX_RANK 8

/* Bounds the product of a shape's non-zero lengths, so that sizes and strides cannot overflow. */
#define TG_MAX_ELEMENTS (INT64CONST(1) << 40)

/* Only declared types, of a graph's inputs and outputs, may have these. */
#define TG_UNKNOWN_DIM (-1)
#define TG_UNKNOWN_RANK (-1)

/* What kernels like their buffers aligned to. They work without it. */
#define TG_ALIGNMENT 64

typedef struct TgType
{
	TgDtype dtype;
	int rank;
	int64 dims[TG_MAX_RANK];
} TgType;

typedef struct TgTensor
{
	TgType type;
	void *data; /* TgString elements for TG_STRING */
} TgTensor;

/* TG_TYPE(TG_FLOAT32, 2, 3) is float32[2,3]. */
#define TG_TYPE(dtype, ...) ((TgType){(dtype), lengthof(((int64[]){__VA_ARGS__})), {__VA_ARGS__}})
#define TG_SCALAR_TYPE(dtype) ((TgType){(dtype), 0, {0}})

/* The setting tgraph.work_mem, in kilobytes. */
extern int tg_work_mem;

extern bool tg_dtype_is_valid(int64 code);
extern size_t tg_dtype_size(TgDtype dtype);
extern const char *tg_dtype_name(TgDtype dtype);

/* Ignores case. TG_UNTYPED if there is none of that name. */
extern TgDtype tg_dtype_from_name(const char *name, size_t length);

static inline bool
tg_dtype_is_float(TgDtype dtype)
{
	return dtype == TG_FLOAT32 || dtype == TG_FLOAT64;
}

static inline bool
tg_dtype_is_integer(TgDtype dtype)
{
	return dtype != TG_UNTYPED && dtype != TG_STRING && dtype != TG_BOOL &&
		   !tg_dtype_is_float(dtype);
}

/* Raises an error if rank is above the limit. Call it before filling dims. */
extern void tg_rank_check(int64 rank);

/* Raises an error unless the type is concrete and within the limits. The rest rely on that. */
extern void tg_type_check(const TgType *type);

/* The number of elements in axes from <= axis < to. */
extern int64 tg_type_span(const TgType *type, int from, int to);
extern int64 tg_type_count(const TgType *type);
extern size_t tg_type_bytes(const TgType *type);
extern bool tg_type_equal(const TgType *a, const TgType *b);
extern bool tg_shape_equal(const TgType *a, const TgType *b);

/* Broadcasts as NumPy does, leaving result's dtype alone. False if the shapes do not fit. */
extern bool tg_shape_broadcast(const TgType *a, const TgType *b, TgType *result);

/* "[2,3]" and "float32[2,3]", with "?" for what is unknown. */
extern char *tg_shape_text(const TgType *type);
extern char *tg_type_text(const TgType *type);

/* Raises an error if one piece of work may not hold this many bytes. */
extern void tg_memory_check(double bytes);

/* Asks for huge pages for large, fresh memory: its page faults would outweigh the arithmetic. */
extern void *tg_memory_advise(void *memory, size_t bytes);

/* Aligned, uninitialised and within tgraph.work_mem. It is freed with its context, not pfree. */
extern void *tg_memory_allocate(size_t bytes);

/* Checks the type. The elements are zero. */
extern TgTensor *tg_tensor_create(TgType type);

/* Copies strings' bytes too. */
extern TgTensor *tg_tensor_copy(const TgTensor *tensor);

/* One element of a numeric or bool tensor. A number that does not fit saturates; NaN is 0. */
extern double tg_tensor_get_double(const TgTensor *tensor, int64 index);
extern int64 tg_tensor_get_int(const TgTensor *tensor, int64 index);
extern void tg_tensor_set_double(TgTensor *tensor, int64 index, double value);

static inline TgString
tg_string(const char *cstring)
{
	return (TgString){cstring, (int64) strlen(cstring)};
}

static inline bool
tg_string_equal(TgString a, TgString b)
{
	return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

#endif /* TG_TENSOR_TENSOR_H */
