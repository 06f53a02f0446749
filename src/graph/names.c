/*
 * names.c
 *	  Finding and naming a graph's values.
 *
 * The index is brought up to date when it is used, so graphs that are never searched, as the
 * compiler's are not, do not pay for one. It lives in the graph's context.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "graph/graph.h"

typedef struct NameEntry
{
	const char *name;
	TgValue *value;
	uint32 hash;
	char status;
} NameEntry;

#define SH_PREFIX names
#define SH_ELEMENT_TYPE NameEntry
#define SH_KEY_TYPE const char *
#define SH_KEY name
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key), (int) strlen(key))
#define SH_EQUAL(table, a, b) (strcmp(a, b) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct TgNameIndex
{
	names_hash *table;
	int nvalues; /* how many of the graph's values it has seen */
} TgNameIndex;

/* Returns the value that has the name now: the given one, unless another came first. */
static TgValue *
enter_name(names_hash *table, const char *name, TgValue *value)
{
	bool found;
	NameEntry *entry = names_insert(table, name, &found);

	if (!found)
		entry->value = value;
	return entry->value;
}

static names_hash *
current_index(TgGraph *graph)
{
	TgNameIndex *index = graph->index;

	if (index == NULL)
	{
		index = MemoryContextAllocZero(graph->context, sizeof(TgNameIndex));
		index->table = names_create(graph->context, list_length(graph->values), NULL);
		graph->index = index;
	}
	for (; index->nvalues < list_length(graph->values); index->nvalues++)
	{
		TgValue *value = list_nth(graph->values, index->nvalues);

		CHECK_FOR_INTERRUPTS();
		if (value->name != NULL)
			enter_name(index->table, value->name, value);
	}
	return index->table;
}

TgValue *
tg_graph_find(TgGraph *graph, const char *name)
{
	const NameEntry *entry = names_lookup(current_index(graph), name);

	return entry ? entry->value : NULL;
}

void
tg_graph_set_name(TgGraph *graph, TgValue *value, const char *name)
{
	names_hash *table = current_index(graph);

	if (enter_name(table, name, value) != value)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("duplicate name \"%s\" in a graph", tg_name_text(name)));
	if (value->name != NULL && strcmp(value->name, name) != 0)
		names_delete(table, value->name);
	value->name = name;
}

void
tg_graph_name_values(TgGraph *graph)
{
	int number = 0;
	ListCell *cell;

	foreach(cell, graph->values)
	{
		TgValue *value = lfirst(cell);
		const char *name;

		if (value->name != NULL)
			continue;
		do
		{
			CHECK_FOR_INTERRUPTS();
			name =
				psprintf("%s_%d", value->producer ? value->producer->op_type : "const", ++number);
		} while (tg_graph_find(graph, name) != NULL);
		tg_graph_set_name(graph, value, name);
	}
}

const char *
tg_name_text(const char *name)
{
	return pg_any_to_server(name, (int) strlen(name), PG_UTF8);
}
