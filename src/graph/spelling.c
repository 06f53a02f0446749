/*
 * spelling.c
 *	  Names as people type them: loosely equal, or nearly right.
 */
#include "postgres.h"

#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/varlena.h"

#include "graph/spelling.h"

/* The distance takes time by the product of the lengths. */
#define MAX_COMPARED_BYTES 255

/* "rleu" is nearer to relu than to elu. */
#define SWAP_COST 1
#define EDIT_COST 2

bool
tg_spelling_has(const char *words, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = words; at != NULL && *at != '\0'; at += strspn(at, " "))
	{
		size_t span = strcspn(at, " ");

		if (span == length && memcmp(at, name, length) == 0)
			return true;
		at += span;
	}
	return false;
}

static bool
spells(const char *name, const char *word, size_t length)
{
	const char *end = word + length;

	for (;; name++, word++)
	{
		while (*name == '_')
			name++;
		while (word < end && *word == '_')
			word++;
		if (*name == '\0' || word == end)
			return *name == '\0' && word == end;
		if (pg_ascii_tolower(*name) != pg_ascii_tolower(*word))
			return false;
	}
}

const char *
tg_spelling_find(const char *words, const char *name)
{
	for (const char *at = words; at != NULL && *at != '\0'; at += strspn(at, " "))
	{
		size_t length = strcspn(at, " ");

		if (spells(name, at, length))
			return pnstrdup(at, length);
		at += length;
	}
	return NULL;
}

/* Fills folded with the name in lower-case ASCII without underscores, and returns its length. */
static int
fold(const char *name, char *folded)
{
	int length = 0;

	for (; *name != '\0' && length < MAX_COMPARED_BYTES; name++)
		if (*name != '_')
			folded[length++] = IS_HIGHBIT_SET(*name) ? *name & 0x7F : pg_ascii_tolower(*name);
	return length;
}

static bool
swaps_neighbours(const char *a, const char *b, int length)
{
	int same = 0;

	while (same < length && a[same] == b[same])
		same++;
	return same + 2 <= length && a[same] == b[same + 1] && a[same + 1] == b[same] &&
		   memcmp(a + same + 2, b + same + 2, length - same - 2) == 0;
}

int
tg_spelling_errhint(const char *name, const List *names, const char *fallback)
{
	char wanted[MAX_COMPARED_BYTES];
	int length = fold(name, wanted);
	int least = EDIT_COST * (length / 2 + 2);
	const char *nearest = NULL;
	ListCell *cell;

	foreach(cell, names)
	{
		char other[MAX_COMPARED_BYTES];
		int other_length = fold(lfirst(cell), other);
		int distance =
			other_length == length && swaps_neighbours(wanted, other, length)
				? SWAP_COST
				: varstr_levenshtein_less_equal(wanted, length, other, other_length, EDIT_COST,
												EDIT_COST, EDIT_COST, least, true);

		CHECK_FOR_INTERRUPTS();
		if (distance < least)
		{
			least = distance;
			nearest = lfirst(cell);
		}
	}
	if (nearest != NULL)
		return errhint("Perhaps you meant \"%s\".", tg_name_text(nearest));
	return fallback ? errhint("%s", fallback) : 0;
}

void
tg_graph_unknown_name(const TgGraph *graph, const char *name, List *more)
{
	ListCell *cell;

	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);

		if (value->name != NULL)
			more = lappend(more, unconstify(char *, value->name));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("unknown name \"%s\"", tg_name_text(name)),
			tg_spelling_errhint(name, more, NULL));
}

TgValue *
tg_graph_find_spelt(TgGraph *graph, const char *name)
{
	TgValue *value = tg_graph_find(graph, name);

	if (value == NULL && pg_str_endswith(name, ":0"))
		return tg_graph_find(graph, pnstrdup(name, strlen(name) - 2));
	return value;
}

TgValue *
tg_graph_lookup(TgGraph *graph, const char *name)
{
	const char *utf8 = pg_server_to_any(name, (int) strlen(name), PG_UTF8);
	TgValue *value = tg_graph_find_spelt(graph, utf8);

	if (value == NULL)
		tg_graph_unknown_name(graph, utf8, NIL);
	return value;
}
