/*
 * objective.h
 *	  The losses that boosting and logistic regression minimise, and their derivatives.
 */
#ifndef TG_KERNELS_OBJECTIVE_H
#define TG_KERNELS_OBJECTIVE_H

#include <stdint.h>

#include "kernels/isa.h"

/*
 * Sums are taken in float32 over this many rows, and in float64 beyond. They do not depend on how
 * rows are divided among calls, so long as that is at multiples of it.
 */
#define TG_OBJECTIVE_BLOCK 256

typedef struct TgObjective
{
	bool classes; /* cross-entropy, of a sigmoid or a softmax; otherwise squared error */
	int noutputs;
	int64_t stride; /* from one output's margins to the next's */
	const float *margins;
	const float *targets;
	const float *weights;
	float *normalizers; /* for a softmax, the logarithm of each row's denominator */
} TgObjective;

/* Weighted sums over examples. */
typedef struct TgScore
{
	double weight;
	double loss;
	double correct; /* the weight of those whose likeliest class is the right one */
} TgScore;

typedef struct TgObjectiveKernels
{
	/* Adds the first count rows to score, and sets their normalizers. */
	void (*measure)(const TgObjective *objective, int64_t count, TgScore *score);

	/*
	 * The first and second derivatives, for rows from first on, by one output's margin. Those of
	 * the squared error are halved. The normalizers must be set; second may be NULL.
	 */
	void (*derive)(const TgObjective *objective, int output, int64_t first, int64_t count,
				   float *gradients, float *second);

	/*
	 * A linear model on a tile, which holds TG_OBJECTIVE_BLOCK rows feature by feature: their
	 * margins; and what their residuals add to the gradient of the weights and of the bias.
	 */
	void (*combine)(const float *tile, int64_t width, const float *weights, float bias,
					float *margins);
	void (*correlate)(const float *tile, int64_t width, const float *residuals, double *weights,
					  double *bias);
} TgObjectiveKernels;

TG_KERNEL_FAMILY(TgObjectiveKernels, objective)

#endif /* TG_KERNELS_OBJECTIVE_H */
