/*
 * rescore.c
 *	  Scoring the rows that a table has already, a chunk in each transaction.
 *
 * A round lists the places of the rows to score in a temporary file, so that it needs no key and no
 * memory, and then works through the list. A row is locked before its features are read, so no
 * concurrent write is lost. A chunk waits for a lock only while it holds none, so it is never part
 * of a deadlock.
 *
 * A row that someone updates before its turn is no longer at its place, and takes another round.
 * Busy rows could escape for ever, so the last round keeps one snapshot, from which each row's
 * latest version can be found. It has only the rows that were written during the earlier rounds.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "storage/buffile.h"
#include "storage/bufmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/lookup.h"
#include "model/options.h"
#include "scoring/attach.h"
#include "scoring/owner_query.h"
#include "scoring/score_writer.h"
#include "train/progress.h"

#define DEFAULT_CHUNK_SIZE 1000
#define MAX_ROUNDS 3
#define FETCH_ROWS 1000

typedef struct Listed
{
	Oid relid; /* of the table or a partition */
	TransactionId xmin;
	ItemPointerData place;
} Listed;

typedef struct Rescore
{
	Oid relid;
	int number;		   /* of the attachment */
	const char *model; /* as it is attached */
	int32 version;
	const char *where; /* may be NULL */
	int chunk_size;
	double pause; /* seconds */

	bool is_last; /* this round is one transaction */
	BufFile *list;
	List *files; /* that the listed places are in */
	Listed next;
	int64 left; /* listed rows to go, next included */
	int64 missed;
	int64 scored;
	TimestampTz reported;

	/* The transactions that wrote our chunks, in order. */
	TransactionId *own;
	int nown;
} Rescore;

/* Parentheses around anything but one expression would not hold it. */
static void
check_condition(const char *where)
{
	RawStmt *statement = linitial(raw_parser(where, RAW_PARSE_PLPGSQL_EXPR));

	if (list_length(castNode(SelectStmt, statement->stmt)->targetList) != 1)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("option \"where\" must be one condition"));
}

static void
read_options(Rescore *job, const Jsonb *options)
{
	static const char *const keys[] = {"where", "chunk_size", "pause", NULL};
	Datum pause;

	tg_options_check(options, keys);
	job->where = tg_option_string(options, "where", NULL);
	if (job->where != NULL)
		check_condition(job->where);
	job->chunk_size = tg_option_int(options, "chunk_size", DEFAULT_CHUNK_SIZE, 1, PG_INT32_MAX);

	/* An interval's input takes a bare number as seconds. */
	pause =
		DirectFunctionCall3(interval_in, CStringGetDatum(tg_option_string(options, "pause", "0")),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	job->pause =
		DatumGetFloat8(DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"), pause));
	if (!(job->pause >= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"pause\" must not be negative"));
}

/* Between chunks no lock is held, so anything may have happened to the table. */
static TgAttachment *
find_attachment(const Rescore *job, Relation table)
{
	TgAttachment *attachment = tg_attachment_by_number(table, job->number);

	if (attachment == NULL || strcmp(tg_model_name_text(&attachment->model), job->model) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the column of table \"%s\" was detached while it was being rescored",
					   RelationGetRelationName(table)));
	return attachment;
}

/* The version that the trigger would use now. */
static int32
attached_version(Relation table, const TgAttachment *attachment)
{
	TgColumnScope scope;
	int32 version;

	tg_column_enter(&scope, table, attachment);
	tg_model_by_name(tg_model_ref_create(CurrentMemoryContext),
					 cstring_to_text(tg_model_name_text(&attachment->model)),
					 table->rd_rel->relowner, &version);
	tg_column_leave(&scope);
	return version;
}

static const char *
listing_sql(const Rescore *job)
{
	Relation table = tg_attach_open_table(job->relid, AccessShareLock);
	const TgAttachment *attachment = find_attachment(job, table);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT tableoid, xmin, ctid FROM %s%s WHERE (%s\n)",
					 table->rd_rel->relkind == RELKIND_RELATION ? "ONLY " : "",
					 tg_owner_query_table(job->relid), job->where ? job->where : "true");
	if (attachment->version != InvalidAttrNumber)
		appendStringInfo(&sql, " AND (%s OPERATOR(pg_catalog.=) %d) IS NOT TRUE",
						 quote_identifier(get_attname(job->relid, attachment->version, false)),
						 job->version);
	table_close(table, NoLock);
	return sql.data;
}

static int
compare_transactions(const void *a, const void *b)
{
	return (int32) (*(const TransactionId *) a - *(const TransactionId *) b);
}

static void
advance(Rescore *job)
{
	if (--job->left > 0 && BufFileRead(job->list, &job->next, sizeof(Listed)) != sizeof(Listed))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read the rows to rescore: %m"));
}

static void
note_file(Rescore *job, Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);

	job->files = list_append_unique_oid(job->files, table->rd_rel->relfilenode);
	table_close(table, NoLock);
}

