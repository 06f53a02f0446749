/*
 * table.c
 *	  Reading a model's table.
 *
 * Rows are read from the heap, which is several times quicker than SPI and lets a lock be released.
 * That skips privileges and row security, so both are applied here. What is returned is allocated
 * in the current memory context.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/table.h"
#include "model/model.h"

static const struct
{
	const char *name;
	Oid type; /* InvalidOid for tgraph.model */
} columns[TG_MODEL_COLUMNS] = {
	[TG_COLUMN_VERSION] = {"version", INT4OID},
	[TG_COLUMN_LIVE] = {"live", BOOLOID},
	[TG_COLUMN_MODEL] = {"model", InvalidOid},
	[TG_COLUMN_CREATED_AT] = {"created_at", TIMESTAMPTZOID},
	[TG_COLUMN_CREATED_BY] = {"created_by", NAMEOID},
};

const char *
tg_table_sql(const TgModelName *name)
{
	return quote_qualified_identifier(name->schema, name->table);
}

Oid
tg_table_find(const TgModelName *name)
{
	RangeVar table = {.type = T_RangeVar,
					  .schemaname = unconstify(char *, &name->schema[0]),
					  .relname = unconstify(char *, &name->table[0]),
					  .relpersistence = RELPERSISTENCE_PERMANENT,
					  .location = -1};

	return RangeVarGetRelid(&table, AccessShareLock, true);
}

static bool
may_use_schema(Oid schema)
{
	return tg_schema_aclcheck(schema, GetUserId(), ACL_USAGE) == ACLCHECK_OK;
}

static bool
may_read(Relation relation)
{
	return pg_class_aclcheck(RelationGetRelid(relation), GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* Finds the columns. NULL, or else a sentence on why this is not a model's table. */
static const char *
inspect(TgModelTable *table)
{
	Relation relation = table->relation;

	if (relation->rd_rel->relkind != RELKIND_RELATION ||
		relation->rd_tableam != GetHeapamTableAmRoutine())
		return "It is not an ordinary table.";
	if (RelationUsesLocalBuffers(relation))
		return "It is temporary, so parallel workers could not read it.";
	if (!RelationIsPermanent(relation) && RecoveryInProgress())
		return "It is unlogged, so a standby has no rows for it.";
	for (int i = 0; i < TG_MODEL_COLUMNS; i++)
	{
		Oid type = OidIsValid(columns[i].type) ? columns[i].type : tg_model_type_oid();
		int number = SPI_fnumber(RelationGetDescr(relation), columns[i].name);

		if (number <= 0 || TupleDescAttr(RelationGetDescr(relation), number - 1)->atttypid != type)
			return psprintf("It has no column \"%s\" of type %s.", columns[i].name,
							format_type_be(type));
		table->columns[i] = number;
	}
	table->has_policies =
		relation->rd_rel->relrowsecurity &&
		check_enable_rls(RelationGetRelid(relation), InvalidOid, true) == RLS_ENABLED;
	return NULL;
}

bool
tg_table_open(const TgModelName *name, bool quiet, TgModelTable *table)
{
	Oid schema = quiet ? get_namespace_oid(name->schema, true) : InvalidOid;
	Oid relid;
	const char *problem = NULL;

	if (quiet && !(OidIsValid(schema) && may_use_schema(schema)))
		return false;
	relid = tg_table_find(name);
	if (!OidIsValid(relid) && quiet)
		return false;
	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("model \"%s\" does not exist", tg_model_name_base(name)),
				errhint("The view tgraph.models lists the models that you may read."));

	table->name = *name;
	table->relation = relation_open(relid, NoLock);
	if (may_read(table->relation) && (problem = inspect(table)) == NULL)
		return true;
	tg_table_close(table);
	if (quiet)
		return false;
	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not a model's table", tg_table_sql(name)),
				errdetail_internal("%s", problem));
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for model \"%s\"", tg_model_name_base(name)),
			errhint("Its owner can GRANT SELECT ON %s TO %s.", tg_table_sql(name),
					quote_identifier(GetUserNameFromId(GetUserId(), false))));
}

void
tg_table_close(TgModelTable *table)
{
	relation_close(table->relation, NoLock);
}

/* The relations that have a column of type tgraph.model. */
static List *
find_candidates(void)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *relids = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(TypeRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(tg_model_type_oid()));
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		if (((Form_pg_depend) GETSTRUCT(tuple))->classid == RelationRelationId)
			relids = lappend_oid(relids, ((Form_pg_depend) GETSTRUCT(tuple))->objid);
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

