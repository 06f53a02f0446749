/*
 * summary.c
 *	  Exact sums of products.
 *
 * Each number is cut into digits of 20 bits, at binary places that are the same for all numbers.
 * The products of two digits, summed over a block of rows, are integers that float64 holds exactly,
 * so BLAS can compute them in any order. The blocks' sums are added up as integers.
 *
 * A column keeps the four digits from that of its largest value down, which is at least 61 bits.
 * When a larger value comes, the sums of the lowest digit are forgotten and its slot is used again.
 * What remains is just what would be there had that value come first.
 *
 * The slots are a constant 1, then each column's digits, then each one's flag for missing.
 */
#include "postgres.h"

#include <math.h>

#include "libpq/pqformat.h"

#include "train/algebra.h"
#include "train/summary.h"

/*
 * Digit d is in units of 2^(TG_DIGIT_BITS * (d - UNIT_DIGIT)). The top one's unit must be a double.
 */
#define UNIT_DIGIT 54
#define LOWEST_TOP (TG_DIGITS - 1)
#define HIGHEST_TOP (UNIT_DIGIT + 1023 / TG_DIGIT_BITS)

#define ONES_SLOT 0
#define MAX_SLOTS (1 + TG_SUMMARY_MAX_COLUMNS * (TG_DIGITS + 1))

/* high * 2^LOW_BITS + low. Each half has room for the sums of 2^36 blocks. */
#define LOW_BITS 26
#define LOW_MASK ((INT64CONST(1) << LOW_BITS) - 1)

typedef struct Total
{
	int64 high;
	int64 low;
} Total;

typedef struct Extent
{
	int top; /* the digit */
	double min;
	double max;
} Extent;

struct TgSummary
{
	int ncolumns;
	int nslots;
	Extent extents[TG_SUMMARY_MAX_COLUMNS];
	Total totals[FLEXIBLE_ARRAY_MEMBER]; /* a triangle: for each two slots, the sum of products */
};

/* The sum of two doubles, which holds some 106 bits. */
typedef struct Wide
{
	double high;
	double low;
} Wide;

static inline int
pair_index(int a, int b)
{
	return Max(a, b) * (Max(a, b) + 1) / 2 + Min(a, b);
}

static inline int
digit_slot(int column, int digit)
{
	return 1 + column * TG_DIGITS + digit % TG_DIGITS;
}

static inline int
missing_slot(const TgSummary *summary, int column)
{
	return 1 + summary->ncolumns * TG_DIGITS + column;
}

static inline int
unit_exponent(const TgSummary *summary, int column)
{
	return TG_DIGIT_BITS * (summary->extents[column].top - UNIT_DIGIT);
}

TgSummary *
tg_summary_create(int ncolumns)
{
	int nslots = 1 + ncolumns * (TG_DIGITS + 1);
	TgSummary *summary = palloc0(sizeof(TgSummary) + pair_index(nslots, 0) * sizeof(Total));

	Assert(ncolumns <= TG_SUMMARY_MAX_COLUMNS);
	summary->ncolumns = ncolumns;
	summary->nslots = nslots;
	for (int column = 0; column < ncolumns; column++)
		summary->extents[column] = (Extent){LOWEST_TOP, INFINITY, -INFINITY};
	return summary;
}

static int64
count_of(const TgSummary *summary, int a, int b)
{
	Total total = summary->totals[pair_index(a, b)];

	return (total.high << LOW_BITS) + total.low;
}

int64
tg_summary_count(const TgSummary *summary)
{
	return count_of(summary, ONES_SLOT, ONES_SLOT);
}

/* Makes room in a column for values from min to max. */
static void
extend(TgSummary *summary, int column, double min, double max)
{
	Extent *extent = &summary->extents[column];
	double largest;

	extent->min = Min(extent->min, min);
	extent->max = Max(extent->max, max);
	largest = Max(-extent->min, extent->max);
	while (extent->top < HIGHEST_TOP &&
		   largest >= ldexp(1, unit_exponent(summary, column) + TG_DIGIT_BITS))
	{
		int slot = digit_slot(column, ++extent->top);

		/* A first value may be many digits up, and then there is nothing to forget. */
		if (tg_summary_count(summary) > 0)
			for (int other = 0; other < summary->nslots; other++)
				summary->totals[pair_index(slot, other)] = (Total){0};
	}
}

/*
 * The slots in which a block of rows has anything but zeros. Those are only one for a column of
 * small integers, and usually three for float32.
 */
