/*
 * reduce.c
 *	  The reductions and softmax of every kernel set, against plain loops in long double.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "check.h"
#include "kernels/reduce.h"

#define OUTER 4
#define CAPACITY 20000

typedef long double Exact;

static const char *const names[] = {"sum",		 "product",	 "min",		 "max",		"first min",
									"first max", "last min", "last max", "softmax", "log-softmax"};

static double in[CAPACITY], out[CAPACITY], alone[CAPACITY];

static Exact
get(const void *data, size_t size, size_t i)
{
	return size == 4 ? ((const float *) data)[i] : ((const double *) data)[i];
}

static bool
is_place(TgReduction how)
{
	return how >= TG_REDUCE_FIRST_MIN && how <= TG_REDUCE_LAST_MAX;
}

/* Values near 1, so that products stay finite; many ties; and NaN twice in the last slice. */
static void
fill(size_t size, size_t slice)
{
	for (size_t i = 0; i < OUTER * slice; i++)
	{
		double x = (i / slice == 1 ? -1 : 1) * (1 + ((int) (random_bits() % 201) - 100) / 997.0);

		if (i == (OUTER - 1) * slice + slice / 3 || i == OUTER * slice - 1 - slice / 4)
			x = NAN;
		if (size == 4)
			((float *) in)[i] = (float) x;
		else
			in[i] = x;
	}
}

/* For a softmax, the sum of the exponentials. */
static Exact
reference(TgReduction how, size_t size, size_t start, size_t length, size_t inner)
{
	bool max = how == TG_REDUCE_MAX || how == TG_REDUCE_FIRST_MAX || how == TG_REDUCE_LAST_MAX;
	bool last = how == TG_REDUCE_LAST_MIN || how == TG_REDUCE_LAST_MAX;
	Exact sum = 0, product = 1, best = -INFINITY;
	size_t place = 0;

	for (size_t i = 0; i < length; i++)
	{
		Exact x = get(in, size, start + i * inner);
		Exact rank = isnan(x) ? INFINITY : max ? x : -x;

		sum += how >= TG_REDUCE_SOFTMAX ? exp((double) x) : x;
		product *= x;
		if (rank > best || (last && rank == best))
		{
			best = rank;
			place = i;
		}
	}
	if (how == TG_REDUCE_MIN || how == TG_REDUCE_MAX)
		return length > 0 ? get(in, size, start + place * inner) : max ? -INFINITY : INFINITY;
	return is_place(how) ? place : how == TG_REDUCE_PRODUCT ? product : sum;
}

static bool
differs(Exact found, Exact expected, Exact tolerance)
{
	if (isnan(expected))
		return !isnan(found);
	return found != expected && !(fabsl(found - expected) <= tolerance * fabsl(expected));
}

static int
count_wrong(TgReduction how, size_t size, TgIsa isa, size_t length, size_t inner)
{
	TgReduceFn kernel = tg_reduce_kernel(how, size == 4 ? TG_FLOAT32 : TG_FLOAT64, isa);
	size_t out_bytes = (how >= TG_REDUCE_SOFTMAX ? length : 1) * inner * (is_place(how) ? 8 : size);
	Exact tolerance = (size == 4 ? FLT_EPSILON : DBL_EPSILON) *
					  (how == TG_REDUCE_PRODUCT || inner > 1 ? length + 8 : 16);
	int wrong = 0;

	fill(size, length * inner);
	memset(out, 0x55, OUTER * out_bytes + 1);
	kernel(out, in, OUTER, length, inner);
	wrong += ((uint8_t *) out)[OUTER * out_bytes] != 0x55;

	for (size_t i = 0; i < OUTER * inner; i++)
	{
		size_t start = i / inner * length * inner + i % inner;
		Exact expected = reference(how, size, start, length, inner);

		if (is_place(how))
			wrong += ((int64_t *) out)[i] != expected;
		else if (how < TG_REDUCE_SOFTMAX)
			wrong += differs(get(out, size, i), expected, tolerance);
		else
			for (size_t at = start; at < start + length * inner; at += inner)
			{
				Exact x = get(in, size, at), found = get(out, size, at);

				wrong += how == TG_REDUCE_SOFTMAX
							 ? differs(found, exp((double) x) / expected, tolerance)
							 : differs(found - 1, x - logl(expected) - 1, tolerance);
			}
	}

	/* A slice alone gets the same bits. */
	kernel(alone, (char *) in + length * inner * size, 1, length, inner);
	return wrong + (memcmp(alone, (char *) out + out_bytes, out_bytes) != 0);
}

int
main(void)
{
	static const size_t lengths[] = {0,	 1,	 2,	 3,	 4,	 5,	 6,	 7,	  8,	9,	  15,	16,
									 17, 31, 32, 33, 63, 64, 65, 257, 2048, 2049, 2065, 4500};
	static const size_t inners[] = {1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 35};

	for (TgIsa isa = TG_ISA_GENERIC; isa <= tg_isa_best(); isa++)
		for (TgReduction how = 0; how < TG_REDUCE_LIMIT; how++)
			for (size_t size = 4; size <= 8; size += 4)
			{
				int wrong = 0;

				for (size_t l = is_place(how); l < sizeof(lengths) / sizeof(size_t); l++)
					for (size_t i = 0; i < sizeof(inners) / sizeof(size_t); i++)
						if (i == 0 || lengths[l] <= 33)
							wrong += count_wrong(how, size, isa, lengths[l], inners[i]);
				check(wrong == 0, "%s of float%zu, %s", names[how], 8 * size, tg_isa_name(isa));
			}
	return checks_done();
}
