/*
 * algorithm.h
 *	  What an algorithm of train is given, and what it gives back.
 *
 * An algorithm is one file and one row of the table in train.c. It never sees a column or a NULL's
 * SQL form: it reads examples that are already encoded, and appends nodes to a graph in which the
 * same encoding has been emitted. Everything is allocated in the current memory context, which is
 * the graph's and is deleted when the model has been made.
 */
#ifndef TG_TRAIN_ALGORITHM_H
#define TG_TRAIN_ALGORITHM_H

#include "kernels/objective.h"
#include "model/meta.h"
#include "model/options.h"
#include "ops/builder.h"
#include "train/history.h"
#include "train/progress.h"
#include "train/rows.h"

typedef enum TgPart
{
	TG_PART_TRAINING,
	TG_PART_VALIDATION
} TgPart;

#define TG_NPARTS (TG_PART_VALIDATION + 1)

typedef enum TgForm
{
	/* Numbers are standardised, and missing ones 0. A category is one 0 or 1 for each value. */
	TG_FORM_DENSE,

	/* Numbers are as they came, and missing ones NaN. A category is its code; 0 is for the rare. */
	TG_FORM_NATIVE
} TgForm;

/* So that a code fits in a byte. */
#define TG_MAX_CATEGORIES 255

typedef struct TgTraining
{
	const Jsonb *options; /* may be NULL */
	uint64 seed;
	TgTask task;
	int noutputs; /* the number of classes if there are more than two, else 1 */
	int patience; /* 0 if not given; given only along with validation */

	int64 counts[TG_NPARTS]; /* of examples; at least one for training, unless from_moments */
	int width;				 /* the features of an example */
	int nnumbers;			 /* the first of those; the others stand for categories */
	int ncategories;		 /* the columns that they come from */
	const int *ncodes;		 /* by feature, in the native form; 0 for a number */

	/*
	 * An example's target is the index of its class, or else (value - target_mean) / target_scale.
	 * Its weight has been divided by mean_weight.
	 */
	double target_mean;
	double target_scale;
	double mean_weight;

	TgBuilder *builder;
	TgValue *features; /* [N, width]: float32 if that holds them exactly, else float64 */

	/* For the algorithm to add to. If it does not, the finished model is measured once. */
	List *history;

	/* Not for algorithms. */
	struct TgEncoding *encoding;
	struct TgGoal *goal;
	TgRows *parts[TG_NPARTS];
	const struct TgSummary *summary; /* if it is not NULL, the parts are empty */
	List *buffers;
} TgTraining;

typedef struct TgAlgorithm
{
	const char *name;
	int tasks; /* TG_TASK_BIT of each that it can do */
	TgForm form;
	const char *const *options; /* its own, NULL-terminated */

	/*
	 * Returns, as [N, noutputs], a regression's value in the target's own units; the probability of
	 * class 1 of two; or that of each of more. A clustering gives its distance to each centre.
	 */
	TgValue *(*train)(TgTraining *training);

	/*
	 * It learns from tg_moments_gather alone, so the rows need not be kept. There may then be no
	 * examples to read, and none to measure the model on.
	 */
	bool from_moments;
} TgAlgorithm;

#define TG_TASK_BIT(task) (1 << (task))
#define TG_SUPERVISED (TG_TASK_BIT(TG_TASK_REGRESSION) | TG_TASK_BIT(TG_TASK_CLASSIFICATION))

extern const TgAlgorithm tg_boosted_trees;
extern const TgAlgorithm tg_random_forest;
extern const TgAlgorithm tg_linear;
extern const TgAlgorithm tg_logistic;
extern const TgAlgorithm tg_mlp;
extern const TgAlgorithm tg_kmeans;
extern const TgAlgorithm tg_pca;

/*
 * One pass over a part's examples, or over the first limit of them, which are a fair sample:
 *
 *		for (TgExamples block = tg_examples_begin(training, part, TG_ALL);
 *			 tg_examples_next(&block);)
 *
 * It checks for interrupts, and frees its memory on reaching the end.
 */
typedef struct TgExamples
{
	int64 first;
	int count;
	int width;
	double *features; /* [count, width] */
	double *targets;
	double *weights;

	const TgTraining *training;
	bool sparse;
	TgScan scan;
} TgExamples;

#define TG_ALL PG_INT64_MAX

extern TgExamples tg_examples_begin(const TgTraining *training, TgPart part, int64 limit);
extern bool tg_examples_next(TgExamples *examples);

/*
 * All examples of the dense form, without its zeros: the numbers, and then for each category the
 * index of the feature that is 1.
 */
extern TgExamples tg_examples_begin_sparse(const TgTraining *training, TgPart part);

/*
 * For many passes: a part's examples as rows of float32, the features, the target and the weight.
 */
extern TgRows *tg_examples_pack(TgTraining *training, TgPart part);

/* A row buffer that is freed when training ends, as those of tg_examples_pack are. */
extern TgRows *tg_training_buffer(TgTraining *training, size_t width);

/* The best constant margin for each output, on the first limit examples: a place to start from. */
extern double *tg_training_base(const TgTraining *training, int64 limit);

/* Raises an error if a sum over the features has overflowed. */
extern void tg_training_check_sum(double sum);

/* A constant of float32 or float64 with these elements. */
extern TgValue *tg_training_constant(TgTraining *training, TgType type, const double *elements);

/* The features times weights, which is [count, width], plus bias: [N, count] of dtype. */
extern TgValue *tg_training_affine(TgTraining *training, TgDtype dtype, int count,
								   const double *weights, const double *bias);

/* From margins to what train returns: a sigmoid or a softmax, or the target's scale and mean. */
extern TgValue *tg_training_link(TgTraining *training, TgValue *margins);

/*
 * Adds a step to the history: the loss, and the accuracy or RMSE. scores is by part, and in the
 * examples' own units.
 */
extern void tg_training_record(TgTraining *training, int step, const TgScore *scores);

/* The mean loss as the history has it; NaN for a part with no examples. */
extern double tg_training_loss(const TgTraining *training, TgScore score);

#endif /* TG_TRAIN_ALGORITHM_H */
