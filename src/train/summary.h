/*
 * summary.h
 *	  Sums and products of a few columns of numbers, which stand in for the rows themselves.
 *
 * They are kept without rounding, so they depend neither on the order of the rows nor on how the
 * rows were divided among workers. A summary has a fixed size, and lives in the memory context that
 * it was created in.
 */
#ifndef TG_TRAIN_SUMMARY_H
#define TG_TRAIN_SUMMARY_H

#include "lib/stringinfo.h"

#include "kernels/scaling.h"

/* Exactness makes the products 16 times as many. Past this, keeping the rows is cheaper. */
#define TG_SUMMARY_MAX_COLUMNS 65

#define TG_SUMMARY_BLOCK_ROWS 256

typedef struct TgSummary TgSummary;

extern TgSummary *tg_summary_create(int ncolumns);

extern int64 tg_summary_count(const TgSummary *summary);

/* Adds up to a block of rows, [count, ncolumns]. NaN is missing; none may be infinite. */
extern void tg_summary_add(TgSummary *summary, const double *values, int count);

/* Receiving adds what was sent to a summary of as many columns. */
extern void tg_summary_send(const TgSummary *summary, StringInfo message);
extern void tg_summary_receive(TgSummary *summary, StringInfo message);

extern TgSpread tg_summary_spread(const TgSummary *summary, int column);

/*
 * A column as (value - centre) * factor, and 0 where it is missing. A constant is its own centre.
 */
typedef struct TgScaledColumn
{
	int column;
	double centre;
	double factor;
} TgScaledColumn;

/* Sums over all rows. */
extern double tg_summary_sum(const TgSummary *summary, TgScaledColumn a);
extern double tg_summary_product(const TgSummary *summary, TgScaledColumn a, TgScaledColumn b);

#endif /* TG_TRAIN_SUMMARY_H */
