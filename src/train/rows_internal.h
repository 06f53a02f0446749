/*
 * rows_internal.h
 *	  What the row buffer's own files share.
 */
#ifndef TG_TRAIN_ROWS_INTERNAL_H
#define TG_TRAIN_ROWS_INTERNAL_H

#include "storage/fd.h"

#include "train/rows.h"

/* How much is read or written at a time. */
#define TG_ROWS_BLOCK_BYTES (64 * 1024)

struct TgRows
{
	MemoryContext context;
	size_t width;
	int64 count;

	/* The first filed rows are in the file, and the rest in data. */
	File file; /* -1 until the buffer spills */
	int64 filed;
	char *data;
	int64 capacity;

	uint32 *order; /* where each row lies in data; NULL if they lie in order */

	size_t held; /* this buffer's part of the backend's total */
	MemoryContextCallback on_reset;
};

/* Frees rows, and moves the contents of from, a buffer of the same context, into it. */
extern void tg_rows_replace(TgRows *rows, TgRows *from);

/* A temporary file, which goes when it is closed. */
extern File tg_file_create(void);

/* These raise an error unless every byte is transferred. */
extern void tg_file_read(File file, void *data, size_t bytes, off_t offset);
extern void tg_file_write(File file, const void *data, size_t bytes, off_t offset);

#endif /* TG_TRAIN_ROWS_INTERNAL_H */
