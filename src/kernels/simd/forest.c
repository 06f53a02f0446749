/*
 * forest.c
 *	  Scoring packed decision trees by walks and sweeps. kernels/forest.h explains both.
 *
 * Functions that take "wide" or "sets" are inlined with constants, which makes a version of each
 * loop for float and for double, with sets and without.
 */
#include "kernels/forest.h"
#include "kernels/simd/simd.h"

#define UNROLL _Pragma("GCC unroll 16")

/* How many walks are interleaved: those of a line of keys, or a single row's. */
#define MAX_LANES (TG_FOREST_LINE / sizeof(float))
#define LANES(wide) (TG_FOREST_LINE / NUMBER_SIZE(wide))
#define ROW_LANES 8
#define SEARCH_LANES 8

/* Fewer rows than this are scored one by one. */
#define MIN_BATCH 6

#define SWEEP_VECTORS 8
#define NUMBER_SIZE(wide) ((wide) ? sizeof(double) : sizeof(float))

typedef int8_t Bytes __attribute__((vector_size(TG_VECTOR_BYTES), may_alias));

/* Up to TG_FOREST_BLOCK rows. Those past the last are made up, and their sums are dropped. */
typedef struct Block
{
	const TgPackedForest *forest;
	const char *input;
	size_t rows;
	void *sums; /* of the current target */
	uint8_t *planes;
	char *keys; /* for each group of rows, a line for each column */
} Block;

TG_INLINE uint64_t
key_at(const void *input, size_t index, bool *missing, bool wide)
{
	if (wide)
	{
		*missing = isnan(((const double *) input)[index]);
		return tg_forest_wide_key(((const double *) input)[index]);
	}
	*missing = isnan(((const float *) input)[index]);
	return tg_forest_narrow_key(((const float *) input)[index]);
}

/* A probe's keys for count rows from the first on. NaN becomes 0, which no number's key is. */
TG_INLINE void
read_keys(const Block *block, const TgForestProbe *probe, size_t first, size_t count,
		  uint64_t *keys, bool wide)
{
	size_t width = block->forest->nfeatures;

	UNROLL for (size_t i = 0; i < count; i++)
	{
		size_t row = first + i < block->rows ? first + i : first;
		bool missing;
		uint64_t key = key_at(block->input, row * width + probe->feature, &missing, wide);

		keys[i] = key & -(uint64_t) !missing;
	}
}

/* For each key, how many of the probe's bounds are below it. */
TG_INLINE void
search(const TgPackedForest *forest, const TgForestProbe *probe, const uint64_t *keys, size_t count,
	   size_t *ranks)
{
	const uint64_t *bounds = TG_FOREST_PART(forest, const uint64_t, bounds) + probe->first_bound;

	UNROLL for (size_t i = 0; i < count; i++) ranks[i] = 0;
	for (size_t half = (size_t) 1 << probe->levels >> 1; half > 0; half /= 2)
	{
		UNROLL for (size_t i = 0; i < count; i++)
		{
			ranks[i] += half & -(size_t) (bounds[ranks[i] + half - 1] < keys[i]);
		}
	}
}

TG_INLINE uint32_t
code_of(const TgPackedForest *forest, const TgForestProbe *probe, uint64_t key, size_t rank)
{
	const uint64_t *bounds = TG_FOREST_PART(forest, const uint64_t, bounds) + probe->first_bound;

	return ((uint32_t) (rank + 1) & -(uint32_t) (bounds[rank] == key)) |
		   ((probe->nbounds + 1) & -(uint32_t) (key == 0));
}

/* Walks */

