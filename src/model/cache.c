/*
 * cache.c
 *	  This backend's sessions, by content hash.
 *
 * Each has a memory context that holds its bytes, graph, prepared weights and plans. The least
 * recently used go first when they add up to more than tgraph.cache_size; pinned ones stay. Nothing
 * is evicted on unpinning, which happens in reset callbacks beside others that still use the model.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "model/cache.h"

/* Smaller models are not worth a file. */
#define MIN_SHARED_BYTES (8 * 1024 * 1024)

/* How much of a toasted value is fetched at a time: little enough to stay in the CPU's cache. */
#define SLICE_BYTES (256 * 1024)

/* A TgLoadedModel starts with its key: the hash, the kernel set and the registry's generation. */
#define KEY_SIZE offsetof(TgLoadedModel, graph)

typedef struct Entry
{
	TgLoadedModel model;
	TgStore *store;
	int pins;
	size_t bytes; /* when it was last measured */
	dlist_node link;
} Entry;

/* A model's bytes where they are stored, seen as one plain varlena. */
typedef struct Source
{
	struct varlena *value; /* plain, or toasted without compression */
	size_t size;
} Source;

int tg_cache_size = 1024 * 1024;

static HTAB *entries;
static MemoryContext cache_context;
static dlist_head by_use = DLIST_STATIC_INIT(by_use);
static size_t total_bytes;

size_t
tg_cache_shared_bytes(TgLoadedModel *model)
{
	return tg_store_shared_bytes(((Entry *) model)->store);
}

size_t
tg_cache_bytes(TgLoadedModel *model)
{
	Entry *entry = (Entry *) model;

	total_bytes -= entry->bytes;
	entry->bytes = MemoryContextMemAllocated(model->context, true) + tg_cache_shared_bytes(model);
	total_bytes += entry->bytes;
	return entry->bytes;
}

static void
trim(void)
{
	dlist_node *next = by_use.head.prev;

	while (total_bytes > (size_t) tg_cache_size * 1024 && next != &by_use.head)
	{
		Entry *entry = dlist_container(Entry, link, next);

		next = next->prev;
		if (entry->pins > 0)
			continue;
		MemoryContextDelete(entry->model.context);
		total_bytes -= entry->bytes;
		dlist_delete(&entry->link);
		hash_search(entries, entry, HASH_REMOVE, NULL);
	}
}

static void
at_transaction_end(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		trim();
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = KEY_SIZE, .entrysize = sizeof(Entry)};

	cache_context = AllocSetContextCreate(TopMemoryContext, "tgraph cache", ALLOCSET_SMALL_SIZES);
	control.hcxt = cache_context;
	RegisterXactCallback(at_transaction_end, NULL);
	entries = hash_create("tgraph sessions", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static Source
source_of(Datum model)
{
	struct varlena *value = (struct varlena *) DatumGetPointer(model);
	size_t size = toast_raw_datum_size(model);

	/* Each slice of a compressed value would be decompressed from the start. */
	if (!VARATT_IS_EXTERNAL_ONDISK(value) || toast_datum_size(model) + VARHDRSZ != size)
		value = detoast_attr(value);
	return (Source){value, size};
}

static const void *
read_source(const void *argument, size_t offset, size_t *count)
{
	const Source *source = argument;
	struct varlena *slice;

	*count = Min(SLICE_BYTES, source->size - offset);
	if (!VARATT_IS_EXTERNAL(source->value))
		return (const char *) source->value + offset;
	if (offset > 0)
		return VARDATA(detoast_attr_slice(source->value, offset - VARHDRSZ, *count));
	slice = detoast_attr_slice(source->value, 0, *count - VARHDRSZ);
	SET_VARSIZE(slice, source->size);
	return slice;
}

/* Detoasting it whole would leave the weights unaligned. */
static const void *
copy_source(const Source *source, MemoryContext context)
{
	char *copy =
		(char *) TYPEALIGN(TG_ALIGNMENT, MemoryContextAlloc(context, source->size + TG_ALIGNMENT));
	MemoryContext slices =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph loading", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(slices);

	for (size_t done = 0, count; done < source->size; done += count)
	{
		const void *bytes = read_source(source, done, &count);

		CHECK_FOR_INTERRUPTS();
		memcpy(copy + done, bytes, count);
		MemoryContextReset(slices);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(slices);
	return copy;
}

/* The entry's context is a child of the current one, so that an error leaves nothing behind. */
static void
load(Entry *entry, Datum model)
{
	TgLoadedModel *loaded = &entry->model;
	Source source = source_of(model);
	const TgShared *shared = NULL;
	const void *bytes;
	MemoryContext caller;

	loaded->context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph model", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(loaded->context);
	if (source.size >= MIN_SHARED_BYTES)
	{
		const char *key = tg_model_hash_text(&loaded->hash);

		shared = tg_shared_publish(key, source.size, read_source, &source);
		if (shared != NULL)
			entry->store = tg_store_create_shared(key, shared);
	}
	if (shared == NULL)
		entry->store = tg_store_create();
	bytes = shared != NULL ? shared->bytes : copy_source(&source, loaded->context);
	loaded->graph = tg_model_open(PointerGetDatum(bytes));
	loaded->meta = tg_meta_read(loaded->graph);
	loaded->session = tg_session_create(loaded->graph, entry->store);
	MemoryContextSwitchTo(caller);
	if (PointerGetDatum(source.value) != model)
		pfree(source.value);
}

/* A role is never shown the name under which another found the same bytes. */
static void
label(TgLoadedModel *model, const char *name, Oid role)
{
	const char *old = model->name;

	if (role == model->role && (name == NULL || (old != NULL && strcmp(name, old) == 0)))
		return;
	model->name = name != NULL ? MemoryContextStrdup(model->context, name) : NULL;
	model->role = role;
	if (old != NULL)
		pfree(unconstify(char *, old));
}

TgLoadedModel *
tg_cache_acquire(Datum model, const TgModelHash *hash, const char *name, Oid role)
{
	Entry fresh;
	Entry *entry;

	if (entries == NULL)
		create_cache();
	memset(&fresh, 0, sizeof(fresh));
	fresh.model.hash = *hash;
	fresh.model.isa = tg_isa;
	fresh.model.generation = tg_registry_generation;
	entry = hash_search(entries, &fresh, HASH_FIND, NULL);
	if (entry == NULL && model == (Datum) 0)
		return NULL;
	if (entry == NULL)
	{
		load(&fresh, model);
		entry = hash_search(entries, &fresh, HASH_ENTER, NULL);
		memcpy(entry, &fresh, sizeof(fresh));
		MemoryContextSetParent(entry->model.context, cache_context);
		dlist_push_head(&by_use, &entry->link);
		tg_cache_bytes(&entry->model);
	}
	label(&entry->model, name, role);
	tg_cache_pin(&entry->model);
	trim();
	return &entry->model;
}

void
tg_cache_pin(TgLoadedModel *model)
{
	Entry *entry = (Entry *) model;

	entry->pins++;
	dlist_move_head(&by_use, &entry->link);
}

void
tg_cache_unpin(TgLoadedModel *model)
{
	Entry *entry = (Entry *) model;

	Assert(entry->pins > 0);
	if (--entry->pins == 0)
		tg_cache_bytes(model);
}

List *
tg_cache_list(void)
{
	List *models = NIL;
	dlist_iter iterator;

	dlist_foreach(iterator, &by_use)
		models = lappend(models, &dlist_container(Entry, link, iterator.cur)->model);
	return models;
}
