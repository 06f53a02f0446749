/*
 * product_plain.c
 *	  The matrix product for every numeric type.
 *
 * Each element is summed from first to last, whatever rows are beside it.
 */
#include "kernels/product.h"

/* Columns that are summed side by side, which the compiler makes vectors of. */
#define STRIP 8

#define DEFINE_PRODUCT(dtype, T, name)                                                             \
	static inline __attribute__((always_inline)) void strip_##name(                                \
		const TgPlainProduct *p, int64_t row, int64_t column, int width, ptrdiff_t stride)         \
	{                                                                                              \
		const T *a = (const T *) p->a + row * p->a_strides[0];                                     \
		const T *b = (const T *) p->b + column * stride;                                           \
		T *c = (T *) p->c + row * p->c_stride + column;                                            \
		T sums[STRIP] = {0};                                                                       \
                                                                                                   \
		for (int64_t k = 0; k < p->depth; k++, a += p->a_strides[1], b += p->b_strides[0])         \
		{                                                                                          \
			_Pragma("GCC unroll 8") for (int j = 0; j < width; j++) sums[j] += *a * b[j * stride]; \
		}                                                                                          \
		for (int j = 0; j < width; j++)                                                            \
			c[j] = p->accumulate ? c[j] + sums[j] : sums[j];                                       \
	}                                                                                              \
                                                                                                   \
	static void multiply_##name(const TgPlainProduct *p)                                           \
	{                                                                                              \
		int64_t j = 0;                                                                             \
                                                                                                   \
		for (; j + STRIP <= p->columns; j += STRIP)                                                \
			for (int64_t i = 0; i < p->rows; i++)                                                  \
				if (p->b_strides[1] == 1)                                                          \
					strip_##name(p, i, j, STRIP, 1);                                               \
				else                                                                               \
					strip_##name(p, i, j, STRIP, p->b_strides[1]);                                 \
		for (; j < p->columns; j++)                                                                \
			for (int64_t i = 0; i < p->rows; i++)                                                  \
				strip_##name(p, i, j, 1, p->b_strides[1]);                                         \
	}

TG_NUMERIC_DTYPES(DEFINE_PRODUCT)

void
tg_product_plain(const TgPlainProduct *product)
{
#define LIST_PRODUCT(dtype, T, name) [dtype] = multiply_##name,
	static void (*const by_dtype[TG_DTYPE_LIMIT])(const TgPlainProduct *) = {
		TG_NUMERIC_DTYPES(LIST_PRODUCT)};

	by_dtype[product->dtype](product);
}
