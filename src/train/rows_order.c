/*
 * rows_order.c
 *	  Putting rows in an order that forgets how they arrived, and splitting them.
 *
 * Rows are sorted by their CRC, then by their bytes, and each is moved from its rank to that rank's
 * image under a seeded permutation. In memory only an index is sorted; otherwise tuplesort does
 * both steps. The order is the same either way.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat.h"
#include "tensor/tensor.h"
#include "train/rows_internal.h"

typedef struct SortItem
{
	uint32 crc;
	uint32 row;
} SortItem;

/* An item, a place in the order and at most one bucket. */
#define SORT_BYTES_PER_ROW (sizeof(SortItem) + 2 * sizeof(uint32))

static uint32
row_crc(const char *row, size_t width)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, row, width);
	return crc;
}

static inline int
compare_items(const SortItem *a, const SortItem *b, const TgRows *rows)
{
	if (a->crc != b->crc)
		return a->crc < b->crc ? -1 : 1;
	return memcmp(rows->data + a->row * rows->width, rows->data + b->row * rows->width,
				  rows->width);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b, rows) compare_items(a, b, rows)
#define ST_COMPARE_ARG_TYPE TgRows
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* CRCs are spread evenly, so their leading bits leave only a few rows to compare in each bucket. */
static void
order_in_memory(TgRows *rows, const TgPermutation *permutation)
{
	uint32 count = rows->count;
	int bits = Max((int) pg_ceil_log2_32(count) - 1, 1);
	uint32 *order = MemoryContextAllocHuge(rows->context, count * sizeof(uint32));
	uint32 *crcs = order;
	SortItem *items = palloc_extended(count * sizeof(SortItem), MCXT_ALLOC_HUGE);
	uint32 *next = palloc_extended(sizeof(uint32) << bits, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (uint32 row = 0; row < count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		crcs[row] = row_crc(rows->data + row * rows->width, rows->width);
		next[crcs[row] >> (32 - bits)]++;
	}
	for (uint32 bucket = 0, start = 0; bucket < 1U << bits; bucket++)
	{
		uint32 size = next[bucket];

		next[bucket] = start;
		start += size;
	}
	for (uint32 row = 0; row < count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		items[next[crcs[row] >> (32 - bits)]++] = (SortItem){crcs[row], row};
	}
	for (uint32 bucket = 0, start = 0; bucket < 1U << bits; start = next[bucket++])
		sort_items(items + start, next[bucket] - start, rows);
	for (uint32 rank = 0; rank < count; rank++)
	{
		CHECK_FOR_INTERRUPTS();
		order[tg_permute(permutation, rank)] = items[rank].row;
	}

	rows->order = order;
	pfree(items);
	pfree(next);
}

/* Sorts byteas that are a big-endian key and then a row. */
static Tuplesortstate *
begin_sort(void)
{
	return tuplesort_begin_datum(BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
								 InvalidOid, false, tg_work_mem / 4, NULL, TUPLESORT_NONE);
}

static void
put_row(Tuplesortstate *sort, bytea *item, uint64 key, const char *row, size_t width)
{
	key = pg_hton64(key);
	SET_VARSIZE(item, VARHDRSZ + sizeof(key) + width);
	memcpy(VARDATA(item), &key, sizeof(key));
	memcpy(VARDATA(item) + sizeof(key), row, width);
	tuplesort_putdatum(sort, PointerGetDatum(item), false);
}

static void
get_row(Tuplesortstate *sort, char *row, size_t width)
{
	Datum item;
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	if (!tg_tuplesort_copy_datum(sort, &item, &isnull))
		elog(ERROR, "sort returned too few rows");
	memcpy(row, VARDATA(DatumGetPointer(item)) + sizeof(uint64), width);
	pfree(DatumGetPointer(item));
}

static void
order_by_tuplesort(TgRows *rows, const TgPermutation *permutation)
{
	int64 count = rows->count;
	size_t width = rows->width;
	bytea *item = palloc(VARHDRSZ + sizeof(uint64) + width);
	char *row = palloc(width);
	Tuplesortstate *by_contents = begin_sort();
	Tuplesortstate *by_place = begin_sort();

	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		for (const char *from = scan.block; from < scan.block + scan.count * width; from += width)
			put_row(by_contents, item, row_crc(from, width), from, width);
	tg_rows_free(rows);
	tuplesort_performsort(by_contents);

	for (int64 rank = 0; rank < count; rank++)
	{
		get_row(by_contents, row, width);
		put_row(by_place, item, tg_permute(permutation, rank), row, width);
	}
	tuplesort_end(by_contents);
	tuplesort_performsort(by_place);

	for (int64 place = 0; place < count; place++)
		get_row(by_place, tg_rows_add(rows, 1), width);
	tuplesort_end(by_place);
	pfree(item);
	pfree(row);
}

void
tg_rows_order(TgRows *rows, uint64 seed)
{
	TgPermutation permutation = tg_permutation(rows->count, tg_random_stream(seed, 0));

	Assert(rows->order == NULL);
	if (rows->count < 2)
		return;
	if (rows->file < 0 && rows->count <= PG_INT32_MAX &&
		rows->count * SORT_BYTES_PER_ROW <= tg_work_mem * UINT64CONST(512))
		order_in_memory(rows, &permutation);
	else
		order_by_tuplesort(rows, &permutation);
}

TgRows *
tg_rows_extract(TgRows *rows, TgChooseFn choose, void *arg)
{
	size_t width = rows->width;
	TgRows *chosen = tg_rows_create(width);
	MemoryContext caller = MemoryContextSwitchTo(rows->context);
	TgRows *rest = tg_rows_create(width);

	MemoryContextSwitchTo(caller);
	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		for (const char *row = scan.block; row < scan.block + scan.count * width; row += width)
			memcpy(tg_rows_add(choose(row, arg) ? chosen : rest, 1), row, width);
	tg_rows_replace(rows, rest);
	return chosen;
}

typedef struct Stratum
{
	uint64 key;
	int64 seen;
	int64 given;
} Stratum;

typedef struct Split
{
	double fraction;
	TgStratumFn stratum;
	void *arg;
	HTAB *strata;
} Split;

static bool
is_share_due(const void *row, void *arg)
{
	Split *split = arg;
	uint64 key = split->stratum ? split->stratum(row, split->arg) : 0;
	bool found;
	Stratum *stratum = hash_search(split->strata, &key, HASH_ENTER, &found);

	if (!found)
	{
		*stratum = (Stratum){key, 1, 0};
		return false;
	}
	if (stratum->given >= (int64) floor(++stratum->seen * split->fraction + 0.5))
		return false;
	stratum->given++;
	return true;
}

TgRows *
tg_rows_split(TgRows *rows, double fraction, TgStratumFn stratum, void *arg)
{
	HASHCTL control = {
		.keysize = sizeof(uint64), .entrysize = sizeof(Stratum), .hcxt = CurrentMemoryContext};
	Split split = {fraction, stratum, arg,
				   hash_create("strata", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	TgRows *share = tg_rows_extract(rows, is_share_due, &split);

	hash_destroy(split.strata);
	return share;
}