/* Stores the keys of count rows. Each column has room for as many, of key_size bytes each. */
TG_INLINE void
make_keys(const Block *block, size_t first, size_t count, char *columns, size_t key_size, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestProbe *probe = TG_FOREST_PART(forest, const TgForestProbe, probes);

	for (const TgForestProbe *end = probe + forest->nprobes; probe < end; probe++)
	{
		uint64_t keys[MAX_LANES];
		char *low = columns + probe->columns[0] * count * key_size;
		char *high = columns + probe->columns[1] * count * key_size;

		read_keys(block, probe, first, count, keys, wide);
		if (probe->coded)
		{
			size_t ranks[MAX_LANES];

			search(forest, probe, keys, count, ranks);
			for (size_t i = 0; i < count; i++)
				keys[i] = code_of(forest, probe, keys[i], ranks[i]);
		}
		UNROLL for (size_t i = 0; i < count; i++)
		{
			uint64_t raised = keys[i] - (keys[i] == 0);

			if (key_size == sizeof(uint64_t))
			{
				((uint64_t *) low)[i] = keys[i];
				((uint64_t *) high)[i] = raised;
			}
			else
			{
				((uint32_t *) low)[i] = (uint32_t) keys[i];
				((uint32_t *) high)[i] = (uint32_t) raised;
			}
		}
	}

	/* Column 0 took what no split reads. */
	memset(columns, 0, count * key_size);
}

/* What a group of walks reads. */
typedef struct Walk
{
	const TgForestWord *words;
	const uint8_t *sets;
	const char *keys;
	size_t lanes;
	bool one_row; /* each lane is a tree, and each column a uint64_t; else each lane is a row */
	bool wide;
	bool has_sets;
} Walk;

TG_INLINE void
descend(Walk walk, size_t *nodes)
{
	UNROLL for (size_t lane = 0; lane < walk.lanes; lane++)
	{
		const TgForestWord *words = walk.words;
		size_t node = nodes[lane];
		uint32_t flagged = words[node + TG_FOREST_LINK].link.column;
		size_t column = walk.has_sets ? flagged & ~TG_FOREST_SET_FLAG : flagged;
		size_t next = words[node + TG_FOREST_LINK].link.left;
		uint64_t key = walk.one_row ? *(const uint64_t *) (walk.keys + column)
					   : walk.wide	? ((const uint64_t *) (walk.keys + 8 * column))[lane]
									: ((const uint32_t *) (walk.keys + 8 * column))[lane];

		if (walk.has_sets)
		{
			uint32_t bit =
				(uint32_t) (words[node].key + key) & (uint32_t) ((int32_t) flagged >> 31);

			next += walk.sets[bit / 8] >> bit % 8 & 1;
		}
		nodes[lane] = next + (words[node].key < key);
	}
}

TG_INLINE bool
arrived(Walk walk, const size_t *nodes)
{
	uint32_t columns = 0;

	UNROLL for (size_t lane = 0; lane < walk.lanes; lane++)
	{
		columns |= walk.words[nodes[lane] + TG_FOREST_LINK].link.column;
	}
	return columns == 0;
}

TG_INLINE void
walk_to_leaves(Walk walk, size_t *nodes, uint32_t sure_depth, bool deeper)
{
	uint32_t levels = sure_depth;

	do
	{
		for (; levels > 0; levels--)
			descend(walk, nodes);
		levels = 2;
	} while (deeper && !arrived(walk, nodes));
}

TG_INLINE Walk
start_walk(const Block *block, bool one_row, bool wide, bool has_sets)
{
	return (Walk){.words = TG_FOREST_PART(block->forest, const TgForestWord, words),
				  .sets = TG_FOREST_PART(block->forest, const uint8_t, sets),
				  .keys = block->keys,
				  .lanes = one_row ? ROW_LANES : LANES(wide),
				  .one_row = one_row,
				  .wide = wide,
				  .has_sets = has_sets};
}

TG_INLINE void
walk_rows(const Block *block, const TgForestTree *tree, bool wide, bool has_sets)
{
	Walk walk = start_walk(block, false, wide, has_sets);

	for (size_t row = 0; row < block->rows; row += walk.lanes)
	{
		size_t nodes[MAX_LANES];

		UNROLL for (size_t lane = 0; lane < walk.lanes; lane++) nodes[lane] = tree->root;
		walk_to_leaves(walk, nodes, tree->sure_depth, tree->deeper);
		UNROLL for (size_t lane = 0; lane < walk.lanes; lane++)
		{
			if (wide)
				((double *) block->sums)[row + lane] += walk.words[nodes[lane]].wide_value;
			else
				((float *) block->sums)[row + lane] += walk.words[nodes[lane]].narrow_value;
		}
		walk.keys += (size_t) block->forest->ncolumns * TG_FOREST_LINE;
	}
}

