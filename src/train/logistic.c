/*
 * logistic.c
 *	  Logistic regression, for two classes or many, by L-BFGS.
 *
 * It minimises the weighted sum of the cross-entropies plus l2 / 2 times the squared weights, the
 * intercepts aside. Both are divided by the total weight here. A point is the weights of each
 * output in turn, and then the intercepts.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "train/algebra.h"
#include "train/algorithm.h"

static const char *const options[] = {"l2", "epochs", "standardize", NULL};

/* The steps that L-BFGS remembers. */
#define MEMORY 10

/* It has converged when no element of the gradient is larger. */
#define TOLERANCE 1e-5

/* A step must bring this share of the fall that its slope promises, or it is halved. */
#define SUFFICIENT_FALL 1e-4
#define MAX_HALVINGS 20

#define BLOCK TG_OBJECTIVE_BLOCK

/* The examples that the starting point and the features' sizes are estimated from. */
#define SAMPLE_ROWS 4096

typedef struct Problem
{
	int64 width;
	int64 nnumbers;
	int64 ncategories;
	int64 noutputs;
	int64 size; /* of a point */
	double l2;
	const TgObjectiveKernels *kernels;

	/*
	 * A tile holds BLOCK sparse examples: each column's values in turn, the targets and the
	 * weights. The last is filled up with zeros.
	 */
	TgRows *tiles[TG_NPARTS];

	float *weights; /* [noutputs, width] */
	float *margins; /* [noutputs, BLOCK] */
} Problem;

typedef struct Point
{
	double *at;
	double *gradient;
	double value;
	TgScore score;
} Point;

/* Step i went by moves[i], and changed the gradient by changes[i]. The newest is the last. */
typedef struct Memory
{
	int count;
	double *moves[MEMORY];
	double *changes[MEMORY];
	double *scales; /* a guess at the diagonal of the inverse Hessian */
} Memory;

static TgRows *
make_tiles(TgTraining *training, TgPart part)
{
	TgExamples block = tg_examples_begin_sparse(training, part);
	size_t width = block.width;
	size_t bytes = (width + 2) * BLOCK * sizeof(float);
	TgRows *tiles = tg_training_buffer(training, bytes);
	float *tile = NULL;

	tg_memory_check(bytes);
	while (tg_examples_next(&block))
		for (int first = 0, count; first < block.count; first += count)
		{
			int place = (block.first + first) % BLOCK;
			const double *features = block.features + first * width;

			if (place == 0)
				tile = memset(tg_rows_add(tiles, 1), 0, bytes);
			count = Min(block.count - first, BLOCK - place);
			for (size_t j = 0; j < width; j++)
				for (int i = 0; i < count; i++)
					tile[j * BLOCK + place + i] = (float) features[i * width + j];
			for (int i = 0; i < count; i++)
			{
				tile[width * BLOCK + place + i] = (float) block.targets[first + i];
				tile[(width + 1) * BLOCK + place + i] = (float) block.weights[first + i];
			}
		}
	return tiles;
}

static void
combine_categories(const float *indexes, int64 ncategories, const float *weights, float *margins)
{
	for (const float *end = indexes + ncategories * BLOCK; indexes < end; indexes += BLOCK)
		for (int i = 0; i < BLOCK; i++)
			margins[i] += weights[(int) indexes[i]];
}

static void
correlate_categories(const float *indexes, int64 ncategories, const float *residuals,
					 double *gradient)
{
	for (int i = 0; i < BLOCK; i++)
		for (int64 j = 0; j < ncategories; j++)
			gradient[(int) indexes[j * BLOCK + i]] += residuals[i];
}

