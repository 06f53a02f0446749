/*
 * importer.c
 *	  What importers share: reading options, and naming what they refuse.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "frontend/importer.h"

#define MAX_LISTED 100

static int
compare_names(const ListCell *a, const ListCell *b)
{
	CHECK_FOR_INTERRUPTS();
	return strcmp(lfirst(a), lfirst(b));
}

char *
tg_import_join_names(List *names)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	list_sort(names, compare_names);
	foreach(cell, names)
		if (foreach_current_index(cell) <= MAX_LISTED)
			appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "",
							 foreach_current_index(cell) < MAX_LISTED ? tg_name_text(lfirst(cell))
																	  : "...");
	return text.data;
}

List *
tg_import_names(const TgImport *import, const char *key)
{
	List *names = tg_option_strings(import->options, key);
	ListCell *cell;

	foreach(cell, names)
		lfirst(cell) = pg_server_to_any(lfirst(cell), strlen(lfirst(cell)), PG_UTF8);
	return names;
}

int64
tg_import_stand_in(const TgImport *import, const List *inputs)
{
	ListCell *cell;

	if (import->needs_rows)
		return 0;
	foreach(cell, inputs)
	{
		const TgType *type = &((TgValue *) lfirst(cell))->declared->type;

		for (int axis = 1; axis < type->rank; axis++)
			if (type->dims[axis] == TG_UNKNOWN_DIM)
				return 0;
	}
	return 1;
}

List *
tg_import_note_unsupported(List *ops, const char *name)
{
	ListCell *cell;

	foreach(cell, ops)
		if (strcmp(lfirst(cell), name) == 0)
			return ops;
	return list_length(ops) > MAX_LISTED ? ops : lappend(ops, pstrdup(name));
}

void
tg_import_refuse_ops(List *ops, const char *hint)
{
	if (ops != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg_plural("model has an unsupported op: %s", "model has unsupported ops: %s",
							  list_length(ops), tg_import_join_names(ops)),
				errhint("%s", hint));
}

void
tg_import_refuse_signature(const TgImport *import)
{
	if (tg_option_given(import->options, "tags") || tg_option_given(import->options, "signature"))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"tags\" and \"signature\" are only for a TensorFlow SavedModel"));
}
