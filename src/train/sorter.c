/*
 * sorter.c
 *	  Sorting by distribution.
 *
 * Rows are dealt into piles by the leading bits of their keys, and a pile that is still too large
 * for memory is dealt again. So a row is usually written and read once, and compared with only a
 * few others: several times as fast as tuplesort's merging.
 *
 * A pile is a list of blocks of one file, and a block that has been read is used again. A record in
 * a block is a row and then its key.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "tensor/tensor.h"
#include "train/rows_internal.h"
#include "train/sorter.h"

/* Piles are made about this large if there can be enough of them, so that one fits in the cache. */
#define PILE_BYTES (1024 * 1024)
#define MAX_PILES 1024

typedef struct Pile
{
	int64 count;
	uint64 min_key;
	uint64 max_key;
	List *blocks; /* their numbers in the file */
	char *last;	  /* the block that is being filled, or NULL */
	int64 in_last;
} Pile;

/* Pile i has the keys for which (key - min_key) >> shift is i. */
typedef struct Deal
{
	uint64 min_key;
	int shift;
	int npiles;
	Pile piles[FLEXIBLE_ARRAY_MEMBER];
} Deal;

struct TgSorter
{
	MemoryContext context;
	size_t width;
	size_t record_bytes;
	int64 block_records;
	int64 expected;
	Deal *deal;

	File file;
	int nblocks;
	List *free_blocks;

	char *space; /* for reading records */
	int64 capacity;
	TgSortedFn receive;
	void *arg;
};

typedef struct Rows
{
	const char *data;
	size_t width;
} Rows;

static inline int
compare_items(const TgSortItem *a, const TgSortItem *b, const Rows *rows)
{
	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return memcmp(rows->data + a->row * rows->width, rows->data + b->row * rows->width,
				  rows->width);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE TgSortItem
#define ST_COMPARE(a, b, rows) compare_items(a, b, rows)
#define ST_COMPARE_ARG_TYPE Rows
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* The keys' leading bits leave only a few rows to compare in each bucket. */
TgSortItem *
tg_sort_in_memory(const char *rows, size_t width, const uint32 *keys, uint32 count)
{
	int bits = Max((int) pg_ceil_log2_32(count) - 1, 1);
	TgSortItem *items = palloc_extended(count * sizeof(TgSortItem), MCXT_ALLOC_HUGE);
	uint32 *next = palloc_extended(sizeof(uint32) << bits, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (uint32 row = 0; row < count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		next[keys[row] >> (32 - bits)]++;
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
		items[next[keys[row] >> (32 - bits)]++] = (TgSortItem){keys[row], row};
	}
	for (uint32 bucket = 0, start = 0; bucket < 1U << bits; start = next[bucket++])
		if (next[bucket] - start > 1)
			sort_items(items + start, next[bucket] - start, &(Rows){rows, width});
	pfree(next);
	return items;
}

static inline size_t
block_bytes(const TgSorter *sorter)
{
	return sorter->block_records * sorter->record_bytes;
}

static inline uint64
key_of(const TgSorter *sorter, const char *record)
{
	uint64 key;

	memcpy(&key, record + sorter->width, sizeof(key));
	return key;
}

/* Two deals may be under way at once, and each has an eighth of tgraph.work_mem. */
static Deal *
begin_deal(const TgSorter *sorter, int64 count, uint64 min_key, uint64 max_key)
{
	uint64 most = Min(tg_work_mem * UINT64CONST(128) / block_bytes(sorter), MAX_PILES);
	uint64 wanted =
		1 + 2 * count / Max(Min(PILE_BYTES / (int64) sorter->record_bytes, sorter->capacity), 1);
	int shift = 0;
	int npiles;
	Deal *deal;

	while ((max_key - min_key) >> shift >= Max(Min(wanted, most), 2))
		shift++;
	npiles = 1 + ((max_key - min_key) >> shift);
	deal = MemoryContextAllocZero(sorter->context, sizeof(Deal) + npiles * sizeof(Pile));
	deal->min_key = min_key;
	deal->shift = shift;
	deal->npiles = npiles;
	for (int i = 0; i < npiles; i++)
		deal->piles[i].min_key = PG_UINT64_MAX;
	return deal;
}

static void
write_last(TgSorter *sorter, Pile *pile)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);

	if (sorter->free_blocks == NIL)
		pile->blocks = lappend_int(pile->blocks, sorter->nblocks++);
	else
	{
		pile->blocks = lappend_int(pile->blocks, llast_int(sorter->free_blocks));
		sorter->free_blocks = list_delete_last(sorter->free_blocks);
	}
	tg_file_write(sorter->file, pile->last, pile->in_last * sorter->record_bytes,
				  llast_int(pile->blocks) * block_bytes(sorter));
	pile->in_last = 0;
	MemoryContextSwitchTo(caller);
}

