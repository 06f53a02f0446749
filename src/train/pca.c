/*
 * pca.c
 *	  Principal components: the leading eigenvectors of the features' covariance.
 */
#include "postgres.h"

#include <math.h>

#include "train/algebra.h"
#include "train/moments.h"

static const char *const options[] = {"k", "standardize", NULL};

/* An eigenvector has no sign of its own. The usual choice makes its largest element positive. */
static void
choose_sign(double *vector, int size)
{
	double largest = 0;

	for (int j = 0; j < size; j++)
		if (fabs(vector[j]) > fabs(largest))
			largest = vector[j];
	for (int j = 0; largest < 0 && j < size; j++)
		vector[j] = -vector[j];
}

static TgValue *
train(TgTraining *training)
{
	int width = training->width;
	int count = tg_option_int(training->options, "k", Min(2, width), 1, width);
	TgMoments moments = tg_moments_gather(training);
	double *components = tg_algebra_eigenvectors(width, moments.scatter, count);
	double *bias = palloc(count * sizeof(double));

	for (size_t k = 0; k < (size_t) count; k++)
	{
		choose_sign(components + k * width, width);
		bias[k] = -tg_algebra_dot(width, components + k * width, moments.means);
	}
	return tg_training_affine(training, TG_FLOAT32, count, components, bias);
}

const TgAlgorithm tg_pca = {"pca", TG_TASK_BIT(TG_TASK_TENSOR), TG_FORM_DENSE, options,
							train, .from_moments = true};
