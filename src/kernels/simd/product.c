/*
 * product.c
 *	  The float32 matrix product: packing B, and cutting the work into tiles.
 *
 * A panel of B, at most BLOCK_DEPTH rows of it, stays in the second-level cache while a block of
 * A's rows passes over it. That cache delivers a row of the panel faster than a tile uses it, so A
 * is never copied. A B of very few columns would leave most lanes idle, and takes dot products.
 */
#include "kernels/simd/tile.h"

#define BLOCK_DEPTH 1024

/* The floats of A that stay in the cache beside a panel. */
#define BLOCK_FLOATS (64 * 1024)

/* The rows that share the cost of packing a panel of a strided B. */
#define PACKING_ROWS (170 * TILE_ROWS)

/* The products that dot products take between polls. */
#define POLL_WORK (1 << 22)

_Static_assert(sizeof(float) * BLOCK_DEPTH * TILE_COLUMNS <= TG_PRODUCT_SCRATCH &&
				   sizeof(float) * BLOCK_FLOATS <= TG_PRODUCT_SCRATCH,
			   "scratch holds a panel or a block");

TG_INLINE void
transpose_block(int64_t rows, int64_t columns, const float *from, ptrdiff_t from_stride, float *to,
				ptrdiff_t to_stride)
{
	TgFloats square[TG_LANES];

	TG_UNROLLED
	for (int i = 0; i < TG_LANES; i++)
		square[i] = i < rows ? tg_load_upto(from + i * from_stride, columns) : (TgFloats){0};
	tg_transpose_square(square);
	TG_UNROLLED
	for (int j = 0; j < TG_LANES; j++)
		if (j < columns)
			tg_store_upto(to + j * to_stride, square[j], rows);
}

static void
transpose(int64_t rows, int64_t columns, const float *from, ptrdiff_t from_stride, float *to,
		  ptrdiff_t to_stride)
{
	for (int64_t i = 0; i < rows; i += TG_LANES)
		for (int64_t j = 0; j < columns; j += TG_LANES)
		{
			const float *source = from + i * from_stride + j;
			float *target = to + j * to_stride + i;

			if (rows - i >= TG_LANES && columns - j >= TG_LANES)
				transpose_block(TG_LANES, TG_LANES, source, from_stride, target, to_stride);
			else
				transpose_block(rows - i, columns - j, source, from_stride, target, to_stride);
		}
}

/* Copies part of a strided B, one of whose strides is 1, into rows of whole vectors. */
static void
pack_panel(const TgWeights *b, int64_t first_row, int64_t depth, int64_t first_column,
		   int64_t columns, float *to)
{
	const float *from = b->data + first_row * b->depth_stride + first_column * b->column_stride;
	int64_t width = tg_whole_vectors(columns);

	if (b->column_stride == 1)
	{
		for (int64_t k = 0; k < depth; k++)
			for (int64_t j = 0; j < columns; j += TG_LANES)
				tg_store(to + k * width + j,
						 tg_load_upto(from + k * b->depth_stride + j, columns - j));
		return;
	}
	for (int64_t k = 0; k < depth && columns < width; k++)
		tg_store(to + (k + 1) * width - TG_LANES, (TgFloats){0});
	transpose(columns, depth, from, b->column_stride, to, width);
}

#if TG_VECTOR_BYTES == 64
/* Rounds 32 floats to bfloat16, in order. */
TG_INLINE TgFloats
narrow(TgFloats first, TgFloats second)
{
	TgFloats halves;

	__asm__("vcvtne2ps2bf16 %2, %1, %0" : "=v"(halves) : "v"(second), "v"(first));
	return halves;
}

static void
pack_panel_pairs(const TgWeights *b, int64_t first_column, int64_t columns, float *to)
{
	int64_t width = tg_whole_vectors(columns);

	for (int64_t k = 0; k < b->depth; k += TG_LANES)
	{
		float rows[TG_LANES * TILE_COLUMNS] = {0};
		int64_t depth = tg_least(TG_LANES, b->depth - k);

		pack_panel(b, k, depth, first_column, columns, rows);
		for (int64_t i = 0; i < depth; i += 2)
			for (int64_t j = 0; j < width; j += TG_LANES, to += TG_LANES)
			{
				TgFloats first;
				TgFloats second;

				tg_zip(tg_load(rows + i * width + j), tg_load(rows + (i + 1) * width + j), &first,
					   &second);
				tg_store(to, narrow(first, second));
			}
	}
}