static inline void
deal_row(TgSorter *sorter, Deal *deal, uint64 key, const char *row)
{
	Pile *pile = &deal->piles[(key - deal->min_key) >> deal->shift];
	char *record;

	if (unlikely(pile->last == NULL))
		pile->last = MemoryContextAllocHuge(sorter->context, block_bytes(sorter));
	record = pile->last + pile->in_last * sorter->record_bytes;
	memcpy(record, row, sorter->width);
	memcpy(record + sorter->width, &key, sizeof(key));
	pile->min_key = Min(pile->min_key, key);
	pile->max_key = Max(pile->max_key, key);
	pile->count++;
	if (++pile->in_last == sorter->block_records)
		write_last(sorter, pile);
}

/* Returns the end of the records. */
static const char *
read_block(const TgSorter *sorter, const Pile *pile, int index, char *to)
{
	size_t bytes = Min(sorter->block_records, pile->count - index * sorter->block_records) *
				   sorter->record_bytes;

	tg_file_read(sorter->file, to, bytes, list_nth_int(pile->blocks, index) * block_bytes(sorter));
	return to + bytes;
}

static void
free_block(TgSorter *sorter, const Pile *pile, int index)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);

	sorter->free_blocks = lappend_int(sorter->free_blocks, list_nth_int(pile->blocks, index));
	MemoryContextSwitchTo(caller);
}

static void
drain_in_memory(TgSorter *sorter, const Pile *pile)
{
	int shift = 31 - pg_leftmost_one_pos64((pile->max_key - pile->min_key) | 1);
	uint32 *keys = palloc_extended(pile->count * sizeof(uint32), MCXT_ALLOC_HUGE);
	TgSortItem *items;

	for (int index = 0; index < list_length(pile->blocks); index++)
	{
		read_block(sorter, pile, index, sorter->space + index * block_bytes(sorter));
		free_block(sorter, pile, index);
	}
	for (int64 i = 0; i < pile->count; i++)
		keys[i] = (key_of(sorter, sorter->space + i * sorter->record_bytes) - pile->min_key)
				  << shift;
	items = tg_sort_in_memory(sorter->space, sorter->record_bytes, keys, pile->count);
	for (int64 i = 0; i < pile->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		sorter->receive(sorter->space + items[i].row * sorter->record_bytes, sorter->arg);
	}
	pfree(items);
	pfree(keys);
}

/* Finds the first row that comes after previous, which may be NULL. Returns how often it occurs. */
static int64
find_next_row(const TgSorter *sorter, const Pile *pile, const char *previous, char *next)
{
	int64 copies = 0;

	for (int index = 0; index < list_length(pile->blocks); index++)
		for (const char *row = sorter->space, *end = read_block(sorter, pile, index, sorter->space);
			 row < end; row += sorter->record_bytes)
		{
			int order = copies == 0 ? -1 : memcmp(row, next, sorter->width);

			if (order == 0)
				copies++;
			else if (order < 0 && (previous == NULL || memcmp(row, previous, sorter->width) > 0))
			{
				memcpy(next, row, sorter->width);
				copies = 1;
			}
		}
	return copies;
}

