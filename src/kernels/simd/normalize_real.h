/*
 * normalize_real.h
 *	  Normalisation, for the precision that the including file chooses.
 *
 * The variance is taken in a pass of its own, so it stays right when the mean is far from zero.
 */
#include "kernels/normalize.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/real.h"

/* Elements that are summed in their own precision; longer rows add such sums up as doubles. */
#define BLOCK 2048

/* The mean of x - center, or of its square. */
TG_INLINE Real
moment(const Real *x, int64_t length, Real center, bool squared)
{
	double total = 0;

	for (int64_t first = 0; first < length; first += BLOCK, x += BLOCK)
	{
		size_t count = length - first < BLOCK ? length - first : BLOCK;
		Reals sums = splat(0);
		Real lanes[LANES];
		Mask lane;

		TG_UNROLLED
		for (size_t i = 0; i < LANES; i++)
			lane[i] = (RealBits) i;
		EACH_VECTOR(count, {
			Reals term = PICK(lane < (RealBits) n, load(x + i, n) - center, splat(0));

			sums += squared ? term * term : term;
		});
		memcpy(lanes, &sums, sizeof(sums));
		TG_UNROLLED
		for (size_t half = LANES / 2; half > 0; half /= 2)
			TG_UNROLLED
		for (size_t i = 0; i < half; i++)
			lanes[i] += lanes[i + half];
		total += lanes[0];
	}
	return (Real) (total / (double) length);
}

/* Rows whose sums are worked out together, so that each need not wait for its own. */
#define GROUP 4

static void
normalize(const TgNormalization *how, int64_t rows, const void *input, void *output)
{
	int64_t length = how->length;
	const Real *scale = how->scale;
	const Real *bias = how->bias;
	const Real *in = input;
	Real *out = output;

	for (; rows > 0; rows -= GROUP)
	{
		int64_t count = rows < GROUP ? rows : GROUP;
		Real mean[GROUP];
		Real factor[GROUP];

		for (int64_t r = 0; r < count; r++)
			mean[r] = how->centered ? moment(in + r * length, length, 0, false) : 0;
		for (int64_t r = 0; r < count; r++)
			factor[r] = 1 / SCALAR(sqrt)(moment(in + r * length, length, mean[r], true) +
										 (Real) how->epsilon);
		for (int64_t r = 0; r < count; r++, in += length, out += length)
			EACH_VECTOR((size_t) length, {
				Reals x = (load(in + i, n) - mean[r]) * factor[r];

				if (scale != NULL)
					x *= load(scale + i, n);
				if (bias != NULL)
					x += load(bias + i, n);
				store(out + i, x, n);
			});
	}
}
