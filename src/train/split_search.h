/*
 * split_search.h
 *	  The best split of a boosted tree's node, from its histograms.
 */
#ifndef TG_TRAIN_SPLIT_SEARCH_H
#define TG_TRAIN_SPLIT_SEARCH_H

#include "train/binning.h"

/* Quantities are in the units of a pair. */
typedef struct TgSplitSearch
{
	const TgPair *histograms;
	TgPair sum;
	int64 count;

	double l2;
	double least_second; /* that each side must have */
	int min_leaf;
	int max_features;
	pg_prng_state random; /* for the order in which features are tried */
} TgSplitSearch;

typedef struct TgBestSplit
{
	TgSplit split;
	TgPair yes_sum;
	double gain;
} TgBestSplit;

/* False if no split lowers the loss. */
extern bool tg_split_search(const TgBinning *binning, const TgSplitSearch *node, TgBestSplit *best);

#endif /* TG_TRAIN_SPLIT_SEARCH_H */
