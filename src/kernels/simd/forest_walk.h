/*
 * forest_walk.h
 *	  The part of forest.c that walks trees.
 */
#ifndef TG_KERNELS_SIMD_FOREST_WALK_H
#define TG_KERNELS_SIMD_FOREST_WALK_H

#include "kernels/simd/forest_keys.h"

/* How many walks are interleaved: those of a column of rows, or of so many trees for one row. */
#define MAX_LANES (TG_FOREST_COLUMN / sizeof(float))
#define LANES(wide) (TG_FOREST_COLUMN / NUMBER_SIZE(wide))

/* The most of a tree, for each row, that is worth fetching ahead. */
#define PREFETCH_LINES 16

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
	size_t lines_a_row = lines < PREFETCH_LINES * rows ? (lines + rows - 1) / rows : 0;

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

#endif /* TG_KERNELS_SIMD_FOREST_WALK_H */