typedef struct Block
{
	int count; /* of rows */
	int nslots;
	int slots[MAX_SLOTS];
	double *values; /* [nslots, count] */
} Block;

static inline double *
next_values(const Block *block)
{
	return block->values + block->nslots * block->count;
}

/* The values lie at next_values, or after it. */
static void
add_slot(Block *block, int slot, const double *values)
{
	int zeros = 0;

	while (zeros < block->count && values[zeros] == 0)
		zeros++;
	if (zeros == block->count)
		return;
	if (values != next_values(block))
		memcpy(next_values(block), values, block->count * sizeof(double));
	block->slots[block->nslots++] = slot;
}

static void
add_column(TgSummary *summary, int column, const double *values, Block *block)
{
	double numbers[TG_SUMMARY_BLOCK_ROWS];
	double *digits[TG_DIGITS];
	double min = INFINITY;
	double max = -INFINITY;
	bool any_missing = false;

	for (int i = 0; i < block->count; i++)
	{
		double value = values[i * summary->ncolumns + column];

		numbers[i] = value;
		any_missing |= isnan(value);
		min = value < min ? value : min;
		max = value > max ? value : max;
	}
	extend(summary, column, min, max);

	for (int rank = 0; rank < TG_DIGITS; rank++)
		digits[rank] = next_values(block) + rank * block->count;
	tg_scaling_kernels(tg_isa)->cut_digits(numbers, block->count,
										   ldexp(1, -unit_exponent(summary, column)), digits);
	for (int rank = 0; rank < TG_DIGITS; rank++)
		add_slot(block, digit_slot(column, summary->extents[column].top - rank), digits[rank]);

	if (!any_missing)
		return;
	for (int i = 0; i < block->count; i++)
		next_values(block)[i] = isnan(numbers[i]) ? 1 : 0;
	add_slot(block, missing_slot(summary, column), next_values(block));
}

void
tg_summary_add(TgSummary *summary, const double *values, int count)
{
	Block block = {.count = count, .values = palloc(summary->nslots * count * sizeof(double))};
	double *products;

	Assert(count <= TG_SUMMARY_BLOCK_ROWS);
	for (int i = 0; i < count; i++)
		block.values[i] = 1;
	add_slot(&block, ONES_SLOT, block.values);
	for (int column = 0; column < summary->ncolumns; column++)
		add_column(summary, column, values, &block);

	products = palloc(block.nslots * block.nslots * sizeof(double));
	tg_algebra_row_products(block.nslots, count, block.values, products);
	for (int a = 0; a < block.nslots; a++)
		for (int b = 0; b <= a; b++)
		{
			Total *total = &summary->totals[pair_index(block.slots[a], block.slots[b])];
			int64 product = (int64) products[a * block.nslots + b];

			total->high += product >> LOW_BITS;
			total->low += product & LOW_MASK;
		}
	pfree(products);
	pfree(block.values);
}

void
tg_summary_send(const TgSummary *summary, StringInfo message)
{
	for (int column = 0; column < summary->ncolumns; column++)
	{
		pq_sendfloat8(message, summary->extents[column].min);
		pq_sendfloat8(message, summary->extents[column].max);
	}
	pq_sendbytes(message, (const char *) summary->totals,
				 pair_index(summary->nslots, 0) * sizeof(Total));
}

void
tg_summary_receive(TgSummary *summary, StringInfo message)
{
	TgSummary *sent = tg_summary_create(summary->ncolumns);
	int ntotals = pair_index(summary->nslots, 0);

	for (int column = 0; column < summary->ncolumns; column++)
	{
		double min = pq_getmsgfloat8(message);

		extend(sent, column, min, pq_getmsgfloat8(message));
	}
	pq_copymsgbytes(message, (char *) sent->totals, ntotals * sizeof(Total));

	for (int column = 0; column < summary->ncolumns; column++)
	{
		extend(summary, column, sent->extents[column].min, sent->extents[column].max);
		extend(sent, column, summary->extents[column].min, summary->extents[column].max);
	}
	for (int i = 0; i < ntotals; i++)
	{
		summary->totals[i].high += sent->totals[i].high;
		summary->totals[i].low += sent->totals[i].low;
	}
	pfree(sent);
}

/* Knuth's error-free sum. */
static inline void
wide_add(Wide *sum, double term)
{
	double high = sum->high + term;
	double taken = high - sum->high;

	sum->low += (sum->high - (high - taken)) + (term - taken);
	sum->high = high;
}

