/*
 * moments.c
 *	  Gathering means and products.
 *
 * Encoding has already brought each feature and the target close to a mean of 0, so little cancels
 * when the means are taken out afterwards.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "train/algebra.h"
#include "train/encoding.h"
#include "train/moments.h"

/* A category's feature is 1, so its products are just the other features. */
static void
add_categories(const TgTraining *training, const double *features, double weight, double target,
			   TgMoments *moments)
{
	const double *indexes = features + training->nnumbers;

	for (int k = 0; k < training->ncategories; k++)
	{
		size_t index = (size_t) indexes[k];
		double *products = moments->scatter + index * training->width;

		CHECK_FOR_INTERRUPTS();
		moments->means[index] += weight;
		moments->with_target[index] += target;
		for (int j = 0; j < training->nnumbers; j++)
			products[j] += weight * features[j];
		for (int other = 0; other <= k; other++)
			products[(int) indexes[other]] += weight;
	}
}

/* These two leave plain sums in the moments, and only the scatter's lower triangle. */
static void
sum_examples(const TgTraining *training, TgMoments *moments)
{
	for (TgExamples block = tg_examples_begin_sparse(training, TG_PART_TRAINING);
		 tg_examples_next(&block);)
	{
		for (int i = 0; i < block.count; i++)
		{
			double *features = block.features + (size_t) i * block.width;
			double weight = block.weights[i];
			double target = weight * block.targets[i];
			double root = sqrt(weight);

			moments->weight += weight;
			moments->target_mean += target;
			moments->target_scatter += target * block.targets[i];
			add_categories(training, features, weight, target, moments);
			for (int j = 0; j < training->nnumbers; j++)
			{
				moments->means[j] += weight * features[j];
				moments->with_target[j] += target * features[j];
				features[j] *= root;
			}
		}
		tg_algebra_add_products(training->nnumbers, block.count, block.features, block.width,
								moments->scatter, training->width);
	}
}

static TgScaledColumn
scaled_feature(const TgTraining *training, int feature)
{
	return (TgScaledColumn){feature, training->encoding->means[feature],
							training->encoding->factors[feature]};
}

static void
sum_summary(const TgTraining *training, TgMoments *moments)
{
	const TgSummary *summary = training->summary;
	int width = training->width;
	TgScaledColumn target = {width, training->target_mean, 1 / training->target_scale};

	moments->weight = tg_summary_count(summary);
	for (int i = 0; i < width; i++)
	{
		moments->means[i] = tg_summary_sum(summary, scaled_feature(training, i));
		for (int j = 0; j <= i; j++)
			moments->scatter[i * width + j] = tg_summary_product(
				summary, scaled_feature(training, i), scaled_feature(training, j));
	}
	if (training->task != TG_TASK_REGRESSION)
		return;

	moments->target_mean = tg_summary_sum(summary, target);
	moments->target_scatter = tg_summary_product(summary, target, target);
	for (int i = 0; i < width; i++)
		moments->with_target[i] = tg_summary_product(summary, scaled_feature(training, i), target);
}

TgMoments
tg_moments_gather(const TgTraining *training)
{
	size_t width = training->width;
	size_t bytes = width * width * sizeof(double);
	TgMoments moments = {.means = palloc0(width * sizeof(double)),
						 .scatter = tg_memory_allocate(bytes),
						 .with_target = palloc0(width * sizeof(double))};

	for (size_t i = 0; i < width; i++)
	{
		CHECK_FOR_INTERRUPTS();
		memset(moments.scatter + i * width, 0, width * sizeof(double));
	}
	if (training->summary != NULL)
		sum_summary(training, &moments);
	else
		sum_examples(training, &moments);

	moments.target_mean /= moments.weight;
	moments.target_scatter -= moments.weight * moments.target_mean * moments.target_mean;
	for (size_t i = 0; i < width; i++)
	{
		CHECK_FOR_INTERRUPTS();
		moments.means[i] /= moments.weight;
		moments.with_target[i] -= moments.weight * moments.means[i] * moments.target_mean;
		for (size_t j = 0; j <= i; j++)
			moments.scatter[j * width + i] = moments.scatter[i * width + j] -=
				moments.weight * moments.means[i] * moments.means[j];
		tg_training_check_sum(moments.scatter[i * width + i]);
	}
	return moments;
}