/* Scores a part's examples at a point, and adds to the gradient unless that is NULL. */
static TgScore
pass_over(const Problem *problem, TgPart part, const double *at, double *gradient)
{
	const TgObjectiveKernels *kernels = problem->kernels;
	int64 width = problem->width;
	int64 nweights = problem->noutputs * width;
	TgScore score = {0};

	for (int64 j = 0; j < nweights; j++)
		problem->weights[j] = (float) at[j];
	for (TgScan scan = tg_scan_begin(problem->tiles[part], 1); tg_scan_next(&scan);)
	{
		const float *tile = (const float *) scan.block;
		const float *indexes = tile + problem->nnumbers * BLOCK;
		const float *targets = indexes + problem->ncategories * BLOCK;
		float normalizers[BLOCK];
		float residuals[BLOCK];
		TgObjective objective = {.classes = true,
								 .noutputs = problem->noutputs,
								 .stride = BLOCK,
								 .margins = problem->margins,
								 .targets = targets,
								 .weights = targets + BLOCK,
								 .normalizers = normalizers};

		for (int k = 0; k < problem->noutputs; k++)
		{
			CHECK_FOR_INTERRUPTS();
			kernels->combine(tile, problem->nnumbers, problem->weights + k * width,
							 (float) at[nweights + k], problem->margins + k * BLOCK);
			combine_categories(indexes, problem->ncategories, problem->weights + k * width,
							   problem->margins + k * BLOCK);
		}
		kernels->measure(&objective, BLOCK, &score);
		for (int k = 0; gradient != NULL && k < problem->noutputs; k++)
		{
			CHECK_FOR_INTERRUPTS();
			kernels->derive(&objective, k, 0, BLOCK, residuals, NULL);
			kernels->correlate(tile, problem->nnumbers, residuals, gradient + k * width,
							   gradient + nweights + k);
			if (problem->ncategories > 0)
				correlate_categories(indexes, problem->ncategories, residuals,
									 gradient + k * width);
		}
	}
	return score;
}

static void
evaluate(const Problem *problem, Point *point)
{
	int64 nweights = problem->noutputs * problem->width;

	memset(point->gradient, 0, problem->size * sizeof(double));
	point->score = pass_over(problem, TG_PART_TRAINING, point->at, point->gradient);
	point->value =
		(point->score.loss + problem->l2 / 2 * tg_algebra_dot(nweights, point->at, point->at)) /
		point->score.weight;
	for (int64 j = 0; j < problem->size; j++)
		point->gradient[j] =
			(point->gradient[j] + (j < nweights ? problem->l2 * point->at[j] : 0)) /
			point->score.weight;
}

