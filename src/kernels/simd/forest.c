/*
 * forest.c
 *	  Scoring packed decision trees by walks and sweeps. kernels/forest.h explains both.
 *
 * Functions that take "wide" or a Walk are inlined with constants, which makes a version of each
 * loop for each type and kind of node.
 */
#include "kernels/forest.h"
#include "kernels/simd/simd.h"

#define UNROLL _Pragma("GCC unroll 16")

/* Loops over rows or trees take this many at a time. */
#define RUN 8

/* How many walks are interleaved: those of a column of rows, or of so many trees for one row. */
#define MAX_LANES (TG_FOREST_COLUMN / sizeof(float))
#define LANES(wide) (TG_FOREST_COLUMN / NUMBER_SIZE(wide))

/* Stops the compiler from moving loads ahead, which would cost more registers than there are. */
#define FORGET_MEMORY() __asm__ volatile("" ::: "memory")

/* Fewer rows than this are scored one by one. */
#define MIN_BATCH 16

/* The most of a tree, for each row, that is worth fetching ahead. */
#define PREFETCH_LINES 16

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
	char *keys; /* for each group of rows, the columns */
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

/* Stores the keys of count <= RUN rows. Columns lie spacing bytes apart. */
TG_INLINE void
make_keys(const Block *block, size_t first, size_t count, char *columns, size_t spacing, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestProbe *probe = TG_FOREST_PART(forest, const TgForestProbe, probes);

	for (const TgForestProbe *end = probe + forest->nprobes; probe < end; probe++)
	{
		uint64_t keys[RUN];
		char *low = columns + probe->columns[0] * spacing;
		char *high = columns + probe->columns[1] * spacing;

		read_keys(block, probe, first, count, keys, wide);
		if (probe->coded)
		{
			size_t ranks[RUN];

			search(forest, probe, keys, count, ranks);
			UNROLL for (size_t i = 0; i < count; i++)
			{
				keys[i] = code_of(forest, probe, keys[i], ranks[i]);
			}
		}
		UNROLL for (size_t i = 0; i < count; i++)
		{
			uint64_t raised = keys[i] - (keys[i] == 0);

			if (wide)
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
	memset(columns, 0, count * NUMBER_SIZE(wide));
}

/* What a group of walks reads. */
typedef struct Walk
{
	const TgForestWord *words;
	const uint8_t *sets;
	const char *keys;
	bool one_row; /* each lane is a tree; else each is a row */
	bool wide;
	bool compact;
	bool has_sets;
} Walk;

/* A lane's next node. A leaf's is itself. */
TG_INLINE uint32_t
descend(Walk walk, size_t lane, uint32_t node)
{
	const TgForestWord *word = &walk.words[node];
	size_t flagged = walk.compact ? word->compact.column : word[TG_FOREST_LINK].link.column;
	size_t column = walk.has_sets ? flagged & ~(size_t) TG_FOREST_SET_FLAG : flagged;
	const char *place =
		walk.one_row ? walk.keys + column : walk.keys + lane * NUMBER_SIZE(walk.wide) + 8 * column;
	uint64_t key = walk.wide ? *(const uint64_t *) place : *(const uint32_t *) place;

	node += walk.compact ? word->compact.skip : word[TG_FOREST_LINK].link.skip;
	if (walk.has_sets)
	{
		uint32_t first = walk.compact ? word->compact.key : (uint32_t) word->key;
		uint32_t bit =
			(first - TG_FOREST_SET_KEY + (uint32_t) key) & -(uint32_t) (flagged - column);

		node += walk.sets[bit / 8] >> bit % 8 & 1;
	}
	return node + (walk.compact ? word->compact.key < (uint32_t) key : word->key < key);
}

/* Takes count lanes, a multiple of RUN, from the nodes that they are at to their leaves. */
TG_INLINE void
walk_as(Walk walk, uint32_t *nodes, size_t count, uint32_t sure_depth, bool deeper)
{
	uint8_t unfinished[MAX_LANES];

	for (uint32_t level = 0; level < sure_depth; level++)
		for (size_t first = 0; first < count; first += RUN)
		{
			Walk run = walk;

			run.keys += walk.one_row ? 0 : first * NUMBER_SIZE(walk.wide);
			UNROLL for (size_t i = 0; i < RUN; i++)
			{
				nodes[first + i] = descend(run, i, nodes[first + i]);
				FORGET_MEMORY();
			}
		}
	if (!deeper)
		return;
	for (size_t lane = 0; lane < MAX_LANES; lane++)
		unfinished[lane] = (uint8_t) lane;
	while (count > 0)
	{
		size_t kept = 0;

		for (size_t i = 0; i < count; i++)
		{
			size_t lane = unfinished[i];
			uint32_t node = descend(walk, lane, nodes[lane]);
			uint32_t next = descend(walk, lane, node);

			nodes[lane] = next;
			unfinished[kept] = (uint8_t) lane;
			kept += next != node;
		}
		count = kept;
	}
}

TG_INLINE void
walk_nodes(const TgPackedForest *forest, const char *keys, uint32_t *nodes, size_t count,
		   const TgForestTree *tree, bool one_row, bool has_sets)
{
	const TgForestWord *words = TG_FOREST_PART(forest, const TgForestWord, words);
	const uint8_t *sets = TG_FOREST_PART(forest, const uint8_t, sets);

	if (forest->compact)
		walk_as((Walk){words, sets, keys, one_row, false, true, has_sets}, nodes, count,
				tree->sure_depth, tree->deeper);
	else if (forest->wide)
		walk_as((Walk){words, sets, keys, one_row, true, false, has_sets}, nodes, count,
				tree->sure_depth, tree->deeper);
	else
		walk_as((Walk){words, sets, keys, one_row, false, false, has_sets}, nodes, count,
				tree->sure_depth, tree->deeper);
}

/* tree says how deep to go, and whether there are sets on the way. */
static __attribute__((noinline)) void
walk_lanes(const TgPackedForest *forest, const char *keys, uint32_t *nodes, size_t count,
		   const TgForestTree *tree, bool one_row)
{
	if (one_row && tree->has_sets)
		walk_nodes(forest, keys, nodes, count, tree, true, true);
	else if (one_row)
		walk_nodes(forest, keys, nodes, count, tree, true, false);
	else if (tree->has_sets)
		walk_nodes(forest, keys, nodes, count, tree, false, true);
	else
		walk_nodes(forest, keys, nodes, count, tree, false, false);
}

TG_INLINE size_t
round_to_runs(size_t count)
{
	return (count + RUN - 1) / RUN * RUN;
}

TG_INLINE void
walk_tree(const Block *block, const TgForestTree *tree, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestWord *words = TG_FOREST_PART(forest, const TgForestWord, words);
	const char *keys = block->keys;
	size_t rows = round_to_runs(block->rows);
	void *sums = block->sums;

	/* The next tree is about as large, and a block will touch most of it unless it is huge. */
	const char *ahead = (const char *) (words + tree->root + tree->nwords);
	size_t lines = tree->nwords * sizeof(TgForestWord) / TG_FOREST_LINE;
	size_t lines_a_row = lines <= PREFETCH_LINES * rows ? (lines + rows - 1) / rows : 0;

	for (size_t row = 0; row < rows; row += LANES(wide))
	{
		size_t count = rows - row < LANES(wide) ? rows - row : LANES(wide);
		uint32_t nodes[MAX_LANES];

		for (size_t lane = 0; lane < LANES(wide); lane++)
			nodes[lane] = tree->root;
		walk_lanes(forest, keys, nodes, count, tree, false);
		for (size_t line = 0; line < lines_a_row * count; line++, ahead += TG_FOREST_LINE)
			__builtin_prefetch(ahead, 0, 2);
		for (size_t lane = 0; lane < count; lane++)
		{
			if (wide)
				((double *) sums)[row + lane] += words[nodes[lane]].wide_value;
			else
				((float *) sums)[row + lane] += words[nodes[lane]].narrow_value;
		}
		keys += (size_t) forest->ncolumns * TG_FOREST_COLUMN;
	}
}

/* Takes one row through count <= MAX_LANES trees. */
TG_INLINE void
walk_trees(const Block *block, const TgForestTree *trees, size_t count, uint32_t *nodes)
{
	TgForestTree typical = {0};
	uint32_t total_depth = 0;
	uint32_t deepest = 0;

	for (size_t lane = 0; lane < count; lane++)
	{
		nodes[lane] = trees[lane].root;
		total_depth += trees[lane].sure_depth;
		deepest = trees[lane].sure_depth > deepest ? trees[lane].sure_depth : deepest;
		typical.deeper |= trees[lane].deeper;
		typical.has_sets |= trees[lane].has_sets;
	}
	for (size_t lane = count; lane < round_to_runs(count); lane++)
		nodes[lane] = trees->root;
	typical.sure_depth = total_depth / (uint32_t) count;
	if (!typical.deeper && deepest <= typical.sure_depth + 2)
		typical.sure_depth = deepest;
	typical.deeper |= typical.sure_depth < deepest;
	walk_lanes(block->forest, block->keys, nodes, round_to_runs(count), &typical, true);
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

	make_keys(block, 0, 1, block->keys, TG_FOREST_COLUMN_UNIT, wide);
	for (size_t first = 0; first < forest->ntrees; first += MAX_LANES)
	{
		size_t count = forest->ntrees - first < MAX_LANES ? forest->ntrees - first : MAX_LANES;
		uint32_t leaves[MAX_LANES];

		walk_trees(block, trees + first, count, leaves);
		for (size_t i = 0; i < count; i++)
		{
			if (__builtin_expect(trees[first + i].target != target, false))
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
	for (size_t row = 0; row < block->rows; row += RUN)
	{
		uint64_t keys[RUN];
		size_t ranks[RUN];

		read_keys(block, probe, row, RUN, keys, wide);
		search(block->forest, probe, keys, RUN, ranks);
		UNROLL for (size_t i = 0; i < RUN; i++)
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

			FORGET_MEMORY();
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
	for (size_t row = 0; row < block->rows; row += 64 / NUMBER_SIZE(wide))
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
	switch ((tree->nleaves - 1) / (128 / NUMBER_SIZE(wide)))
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
	size_t group_bytes = (size_t) forest->ncolumns * TG_FOREST_COLUMN;
	bool sweeping = forest->nswept > 0 && block->rows >= TG_FOREST_MIN_SWEEP;

	if (sweeping)
		make_planes(block, wide);
	for (size_t row = 0; row < block->rows && !(sweeping && forest->nswept == forest->ntrees);
		 row += RUN)
		make_keys(block, row, RUN,
				  block->keys + row / LANES(wide) * group_bytes + row % LANES(wide) * size,
				  TG_FOREST_COLUMN, wide);
	while (tree < end)
	{
		size_t target = tree->target;

		memset(block->sums, 0, (block->rows * size + TG_FOREST_LINE - 1) & -TG_FOREST_LINE);
		for (; tree < end && tree->target == target; tree++)
			sweeping && tree->swept ? sweep_tree(block, tree) : walk_tree(block, tree, wide);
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
	.step_cycles = TG_VECTOR_BYTES == 16 ? 0.1 : 0.03,
#if TG_VECTOR_BYTES == 16 && !defined(__aarch64__)
	.set_step_cycles = 1.0,
#else
	.set_step_cycles = TG_VECTOR_BYTES == 16 ? 0.2 : 0.08,
#endif
};
