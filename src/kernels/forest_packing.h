/*
 * forest_packing.h
 *	  The state of packing decision trees, which forest_plan.c begins and forest_pack.c finishes.
 *
 * A connection's first prediction waits for both, so all of it takes linear time.
 */
#ifndef TG_KERNELS_FOREST_PACKING_H
#define TG_KERNELS_FOREST_PACKING_H

#include "kernels/forest.h"

#define POLL_INTERVAL 65536

/* A threshold or a member, on its way to a rank. */
typedef struct Bound
{
	uint64_t key;
	uint32_t probe;
	uint32_t slot; /* in ranks */
} Bound;

/* A node that a traversal has yet to visit. */
typedef struct Visit
{
	int64_t index;
	bool is_leaf;
	uint32_t depth;
	uint32_t word;
	uint32_t first_step; /* of the parent, if this is its right child */
	uint32_t nsteps;
} Visit;

typedef struct Packing
{
	const TgTrees *source;
	const TgForestHost *host;
	const TgForestKernels *kernels;
	TgPackedForest head;
	TgPackedForest *block;

	TgForestTree *trees; /* in the source's order */
	double *walk_cycles; /* by tree */
	double *sweep_cycles;
	uint32_t *tree_of; /* by split: one more than its tree, or 0 if no root leads to it */
	bool *on_top;	   /* by split: whether it lies above top_depth */
	int64_t *set_starts;
	uint32_t *ranks;	/* among their probe's bounds: by split, and then by member */
	uint32_t *probe_of; /* by 2 * feature + coded */
	TgForestProbe *probes;
	Bound *bounds;
	size_t nbounds;
	Visit *stack;
	size_t stack_size;

	/* How much of each part is filled. */
	uint32_t nwords;
	uint32_t nsteps;
	uint32_t nvalues;
	size_t set_bytes;
} Packing;

#define TEMPORARY(packing, Type, count)                                                            \
	((Type *) (packing)->host->temporary((packing)->host->context, sizeof(Type) * (size_t) (count)))

static inline void
poll_at(const Packing *packing, size_t count)
{
	if (count % POLL_INTERVAL == 0)
		packing->host->poll(packing->host->context);
}

static inline size_t
divide_up(size_t count, size_t unit)
{
	return (count + unit - 1) / unit;
}

static inline uint32_t
bit_length(uint64_t count)
{
	return count == 0 ? 0 : 64 - __builtin_clzll(count);
}

static inline bool
is_coded(const TgTrees *source, int64_t split)
{
	return source->tests[split] >= TG_TREE_EQ;
}

/* Whether the yes branch is the right one: that of greater keys, or of members. */
static inline bool
yes_is_right(const TgTrees *source, int64_t split)
{
	TgTreeTest test = source->tests[split];

	return test != TG_TREE_LEQ && test != TG_TREE_LT && test != TG_TREE_NEQ;
}

static inline bool
missing_goes_right(const TgTrees *source, int64_t split)
{
	bool yes = source->tests[split] == TG_TREE_NEQ ||
			   (source->missing_yes != NULL && source->missing_yes[split] != 0);

	return yes == yes_is_right(source, split);
}

static inline Visit
child_of(const TgTrees *source, const Visit *parent, bool right)
{
	int side = right == yes_is_right(source, parent->index);

	return (Visit){.index = source->children[side][parent->index],
				   .is_leaf = source->child_is_leaf[side][parent->index] != 0,
				   .depth = parent->depth + 1};
}

static inline uint64_t
key_of(const TgTrees *source, double x)
{
	return source->wide ? tg_forest_wide_key(x) : tg_forest_narrow_key((float) x);
}

/* The greatest key that goes left. No number passes a comparison with NaN. */
static inline uint64_t
bound_of(const TgTrees *source, int64_t split)
{
	double threshold = tg_trees_number(source, source->thresholds, split);
	TgTreeTest test = source->tests[split];

	if (isnan(threshold))
		return yes_is_right(source, split) ? key_of(source, INFINITY)
										   : key_of(source, -INFINITY) - 1;
	return key_of(source, threshold) - (test == TG_TREE_LT || test == TG_TREE_GTE);
}

/* The slots in ranks of a coded split's members. */
static inline uint32_t
member_slots(const Packing *packing, int64_t split, uint32_t *first)
{
	const TgTrees *source = packing->source;
	int64_t start;
	int64_t end;

	*first = (uint32_t) split;
	if (source->tests[split] != TG_TREE_MEMBER)
		return !isnan(tg_trees_number(source, source->thresholds, split));
	start = end = packing->set_starts[split];
	while (end < source->nmembers && !isnan(tg_trees_number(source, source->members, end)))
		end++;
	*first = (uint32_t) (source->nsplits + start);
	return (uint32_t) (end - start);
}

static inline TgForestProbe *
probe_for(const Packing *packing, int64_t split)
{
	const TgTrees *source = packing->source;

	return &packing
				->probes[packing->probe_of[2 * source->features[split] + is_coded(source, split)]];
}

/* Whether a split that some root leads to is a step of a sweep. */
static inline bool
is_swept(const Packing *packing, int64_t split)
{
	const TgForestTree *tree = &packing->trees[packing->tree_of[split] - 1];

	return tree->swept && (!tree->walked || packing->on_top[split]);
}

/* Given source, host, kernels and head.numbered, fills in all that comes before the block. */
extern void tg_forest_plan(Packing *packing);

#endif /* TG_KERNELS_FOREST_PACKING_H */
