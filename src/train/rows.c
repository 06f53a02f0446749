/*
 * rows.c
 *	  The row buffer's storage, and the ways of reading it.
 *
 * A buffer's memory belongs to the context that it was created in. Its file belongs to the resource
 * owner, which closes it after an error.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "tensor/tensor.h"
#include "train/rows_internal.h"

/* The most that one system call is asked to transfer. */
#define MAX_TRANSFER (8 * 1024 * 1024)

#define PREFETCH_ROWS 24

/* From this size on, huge pages are worth asking for. */
#define LARGE_BYTES (4 * 1024 * 1024)

/*
 * An epoch shuffles single rows up to this many bytes of them, and beyond that ever longer runs, so
 * that a file is not read a row at a time. The rows of a run are already a random choice.
 */
#define SHUFFLE_BYTES (64 * 1024 * 1024)

/* What this backend's buffers hold. With GROUP BY, many of them grow at once. */
static size_t total_held = 0;

static void
set_held(TgRows *rows, size_t bytes)
{
	total_held = total_held - rows->held + bytes;
	rows->held = bytes;
}

static void
forget_held(void *rows)
{
	set_held(rows, 0);
}

TgRows *
tg_rows_create(size_t width)
{
	TgRows *rows = palloc0(sizeof(TgRows));

	Assert(width > 0);
	rows->context = CurrentMemoryContext;
	rows->width = width;
	rows->file = -1;
	rows->on_reset.func = forget_held;
	rows->on_reset.arg = rows;
	MemoryContextRegisterResetCallback(rows->context, &rows->on_reset);
	return rows;
}

static void
free_at_shutdown(Datum rows)
{
	tg_rows_free((TgRows *) DatumGetPointer(rows));
}

TgRows *
tg_rows_create_for_aggregate(size_t width, FunctionCallInfo fcinfo)
{
	MemoryContext context;
	TgRows *rows;

	if (AggCheckCallContext(fcinfo, &context) != AGG_CONTEXT_AGGREGATE)
		elog(ERROR, "aggregate function called in non-aggregate context");
	context = MemoryContextSwitchTo(context);
	rows = tg_rows_create(width);
	MemoryContextSwitchTo(context);
	AggRegisterCallback(fcinfo, free_at_shutdown, PointerGetDatum(rows));
	return rows;
}

static void
disown(TgRows *rows)
{
	rows->count = rows->filed = rows->capacity = 0;
	rows->file = -1;
	rows->data = NULL;
	rows->order = NULL;
	set_held(rows, 0);
}

void
tg_rows_free(TgRows *rows)
{
	if (rows->file >= 0)
		FileClose(rows->file);
	if (rows->data)
		pfree(rows->data);
	if (rows->order)
		pfree(rows->order);
	disown(rows);
}

void
tg_rows_clear(TgRows *rows)
{
	Assert(rows->order == NULL);
	rows->count = rows->filed = 0;
}

void
tg_rows_replace(TgRows *rows, TgRows *from)
{
	Assert(rows->context == from->context && rows->width == from->width);
	tg_rows_free(rows);
	rows->count = from->count;
	rows->file = from->file;
	rows->filed = from->filed;
	rows->data = from->data;
	rows->capacity = from->capacity;
	rows->order = from->order;
	set_held(rows, from->held);
	disown(from);
}

int64
tg_rows_count(const TgRows *rows)
{
	return rows->count;
}

size_t
tg_rows_width(const TgRows *rows)
{
	return rows->width;
}

File
tg_file_create(void)
{
	PrepareTempTablespaces();
	return OpenTemporaryFile(false);
}

void
tg_file_read(File file, void *data, size_t bytes, off_t offset)
{
	for (size_t done = 0; done < bytes;)
	{
		int moved = FileRead(file, (char *) data + done, Min(bytes - done, MAX_TRANSFER),
							 offset + done, WAIT_EVENT_BUFFILE_READ);

		if (moved == 0)
			errno = EIO;
		if (moved <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read file \"%s\": %m", FilePathName(file)));
		done += moved;
		CHECK_FOR_INTERRUPTS();
	}
}

void
tg_file_write(File file, const void *data, size_t bytes, off_t offset)
{
	for (size_t done = 0; done < bytes;)
	{
		int moved = FileWrite(file, (char *) data + done, Min(bytes - done, MAX_TRANSFER),
							  offset + done, WAIT_EVENT_BUFFILE_WRITE);

		if (moved <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(file)));
		done += moved;
		CHECK_FOR_INTERRUPTS();
	}
}

static void
flush(TgRows *rows)
{
	if (rows->file < 0)
		rows->file = tg_file_create();
	tg_file_write(rows->file, rows->data, (rows->count - rows->filed) * rows->width,
				  rows->filed * rows->width);
	rows->filed = rows->count;
}

/* Faults on small pages would otherwise take a seventh of the time of a linear model. */
static void
ask_for_huge_pages(char *data, size_t bytes)
{
#ifdef MADV_HUGEPAGE
	size_t lead = (uintptr_t) data % sysconf(_SC_PAGESIZE);

	if (bytes >= LARGE_BYTES)
		(void) madvise(data - lead, bytes + lead, MADV_HUGEPAGE);
#endif
}

