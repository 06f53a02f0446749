/*
 * random_forest.c
 *	  Random forests: deep trees, each on a bootstrap sample, trying a few features at each split.
 *
 * Gini impurity and variance are one criterion here. Each example adds its weight to the output of
 * its class, or its weighted target to the only output, and a split is scored by the sum over both
 * sides and all outputs of sum^2 / weight.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "model/model.h"
#include "train/bootstrap.h"

static const char *const options[] = {"trees", "max_depth", "min_leaf", "max_features", NULL};

/* By default a tree has no more than about this many leaves. */
#define USUAL_LEAVES 10000

/* What a leaf and its split take, beside their values, when the forest is run. */
#define LEAF_BYTES 64

/* A tally is an array of these, and then a sum for each output. */
enum
{
	TALLY_ROWS,
	TALLY_WEIGHT,
	TALLY_SUMS
};

/* What an example adds to a tally. */
typedef struct Share
{
	float weight;
	float amount;
	int slot;
} Share;

typedef struct Planter
{
	const TgTraining *training;
	const TgBinning *binning;
	TgBootstrap bootstrap;
	int max_depth;
	int min_leaf;
	int max_features;
	int tally_size;

	pg_prng_state random;
	int *features;	   /* shuffled as they are drawn */
	Share *shares;	   /* of the rows of the node that is being split, in their order */
	double *total;	   /* their tally */
	double *side;	   /* a tally */
	double *histogram; /* a tally for each bin; all zeros between uses */

	TgTreeNode *nodes;
	int nnodes;
	int capacity;
} Planter;

static inline void
add_share(double *tally, Share share)
{
	tally[TALLY_ROWS] += 1;
	tally[TALLY_WEIGHT] += share.weight;
	tally[share.slot] += share.amount;
}

static inline double *
tally_of(const Planter *planter, int bin)
{
	return planter->histogram + bin * planter->tally_size;
}

static inline Share
share_of(const Planter *planter, float weight, float target)
{
	return planter->training->noutputs > 1 ? (Share){weight, weight, TALLY_SUMS + (int) target}
										   : (Share){weight, weight * target, TALLY_SUMS};
}

/* Sets the total, and the shares of rows in the chunk. Returns whether the targets differ. */
static bool
gather_shares(Planter *planter, const TgSample *sample)
{
	const uint32 *rows = planter->bootstrap.chunks->rows + sample->begin;
	const float *targets = planter->bootstrap.chunks->targets;
	bool mixed = false;
	float first = 0;

	memset(planter->total, 0, planter->tally_size * sizeof(double));
	if (sample->records == NULL)
		for (int64 i = 0; i < sample->count; i++)
		{
			planter->shares[i] =
				share_of(planter, planter->bootstrap.weights[rows[i]], targets[rows[i]]);
			add_share(planter->total, planter->shares[i]);
			mixed |= targets[rows[i]] != targets[rows[0]];
		}
	else
		for (TgScan scan = tg_scan_begin(sample->records, 0); tg_scan_next(&scan);)
			for (int i = 0; i < scan.count; i++)
			{
				const TgRecord *record = tg_record_at(&planter->bootstrap, &scan, i);

				if (scan.first + i == 0)
					first = record->target;
				add_share(planter->total, share_of(planter, record->weight, record->target));
				mixed |= record->target != first;
			}
	return mixed;
}

