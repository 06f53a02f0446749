/*
 * winograd.h
 *	  The transforms of Winograd's convolution, for 3 by 3 filters and float32.
 *
 * A tile of side by side outputs, where side is 2 or 4, reads (side + 2)^2 inputs. Once both those
 * and the filters are transformed, each of the (side + 2)^2 points takes one multiplication for a
 * pair of channels: 2.25 or 4 times fewer than directly. See Lavin and Gray, "Fast Algorithms for
 * Convolutional Neural Networks".
 */
#ifndef TG_KERNELS_WINOGRAD_H
#define TG_KERNELS_WINOGRAD_H

#include "kernels/product.h"

#define TG_WINOGRAD_MAX_POINTS 36

/* Where a tile's outputs go, and what happens to them on the way, as in a TgProduct. */
typedef struct TgWinogradOutput
{
	float *out;
	ptrdiff_t line_stride;
	int height; /* less than side at the image's edges */
	int width;
	const float *scale;
	const float *bias;
	const float *addend;
	TgClamp clamp;
	bool pooled; /* only the largest of each two by two is stored, and there is no addend */
} TgWinogradOutput;

typedef struct TgWinogradKernels
{
	/* From [9, count] to [points, count]. */
	void (*filters)(int side, int64_t count, const float *taps, float *points);

	/* From one pointer for each input place, row by row, to [points, channels]. */
	void (*inputs)(int side, int64_t channels, const float *const *places, float *points);

	/* From [points, channels]. */
	void (*outputs)(int side, int64_t channels, const float *points, const TgWinogradOutput *to);
} TgWinogradKernels;

TG_KERNEL_FAMILY(TgWinogradKernels, winograd)

#endif /* TG_KERNELS_WINOGRAD_H */
