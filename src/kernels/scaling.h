/*
 * scaling.h
 *	  Measuring columns of float64, standardising them, and cutting them up for exact sums.
 */
#ifndef TG_KERNELS_SCALING_H
#define TG_KERNELS_SCALING_H

#include <stddef.h>

#include "kernels/isa.h"

#define TG_DIGITS 4
#define TG_DIGIT_BITS 20

/* Starts as all zeros. Sums are of differences from the first value, so that little cancels. */
typedef struct TgSpread
{
	double count;
	double origin;
	double sum;
	double squares;
	double reach; /* the largest difference */
} TgSpread;

typedef struct TgScalingKernels
{
	void (*widen)(const float *from, size_t count, double *to);

	/* These two compute in float64. The second adds weight times from to sums. */
	double (*squared_length)(const float *vector, size_t count);
	void (*add_weighted)(const float *from, size_t count, double weight, double *sums);

	/* Adds rows, which are stride elements apart, to their columns' spreads. NaN is passed over. */
	void (*measure)(const double *values, size_t rows, size_t stride, size_t columns,
					TgSpread *spreads);

	/* Each value becomes (value - mean) * factor, or 0 if that is NaN. */
	void (*standardize)(double *values, size_t count, const double *means, const double *factors);

	/*
	 * Cuts each value times scale, whose whole part is one digit, into that digit and the ones
	 * after it. They have the value's sign, and are 0 for NaN.
	 */
	void (*cut_digits)(const double *values, size_t count, double scale,
					   double *const digits[TG_DIGITS]);
} TgScalingKernels;

TG_KERNEL_FAMILY(TgScalingKernels, scaling)

#endif /* TG_KERNELS_SCALING_H */
