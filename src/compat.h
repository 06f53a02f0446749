/*
 * compat.h
 *	  Every difference between the supported PostgreSQL versions, 15 to 18.
 */
#ifndef TG_COMPAT_H
#define TG_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "tgraph needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* A file that has included commands/explain.h gets what was split from it. */
#if PG_VERSION_NUM >= 180000 && defined(EXPLAIN_H)
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* PostgreSQL's own spelling changed its name and its place in 18. */
#define TG_NORETURN __attribute__((noreturn))

/* The next datum of a forward sort, copied into the current memory context. */
#if PG_VERSION_NUM >= 160000
#define tg_tuplesort_copy_datum(sort, value, isnull)                                               \
	tuplesort_getdatum(sort, true, true, value, isnull, NULL)
#else
#define tg_tuplesort_copy_datum(sort, value, isnull)                                               \
	tuplesort_getdatum(sort, true, value, isnull, NULL)
#endif

#if PG_VERSION_NUM >= 160000
#define tg_schema_aclcheck(schema, role, mode)                                                     \
	object_aclcheck(NamespaceRelationId, schema, role, mode)
#define tg_table_ownercheck(table, role) object_ownercheck(RelationRelationId, table, role)
#else
#define tg_schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#define tg_table_ownercheck(table, role) pg_class_ownercheck(table, role)
#endif

/* A JSON lexer that leaves strings' escapes as they are. */
#if PG_VERSION_NUM >= 170000
#define tg_json_lexer(text, length, encoding)                                                      \
	makeJsonLexContextCstringLen(NULL, text, length, encoding, false)
#else
#define tg_json_lexer(text, length, encoding)                                                      \
	makeJsonLexContextCstringLen(text, length, encoding, false)
#endif

/* What has checkAsUser for the first table of a query. */
#if PG_VERSION_NUM >= 160000
#define tg_query_first_permissions(query) linitial_node(RTEPermissionInfo, (query)->rteperminfos)
#else
#define tg_query_first_permissions(query) linitial_node(RangeTblEntry, (query)->rtable)
#endif

#if PG_VERSION_NUM >= 180000
#define tg_executor_run_all(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define tg_executor_run_all(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

#if PG_VERSION_NUM >= 160000
#define tg_function_aclcheck(function, role, mode)                                                 \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#else
#define tg_function_aclcheck(function, role, mode) pg_proc_aclcheck(function, role, mode)
#endif

#if PG_VERSION_NUM >= 180000
#define TG_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define TG_EXECUTOR_RUN_ARGUMENTS query, direction, count
#else
#define TG_EXECUTOR_RUN_PARAMETERS                                                                 \
	QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define TG_EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#endif

#endif /* TG_COMPAT_H */