/* Writes whole vectors. */
static void
narrow_row(const float *from, int64_t count, float *to)
{
	for (int64_t k = 0; k < count; k += 2 * TG_LANES)
		tg_store(to + k / 2, narrow(tg_load_upto(from + k, count - k),
									count - k > TG_LANES
										? tg_load_upto(from + k + TG_LANES, count - k - TG_LANES)
										: (TgFloats){0}));
}

#define HAS_BFLOAT16 __builtin_cpu_supports("avx512bf16")
#else
#define HAS_BFLOAT16 false
#define pack_panel_pairs(b, first_column, columns, to) ((void) 0)
#define narrow_row(from, count, to) ((void) 0)
#endif

/* Compares the instructions that a row takes either way. */
static bool
suits_dots(const TgWeights *b)
{
	return b->columns < TG_LANES && b->columns * (b->depth / TG_LANES + 4) <= b->depth;
}

/* The rows of a panel. */
static int64_t
packed_depth(const TgWeights *b)
{
	return b->layout == TG_LAYOUT_BFLOAT16 ? (b->depth + 1) / 2 : b->depth;
}

static TgWeights
plan(const TgWeights *b, bool contiguous, bool bfloat16, size_t *bytes)
{
	TgWeights planned = tg_weights(NULL, b->depth, b->columns, true);

	if (contiguous && suits_dots(b))
	{
		*bytes = sizeof(float) * b->depth * b->columns;
		return planned;
	}
	planned.layout = contiguous && bfloat16 && HAS_BFLOAT16 ? TG_LAYOUT_BFLOAT16 : TG_LAYOUT_PANELS;
	*bytes = sizeof(float) * packed_depth(&planned) * tg_whole_vectors(b->columns);
	return planned;
}

static void
pack(const TgWeights *b, const TgWeights *planned, float *to)
{
	if (planned->layout == TG_LAYOUT_STRIDED)
	{
		for (int64_t j = 0; j < b->columns; j++)
			for (int64_t k = 0; k < b->depth; k++)
				*to++ = b->data[k * b->depth_stride + j * b->column_stride];
		return;
	}
	for (int64_t j = 0; j < b->columns; j += TILE_COLUMNS)
	{
		int64_t columns = tg_least(TILE_COLUMNS, b->columns - j);
		float *panel = to + j * packed_depth(planned);

		if (planned->layout == TG_LAYOUT_BFLOAT16)
			pack_panel_pairs(b, j, columns, panel);
		else
			pack_panel(b, 0, b->depth, j, columns, panel);
	}
}

TG_INLINE ptrdiff_t
axis_offset(TgAxis axis, int64_t index)
{
	return axis.offsets != NULL ? axis.offsets[index] : index * axis.stride;
}

/* Four dot products, in the first lanes. */
TG_INLINE TgFloats
dot_four(const float *const x[4], const float *const y[4], int64_t depth)
{
	TgFloats sums[4] = {{0}, {0}, {0}, {0}};
	int64_t k = 0;

	for (; k + TG_LANES <= depth; k += TG_LANES)
	{
		TG_UNROLLED
		for (int i = 0; i < 4; i++)
			sums[i] = tg_fma(tg_load(x[i] + k), tg_load(y[i] + k), sums[i]);
	}
	if (k < depth)
	{
		TG_UNROLLED
		for (int i = 0; i < 4; i++)
			sums[i] = tg_fma(tg_load_part(x[i] + k, depth - k), tg_load_part(y[i] + k, depth - k),
							 sums[i]);
	}
	return tg_sum_four(sums);
}

/* Finishes count <= 4 elements of C that lie row_step rows and column_step columns apart. */
TG_INLINE void
dot_run(const TgProduct *p, int64_t row, int64_t column, int row_step, int column_step,
		int64_t count)
{
	const float *x[4];
	const float *y[4];
	TgFloats sums;

	TG_UNROLLED
	for (int i = 0; i < 4; i++)
	{
		int64_t place = tg_least(i, count - 1);

		x[i] = p->a + axis_offset(p->a_rows, row + place * row_step);
		y[i] = p->b.data + (column + place * column_step) * p->b.column_stride;
	}
	sums = dot_four(x, y, p->b.depth);

	TG_UNROLLED
	for (int i = 0; i < 4; i++)
		if (i < count)
		{
			int64_t j = column + i * column_step;
			ptrdiff_t at = (row + i * row_step) * p->c_stride + j;
			float sum = sums[i];

			if (p->scale != NULL)
				sum *= p->scale[j];
			if (p->bias != NULL)
				sum += p->bias[j];
			if (p->addend != NULL)
				sum += p->addend[at];
			p->c[at] = p->clamp.active ? tg_apply_clamp(tg_splat(sum), p->clamp)[0] : sum;
		}
}

