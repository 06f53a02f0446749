/*
 * trigger.c
 *	  What the triggers of an attachment do.
 *
 * A row trigger binds its column once, under the statement's snapshot, and keeps it in the
 * statement's memory. A statement trigger holds nothing after it returns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "scoring/attach.h"
#include "scoring/owner_query.h"
#include "scoring/score_writer.h"
#include "scoring/trigger.h"

/* One trigger in one statement. */
typedef struct Firing
{
	TgAttachment *attachment;
	TgScoredColumn *column;
	bool own_write; /* the statement writes scores that are right already */

	/* Room for a row, in mode "row". */
	Datum *values;
	bool *nulls;
} Firing;

/*
 * A statement that is writing to a table in mode "statement". It goes with the statement's memory.
 */
typedef struct Running
{
	Oid relid;
	CommandId command;
	MemoryContextCallback on_end;
	dlist_node link;
} Running;

static dlist_head running = DLIST_STATIC_INIT(running);

HeapTuple
tg_trigger_unchanged(const TriggerData *event)
{
	if (!TRIGGER_FIRED_FOR_ROW(event->tg_event))
		return NULL;
	return TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? event->tg_newtuple : event->tg_trigtuple;
}

static bool
is_fired_rightly(const TriggerData *event, TgMode mode)
{
	TriggerEvent kind = event->tg_event;

	if (!TRIGGER_FIRED_BY_INSERT(kind) && !TRIGGER_FIRED_BY_UPDATE(kind))
		return false;
	if (event->tg_relation->rd_rel->relkind != RELKIND_RELATION)
		return false;
	if (mode == TG_MODE_ROW)
		return TRIGGER_FIRED_BEFORE(kind) && TRIGGER_FIRED_FOR_ROW(kind);
	if (TRIGGER_FIRED_BEFORE(kind))
		return TRIGGER_FIRED_FOR_STATEMENT(kind);
	return TRIGGER_FIRED_FOR_STATEMENT(kind) && event->tg_newtable != NULL &&
		   (TRIGGER_FIRED_BY_INSERT(kind) || event->tg_oldtable != NULL);
}

/* There is no attachment once DROP COLUMN ... CASCADE has taken the trigger that held it. */
static Firing *
begin_firing(const TriggerData *event)
{
	const Trigger *trigger = event->tg_trigger;
	Firing *firing = palloc0(sizeof(Firing));

	firing->attachment = tg_attachment_by_number(
		event->tg_relation, tg_attachment_number(trigger->tgnargs, trigger->tgargs));
	if (firing->attachment == NULL)
		return firing;
	if (!is_fired_rightly(event, firing->attachment->mode))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("trigger \"%s\" cannot score table \"%s\"", trigger->tgname,
					   RelationGetRelationName(event->tg_relation)),
				errdetail(
					"It is not fired on an ordinary table in the way that tgraph.attach sets up."));
	if (firing->attachment->mode == TG_MODE_ROW)
		tg_attach_check_fires_last(event->tg_relation);
	firing->own_write = tg_score_writer_is_firing(firing->attachment);
	return firing;
}

static bool
is_written(const TriggerData *event, TupleTableSlot *before, TupleTableSlot *after,
		   AttrNumber column)
{
	return column != InvalidAttrNumber &&
		   (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, event->tg_updatedcols) ||
			tg_column_differs(before, after, column));
}

static bool
update_needs_score(const Firing *firing, const TriggerData *event, TupleTableSlot *before,
				   TupleTableSlot *after)
{
	return tg_column_any_differs(before, after, firing->column->features) ||
		   (!firing->own_write && (is_written(event, before, after, firing->attachment->score) ||
								   is_written(event, before, after, firing->attachment->version)));
}

