/*
 * rows_order.c
 *	  Putting rows in an order that forgets how they arrived, and splitting them.
 *
 * Rows are sorted by their CRC, then by their bytes, and each is moved from its rank to that rank's
 * image under a seeded permutation. In memory only an index is sorted; otherwise each step is a
 * sort in a file. The order is the same either way.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/hsearch.h"

#include "tensor/tensor.h"
#include "train/rows_internal.h"
#include "train/sorter.h"

static uint32
row_crc(const char *row, size_t width)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, row, width);
	return crc;
}

static void
order_in_memory(TgRows *rows, const TgPermutation *permutation)
{
	uint32 count = rows->count;
	uint32 *order = MemoryContextAllocHuge(rows->context, count * sizeof(uint32));
	uint32 *crcs = order;
	TgSortItem *items;

	for (uint32 row = 0; row < count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		crcs[row] = row_crc(rows->data + row * rows->width, rows->width);
	}
	items = tg_sort_in_memory(rows->data, rows->width, crcs, count);
	for (uint32 rank = 0; rank < count; rank++)
	{
		CHECK_FOR_INTERRUPTS();
		order[tg_permute(permutation, rank)] = items[rank].row;
	}
	rows->order = order;
	pfree(items);
}

typedef struct Shuffle
{
	TgSorter *sorter;
	const TgPermutation *permutation;
	uint64 rank;
} Shuffle;

static void
put_by_place(const char *row, void *arg)
{
	Shuffle *shuffle = arg;

	tg_sorter_put(shuffle->sorter, tg_permute(shuffle->permutation, shuffle->rank++), row);
}

static void
put_back(const char *row, void *rows)
{
	memcpy(tg_rows_add(rows, 1), row, tg_rows_width(rows));
}

static void
order_in_file(TgRows *rows, const TgPermutation *permutation)
{
	size_t width = rows->width;
	TgSorter *sorter = tg_sorter_create(width, rows->count, PG_UINT32_MAX);

	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		for (const char *row = scan.block; row < scan.block + scan.count * width; row += width)
			tg_sorter_put(sorter, row_crc(row, width), row);
	tg_sorter_drain(sorter, rows->count - 1, put_by_place, &(Shuffle){sorter, permutation});
	tg_rows_clear(rows);
	tg_sorter_drain(sorter, 0, put_back, rows);
	tg_sorter_free(sorter);
}

void
tg_rows_order(TgRows *rows, uint64 seed)
{
	TgPermutation permutation = tg_permutation(rows->count, tg_random_stream(seed, 0));

	Assert(rows->order == NULL);
	if (rows->count < 2)
		return;
	if (rows->file < 0 && rows->count <= PG_INT32_MAX &&
		rows->count * TG_SORT_BYTES_PER_ROW <= tg_work_mem * UINT64CONST(512))
		order_in_memory(rows, &permutation);
	else
		order_in_file(rows, &permutation);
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
