/*
 * kmeans.c
 *	  k-means: several starts by greedy k-means++ are each refined on a sample, and the best of them
 *	  then on all examples, by Lloyd's iteration.
 */
#include "postgres.h"

#include <math.h>

#include "kernels/product.h"
#include "kernels/scaling.h"
#include "train/algebra.h"
#include "train/algorithm.h"

static const char *const options[] = {"k", "epochs", "standardize", NULL};

#define MAX_CLUSTERS 4096
#define SAMPLE_ROWS 10000

/* Starts for a few clusters. Among many, their luck evens out and one does. */
#define STARTS 10

/* The iteration ends when the loss falls by less than this share. */
#define TOLERANCE 1e-5

/* Distances that are computed at a time. */
#define BLOCK_DISTANCES 16384
#define MAX_BLOCK_ROWS 256

typedef struct Clustering
{
	const TgScalingKernels *kernels;
	TgRows *rows;
	int64 width;
	int64 sample;
	int block_rows;
	pg_prng_state random;

	/* Work space. */
	float *distances; /* [block_rows, centres] */
	float *norms;
	float *space; /* for one row */
	double *sums;
	double *weights;
	void *scratch;
} Clustering;

typedef struct Centres
{
	int count;
	float *at; /* [count, width] */
	double loss;
} Centres;

static inline const float *
example_of(const Clustering *clustering, const TgScan *scan, int i)
{
	return (const float *) scan->block + i * (clustering->width + 2);
}

static TgScan
begin_pass(Clustering *clustering, const float *centres, int count, int64 limit)
{
	TgScan scan = tg_scan_begin(clustering->rows, clustering->block_rows);

	for (int k = 0; k < count; k++)
		clustering->norms[k] = -clustering->kernels->squared_length(centres + k * clustering->width,
																	clustering->width) /
							   2;
	scan.end = Min(scan.end, limit);
	return scan;
}

/* For a block, x.c - c.c / 2: the squared distance is x.x less twice this. */
static const float *
closeness_of(const Clustering *clustering, const TgScan *scan, const float *centres, int count)
{
	TgProduct product = {.rows = scan->count,
						 .a = (const float *) scan->block,
						 .a_rows = {clustering->width + 2},
						 .a_depth = {1},
						 .b = tg_weights(centres, clustering->width, count, true),
						 .c = clustering->distances,
						 .c_stride = count,
						 .bias = clustering->norms,
						 .scratch = clustering->scratch};

	tg_product_kernels(tg_isa)->multiply(&product);
	return clustering->distances;
}

/* Draws an example of the sample with a chance in proportion to its cost. */
static void
draw_example(Clustering *clustering, const float *costs, double total, float *to)
{
	double left = pg_prng_double(&clustering->random) * total;
	int64 row = 0;

	while (row < clustering->sample - 1 && (left -= costs[row]) >= 0)
		row++;
	memcpy(to, tg_rows_read(clustering->rows, row, 1, clustering->space),
		   clustering->width * sizeof(float));
}

/*
 * What each example of the sample would cost with each candidate as one more centre: its weight
 * times its squared distance from the nearest. costs is NULL while there is no centre.
 */
static void
price_candidates(Clustering *clustering, const float *candidates, int count, const float *costs,
				 float *prices, double *totals)
{
	int64 width = clustering->width;

	memset(totals, 0, count * sizeof(double));
	for (TgScan scan = begin_pass(clustering, candidates, count, clustering->sample);
		 tg_scan_next(&scan);)
	{
		const float *closeness = closeness_of(clustering, &scan, candidates, count);

		for (int i = 0; i < scan.count; i++)
		{
			const float *example = example_of(clustering, &scan, i);
			float length = clustering->kernels->squared_length(example, width);

			for (int k = 0; k < count; k++)
			{
				float price = example[width + 1] * Max(length - 2 * closeness[i * count + k], 0);

				if (costs != NULL)
					price = Min(price, costs[scan.first + i]);
				prices[k * clustering->sample + scan.first + i] = price;
				totals[k] += price;
			}
		}
	}
}

static bool
is_centre(const Centres *centres, const float *point, int64 width)
{
	for (int k = 0; k < centres->count; k++)
		if (memcmp(centres->at + k * width, point, width * sizeof(float)) == 0)
			return true;
	return false;
}

/* Gives fewer centres than wanted if the sample has too few distinct examples. */
static void
seed_centres(Clustering *clustering, int wanted, Centres *centres)
{
	int64 width = clustering->width;
	int64 sample = clustering->sample;
	int tries = Min(2 + (int) log(wanted), wanted);
	float *candidates = palloc(tries * width * sizeof(float));
	float *costs = palloc((tries + 1) * sample * sizeof(float));
	float *prices = costs + sample;
	double *totals = palloc(tries * sizeof(double));
	double total = sample;

	for (int64 row = 0; row < sample; row++)
		costs[row] = 1;
	for (centres->count = 0; centres->count < wanted && total > 0; centres->count++)
	{
		int count = centres->count == 0 ? 1 : tries;
		int best = 0;

		for (int k = 0; k < count; k++)
			draw_example(clustering, costs, total, candidates + k * width);
		price_candidates(clustering, candidates, count, centres->count == 0 ? NULL : costs, prices,
						 totals);
		for (int k = 1; k < count; k++)
			if (totals[k] < totals[best])
				best = k;
		if (is_centre(centres, candidates + best * width, width))
			break;

		memcpy(centres->at + centres->count * width, candidates + best * width,
			   width * sizeof(float));
		memcpy(costs, prices + best * sample, sample * sizeof(float));
		total = totals[best];
	}
	pfree(candidates);
	pfree(costs);
	pfree(totals);
}