void
tg_table_visit_all(void (*visit)(TgModelTable *table, void *argument), void *argument)
{
	List *relids = find_candidates();
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph listing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	ListCell *cell;

	foreach(cell, relids)
	{
		TgModelTable table = {0};
		bool gone = false;
		Oid schema;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(work);

		/* Before the lock, so as not to wait for a table that is none of the user's business. */
		if (pg_class_aclcheck_ext(lfirst_oid(cell), GetUserId(), ACL_SELECT, &gone) != ACLCHECK_OK)
			continue;
		table.relation = try_relation_open(lfirst_oid(cell), AccessShareLock);
		if (table.relation == NULL)
			continue;
		schema = RelationGetNamespace(table.relation);
		strlcpy(table.name.schema, get_namespace_name(schema), NAMEDATALEN);
		strlcpy(table.name.table, RelationGetRelationName(table.relation), NAMEDATALEN);
		if (may_use_schema(schema) && may_read(table.relation) && inspect(&table) == NULL)
			visit(&table, argument);
		relation_close(table.relation, AccessShareLock);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}

Datum
tg_table_get(const TgModelTable *table, HeapTuple row, TgModelColumn column, bool *isnull)
{
	return heap_getattr(row, table->columns[column], RelationGetDescr(table->relation), isnull);
}

int32
tg_table_version(const TgModelTable *table, HeapTuple row)
{
	bool isnull;
	Datum version = tg_table_get(table, row, TG_COLUMN_VERSION, &isnull);

	return isnull ? 0 : DatumGetInt32(version);
}

bool
tg_table_is_live(const TgModelTable *table, HeapTuple row)
{
	bool isnull;
	Datum live = tg_table_get(table, row, TG_COLUMN_LIVE, &isnull);

	return !isnull && DatumGetBool(live);
}

static bool
is_version(const TgModelTable *table, HeapTuple row)
{
	return tg_table_version(table, row) > 0 &&
		   !heap_attisnull(row, table->columns[TG_COLUMN_MODEL], RelationGetDescr(table->relation));
}

static bool
is_wanted(const TgModelTable *table, HeapTuple row)
{
	return is_version(table, row) && (table->name.version == TG_LIVE_VERSION
										  ? tg_table_is_live(table, row)
										  : tg_table_version(table, row) == table->name.version);
}

List *
tg_table_scan(const TgModelTable *table, Snapshot snapshot)
{
	TableScanDesc scan = table_beginscan_strat(table->relation, snapshot, 0, NULL, true, false);
	List *rows = NIL;
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
		rows = lappend(rows, heap_copytuple(row));
	table_endscan(scan);
	return rows;
}

/* NULL if the active snapshot sees no row there. */
static HeapTuple
fetch_at(const TgModelTable *table, ItemPointer place)
{
	HeapTupleData row = {.t_self = *place};
	HeapTuple copy;
	Buffer buffer;

	if (ItemPointerGetBlockNumber(place) >= RelationGetNumberOfBlocks(table->relation) ||
		!heap_fetch(table->relation, GetActiveSnapshot(), &row, &buffer, false))
		return NULL;
	copy = heap_copytuple(&row);
	ReleaseBuffer(buffer);
	return copy;
}

/*
 * Read-only SPI keeps to the active snapshot. Renaming a schema can give the name to another table.
 */
static List *
scan_with_policies(const TgModelTable *table)
{
	MemoryContext caller = CurrentMemoryContext;
	const char *sql =
		psprintf("SELECT ctid FROM ONLY %s WHERE tableoid OPERATOR(pg_catalog.=) '%u'",
				 tg_table_sql(&table->name), RelationGetRelid(table->relation));
	List *rows = NIL;

	SPI_connect();
	if (SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read a model's table");
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Datum place = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);
		HeapTuple row = fetch_at(table, (ItemPointer) DatumGetPointer(place));

		if (row != NULL)
			rows = lappend(rows, row);
	}
	SPI_finish();
	return rows;
}

static int
compare_versions(const void *a, const void *b, void *table)
{
	return tg_table_version(table, lfirst((const ListCell *) a)) -
		   tg_table_version(table, lfirst((const ListCell *) b));
}

List *
tg_table_versions(const TgModelTable *table)
{
	List *rows =
		table->has_policies ? scan_with_policies(table) : tg_table_scan(table, GetActiveSnapshot());
	List *versions = NIL;
	ListCell *cell;

	foreach(cell, rows)
		if (is_version(table, lfirst(cell)))
			versions = lappend(versions, lfirst(cell));
	if (versions != NIL)
		qsort_arg(versions->elements, list_length(versions), sizeof(ListCell), compare_versions,
				  unconstify(TgModelTable *, table));
	return versions;
}

void
tg_table_no_version(const TgModelName *name)
{
	if (name->version == TG_LIVE_VERSION)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("model \"%s\" has no live version", tg_model_name_base(name)),
				errhint("Use tgraph.save or tgraph.deploy. A transaction does not see what was "
						"saved after its snapshot."));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("model \"%s\" has no version %d", tg_model_name_base(name), name->version),
			errhint("The view tgraph.models lists its versions."));
}

HeapTuple
tg_table_fetch(const TgModelTable *table, ItemPointer hint, bool quiet)
{
	HeapTuple found = hint != NULL && !table->has_policies ? fetch_at(table, hint) : NULL;
	int count = 0;
	List *versions;
	ListCell *cell;

	if (found != NULL && is_wanted(table, found))
		return found;
	versions = tg_table_versions(table);
	foreach(cell, versions)
		if (is_wanted(table, lfirst(cell)) && count++ == 0)
			found = lfirst(cell);
		else
			heap_freetuple(lfirst(cell));
	if (count == 1 || quiet)
		return count == 1 ? found : NULL;
	if (count == 0)
		tg_table_no_version(&table->name);
	ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("model \"%s\" is ambiguous", tg_model_name_text(&table->name)),
			errdetail("%d rows of %s match.", count, tg_table_sql(&table->name)),
			errhint("The table has lost a unique index. Correct its rows."));
}
