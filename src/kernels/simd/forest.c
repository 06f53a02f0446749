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

/* A level of a search tree that fills more vectors than this is gathered from. */
#define MAX_PERMUTES 8
#define RANK_VECTORS 4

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

/*
 * Turns keys into ranks, the number of the probe's bounds below them, with UINT32_MAX for NaN; or
 * for a coded probe into codes.
 */
TG_INLINE void
rank_keys(const TgPackedForest *forest, const TgForestProbe *probe, uint64_t *keys, size_t count,
		  bool coded, bool wide)
{
	const char *bounds =
		TG_FOREST_PART(forest, const char, bounds) + probe->first_bound * NUMBER_SIZE(wide);
	size_t places[RUN];
	bool found[RUN] = {0};

	UNROLL for (size_t i = 0; i < count; i++) places[i] = 1;
	for (uint32_t level = probe->levels; level > 0; level--)
	{
		UNROLL for (size_t i = 0; i < count; i++)
		{
			uint64_t bound = wide ? ((const uint64_t *) bounds)[places[i]]
								  : ((const uint32_t *) bounds)[places[i]];

			found[i] |= bound == keys[i];
			places[i] += places[i] + (bound < keys[i]);
		}
	}
	UNROLL for (size_t i = 0; i < count; i++)
	{
		uint32_t rank = (uint32_t) places[i] - (1U << probe->levels);
		uint32_t missing = -(uint32_t) (keys[i] == 0);

		keys[i] = coded ? ((rank + 1) & -(uint32_t) found[i]) | ((probe->nbounds + 1) & missing)
						: rank | missing;
	}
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
			rank_keys(forest, probe, keys, count, true, wide);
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

/* Adds a tree to the sums. If it has been swept, each row starts from its leaf of the sweep. */
TG_INLINE void
walk_tree(const Block *block, const TgForestTree *tree, const uint8_t *leaves, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestWord *words = TG_FOREST_PART(forest, const TgForestWord, words);
	const char *keys = block->keys;
	size_t rows = round_to_runs(block->rows);
	void *sums = block->sums;
	const char *starts =
		TG_FOREST_PART(forest, const char, values) + tree->first_value * NUMBER_SIZE(wide);
	TgForestTree rest = *tree;

	/* The next tree is about as large, and a block will touch most of it unless it is huge. */
	const char *ahead = (const char *) (words + tree->root + tree->nwords);
	size_t lines = tree->nwords * sizeof(TgForestWord) / TG_FOREST_LINE;
	size_t lines_a_row = lines <= PREFETCH_LINES * rows ? (lines + rows - 1) / rows : 0;

	if (leaves != NULL)
		rest.sure_depth -=
			rest.sure_depth < forest->top_depth ? rest.sure_depth : forest->top_depth;
	for (size_t row = 0; row < rows; row += LANES(wide))
	{
		size_t count = rows - row < LANES(wide) ? rows - row : LANES(wide);
		uint32_t nodes[MAX_LANES];

		if (leaves == NULL)
			for (size_t lane = 0; lane < LANES(wide); lane++)
				nodes[lane] = tree->root;
		else
		{
			UNROLL for (size_t lane = 0; lane < count; lane++)
			{
				memcpy(&nodes[lane], starts + leaves[row + lane] * NUMBER_SIZE(wide),
					   sizeof(*nodes));
			}
		}
		walk_lanes(forest, keys, nodes, count, &rest, false);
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

#if TG_VECTOR_BYTES > 16
TG_INLINE TgInts
gather(const void *numbers, TgInts places)
{
#if TG_VECTOR_BYTES == 64
	return (TgInts) _mm512_i32gather_epi32((__m512i) places, numbers, sizeof(int32_t));
#else
	return (TgInts) _mm256_i32gather_epi32(numbers, (__m256i) places, sizeof(int32_t));
#endif
}

/* The same from one vector of numbers. Only the places' low bits count. */
TG_INLINE TgInts
permute(const int32_t *numbers, TgInts places)
{
#if TG_VECTOR_BYTES == 64
	return (TgInts) _mm512_permutexvar_epi32((__m512i) places, _mm512_loadu_si512(numbers));
#else
	return (TgInts) _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *) numbers),
												(__m256i) places);
#endif
}

/* The bounds at places on the level that has width of them. */
TG_INLINE TgInts
bounds_at(const int32_t *bounds, TgInts places, int32_t width)
{
	TgInts found;

	if (width > MAX_PERMUTES * TG_LANES)
		return gather(bounds, places);
	found = permute(bounds + (width < TG_LANES ? 0 : width), places);
	for (int32_t first = width + TG_LANES; first < 2 * width; first += TG_LANES)
		found = (TgInts) tg_select(places >= first, (TgFloats) permute(bounds + first, places),
								   (TgFloats) found);
	return found;
}

