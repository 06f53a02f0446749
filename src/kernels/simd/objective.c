/*
 * objective.c
 *	  Losses and their derivatives, a vector of rows at a time. The lanes past the last row have a
 *	  weight of 0.
 */
#include "kernels/objective.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"

/* Vectors of sums that are kept in registers. */
#define STRIP (TG_LANES == 16 ? 16 : 8)

TG_INLINE TgFloats
one_where(TgInts mask)
{
	return tg_select(mask, tg_splat(1), tg_splat(0));
}

TG_INLINE TgFloats
softmax_loss(const TgObjective *objective, int64_t row, int64_t left, TgFloats target,
			 TgInts *correct)
{
	const float *margins = objective->margins + row;
	TgFloats largest = tg_splat(-INFINITY);
	TgFloats likeliest = {0};
	TgFloats own = {0};
	TgFloats sum = {0};
	TgFloats normalizer;

	for (int k = 0; k < objective->noutputs; k++)
	{
		TgFloats margin = tg_load_upto(margins + k * objective->stride, left);

		likeliest = tg_select(margin > largest, tg_splat(k), likeliest);
		largest = tg_at_least(margin, largest);
		own = tg_select(target == (float) k, margin, own);
	}
	for (int k = 0; k < objective->noutputs; k++)
		sum += tg_exp(tg_load_upto(margins + k * objective->stride, left) - largest);

	normalizer = largest + tg_log(sum);
	tg_store_upto(objective->normalizers + row, normalizer, left);
	*correct = likeliest == target;
	return normalizer - own;
}

static void
measure(const TgObjective *objective, int64_t count, TgScore *score)
{
	for (int64_t first = 0; first < count; first += TG_OBJECTIVE_BLOCK)
	{
		TgFloats sums[4] = {0};
		TgFloats totals;

		for (int64_t row = first; row < tg_least(count, first + TG_OBJECTIVE_BLOCK);
			 row += TG_LANES)
		{
			TgFloats margin = tg_load_upto(objective->margins + row, count - row);
			TgFloats target = tg_load_upto(objective->targets + row, count - row);
			TgFloats weight = tg_load_upto(objective->weights + row, count - row);
			TgInts correct = {0};
			TgFloats loss;

			if (!objective->classes)
				loss = (margin - target) * (margin - target);
			else if (objective->noutputs > 1)
				loss = softmax_loss(objective, row, count - row, target, &correct);
			else
			{
				loss = tg_relu(margin) - margin * target + tg_log(1 + tg_exp(-tg_abs(margin)));
				correct = one_where(margin > 0) == target;
			}
			sums[0] += weight;
			sums[1] += weight * loss;
			sums[2] += weight * one_where(correct);
		}

		totals = tg_sum_four(sums);
		score->weight += totals[0];
		score->loss += totals[1];
		score->correct += totals[2];
	}
}

static void
derive(const TgObjective *objective, int output, int64_t first, int64_t count, float *gradients,
	   float *second)
{
	const float *margins = objective->margins + output * objective->stride + first;

	for (int64_t i = 0; i < count; i += TG_LANES)
	{
		TgFloats predicted = tg_load_upto(margins + i, count - i);
		TgFloats target = tg_load_upto(objective->targets + first + i, count - i);
		TgFloats weight = tg_load_upto(objective->weights + first + i, count - i);

		if (objective->noutputs > 1)
		{
			predicted -= tg_load_upto(objective->normalizers + first + i, count - i);
			predicted = tg_exp(tg_at_least(predicted, tg_splat(-40)));
			target = one_where(target == (float) output);
		}
		else if (objective->classes)
			predicted = tg_sigmoid(tg_at_least(predicted, tg_splat(-40))); /* subnormals are slow */

		tg_store_upto(gradients + i, weight * (predicted - target), count - i);
		if (second != NULL)
			tg_store_upto(second + i,
						  objective->classes ? weight * tg_relu(predicted * (1 - predicted))
											 : weight,
						  count - i);
	}
}

static void
combine(const float *tile, int64_t width, const float *weights, float bias, float *margins)
{
	for (int first = 0; first < TG_OBJECTIVE_BLOCK; first += STRIP * TG_LANES)
	{
		TgFloats sums[STRIP];

		TG_UNROLLED
		for (int i = 0; i < STRIP; i++)
			sums[i] = tg_splat(bias);
		for (int64_t j = 0; j < width; j++)
		{
			const float *column = tile + j * TG_OBJECTIVE_BLOCK + first;

			TG_UNROLLED
			for (int i = 0; i < STRIP; i++)
				sums[i] = tg_fma(tg_load(column + i * TG_LANES), tg_splat(weights[j]), sums[i]);
		}
		TG_UNROLLED
		for (int i = 0; i < STRIP; i++)
			tg_store(margins + first + i * TG_LANES, sums[i]);
	}
}

static void
correlate(const float *tile, int64_t width, const float *residuals, double *weights, double *bias)
{
	size_t tile_bytes = (width + 2) * TG_OBJECTIVE_BLOCK * sizeof(float);
	TgFloats total[4] = {0};

	for (int row = 0; row < TG_OBJECTIVE_BLOCK; row += TG_LANES)
		total[0] += tg_load(residuals + row);
	*bias += tg_sum_four(total)[0];

	for (int64_t first = 0; first < width; first += 4)
	{
		TgFloats sums[4] = {0};
		TgFloats totals;

		for (int row = 0; row < TG_OBJECTIVE_BLOCK; row += TG_LANES)
		{
			TG_UNROLLED
			for (int i = 0; i < 4; i++)
			{
				const float *at = tile + tg_least(first + i, width - 1) * TG_OBJECTIVE_BLOCK + row;

				/* This tile is in the cache, so there is time to fetch the one that follows it. */
				__builtin_prefetch((const void *) ((uintptr_t) at + tile_bytes), 0, 2);
				sums[i] = tg_fma(tg_load(at), tg_load(residuals + row), sums[i]);
			}
		}
		totals = tg_sum_four(sums);
		for (int i = 0; i < tg_least(4, width - first); i++)
			weights[first + i] += totals[i];
	}
}

const TgObjectiveKernels TG_SIMD_NAME(tg_objective) = {measure, derive, combine, correlate};
