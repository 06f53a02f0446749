/*
 * reduce.c
 *	  Reductions of integers and bool, running totals, and the choice of a kernel.
 */
#include "kernels/reduce.h"

#define HIGHEST(T) ((T) (UINT64_MAX >> (64 - 8 * sizeof(T) + ((T) ~0 < 1))))
#define LOWEST(T) ((T) ~HIGHEST(T))

#define DEFINE_REDUCE(name, T, identity, combined)                                                 \
	static void name(void *out, const void *in, size_t outer, size_t length, size_t inner)         \
	{                                                                                              \
		const T *from = in;                                                                        \
                                                                                                   \
		for (T *to = out; outer > 0; outer--, to += inner)                                         \
		{                                                                                          \
			for (size_t column = 0; column < inner; column++)                                      \
				to[column] = (identity);                                                           \
			for (size_t i = 0; i < length; i++)                                                    \
				for (size_t column = 0; column < inner; column++)                                  \
				{                                                                                  \
					T a = to[column], x = *from++;                                                 \
                                                                                                   \
					to[column] = (combined);                                                       \
				}                                                                                  \
		}                                                                                          \
	}

#define DEFINE_PLACE(name, T, beats)                                                               \
	static void name(void *out, const void *in, size_t outer, size_t length, size_t inner)         \
	{                                                                                              \
		for (size_t slice = 0; slice < outer; slice++)                                             \
			for (size_t column = 0; column < inner; column++)                                      \
			{                                                                                      \
				const T *from = (const T *) in + slice * length * inner + column;                  \
				size_t best = 0;                                                                   \
                                                                                                   \
				for (size_t i = 1; i < length; i++)                                                \
					best = from[i * inner] beats from[best * inner] ? i : best;                    \
				((int64_t *) out)[slice * inner + column] = (int64_t) best;                        \
			}                                                                                      \
	}

/* clang-format off */
#define DEFINE_ALL(dtype, T, name) \
	DEFINE_REDUCE(sum_##name, T, 0, (uint64_t) a + (uint64_t) x) \
	DEFINE_REDUCE(product_##name, T, 1, (uint64_t) a * (uint64_t) x) \
	DEFINE_REDUCE(min_##name, T, HIGHEST(T), x < a ? x : a) \
	DEFINE_REDUCE(max_##name, T, LOWEST(T), x > a ? x : a) \
	DEFINE_PLACE(first_min_##name, T, <) \
	DEFINE_PLACE(first_max_##name, T, >) \
	DEFINE_PLACE(last_min_##name, T, <=) \
	DEFINE_PLACE(last_max_##name, T, >=)

TG_INTEGER_DTYPES(DEFINE_ALL)
DEFINE_REDUCE(min_bool, uint8_t, 1, a & x)

#define PLACE_ENTRIES(name) \
	[TG_REDUCE_FIRST_MIN] = first_min_##name, [TG_REDUCE_FIRST_MAX] = first_max_##name, \
	[TG_REDUCE_LAST_MIN] = last_min_##name, [TG_REDUCE_LAST_MAX] = last_max_##name
#define ENTRIES(dtype, T, name) \
	[dtype] = {{[TG_REDUCE_SUM] = sum_##name, [TG_REDUCE_PRODUCT] = product_##name, \
				[TG_REDUCE_MIN] = min_##name, [TG_REDUCE_MAX] = max_##name, PLACE_ENTRIES(name)}},

static const TgReduceKernels kernels[TG_DTYPE_LIMIT] = {
	TG_INTEGER_DTYPES(ENTRIES)
	[TG_BOOL] = {{[TG_REDUCE_MIN] = min_bool, [TG_REDUCE_MAX] = max_uint8, PLACE_ENTRIES(uint8)}},
};
/* clang-format on */

TgReduceFn
tg_reduce_kernel(TgReduction reduction, TgDtype dtype, TgIsa isa)
{
	if (dtype == TG_FLOAT32)
		return tg_reduce_float32_kernels(isa)->reduce[reduction];
	if (dtype == TG_FLOAT64)
		return tg_reduce_float64_kernels(isa)->reduce[reduction];
	return kernels[dtype].reduce[reduction];
}

#define DEFINE_CUMULATE(name, T, Wide, identity, operator)                                         \
	static void name(void *out, const void *in, size_t length, ptrdiff_t step, bool exclusive,     \
					 bool resumes)                                                                 \
	{                                                                                              \
		T before = resumes ? ((T *) out)[-step] : (identity);                                      \
                                                                                                   \
		if (resumes && exclusive)                                                                  \
			before = (Wide) before operator((const T *) in)[-step];                                \
		for (ptrdiff_t at = 0; length > 0; length--, at += step)                                   \
		{                                                                                          \
			T after = (Wide) before operator((const T *) in)[at];                                  \
                                                                                                   \
			((T *) out)[at] = exclusive ? before : after;                                          \
			before = after;                                                                        \
		}                                                                                          \
	}

/* clang-format off */
#define DEFINE_CUMULATES(name, T, Wide) \
	DEFINE_CUMULATE(running_sum_##name, T, Wide, 0, +) \
	DEFINE_CUMULATE(running_product_##name, T, Wide, 1, *)
#define FOR_FLOATS(dtype, T, name) DEFINE_CUMULATES(name, T, T)
#define FOR_INTEGERS(dtype, T, name) DEFINE_CUMULATES(name, T, uint64_t)
#define PAIR(dtype, T, name) [dtype] = {running_sum_##name, running_product_##name},

TG_FLOAT_DTYPES(FOR_FLOATS)
TG_INTEGER_DTYPES(FOR_INTEGERS)

static const TgCumulateFn cumulates[TG_DTYPE_LIMIT][2] = {TG_NUMERIC_DTYPES(PAIR)};
/* clang-format on */

TgCumulateFn
tg_cumulate_kernel(bool product, TgDtype dtype)
{
	return cumulates[dtype][product];
}
