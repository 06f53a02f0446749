/*
 * rows_transfer.c
 *	  Passing a buffer's rows from a partial aggregate to the final one.
 *
 * A few rows travel in the message. More would take as much memory again, and at 1 GB could not
 * travel at all, so they are left in a file that the message names.
 *
 * That file outlives the worker that wrote it. It lies in a file set named after the leader, which
 * removes the set when its transaction ends, in case an error or a LIMIT left some unread. The set
 * is in the database's own tablespace, because by then temp_tablespaces cannot be looked up.
 */
#include "postgres.h"

#include <fcntl.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/fileset.h"
#include "storage/proc.h"

#include "train/rows_internal.h"

#define MAX_MESSAGE_BYTES (256 * 1024)

/* PostgreSQL numbers its own sets below INT_MAX. */
#define SET_NUMBER PG_UINT32_MAX

static uint64 files_sent = 0;
static bool sent_in_transaction = false;

static FileSet
leader_set(void)
{
	FileSet set = {.creator_pid = IsParallelWorker() ? MyProc->lockGroupLeader->pid : MyProcPid,
				   .number = SET_NUMBER,
				   .ntablespaces = 1,
				   .tablespaces = {MyDatabaseTableSpace}};

	return set;
}

static char *
file_name(int32 sender, uint64 number)
{
	return psprintf("rows.%d." UINT64_FORMAT, sender, number);
}

static void
remove_unread(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;

	/* A backend that has never led workers is spared the system call. */
	if (sent_in_transaction || MyProc->lockGroupLeader == MyProc)
	{
		FileSet set = leader_set();

		FileSetDeleteAll(&set);
	}
	sent_in_transaction = false;
}

void
tg_rows_init(void)
{
	RegisterXactCallback(remove_unread, NULL);
}

void
tg_rows_send(TgRows *rows, StringInfo message)
{
	FileSet set = leader_set();
	File file;

	pq_sendint64(message, rows->width);
	pq_sendint64(message, rows->count);
	if (rows->count * rows->width <= MAX_MESSAGE_BYTES)
	{
		for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
			pq_sendbytes(message, scan.block, scan.count * rows->width);
		return;
	}

	sent_in_transaction = true;
	pq_sendint32(message, MyProcPid);
	pq_sendint64(message, ++files_sent);
	file = FileSetCreate(&set, file_name(MyProcPid, files_sent));
	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		tg_file_write(file, scan.block, scan.count * rows->width, scan.first * rows->width);
	FileClose(file);
}

static void
receive_file(TgRows *rows, int64 count, StringInfo message)
{
	FileSet set = leader_set();
	int32 sender = pq_getmsgint(message, 4);
	char *name = file_name(sender, pq_getmsgint64(message));
	File file = FileSetOpen(&set, name, O_RDONLY);
	int64 block_rows = Max(TG_ROWS_BLOCK_BYTES / rows->width, 1);

	if (file < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open temporary file \"%s\": %m", name));
	for (int64 first = 0; first < count; first += block_rows)
	{
		int64 taken = Min(block_rows, count - first);

		tg_file_read(file, tg_rows_add(rows, taken), taken * rows->width, first * rows->width);
	}
	FileClose(file);
	FileSetDelete(&set, name, true);
}

void
tg_rows_receive(TgRows *rows, StringInfo message)
{
	uint64 width = pq_getmsgint64(message);
	uint64 count = pq_getmsgint64(message);

	if (width != rows->width || count > PG_INT64_MAX / width)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid rows in a partial aggregate's state"),
				errdetail("Expected rows of %zu bytes, but found %llu of %llu bytes.", rows->width,
						  (unsigned long long) count, (unsigned long long) width));

	if (count * width > MAX_MESSAGE_BYTES)
		receive_file(rows, count, message);
	else if (count > 0)
		pq_copymsgbytes(message, tg_rows_add(rows, count), count * width);
}
