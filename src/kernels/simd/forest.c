/*
 * forest.c
 *	  Scoring packed decision trees by walks and sweeps. kernels/forest.h explains both.
 *
 * Functions that take "wide" or a Walk are inlined with constants, which makes a version of each
 * loop for each type and kind of node.
 */
#include "kernels/simd/forest_sweep.h"
#include "kernels/simd/forest_walk.h"

/* Fewer rows than this are scored one by one. */
#define MIN_BATCH 16

/* Adds one or more trees of one target to the sums, and returns how many. */
TG_INLINE int
add_trees(const Block *block, const TgForestTree *tree, const TgForestTree *end, bool sweeping,
		  bool wide)
{
	Bytes leaves[ADD_TREES][TG_FOREST_BLOCK / TG_VECTOR_BYTES];
	int count = 0;

	if (!sweeping || tree->walked)
	{
		bool swept = sweeping && tree->swept;

		if (swept)
			sweep_tree(block, tree, leaves[0]);
		walk_tree(block, tree, swept ? (const uint8_t *) leaves : NULL, wide);
		return 1;
	}
	for (; count < ADD_TREES && tree + count < end && !tree[count].walked &&
		   tree[count].target == tree->target;
		 count++)
		sweep_tree(block, tree + count, leaves[count]);
	if (count == ADD_TREES)
		add_values(block, tree, ADD_TREES, (const uint8_t *) leaves, wide);
	else
		for (int t = 0; t < count; t++)
			add_values(block, tree + t, 1, (const uint8_t *) leaves[t], wide);
	return count;
}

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
		while (tree < end && tree->target == target)
			tree += add_trees(block, tree, end, sweeping, wide);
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
