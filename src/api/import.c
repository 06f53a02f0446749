/*
 * import.c
 *	  The SQL functions that import a model.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "frontend/import.h"

/* Counts a value by its header, so that one over the limit is never fetched. */
static void
reserve(TgFileSet *files, Datum value)
{
	tg_files_reserve(files, (int64) toast_raw_datum_size(value) - VARHDRSZ);
}

static void
add_file(TgFileSet *files, const char *path, Datum content)
{
	const bytea *bytes = DatumGetByteaPP(content);

	tg_files_add(files, pg_server_to_any(path, strlen(path), PG_UTF8), VARDATA_ANY(bytes),
				 VARSIZE_ANY_EXHDR(bytes));
}

PG_FUNCTION_INFO_V1(tg_sql_import);
Datum
tg_sql_import(PG_FUNCTION_ARGS)
{
	TgFileSet *files = tg_files_create();

	reserve(files, PG_GETARG_DATUM(0));
	add_file(files, "", PG_GETARG_DATUM(0));
	return tg_import(files, PG_GETARG_JSONB_P(1));
}

static Datum *
elements_of(Datum array, Oid type, int *count)
{
	Datum *elements;

	deconstruct_array(DatumGetArrayTypeP(array), type, -1, false, TYPALIGN_INT, &elements, NULL,
					  count);
	return elements;
}

PG_FUNCTION_INFO_V1(tg_sql_import_files);
Datum
tg_sql_import_files(PG_FUNCTION_ARGS)
{
	TgFileSet *files = tg_files_create();
	int npaths;
	int ncontents;
	const Datum *paths = elements_of(PG_GETARG_DATUM(0), TEXTOID, &npaths);
	const Datum *contents;

	reserve(files, PG_GETARG_DATUM(1));
	contents = elements_of(PG_GETARG_DATUM(1), BYTEAOID, &ncontents);
	if (npaths != ncontents)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("expected one content for each of %d paths, found %d", npaths, ncontents));
	for (int i = 0; i < npaths; i++)
		add_file(files, TextDatumGetCString(paths[i]), contents[i]);
	return tg_import(files, PG_GETARG_JSONB_P(2));
}

PG_FUNCTION_INFO_V1(tg_sql_import_path);
Datum
tg_sql_import_path(PG_FUNCTION_ARGS)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to import a file of the server"),
			errdetail("Only roles with privileges of the \"pg_read_server_files\" role may do so."),
			errhint("Anyone may send a file with tgraph.import or tgraph-push."));
	return tg_import(tg_files_open(text_to_cstring(PG_GETARG_TEXT_PP(0))), PG_GETARG_JSONB_P(1));
}
