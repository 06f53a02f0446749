/*
 * moments.h
 *	  The weighted means and co-variation of the examples, from one pass over them.
 */
#ifndef TG_TRAIN_MOMENTS_H
#define TG_TRAIN_MOMENTS_H

#include "train/algorithm.h"

typedef struct TgMoments
{
	double weight;
	double *means; /* of the features */
	double target_mean;

	/* Weighted sums of products of differences from the means. */
	double *scatter;	 /* [width, width], symmetric */
	double *with_target; /* [width] */
	double target_scatter;
} TgMoments;

extern TgMoments tg_moments_gather(const TgTraining *training);

#endif /* TG_TRAIN_MOMENTS_H */
