/*
 * attention.c
 *	  The softmax within attention.
 */
#include "kernels/attention.h"

#include "kernels/simd/lanes.h"

/*
 * A weight below e to this power counts as zero. It could not change a sum, and subnormal numbers
 * would slow the product that follows.
 */
#define LEAST_EXPONENT (-64.0F)

TG_INLINE void
softmax_lanes(const TgScores *scores, float *column, int64_t count)
{
	const TgScores s = *scores;
	float *end = column + s.keys * TG_ATTENTION_QUERIES;
	const float *mask = s.mask;
	TgFloats largest = tg_splat(-INFINITY);
	TgFloats sum = {0};
	TgInts kept;

	for (float *at = column; at < end; at += TG_ATTENTION_QUERIES)
	{
		TgFloats x = tg_load_upto(at, count) * s.scale;

		if (mask != NULL)
		{
			x += *mask;
			mask += s.mask_stride;
		}
		largest = tg_at_least(largest, x);
		tg_store(at, x);
	}
	for (float *at = column; at < end; at += TG_ATTENTION_QUERIES)
	{
		TgFloats x = tg_at_least(tg_load(at) - largest, tg_splat(LEAST_EXPONENT));
		TgFloats n;
		TgFloats p = tg_exp_split(x, &n);

		x = tg_select(x == LEAST_EXPONENT, tg_splat(0), tg_scale(p + 1, n));
		sum += x;
		tg_store(at, x);
	}
	kept = s.nan_as_zero ? ~TG_IS_NAN(sum) : ~(TgInts){0};
	sum = 1 / sum;
	for (float *at = column; at < end; at += TG_ATTENTION_QUERIES)
		tg_store(at, tg_select(kept, tg_load(at) * sum, tg_splat(0)));
}

static void
softmax(const TgScores *scores)
{
	for (int64_t query = 0; query < scores->queries; query += TG_LANES)
		softmax_lanes(scores, scores->data + query, scores->queries - query);
}

const TgAttentionKernels TG_SIMD_NAME(tg_attention) = {.softmax = softmax};
