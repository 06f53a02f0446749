/*
 * simd.h
 *	  Vectors as wide as the instruction set that this file is being compiled for.
 *
 * A tail is loaded into a whole vector and goes through the same arithmetic as the body, so an
 * element's bits never depend on where in a batch it lies.
 */
#ifndef TG_KERNELS_SIMD_H
#define TG_KERNELS_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define TG_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define TG_VECTOR_BYTES 32
#else
#define TG_VECTOR_BYTES 16
#endif

#if defined(__x86_64__) && TG_VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define TG_SIMD_PASTE(name, isa) name##_##isa
#define TG_SIMD_EXPAND(name, isa) TG_SIMD_PASTE(name, isa)
#define TG_SIMD_NAME(name) TG_SIMD_EXPAND(name, TG_SIMD_ISA)

#define TG_INLINE static inline __attribute__((always_inline))

/* The number of floats in a vector. */
#define TG_LANES (TG_VECTOR_BYTES / 4)

typedef float TgFloats __attribute__((vector_size(TG_VECTOR_BYTES)));
typedef int32_t TgInts __attribute__((vector_size(TG_VECTOR_BYTES)));

TG_INLINE TgFloats
tg_splat(float value)
{
	return value - (TgFloats){0};
}

TG_INLINE TgFloats
tg_load(const float *from)
{
	TgFloats vector;

	memcpy(&vector, from, sizeof(vector));
	return vector;
}

TG_INLINE void
tg_store(float *to, TgFloats vector)
{
	memcpy(to, &vector, sizeof(vector));
}

#if TG_VECTOR_BYTES == 32
TG_INLINE __m256i
tg_first_lanes(size_t count)
{
	return (__m256i) ((TgInts){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t) count);
}
#endif

/* Reads count <= TG_LANES floats; the other lanes are 0. */
TG_INLINE TgFloats
tg_load_part(const float *from, size_t count)
{
#if TG_VECTOR_BYTES == 64
	return _mm512_maskz_loadu_ps((__mmask16) ((1U << count) - 1), from);
#elif TG_VECTOR_BYTES == 32
	return _mm256_maskload_ps(from, tg_first_lanes(count));
#else
	TgFloats vector = {0};

	for (size_t i = 0; i < count; i++)
		vector[i] = from[i];
	return vector;
#endif
}

TG_INLINE void
tg_store_part(float *to, TgFloats vector, size_t count)
{
#if TG_VECTOR_BYTES == 64
	_mm512_mask_storeu_ps(to, (__mmask16) ((1U << count) - 1), vector);
#elif TG_VECTOR_BYTES == 32
	_mm256_maskstore_ps(to, tg_first_lanes(count), vector);
#else
	for (size_t i = 0; i < count; i++)
		to[i] = vector[i];
#endif
}

/* a * b + c, rounded once where the set can. */
TG_INLINE TgFloats
tg_fma(TgFloats a, TgFloats b, TgFloats c)
{
#if TG_VECTOR_BYTES == 64
	return _mm512_fmadd_ps(a, b, c);
#elif TG_VECTOR_BYTES == 32
	return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
	return vfmaq_f32(c, a, b);
#else
	return a * b + c;
#endif
}

/* Picks by the result of a vector comparison. */
TG_INLINE TgFloats
tg_select(TgInts mask, TgFloats if_set, TgFloats if_clear)
{
	return (TgFloats) ((mask & (TgInts) if_set) | (~mask & (TgInts) if_clear));
}

#endif /* TG_KERNELS_SIMD_H */
