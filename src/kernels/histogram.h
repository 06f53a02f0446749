/*
 * histogram.h
 *	  The inner loops of growing trees on features that have been cut into bins.
 */
#ifndef TG_KERNELS_HISTOGRAM_H
#define TG_KERNELS_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

#include "kernels/isa.h"

/* Bin 0 is for missing values. */
#define TG_BINS 256

/*
 * From one feature's histogram to the next. The slack keeps their low bins in different cache sets.
 */
#define TG_HISTOGRAM_STRIDE (TG_BINS + 8)

/* A row of bins is padded to a multiple of this, and so is a histogram's number of features. */
#define TG_BIN_ROW_UNIT 4

/*
 * A gradient in the upper half and a second derivative, never negative, in the lower; both scaled
 * to integers so that no sum overflows its half. One addition adds both, and sums are exact: they
 * depend on no order, and a child's histogram is its parent's less its sibling's.
 */
typedef int64_t TgPair;

static inline int32_t
tg_pair_gradient(TgPair pair)
{
	return (int32_t) (pair >> 32);
}

static inline int32_t
tg_pair_second(TgPair pair)
{
	return (int32_t) pair;
}

/* The search for where to cut a run of bins. Quantities are in the units of a pair. */
typedef struct TgCutSearch
{
	TgPair total;
	float l2;
	float least_second; /* that each side must have; more than 0 */
	float best_score;	/* the sum over both sides of gradient^2 / (second + l2) */
} TgCutSearch;

typedef struct TgHistogramKernels
{
	/*
	 * Each value's bin: 0 for NaN, else 1 plus the number of edges below it. edges is sorted and
	 * padded with infinity, at least once, to TG_BINS - 1 elements.
	 */
	void (*assign)(const double *edges, const double *values, ptrdiff_t stride, int64_t count,
				   uint8_t *bins);

	/* Adds the sums of the gradients' magnitudes and of the second derivatives to sums. */
	void (*magnitudes)(const float *gradients, const float *second, int64_t count, double sums[2]);

	/* Scales and rounds up or down, without bias, as phase and each one's place decide. */
	void (*quantize)(const float *gradients, const float *second, int64_t count,
					 const float scales[2], uint32_t phase, TgPair *pairs);

	/* Adds the pairs of the given rows to the histograms of all width features. */
	void (*accumulate)(const uint8_t *bins, size_t width, const TgPair *pairs, const uint32_t *rows,
					   int64_t count, TgPair *histograms);

	void (*subtract)(TgPair *from, const TgPair *bins, int count);

	/*
	 * Tries start plus each prefix of bins as one side. If any beats the best score, raises that
	 * and returns the place of the prefix's last bin; otherwise returns -1.
	 */
	int (*best_cut)(TgCutSearch *search, TgPair start, const TgPair *bins, int count);

	/*
	 * Moves the rows whose bin has 1 in yes ahead of those that have 0, keeping their order, and
	 * counts them. spare has room for count rows.
	 */
	int64_t (*partition)(const uint8_t *column, const uint8_t yes[TG_BINS], uint32_t *rows,
						 int64_t count, uint32_t *spare);

	/* Adds a leaf's value to the margins of its rows. */
	void (*add)(float value, const uint32_t *rows, int64_t count, float *margins);
} TgHistogramKernels;

TG_KERNEL_FAMILY(TgHistogramKernels, histogram)

#endif /* TG_KERNELS_HISTOGRAM_H */
