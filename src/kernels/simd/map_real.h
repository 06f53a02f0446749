/*
 * map_real.h
 *	  The element-wise kernels of one precision. The including file names the family as FAMILY.
 */
#include "kernels/map.h"
#include "kernels/simd/power_real.h"

DEFINE_BY_VECTOR(expm1)
DEFINE_BY_VECTOR(log2)
DEFINE_BY_VECTOR(log10)
DEFINE_BY_VECTOR(log1p)
DEFINE_BY_VECTOR(sin)
DEFINE_BY_VECTOR(cos)
DEFINE_BY_VECTOR(tan)
DEFINE_BY_VECTOR(asin)
DEFINE_BY_VECTOR(acos)
DEFINE_BY_VECTOR(atan)
DEFINE_BY_VECTOR(sinh)
DEFINE_BY_VECTOR(cosh)
DEFINE_BY_VECTOR(asinh)
DEFINE_BY_VECTOR(acosh)
DEFINE_BY_VECTOR(atanh)

#ifdef INTRINSIC
#if TG_VECTOR_BYTES == 64
#define ROUND_TO(x, direction) INTRINSIC(roundscale)(x, (direction) | _MM_FROUND_NO_EXC)
#else
#define ROUND_TO(x, direction) INTRINSIC(round)(x, (direction) | _MM_FROUND_NO_EXC)
#endif
#define each_floor(x) ROUND_TO(x, _MM_FROUND_TO_NEG_INF)
#define each_ceil(x) ROUND_TO(x, _MM_FROUND_TO_POS_INF)
#define each_rint(x) ROUND_TO(x, _MM_FROUND_TO_NEAREST_INT)
#define each_sqrt INTRINSIC(sqrt)
#else
DEFINE_BY_LANE(floor)
DEFINE_BY_LANE(ceil)
DEFINE_BY_LANE(rint)
DEFINE_BY_LANE(sqrt)
#endif

#if TG_REAL_BITS == 32
#define each_tanh tg_tanh
#define each_erf tg_erf
#define sigmoid tg_sigmoid
#define gelu tg_gelu
#define gelu_tanh tg_gelu_tanh
#else
DEFINE_BY_VECTOR(erf)
DEFINE_BY_VECTOR(erfc)

TG_INLINE Reals
each_tanh(Reals x)
{
	Reals grown = each_expm1(at_most(2 * magnitude(x), splat(40)));

	return (Reals) ((Mask) (grown / (grown + 2)) | ((Mask) x & SIGN_BIT));
}

TG_INLINE Reals
sigmoid(Reals x)
{
	return 1 / (1 + each_exp(-x));
}

TG_INLINE Reals
gelu(Reals x)
{
	x = at_least(x, splat(-40));
	return x * 0.5 * each_erfc(x * -M_SQRT1_2);
}

TG_INLINE Reals
gelu_tanh(Reals x)
{
	x = at_least(x, splat(-40));
	return x / (1 + each_exp(x * (1 + 0.044715 * x * x) * (-M_2_SQRTPI * M_SQRT2)));
}
#endif

static Reals
each_fmod(Reals x, Reals y)
{
	for (size_t lane = 0; lane < LANES; lane++)
		x[lane] = SCALAR(fmod)(x[lane], y[lane]);
	return x;
}

TG_INLINE Reals
modulo(Reals x, Reals y)
{
	Reals rest = each_fmod(x, y);

	return PICK((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest);
}

/* 1 or -1; zero and NaN stay as they are. */
TG_INLINE Reals
sign(Reals x)
{
	return PICK(x > 0, splat(1), PICK(x < 0, splat(-1), x));
}

/* x where it is positive or NaN, else the other. */
TG_INLINE Reals
if_positive(Reals x, Reals otherwise)
{
	return PICK(x <= 0, otherwise, x);
}

TG_INLINE Reals
clamp_unit(Reals x)
{
	return at_most(at_least(x, splat(0)), splat(1));
}

/* x times a gate that falls to zero faster than x grows. */
TG_INLINE Reals
gated(Reals x, Reals gate)
{
	return PICK(gate == 0, gate, x * gate);
}

TG_INLINE Reals
softplus(Reals x)
{
	return at_least(x, splat(0)) + each_log1p(each_exp(-magnitude(x)));
}

TG_INLINE Reals
softsign(Reals x)
{
	return PICK(magnitude(x) == (Real) INFINITY, sign(x), x / (1 + magnitude(x)));
}

TG_INLINE void
store_bools(uint8_t *to, Mask mask, size_t count)
{
#if TG_VECTOR_BYTES == 64
	__m128i bytes = BY_PRECISION(_mm512_cvtepi32_epi8, _mm512_cvtepi64_epi8)((__m512i) (mask & 1));

	if (__builtin_constant_p(count))
		memcpy(to, &bytes, count);
	else
		_mm_mask_storeu_epi8(to, (__mmask16) ((1U << count) - 1), bytes);
#else
#if TG_VECTOR_BYTES == 32
	if (count == LANES)
	{
		/* The product spreads four bits over four bytes. */
		uint64_t set = INTRINSIC(movemask)((Reals) mask);
		uint64_t bytes = (((set & 15) | (set >> 4 << 32)) * 0x204081) & 0x0101010101010101;

		memcpy(to, &bytes, LANES);
		return;
	}
#endif
	for (size_t lane = 0; lane < count; lane++)
		to[lane] = mask[lane] & 1;
#endif
}

TG_INLINE Mask
load_bools(const uint8_t *from, size_t count)
{
#if TG_VECTOR_BYTES == 64
	__m128i bytes = _mm_maskz_loadu_epi8((__mmask16) ((1U << count) - 1), from);

	return -(Mask) BY_PRECISION(_mm512_cvtepu8_epi32, _mm512_cvtepu8_epi64)(bytes);
#else
	Mask mask = {0};

#if TG_VECTOR_BYTES == 32
	if (count == LANES)
		return -(Mask) BY_PRECISION(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)),
									_mm256_cvtepu8_epi64(_mm_loadu_si32(from)));
