/*
 * trees.h
 *	  Decision trees as plain arrays, laid out as ONNX's TreeEnsemble has them.
 */
#ifndef TG_KERNELS_TREES_H
#define TG_KERNELS_TREES_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of trees, splits, leaves and targets, each. A float32 can number this many exactly. */
#define TG_TREES_LIMIT (1 << 24)

/* When a split takes its yes branch. These numbers are ONNX's. */
typedef enum TgTreeTest
{
	TG_TREE_LEQ, /* feature <= threshold */
	TG_TREE_LT,
	TG_TREE_GTE,
	TG_TREE_GT,
	TG_TREE_EQ,
	TG_TREE_NEQ,   /* NaN always passes */
	TG_TREE_MEMBER /* the feature equals one of the members */
} TgTreeTest;

/* The arrays are borrowed. */
typedef struct TgTrees
{
	bool wide; /* the untyped arrays, and the input, hold double and not float */
	int64_t nfeatures;
	int64_t ntargets;

	int64_t ntrees;
	const int64_t *roots;

	int64_t nsplits;
	const int64_t *features;
	const uint8_t *tests;
	const void *thresholds;
	const int64_t *missing_yes; /* NULL if NaN never takes the yes branch */
	const int64_t *children[2]; /* no, then yes: a split or a leaf */
	const int64_t *child_is_leaf[2];

	/* The sets of the TG_TREE_MEMBER splits, in their order, each ended by NaN. */
	int64_t nmembers;
	const void *members;

	int64_t nleaves;
	const int64_t *targets;
	const void *values;
} TgTrees;

/* An element of one of the untyped arrays. */
static inline double
tg_trees_number(const TgTrees *trees, const void *array, int64_t index)
{
	return trees->wide ? ((const double *) array)[index] : ((const float *) array)[index];
}

/*
 * Returns NULL if every index is in range and the splits form separate trees. Otherwise returns
 * what is wrong, as a phrase that the number in *where completes. seen has nsplits zeros.
 */
extern const char *tg_trees_check(const TgTrees *trees, bool *seen, int64_t *where);

/* Finds where in members each TG_TREE_MEMBER split's set starts. starts has nsplits elements. */
extern void tg_trees_locate_sets(const TgTrees *trees, int64_t *starts);

/* Whether a split takes its yes branch, given the starts of the sets. */
extern bool tg_trees_decide(const TgTrees *trees, const int64_t *starts, int64_t split, double x);

#endif /* TG_KERNELS_TREES_H */
