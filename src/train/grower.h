/*
 * grower.h
 *	  Growing one tree of a boosted model, by Newton's method on histograms.
 */
#ifndef TG_TRAIN_GROWER_H
#define TG_TRAIN_GROWER_H

#include "train/margins.h"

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

extern TgGrower *tg_grower_create(TgMargins *margins, TgGrowth growth);

/* Grows a tree and adds it to one output's margins. It lasts until the next is grown. */
extern TgTree tg_grower_grow(TgGrower *grower, int output);

#endif /* TG_TRAIN_GROWER_H */
