/*
 * normalize.h
 *	  Kernels that bring each row of a matrix to a standard scale.
 */
#ifndef TG_KERNELS_NORMALIZE_H
#define TG_KERNELS_NORMALIZE_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

typedef struct TgNormalization
{
	int64_t length; /* of a row; at least 1 */
	double epsilon;
	bool centered;	   /* the mean is taken away first */
	const void *scale; /* one for each element of a row, or NULL */
	const void *bias;  /* likewise */
} TgNormalization;

typedef struct TgNormalizeKernels
{
	/* out = x / sqrt(mean(x^2) + epsilon) * scale + bias. out may be in. */
	void (*normalize)(const TgNormalization *how, int64_t rows, const void *in, void *out);
} TgNormalizeKernels;

TG_KERNEL_FAMILY(TgNormalizeKernels, normalize_float32)
TG_KERNEL_FAMILY(TgNormalizeKernels, normalize_float64)

#endif /* TG_KERNELS_NORMALIZE_H */