static __attribute__((noinline)) void
walk_tree(const Block *block, const TgForestTree *tree)
{
	if (block->forest->wide)
		tree->has_sets ? walk_rows(block, tree, true, true) : walk_rows(block, tree, true, false);
	else
		tree->has_sets ? walk_rows(block, tree, false, true) : walk_rows(block, tree, false, false);
}

/* Takes one row through count <= ROW_LANES trees. */
static __attribute__((noinline)) void
walk_trees(const Block *block, const TgForestTree *trees, size_t count, size_t *leaves)
{
	size_t nodes[ROW_LANES];
	uint32_t depth = 0;
	bool deeper = false;
	bool has_sets = false;

	UNROLL for (size_t lane = 0; lane < ROW_LANES; lane++)
	{
		const TgForestTree *tree = &trees[lane < count ? lane : 0];

		nodes[lane] = tree->root;
		depth = tree->sure_depth > depth ? tree->sure_depth : depth;
		deeper |= tree->deeper;
		has_sets |= tree->has_sets;
	}
	if (has_sets)
		walk_to_leaves(start_walk(block, true, true, true), nodes, depth, deeper);
	else
		walk_to_leaves(start_walk(block, true, true, false), nodes, depth, deeper);
	UNROLL for (size_t lane = 0; lane < ROW_LANES; lane++) leaves[lane] = nodes[lane];
}

TG_INLINE void
score_row(const Block *block, void *output, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestTree *trees = TG_FOREST_PART(forest, const TgForestTree, trees);
	const TgForestWord *words = TG_FOREST_PART(forest, const TgForestWord, words);
	uint32_t target = 0;
	double wide_sum = 0;
	float narrow_sum = 0;

	make_keys(block, 0, 1, block->keys, sizeof(uint64_t), wide);
	for (size_t first = 0; first < forest->ntrees; first += ROW_LANES)
	{
		size_t count = forest->ntrees - first < ROW_LANES ? forest->ntrees - first : ROW_LANES;
		size_t leaves[ROW_LANES];

		walk_trees(block, trees + first, count, leaves);
		for (size_t i = 0; i < count; i++)
		{
			if (trees[first + i].target != target)
			{
				target = trees[first + i].target;
				wide_sum = narrow_sum = 0;
			}
			if (wide)
				((double *) output)[target] = wide_sum += words[leaves[i]].wide_value;
			else
				((float *) output)[target] = narrow_sum += words[leaves[i]].narrow_value;
		}
	}
}

/* Sweeps */

/* For an ordered probe ranks, with NaN as UINT32_MAX; for a coded probe codes. */
TG_INLINE void
rank_rows(const Block *block, const TgForestProbe *probe, uint32_t *results, bool wide)
{
	for (size_t row = 0; row < block->rows; row += SEARCH_LANES)
	{
		uint64_t keys[SEARCH_LANES];
		size_t ranks[SEARCH_LANES];

		read_keys(block, probe, row, SEARCH_LANES, keys, wide);
		search(block->forest, probe, keys, SEARCH_LANES, ranks);
		UNROLL for (size_t i = 0; i < SEARCH_LANES; i++)
		{
			results[row + i] = probe->coded ? code_of(block->forest, probe, keys[i], ranks[i])
											: (uint32_t) ranks[i] | -(uint32_t) (keys[i] == 0);
		}
	}
}

typedef int8_t LaneBytes __attribute__((vector_size(TG_LANES), may_alias));

TG_INLINE void
store_lanes(uint8_t *plane, TgInts values)
{
	*(LaneBytes *) plane = __builtin_convertvector(values, LaneBytes);
}

