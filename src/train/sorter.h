/*
 * sorter.h
 *	  Sorting rows of one width by keys that are spread evenly, and then by their bytes.
 */
#ifndef TG_TRAIN_SORTER_H
#define TG_TRAIN_SORTER_H

/* What tg_sort_in_memory takes for each row, with the keys and the result. */
#define TG_SORT_BYTES_PER_ROW (4 * sizeof(uint32))

typedef struct TgSortItem
{
	uint32 key;
	uint32 row;
} TgSortItem;

/* Returns an item for each row, sorted. Keys should take up all their bits. Rows lie end to end. */
extern TgSortItem *tg_sort_in_memory(const char *rows, size_t width, const uint32 *keys,
									 uint32 count);

/* Sorts any number of rows in a temporary file, and in about half of tgraph.work_mem. */
typedef struct TgSorter TgSorter;

typedef void (*TgSortedFn)(const char *row, void *arg);

/* In the current memory context. About count rows will be put, with keys from 0 to max_key. */
extern TgSorter *tg_sorter_create(size_t width, int64 count, uint64 max_key);
extern void tg_sorter_put(TgSorter *sorter, uint64 key, const char *row);

/*
 * Hands over the rows in order, and leaves the sorter empty, with keys up to next_max_key. receive
 * may put rows for the next sort, which then take the place in the file of those that it was given.
 */
extern void tg_sorter_drain(TgSorter *sorter, uint64 next_max_key, TgSortedFn receive, void *arg);

extern void tg_sorter_free(TgSorter *sorter);

#endif /* TG_TRAIN_SORTER_H */