#endif
	for (size_t lane = 0; lane < count; lane++)
		mask[lane] = -(RealBits) from[lane];
	return mask;
#endif
}

/* An input, held in registers while out is written. */
typedef struct Source
{
	const Real *data; /* NULL if it is single */
	Reals single;
} Source;

TG_INLINE Source
source(const TgMapInputs *in, int index)
{
	const Real *data = in->data[index];

	return in->single[index] ? (Source){NULL, splat(*data)} : (Source){data, {0}};
}

TG_INLINE Reals
fetch(Source from, size_t start, size_t count)
{
	return from.data ? load(from.data + start, count) : from.single;
}

#define PUT_REALS(result) store((Real *) out + i, result, n)
#define PUT_BOOLS(result) store_bools((uint8_t *) out + i, (Mask) (result), n)

#define DEFINE_UNARY(name, put, result)                                                            \
	static void map_##name(void *out, const TgMapInputs *in, size_t count)                         \
	{                                                                                              \
		const Real *from = in->data[0];                                                            \
		__attribute__((unused)) Real alpha = in->alpha, beta = in->beta;                           \
                                                                                                   \
		EACH_VECTOR(count, {                                                                       \
			Reals x = load(from + i, n);                                                           \
                                                                                                   \
			put(result);                                                                           \
		});                                                                                        \
	}

#define DEFINE_BINARY(name, put, result)                                                           \
	static void map_##name(void *out, const TgMapInputs *in, size_t count)                         \
	{                                                                                              \
		Source first = source(in, 0), second = source(in, 1);                                      \
                                                                                                   \
		EACH_VECTOR(count, {                                                                       \
			Reals x = fetch(first, i, n), y = fetch(second, i, n);                                 \
                                                                                                   \
			put(result);                                                                           \
		});                                                                                        \
	}

/* clang-format off */
#define UNARY_MAPS(X) \
	X(ABS, PUT_REALS, magnitude(x)) \
	X(NEG, PUT_REALS, -x) \
	X(SIGN, PUT_REALS, sign(x)) \
	X(FLOOR, PUT_REALS, each_floor(x)) \
	X(CEIL, PUT_REALS, each_ceil(x)) \
	X(ROUND, PUT_REALS, each_rint(x)) \
	X(SQUARE, PUT_REALS, x * x) \
	X(CUBE, PUT_REALS, x * x * x) \
	X(SQRT, PUT_REALS, each_sqrt(x)) \
	X(RSQRT, PUT_REALS, 1 / each_sqrt(x)) \
	X(RECIPROCAL, PUT_REALS, 1 / x) \
	X(EXP, PUT_REALS, each_exp(x)) \
	X(EXPM1, PUT_REALS, each_expm1(x)) \
	X(LOG, PUT_REALS, each_log(x)) \
	X(LOG2, PUT_REALS, each_log2(x)) \
	X(LOG10, PUT_REALS, each_log10(x)) \
	X(LOG1P, PUT_REALS, each_log1p(x)) \
	X(ERF, PUT_REALS, each_erf(x)) \
	X(SIN, PUT_REALS, each_sin(x)) \
	X(COS, PUT_REALS, each_cos(x)) \
	X(TAN, PUT_REALS, each_tan(x)) \
	X(ASIN, PUT_REALS, each_asin(x)) \
	X(ACOS, PUT_REALS, each_acos(x)) \
	X(ATAN, PUT_REALS, each_atan(x)) \
	X(SINH, PUT_REALS, each_sinh(x)) \
	X(COSH, PUT_REALS, each_cosh(x)) \
	X(TANH, PUT_REALS, each_tanh(x)) \
	X(ASINH, PUT_REALS, each_asinh(x)) \
	X(ACOSH, PUT_REALS, each_acosh(x)) \
	X(ATANH, PUT_REALS, each_atanh(x)) \
	X(RELU, PUT_REALS, at_least(x, splat(0))) \
	X(LEAKY_RELU, PUT_REALS, if_positive(x, alpha * x)) \
	X(THRESHOLDED_RELU, PUT_REALS, PICK(x <= alpha, splat(0), x)) \
	X(SELU, PUT_REALS, beta * if_positive(x, alpha * each_expm1(at_most(x, splat(0))))) \
	X(CELU, PUT_REALS, if_positive(x, alpha * each_expm1(at_most(x, splat(0)) / alpha))) \
	X(GELU, PUT_REALS, gelu(x)) \
	X(GELU_TANH, PUT_REALS, gelu_tanh(x)) \
	X(SIGMOID, PUT_REALS, sigmoid(x)) \
	X(HARD_SIGMOID, PUT_REALS, clamp_unit(alpha * x + beta)) \
	X(SWISH, PUT_REALS, gated(x, sigmoid(alpha * x))) \
	X(HARD_SWISH, PUT_REALS, gated(x, clamp_unit(x * (Real) (1.0 / 6) + (Real) 0.5))) \
	X(SOFTPLUS, PUT_REALS, softplus(x)) \
	X(SOFTSIGN, PUT_REALS, softsign(x)) \
	X(MISH, PUT_REALS, gated(x, each_tanh(softplus(x)))) \
	X(SHRINK, PUT_REALS, PICK(x < -alpha, x + beta, PICK(x <= alpha, splat(0), x - beta))) \
	X(IS_NAN, PUT_BOOLS, x != x) \
	X(IS_INF, PUT_BOOLS, (x == (Real) (alpha != 0 ? -INFINITY : NAN)) | \
						 (x == (Real) (beta != 0 ? INFINITY : NAN)))

