/*
 * tile.h
 *	  The innermost part of the matrix product: a block of C that is summed in registers.
 *
 * One definition is compiled for every number of rows and vectors up to the largest tile, so the
 * edges of a product go through the same arithmetic as its middle. Only product.c includes this.
 */
#ifndef TG_KERNELS_TILE_H
#define TG_KERNELS_TILE_H

#include "kernels/simd/lanes.h"

/* The sums, a row of B and an element of A fill the 32 or 16 vector registers. */
#define TILE_ROWS 6
#define TILE_VECTORS (TG_VECTOR_BYTES == 64 ? 4 : 2)
#define TILE_COLUMNS (TILE_VECTORS * TG_LANES)

/* A lone row has too few sums to hide the latency of a step, unless it takes several panels. */
#define WIDE_VECTORS 8
#define WIDE_COLUMNS (WIDE_VECTORS * TG_LANES)

typedef struct Tile
{
	const float *a[TILE_ROWS];
	const ptrdiff_t *steps; /* where along a row of A each step of the depth lies */
	int64_t depth;			/* at least 1 */
	const float *b;			/* whole vectors can be read */
	ptrdiff_t b_stride;
	ptrdiff_t panel_stride; /* for the wide tile */
	const char *ahead;		/* each step asks for the next cache line from here on */
	float *c;
	ptrdiff_t c_stride;
	int64_t columns;
	const float *scale;
	const float *bias;
	const float *addend;
	TgClamp clamp;
} Tile;

typedef void (*TileFn)(const Tile *tile);

TG_INLINE TgFloats
tile_step(TgFloats a, TgFloats b, TgFloats sum, bool pairs)
{
#if TG_VECTOR_BYTES == 64
	/* The intrinsic would need its own compiler flag, and so a fourth build of every kernel. */
	if (pairs)
	{
		__asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
		return sum;
	}
#endif
	return tg_fma(a, b, sum);
}

#define FOR_EACH_SUM(r, v)                                                                         \
	TG_UNROLLED for (int r = 0; r < rows; r++) TG_UNROLLED for (int v = 0; v < vectors; v++)

/* All but the last vector of a row are whole. */
#define LOAD_SUM(from, v)                                                                          \
	((v) < vectors - 1 ? tg_load((from) + (v) *TG_LANES)                                           \
					   : tg_load_upto((from) + (v) *TG_LANES, last))

TG_INLINE void
tile_finish(const Tile *tile, TgFloats sums[TILE_ROWS][WIDE_VECTORS], int rows, int vectors,
			int64_t last)
{
	float *c = tile->c;
	ptrdiff_t stride = tile->c_stride;

	if (tile->scale != NULL)
		FOR_EACH_SUM(r, v)
			sums[r][v] *= LOAD_SUM(tile->scale, v);
	if (tile->bias != NULL)
		FOR_EACH_SUM(r, v)
			sums[r][v] += LOAD_SUM(tile->bias, v);
	if (tile->addend != NULL)
		FOR_EACH_SUM(r, v)
			sums[r][v] += LOAD_SUM(tile->addend + r * stride, v);
	if (tile->clamp.active)
		FOR_EACH_SUM(r, v)
			sums[r][v] = tg_apply_clamp(sums[r][v], tile->clamp);
	FOR_EACH_SUM(r, v)
		tg_store_upto(c + r * stride + v * TG_LANES, sums[r][v], v < vectors - 1 ? TG_LANES : last);
}

TG_INLINE void
tile_compute(const Tile *tile, int rows, int vectors, bool pairs)
{
	TgFloats sums[TILE_ROWS][WIDE_VECTORS];
	const ptrdiff_t *step = tile->steps;
	const ptrdiff_t *end = step + tile->depth;
	const float *b = tile->b;
	const char *ahead = tile->ahead;
	int64_t last = tile->columns - (vectors - 1) * TG_LANES;

	FOR_EACH_SUM(r, v)
		sums[r][v] = (TgFloats){0};
	do
	{
		TgFloats row[WIDE_VECTORS];

		TG_UNROLLED
		for (int v = 0; v < vectors; v++)
			row[v] =
				tg_load(b + v / TILE_VECTORS * tile->panel_stride + v % TILE_VECTORS * TG_LANES);
		FOR_EACH_SUM(r, v)
			sums[r][v] = tile_step(tg_splat(tile->a[r][*step]), row[v], sums[r][v], pairs);
		b += tile->b_stride;
		if (rows == TILE_ROWS && vectors == TILE_VECTORS)
		{
			__builtin_prefetch(ahead, 0, 2);
			ahead += TG_VECTOR_BYTES;
		}
	} while (++step < end);

	if (last == TG_LANES)
		tile_finish(tile, sums, rows, vectors, TG_LANES);
	else
		tile_finish(tile, sums, rows, vectors, last & (TG_LANES - 1));
}

#define TILE_HEIGHTS(X, kind, pairs, v)                                                            \
	X(kind, pairs, 1, v)                                                                           \
	X(kind, pairs, 2, v)                                                                           \
	X(kind, pairs, 3, v) X(kind, pairs, 4, v) X(kind, pairs, 5, v) X(kind, pairs, 6, v)
#if TG_VECTOR_BYTES == 64
#define TILE_SHAPES(X, kind, pairs)                                                                \
	TILE_HEIGHTS(X, kind, pairs, 1)                                                                \
	TILE_HEIGHTS(X, kind, pairs, 2) TILE_HEIGHTS(X, kind, pairs, 3) TILE_HEIGHTS(X, kind, pairs, 4)
#define TILES(X) TILE_SHAPES(X, float32, false) TILE_SHAPES(X, bfloat16, true)
#else
#define TILES(X) TILE_HEIGHTS(X, float32, false, 1) TILE_HEIGHTS(X, float32, false, 2)
#endif

#define DEFINE_TILE(kind, pairs, rows, vectors)                                                    \
	static void tile_##kind##_##rows##x##vectors(const Tile *tile)                                 \
	{                                                                                              \
		tile_compute(tile, rows, vectors, pairs);                                                  \
	}
#define LIST_TILE(kind, pairs, rows, vectors)                                                      \
	[pairs][(vectors) -1][(rows) -1] = tile_##kind##_##rows##x##vectors,

TILES(DEFINE_TILE)

static void
tile_wide(const Tile *tile)
{
	tile_compute(tile, 1, WIDE_VECTORS, false);
}

static const TileFn tiles[2][TILE_VECTORS][TILE_ROWS] = {TILES(LIST_TILE)};

#endif /* TG_KERNELS_TILE_H */
