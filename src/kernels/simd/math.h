/*
 * math.h
 *	  Elementary functions on vectors of floats.
 *
 * Each lane is computed by itself. NaN is passed on, infinities give the function's limit, and the
 * error is within 4 ulp unless said otherwise. The polynomials are minimax fits over the ranges
 * that their comments give, highest power first.
 */
#ifndef TG_KERNELS_SIMD_MATH_H
#define TG_KERNELS_SIMD_MATH_H

#include <stdbool.h>

#include "kernels/simd/simd.h"

/* The first part has few bits, so that its product with an exponent is exact. */
#define TG_LN2_HIGH 0.693145751953125f
#define TG_LN2_LOW 1.42860677e-06f

/* Adding this leaves a small number's nearest integer in the low bits of the sum. */
#define TG_ROUNDER 0x1.8p23f

#define TG_POLYNOMIAL(x, ...)                                                                      \
	tg_polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

TG_INLINE TgFloats
tg_polynomial(TgFloats x, const float *coefficients, int count)
{
	TgFloats sum = tg_splat(coefficients[0]);

#pragma GCC unroll 16
	for (int i = 1; i < count; i++)
		sum = tg_fma(sum, x, tg_splat(coefficients[i]));
	return sum;
}

/* These two keep a NaN in x. */
TG_INLINE TgFloats
tg_at_least(TgFloats x, TgFloats low)
{
#if TG_VECTOR_BYTES == 64
	return _mm512_max_ps(low, x);
#elif TG_VECTOR_BYTES == 32
	return _mm256_max_ps(low, x);
#else
	return tg_select(low > x, low, x);
#endif
}

TG_INLINE TgFloats
tg_at_most(TgFloats x, TgFloats high)
{
#if TG_VECTOR_BYTES == 64
	return _mm512_min_ps(high, x);
#elif TG_VECTOR_BYTES == 32
	return _mm256_min_ps(high, x);
#else
	return tg_select(high < x, high, x);
#endif
}

TG_INLINE TgFloats
tg_abs(TgFloats x)
{
	return (TgFloats) ((TgInts) x & INT32_MAX);
}

TG_INLINE TgFloats
tg_copysign(TgFloats magnitude, TgFloats sign)
{
	return (TgFloats) (((TgInts) magnitude & INT32_MAX) | ((TgInts) sign & INT32_MIN));
}

TG_INLINE TgFloats
tg_relu(TgFloats x)
{
	return tg_at_least(x, tg_splat(0));
}

typedef uint32_t TgFloatBits __attribute__((vector_size(TG_VECTOR_BYTES)));

/* x * 2^n, for whole n from -126 to 127. For 128 it may overflow though x is below 1. */
TG_INLINE TgFloats
tg_scale(TgFloats x, TgFloats n)
{
#if TG_VECTOR_BYTES == 64
	return _mm512_scalef_ps(x, n);
#else
	return x * (TgFloats) ((TgFloatBits) (n + (TG_ROUNDER + 127)) << 23);
#endif
}

/* The same for n from -252 to 254. */
TG_INLINE TgFloats
tg_ldexp(TgFloats x, TgFloats n)
{
#if TG_VECTOR_BYTES == 64
	return tg_scale(x, n);
#else
	/* In two steps, because 2^n itself may not be a normal float. */
	TgFloatBits both = (TgFloatBits) (n + (TG_ROUNDER + 254)) & 511;
	TgFloatBits first = both >> 1;

	return x * (TgFloats) (first << 23) * (TgFloats) ((both - first) << 23);
#endif
}

/* Finds n and returns p, such that e^x = 2^n (1 + p). */
TG_INLINE TgFloats
tg_exp_split(TgFloats x, TgFloats *n)
{
	TgFloats r;

	*n = tg_fma(x, tg_splat(1.44269504f), tg_splat(TG_ROUNDER)) - TG_ROUNDER;
	r = tg_fma(*n, tg_splat(-TG_LN2_LOW), tg_fma(*n, tg_splat(-TG_LN2_HIGH), x));

	/* (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2 */
	return tg_fma(
		TG_POLYNOMIAL(r, 0.0013937914f, 0.00836654287f, 0.0416664332f, 0.166665435f, 0.5f), r * r,
		r);
}

TG_INLINE TgFloats
tg_exp(TgFloats x)
{
	TgFloats n;
	TgFloats p = tg_exp_split(tg_at_most(tg_at_least(x, tg_splat(-105)), tg_splat(89)), &n);

	return tg_ldexp(p + 1, n);
}

