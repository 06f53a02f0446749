/*
 * rows.h
 *	  The row buffer: rows of one width, in memory while they fit and in a temporary file after.
 *
 * An aggregate adds its rows, merges its workers' buffers, and calls tg_rows_order. From then on
 * nothing that is read depends on the order of arrival, the number of workers, or on spilling.
 *
 * All of a backend's buffers together hold at most half of tgraph.work_mem; the other half is for
 * whoever reads them. Rows are aligned as far as their width allows, up to 8 bytes.
 */
#ifndef TG_TRAIN_ROWS_H
#define TG_TRAIN_ROWS_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "train/permutation.h"

typedef struct TgRows TgRows;

/*
 * The buffer lives in the current memory context, and must be freed before its statement ends,
 * unless by an error, because it may hold a file.
 */
extern TgRows *tg_rows_create(size_t width);

/* A buffer in the state of the calling aggregate, which frees it if nobody else has. */
extern TgRows *tg_rows_create_for_aggregate(size_t width, FunctionCallInfo fcinfo);

/* Leaves the buffer empty. Doing so twice is harmless. */
extern void tg_rows_free(TgRows *rows);

/* The same for rows that have not been ordered, but it keeps its memory for the next ones. */
extern void tg_rows_clear(TgRows *rows);

extern int64 tg_rows_count(const TgRows *rows);
extern size_t tg_rows_width(const TgRows *rows);

/* Room for count more rows, valid until the next call. Fill every byte: they decide the order. */
extern void *tg_rows_add(TgRows *rows, int64 count);

/*
 * Rows first to first + count - 1. They are copied to space, which has room for them, only if they
 * do not already lie together in memory.
 */
extern const void *tg_rows_read(TgRows *rows, int64 first, int64 count, void *space);

/* Overwrites rows of a buffer that has not been ordered. */
extern void tg_rows_write(TgRows *rows, int64 first, int64 count, const void *data);

/*
 * For an aggregate's serial function; and for its combine function, which adds what was sent to a
 * buffer of the same width. Any amount can be sent, but it can be received only once. So a deserial
 * function should merely pass its bytes on.
 */
extern void tg_rows_send(TgRows *rows, StringInfo message);
extern void tg_rows_receive(TgRows *rows, StringInfo message);

/* Arranges for the removal of what was sent and never received. */
extern void tg_rows_init(void);

/*
 * Puts the rows in a random order that depends only on their contents and the seed. Equal rows are
 * spread like any others, so every prefix is a fair sample. No more can be added.
 */
extern void tg_rows_order(TgRows *rows, uint64 seed);

/*
 * Moves a fraction of ordered rows to a new buffer, which is returned. Each stratum gives its share
 * but keeps its first row. stratum may be NULL.
 */
typedef uint64 (*TgStratumFn)(const void *row, void *arg);

extern TgRows *tg_rows_split(TgRows *rows, double fraction, TgStratumFn stratum, void *arg);

/* The same for the rows that choose accepts. It sees them in order. */
typedef bool (*TgChooseFn)(const void *row, void *arg);

extern TgRows *tg_rows_extract(TgRows *rows, TgChooseFn choose, void *arg);

/*
 * One pass over the rows as they lie, a block at a time:
 *
 *		for (TgScan scan = tg_scan_begin(rows, 256); tg_scan_next(&scan);)
 *			use(scan.block, scan.count);
 *
 * It checks for interrupts, and frees its memory on reaching the end.
 */
typedef struct TgScan
{
	const char *block;
	int64 first; /* the place of the block's first row */
	int count;
	int64 end; /* the caller may lower it, to read only the first rows */

	TgRows *rows;
	int capacity;
	void *space;
} TgScan;

/* A block size of 0 asks for one that suits the processor's cache. */
extern TgScan tg_scan_begin(TgRows *rows, int block_rows);
extern bool tg_scan_next(TgScan *scan);

/* One pass over ordered rows, shuffled anew for each epoch. It holds no memory. */
typedef struct TgEpoch
{
	TgRows *rows;
	TgPermutation runs;
	int64 run_rows;
	int64 position;
} TgEpoch;

extern TgEpoch tg_epoch_begin(TgRows *rows, uint64 seed, int64 number);

/* Copies up to max_rows rows to batch, and says how many: 0 at the end. Checks for interrupts. */
extern int tg_epoch_next(TgEpoch *epoch, int max_rows, void *batch);

#endif /* TG_TRAIN_ROWS_H */
