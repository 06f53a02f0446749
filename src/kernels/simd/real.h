/*
 * real.h
 *	  Vectors of one precision, for kernels that are written once for float32 and float64.
 *
 * The including file defines TG_REAL_BITS as 32 or 64 first.
 */
#ifndef TG_KERNELS_SIMD_REAL_H
#define TG_KERNELS_SIMD_REAL_H

#include <math.h>

#include "kernels/simd/math.h"

#if TG_REAL_BITS == 32
typedef float Real;
typedef int32_t RealBits;
#define BY_PRECISION(for_float, for_double) for_float
#else
typedef double Real;
typedef int64_t RealBits;
#define BY_PRECISION(for_float, for_double) for_double
#endif

typedef Real Reals __attribute__((vector_size(TG_VECTOR_BYTES)));
typedef RealBits Mask __attribute__((vector_size(TG_VECTOR_BYTES)));

#define LANES (TG_VECTOR_BYTES / sizeof(Real))
#define SIGN_BIT BY_PRECISION(INT32_MIN, INT64_MIN)

/* The C library's function, and the x86 intrinsic, of a name. */
#define SCALAR(name) BY_PRECISION(name##f, name)
#if TG_VECTOR_BYTES == 64
#define INTRINSIC(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#elif TG_VECTOR_BYTES == 32
#define INTRINSIC(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#endif

TG_INLINE Reals
splat(Real value)
{
	return value - (Reals){0};
}

/* Reads count <= LANES elements; the other lanes are 0. */
TG_INLINE Reals
load(const Real *from, size_t count)
{
	if (__builtin_constant_p(count) && count == LANES)
		return (Reals) tg_load((const float *) from);
	return (Reals) tg_load_part((const float *) from, count * (TG_REAL_BITS / 32));
}

TG_INLINE void
store(Real *to, Reals vector, size_t count)
{
	if (__builtin_constant_p(count) && count == LANES)
		tg_store((float *) to, (TgFloats) vector);
	else
		tg_store_part((float *) to, (TgFloats) vector, count * (TG_REAL_BITS / 32));
}

/* Runs a statement for each vector's worth of count elements: n of them, from i on. */
#define EACH_VECTOR(count, ...)                                                                    \
	do                                                                                             \
	{                                                                                              \
		size_t i = 0;                                                                              \
                                                                                                   \
		for (const size_t n = LANES; i + n <= (count); i += n)                                     \
			__VA_ARGS__;                                                                           \
		if (i < (count))                                                                           \
		{                                                                                          \
			const size_t n = (count) -i;                                                           \
                                                                                                   \
			__VA_ARGS__;                                                                           \
		}                                                                                          \
	} while (0)

/* Picks by the result of a comparison, whose type compilers do not agree on. */
#define PICK(comparison, if_true, if_false)                                                        \
	((Reals) (((Mask) (comparison) & (Mask) (if_true)) |                                           \
			  (~(Mask) (comparison) & (Mask) (if_false))))

TG_INLINE Reals
magnitude(Reals x)
{
	return (Reals) ((Mask) x & ~SIGN_BIT);
}

/* These two keep x where either is NaN. */
TG_INLINE Reals
at_least(Reals x, Reals low)
{
#ifdef INTRINSIC
	return INTRINSIC(max)(low, x);
#else
	return PICK(low > x, low, x);
#endif
}

TG_INLINE Reals
at_most(Reals x, Reals high)
{
#ifdef INTRINSIC
	return INTRINSIC(min)(high, x);
#else
	return PICK(high < x, high, x);
#endif
}

/* These two give NaN where either is. */
TG_INLINE Reals
maximum(Reals a, Reals b)
{
	return PICK(b != b, b, at_least(a, b));
}

TG_INLINE Reals
minimum(Reals a, Reals b)
{
	return PICK(b != b, b, at_most(a, b));
}

/* Defines each_NAME, which applies a function of the C library lane by lane. */
#define DEFINE_BY_LANE(name)                                                                       \
	TG_INLINE Reals each_##name(Reals x)                                                           \
	{                                                                                              \
		for (size_t lane = 0; lane < LANES; lane++)                                                \
			x[lane] = SCALAR(name)(x[lane]);                                                       \
		return x;                                                                                  \
	}

/*
 * The same through glibc's vector library where it is complete; -lm brings it in. The symbols
 * follow the x86-64 vector function ABI: instruction set, lanes, one "v" for each argument.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 235
#if TG_VECTOR_BYTES == 64
#define VECTOR_ABI BY_PRECISION("_ZGVeN16", "_ZGVeN8")
#elif TG_VECTOR_BYTES == 32
#define VECTOR_ABI BY_PRECISION("_ZGVdN8", "_ZGVdN4")
#else
#define VECTOR_ABI BY_PRECISION("_ZGVbN4", "_ZGVbN2")
#endif
#define DEFINE_BY_VECTOR(name)                                                                     \
	extern Reals each_##name(Reals x) __asm__(VECTOR_ABI "v_" #name BY_PRECISION("f", ""));
#else
#define DEFINE_BY_VECTOR DEFINE_BY_LANE
#endif

#if TG_REAL_BITS == 32
#define each_exp tg_exp
#define each_log tg_log
#else
DEFINE_BY_VECTOR(exp)
DEFINE_BY_VECTOR(log)
#endif

#endif /* TG_KERNELS_SIMD_REAL_H */
