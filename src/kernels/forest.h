/*
 * forest.h
 *	  Decision trees packed for scoring, and the kernels that score them.
 *
 * Features and thresholds become keys: unsigned integers in the order of the numbers, so that every
 * comparison is an exact "key > bound", true for the right branch. A tree is then scored in one of
 * two ways, which reach the same leaf:
 *
 * A walk follows one path without branching. Many run interleaved to hide the latency of their
 * loads: rows through one tree in a batch, or trees for a single row.
 *
 * A sweep tests every split of a small tree, for a vector of rows at a time. Each feature is first
 * cut down to bytes, its rank among the thresholds, and each row's state is one byte too. Of a
 * large tree only the top is swept, and walks take over from there.
 *
 * A target's trees are always summed in their own order, so a row's bits depend neither on the
 * batch nor on the instruction set.
 */
#ifndef TG_KERNELS_FOREST_H
#define TG_KERNELS_FOREST_H

#include <string.h>

#include "kernels/isa.h"
#include "kernels/trees.h"

/* The most rows that are scored together, and the fewest for which a sweep beats a walk. */
#define TG_FOREST_BLOCK 512
#define TG_FOREST_MIN_SWEEP 32

#define TG_FOREST_LINE 64

/*
 * A column holds the keys of as many rows as fill TG_FOREST_COLUMN bytes. Nodes give its place in
 * eighths of a byte offset, to suit addressing modes.
 */
#define TG_FOREST_COLUMN 256
#define TG_FOREST_COLUMN_UNIT (TG_FOREST_COLUMN / 8)

/* A plane has a byte for each row, so it tells this many thresholds or categories apart. */
#define TG_FOREST_PLANE_BOUNDS 255
#define TG_FOREST_PLANE_CODES 128
#define TG_FOREST_SWEEP_LEAVES 256

/* Set in the column of a node, or the plane of a step, that tests membership. */
#define TG_FOREST_SET_FLAG 1U

/*
 * One way of looking at a feature. An ordered probe yields its key. A coded probe yields a code:
 * one more than the feature's place among the bounds, 0 if it is none of them, and nbounds + 1 for
 * NaN. Sets are bitmaps over codes.
 */
typedef struct TgForestProbe
{
	uint32_t feature;
	bool coded;

	/* Where walks find it, with NaN below all keys and above all keys; 0 if they do not. */
	uint32_t columns[2];

	/*
	 * Keys as a complete search tree: the root is at 1, and the children of i at 2i and 2i + 1. An
	 * ordered probe has only those that sweeps use.
	 */
	uint32_t first_bound;
	uint32_t nbounds;
	uint32_t levels;

	/*
	 * Each slice of the bounds has two entries in planes, which are 0 if unused. They are the ranks
	 * with NaN low and with NaN high, or the byte and the bit that a code has in a bitmap.
	 */
	uint32_t first_plane;
	uint32_t nslices;
} TgForestProbe;

/*
 * A node is named by the word that has its key. Its left child lies "skip" words on, and the right
 * one next to that, so a step adds the skip and the result of the comparison.
 *
 * A compact node is that one word. Doubles, huge trees and thousands of columns need another,
 * TG_FOREST_LINK words on, so two siblings then take four.
 *
 * A leaf skips nothing and reads column 0, where all keys are 0, so its own key is free to hold its
 * value. A set's key is its first bit plus TG_FOREST_SET_KEY, which exceeds every code.
 */
typedef union TgForestWord
{
	struct
	{
		uint32_t key;
		uint16_t column;
		uint16_t skip;
	} compact;
	uint64_t key;
	float narrow_value;
	double wide_value;
	struct
	{
		uint32_t column;
		uint32_t skip;
	} link;
} TgForestWord;

#define TG_FOREST_LINK 2
#define TG_FOREST_SET_KEY 0x80000000U

/*
 * A split in a sweep. Leaves are numbered from the left and steps come in preorder, so a row has
 * reached a split if its state is the split's first leaf. If it goes right, its state becomes the
 * first leaf on the right. Bytes are repeated four times, which makes broadcasting them a load.
 */
typedef struct TgForestStep
{
	uint32_t plane; /* in bytes */
	uint32_t bound; /* signed, as the ranks are; for a set, where its 16 bytes start */
	uint32_t from;
	uint32_t to;
} TgForestStep;

typedef struct TgForestTree
{
	uint32_t target;
	uint32_t root;
	uint32_t nwords;
	uint32_t sure_depth; /* walks go this far before those that have arrived are set aside */
	bool deeper;		 /* some leaves lie below that */
	bool has_sets;
	bool swept;
	bool walked; /* even in a batch; if it is also swept, the sweep's values are nodes */
	uint32_t first_step;
	uint32_t nsteps;
	uint32_t first_value;
	uint32_t nleaves;
} TgForestTree;

/* One block without pointers. Trees are ordered by target. */
typedef struct TgPackedForest
{
	bool wide;
	bool compact;
	bool numbered; /* each tree is a target of its own, and yields its leaf's number */
	uint32_t nfeatures;
	uint32_t ntargets;
	uint32_t ntrees;
	uint32_t nswept;
	uint32_t nwalked;
	uint32_t top_depth; /* how far a tree is swept that is also walked */
	uint32_t nprobes;
	uint32_t ncolumns;
	uint32_t nplanes;
	uint32_t walk_rows; /* how many rows' keys are held at once */
	size_t scratch_bytes;
	double cycles;		 /* for a row in a batch, roughly */
	double worst_cycles; /* if it takes the longest path of every tree */

	/* Offsets from the start of the block. */
	size_t trees;
	size_t probes;
	size_t words;
	size_t bounds;
	size_t planes;
	size_t steps;
	size_t values;
	size_t sets;
} TgPackedForest;

#define TG_FOREST_PART(forest, Type, part) ((Type *) ((char *) (forest) + (forest)->part))

/* These take any number but NaN. Both zeros have one key. */
static inline uint32_t
tg_forest_narrow_key(float x)
{
	uint32_t bits;

	x += 0.0F;
	memcpy(&bits, &x, sizeof(bits));
	return bits ^ ((uint32_t) ((int32_t) bits >> 31) | 0x80000000U);
}

static inline uint64_t
tg_forest_wide_key(double x)
{
	uint64_t bits;

	x += 0.0;
	memcpy(&bits, &x, sizeof(bits));
	return bits ^ ((uint64_t) ((int64_t) bits >> 63) | 0x8000000000000000U);
}

/* How packing gets zeroed memory, which it never frees. Any of these may leave by longjmp. */
typedef struct TgForestHost
{
	void *(*temporary)(void *context, size_t bytes);
	void *(*result)(void *context, size_t bytes); /* called once */
	void (*poll)(void *context);				  /* called often */
	void *context;
} TgForestHost;

/*
 * Packs trees that tg_trees_check accepts. They are numbered if that is asked for, or if a tree's
 * leaves have different targets. Returns NULL if the sets need more than 2^31 bits.
 */
extern const TgPackedForest *tg_forest_pack(const TgTrees *trees, bool numbered, TgIsa isa,
											const TgForestHost *host);

typedef struct TgForestKernels
{
	/* Sums input [rows, nfeatures] into output [rows, ntargets]. scratch is aligned to a line. */
	void (*score)(const TgPackedForest *forest, const void *input, size_t rows, void *output,
				  void *scratch);

	/* What a step of a sweep, and a level of ranking floats, cost for each row. */
	double step_cycles;
	double set_step_cycles;
	double search_cycles;
} TgForestKernels;

TG_KERNEL_FAMILY(TgForestKernels, forest)

#endif /* TG_KERNELS_FOREST_H */
