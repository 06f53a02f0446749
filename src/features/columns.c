/*
 * columns.c
 *	  Descriptions of the values that rows come as.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "features/columns.h"

static TgColumns
allocate_columns(int count, bool named)
{
	return (TgColumns){.count = count,
					   .types = palloc(sizeof(Oid) * count),
					   .names = named ? palloc(sizeof(char *) * count) : NULL};
}

TgColumns
tg_columns_copy(const TgColumns *columns)
{
	TgColumns copy = allocate_columns(columns->count, columns->names != NULL);

	copy.holder = columns->holder;
	memcpy(copy.types, columns->types, sizeof(Oid) * copy.count);
	for (int i = 0; copy.names != NULL && i < copy.count; i++)
		copy.names[i] = pstrdup(columns->names[i]);
	return copy;
}

bool
tg_columns_equal(const TgColumns *a, const TgColumns *b)
{
	if (a->count != b->count || a->holder != b->holder ||
		(a->names == NULL) != (b->names == NULL) ||
		memcmp(a->types, b->types, sizeof(Oid) * a->count) != 0)
		return false;
	for (int i = 0; a->names != NULL && i < a->count; i++)
		if (strcmp(a->names[i], b->names[i]) != 0)
			return false;
	return true;
}

TgColumns
tg_columns_of_row(TupleDesc row)
{
	TgColumns columns = allocate_columns(row->natts, true);

	if (row->tdtypeid == RECORDOID)
		columns.holder = TG_HOLDER_RECORD;
	for (int i = 0; i < row->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row, i);

		columns.types[i] = attribute->attisdropped ? InvalidOid : attribute->atttypid;
		columns.names[i] = NameStr(attribute->attname);
	}
	return columns;
}

TgColumns
tg_columns_of_call(FunctionCallInfo fcinfo, int first)
{
	TgColumns columns = allocate_columns(PG_NARGS() - first, false);

	for (int i = 0; i < columns.count; i++)
	{
		columns.types[i] = get_fn_expr_argtype(fcinfo->flinfo, first + i);
		if (!OidIsValid(columns.types[i]))
			ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
					errmsg("could not determine the type of argument %d", first + i + 1));
	}
	return columns;
}