/* rank_keys for floats, in as many vectors of rows as hide each other's latency. */
TG_INLINE void
rank_vectors(const Block *block, const TgForestProbe *probe, size_t row, uint32_t *results)
{
	const int32_t *bounds =
		TG_FOREST_PART(block->forest, const int32_t, bounds) + probe->first_bound;
	size_t width = block->forest->nfeatures;
	const float *input = (const float *) block->input + row * width + probe->feature;
	TgInts keys[RANK_VECTORS], places[RANK_VECTORS], missing[RANK_VECTORS], found[RANK_VECTORS];
	TgInts lanes;

	for (int lane = 0; lane < TG_LANES; lane++)
		lanes[lane] = lane;
	UNROLL for (int i = 0; i < RANK_VECTORS; i++)
	{
		TgInts rows = lanes + i * TG_LANES;
		TgInts offsets = (rows & (rows < (int32_t) (block->rows - row))) * (int32_t) width;
		TgFloats x = (TgFloats) gather(input, offsets) + 0.0F;

		/* Keys with their top bit flipped compare as signed numbers. */
		keys[i] = (TgInts) x ^ ((TgInts) x >> 31 & INT32_MAX);
		missing[i] = x != x;
		found[i] = (TgInts){0};
		places[i] = found[i] + 1;
	}
	for (uint32_t level = 0; level < probe->levels; level++)
	{
		UNROLL for (int i = 0; i < RANK_VECTORS; i++)
		{
			TgInts bound = bounds_at(bounds, places[i], 1 << level) ^ INT32_MIN;

			found[i] |= bound == keys[i];
			places[i] += places[i] - (bound < keys[i]);
		}
	}
	UNROLL for (int i = 0; i < RANK_VECTORS; i++)
	{
		TgInts rank = places[i] - (1 << probe->levels);

		rank = probe->coded ? ((rank + 1) & found[i] & ~missing[i]) |
								  ((int32_t) (probe->nbounds + 1) & missing[i])
							: rank | missing[i];
		memcpy(results + row + i * TG_LANES, &rank, sizeof(rank));
	}
}
#endif

TG_INLINE void
rank_rows(const Block *block, const TgForestProbe *probe, uint32_t *results, bool wide)
{
#if TG_VECTOR_BYTES > 16
	if (!wide)
	{
		for (size_t row = 0; row < block->rows; row += RANK_VECTORS * TG_LANES)
			rank_vectors(block, probe, row, results);
		return;
	}
#endif
	for (size_t row = 0; row < block->rows; row += RUN)
	{
		uint64_t keys[RUN];

		read_keys(block, probe, row, RUN, keys, wide);
		if (probe->coded)
			rank_keys(block->forest, probe, keys, RUN, true, wide);
		else
			rank_keys(block->forest, probe, keys, RUN, false, wide);
		UNROLL for (size_t i = 0; i < RUN; i++) results[row + i] = (uint32_t) keys[i];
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
sweep_tree(const Block *block, const TgForestTree *tree, Bytes *leaves)
{
	/* Each step waits for the one before, so fewer than half the vectors would be no faster. */
	for (size_t row = 0; row < block->rows; row += SWEEP_VECTORS * TG_VECTOR_BYTES)
	{
		if (block->rows - row > SWEEP_VECTORS / 2 * TG_VECTOR_BYTES)
			sweep_vectors(block, tree, row, SWEEP_VECTORS, leaves);
		else
			sweep_vectors(block, tree, row, SWEEP_VECTORS / 2, leaves);
	}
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
	for (size_t row = 0; row < block->rows && !(sweeping && forest->nwalked == 0); row += RUN)
		make_keys(block, row, RUN,
				  block->keys + row / LANES(wide) * group_bytes + row % LANES(wide) * size,
				  TG_FOREST_COLUMN, wide);
	while (tree < end)
	{
		size_t target = tree->target;

		memset(block->sums, 0, (block->rows * size + TG_FOREST_LINE - 1) & -TG_FOREST_LINE);
		for (; tree < end && tree->target == target; tree++)
		{
			Bytes leaves[TG_FOREST_BLOCK / TG_VECTOR_BYTES];
			bool swept = sweeping && tree->swept;

			if (swept)
				sweep_tree(block, tree, leaves);
			if (swept && !tree->walked)
				add_values(block, tree, (const uint8_t *) leaves, wide);
			else
				walk_tree(block, tree, swept ? (const uint8_t *) leaves : NULL, wide);
		}
		for (size_t row = 0; row < block->rows; row++)
			memcpy(output + (row * forest->ntargets + target) * size,
				   (char *) block->sums + row * size, size);
	}
}

TG_INLINE void
score_as(const TgPackedForest *forest, const char *input, size_t rows, char *output, char *scratch,
		 bool wide)
{
	size_t most = forest->nwalked == 0 ? TG_FOREST_BLOCK : forest->walk_rows;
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
	.search_cycles = 8.0 / TG_VECTOR_BYTES,
	.step_cycles = TG_VECTOR_BYTES == 16   ? 0.1
				   : TG_VECTOR_BYTES == 32 ? 0.04
										   : 0.025,
#if TG_VECTOR_BYTES == 16 && !defined(__aarch64__)
	.set_step_cycles = 1.0,
#else
	.set_step_cycles = TG_VECTOR_BYTES == 16 ? 0.2 : 0.08,
#endif
};
