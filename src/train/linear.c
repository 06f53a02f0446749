/*
 * linear.c
 *	  Least squares and ridge regression, solved exactly from the normal equations, in float64.
 */
#include "postgres.h"

#include "train/algebra.h"
#include "train/moments.h"

static const char *const options[] = {"l2", "standardize", NULL};

/* The sum of the squared residuals follows from the moments too. */
static void
record_fit(TgTraining *training, const TgMoments *moments, const double *weights)
{
	size_t width = training->width;
	double loss = moments->target_scatter;

	for (size_t j = 0; j < width; j++)
		loss += weights[j] * (tg_algebra_dot(width, moments->scatter + j * width, weights) -
							  2 * moments->with_target[j]);
	tg_training_record(training, 1, (TgScore[TG_NPARTS]){{moments->weight, Max(loss, 0)}});
}

static TgValue *
train(TgTraining *training)
{
	double l2 = tg_option_double(training->options, "l2", 0, 0, 1e12);
	int width = training->width;
	TgMoments moments = tg_moments_gather(training);
	double *weights =
		tg_algebra_solve(width, moments.scatter, l2 / training->mean_weight, moments.with_target);
	double bias = moments.target_mean - tg_algebra_dot(width, weights, moments.means);

	if (training->counts[TG_PART_VALIDATION] == 0)
		record_fit(training, &moments, weights);
	for (int j = 0; j < width; j++)
		weights[j] *= training->target_scale;
	bias = training->target_mean + bias * training->target_scale;
	return tg_training_affine(training, TG_FLOAT64, 1, weights, &bias);
}

const TgAlgorithm tg_linear = {
	"linear", TG_TASK_BIT(TG_TASK_REGRESSION), TG_FORM_DENSE, options, train, .from_moments = true};
