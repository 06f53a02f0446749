/*
 * product.h
 *	  The float32 matrix product, C = clamp(A B * scale + bias + addend).
 *
 * Dense layers, convolutions, their gradients, recurrent layers and attention all come down to it.
 * The order in which an element is summed depends on B's shape and layout alone, so a row of C has
 * the same bits whatever rows are beside it.
 */
#ifndef TG_KERNELS_PRODUCT_H
#define TG_KERNELS_PRODUCT_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/dtype.h"
#include "kernels/isa.h"

/*
 * One axis of a matrix. Index i lies i * stride elements in, or offsets[i] if there are offsets.
 * Offsets let a convolution read its windows where they are.
 */
typedef struct TgAxis
{
	ptrdiff_t stride;
	const ptrdiff_t *offsets;
} TgAxis;

typedef enum TgLayout
{
	TG_LAYOUT_STRIDED, /* as the strides say */
	TG_LAYOUT_PANELS,  /* strips of a few vectors' width, one after the other, each row by row */
	TG_LAYOUT_BFLOAT16 /* panels whose lanes hold two rows' elements each */
} TgLayout;

/* The right-hand matrix, B. */
typedef struct TgWeights
{
	const float *data;
	int64_t depth;
	int64_t columns;
	TgLayout layout;
	ptrdiff_t depth_stride;
	ptrdiff_t column_stride;
} TgWeights;

/* NaN passes through. All zeros is no clamp. */
typedef struct TgClamp
{
	bool active;
	float low;
	float high;
} TgClamp;

typedef struct TgProduct
{
	int64_t rows;
	const float *a;
	TgAxis a_rows;
	TgAxis a_depth;
	TgWeights b;
	float *c;
	ptrdiff_t c_stride;

	const float *scale;	 /* one for each column, or NULL */
	const float *bias;	 /* likewise */
	const float *addend; /* laid out like C, which it may be; or NULL */
	TgClamp clamp;

	void *scratch;		/* TG_PRODUCT_SCRATCH bytes, aligned; not needed if B comes from pack */
	void (*poll)(void); /* called every few milliseconds, and need not return; may be NULL */
} TgProduct;

#define TG_PRODUCT_SCRATCH ((size_t) 256 * 1024)

typedef struct TgProductKernels
{
	/*
	 * How a strided B is best laid out for many products, and the bytes that takes. The result has
	 * no data. With contiguous, A's depth must always have stride 1; only then is bfloat16 heeded,
	 * and only on processors that have it. Such products need scratch.
	 */
	TgWeights (*plan)(const TgWeights *b, bool contiguous, bool bfloat16, size_t *bytes);
	void (*pack)(const TgWeights *b, const TgWeights *planned, float *to);

	void (*multiply)(const TgProduct *product);

	/* to[j * to_stride + i] = from[i * from_stride + j] */
	void (*transpose)(int64_t rows, int64_t columns, const float *from, ptrdiff_t from_stride,
					  float *to, ptrdiff_t to_stride);
} TgProductKernels;

TG_KERNEL_FAMILY(TgProductKernels, product)

/* A product of any numeric type: C = A B, or C += A B. Strides count elements. */
typedef struct TgPlainProduct
{
	TgDtype dtype;
	int64_t rows;
	int64_t depth;
	int64_t columns;
	const void *a;
	ptrdiff_t a_strides[2];
	const void *b;
	ptrdiff_t b_strides[2];
	void *c;
	ptrdiff_t c_stride;
	bool accumulate;
} TgPlainProduct;

/* Integers wrap around. */
extern void tg_product_plain(const TgPlainProduct *product);

typedef struct TgFloat64ProductKernels
{
	/* B's rows must be contiguous. */
	void (*multiply)(const TgPlainProduct *product);
} TgFloat64ProductKernels;

TG_KERNEL_FAMILY(TgFloat64ProductKernels, product_float64)

/* A row-major matrix, or the transpose of one, as B. */
static inline TgWeights
tg_weights(const float *data, int64_t depth, int64_t columns, bool transposed)
{
	return (TgWeights){.data = data,
					   .depth = depth,
					   .columns = columns,
					   .depth_stride = transposed ? 1 : columns,
					   .column_stride = transposed ? depth : 1};
}

#endif /* TG_KERNELS_PRODUCT_H */
