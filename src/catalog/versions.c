/*
 * versions.c
 *	  Creating a model's table, and adding, deploying and dropping its versions.
 *
 * Writers take turns, under a lock that does not block readers. Only dropping a whole model uses
 * DDL on an existing table, because DDL ignores the snapshots of those who are scoring.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/table.h"
#include "catalog/versions.h"
#include "model/model.h"

/* The last field of an advisory lock's tag, where the SQL functions put 1 or 2. */
#define NAME_LOCK_SPACE 0x7467

/* A table that is locked for writing. Its memory is SPI's. */
typedef struct Writer
{
	TgModelTable table;
	const char *sql; /* its name */
	List *rows;
} Writer;

static void
execute_with(const char *sql, Datum model)
{
	Oid type = tg_model_type_oid();
	int result = SPI_execute_with_args(sql, model != (Datum) 0, &type, &model, NULL, false, 0);

	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(result));
}

static void
execute(const char *sql)
{
	execute_with(sql, (Datum) 0);
}

/* Row security, a rule or a trigger can turn a write into nothing. */
static void
check_written(const Writer *writer)
{
	if (SPI_processed == 0)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("could not change model \"%s\"", tg_model_name_base(&writer->table.name)),
				errdetail("A policy, rule or trigger on %s left the row as it was.", writer->sql));
}

/* Indexes share a namespace with tables. An unquoted name cannot have "@", so none is taken. */
static const char *
index_name(const TgModelName *name, const char *label)
{
	Oid schema = LookupCreationNamespace(name->schema);

	return quote_identifier(ChooseRelationName(name->table, NULL, label, schema, true));
}

static void
create_table(const TgModelName *name)
{
	const char *table = tg_table_sql(name);

	execute(psprintf("CREATE TABLE %s ("
					 "version integer CONSTRAINT %s PRIMARY KEY, "
					 "live boolean NOT NULL DEFAULT false, "
					 "model tgraph.model, "
					 "created_at timestamp with time zone NOT NULL DEFAULT pg_catalog.now(), "
					 "created_by pg_catalog.name NOT NULL DEFAULT CURRENT_USER) USING heap",
					 table, index_name(name, "@version")));
	execute(psprintf("CREATE UNIQUE INDEX %s ON %s (live) WHERE live", index_name(name, "@live"),
					 table));

	/* Without this, the database's owner could not dump another role's model. */
	execute(psprintf("GRANT SELECT ON %s TO pg_database_owner", table));
}

static void
ensure_table(const TgModelName *name)
{
	LOCKTAG tag;

	if (OidIsValid(tg_table_find(name)))
		return;

	/* Two first saves of one name would collide in the system catalogs. */
	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, string_hash(name->schema, NAMEDATALEN),
						 string_hash(name->table, NAMEDATALEN), NAME_LOCK_SPACE);
	LockAcquire(&tag, ExclusiveLock, false, false);
	AcceptInvalidationMessages();
	if (!OidIsValid(tg_table_find(name)))
		create_table(name);
}

static List *
scan_now(const TgModelTable *table, Snapshot unregistered)
{
	Snapshot snapshot = RegisterSnapshot(unregistered);
	List *rows = tg_table_scan(table, snapshot);

	UnregisterSnapshot(snapshot);
	return rows;
}

/* A transaction with one snapshot may write only if that shows the rows as they now are. */
static void
check_unchanged(const Writer *writer)
{
	List *seen = scan_now(&writer->table, GetTransactionSnapshot());
	bool same = list_length(seen) == list_length(writer->rows);

	for (int i = 0; same && i < list_length(seen); i++)
		same = ItemPointerEquals(&((HeapTuple) list_nth(seen, i))->t_self,
								 &((HeapTuple) list_nth(writer->rows, i))->t_self);
	if (!same)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent change to model \"%s\"",
					   tg_model_name_base(&writer->table.name)),
				errhint("The transaction might succeed if retried."));
}

static Writer
begin_writing(const TgModelName *name)
{
	Writer writer = {.sql = tg_table_sql(name)};

	tg_table_open(name, false, &writer.table);
	execute(psprintf("LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE", writer.sql));
	writer.rows = scan_now(&writer.table, GetLatestSnapshot());
	if (IsolationUsesXactSnapshot())
		check_unchanged(&writer);
	return writer;
}

