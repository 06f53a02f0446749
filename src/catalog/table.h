/*
 * table.h
 *	  Reading a model's table, which has one row for each version.
 *
 * Its owner can alter it in any way, so nothing in it is believed but the values of type
 * tgraph.model. A row without a model is no version: it keeps a dropped number from being reused.
 */
#ifndef TG_CATALOG_TABLE_H
#define TG_CATALOG_TABLE_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "catalog/name.h"
#include "compat.h"

typedef enum TgModelColumn
{
	TG_COLUMN_VERSION,
	TG_COLUMN_LIVE,
	TG_COLUMN_MODEL,
	TG_COLUMN_CREATED_AT,
	TG_COLUMN_CREATED_BY
} TgModelColumn;

#define TG_MODEL_COLUMNS (TG_COLUMN_CREATED_BY + 1)

typedef struct TgModelTable
{
	TgModelName name;
	Relation relation;
	AttrNumber columns[TG_MODEL_COLUMNS];
	bool has_policies; /* row security applies to the current user */
} TgModelTable;

/*
 * Locks the table against being dropped, until the transaction ends. InvalidOid if there is none.
 */
extern Oid tg_table_find(const TgModelName *name);

/*
 * Opens a table that the current user may read, and that has a model's columns. Otherwise it raises
 * an error or, if quiet, returns false. The lock stays after tg_table_close.
 */
extern bool tg_table_open(const TgModelName *name, bool quiet, TgModelTable *table);
extern void tg_table_close(TgModelTable *table);

/*
 * Calls visit for every model's table that the current user may read, holding one lock at a time.
 */
extern void tg_table_visit_all(void (*visit)(TgModelTable *table, void *argument), void *argument);

extern Datum tg_table_get(const TgModelTable *table, HeapTuple row, TgModelColumn column,
						  bool *isnull);

/* 0 for NULL, and false. */
extern int32 tg_table_version(const TgModelTable *table, HeapTuple row);
extern bool tg_table_is_live(const TgModelTable *table, HeapTuple row);

/* Copies of all the rows in a snapshot, whatever row security says. */
extern List *tg_table_scan(const TgModelTable *table, Snapshot snapshot);

/* Copies of the versions that the current user sees in the active snapshot. */
extern List *tg_table_versions(const TgModelTable *table);

/*
 * A copy of the version in the table's name, as the current user sees it in the active snapshot.
 * hint, which may be NULL, is where it was last time. If there is none, it raises an error or, if
 * quiet, returns NULL.
 */
extern HeapTuple tg_table_fetch(const TgModelTable *table, ItemPointer hint, bool quiet);

extern TG_NORETURN void tg_table_no_version(const TgModelName *name);

/* The table's name as SQL. */
extern const char *tg_table_sql(const TgModelName *name);

#endif /* TG_CATALOG_TABLE_H */