/* Moves each centre to the mean of the examples nearest to it. Returns their loss before that. */
static double
move_centres(Clustering *clustering, Centres *centres, int64 limit)
{
	int64 width = clustering->width;
	int count = centres->count;
	double loss = 0;
	double total = 0;

	memset(clustering->sums, 0, count * width * sizeof(double));
	memset(clustering->weights, 0, count * sizeof(double));
	for (TgScan scan = begin_pass(clustering, centres->at, count, limit); tg_scan_next(&scan);)
	{
		const float *closeness = closeness_of(clustering, &scan, centres->at, count);

		for (int i = 0; i < scan.count; i++, closeness += count)
		{
			const float *example = example_of(clustering, &scan, i);
			double weight = example[width + 1];
			int nearest = 0;

			for (int k = 1; k < count; k++)
				nearest = closeness[k] > closeness[nearest] ? k : nearest;
			loss += weight * (clustering->kernels->squared_length(example, width) -
							  2.0 * closeness[nearest]);
			clustering->weights[nearest] += weight;
			clustering->kernels->add_weighted(example, width, weight,
											  clustering->sums + nearest * width);
		}
	}

	for (int k = 0; k < count; k++)
	{
		total += clustering->weights[k];
		for (int64 j = k * width; clustering->weights[k] > 0 && j < (k + 1) * width; j++)
			centres->at[j] = (float) (clustering->sums[j] / clustering->weights[k]);
	}
	tg_training_check_sum(loss);
	return Max(loss, 0) / total;
}

/* Returns whether the iteration should go on. */
static bool
improve(Clustering *clustering, Centres *centres, int64 limit)
{
	double before = centres->loss;

	centres->loss = move_centres(clustering, centres, limit);
	return centres->loss < before * (1 - TOLERANCE);
}

static Clustering
make_clustering(TgTraining *training, int count)
{
	int64 width = training->width;
	Clustering clustering = {.rows = tg_examples_pack(training, TG_PART_TRAINING), .width = width};

	clustering.kernels = tg_scaling_kernels(tg_isa);
	clustering.sample = Min(training->counts[TG_PART_TRAINING], Max(SAMPLE_ROWS, 10 * count));
	clustering.block_rows = Min(Max(BLOCK_DISTANCES / count, 16), MAX_BLOCK_ROWS);
	clustering.random = tg_random_stream(training->seed, 1);
	clustering.distances = palloc(clustering.block_rows * count * sizeof(float));
	clustering.norms = palloc(count * sizeof(float));
	clustering.space = palloc(tg_rows_width(clustering.rows));
	clustering.sums = tg_memory_allocate(count * width * sizeof(double));
	clustering.weights = palloc(count * sizeof(double));
	clustering.scratch = tg_memory_allocate(TG_PRODUCT_SCRATCH);
	return clustering;
}

/* In float64, because x.x - 2 x.c + c.c cancels near a centre. */
static TgValue *
emit_distances(TgTraining *training, const Centres *centres)
{
	TgBuilder *builder = training->builder;
	int64 width = training->width;
	double *weights = tg_memory_allocate(centres->count * width * sizeof(double));
	double *bias = palloc(centres->count * sizeof(double));
	TgValue *squares =
		tg_emit(builder, "ReduceSumSquare", tg_emit_cast(builder, training->features, TG_FLOAT64),
				TG_INTS(builder, 1));

	for (int64 j = 0; j < centres->count * width; j++)
		weights[j] = -2.0 * centres->at[j];
	for (int k = 0; k < centres->count; k++)
		bias[k] = tg_algebra_dot(width, weights + k * width, weights + k * width) / 4;
	squares = tg_emit(builder, "Add", squares,
					  tg_training_affine(training, TG_FLOAT64, centres->count, weights, bias));
	return tg_emit(builder, "Sqrt", tg_emit(builder, "Abs", squares));
}

static TgValue *
train(TgTraining *training)
{
	int count = tg_option_int(training->options, "k", 8, 1, MAX_CLUSTERS);
	int max_epochs = tg_option_int(training->options, "epochs", 300, 1, 100000);
	int starts = Min(STARTS, 1 + 256 / count);
	Clustering clustering = make_clustering(training, count);
	size_t bytes = count * clustering.width * sizeof(float);
	Centres best = {.at = tg_memory_allocate(bytes), .loss = INFINITY};
	Centres tried = {.at = tg_memory_allocate(bytes)};
	TgProgress progress = tg_progress_begin("epoch", max_epochs);
	bool improving = true;

	for (int start = 0; start < starts; start++)
	{
		seed_centres(&clustering, count, &tried);
		tried.loss = INFINITY;
		for (int epoch = 0; epoch < max_epochs; epoch++)
			if (!improve(&clustering, &tried, clustering.sample))
				break;
		if (start == 0 || tried.loss < best.loss)
		{
			Centres beaten = best;

			best = tried;
			tried = beaten;
		}
	}

	best.loss = INFINITY;
	for (int epoch = 1; epoch <= max_epochs && improving; epoch++)
	{
		improving = improve(&clustering, &best, TG_ALL);
		training->history = tg_history_add(training->history, epoch, "loss", best.loss, NAN);
		tg_progress_report(&progress, epoch, best.loss, NAN);
	}
	return emit_distances(training, &best);
}

const TgAlgorithm tg_kmeans = {"kmeans", TG_TASK_BIT(TG_TASK_CLUSTERING), TG_FORM_DENSE, options,
							   train};