static void
tally_records(Planter *planter, TgRows *records, int feature)
{
	for (TgScan scan = tg_scan_begin(records, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
		{
			const TgRecord *record = tg_record_at(&planter->bootstrap, &scan, i);

			add_share(tally_of(planter, record->bins[feature]),
					  share_of(planter, record->weight, record->target));
		}
}

/* Fills the histogram, and lists the bins that have rows. A small node touches few of them. */
static void
fill_histogram(Planter *planter, const TgSample *sample, TgCut *cut)
{
	const uint8 *column =
		planter->bootstrap.chunks->columns + cut->feature * planter->bootstrap.chunks->capacity;
	const uint32 *rows = planter->bootstrap.chunks->rows + sample->begin;
	int64 count = sample->count;
	uint64 touched[TG_BINS / 64] = {0};

	cut->nbins = 0;
	if (sample->records != NULL || count > TG_BINS)
	{
		if (sample->records != NULL)
			tally_records(planter, sample->records, cut->feature);
		else
			for (int64 i = 0; i < count; i++)
				add_share(tally_of(planter, column[rows[i]]), planter->shares[i]);
		for (int bin = 0; bin < planter->binning->nbins[cut->feature]; bin++)
			if (tally_of(planter, bin)[TALLY_ROWS] > 0)
				cut->bins[cut->nbins++] = bin;
		return;
	}

	for (int64 i = 0; i < count; i++)
	{
		uint8 bin = column[rows[i]];

		add_share(tally_of(planter, bin), planter->shares[i]);
		touched[bin / 64] |= UINT64CONST(1) << bin % 64;
	}
	for (int word = 0; word < TG_BINS / 64; word++)
		for (uint64 bits = touched[word]; bits != 0; bits &= bits - 1)
			cut->bins[cut->nbins++] = word * 64 + pg_rightmost_one_pos64(bits);
}

/* Tries each prefix of the candidate's bins as one side. */
static void
try_prefixes(Planter *planter, TgCut *candidate, TgCut *best, double *best_score)
{
	const double *total = planter->total;
	double *side = memset(planter->side, 0, planter->tally_size * sizeof(double));

	candidate->nfirst = 0;
	for (int i = 0; i < candidate->nbins - 1; i++)
	{
		const double *tally = tally_of(planter, candidate->bins[i]);
		double rows = side[TALLY_ROWS] += tally[TALLY_ROWS];
		double weight = side[TALLY_WEIGHT] += tally[TALLY_WEIGHT];
		double rest = total[TALLY_WEIGHT] - weight;
		double squares[2] = {0};
		double score;

		for (int k = TALLY_SUMS; k < planter->tally_size; k++)
		{
			side[k] += tally[k];
			squares[0] += side[k] * side[k];
			squares[1] += (total[k] - side[k]) * (total[k] - side[k]);
		}
		if (rows < planter->min_leaf || total[TALLY_ROWS] - rows < planter->min_leaf || rest <= 0)
			continue;
		score = (squares[0] * rest + squares[1] * weight) / (weight * rest);
		if (score > *best_score)
		{
			*best_score = score;
			candidate->nfirst = i + 1;
			candidate->first_heavier = weight > rest;
		}
	}
	if (candidate->nfirst > 0)
		*best = *candidate;
}

/* By their mean target or, of many classes, by their share of the node's commonest. */
static void
sort_categories(const Planter *planter, TgCut *candidate)
{
	double means[TG_BINS];
	int slot = TALLY_SUMS;

	for (int k = TALLY_SUMS; k < planter->tally_size; k++)
		if (planter->total[k] > planter->total[slot])
			slot = k;
	for (int i = 0; i < candidate->nbins; i++)
	{
		const double *tally = tally_of(planter, candidate->bins[i]);

		means[candidate->bins[i]] = tally[slot] / tally[TALLY_WEIGHT];
	}
	tg_cut_sort(candidate, means);
}

/* Returns the best cut's score, or -1. A feature that is constant in the node uses up no try. */
static double
find_cut(Planter *planter, const TgSample *sample, TgCut *best)
{
	int width = planter->binning->width;
	double best_score = -1;

	for (int drawn = 0, tried = 0; drawn < width && tried < planter->max_features; drawn++)
	{
		int pick = pg_prng_uint64_range(&planter->random, drawn, width - 1);
		TgCut candidate;
		bool categories;

		CHECK_FOR_INTERRUPTS();
		candidate.feature = planter->features[pick];
		planter->features[pick] = planter->features[drawn];
		planter->features[drawn] = candidate.feature;
		categories = planter->binning->ncodes[candidate.feature] > 0;

		fill_histogram(planter, sample, &candidate);
		tried += candidate.nbins > 1;
		if (categories)
			sort_categories(planter, &candidate);
		try_prefixes(planter, &candidate, best, &best_score);

		/* Missing values were tried on the first side; now on the other. */
		if (!categories && candidate.nbins > 1 && candidate.bins[0] == 0)
		{
			memmove(candidate.bins, candidate.bins + 1, candidate.nbins - 1);
			candidate.bins[candidate.nbins - 1] = 0;
			try_prefixes(planter, &candidate, best, &best_score);
		}
		for (int i = 0; i < candidate.nbins; i++)
			memset(tally_of(planter, candidate.bins[i]), 0, planter->tally_size * sizeof(double));
	}
	return best_score;
}

static void
make_leaf(const Planter *planter, TgTreeNode *node)
{
	const TgTraining *training = planter->training;
	double *values = palloc(training->noutputs * sizeof(double));

	for (int k = 0; k < training->noutputs; k++)
		values[k] =
			planter->total[TALLY_SUMS + k] / planter->total[TALLY_WEIGHT] * training->target_scale;
	node->value = values[0];
	node->values = values;
}

/* Grows the subtree of a sample, which it uses up, and returns its root's place. */
static int
grow(Planter *planter, TgSample sample, int depth)
{
	const double *total = planter->total;
	TgTreeNode node = {.feature = TG_TREE_LEAF};
	int place = planter->nnodes++;
	double score = -1;
	TgCut cut;

	if (planter->nnodes > planter->capacity)
	{
		planter->capacity *= 2;
		planter->nodes = repalloc_huge(planter->nodes, planter->capacity * sizeof(TgTreeNode));
	}

	tg_bootstrap_load(&planter->bootstrap, &sample);
	if (gather_shares(planter, &sample) && depth < planter->max_depth &&
		sample.count / 2 >= planter->min_leaf)
		score = find_cut(planter, &sample, &cut);
	node.cover = total[TALLY_WEIGHT];
	if (score < 0)
	{
		make_leaf(planter, &node);
		if (sample.records != NULL)
			tg_rows_free(sample.records);
	}
	else
	{
		TgSplit split;
		TgSample sides[2];

		for (int k = TALLY_SUMS; k < planter->tally_size; k++)
			score -= total[k] * total[k] / total[TALLY_WEIGHT];
		node.gain = Max(score, 0);
		tg_split_from_cut(planter->binning, &cut, &split);
		tg_split_describe(planter->binning, &split, &node);
		tg_bootstrap_partition(&planter->bootstrap, &sample, &split, sides);
		node.yes = grow(planter, sides[true], depth + 1);
		node.no = grow(planter, sides[false], depth + 1);
	}
	planter->nodes[place] = node;
	return place;
}

/* Leaves grow with the table, and so that the forest fits in memory and in a model. */
static int64
usual_min_leaf(const TgTraining *training, int ntrees, int64 rows)
{
	double bytes = Min(tg_work_mem * 1024.0, TG_MAX_MODEL_BYTES / 2.0);
	double leaves = bytes / ntrees / (LEAF_BYTES + 2 * training->noutputs * sizeof(double));

	return 1 + (int64) Min(rows / (2 * Min(leaves, USUAL_LEAVES)), rows / 8.0);
}

static Planter
make_planter(TgTraining *training, int ntrees)
{
	int width = training->width;
	Planter planter = {
		.training = training, .tally_size = TALLY_SUMS + training->noutputs, .capacity = 64};
	size_t tally_bytes = planter.tally_size * sizeof(double);

	planter.max_depth = tg_option_int(training->options, "max_depth", 32, 1, 64);
	planter.max_features = tg_option_int(
		training->options, "max_features",
		training->task == TG_TASK_REGRESSION ? tg_usual_max_features(width) : (int) sqrt(width), 1,
		PG_INT32_MAX);
	planter.binning = tg_binning_learn(training);
	planter.bootstrap = tg_bootstrap_create(training, planter.binning, sizeof(Share));
	planter.min_leaf = tg_option_int(
		training->options, "min_leaf",
		usual_min_leaf(training, ntrees, planter.bootstrap.chunks->total), 1, PG_INT32_MAX);

	planter.random = tg_random_stream(training->seed, 1);
	planter.features = palloc(width * sizeof(int));
	for (int feature = 0; feature < width; feature++)
		planter.features[feature] = feature;
	planter.shares = tg_memory_allocate(planter.bootstrap.chunks->capacity * sizeof(Share));
	planter.total = palloc(tally_bytes);
	planter.side = palloc(tally_bytes);
	planter.histogram = palloc0(TG_BINS * tally_bytes);
	planter.nodes = palloc(planter.capacity * sizeof(TgTreeNode));
	return planter;
}

static TgValue *
train(TgTraining *training)
{
	int ntrees = tg_option_int(training->options, "trees", 100, 1, 100000);
	Planter planter = make_planter(training, ntrees);
	TgBuilder *builder = training->builder;
	TgForest *forest = tg_training_forest(training);
	TgProgress progress = tg_progress_begin("tree", ntrees);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph tree", ALLOCSET_DEFAULT_SIZES);
	double bytes = 0;
	TgValue *mean;

	for (int tree = 0; tree < ntrees; tree++)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		planter.nnodes = 0;
		grow(&planter, tg_bootstrap_draw(&planter.bootstrap, &planter.random), 0);
		MemoryContextSwitchTo(caller);

		tg_forest_check_size(&bytes, planter.nnodes, training->noutputs);
		tg_forest_add_tree(forest, planter.nodes, planter.nnodes,
						   training->noutputs > 1 ? TG_ALL_TARGETS : 0);
		MemoryContextReset(context);
		tg_progress_report(&progress, tree + 1, NAN, NAN);
	}

	mean = tg_forest_emit(builder, forest, training->features);
	mean =
		tg_emit(builder, "Div", mean, tg_builder_scalar(builder, mean->known.type.dtype, ntrees));
	if (training->task == TG_TASK_CLASSIFICATION)
		return mean;
	return tg_emit(builder, "Add", mean,
				   tg_builder_scalar(builder, TG_FLOAT64, training->target_mean));
}

const TgAlgorithm tg_random_forest = {"random_forest", TG_SUPERVISED, TG_FORM_NATIVE, options,
									  train};
