/*
 * power_real.h
 *	  x to the power y, as e^(y log x) with the exponent the sum of a high and a low number.
 *
 * That takes a true fused multiply-add. The library, which is slower, does the rest: other
 * processors, and the lanes whose exponent is not below MAX_EXPONENT.
 */
#ifndef TG_KERNELS_SIMD_POWER_REAL_H
#define TG_KERNELS_SIMD_POWER_REAL_H

#include <float.h>

#include "kernels/simd/real.h"

#ifdef VECTOR_ABI
extern Reals each_pow(Reals x, Reals y) __asm__(VECTOR_ABI "vv_pow" BY_PRECISION("f", ""));
#else
TG_INLINE Reals
each_pow(Reals x, Reals y)
{
	for (size_t lane = 0; lane < LANES; lane++)
		x[lane] = SCALAR(pow)(x[lane], y[lane]);
	return x;
}
#endif

#define MAX_EXPONENT 80

typedef struct Exponent
{
	Reals high;
	Reals low;
} Exponent;

#if TG_REAL_BITS == 32 && (defined(__FMA__) || defined(__aarch64__))
#define HAVE_POWER_STEPS
#define LN2_HIGH TG_LN2_HIGH
#define LN2_LOW TG_LN2_LOW
#define fused tg_fma

/* Finds n and returns f, as tg_log_split does. */
TG_INLINE Reals
log_split(Reals x, Reals *n)
{
	TgInts whole;
	Reals f = tg_log_split(x, &whole);

	*n = __builtin_convertvector(whole, Reals);
	return f;
}

/* (2 atanh(s) - 2 s) / s^3, of the square of s. */
TG_INLINE Reals
atanh_series(Reals square)
{
	return TG_POLYNOMIAL(square, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
}

TG_INLINE Reals
power_of_e(Exponent exponent)
{
	Reals twos, p = tg_exp_split(exponent.high, &twos);

	return tg_scale(fused(exponent.low, p + 1, p) + 1, twos);
}
#elif TG_REAL_BITS == 64 && defined(__FMA__) && defined(INTRINSIC)
#define HAVE_POWER_STEPS
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define fused INTRINSIC(fmadd)

typedef uint64_t Bits __attribute__((vector_size(TG_VECTOR_BYTES)));

/* Highest power first. */
TG_INLINE Reals
polynomial(Reals x, const double *coefficients, int count)
{
	Reals sum = splat(coefficients[0]);

#pragma GCC unroll 16
	for (int i = 1; i < count; i++)
		sum = fused(sum, x, splat(coefficients[i]));
	return sum;
}

TG_INLINE Reals
log_split(Reals x, Reals *n)
{
	const uint64_t root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
	Bits bits = (Bits) x + (one - root_half);

	*n = (Reals) (bits >> 52 | (Bits) splat(0x1p52)) - (0x1p52 + 1023);
	return (Reals) ((bits & 0xfffffffffffff) + root_half) - 1;
}

TG_INLINE Reals
atanh_series(Reals square)
{
	static const double terms[] = {2.0 / 23, 2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13,
								   2.0 / 11, 2.0 / 9,  2.0 / 7,	 2.0 / 5,  2.0 / 3};

	return polynomial(square, terms, sizeof(terms) / sizeof(double));
}

TG_INLINE Reals
power_of_e(Exponent exponent)
{
	/* Taylor's series of (e^r - 1 - r) / r^2. */
	static const double terms[] = {1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
								   1.0 / 362880,	 1.0 / 40320,	  1.0 / 5040,	  1.0 / 720,
								   1.0 / 120,		 1.0 / 24,		  1.0 / 6,		  1.0 / 2};

	/* This leaves the number of twos in the low bits. */
	Reals rounded = fused(exponent.high, splat(M_LOG2E), splat(0x1.8p52));
	Reals twos = rounded - 0x1.8p52;
	Reals r =
		fused(twos, splat(-LN2_HIGH), exponent.high) + fused(twos, splat(-LN2_LOW), exponent.low);
	Reals p = fused(polynomial(r, terms, sizeof(terms) / sizeof(double)), r * r, r);

	return (Reals) ((Bits) (p + 1) + ((Bits) rounded << 52));
}
#endif

#ifdef HAVE_POWER_STEPS
/* y log x. Its high part is infinite unless x is a positive normal number. */
TG_INLINE Exponent
power_exponent(Reals x, Reals y)
{
	Reals n, f = log_split(x, &n);

	/* log(1 + f) = 2 atanh(s), whose series needs the extra digits for its first term alone. */
	Reals inverse = 1 / (f + 2), s = f * inverse, square = s * s;
	Reals s_low = fused(-s, f, f - 2 * s) * inverse;
	Reals head = n * LN2_HIGH + 2 * s;
	Reals tail = (n * LN2_HIGH - head + 2 * s) +
				 fused(s * square, atanh_series(square), n * LN2_LOW + 2 * s_low);
	Reals logarithm = head + tail;
	Reals high = y * logarithm;

	return (Exponent){
		PICK((x >= BY_PRECISION(FLT_MIN, DBL_MIN)) & (x < INFINITY), high, splat(INFINITY)),
		fused(y, head - logarithm + tail, fused(y, logarithm, -high))};
}
#endif

#endif /* TG_KERNELS_SIMD_POWER_REAL_H */
