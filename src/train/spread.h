/*
 * spread.h
 *	  The mean and standard deviation of a column that has been measured.
 */
#ifndef TG_TRAIN_SPREAD_H
#define TG_TRAIN_SPREAD_H

#include <math.h>

#include "kernels/scaling.h"

static inline double
tg_spread_mean(const TgSpread *spread)
{
	return spread->count > 0 ? spread->origin + spread->sum / spread->count : 0;
}

/* 0 only for a constant. The reach stands in where the squares overflow or underflow. */
static inline double
tg_spread_deviation(const TgSpread *spread)
{
	double shift = spread->sum / Max(spread->count, 1);
	double variance = spread->squares / Max(spread->count, 1) - shift * shift;

	return isnormal(variance) && variance > 0 ? sqrt(variance) : spread->reach;
}

/* Raises an error for a column whose values are too far apart to be added up. */
static inline void
tg_spread_check(const TgSpread *spread, const char *column)
{
	if (!isfinite(spread->sum) || !isfinite(2 * spread->reach))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the values of column \"%s\" are too large to standardize", column),
				errhint("Scale the column down."));
}

#endif /* TG_TRAIN_SPREAD_H */