/* Writes the two planes of one slice of a probe's bounds. */
static void
fill_planes(const Block *block, bool coded, const uint32_t *ranks, int32_t slice,
			const uint32_t *planes)
{
	uint8_t *first = block->planes + (size_t) planes[0] * TG_FOREST_BLOCK;
	uint8_t *second = block->planes + (size_t) planes[1] * TG_FOREST_BLOCK;

	for (size_t row = 0; row < block->rows; row += TG_LANES)
	{
		TgInts rank;

		memcpy(&rank, ranks + row, sizeof(rank));
		if (coded)
		{
			store_lanes(first + row, rank >> 3 & 15);
			store_lanes(second + row, 1 << (rank & 7) & (rank >> 7 == slice));
		}
		else
		{
			TgInts within = rank - slice * TG_FOREST_PLANE_BOUNDS;
			TgInts low = ((within & (within > 0)) | (within > 255)) ^ 0x80;

			store_lanes(first + row, low);
			store_lanes(second + row, low ^ (rank < 0));
		}
	}
}

TG_INLINE void
make_planes(const Block *block, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestProbe *probe = TG_FOREST_PART(forest, const TgForestProbe, probes);
	uint32_t ranks[TG_FOREST_BLOCK] = {0};

	for (const TgForestProbe *end = probe + forest->nprobes; probe < end; probe++)
	{
		const uint32_t *planes =
			TG_FOREST_PART(forest, const uint32_t, planes) + probe->first_plane;

		if (probe->nslices > 0)
			rank_rows(block, probe, ranks, wide);
		for (uint32_t slice = 0; slice < probe->nslices; slice++)
			fill_planes(block, probe->coded, ranks, (int32_t) slice, planes + 2 * slice);
	}
}

TG_INLINE Bytes
broadcast(uint32_t four_bytes)
{
	return (Bytes) ((int32_t) four_bytes - (TgInts){0});
}

/* For each row, the byte of a set's 16 that its index names. */
TG_INLINE Bytes
look_up(const uint8_t *set, Bytes indexes)
{
#if TG_VECTOR_BYTES == 64
	return (Bytes) _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *) set)),
									   (__m512i) indexes);
#elif TG_VECTOR_BYTES == 32
	return (Bytes) _mm256_shuffle_epi8(
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *) set)), (__m256i) indexes);
#elif defined(__aarch64__)
	return (Bytes) vqtbl1q_u8(vld1q_u8(set), (uint8x16_t) indexes);
#else
	Bytes found;

	for (int i = 0; i < TG_VECTOR_BYTES; i++)
		found[i] = (int8_t) set[indexes[i] & 15];
	return found;
#endif
}

/* Moves on the rows that are at the step's split and have left > right. */
TG_INLINE Bytes
advance(Bytes state, const TgForestStep *step, Bytes left, Bytes right)
{
#if TG_VECTOR_BYTES == 64
	__mmask64 moving =
		_mm512_mask_cmpeq_epi8_mask(_mm512_cmpgt_epi8_mask((__m512i) left, (__m512i) right),
									(__m512i) state, (__m512i) broadcast(step->from));

	return (Bytes) _mm512_mask_mov_epi8((__m512i) state, moving, (__m512i) broadcast(step->to));
#else
	Bytes moving = (state == broadcast(step->from)) & (left > right);

#if TG_VECTOR_BYTES == 32
	return (Bytes) _mm256_blendv_epi8((__m256i) state, (__m256i) broadcast(step->to),
									  (__m256i) moving);
#else
	return state ^ (moving & broadcast(step->from ^ step->to));
#endif
#endif
}