static void
list_row(Rescore *job, HeapTuple row, TupleDesc descriptor)
{
	Datum values[3];
	bool nulls[3];
	Listed listed;

	heap_deform_tuple(row, descriptor, values, nulls);
	memset(&listed, 0, sizeof(listed));
	listed.relid = DatumGetObjectId(values[0]);
	listed.xmin = DatumGetTransactionId(values[1]);
	listed.place = *(ItemPointer) DatumGetPointer(values[2]);
	if (bsearch(&listed.xmin, job->own, job->nown, sizeof(TransactionId), compare_transactions))
		return;
	if (job->left++ == 0 || listed.relid != job->next.relid)
		note_file(job, listed.relid);
	job->next = listed;
	BufFileWrite(job->list, &listed, sizeof(listed));
}

static void
rewind_list(Rescore *job)
{
	if (BufFileSeek(job->list, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind the rows to rescore"));
}

/* The triggers score every row, also where row security is forced on the owner. So does this. */
static Portal
open_listing(const Rescore *job)
{
	const char *sql = listing_sql(job);
	Portal cursor;
	int security;
	Oid user;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(user, security | SECURITY_NOFORCE_RLS);
	cursor = SPI_cursor_open_with_args(NULL, sql, 0, NULL, NULL, NULL, true, CURSOR_OPT_NO_SCROLL);
	SetUserIdAndSecContext(user, security);
	return cursor;
}

static void
list_rows(Rescore *job)
{
	Portal cursor = open_listing(job);
	uint64 count;

	job->list = BufFileCreateTemp(true);
	job->files = NIL;
	job->left = 0;
	do
	{
		SPI_cursor_fetch(cursor, true, FETCH_ROWS);
		count = SPI_processed;
		for (uint64 i = 0; i < count; i++)
			list_row(job, SPI_tuptable->vals[i], SPI_tuptable->tupdesc);
		SPI_freetuptable(SPI_tuptable);
	} while (count > 0);
	SPI_cursor_close(cursor);
	rewind_list(job);
	job->left++;
	advance(job);
}

/* After VACUUM FULL or CLUSTER, a place may hold another row that the same transaction wrote. */
static BlockNumber
listed_blocks(const Rescore *job, Relation table)
{
	return list_member_oid(job->files, table->rd_rel->relfilenode)
			   ? RelationGetNumberOfBlocks(table)
			   : 0;
}

/* Locks the next row's latest version, and leaves it in the slot. TM_Invisible if it has moved. */
static TM_Result
lock_next(Rescore *job, Relation table, BlockNumber blocks, bool wait, TupleTableSlot *row)
{
	ItemPointerData place = job->next.place;
	TM_FailureData failure;
	TM_Result result;
	bool isnull;

	if (ItemPointerGetBlockNumber(&place) >= blocks ||
		!table_tuple_fetch_row_version(table, &place, GetActiveSnapshot(), row) ||
		DatumGetTransactionId(slot_getsysattr(row, MinTransactionIdAttributeNumber, &isnull)) !=
			job->next.xmin)
		return TM_Invisible;
	result = table_tuple_lock(table, &place, GetActiveSnapshot(), row, GetCurrentCommandId(true),
							  LockTupleNoKeyExclusive, wait ? LockWaitBlock : LockWaitSkip,
							  IsolationUsesXactSnapshot() ? 0 : TUPLE_LOCK_FLAG_FIND_LAST_VERSION,
							  &failure);
	if ((result == TM_Updated || result == TM_Deleted) && IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"));
	return result;
}

/* Whether the row has the score of our version, or of one that has been deployed since. */
static bool
is_current(const TgScoredColumn *column, TupleTableSlot *row, int32 attached)
{
	AttrNumber number = column->attachment->version;
	bool isnull = true;
	Datum value = number != InvalidAttrNumber ? slot_getattr(row, number, &isnull) : 0;
	int64 version;

	if (isnull)
		return false;
	switch (TupleDescAttr(row->tts_tupleDescriptor, number - 1)->attlen)
	{
		case sizeof(int16):
			version = DatumGetInt16(value);
			break;
		case sizeof(int32):
			version = DatumGetInt32(value);
			break;
		default:
			version = DatumGetInt64(value);
	}
	return version == column->version || version == attached;
}

static void
score_chunk(Rescore *job, Relation table)
{
	TgAttachment *attachment = find_attachment(job, table);
	int32 attached = attached_version(table, attachment);
	int max_rows = Min(Min(job->chunk_size, tg_batch_size), job->left);
	BlockNumber blocks = listed_blocks(job, table);
	TupleTableSlot *row = table_slot_create(table, NULL);
	TgScoredColumn *column;
	TgScoreWriter *writer;
	TgColumnScope scope;

	attachment->model.version = job->version;
	tg_column_enter(&scope, table, attachment);
	column = tg_column_bind(table, attachment, max_rows);
	writer = tg_score_writer_begin(table, column, max_rows);
	for (int locked = 0;
		 locked < job->chunk_size && job->left > 0 && job->next.relid == attachment->relid;
		 advance(job))
	{
		TM_Result result = lock_next(job, table, blocks, job->is_last || locked == 0, row);

		CHECK_FOR_INTERRUPTS();
		if (result == TM_WouldBlock)
			break;
		job->missed += result == TM_Invisible;
		locked += result == TM_Ok;
		if (result == TM_Ok && !is_current(column, row, attached))
			tg_score_writer_add(writer, row);
	}
	ExecDropSingleTupleTableSlot(row);
	job->scored += tg_score_writer_finish(writer);
	tg_column_leave(&scope);
}

static void
do_chunk(Rescore *job)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph chunk", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	Oid relid = job->next.relid;
	Relation table = try_table_open(relid, RowExclusiveLock);

	if (table != NULL && table->rd_rel->relkind != RELKIND_RELATION)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot rescore foreign table \"%s\"", RelationGetRelationName(table)));
	if (table != NULL)
	{
		score_chunk(job, table);
		table_close(table, NoLock);
	}

	/* The partition has been dropped. */
	while (table == NULL && job->left > 0 && job->next.relid == relid)
		advance(job);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}