/* Whether a comparison holds in any lane. */
TG_INLINE bool
tg_any_lane(TgInts mask)
{
#if TG_VECTOR_BYTES == 64
	return _mm512_movepi32_mask((__m512i) mask) != 0;
#elif TG_VECTOR_BYTES == 32
	return _mm256_movemask_ps((TgFloats) mask) != 0;
#else
	return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

/*
 * Finds n and returns f, such that a positive normal x is 2^n (1 + f), with 1 + f between the
 * square roots of a half and of two.
 */
TG_INLINE TgFloats
tg_log_split(TgFloats x, TgInts *n)
{
	const int32_t root_half = 0x3f3504f3;
	TgInts bits = ((TgInts) x & INT32_MAX) - root_half;

	*n = bits >> 23;
	return (TgFloats) ((bits & 0x7fffff) + root_half) - 1;
}

/* The logarithm of x / 2^shift, for a positive normal x. */
TG_INLINE TgFloats
tg_log_normal(TgFloats x, TgInts shift)
{
	TgInts twos;
	TgFloats f = tg_log_split(x, &twos);
	TgFloats n = __builtin_convertvector(twos - shift, TgFloats);

	/* (log(1 + f) - f) / f^2 */
	TgFloats p =
		TG_POLYNOMIAL(f, -0.0777220502f, 0.129694805f, -0.13216278f, 0.141710564f, -0.166107476f,
					  0.200024575f, -0.250015467f, 0.333333224f, -0.499999881f);

	return tg_fma(n, tg_splat(TG_LN2_HIGH), tg_fma(p, f * f, n * TG_LN2_LOW) + f);
}

TG_INLINE TgFloats
tg_log(TgFloats x)
{
	TgInts small = x < 0x1p-126f;
	TgFloats y;

	if (!tg_any_lane(small | ~(x < __builtin_inff())))
		return tg_log_normal(x, (TgInts){0});
	y = tg_log_normal(tg_select(small, x * 0x1p23f, x), small & 23);
	y = tg_select(x < __builtin_inff(), y, x);
	y = tg_select(x == 0, tg_splat(-__builtin_inff()), y);
	return tg_select(x < 0, tg_splat(__builtin_nanf("")), y);
}

/* Keeps its relative accuracy for negative x, down to the smallest normal float. */
TG_INLINE TgFloats
tg_sigmoid(TgFloats x)
{
	TgFloats n;
	TgFloats p = tg_exp_split(tg_at_most(tg_at_least(-x, tg_splat(-80)), tg_splat(89)), &n);

	return 1 / (1 + tg_scale(p + 1, n));
}

TG_INLINE TgFloats
tg_tanh(TgFloats x)
{
	TgFloats n;
	TgFloats p = tg_exp_split(tg_at_most(2 * tg_abs(x), tg_splat(20)), &n);
	TgFloats scale = tg_scale(tg_splat(1), n);
	TgFloats expm1 = tg_fma(scale, p, scale - 1);

	return tg_copysign(expm1 / (expm1 + 2), x);
}

TG_INLINE TgFloats
tg_erf(TgFloats x)
{
	TgFloats t = tg_at_most(tg_abs(x), tg_splat(4));

	/* erf(t) / t - 1 for t <= 1, and log(erfc(t)) for 1 <= t <= 4 */
	TgFloats near = TG_POLYNOMIAL(t * t, 7.92036808e-05f, -0.000803076138f, 0.00519073382f,
								  -0.026855126f, 0.112836182f, -0.376126289f, 0.128379166f);
	TgFloats far = TG_POLYNOMIAL(t - 1, 0.000129308653f, -0.00159275159f, 0.00956048537f,
								 -0.0413043536f, -0.843166173f, -2.63896298f, -1.84960556f);
	TgFloats n;
	TgFloats p = tg_exp_split(far, &n);

	return tg_copysign(tg_select(t < 1, tg_fma(near, t, t), 1 - tg_scale(p + 1, n)), x);
}

/* x times the normal distribution function. For negative x the error is absolute, below 1e-7. */
TG_INLINE TgFloats
tg_gelu(TgFloats x)
{
	TgFloats t = tg_abs(x);

	/* The logarithm of the normal distribution's tail, for t <= 6.5. */
	TgFloats log_tail = TG_POLYNOMIAL(t, 1.0771258e-07f, -2.68854342e-06f, 2.63996408e-05f,
									  -0.000109497196f, -0.000160580123f, 0.00499587227f,
									  -0.0364629216f, -0.318272561f, -0.797888637f, -0.693147123f);
	TgFloats n;
	TgFloats p = tg_exp_split(log_tail, &n);

	return tg_relu(x) - tg_select(t < 6.5f, tg_scale(tg_fma(p, t, t), n), tg_splat(0));
}

/* The approximation by tanh, through 1 + tanh(u) = 2 sigmoid(2u). Its error is as above. */
TG_INLINE TgFloats
tg_gelu_tanh(TgFloats x)
{
	TgFloats bounded = tg_at_least(x, tg_splat(-20));

	return bounded /
		   (1 + tg_exp(bounded * TG_POLYNOMIAL(bounded * bounded, -0.0713548163f, -1.59576912f)));
}

#endif /* TG_KERNELS_SIMD_MATH_H */