/* Many rows with one key are copies of very few, so a pass for each of those costs little. */
static void
drain_one_key(TgSorter *sorter, const Pile *pile)
{
	char *previous = palloc(sorter->width);
	char *next = palloc(sorter->width);

	for (int64 done = 0; done < pile->count; memcpy(previous, next, sorter->width))
		for (int64 left = find_next_row(sorter, pile, done > 0 ? previous : NULL, next); left > 0;
			 left--, done++)
			sorter->receive(next, sorter->arg);
	for (int index = 0; index < list_length(pile->blocks); index++)
		free_block(sorter, pile, index);
	pfree(previous);
	pfree(next);
}

static Deal *
deal_again(TgSorter *sorter, const Pile *pile)
{
	Deal *deal = begin_deal(sorter, pile->count, pile->min_key, pile->max_key);

	for (int index = 0; index < list_length(pile->blocks); index++)
	{
		const char *end = read_block(sorter, pile, index, sorter->space);

		free_block(sorter, pile, index);
		for (const char *record = sorter->space; record < end; record += sorter->record_bytes)
			deal_row(sorter, deal, key_of(sorter, record), record);
	}
	return deal;
}

/* Each level of recursion takes at least one bit off the keys. */
static void
drain_deal(TgSorter *sorter, Deal *deal)
{
	Pile *end = deal->piles + deal->npiles;

	for (Pile *pile = deal->piles; pile < end; pile++)
	{
		if (pile->in_last > 0)
			write_last(sorter, pile);
		if (pile->last != NULL)
			pfree(pile->last);
	}
	for (Pile *pile = deal->piles; pile < end; pile++)
	{
		if (pile->count == 0)
			continue;
		if (pile->count <= sorter->capacity && pile->max_key - pile->min_key <= PG_UINT32_MAX)
			drain_in_memory(sorter, pile);
		else if (pile->min_key == pile->max_key)
			drain_one_key(sorter, pile);
		else
			drain_deal(sorter, deal_again(sorter, pile));
		list_free(pile->blocks);
	}
	pfree(deal);
}

TgSorter *
tg_sorter_create(size_t width, int64 count, uint64 max_key)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph sort", ALLOCSET_DEFAULT_SIZES);
	TgSorter *sorter = MemoryContextAlloc(context, sizeof(TgSorter));
	size_t record_bytes = width + sizeof(uint64);
	int64 fitting = tg_work_mem * UINT64CONST(256) / (record_bytes + TG_SORT_BYTES_PER_ROW);

	*sorter = (TgSorter){.context = context,
						 .width = width,
						 .record_bytes = record_bytes,
						 .block_records = Max(TG_ROWS_BLOCK_BYTES / 2 / record_bytes, 1),
						 .expected = count,
						 .file = tg_file_create()};
	sorter->capacity = Max(Min(Min(fitting, count), PG_INT32_MAX), sorter->block_records);
	sorter->space = MemoryContextAllocHuge(context, sorter->capacity * record_bytes);
	sorter->deal = begin_deal(sorter, count, 0, max_key);
	return sorter;
}

void
tg_sorter_put(TgSorter *sorter, uint64 key, const char *row)
{
	deal_row(sorter, sorter->deal, key, row);
}

void
tg_sorter_drain(TgSorter *sorter, uint64 next_max_key, TgSortedFn receive, void *arg)
{
	Deal *deal = sorter->deal;

	sorter->deal = begin_deal(sorter, sorter->expected, 0, next_max_key);
	sorter->receive = receive;
	sorter->arg = arg;
	drain_deal(sorter, deal);
}

void
tg_sorter_free(TgSorter *sorter)
{
	FileClose(sorter->file);
	MemoryContextDelete(sorter->context);
}