/* Following a row to its latest version takes READ COMMITTED, whatever the default is. */
static void
commit(void)
{
	SPI_commit();
	XactIsoLevel = XACT_READ_COMMITTED;
}

static void
commit_chunk(Rescore *job)
{
	TransactionId own = GetTopTransactionIdIfAny();

	if (TransactionIdIsValid(own))
	{
		job->own = repalloc(job->own, sizeof(TransactionId) * (job->nown + 1));
		job->own[job->nown++] = own;
	}
	PopActiveSnapshot();
	commit();
	if (job->left > 0 && tg_progress_interval >= 0 &&
		TimestampDifferenceExceeds(job->reported, GetCurrentTimestamp(), tg_progress_interval))
	{
		job->reported = GetCurrentTimestamp();
		ereport(NOTICE, errmsg("rescoring: %lld of %lld rows", (long long) job->scored,
							   (long long) (job->scored + job->left)));
	}
	if (job->left > 0 && job->pause > 0)
		DirectFunctionCall1(pg_sleep, Float8GetDatum(job->pause));
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* The list outlives transactions, so an abort would not close it. */
static void
do_round(Rescore *job)
{
	job->missed = 0;
	PG_TRY();
	{
		list_rows(job);
		while (job->left > 0)
		{
			do_chunk(job);
			if (!job->is_last)
				commit_chunk(job);
		}
	}
	PG_FINALLY();
	{
		if (job->list != NULL)
			BufFileClose(job->list);
		job->list = NULL;
	}
	PG_END_TRY();
}

/* They came after the attachment, and no more have its triggers than they have a parent's keys. */
static void
warn_of_children(Relation table, const char *column)
{
	List *children = table->rd_rel->relkind == RELKIND_RELATION
						 ? find_inheritance_children(RelationGetRelid(table), NoLock)
						 : NIL;

	if (children != NIL)
		ereport(WARNING,
				errmsg("rows of the tables that inherit from \"%s\" are left out",
					   RelationGetRelationName(table)),
				errhint("Attach and rescore column \"%s\" in each of them.", column));
}

void
tg_rescore_column(Oid relid, const char *column, const Jsonb *options, bool atomic)
{
	Rescore *job;
	Relation table;
	const TgAttachment *attachment;

	PreventCommandIfReadOnly("tgraph.rescore");
	SPI_connect_ext(atomic ? 0 : SPI_OPT_NONATOMIC);
	job = palloc0(sizeof(Rescore));
	job->relid = relid;
	job->own = palloc(0);
	job->reported = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), -tg_progress_interval);
	read_options(job, options);
	table = tg_attach_open_table(relid, AccessShareLock);
	attachment = tg_attachment_of_column(relid, column);
	job->number = attachment->number;
	job->model = tg_model_name_text(&attachment->model);
	job->version = attached_version(table, attachment);
	warn_of_children(table, column);
	table_close(table, NoLock);

	if (atomic)
		ereport(NOTICE, errmsg("rescoring in one transaction, as this call cannot commit"),
				errhint("Call it outside a transaction block to have each chunk committed."));
	else
		commit();
	PushActiveSnapshot(GetTransactionSnapshot());
	for (int round = 1; round == 1 || (job->missed > 0 && !job->is_last); round++)
	{
		job->is_last = atomic || round == MAX_ROUNDS;
		do_round(job);
	}
	PopActiveSnapshot();

	/* What the caller does next gets the default isolation level back. */
	if (!atomic)
		SPI_commit();
	if (tg_progress_interval >= 0)
		ereport(NOTICE, errmsg_plural("rescored %lld row with version %d",
									  "rescored %lld rows with version %d", job->scored,
									  (long long) job->scored, job->version));
	SPI_finish();
}
