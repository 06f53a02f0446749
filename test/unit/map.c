/*
 * map.c
 *	  The element-wise kernels of every set, against the C library in long double.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "check.h"
#include "kernels/map.h"

#define COUNT 3000
#define LONGEST_TAIL 35
#define ALPHA 0.75f
#define BETA 1.25f

typedef long double Exact;

static Exact
clamp(Exact x, Exact low, Exact high)
{
	return x < low ? low : x > high ? high : x;
}

static Exact
times_gate(Exact x, Exact gate)
{
	return gate == 0 ? 0 : x * gate;
}

static Exact
softplus(Exact x)
{
	return x > 100 ? x : log1pl(expl(x));
}

static Exact
modulo(Exact x, Exact y)
{
	Exact rest = fmodl(x, y);

	return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/* X(map, inputs, ulps allowed, magnitude below which the error is absolute, result) */
/* clang-format off */
#define CASES(X) \
	X(ABS, 1, 0, 0, fabsl(x)) \
	X(NEG, 1, 0, 0, -x) \
	X(SIGN, 1, 0, 0, isnan(x) ? x : (x > 0) - (x < 0)) \
	X(FLOOR, 1, 0, 0, floorl(x)) \
	X(CEIL, 1, 0, 0, ceill(x)) \
	X(ROUND, 1, 0, 0, rintl(x)) \
	X(SQUARE, 1, 1, 0, x * x) \
	X(CUBE, 1, 2, 0, x * x * x) \
	X(SQRT, 1, 1, 0, sqrtl(x)) \
	X(RSQRT, 1, 2, 0, 1 / sqrtl(x)) \
	X(RECIPROCAL, 1, 1, 0, 1 / x) \
	X(EXP, 1, 2, 0, expl(x)) \
	X(EXPM1, 1, 4, 0, expm1l(x)) \
	X(LOG, 1, 2, 0, logl(x)) \
	X(LOG2, 1, 4, 0, log2l(x)) \
	X(LOG10, 1, 4, 0, log10l(x)) \
	X(LOG1P, 1, 4, 0, log1pl(x)) \
	X(ERF, 1, 2, 0, erfl(x)) \
	X(SIN, 1, 4, 0, sinl(x)) \
	X(COS, 1, 4, 0, cosl(x)) \
	X(TAN, 1, 4, 0, tanl(x)) \
	X(ASIN, 1, 4, 0, asinl(x)) \
	X(ACOS, 1, 4, 0, acosl(x)) \
	X(ATAN, 1, 4, 0, atanl(x)) \
	X(SINH, 1, 4, 0, sinhl(x)) \
	X(COSH, 1, 4, 0, coshl(x)) \
	X(TANH, 1, 3, 0, tanhl(x)) \
	X(ASINH, 1, 4, 0, asinhl(x)) \
	X(ACOSH, 1, 4, 0, acoshl(x)) \
	X(ATANH, 1, 4, 0, atanhl(x)) \
	X(RELU, 1, 0, 0, x < 0 ? 0 : x) \
	X(LEAKY_RELU, 1, 1, 0, x < 0 ? ALPHA * x : x) \
	X(THRESHOLDED_RELU, 1, 0, 0, x <= ALPHA ? 0 : x) \
	X(SELU, 1, 5, 0, BETA * (x < 0 ? ALPHA * expm1l(x) : x)) \
	X(CELU, 1, 5, 0, x < 0 ? ALPHA * expm1l(x / ALPHA) : x) \
	X(GELU, 1, 4, x < 0 ? 0.2 : 0, times_gate(x, erfcl(-x / sqrtl(2)) / 2)) \
	X(GELU_TANH, 1, 4, x < 0 ? 0.2 : 0, \
	  times_gate(x, (1 + tanhl(sqrtl(2 / acosl(-1)) * (x + 0.044715L * x * x * x))) / 2)) \
	X(SIGMOID, 1, 3, 1e-31, 1 / (1 + expl(-x))) \
	X(HARD_SIGMOID, 1, 2, 1, clamp(ALPHA * x + BETA, 0, 1)) \
	X(SWISH, 1, 4, x < 0 ? 0.2 : 0, times_gate(x, 1 / (1 + expl(-ALPHA * x)))) \
	X(HARD_SWISH, 1, 3, 1, times_gate(x, clamp(x / 6 + 0.5, 0, 1))) \
	X(SOFTPLUS, 1, 5, 0, softplus(x)) \
	X(SOFTSIGN, 1, 2, 0, isinf(x) ? copysignl(1, x) : x / (1 + fabsl(x))) \
	X(MISH, 1, 6, 1e-31, times_gate(x, tanhl(softplus(x)))) \
	X(SHRINK, 1, 1, 0, x < -ALPHA ? x + BETA : x <= ALPHA ? 0 : x - BETA) \
	X(ADD, 2, 1, 0, x + y) \
	X(SUB, 2, 1, 0, x - y) \
	X(MUL, 2, 1, 0, x * y) \
	X(DIV, 2, 1, 0, x / y) \
	X(MOD, 2, 1, 0, modulo(x, y)) \
	X(FMOD, 2, 0, 0, fmodl(x, y)) \
	X(POW, 2, 4, 0, powl(x, y)) \
	X(MIN, 2, 0, 0, isunordered(x, y) ? NAN : fminl(x, y)) \
	X(MAX, 2, 0, 0, isunordered(x, y) ? NAN : fmaxl(x, y)) \
	X(PRELU, 2, 1, 0, x < 0 ? x * y : x) \
	X(CLIP, 3, 0, 0, isunordered(y, z) ? NAN : clamp(x < y ? y : x, -INFINITY, z)) \
	X(WHERE, 3, 0, 0, x ? y : z) \
	X(IS_NAN, 1, 0, 0, isnan(x) != 0) \
	X(IS_INF, 1, 0, 0, isinf(x) != 0) \
	X(EQUAL, 2, 0, 0, x == y) \
	X(LESS, 2, 0, 0, x < y) \
	X(LESS_OR_EQUAL, 2, 0, 0, x <= y) \
	X(GREATER, 2, 0, 0, x > y) \
	X(GREATER_OR_EQUAL, 2, 0, 0, x >= y)
