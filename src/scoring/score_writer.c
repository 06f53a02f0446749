/*
 * score_writer.c
 *	  Scoring stored rows in batches, and writing their scores with one UPDATE.
 *
 * The scores wait in a tuplestore, which spills to disk. The UPDATE is an ordinary one, so
 * constraints, indexes and other triggers see it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "scoring/owner_query.h"
#include "scoring/score_writer.h"

/* Another trigger may answer our UPDATE by changing a feature, but not for ever. */
#define MAX_NESTED_WRITES 4

enum
{
	GIVEN_PLACE,
	GIVEN_SCORE,
	GIVEN_VERSION,
	GIVEN_COLUMNS
};

struct TgScoreWriter
{
	Relation table;
	TgScoredColumn *column;
	TgGivenRows scores;
	MemoryContext row_context;
	ItemPointerData *places; /* of the rows in the scorer */
	int waiting;
};

/* An UPDATE of ours that is running. */
typedef struct Write
{
	const TgAttachment *attachment;
	int trigger_depth;
	const struct Write *outer;
} Write;

static const Write *current_write;

static int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

static bool
is_for(const Write *write, const TgAttachment *attachment)
{
	return write->attachment->relid == attachment->relid &&
		   write->attachment->number == attachment->number;
}

bool
tg_score_writer_is_firing(const TgAttachment *attachment)
{
	return current_write != NULL && is_for(current_write, attachment) &&
		   trigger_depth() == current_write->trigger_depth + 1;
}

static void
describe_column(TgScoreWriter *writer, int given, const char *name, AttrNumber like)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(writer->table), like - 1);

	TupleDescInitEntry(writer->scores.descriptor, given + 1, name, attribute->atttypid,
					   attribute->atttypmod, 0);
}

TgScoreWriter *
tg_score_writer_begin(Relation table, TgScoredColumn *column, int max_rows)
{
	TgScoreWriter *writer = palloc0(sizeof(TgScoreWriter));
	bool has_version = column->version_cast != NULL;

	writer->table = table;
	writer->column = column;
	writer->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph row", ALLOCSET_DEFAULT_SIZES);
	writer->places = palloc(sizeof(ItemPointerData) * max_rows);

	/* Told of one row, the planner fetches each by its place and never scans the table. */
	writer->scores = (TgGivenRows){tuplestore_begin_heap(false, false, work_mem),
								   CreateTemplateTupleDesc(GIVEN_VERSION + has_version), 1};
	TupleDescInitEntry(writer->scores.descriptor, GIVEN_PLACE + 1, "place", TIDOID, -1, 0);
	describe_column(writer, GIVEN_SCORE, "score", column->attachment->score);
	if (has_version)
		describe_column(writer, GIVEN_VERSION, "version", column->attachment->version);
	return writer;
}

static void
score_waiting(TgScoreWriter *writer)
{
	TgScoredColumn *column = writer->column;
	MemoryContext caller = MemoryContextSwitchTo(writer->row_context);

	tg_scorer_run(column->scorer);
	for (int row = 0; row < writer->waiting; row++)
	{
		Datum values[GIVEN_COLUMNS] = {[GIVEN_PLACE] = PointerGetDatum(&writer->places[row])};
		bool nulls[GIVEN_COLUMNS] = {false};

		values[GIVEN_SCORE] = tg_column_score(column, row, &nulls[GIVEN_SCORE]);
		if (column->version_cast != NULL)
			values[GIVEN_VERSION] = tg_column_version(column);
		tuplestore_putvalues(writer->scores.store, writer->scores.descriptor, values, nulls);
		MemoryContextReset(writer->row_context);
	}
	tg_scorer_clear(column->scorer);
	writer->waiting = 0;
	MemoryContextSwitchTo(caller);
}

void
tg_score_writer_add(TgScoreWriter *writer, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->row_context);

	CHECK_FOR_INTERRUPTS();
	tg_column_add(writer->column, row);
	writer->places[writer->waiting++] = row->tts_tid;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->row_context);
	if (tg_scorer_is_full(writer->column->scorer))
		score_waiting(writer);
}

static const char *
column_sql(Relation table, AttrNumber number)
{
	return quote_identifier(NameStr(TupleDescAttr(RelationGetDescr(table), number - 1)->attname));
}

static const char *
update_sql(const TgScoreWriter *writer)
{
	const TgAttachment *attachment = writer->column->attachment;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "UPDATE ONLY %s t SET %s = g.score",
					 tg_owner_query_table(attachment->relid),
					 column_sql(writer->table, attachment->score));
	if (attachment->version != InvalidAttrNumber)
		appendStringInfo(&sql, ", %s = g.version", column_sql(writer->table, attachment->version));
	appendStringInfoString(&sql,
						   " FROM " TG_GIVEN_ROWS " g WHERE t.ctid OPERATOR(pg_catalog.=) g.place");
	return sql.data;
}

static void
check_nesting(const TgAttachment *attachment)
{
	int nested = 0;

	for (const Write *write = current_write; write != NULL; write = write->outer)
		nested += is_for(write, attachment);
	if (nested >= MAX_NESTED_WRITES)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("another trigger changes a feature whenever the score is written"),
				errhint("Attach the column in mode \"row\"."));
}

static uint64
write_scores(TgScoreWriter *writer)
{
	Write write = {writer->column->attachment, trigger_depth(), current_write};
	volatile uint64 count = 0;

	check_nesting(write.attachment);
	current_write = &write;
	PG_TRY();
	{
		count = tg_owner_query_run(writer->table, write.attachment, update_sql(writer),
								   &writer->scores, NULL);
	}
	PG_FINALLY();
	{
		current_write = write.outer;
	}
	PG_END_TRY();
	return count;
}

uint64
tg_score_writer_finish(TgScoreWriter *writer)
{
	uint64 count = 0;

	if (writer->waiting > 0)
		score_waiting(writer);
	if (tuplestore_tuple_count(writer->scores.store) > 0)
		count = write_scores(writer);
	tuplestore_end(writer->scores.store);
	return count;
}