static void
wide_add_product(Wide *sum, Wide a, double b)
{
	double product = a.high * b;

	wide_add(sum, product);
	sum->low += fma(a.high, b, -product) + a.low * b;
}

/* The carry is made first, so that equal totals give equal bits. */
static void
wide_add_total(Wide *sum, Total total, int rank)
{
	int64 high = total.high + (total.low >> LOW_BITS);
	double unit = ldexp(1, -TG_DIGIT_BITS * rank);

	wide_add(sum, (double) (high & ~LOW_MASK) * (LOW_MASK + 1) * unit);
	wide_add(sum, (double) ((high & LOW_MASK) << LOW_BITS | (total.low & LOW_MASK)) * unit);
}

/* Adds a column's products with a slot of this rank, in the units of the top digits. */
static void
wide_add_digits(Wide *sum, const TgSummary *summary, int column, int slot, int slot_rank)
{
	for (int rank = 0; rank < TG_DIGITS; rank++)
		wide_add_total(
			sum,
			summary
				->totals[pair_index(digit_slot(column, summary->extents[column].top - rank), slot)],
			rank + slot_rank);
}

/* The rows where both columns are present. */
static double
count_present(const TgSummary *summary, int a, int b)
{
	return tg_summary_count(summary) - count_of(summary, ONES_SLOT, missing_slot(summary, a)) -
		   count_of(summary, ONES_SLOT, missing_slot(summary, b)) +
		   count_of(summary, missing_slot(summary, a), missing_slot(summary, b));
}

/* The sum of a column less centre, which is in its units, over the rows where other is present. */
static Wide
centred_sum(const TgSummary *summary, int column, double centre, int other)
{
	Wide sum = {0};
	Wide absent = {0};

	wide_add_digits(&sum, summary, column, ONES_SLOT, 0);
	wide_add_digits(&absent, summary, column, missing_slot(summary, other), 0);
	wide_add_product(&sum, absent, -1);
	wide_add_product(&sum, (Wide){count_present(summary, column, other)}, -centre);
	return sum;
}

static bool
is_constant(const TgSummary *summary, int column)
{
	return summary->extents[column].min >= summary->extents[column].max;
}

static TgScaledColumn
in_units(const TgSummary *summary, TgScaledColumn scaled)
{
	int exponent = unit_exponent(summary, scaled.column);

	return (TgScaledColumn){scaled.column, ldexp(scaled.centre, -exponent),
							ldexp(scaled.factor, exponent)};
}

double
tg_summary_sum(const TgSummary *summary, TgScaledColumn a)
{
	Wide sum;

	a = in_units(summary, a);
	sum = centred_sum(summary, a.column, a.centre, a.column);
	return (sum.high + sum.low) * a.factor;
}

double
tg_summary_product(const TgSummary *summary, TgScaledColumn a, TgScaledColumn b)
{
	Wide sum = {0};

	/* Rounding must not make a constant seem to vary. */
	if (is_constant(summary, a.column) || is_constant(summary, b.column))
		return 0;

	/* (x - c)(y - d) is xy - c (y - d) - dx */
	a = in_units(summary, a);
	b = in_units(summary, b);
	for (int rank = 0; rank < TG_DIGITS; rank++)
		wide_add_digits(&sum, summary, a.column,
						digit_slot(b.column, summary->extents[b.column].top - rank), rank);
	wide_add_product(&sum, centred_sum(summary, b.column, b.centre, a.column), -a.centre);
	wide_add_product(&sum, centred_sum(summary, a.column, 0, b.column), -b.centre);
	return (sum.high + sum.low) * a.factor * b.factor;
}

TgSpread
tg_summary_spread(const TgSummary *summary, int column)
{
	const Extent *extent = &summary->extents[column];
	TgSpread spread = {count_present(summary, column, column)};
	TgScaledColumn centred = {column, 0, 1};

	if (spread.count == 0)
		return spread;
	spread.origin = extent->min;
	if (is_constant(summary, column))
		return spread;

	spread.origin = centred.centre =
		tg_summary_sum(summary, (TgScaledColumn){column, 0, 1 / spread.count});
	spread.sum = tg_summary_sum(summary, centred);
	spread.squares = tg_summary_product(summary, centred, centred);
	spread.reach = Max(extent->max - spread.origin, spread.origin - extent->min);
	return spread;
}