/* Finds the leaves of count vectors of rows. */
TG_INLINE void
sweep_vectors(const Block *block, const TgForestTree *tree, size_t row, size_t count, Bytes *leaves)
{
	const TgForestStep *step =
		TG_FOREST_PART(block->forest, const TgForestStep, steps) + tree->first_step;
	const uint8_t *sets = TG_FOREST_PART(block->forest, const uint8_t, sets);
	const uint8_t *planes = block->planes + row;
	Bytes states[SWEEP_VECTORS];

	UNROLL for (size_t i = 0; i < count; i++) states[i] = (Bytes){0};
	for (const TgForestStep *end = step + tree->nsteps; step < end; step++)
	{
		if (__builtin_expect(step->plane & TG_FOREST_SET_FLAG, false))
		{
			/* The plane of bits was given its place right after that of bytes. */
			const Bytes *indexes = (const Bytes *) (planes + (step->plane ^ TG_FOREST_SET_FLAG));
			const Bytes *bits = indexes + TG_FOREST_BLOCK / TG_VECTOR_BYTES;

			UNROLL for (size_t i = 0; i < count; i++)
			{
				Bytes member = look_up(sets + step->bound, indexes[i]) & bits[i];

				states[i] = advance(states[i], step, member ^ INT8_MIN, (Bytes){0} + INT8_MIN);
			}
			continue;
		}
		UNROLL for (size_t i = 0; i < count; i++)
		{
			states[i] = advance(states[i], step, ((const Bytes *) (planes + step->plane))[i],
								broadcast(step->bound));
		}
	}
	UNROLL for (size_t i = 0; i < count; i++) leaves[row / TG_VECTOR_BYTES + i] = states[i];
}

#if TG_VECTOR_BYTES == 64
/* Picks values from up to four pairs of vectors by permutes, for a vector of rows at a time. */
TG_INLINE void
permute_values(const Block *block, const char *values, const uint8_t *leaves, int pairs, bool wide)
{
	__m512i tables[8];

	UNROLL for (int i = 0; i < 2 * pairs; i++) tables[i] = _mm512_loadu_si512(values + 64 * i);
	for (size_t row = 0; row < block->rows; row += LANES(wide))
	{
		__m512i leaf = wide ? _mm512_cvtepu8_epi64(_mm_loadl_epi64((const void *) (leaves + row)))
							: _mm512_cvtepu8_epi32(_mm_load_si128((const void *) (leaves + row)));
		__m512i picked = leaf;

		UNROLL for (int i = 0; i < pairs; i++)
		{
			__m512i found = wide
								? _mm512_permutex2var_epi64(tables[2 * i], leaf, tables[2 * i + 1])
								: _mm512_permutex2var_epi32(tables[2 * i], leaf, tables[2 * i + 1]);

			if (i == 0)
				picked = found;
			else if (wide)
				picked = _mm512_mask_mov_epi64(
					picked, _mm512_cmpge_epi64_mask(leaf, _mm512_set1_epi64(16 * i)), found);
			else
				picked = _mm512_mask_mov_epi32(
					picked, _mm512_cmpge_epi32_mask(leaf, _mm512_set1_epi32(32 * i)), found);
		}
		if (wide)
			*(__m512d *) ((double *) block->sums + row) += (__m512d) picked;
		else
			*(__m512 *) ((float *) block->sums + row) += (__m512) picked;
	}
}
#endif

TG_INLINE void
add_values(const Block *block, const TgForestTree *tree, const uint8_t *leaves, bool wide)
{
	const char *values =
		TG_FOREST_PART(block->forest, const char, values) + tree->first_value * NUMBER_SIZE(wide);
	size_t rows = block->rows;
	void *sums = block->sums;

#if TG_VECTOR_BYTES == 64
	switch ((tree->nleaves - 1) / (2 * LANES(wide)))
	{
		case 0:
			permute_values(block, values, leaves, 1, wide);
			return;
		case 1:
			permute_values(block, values, leaves, 2, wide);
			return;
		case 2:
			permute_values(block, values, leaves, 3, wide);
			return;
		case 3:
			permute_values(block, values, leaves, 4, wide);
			return;
	}
#endif
	for (size_t row = 0; row < rows; row += 8)
	{
		UNROLL for (size_t i = row; i < row + 8; i++)
		{
			if (wide)
				((double *) sums)[i] += ((const double *) values)[leaves[i]];
			else
				((float *) sums)[i] += ((const float *) values)[leaves[i]];
		}
	}
}