/* clang-format on */

typedef struct Case
{
	TgMap map;
	const char *name;
	int inputs;
	int ulps;
} Case;

#define DESCRIBE(map, inputs, ulps, ...) {TG_MAP_##map, #map, inputs, ulps},
static const Case cases[] = {CASES(DESCRIBE)};

static Exact
reference(TgMap map, Exact x, Exact y, Exact z, Exact *smallest)
{
	switch (map)
	{
#define COMPUTE(map, inputs, ulps, absolute, result)                                               \
	case TG_MAP_##map:                                                                             \
		*smallest = (absolute);                                                                    \
		return (result);
		CASES(COMPUTE)
		default:
			return 0;
	}
}

/* Elements of 1, 4 and 8 bytes are bool, float and double. */
static Exact
get(const void *data, size_t size, size_t i)
{
	return size == 1   ? ((const uint8_t *) data)[i]
		   : size == 4 ? ((const float *) data)[i]
					   : ((const double *) data)[i];
}

/* Every pair of special values, then random ones of all sizes. */
static void
fill(void *data, size_t size, int input)
{
	static const double special[] = {0,	   -0.0,	 1,			-1,	 0.5,	2.5,   -17.31, 88.5,
									 -100, INFINITY, -INFINITY, NAN, 1e-40, 1e-20, 3e37,   -3e37};

	for (size_t i = 0; i < COUNT; i++)
	{
		double x = i < 256 ? special[input == 1 ? i / 16 : (i + input * 3) % 16]
						   : ldexp(random_between(-1, 1) / 0.7, (int) (random_bits() % 12) - 5);

		if (size == 1)
			((uint8_t *) data)[i] = x > 0;
		else if (size == 4)
			((float *) data)[i] = (float) x;
		else
			((double *) data)[i] = x;
	}
}

static bool
close_enough(Exact found, Exact expected, Exact smallest, size_t size, int ulps)
{
	Exact rounded = size == 4 ? (float) expected : (double) expected;
	Exact scale = fmaxl(fabsl(expected), fmaxl(smallest, size == 4 ? FLT_MIN : DBL_MIN));

	if (!isfinite(rounded))
		return isnan(rounded) ? isnan(found) : found == rounded;
	return fabsl(found - expected) <= ulps * scale * (size == 4 ? FLT_EPSILON : DBL_EPSILON);
}

static bool
same(Exact a, Exact b)
{
	return a == b || (isnan(a) && isnan(b));
}

