/*
 * histogram.c
 *	  Binning, histograms, the search for cuts, and partitioning.
 */
#include "kernels/histogram.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"

/* Searches that run side by side, to hide the wait for each one's loads. */
#define SEARCHES 8

#define PREFETCH_ROWS 16

typedef uint32_t Bits __attribute__((vector_size(TG_VECTOR_BYTES)));

TG_INLINE TgInts
lane_numbers(void)
{
	static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
	TgInts lanes;

	memcpy(&lanes, numbers, sizeof(lanes));
	return lanes;
}

static void
assign(const double *edges, const double *values, ptrdiff_t stride, int64_t count, uint8_t *bins)
{
	for (int64_t first = 0; first < count; first += SEARCHES)
	{
		double value[SEARCHES];
		size_t below[SEARCHES] = {0};

		TG_UNROLLED
		for (int i = 0; i < SEARCHES; i++)
			value[i] = values[tg_least(first + i, count - 1) * stride];
		TG_UNROLLED
		for (size_t step = TG_BINS / 2; step > 0; step /= 2)
		{
			TG_UNROLLED
			for (int i = 0; i < SEARCHES; i++)
				below[i] += (size_t) (edges[below[i] + step - 1] < value[i]) * step;
		}
		TG_UNROLLED
		for (int i = 0; i < SEARCHES; i++)
			bins[tg_least(first + i, count - 1)] = below[i] + !isnan(value[i]);
	}
}

static void
magnitudes(const float *gradients, const float *second, int64_t count, double sums[2])
{
	TgFloats parts[4] = {0};
	TgFloats totals;

	for (int64_t i = 0; i < count; i += TG_LANES)
	{
		parts[0] += tg_abs(tg_load_upto(gradients + i, count - i));
		parts[1] += tg_load_upto(second + i, count - i);
	}
	totals = tg_sum_four(parts);
	sums[0] += totals[0];
	sums[1] += totals[1];
}

TG_INLINE TgInts
round_down(TgFloats x)
{
	TgInts truncated = __builtin_convertvector(x, TgInts);

	return truncated + (__builtin_convertvector(truncated, TgFloats) > x);
}

static void
quantize(const float *gradients, const float *second, int64_t count, const float scales[2],
		 uint32_t phase, TgPair *pairs)
{
	for (int64_t i = 0; i < count; i += TG_LANES)
	{
		/* Multiples of the golden ratio spread evenly over [0, 1). */
		Bits turns = ((Bits) lane_numbers() + (uint32_t) i + phase) * 0x9E3779B1;
		TgFloats dither = __builtin_convertvector((TgInts) (turns >> 24), TgFloats) * 0x1p-8f;
		TgInts upper = round_down(tg_load_upto(gradients + i, count - i) * scales[0] + dither);
		TgInts lower = round_down(tg_load_upto(second + i, count - i) * scales[1] + dither);
		TgFloats halves[2];

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
		tg_zip((TgFloats) lower, (TgFloats) upper, &halves[0], &halves[1]);
#else
		tg_zip((TgFloats) upper, (TgFloats) lower, &halves[0], &halves[1]);
#endif
		if (count - i >= TG_LANES)
			memcpy(pairs + i, halves, sizeof(halves));
		else
			memcpy(pairs + i, halves, (count - i) * sizeof(TgPair));
	}
}

static void
accumulate(const uint8_t *bins, size_t width, const TgPair *pairs, const uint32_t *rows,
		   int64_t count, TgPair *histograms)
{
	for (int64_t i = 0; i < count; i++)
	{
		size_t ahead = rows[tg_least(i + PREFETCH_ROWS, count - 1)];
		const uint8_t *row = bins + rows[i] * width;
		const uint8_t *end = row + width;
		TgPair pair = pairs[rows[i]];
		TgPair *histogram = histograms;

		__builtin_prefetch(bins + ahead * width);
		__builtin_prefetch(bins + ahead * width + width - 1);
		__builtin_prefetch(pairs + ahead);
		for (; row < end;
			 row += TG_BIN_ROW_UNIT, histogram += TG_BIN_ROW_UNIT * TG_HISTOGRAM_STRIDE)
		{
			TG_UNROLLED
			for (size_t j = 0; j < TG_BIN_ROW_UNIT; j++)
				histogram[j * TG_HISTOGRAM_STRIDE + row[j]] += pair;
		}
	}
}

static void
subtract(TgPair *from, const TgPair *bins, int count)
{
	typedef TgPair Pairs __attribute__((vector_size(TG_VECTOR_BYTES), aligned(sizeof(TgPair))));
	const int lanes = sizeof(Pairs) / sizeof(TgPair);
	int i = 0;

	for (; i + lanes <= count; i += lanes)
		*(Pairs *) (from + i) -= *(const Pairs *) (bins + i);
	for (; i < count; i++)
		from[i] -= bins[i];
}

static int
best_cut(TgCutSearch *search, TgPair start, const TgPair *bins, int count)
{
	int32_t gradients[TG_BINS];
	int32_t seconds[TG_BINS];
	TgFloats best = tg_splat(search->best_score);
	TgInts places = lane_numbers();
	TgInts best_places = places - TG_LANES;
	int place = -1;

	for (int i = 0; i < count; i++)
	{
		start += bins[i];
		gradients[i] = tg_pair_gradient(start);
		seconds[i] = tg_pair_second(start);
	}

	for (int i = 0; i < count; i += TG_LANES, places += TG_LANES)
	{
		TgInts gradient = (TgInts) tg_load_upto((const float *) gradients + i, count - i);
		TgInts second = (TgInts) tg_load_upto((const float *) seconds + i, count - i);
		TgFloats g0 = __builtin_convertvector(gradient, TgFloats);
		TgFloats h0 = __builtin_convertvector(second, TgFloats);
		TgFloats g1 = __builtin_convertvector(tg_pair_gradient(search->total) - gradient, TgFloats);
		TgFloats h1 = __builtin_convertvector(tg_pair_second(search->total) - second, TgFloats);
		TgFloats score = g0 * g0 / (h0 + search->l2) + g1 * g1 / (h1 + search->l2);
		TgInts better =
			(score > best) & (h0 >= search->least_second) & (h1 >= search->least_second);

		best = tg_select(better, score, best);
		best_places = (better & places) | (~better & best_places);
	}

	/* Of equal cuts the first wins, whatever the width of a vector. */
	for (int lane = 0; lane < TG_LANES; lane++)
		if (best[lane] > search->best_score ||
			(best[lane] == search->best_score && place >= 0 && best_places[lane] < place))
		{
			search->best_score = best[lane];
			place = best_places[lane];
		}
	return place;
}

static int64_t
partition(const uint8_t *column, const uint8_t yes[TG_BINS], uint32_t *rows, int64_t count,
		  uint32_t *spare)
{
	int64_t nyes = 0;

	for (int64_t i = 0; i < count; i++)
	{
		uint32_t row = rows[i];

		rows[nyes] = row;
		spare[i - nyes] = row;
		nyes += yes[column[row]];
	}
	memcpy(rows + nyes, spare, (count - nyes) * sizeof(uint32_t));
	return nyes;
}

static void
add(float value, const uint32_t *rows, int64_t count, float *margins)
{
	for (int64_t i = 0; i < count; i++)
		margins[rows[i]] += value;
}

const TgHistogramKernels TG_SIMD_NAME(tg_histogram) = {assign,	 magnitudes, quantize,	accumulate,
													   subtract, best_cut,	 partition, add};