static void
resize(TgRows *rows, int64 capacity)
{
	size_t bytes = capacity * rows->width;

	rows->data = rows->data ? repalloc_huge(rows->data, bytes)
							: MemoryContextAllocHuge(rows->context, bytes);
	ask_for_huge_pages(rows->data, bytes);
	rows->capacity = capacity;
	set_held(rows, bytes);
}

static void
make_room(TgRows *rows, int64 count)
{
	int64 block_rows = TG_ROWS_BLOCK_BYTES / rows->width;
	int64 allowed = tg_work_mem * INT64CONST(512) - (int64) (total_held - rows->held);
	int64 max_rows = Max(allowed / (int64) rows->width, block_rows);

	if (rows->file < 0 && rows->count + count <= max_rows)
		resize(rows, Min(Max(rows->capacity * 2, rows->count + count), max_rows));
	else
	{
		flush(rows);
		resize(rows, Max(count, block_rows));
	}
}

void *
tg_rows_add(TgRows *rows, int64 count)
{
	Assert(rows->order == NULL);
	if (unlikely(rows->count - rows->filed + count > rows->capacity))
		make_room(rows, count);
	rows->count += count;
	return rows->data + (rows->count - count - rows->filed) * rows->width;
}

static inline const char *
row_in_memory(const TgRows *rows, int64 index)
{
	return rows->data + (rows->order ? rows->order[index] : index) * rows->width;
}

static inline void
prefetch_row(const TgRows *rows, int64 index)
{
	const char *row = row_in_memory(rows, index);

	for (size_t offset = 0; offset < Min(rows->width, 512); offset += 64)
		__builtin_prefetch(row + offset);
	__builtin_prefetch(row + rows->width - 1);
}

const void *
tg_rows_read(TgRows *rows, int64 first, int64 count, void *space)
{
	Assert(first >= 0 && first + count <= rows->count);
	if (rows->file >= 0)
	{
		flush(rows);
		tg_file_read(rows->file, space, count * rows->width, first * rows->width);
		return space;
	}
	if (rows->order == NULL || count == 1)
		return row_in_memory(rows, first);

	for (int64 i = 0; i < count; i++)
	{
		if (first + i + PREFETCH_ROWS < rows->count)
			prefetch_row(rows, first + i + PREFETCH_ROWS);
		memcpy((char *) space + i * rows->width, row_in_memory(rows, first + i), rows->width);
	}
	return space;
}

void
tg_rows_write(TgRows *rows, int64 first, int64 count, const void *data)
{
	Assert(rows->order == NULL && first + count <= rows->count);
	if (rows->file >= 0)
	{
		flush(rows);
		tg_file_write(rows->file, data, count * rows->width, first * rows->width);
	}
	else if (data != row_in_memory(rows, first))
		memcpy(rows->data + first * rows->width, data, count * rows->width);
}

TgScan
tg_scan_begin(TgRows *rows, int block_rows)
{
	TgScan scan = {.rows = rows, .end = rows->count};

	scan.capacity = block_rows > 0 ? block_rows : TG_ROWS_BLOCK_BYTES / rows->width;
	scan.capacity = Max(Min(scan.capacity, rows->count), 1);
	scan.space = MemoryContextAllocHuge(CurrentMemoryContext, scan.capacity * rows->width);
	return scan;
}

bool
tg_scan_next(TgScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	scan->first += scan->count;
	scan->count = Min(scan->capacity, scan->end - scan->first);
	if (scan->count == 0)
	{
		pfree(scan->space);
		return false;
	}
	scan->block = tg_rows_read(scan->rows, scan->first, scan->count, scan->space);
	return true;
}

TgEpoch
tg_epoch_begin(TgRows *rows, uint64 seed, int64 number)
{
	TgEpoch epoch = {.rows = rows};

	epoch.run_rows =
		1 + Min(rows->count * rows->width / SHUFFLE_BYTES, TG_ROWS_BLOCK_BYTES / rows->width);
	epoch.runs = tg_permutation(rows->count / epoch.run_rows, tg_random_stream(seed, number + 1));
	return epoch;
}

/* The row at a position of the epoch. What does not fill a run comes last. */
static int64
epoch_row(const TgEpoch *epoch, int64 position)
{
	uint64 run = position / epoch->run_rows;

	if (run >= epoch->runs.length)
		return position;
	return tg_permute(&epoch->runs, run) * epoch->run_rows + position % epoch->run_rows;
}

int
tg_epoch_next(TgEpoch *epoch, int max_rows, void *batch)
{
	TgRows *rows = epoch->rows;
	int total = Min(max_rows, rows->count - epoch->position);
	char *to = batch;

	CHECK_FOR_INTERRUPTS();
	for (int left = total; left > 0;)
	{
		int64 first[PREFETCH_ROWS];
		int64 count[PREFETCH_ROWS];
		int nruns = 0;

		/* Several runs are found before any is copied, so that their cache misses overlap. */
		for (; nruns < PREFETCH_ROWS && left > 0; nruns++)
		{
			first[nruns] = epoch_row(epoch, epoch->position);
			count[nruns] = Min(left, epoch->run_rows - epoch->position % epoch->run_rows);
			if (rows->file < 0)
				prefetch_row(rows, first[nruns]);
			epoch->position += count[nruns];
			left -= count[nruns];
		}
		for (int run = 0; run < nruns; run++)
		{
			const void *from = tg_rows_read(rows, first[run], count[run], to);

			if (from != to)
				memcpy(to, from, count[run] * rows->width);
			to += count[run] * rows->width;
		}
	}
	return total;
}