static void
multiply_dots(const TgProduct *product)
{
	const TgProduct p = *product;
	int64_t work = 0;
	int64_t i = 0;

	for (; i + 4 <= p.rows; i += 4)
	{
		for (int64_t j = 0; j < p.b.columns; j++)
			dot_run(&p, i, j, 1, 0, 4);
		work += p.b.columns * p.b.depth;
		if (work >= POLL_WORK && p.poll != NULL)
		{
			p.poll();
			work = 0;
		}
	}
	for (; i < p.rows; i++)
		for (int64_t j = 0; j < p.b.columns; j += 4)
			dot_run(&p, i, j, 0, 1, tg_least(4, p.b.columns - j));
}

/* The rows of A and the part of the depth that are being worked on. */
typedef struct Block
{
	int64_t first_row;
	int64_t rows;
	int64_t first_step;
	const float *a; /* of the first row, unless a_rows has offsets */
	TgAxis a_rows;
} Block;

/* Points the tile at the panel of B that starts at this column, packing it if need be. */
static void
choose_panel(const TgProduct *p, const Block *block, int64_t column, Tile *tile)
{
	const TgWeights *b = &p->b;
	int64_t width = tg_whole_vectors(tg_least(tile->columns, TILE_COLUMNS));

	tile->b_stride = width;
	if (b->layout != TG_LAYOUT_STRIDED)
		tile->b = b->data + column * packed_depth(b) + block->first_step * width;
	else if (b->column_stride == 1 && width == tile->columns &&
			 (block->rows <= 2 * TILE_ROWS ||
			  (b->depth_stride <= 2 * TILE_COLUMNS &&
			   ((uintptr_t) b->data | sizeof(float) * b->depth_stride) % TG_VECTOR_BYTES == 0)))
	{
		/* A copy would be used too little, or be no kinder to the cache. */
		tile->b = b->data + block->first_step * b->depth_stride + column;
		tile->b_stride = b->depth_stride;
	}
	else
	{
		pack_panel(b, block->first_step, tile->depth, column, tile->columns, p->scratch);
		tile->b = p->scratch;
	}
}

static void
multiply_panel(const TgProduct *p, const Block *block, int64_t column, Tile *tile)
{
	static const TileFn wide = tile_wide;
	const TileFn *by_rows =
		tile->columns == WIDE_COLUMNS
			? &wide
			: tiles[p->b.layout == TG_LAYOUT_BFLOAT16][(tile->columns - 1) / TG_LANES];
	const float *addend = block->first_step > 0 ? p->c : p->addend;
	int64_t next = column + TILE_COLUMNS;
	bool fetching = p->b.layout != TG_LAYOUT_STRIDED && next < p->b.columns;

	for (int64_t i = 0, done = 0; i < block->rows; done++)
	{
		int64_t left = block->rows - i;
		ptrdiff_t at = (block->first_row + i) * p->c_stride + column;

		/* A tile of very few rows waits on its own sums, so the last two share the rows. */
		int64_t rows = left <= TILE_ROWS ? left : left < TILE_ROWS + 3 ? left / 2 : TILE_ROWS;

		for (int r = 0; r < rows; r++)
			tile->a[r] = block->a + axis_offset(block->a_rows, i + r);
		tile->c = p->c + at;
		tile->addend = addend != NULL ? addend + at : NULL;

		/* Between them, the first few tiles bring in the next panel. */
		if (fetching && done < TILE_VECTORS)
			tile->ahead = (const char *) (tile->b + TILE_COLUMNS * packed_depth(&p->b) +
										  done * tile->depth * TG_LANES);
		else
			tile->ahead = (const char *) tile->b;
		by_rows[rows - 1](tile);
		i += rows;
	}
}