static int32
last_version(const Writer *writer)
{
	int32 last = 0;
	ListCell *cell;

	foreach(cell, writer->rows)
		last = Max(last, tg_table_version(&writer->table, lfirst(cell)));
	return last;
}

static bool
has_model(const Writer *writer, HeapTuple row)
{
	bool isnull;

	tg_table_get(&writer->table, row, TG_COLUMN_MODEL, &isnull);
	return !isnull;
}

static HeapTuple
find_version(const Writer *writer)
{
	ListCell *cell;

	foreach(cell, writer->rows)
		if (tg_table_version(&writer->table, lfirst(cell)) == writer->table.name.version &&
			has_model(writer, lfirst(cell)))
			return lfirst(cell);
	tg_table_no_version(&writer->table.name);
}

static void
clear_live(const Writer *writer)
{
	execute(psprintf("UPDATE ONLY %s SET live = false WHERE live", writer->sql));
}

void
tg_versions_create(const TgModelName *name)
{
	TgModelTable table;

	SPI_connect();
	ensure_table(name);
	tg_table_open(name, false, &table);
	tg_table_close(&table);
	SPI_finish();
}

int32
tg_versions_save(const TgModelName *name, Datum model, bool deploy)
{
	Writer writer;
	int32 version;
	bool has_marker = false;
	ListCell *cell;

	SPI_connect();
	ensure_table(name);
	writer = begin_writing(name);
	if (last_version(&writer) == PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
				errmsg("model \"%s\" has run out of version numbers", tg_model_name_base(name)));
	version = last_version(&writer) + 1;
	foreach(cell, writer.rows)
		has_marker |= !has_model(&writer, lfirst(cell));
	if (has_marker)
		execute(psprintf("DELETE FROM ONLY %s WHERE model IS NULL", writer.sql));
	if (deploy)
		clear_live(&writer);
	execute_with(psprintf("INSERT INTO %s (version, live, model) VALUES (%d, %s, $1)", writer.sql,
						  version, deploy ? "true" : "false"),
				 model);
	check_written(&writer);
	tg_table_close(&writer.table);
	SPI_finish();
	return version;
}

void
tg_versions_deploy(const TgModelName *name)
{
	Writer writer;

	SPI_connect();
	writer = begin_writing(name);
	find_version(&writer);
	clear_live(&writer);
	execute(psprintf("UPDATE ONLY %s SET live = true WHERE version OPERATOR(pg_catalog.=) %d",
					 writer.sql, name->version));
	check_written(&writer);
	tg_table_close(&writer.table);
	SPI_finish();
}

static void
drop_version(const TgModelName *name, TgDropCheck check)
{
	Writer writer = begin_writing(name);

	if (tg_table_is_live(&writer.table, find_version(&writer)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot drop version %d of model \"%s\" because it is live", name->version,
					   tg_model_name_base(name)),
				errhint("Deploy another version first, or drop the whole model."));
	check(name, RelationGetRelid(writer.table.relation));

	/* The highest number stays, without a model, until the next is taken. */
	execute(psprintf(name->version == last_version(&writer)
						 ? "UPDATE ONLY %s SET model = NULL WHERE version OPERATOR(pg_catalog.=) %d"
						 : "DELETE FROM ONLY %s WHERE version OPERATOR(pg_catalog.=) %d",
					 writer.sql, name->version));
	check_written(&writer);
	tg_table_close(&writer.table);
}

/* The lock comes first: two who each held a reader's lock and then dropped would deadlock. */
static void
drop_table(const TgModelName *name, TgDropCheck check)
{
	RangeVar *relation = makeRangeVar(pstrdup(name->schema), pstrdup(name->table), -1);
	TgModelTable table;

	RangeVarGetRelidExtended(relation, AccessExclusiveLock, RVR_MISSING_OK,
							 RangeVarCallbackOwnsRelation, NULL);
	tg_table_open(name, false, &table);
	check(name, RelationGetRelid(table.relation));
	tg_table_close(&table);
	execute(psprintf("DROP TABLE %s", tg_table_sql(name)));
}

void
tg_versions_drop(const TgModelName *name, TgDropCheck check)
{
	SPI_connect();
	if (name->version == TG_LIVE_VERSION)
		drop_table(name, check);
	else
		drop_version(name, check);
	SPI_finish();
}