static double *
make_vector(const Problem *problem)
{
	return palloc_extended(problem->size * sizeof(double), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

/* The column of a rare category is far smaller than a standardised one, and needs longer steps. */
static double *
guess_scales(const TgTraining *training, const Problem *problem)
{
	int64 rows = training->counts[TG_PART_TRAINING];
	int64 sample = Min(rows, SAMPLE_ROWS);
	double *squares = palloc0(problem->width * sizeof(double));
	double *scales = make_vector(problem);

	for (TgExamples block = tg_examples_begin(training, TG_PART_TRAINING, sample);
		 tg_examples_next(&block);)
		for (int i = 0; i < block.count; i++)
			for (int64 j = 0; j < problem->width; j++)
				squares[j] +=
					block.features[i * problem->width + j] * block.features[i * problem->width + j];

	for (int64 j = 0; j < problem->size; j++)
		scales[j] =
			j >= problem->noutputs * problem->width
				? 4
				: 1 / ((squares[j % problem->width] + 1) / (4 * sample) + problem->l2 / rows);
	return scales;
}

static void
add_multiple(int64 size, double factor, const double *from, double *to)
{
	for (int64 j = 0; j < size; j++)
		to[j] += factor * from[j];
}

/* The two-loop recursion: the remembered inverse Hessian times the gradient. */
static void
find_ascent(int64 size, const Memory *memory, const double *gradient, double *ascent)
{
	double shares[MEMORY];
	double curvatures[MEMORY];
	double length = 1;

	memcpy(ascent, gradient, size * sizeof(double));
	for (int i = memory->count - 1; i >= 0; i--)
	{
		curvatures[i] = tg_algebra_dot(size, memory->moves[i], memory->changes[i]);
		shares[i] = tg_algebra_dot(size, memory->moves[i], ascent) / curvatures[i];
		add_multiple(size, -shares[i], memory->changes[i], ascent);
	}
	if (memory->count > 0)
	{
		const double *change = memory->changes[memory->count - 1];
		double norm = 0;

		for (int64 j = 0; j < size; j++)
			norm += change[j] * change[j] * memory->scales[j];
		length = curvatures[memory->count - 1] / norm;
	}
	for (int64 j = 0; j < size; j++)
		ascent[j] *= length * memory->scales[j];
	for (int i = 0; i < memory->count; i++)
		add_multiple(size,
					 shares[i] - tg_algebra_dot(size, memory->changes[i], ascent) / curvatures[i],
					 memory->moves[i], ascent);
}

static void
remember(const Problem *problem, Memory *memory, const Point *from, const Point *to)
{
	double *move = make_vector(problem);
	double *change = make_vector(problem);

	for (int64 j = 0; j < problem->size; j++)
	{
		move[j] = to->at[j] - from->at[j];
		change[j] = to->gradient[j] - from->gradient[j];
	}

	/* The loss is convex, so only rounding can make it seem to curve the other way. */
	if (tg_algebra_dot(problem->size, move, change) <= 0)
	{
		pfree(move);
		pfree(change);
		return;
	}
	if (memory->count == MEMORY)
	{
		pfree(memory->moves[0]);
		pfree(memory->changes[0]);
		memory->count--;
		memmove(memory->moves, memory->moves + 1, memory->count * sizeof(double *));
		memmove(memory->changes, memory->changes + 1, memory->count * sizeof(double *));
	}
	memory->moves[memory->count] = move;
	memory->changes[memory->count++] = change;
}

/* False if float32 can tell no lower point along the direction. */
static bool
descend(const Problem *problem, const Point *from, const double *ascent, Point *to)
{
	double slope = tg_algebra_dot(problem->size, from->gradient, ascent);

	for (int halvings = 0; halvings <= MAX_HALVINGS; halvings++)
	{
		double length = ldexp(1, -halvings);

		if (!(length * slope > 1e-9 * from->value))
			break;
		memcpy(to->at, from->at, problem->size * sizeof(double));
		add_multiple(problem->size, -length, ascent, to->at);
		evaluate(problem, to);
		if (to->value <= from->value - SUFFICIENT_FALL * length * slope)
			return true;
	}
	return false;
}

static bool
has_converged(const Problem *problem, const Point *point)
{
	for (int64 j = 0; j < problem->size; j++)
		if (fabs(point->gradient[j]) > TOLERANCE)
			return false;
	return true;
}

static Problem
make_problem(TgTraining *training)
{
	int64 nweights = (int64) training->noutputs * training->width;
	Problem problem = {.width = training->width,
					   .nnumbers = training->nnumbers,
					   .ncategories = training->ncategories,
					   .noutputs = training->noutputs,
					   .size = nweights + training->noutputs,
					   .l2 = tg_option_double(training->options, "l2", 1, 0, 1e12) /
							 training->mean_weight,
					   .kernels = tg_objective_kernels(tg_isa)};

	tg_memory_check((2.0 * MEMORY + 9) * problem.size * sizeof(double));
	for (int part = 0; part < TG_NPARTS; part++)
		problem.tiles[part] = make_tiles(training, part);
	problem.weights = tg_memory_allocate(nweights * sizeof(float));
	problem.margins = tg_memory_allocate(problem.noutputs * BLOCK * sizeof(float));
	return problem;
}

static TgValue *
train(TgTraining *training)
{
	int max_steps = tg_option_int(training->options, "epochs", 200, 1, 100000);
	Problem problem = make_problem(training);
	int64 nweights = problem.size - problem.noutputs;
	Memory memory = {.scales = guess_scales(training, &problem)};
	Point point = {make_vector(&problem), make_vector(&problem)};
	Point next = {make_vector(&problem), make_vector(&problem)};
	double *ascent = make_vector(&problem);
	TgProgress progress = tg_progress_begin("step", max_steps);

	memcpy(point.at + nweights, tg_training_base(training, SAMPLE_ROWS),
		   problem.noutputs * sizeof(double));
	evaluate(&problem, &point);
	tg_training_check_sum(point.value);

	for (int step = 1; step <= max_steps && !has_converged(&problem, &point); step++)
	{
		Point previous = point;
		TgScore scores[TG_NPARTS];

		find_ascent(problem.size, &memory, point.gradient, ascent);
		if (!descend(&problem, &point, ascent, &next))
			break;
		remember(&problem, &memory, &point, &next);
		point = next;
		next = previous;

		scores[TG_PART_TRAINING] = point.score;
		scores[TG_PART_VALIDATION] = pass_over(&problem, TG_PART_VALIDATION, point.at, NULL);
		tg_training_record(training, step, scores);
		tg_progress_report(&progress, step, tg_training_loss(training, point.score),
						   tg_training_loss(training, scores[TG_PART_VALIDATION]));
	}
	return tg_training_link(training, tg_training_affine(training, TG_FLOAT32, training->noutputs,
														 point.at, point.at + nweights));
}

const TgAlgorithm tg_logistic = {"logistic", TG_TASK_BIT(TG_TASK_CLASSIFICATION), TG_FORM_DENSE,
								 options, train};