static void
check_case(const Case *test, size_t size, TgIsa isa)
{
	static double data[TG_MAP_MAX_INPUTS][COUNT], whole[COUNT], part[LONGEST_TAIL + 1];
	TgMapFn kernel = tg_map_kernel(test->map, size == 4 ? TG_FLOAT32 : TG_FLOAT64, isa);
	size_t sizes[] = {test->map == TG_MAP_WHERE ? 1 : size, size, size};
	size_t out_size = test->map >= TG_MAP_IS_NAN ? 1 : size;
	int wrong = 0;

	for (int k = 0; k < TG_MAP_MAX_INPUTS; k++)
		fill(data[k], sizes[k], k);

	/* Each input in turn is single, after a round in which none is. */
	for (int single = -1; single < (test->inputs > 1 ? test->inputs : 0); single++)
	{
		TgMapInputs in = {{data[0], data[1], data[2]}, {false}, ALPHA, BETA};

		if (single >= 0)
		{
			in.single[single] = true;
			in.data[single] = (char *) data[single] + 300 * sizes[single];
		}
		kernel(whole, &in, COUNT);
		for (size_t i = 0; i < COUNT; i++)
		{
			Exact x[3], smallest = 0, expected, found = get(whole, out_size, i);

			for (int k = 0; k < 3; k++)
				x[k] = get(in.data[k], sizes[k], in.single[k] ? 0 : i);
			expected = reference(test->map, x[0], x[1], x[2], &smallest);
			if (!close_enough(found, expected, smallest, size, test->ulps) && wrong++ == 0)
				printf("# of %Lg, %Lg: expected %.17Lg, found %.17Lg\n", x[0], x[1], expected,
					   found);
		}

		/* Other counts and neighbours give the same bits, and nothing past the end is written. */
		for (size_t count = 1; count <= LONGEST_TAIL; count++)
		{
			TgMapInputs shifted = in;
			size_t start = count * 11;

			for (int k = 0; k < 3; k++)
				shifted.data[k] = (const char *) in.data[k] + (in.single[k] ? 0 : start * sizes[k]);
			memset(part, 0x55, sizeof(part));
			kernel(part, &shifted, count);
			wrong += ((uint8_t *) part)[count * out_size] != 0x55;
			for (size_t i = 0; i < count; i++)
				wrong += !same(get(part, out_size, i), get(whole, out_size, start + i));
		}
	}
	check(wrong == 0, "%s of float%zu, %s", test->name, 8 * size, tg_isa_name(isa));
}

static void
check_int32(TgMap map, int32_t x, int32_t y, int32_t expected)
{
	int32_t found;

	tg_map_kernel(map, TG_INT32, TG_ISA_GENERIC)(&found, &(TgMapInputs){{&x, &y}}, 1);
	check(found == expected, "integer map %d of %d and %d", map, x, y);
}

/* One number that may not fit, at each place among some that do. */
static void
check_casts(TgIsa isa)
{
	static const float misfits[] = {NAN, INFINITY, -1e30f, 0x1p31f, -0x1p31f, 0x1p63f, 256, -1};
	const TgMapFn *from_float = tg_cast_kernels(isa)->cast[TG_FLOAT32];
	int wrong = 0;

	for (size_t round = 0; round < 8 * LONGEST_TAIL; round++)
	{
		float x[LONGEST_TAIL];
		TgMapInputs in = {{x}};
		int64_t longs[LONGEST_TAIL];
		int32_t ints[LONGEST_TAIL];
		uint8_t bytes[LONGEST_TAIL], bools[LONGEST_TAIL];

		for (size_t i = 0; i < LONGEST_TAIL; i++)
			x[i] = i == round / 8 ? misfits[round % 8] : random_between(0, 255);
		from_float[TG_INT64](longs, &in, LONGEST_TAIL);
		from_float[TG_INT32](ints, &in, LONGEST_TAIL);
		from_float[TG_UINT8](bytes, &in, LONGEST_TAIL);
		from_float[TG_BOOL](bools, &in, LONGEST_TAIL);
		for (size_t i = 0; i < LONGEST_TAIL; i++)
		{
			Exact whole = isnan(x[i]) ? 0 : truncl(x[i]);

			wrong += longs[i] != clamp(whole, INT64_MIN, INT64_MAX) ||
					 ints[i] != clamp(whole, INT32_MIN, INT32_MAX) ||
					 bytes[i] != clamp(whole, 0, UINT8_MAX) || bools[i] != (x[i] != 0);
		}
	}
	check(wrong == 0, "casts truncate and saturate, %s", tg_isa_name(isa));
}

int
main(void)
{
	for (TgIsa isa = TG_ISA_GENERIC; isa <= tg_isa_best(); isa++)
		for (size_t i = 0; i < sizeof(cases) / sizeof(Case); i++)
		{
			check_case(&cases[i], sizeof(float), isa);
			check_case(&cases[i], sizeof(double), isa);
		}

	for (TgIsa isa = TG_ISA_GENERIC; isa <= tg_isa_best(); isa++)
		check_casts(isa);

	check_int32(TG_MAP_DIV, INT32_MIN, -1, INT32_MIN);
	check_int32(TG_MAP_DIV, -7, 2, -3);
	check_int32(TG_MAP_MOD, INT32_MIN, -1, 0);
	check_int32(TG_MAP_MOD, -7, 3, 2);
	check_int32(TG_MAP_MOD, 7, -3, -2);
	check_int32(TG_MAP_FMOD, -7, 3, -1);
	check_int32(TG_MAP_POW, -3, 3, -27);
	check_int32(TG_MAP_POW, -1, -3, -1);
	check_int32(TG_MAP_POW, 2, -1, 0);
	check_int32(TG_MAP_SHIFT_LEFT, 1, 32, 0);
	check_int32(TG_MAP_SHIFT_RIGHT, -8, 40, -1);
	return checks_done();
}
