/*
 * reduce.h
 *	  Kernels that work along one axis: reductions, the place of an extreme, and softmax.
 *
 * The order of operations depends on the axis's length and on inner, never on outer.
 */
#ifndef TG_KERNELS_REDUCE_H
#define TG_KERNELS_REDUCE_H

#include <stddef.h>

#include "kernels/dtype.h"
#include "kernels/isa.h"

typedef enum TgReduction
{
	/* These give [outer, inner]. Of no elements they give their identity. NaN is passed on. */
	TG_REDUCE_SUM,
	TG_REDUCE_PRODUCT,
	TG_REDUCE_MIN,
	TG_REDUCE_MAX,

	/* These give int64 [outer, inner], and need a length of at least 1. NaN is most extreme. */
	TG_REDUCE_FIRST_MIN,
	TG_REDUCE_FIRST_MAX,
	TG_REDUCE_LAST_MIN,
	TG_REDUCE_LAST_MAX,

	/* These give the input's shape, and are for floats. */
	TG_REDUCE_SOFTMAX,
	TG_REDUCE_LOG_SOFTMAX,

	TG_REDUCE_LIMIT
} TgReduction;

/* in is [outer, length, inner], and does not overlap out. */
typedef void (*TgReduceFn)(void *out, const void *in, size_t outer, size_t length, size_t inner);

typedef struct TgReduceKernels
{
	TgReduceFn reduce[TG_REDUCE_LIMIT];
} TgReduceKernels;

TG_KERNEL_FAMILY(TgReduceKernels, reduce_float32)
TG_KERNEL_FAMILY(TgReduceKernels, reduce_float64)

/* NULL if there is none for this element type. */
extern TgReduceFn tg_reduce_kernel(TgReduction reduction, TgDtype dtype, TgIsa isa);

/*
 * Running sums or products of length elements that lie step apart, in out as in in, which may not
 * overlap. With resumes, they go on from the elements one step before those.
 */
typedef void (*TgCumulateFn)(void *out, const void *in, size_t length, ptrdiff_t step,
							 bool exclusive, bool resumes);

/* For any numeric type. */
extern TgCumulateFn tg_cumulate_kernel(bool product, TgDtype dtype);

#endif /* TG_KERNELS_REDUCE_H */
