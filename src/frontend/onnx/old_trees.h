/*
 * old_trees.h
 *	  The trees of a TreeEnsembleClassifier or TreeEnsembleRegressor, checked and linked.
 *
 * Everything is allocated in the current memory context.
 */
#ifndef TG_FRONTEND_ONNX_OLD_TREES_H
#define TG_FRONTEND_ONNX_OLD_TREES_H

#include "ops/ml/forest.h"

typedef enum Aggregate
{
	AGGREGATE_SUM,
	AGGREGATE_AVERAGE,
	AGGREGATE_MIN,
	AGGREGATE_MAX
} Aggregate;

typedef struct NodeId
{
	int64 tree;
	int64 node;
	int listed; /* its place in the attributes */
} NodeId;

typedef struct OldTrees
{
	const TgNode *old;
	TgDtype dtype; /* the caller's to set */
	Aggregate aggregate;
	int ntargets;
	int nfeatures;

	/* Sorted by id, so each tree's are together. Branches are places in these arrays. */
	int count;
	NodeId *ids;
	TgTreeNode *nodes;
	int *parents; /* how many branches lead to a node */

	int64 nweights;
	int *weight_leaves;
	const int64 *weight_targets;
	const double *weights;

	int64 nbase;
	const double *base;
} OldTrees;

extern OldTrees tg_old_trees_read(const TgNode *old, bool classifier);

#endif /* TG_FRONTEND_ONNX_OLD_TREES_H */
