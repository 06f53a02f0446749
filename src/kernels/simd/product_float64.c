/*
 * product_float64.c
 *	  The float64 matrix product for scored rows, which OpenBLAS would sum in an order that depends
 *	  on their number. Here each element is summed from first to last.
 */
#define TG_REAL_BITS 64
#include "kernels/product.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/real.h"

#define TILE_ROWS 4
#define TILE_VECTORS 2

#define FOR_EACH_SUM(r, v)                                                                         \
	TG_UNROLLED for (int r = 0; r < rows; r++) TG_UNROLLED for (int v = 0; v < vectors; v++)

/* Each vector has n columns. */
TG_INLINE void
multiply_tile(const TgPlainProduct *p, int64_t row, int64_t column, int rows, int vectors, size_t n)
{
	const Real *a = (const Real *) p->a + row * p->a_strides[0];
	const Real *b = (const Real *) p->b + column;
	Real *c = (Real *) p->c + row * p->c_stride + column;
	Reals sums[TILE_ROWS][TILE_VECTORS];

	FOR_EACH_SUM(r, v)
		sums[r][v] = splat(0);
	for (int64_t k = 0; k < p->depth; k++, a += p->a_strides[1], b += p->b_strides[0])
		FOR_EACH_SUM(r, v)
			sums[r][v] += a[r * p->a_strides[0]] * load(b + v * LANES, n);
	FOR_EACH_SUM(r, v)
	{
		Real *to = c + r * p->c_stride + v * LANES;

		store(to, p->accumulate ? load(to, n) + sums[r][v] : sums[r][v], n);
	}
}

TG_INLINE void
multiply_strip(const TgPlainProduct *p, int64_t column, int vectors, size_t n)
{
	int64_t row = 0;

	for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS)
		multiply_tile(p, row, column, TILE_ROWS, vectors, n);
	for (; row < p->rows; row++)
		multiply_tile(p, row, column, 1, vectors, n);
}

static void
multiply(const TgPlainProduct *p)
{
	int64_t wide = p->columns - p->columns % (int64_t) (TILE_VECTORS * LANES);

	for (int64_t column = 0; column < wide; column += TILE_VECTORS * LANES)
		multiply_strip(p, column, TILE_VECTORS, LANES);
	EACH_VECTOR((size_t) (p->columns - wide), multiply_strip(p, wide + (int64_t) i, 1, n));
}

const TgFloat64ProductKernels TG_SIMD_NAME(tg_product_float64) = {.multiply = multiply};