#define BINARY_MAPS(X) \
	X(ADD, PUT_REALS, x + y) \
	X(SUB, PUT_REALS, x - y) \
	X(MUL, PUT_REALS, x * y) \
	X(DIV, PUT_REALS, x / y) \
	X(MOD, PUT_REALS, modulo(x, y)) \
	X(FMOD, PUT_REALS, each_fmod(x, y)) \
	X(MIN, PUT_REALS, minimum(x, y)) \
	X(MAX, PUT_REALS, maximum(x, y)) \
	X(PRELU, PUT_REALS, PICK(x < 0, x * y, x)) \
	X(EQUAL, PUT_BOOLS, x == y) \
	X(LESS, PUT_BOOLS, x < y) \
	X(LESS_OR_EQUAL, PUT_BOOLS, x <= y) \
	X(GREATER, PUT_BOOLS, x > y) \
	X(GREATER_OR_EQUAL, PUT_BOOLS, x >= y)

UNARY_MAPS(DEFINE_UNARY)
BINARY_MAPS(DEFINE_BINARY)
/* clang-format on */

#ifdef HAVE_POWER_STEPS
#define POWER_BLOCK 512

TG_INLINE void
prefetch(Source from, size_t start)
{
	if (from.data != NULL)
		__builtin_prefetch((const void *) ((uintptr_t) from.data + start * sizeof(Real)));
}

/*
 * In two passes over a block: in one, the chain of operations is too long to overlap with the next.
 */
static void
map_POW(void *out, const TgMapInputs *in, size_t count)
{
	Source x = source(in, 0), y = source(in, 1);
	Exponent exponents[POWER_BLOCK / LANES];

	for (size_t first = 0; first < count; first += POWER_BLOCK)
	{
		size_t size = count - first < POWER_BLOCK ? count - first : POWER_BLOCK;

		EACH_VECTOR(size, exponents[i / LANES] =
							  power_exponent(fetch(x, first + i, n), fetch(y, first + i, n)));
		EACH_VECTOR(size, {
			Reals result = power_of_e(exponents[i / LANES]);
			Mask odd = ~(Mask) (magnitude(exponents[i / LANES].high) < MAX_EXPONENT);

			prefetch(x, first + i + POWER_BLOCK);
			prefetch(y, first + i + POWER_BLOCK);
			if (tg_any_lane((TgInts) odd))
				result =
					PICK(odd, each_pow(fetch(x, first + i, n), fetch(y, first + i, n)), result);
			store((Real *) out + first + i, result, n);
		});
	}
}
#else
DEFINE_BINARY(POW, PUT_REALS, each_pow(x, y))
#endif

static void
map_CLIP(void *out, const TgMapInputs *in, size_t count)
{
	Source x = source(in, 0), low = source(in, 1), high = source(in, 2);

	EACH_VECTOR(count,
				PUT_REALS(minimum(maximum(fetch(x, i, n), fetch(low, i, n)), fetch(high, i, n))));
}

static void
map_WHERE(void *out, const TgMapInputs *in, size_t count)
{
	const uint8_t *condition = in->data[0];
	bool single = in->single[0];
	Mask all = (Mask){0} - (RealBits) *condition;
	Source x = source(in, 1), y = source(in, 2);

	EACH_VECTOR(count, {
		Mask mask = single ? all : load_bools(condition + i, n);

		PUT_REALS(PICK(mask, fetch(x, i, n), fetch(y, i, n)));
	});
}

#define ENTRY(name, ...) [TG_MAP_##name] = map_##name,

const TgMapKernels FAMILY = {
	{UNARY_MAPS(ENTRY) BINARY_MAPS(ENTRY) ENTRY(POW, ) ENTRY(CLIP, ) ENTRY(WHERE, )}};