static HeapTuple
score_row(Firing *firing, TupleTableSlot *row, HeapTuple original)
{
	TgScoredColumn *column = firing->column;
	TupleDesc descriptor = row->tts_tupleDescriptor;
	int score = firing->attachment->score - 1;
	int version = firing->attachment->version - 1;
	HeapTuple scored;

	tg_scorer_clear(column->scorer);
	tg_column_add(column, row);
	tg_scorer_run(column->scorer);
	memcpy(firing->values, row->tts_values, sizeof(Datum) * descriptor->natts);
	memcpy(firing->nulls, row->tts_isnull, sizeof(bool) * descriptor->natts);
	firing->values[score] = tg_column_score(column, 0, &firing->nulls[score]);
	if (version >= 0)
	{
		firing->values[version] = tg_column_version(column);
		firing->nulls[version] = false;
	}
	scored = heap_form_tuple(descriptor, firing->values, firing->nulls);
	scored->t_self = original->t_self;
	scored->t_tableOid = original->t_tableOid;
	return scored;
}

static HeapTuple
fire_for_row(Firing *firing, const TriggerData *event, MemoryContext statement)
{
	if (firing->column == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(statement);
		int natts = RelationGetNumberOfAttributes(event->tg_relation);

		firing->values = palloc(sizeof(Datum) * natts);
		firing->nulls = palloc(sizeof(bool) * natts);
		firing->column = tg_column_bind(event->tg_relation, firing->attachment, 1);
		MemoryContextSwitchTo(caller);
	}
	if (TRIGGER_FIRED_BY_INSERT(event->tg_event))
		return score_row(firing, event->tg_trigslot, event->tg_trigtuple);
	if (update_needs_score(firing, event, event->tg_trigslot, event->tg_newslot))
		return score_row(firing, event->tg_newslot, event->tg_newtuple);
	return event->tg_newtuple;
}

/* Other triggers read the same transition table, each through a pointer of its own. */
static TupleTableSlot *
start_reading(Tuplestorestate *rows, Relation table)
{
	tuplestore_select_read_pointer(rows, tuplestore_alloc_read_pointer(rows, EXEC_FLAG_REWIND));
	tuplestore_rescan(rows);
	return MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsMinimalTuple);
}

static void
note_end(void *statement)
{
	dlist_delete(&((Running *) statement)->link);
}

static void
note_start(Relation table, MemoryContext context)
{
	Running *statement = MemoryContextAlloc(context, sizeof(Running));

	*statement =
		(Running){RelationGetRelid(table), GetActiveSnapshot()->curcid, {note_end, statement}};
	dlist_push_head(&running, &statement->link);
	MemoryContextRegisterResetCallback(context, &statement->on_end);
}

/* Whether a trigger or a function may have run this statement inside another on the same table. */
static bool
may_be_nested(Relation table)
{
	dlist_iter iter;

	dlist_foreach(iter, &running)
	{
		const Running *other = dlist_container(Running, link, iter.cur);

		if (other->relid == RelationGetRelid(table) && other->command < GetActiveSnapshot()->curcid)
			return true;
	}

	/* The rows of a foreign key's action wait for their scores after its statement has ended. */
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) > 1;
}

/*
 * The keys of the rows that need a score. The two transition tables of an UPDATE are in the same
 * order. A key that a nested statement changes may be that of a row which an outer statement has
 * yet to find.
 */
static void
collect_keys(const Firing *firing, const TriggerData *event, const List *key, TgGivenRows *keys)
{
	bool is_update = TRIGGER_FIRED_BY_UPDATE(event->tg_event);
	bool is_nested = may_be_nested(event->tg_relation);
	TupleTableSlot *after = start_reading(event->tg_newtable, event->tg_relation);
	TupleTableSlot *before =
		is_update ? start_reading(event->tg_oldtable, event->tg_relation) : NULL;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	while (tuplestore_gettupleslot(event->tg_newtable, true, false, after))
	{
		CHECK_FOR_INTERRUPTS();
		if (is_update && tuplestore_gettupleslot(event->tg_oldtable, true, false, before) &&
			!update_needs_score(firing, event, before, after) &&
			!(is_nested && tg_column_any_differs(before, after, key)))
			continue;
		for (int i = 0; i < list_length(key); i++)
			values[i] = slot_getattr(after, list_nth_int(key, i), &nulls[i]);
		tuplestore_putvalues(keys->store, keys->descriptor, values, nulls);
		keys->estimate++;
	}
	ExecDropSingleTupleTableSlot(after);
	if (before != NULL)
		ExecDropSingleTupleTableSlot(before);
}

