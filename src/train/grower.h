/*
 * grower.h
 *	  Growing one tree of a boosted model, by Newton's method on histograms.
 */
#ifndef TG_TRAIN_GROWER_H
#define TG_TRAIN_GROWER_H

#include "train/binning.h"

typedef struct TgGrowth
{
	int max_depth;
	int min_leaf;
	int max_features; /* that a node tries */
	double l2;
	double learning_rate;
} TgGrowth;

typedef struct TgTree
{
	TgTreeNode *nodes;
	int count;
} TgTree;

typedef struct TgGrower TgGrower;

/* Bins the examples, and starts their margins at base, which has one for each output. */
extern TgGrower *tg_grower_create(TgTraining *training, TgGrowth growth, const double *base);

/*
 * Scores the margins of each part. This begins a round: the trees of all outputs are then fitted to
 * the derivatives as they are now.
 */
extern void tg_grower_measure(TgGrower *grower, TgScore *scores);

/* Grows a tree and adds it to one output's margins. It lasts until the next is grown. */
extern TgTree tg_grower_grow(TgGrower *grower, int output);

#endif /* TG_TRAIN_GROWER_H */
