/*
 * scaling.c
 *	  Measuring, standardising and adding up columns, a lane for each.
 */
#define TG_REAL_BITS 64

#include "kernels/scaling.h"
#include "kernels/simd/real.h"

TG_INLINE Reals
load_floats(const float *from, size_t count)
{
#if TG_VECTOR_BYTES == 32
	return _mm256_cvtps_pd(count == LANES ? _mm_loadu_ps(from)
										  : _mm256_castps256_ps128(tg_load_part(from, count)));
#else
	typedef float Narrow __attribute__((vector_size(TG_VECTOR_BYTES / 2)));
	TgFloats loaded = tg_load_part(from, count);
	Narrow narrow;

	memcpy(&narrow, &loaded, sizeof(narrow));
	return __builtin_convertvector(narrow, Reals);
#endif
}

static void
widen(const float *from, size_t count, double *to)
{
	EACH_VECTOR(count, store(to + i, load_floats(from + i, n), n));
}

static double
squared_length(const float *vector, size_t count)
{
	Reals sums = {0};
	double sum = 0;

	EACH_VECTOR(count, sums += load_floats(vector + i, n) * load_floats(vector + i, n));
	for (size_t lane = 0; lane < LANES; lane++)
		sum += sums[lane];
	return sum;
}

static void
add_weighted(const float *from, size_t count, double weight, double *sums)
{
	EACH_VECTOR(count, store(sums + i, load(sums + i, n) + weight * load_floats(from + i, n), n));
}

TG_INLINE void
measure_lanes(const double *values, size_t rows, size_t stride, size_t lanes, TgSpread *spreads)
{
	Reals count = {0};
	Reals origin = {0};
	Reals sum = {0};
	Reals squares = {0};
	Reals reach = {0};

	for (size_t lane = 0; lane < lanes; lane++)
	{
		size_t row = 0;

		while (spreads[lane].count == 0 && row < rows && isnan(values[row * stride + lane]))
			row++;
		if (spreads[lane].count == 0 && row < rows)
			spreads[lane].origin = values[row * stride + lane];
		origin[lane] = spreads[lane].origin;
	}

	for (size_t row = 0; row < rows; row++)
	{
		Reals value = load(values + row * stride, lanes);
		Reals difference = PICK(value != value, splat(0), value - origin);

		count += PICK(value != value, splat(0), splat(1));
		sum += difference;
		squares += difference * difference;
		reach = at_least(reach, magnitude(difference));
	}

	for (size_t lane = 0; lane < lanes; lane++)
	{
		spreads[lane].count += count[lane];
		spreads[lane].sum += sum[lane];
		spreads[lane].squares += squares[lane];
		spreads[lane].reach = fmax(spreads[lane].reach, reach[lane]);
	}
}

static void
measure(const double *values, size_t rows, size_t stride, size_t columns, TgSpread *spreads)
{
	EACH_VECTOR(columns, measure_lanes(values + i, rows, stride, n, spreads + i));
}

static void
standardize(double *values, size_t count, const double *means, const double *factors)
{
	EACH_VECTOR(count, {
		Reals scaled = (load(values + i, n) - load(means + i, n)) * load(factors + i, n);

		store(values + i, PICK(scaled != scaled, splat(0), scaled), n);
	});
}

/* For magnitudes that fit in 31 bits. */
TG_INLINE Reals
whole_part(Reals x)
{
#if TG_VECTOR_BYTES == 32
	return _mm256_round_pd(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
#else
	typedef int32_t Wholes __attribute__((vector_size(TG_VECTOR_BYTES / 2)));

	return __builtin_convertvector(__builtin_convertvector(x, Wholes), Reals);
#endif
}

static void
cut_digits(const double *values, size_t count, double scale, double *const digits[TG_DIGITS])
{
	EACH_VECTOR(count, {
		Reals rest = load(values + i, n) * scale;

		rest = PICK(rest != rest, splat(0), rest);
		for (int rank = 0; rank < TG_DIGITS; rank++)
		{
			Reals digit = whole_part(rest);

			store(digits[rank] + i, digit, n);
			rest = (rest - digit) * (1 << TG_DIGIT_BITS);
		}
	});
}

const TgScalingKernels TG_SIMD_NAME(tg_scaling) = {widen,	squared_length, add_weighted,
												   measure, standardize,	cut_digits};
