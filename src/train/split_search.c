/*
 * split_search.c
 *	  Finding the split that lowers a second-order approximation of the loss the most.
 *
 * Histograms hold no counts. A side's rows are estimated from its share of the second derivative.
 */
#include "postgres.h"

#include <float.h>

#include "train/split_search.h"

/* Categories are free to be ordered by noise, so they are shrunk as if by this many more rows. */
#define CATEGORY_PRIOR_ROWS 10

/* Lists the bins from first on that have rows. */
static void
list_bins(TgCut *cut, const TgPair *histogram, int first, int nbins)
{
	for (int bin = first; bin < nbins; bin++)
		if (histogram[bin] != 0)
			cut->bins[cut->nbins++] = bin;
}

/* Missing values are tried on each side. Sets the cut if it is the best so far. */
static void
search_numbers(const TgBinning *binning, const TgPair *histogram, int feature, TgCutSearch *search,
			   TgCut *cut)
{
	int nbins = binning->nbins[feature];

	for (int missing_first = 0; missing_first <= (histogram[0] != 0); missing_first++)
	{
		int last = 1 + binning->kernels->best_cut(search, missing_first ? histogram[0] : 0,
												  histogram + 1, nbins - 1);

		if (last == 0)
			continue;
		cut->feature = feature;
		cut->nbins = 0;
		list_bins(cut, histogram, !missing_first, last + 1);
		cut->nfirst = cut->nbins;
		list_bins(cut, histogram, last + 1, nbins);
		list_bins(cut, histogram, 0, !missing_first);
	}
}

/* The best subset is a prefix of the categories in the order of their Newton steps. */
static void
search_categories(const TgBinning *binning, const TgPair *histogram, int feature, double prior,
				  TgCutSearch *search, TgCut *cut)
{
	TgCut sorted = {feature};
	double steps[TG_BINS];
	TgPair bins[TG_BINS];
	float l2 = search->l2;

	list_bins(&sorted, histogram, 0, binning->nbins[feature]);
	for (int i = 0; i < sorted.nbins; i++)
	{
		TgPair pair = histogram[sorted.bins[i]];

		steps[sorted.bins[i]] = tg_pair_gradient(pair) / (tg_pair_second(pair) + prior);
	}
	tg_cut_sort(&sorted, steps);
	for (int i = 0; i < sorted.nbins; i++)
		bins[i] = histogram[sorted.bins[i]];

	search->l2 += prior;
	sorted.nfirst = 1 + binning->kernels->best_cut(search, 0, bins, sorted.nbins);
	search->l2 = l2;
	if (sorted.nfirst > 0)
		*cut = sorted;
}

static double
score_of(TgPair sum, double l2)
{
	return (double) tg_pair_gradient(sum) * tg_pair_gradient(sum) / (tg_pair_second(sum) + l2);
}

bool
tg_split_search(const TgBinning *binning, const TgSplitSearch *node, TgBestSplit *best)
{
	double per_row = (double) tg_pair_second(node->sum) / Max(node->count, 1);
	double least = Max((node->min_leaf - 0.5) * per_row, node->least_second);
	double unsplit = score_of(node->sum, node->l2);

	/* The margin keeps rounding from passing for gain. */
	TgCutSearch search = {node->sum, node->l2, least, unsplit * (1 + 8 * FLT_EPSILON)};
	TgPermutation draw = tg_permutation(binning->width, node->random);
	TgCut cut = {0};
	const TgPair *histogram;
	TgPair first = 0;

	if (node->count / 2 < node->min_leaf || tg_pair_second(node->sum) < 2 * least)
		return false;

	/* More than max_features are tried as long as none of them helps. */
	for (int drawn = 0; drawn < binning->width && (drawn < node->max_features || cut.nfirst == 0);
		 drawn++)
	{
		int feature = tg_permute(&draw, drawn);

		histogram = node->histograms + (size_t) feature * TG_HISTOGRAM_STRIDE;
		if (binning->ncodes[feature] > 0)
			search_categories(binning, histogram, feature,
							  Min(CATEGORY_PRIOR_ROWS, node->min_leaf) * per_row, &search, &cut);
		else
			search_numbers(binning, histogram, feature, &search, &cut);
	}
	if (cut.nfirst == 0)
		return false;

	histogram = node->histograms + (size_t) cut.feature * TG_HISTOGRAM_STRIDE;
	for (int i = 0; i < cut.nfirst; i++)
		first += histogram[cut.bins[i]];
	cut.first_heavier = tg_pair_second(first) > tg_pair_second(node->sum - first);
	tg_split_from_cut(binning, &cut, &best->split);
	best->yes_sum = best->split.yes[cut.bins[0]] ? first : node->sum - first;
	best->gain = score_of(first, node->l2) + score_of(node->sum - first, node->l2) - unsplit;
	return true;
}
