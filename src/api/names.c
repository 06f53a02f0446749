/*
 * names.c
 *	  Arguments that name values of a graph.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "api/names.h"
#include "graph/spelling.h"

List *
tg_values_by_name(TgGraph *graph, Datum names)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(names), 0, NULL);
	List *values = NIL;
	Datum name;
	bool isnull;

	while (array_iterate(iterator, &name, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (isnull)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("name %d is NULL", list_length(values) + 1));
		values = lappend(values, tg_graph_lookup(graph, TextDatumGetCString(name)));
	}
	return values;
}

void
tg_values_check_paired(const TgGraph *graph, const List *values, int ntensors, const char *what)
{
	bool *seen = palloc0(list_length(graph->values));
	ListCell *cell;

	foreach(cell, values)
	{
		const TgValue *value = lfirst(cell);

		if (seen[value->id])
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("duplicate %s \"%s\"", what, tg_name_text(value->name)));
		seen[value->id] = true;
	}
	if (list_length(values) != ntensors)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrong number of tensors: expected %d, one for each name, found %d",
					   list_length(values), ntensors));
	pfree(seen);
}