static TupleDesc
describe_key(Relation table, const List *key)
{
	TupleDesc descriptor = CreateTemplateTupleDesc(list_length(key));

	for (int i = 0; i < list_length(key); i++)
		TupleDescCopyEntry(descriptor, i + 1, RelationGetDescr(table), list_nth_int(key, i));
	return descriptor;
}

/* A primary key always compares with its types' default operators. */
static const char *
places_sql(Relation table, TupleDesc key)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT t.ctid FROM ONLY %s t, " TG_GIVEN_ROWS " g",
					 tg_owner_query_table(RelationGetRelid(table)));
	for (int i = 0; i < key->natts; i++)
	{
		const char *name = quote_identifier(NameStr(TupleDescAttr(key, i)->attname));
		Oid type = TupleDescAttr(key, i)->atttypid;

		appendStringInfoString(&sql, i == 0 ? " WHERE " : " AND ");
		generate_operator_clause(&sql, psprintf("t.%s", name), type,
								 lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("g.%s", name), type);
	}
	return sql.data;
}

/* Features are read from the table, where other triggers may have changed them since. */
static void
score_by_key(Relation table, TgScoredColumn *column, const TgGivenRows *keys, int max_rows)
{
	Tuplestorestate *places = tuplestore_begin_heap(false, false, work_mem);
	TgScoreWriter *writer = tg_score_writer_begin(table, column, max_rows);
	TupleTableSlot *row = table_slot_create(table, NULL);
	TupleDesc descriptor = CreateTemplateTupleDesc(1);
	TupleTableSlot *place;
	bool isnull;

	TupleDescInitEntry(descriptor, 1, "place", TIDOID, -1, 0);
	place = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	tg_owner_query_run(table, column->attachment, places_sql(table, keys->descriptor), keys,
					   places);
	while (tuplestore_gettupleslot(places, true, false, place))
		if (table_tuple_fetch_row_version(
				table, (ItemPointer) DatumGetPointer(slot_getattr(place, 1, &isnull)), SnapshotAny,
				row))
			tg_score_writer_add(writer, row);
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(place);
	tuplestore_end(places);
	tg_score_writer_finish(writer);
}

static void
fire_for_statement(Firing firing, const TriggerData *event)
{
	Relation table = event->tg_relation;
	int max_rows = Min(tuplestore_tuple_count(event->tg_newtable), tg_batch_size);
	MemoryContext work;
	MemoryContext caller;
	TgGivenRows keys;
	List *key;

	if (max_rows == 0)
		return;
	work = AllocSetContextCreate(CurrentMemoryContext, "tgraph trigger", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(work);
	firing.column = tg_column_bind(table, firing.attachment, max_rows);
	key = tg_attach_key(table);
	keys = (TgGivenRows){tuplestore_begin_heap(false, false, work_mem), describe_key(table, key)};
	collect_keys(&firing, event, key, &keys);
	if (keys.estimate > 0)
		score_by_key(table, firing.column, &keys, max_rows);
	tuplestore_end(keys.store);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}

HeapTuple
tg_trigger_fire(TriggerData *event, FmgrInfo *function)
{
	Firing *firing = function->fn_extra;
	HeapTuple result = NULL;
	TgColumnScope scope;

	if (firing == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(function->fn_mcxt);

		firing = begin_firing(event);
		MemoryContextSwitchTo(caller);

		/* A trigger that was written by hand may be fired for events of several kinds. */
		if (TRIGGER_FIRED_FOR_ROW(event->tg_event) &&
			!TRIGGER_FOR_DELETE(event->tg_trigger->tgtype))
			function->fn_extra = firing;
	}
	if (firing->attachment == NULL)
		return tg_trigger_unchanged(event);

	tg_column_enter(&scope, event->tg_relation, firing->attachment);
	if (firing->attachment->mode == TG_MODE_ROW)
		result = fire_for_row(firing, event, function->fn_mcxt);
	else if (TRIGGER_FIRED_BEFORE(event->tg_event))
		note_start(event->tg_relation, function->fn_mcxt);
	else
		fire_for_statement(*firing, event);
	tg_column_leave(&scope);
	return result;
}