static void
multiply_block(const TgProduct *p, Block block, int64_t depth)
{
	ptrdiff_t steps[BLOCK_DEPTH + 8];
	Tile tile;

	tile.steps = steps;
	tile.depth = depth;
	tile.c_stride = p->c_stride;
	tile.clamp = block.first_step + depth == packed_depth(&p->b) ? p->clamp : (TgClamp){0};

	block.a = p->a;
	block.a_rows = p->a_rows;
	if (block.a_rows.offsets != NULL)
		block.a_rows.offsets += block.first_row;
	else
		block.a += block.first_row * block.a_rows.stride;

	if (p->a_depth.offsets != NULL)
		tile.steps = p->a_depth.offsets + block.first_step;
	else
	{
		typedef ptrdiff_t Offsets __attribute__((vector_size(2 * sizeof(ptrdiff_t))));
		ptrdiff_t stride = p->a_depth.stride;
		Offsets pair = {0, stride};

		for (int64_t k = 0; k < depth; k += 2, pair += 2 * stride)
			memcpy(steps + k, &pair, sizeof(pair));
		if (p->b.layout != TG_LAYOUT_BFLOAT16)
			block.a += block.first_step * stride;
	}

	if (p->b.layout == TG_LAYOUT_BFLOAT16)
	{
		for (int64_t i = 0; i < block.rows; i++)
			narrow_row(block.a + axis_offset(block.a_rows, i) + 2 * block.first_step,
					   tg_least(2 * depth, p->b.depth - 2 * block.first_step),
					   (float *) p->scratch + i * tg_whole_vectors(depth));
		block.a = p->scratch;
		block.a_rows = (TgAxis){tg_whole_vectors(depth), NULL};
	}

	tile.panel_stride = TILE_COLUMNS * p->b.depth;
	for (int64_t j = 0; j < p->b.columns; j += tile.columns)
	{
		if (p->poll != NULL)
			p->poll();
		tile.columns = tg_least(TILE_COLUMNS, p->b.columns - j);
		if (block.rows == 1 && p->b.layout == TG_LAYOUT_PANELS && p->b.columns - j >= WIDE_COLUMNS)
			tile.columns = WIDE_COLUMNS;
		tile.scale = p->scale != NULL ? p->scale + j : NULL;
		tile.bias = p->bias != NULL && block.first_step == 0 ? p->bias + j : NULL;
		choose_panel(p, &block, j, &tile);
		multiply_panel(p, &block, j, &tile);
	}
}

/* A product of no depth is the sum of nothing, and tiles take at least one step. */
static void
multiply_nothing(const TgProduct *product)
{
	static const float zero[TILE_COLUMNS];
	TgProduct p = *product;

	p.a = zero;
	p.scale = NULL;
	p.a_rows = p.a_depth = (TgAxis){0};
	for (int64_t j = 0; j < product->b.columns; j += TILE_COLUMNS)
	{
		p.b =
			(TgWeights){zero, 1, tg_least(TILE_COLUMNS, product->b.columns - j), TG_LAYOUT_PANELS};
		p.c = product->c + j;
		p.bias = product->bias != NULL ? product->bias + j : NULL;
		p.addend = product->addend != NULL ? product->addend + j : NULL;
		multiply_block(&p, (Block){.rows = p.rows}, 1);
	}
}

/* The length of the parts, when count is cut evenly into parts of at most limit. */
static int64_t
even_part(int64_t count, int64_t limit, int64_t unit)
{
	int64_t parts;

	if (count <= limit)
		return count;
	parts = (count + limit - 1) / limit;
	return ((count + parts - 1) / parts + unit - 1) / unit * unit;
}

static void
multiply(const TgProduct *p)
{
	int64_t depth = packed_depth(&p->b);
	int64_t block_depth = even_part(depth, BLOCK_DEPTH, TG_LANES);
	int64_t block_rows = p->rows;
	bool strided = p->b.layout == TG_LAYOUT_STRIDED;

	if (depth == 0)
	{
		multiply_nothing(p);
		return;
	}
	if (strided && p->b.depth_stride == 1 && p->a_depth.offsets == NULL && p->a_depth.stride == 1 &&
		suits_dots(&p->b))
	{
		multiply_dots(p);
		return;
	}

	if (block_rows > TILE_ROWS)
		block_rows = even_part(p->rows,
							   strided ? PACKING_ROWS
									   : BLOCK_FLOATS / tg_whole_vectors(block_depth) / TILE_ROWS *
											 TILE_ROWS,
							   TILE_ROWS);
	for (int64_t i = 0; i < p->rows; i += block_rows)
		for (int64_t k = 0; k < depth; k += block_depth)
			multiply_block(
				p,
				(Block){.first_row = i, .rows = tg_least(block_rows, p->rows - i), .first_step = k},
				tg_least(block_depth, depth - k));
}

const TgProductKernels TG_SIMD_NAME(tg_product) = {
	.plan = plan, .pack = pack, .multiply = multiply, .transpose = transpose};
