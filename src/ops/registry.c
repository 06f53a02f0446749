/*
 * registry.c
 *	  The ops that this backend knows, in one sorted array.
 *
 * Families announce themselves while the library is being loaded, when nothing may fail. The array
 * is made on first use, and lasts as long as the backend.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ops/registry.h"

uint64 tg_registry_generation = 0;

static TgOpFamily *families = NULL;
static List *sorted_ops = NIL;

void
tg_registry_add_family(TgOpFamily *family)
{
	family->next = families;
	families = family;
}

static int
compare_ops(const ListCell *a, const ListCell *b)
{
	return strcmp(((const TgOp *) lfirst(a))->name, ((const TgOp *) lfirst(b))->name);
}

static List *
all_ops(void)
{
	if (sorted_ops == NIL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
		List *ops = NIL;

		for (const TgOpFamily *family = families; family != NULL; family = family->next)
			for (int i = 0; i < family->count; i++)
				ops = lappend(ops, unconstify(TgOp *, &family->ops[i]));
		list_sort(ops, compare_ops);
		sorted_ops = ops;
		MemoryContextSwitchTo(previous);
	}
	return sorted_ops;
}

static ListCell *
find_cell(const char *name)
{
	const List *ops = all_ops();
	TgOp wanted = {.name = name};
	ListCell key = {.ptr_value = &wanted};

	return bsearch(&key, list_head(ops), list_length(ops), sizeof(ListCell),
				   (int (*)(const void *, const void *)) compare_ops);
}

const TgOp *
tg_registry_find(const char *name)
{
	const ListCell *cell = find_cell(name);

	return cell ? lfirst(cell) : NULL;
}

List *
tg_registry_list(void)
{
	return list_copy(all_ops());
}

const TgOp *
tg_registry_put(const TgOp *op)
{
	ListCell *cell = find_cell(op->name);
	const TgOp *replaced = NULL;

	if (cell != NULL)
	{
		replaced = lfirst(cell);
		lfirst(cell) = unconstify(TgOp *, op);
		tg_registry_generation++;
	}
	else
	{
		/* A list grows within the context that it was made in. */
		sorted_ops = lappend(sorted_ops, unconstify(TgOp *, op));
		list_sort(sorted_ops, compare_ops);
	}
	return replaced;
}
