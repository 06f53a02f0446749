/*
 * lanes.h
 *	  Moving floats between lanes, and the last step of a fused kernel.
 */
#ifndef TG_KERNELS_LANES_H
#define TG_KERNELS_LANES_H

#include "kernels/product.h"
#include "kernels/simd/math.h"

/*
 * For a loop whose count is a constant once its function is inlined. Given a factor, Clang would
 * unroll it before that, and then leave in memory the arrays that are meant to be registers.
 */
#ifdef __clang__
#define TG_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define TG_UNROLLED _Pragma("GCC unroll 16")
#endif

#define TG_IS_NAN(vector) ((vector) != (vector))

TG_INLINE int64_t
tg_least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

TG_INLINE int64_t
tg_whole_vectors(int64_t count)
{
	return (count + TG_LANES - 1) / TG_LANES * TG_LANES;
}

/* These two take any positive count, and stop at a vector's end. */
TG_INLINE TgFloats
tg_load_upto(const float *from, int64_t count)
{
	return count >= TG_LANES ? tg_load(from) : tg_load_part(from, count);
}

TG_INLINE void
tg_store_upto(float *to, TgFloats vector, int64_t count)
{
	if (count >= TG_LANES)
		tg_store(to, vector);
	else
		tg_store_part(to, vector, count);
}

/* a0 b0 a1 b1 ..., which fills two vectors. */
TG_INLINE void
tg_zip(TgFloats a, TgFloats b, TgFloats *first, TgFloats *second)
{
#if TG_VECTOR_BYTES == 64
	TgInts order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};

	*first = _mm512_permutex2var_ps(a, (__m512i) order, b);
	*second = _mm512_permutex2var_ps(a, (__m512i) (order + 8), b);
#elif TG_VECTOR_BYTES == 32
	TgFloats low = _mm256_unpacklo_ps(a, b);
	TgFloats high = _mm256_unpackhi_ps(a, b);

	*first = _mm256_permute2f128_ps(low, high, 0x20);
	*second = _mm256_permute2f128_ps(low, high, 0x31);
#else
	*first = (TgFloats){a[0], b[0], a[1], b[1]};
	*second = (TgFloats){a[2], b[2], a[3], b[3]};
#endif
}

TG_INLINE void
tg_transpose_square(TgFloats square[TG_LANES])
{
	TG_UNROLLED
	for (int round = 0; round < __builtin_ctz(TG_LANES); round++)
	{
		TgFloats zipped[TG_LANES];

		TG_UNROLLED
		for (int i = 0; i < TG_LANES / 2; i++)
			tg_zip(square[i], square[i + TG_LANES / 2], &zipped[2 * i], &zipped[2 * i + 1]);
		TG_UNROLLED
		for (int i = 0; i < TG_LANES; i++)
			square[i] = zipped[i];
	}
}

TG_INLINE TgFloats
tg_zip_add(TgFloats a, TgFloats b)
{
	TgFloats first;
	TgFloats second;

	tg_zip(a, b, &first, &second);
	return first + second;
}

/* Lane i < 4 of the result is the sum of the lanes of four[i], each added up in the same order. */
TG_INLINE TgFloats
tg_sum_four(const TgFloats four[4])
{
	TgFloats sums = tg_zip_add(tg_zip_add(four[0], four[2]), tg_zip_add(four[1], four[3]));

#if TG_VECTOR_BYTES == 64
	sums += _mm512_shuffle_f32x4(sums, sums, 0x4E);
	sums += _mm512_shuffle_f32x4(sums, sums, 0xB1);
#elif TG_VECTOR_BYTES == 32
	sums += _mm256_permute2f128_ps(sums, sums, 1);
#endif
	return sums;
}

TG_INLINE TgFloats
tg_apply_clamp(TgFloats x, TgClamp clamp)
{
	return clamp.active ? tg_at_most(tg_at_least(x, tg_splat(clamp.low)), tg_splat(clamp.high)) : x;
}

#endif /* TG_KERNELS_LANES_H */
