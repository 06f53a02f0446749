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

#include "kernels/product.h"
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

/* The examples that the features' sizes are estimated from. */
#define SAMPLE_ROWS 4096

typedef struct Problem
{
	int64 width;
	int64 noutputs;
	int64 size; /* of a point */
	double l2;
	TgRows *rows[TG_NPARTS];
	const TgProductKernels *product;
	const TgObjectiveKernels *objective;

	/* Work space for one block. */
	float *weights;	  /* [noutputs, width] */
	float *margins;	  /* [noutputs, BLOCK] */
	float *residuals; /* [noutputs, BLOCK] */
	float *gradient;  /* [noutputs, width] */
	void *scratch;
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

static void
multiply(const Problem *problem, const float *a, TgWeights b, float *c, int64 c_stride, bool add)
{
	TgProduct product = {.rows = problem->noutputs,
						 .a = a,
						 .a_rows = {a == problem->weights ? problem->width : BLOCK},
						 .a_depth = {1},
						 .b = b,
						 .c = c,
						 .c_stride = c_stride,
						 .addend = add ? c : NULL,
						 .scratch = problem->scratch};

	problem->product->multiply(&product);
}

/* Adds a block of examples to the score and, unless that is NULL, to the gradient. */
static void
add_block(const Problem *problem, const double *at, const float *examples, int count,
		  TgScore *score, double *gradient)
{
	int64 width = problem->width;
	int64 nweights = problem->noutputs * width;
	float targets[BLOCK];
	float weights[BLOCK];
	float normalizers[BLOCK];
	TgObjective objective = {true,	  problem->noutputs, BLOCK,		 problem->margins,
							 targets, weights,			 normalizers};

	for (int i = 0; i < count; i++)
	{
		targets[i] = examples[i * (width + 2) + width];
		weights[i] = examples[i * (width + 2) + width + 1];
	}
	for (int k = 0; k < problem->noutputs; k++)
		for (int i = 0; i < BLOCK; i++)
			problem->margins[k * BLOCK + i] = (float) at[nweights + k];
	multiply(problem, problem->weights,
			 (TgWeights){examples, width, count, TG_LAYOUT_STRIDED, 1, width + 2}, problem->margins,
			 BLOCK, true);
	problem->objective->measure(&objective, count, score);
	if (gradient == NULL)
		return;

	for (int k = 0; k < problem->noutputs; k++)
	{
		float *residuals = problem->residuals + k * BLOCK;
		double sum = 0;

		problem->objective->derive(&objective, k, 0, count, residuals, NULL);
		for (int i = 0; i < count; i++)
			sum += residuals[i];
		gradient[nweights + k] += sum;
	}
	multiply(problem, problem->residuals,
			 (TgWeights){examples, count, width, TG_LAYOUT_STRIDED, width + 2, 1},
			 problem->gradient, width, false);
	for (int64 j = 0; j < nweights; j++)
		gradient[j] += problem->gradient[j];
}

static TgScore
pass_over(const Problem *problem, TgPart part, const double *at, double *gradient)
{
	TgScore score = {0};

	for (int64 j = 0; j < problem->noutputs * problem->width; j++)
		problem->weights[j] = (float) at[j];
	for (TgScan scan = tg_scan_begin(problem->rows[part], BLOCK); tg_scan_next(&scan);)
		add_block(problem, at, (const float *) scan.block, scan.count, &score, gradient);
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
					   .noutputs = training->noutputs,
					   .size = nweights + training->noutputs,
					   .l2 = tg_option_double(training->options, "l2", 1, 0, 1e12) /
							 training->mean_weight,
					   .product = tg_product_kernels(tg_isa),
					   .objective = tg_objective_kernels(tg_isa)};

	tg_memory_check((2.0 * MEMORY + 9) * problem.size * sizeof(double));
	for (int part = 0; part < TG_NPARTS; part++)
		problem.rows[part] = tg_examples_pack(training, part);
	problem.weights = tg_memory_allocate(nweights * sizeof(float));
	problem.gradient = tg_memory_allocate(nweights * sizeof(float));
	problem.margins = tg_memory_allocate(problem.noutputs * BLOCK * sizeof(float));
	problem.residuals = tg_memory_allocate(problem.noutputs * BLOCK * sizeof(float));
	problem.scratch = tg_memory_allocate(TG_PRODUCT_SCRATCH);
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

	memcpy(point.at + nweights, tg_training_base(training), problem.noutputs * sizeof(double));
	evaluate(&problem, &point);
	if (!isfinite(point.value))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the features are too large to be used without standardizing"));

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