static __attribute__((noinline)) void
sweep_tree(const Block *block, const TgForestTree *tree)
{
	Bytes leaves[TG_FOREST_BLOCK / TG_VECTOR_BYTES];

	/* Each step waits for the one before, so fewer than half the vectors would be no faster. */
	for (size_t row = 0; row < block->rows; row += SWEEP_VECTORS * TG_VECTOR_BYTES)
	{
		if (block->rows - row > SWEEP_VECTORS / 2 * TG_VECTOR_BYTES)
			sweep_vectors(block, tree, row, SWEEP_VECTORS, leaves);
		else
			sweep_vectors(block, tree, row, SWEEP_VECTORS / 2, leaves);
	}
	if (block->forest->wide)
		add_values(block, tree, (const uint8_t *) leaves, true);
	else
		add_values(block, tree, (const uint8_t *) leaves, false);
}

/* Blocks */

TG_INLINE void
score_block(const Block *block, char *output, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestTree *tree = TG_FOREST_PART(forest, const TgForestTree, trees);
	const TgForestTree *end = tree + forest->ntrees;
	size_t size = NUMBER_SIZE(wide);
	size_t groups = (block->rows + LANES(wide) - 1) / LANES(wide);
	bool sweeping = forest->nswept > 0 && block->rows >= TG_FOREST_MIN_SWEEP;

	if (sweeping)
		make_planes(block, wide);
	for (size_t i = 0; i < groups && !(sweeping && forest->nswept == forest->ntrees); i++)
		make_keys(block, i * LANES(wide), LANES(wide),
				  block->keys + i * forest->ncolumns * TG_FOREST_LINE, size, wide);
	while (tree < end)
	{
		size_t target = tree->target;

		memset(block->sums, 0, groups * TG_FOREST_LINE);
		for (; tree < end && tree->target == target; tree++)
			(sweeping && tree->swept ? sweep_tree : walk_tree)(block, tree);
		for (size_t row = 0; row < block->rows; row++)
			memcpy(output + (row * forest->ntargets + target) * size,
				   (char *) block->sums + row * size, size);
	}
}

TG_INLINE void
score_as(const TgPackedForest *forest, const char *input, size_t rows, char *output, char *scratch,
		 bool wide)
{
	size_t most = forest->nswept == forest->ntrees ? TG_FOREST_BLOCK : forest->walk_rows;
	Block block = {.forest = forest, .input = input, .sums = scratch};

	block.planes = (uint8_t *) scratch + TG_FOREST_BLOCK * sizeof(double);
	block.keys = (char *) block.planes + (size_t) forest->nplanes * TG_FOREST_BLOCK;
	memset(output, 0, rows * forest->ntargets * NUMBER_SIZE(wide));
	for (; rows > 0; rows -= block.rows)
	{
		size_t limit = rows < MIN_BATCH ? 1 : rows < TG_FOREST_MIN_SWEEP ? forest->walk_rows : most;

		block.rows = rows < limit ? rows : limit;
		if (block.rows == 1)
			score_row(&block, output, wide);
		else
			score_block(&block, output, wide);
		block.input += block.rows * forest->nfeatures * NUMBER_SIZE(wide);
		output += block.rows * forest->ntargets * NUMBER_SIZE(wide);
	}
}

static void
score(const TgPackedForest *forest, const void *input, size_t rows, void *output, void *scratch)
{
	if (forest->wide)
		score_as(forest, input, rows, output, scratch, true);
	else
		score_as(forest, input, rows, output, scratch, false);
}

const TgForestKernels TG_SIMD_NAME(tg_forest) = {
	.score = score,
	.step_cycles = 1.0 / TG_VECTOR_BYTES,
#if TG_VECTOR_BYTES == 16 && !defined(__aarch64__)
	.set_step_cycles = 1.0,
#else
	.set_step_cycles = 3.0 / TG_VECTOR_BYTES,
#endif
};
