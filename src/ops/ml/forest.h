/*
 * forest.h
 *	  How importers and trainers describe decision trees, and put them in a graph.
 *
 * The trees become one ai.onnx.ml TreeEnsemble that sums them. A base score, an average and a link
 * are ordinary nodes for the caller to emit after it. A forest lives in the current memory context,
 * which must be the graph's.
 */
#ifndef TG_OPS_FOREST_H
#define TG_OPS_FOREST_H

#include "kernels/trees.h"
#include "ops/builder.h"

/* A node's feature, if it is a leaf. */
#define TG_TREE_LEAF (-1)

/* A tree's target, if each leaf has a value for every target. */
#define TG_ALL_TARGETS (-1)

/*
 * The graph property that lists, as a JSON array, the total gain of each column of the trees'
 * input.
 */
#define TG_PROPERTY_TREE_GAINS "tgraph.tree_gains"

/*
 * The attribute that comes with it: the share of each split's cover that went to its yes branch.
 * ONNX's checker passes over names that begin so. ONNX Runtime loads no float64 trees that have
 * nodes_hitrates, of either type.
 */
#define TG_ATTR_TREE_SHARES "__yes_shares"

typedef struct TgTreeNode
{
	int feature;  /* a column of the input, or TG_TREE_LEAF */
	double cover; /* the weight of the training rows that came here; 0 if unknown */

	/* A split. */
	TgTreeTest test;
	bool missing_yes; /* where NaN goes */
	double threshold; /* exact: it need not be a number of the forest's type */
	const double *members;
	int nmembers;
	int yes; /* places in the tree's array */
	int no;
	double gain;

	/* A leaf. */
	double value;
	const double *values; /* instead, in a tree for TG_ALL_TARGETS */
} TgTreeNode;

typedef struct TgForest TgForest;

/* dtype, float32 or float64, is what features are compared in and leaves are summed in. */
extern TgForest *tg_forest_create(TgDtype dtype, int nfeatures, int ntargets);

/*
 * Copies the tree whose root is nodes[0]. Nodes may be in any order, and those that the root does
 * not lead to are ignored. Raises an error for an index out of range or a split reached twice.
 * Either all trees of a forest are for TG_ALL_TARGETS, or none is.
 */
extern void tg_forest_add_tree(TgForest *forest, const TgTreeNode *nodes, int count, int target);

/* Makes column i of the splits so far column places[i], of nfeatures in all. */
extern void tg_forest_renumber(TgForest *forest, const int *places, int nfeatures);

/*
 * Takes input [N, nfeatures], casts it to the forest's type, and returns the sums [N, ntargets].
 *
 * TreeEnsemble gives a leaf one target. So trees for TG_ALL_TARGETS yield their leaves' numbers,
 * and a Cast, a Gather from a table of values and a ReduceSum follow.
 */
extern TgValue *tg_forest_emit(TgBuilder *builder, TgForest *forest, TgValue *input);

/* The arrays of a TreeEnsemble node whose input is typed. Only their lengths are checked. */
extern TgTrees tg_forest_read(const TgNode *node);

/* Raises an error unless an attribute of a node of trees has the expected number of elements. */
extern void tg_forest_check_length(const TgNode *node, const char *name, int64 found,
								   int64 expected);

/* Raises an error unless tg_trees_check accepts them. */
extern void tg_forest_check(const TgNode *node, const TgTrees *trees);

/* Whether a split is the kind that stands in for a tree of one leaf. */
extern bool tg_forest_is_stump(const TgTrees *trees, int64 split);

#endif /* TG_OPS_FOREST_H */
