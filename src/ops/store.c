/*
 * store.c
 *	  A session's prepared weights.
 *
 * A block is made in a context of its own, which the store adopts only once it is filled, so an
 * error or a cancel leaves nothing half made. A shared store looks for a block among those of other
 * backends first, and exchanges one that it had to make for a shared copy.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "ops/registry.h"
#include "ops/store.h"
#include "tensor/bulk.h"

/* Smaller blocks are not worth a file. */
#define MIN_SHARED_BYTES (32 * 1024)

/* How much of a block is written between checks for interrupts. */
#define WRITE_STEP (1024 * 1024)

struct TgStore
{
	MemoryContext context;
	HTAB *blocks; /* made on first use */

	/* Only in a shared store. */
	const char *model_key;
	List *mapped; /* TgShared: the model, then the blocks */
	size_t mapped_bytes;
};

struct TgPacker
{
	MemoryContext context;
	void *block;
	size_t size;
};

typedef struct Block
{
	const char *key;
	TgExtent extent;
} Block;

static uint32
hash_key(const void *key, Size size)
{
	const char *text = *(const char *const *) key;

	return hash_bytes((const unsigned char *) text, (int) strlen(text));
}

static int
compare_keys(const void *a, const void *b, Size size)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

TgStore *
tg_store_create(void)
{
	TgStore *store = palloc0(sizeof(TgStore));

	store->context = CurrentMemoryContext;
	return store;
}

static void
add_mapped(TgStore *store, const TgShared *shared)
{
	MemoryContext caller = MemoryContextSwitchTo(store->context);

	store->mapped = lappend(store->mapped, unconstify(TgShared *, shared));
	store->mapped_bytes += shared->size;
	MemoryContextSwitchTo(caller);
}

TgStore *
tg_store_create_shared(const char *key, const TgShared *model)
{
	TgStore *store = tg_store_create();

	store->model_key = pstrdup(key);
	add_mapped(store, model);
	return store;
}

size_t
tg_store_shared_bytes(const TgStore *store)
{
	return store->mapped_bytes;
}

List *
tg_store_extents(const TgStore *store)
{
	List *extents = NIL;
	HASH_SEQ_STATUS scan;
	Block *block;

	if (store->blocks == NULL)
		return NIL;
	hash_seq_init(&scan, store->blocks);
	while ((block = hash_seq_search(&scan)) != NULL)
		extents = lappend(extents, &block->extent);
	return extents;
}

void *
tg_packer_allocate(TgPacker *packer, size_t bytes)
{
	void *memory = MemoryContextAllocHuge(packer->context, bytes + TG_ALIGNMENT);

	packer->block = tg_memory_advise((void *) TYPEALIGN(TG_ALIGNMENT, memory), bytes);
	packer->size = bytes;
	tg_bulk_zero(packer->block, bytes);
	return packer->block;
}

static TgPacker
make_block(TgPackFn pack, const void *argument)
{
	TgPacker packer = {
		AllocSetContextCreate(CurrentMemoryContext, "tgraph weights", ALLOCSET_SMALL_SIZES)};
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph packing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(work);

	pack(&packer, argument);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(work);
	return packer;
}

static const void *
read_packed(const void *argument, size_t offset, size_t *count)
{
	const TgPacker *packer = argument;

	*count = Min(WRITE_STEP, packer->size - offset);
	return (const char *) packer->block + offset;
}

/* *shared is NULL if the block had to stay private. */
static TgPacker
share_block(TgStore *store, const char *key, TgPackFn pack, const void *argument,
			const TgShared **shared)
{
	const char *full_key = psprintf("%s %s %s", store->model_key, tg_isa_name(tg_isa), key);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext mapping = AllocSetContextCreate(caller, "tgraph weights", ALLOCSET_SMALL_SIZES);
	TgPacker packer = {0};
	ListCell *cell;

	MemoryContextSwitchTo(mapping);
	*shared = tg_shared_find(full_key);
	MemoryContextSwitchTo(caller);
	if (*shared == NULL)
	{
		packer = make_block(pack, argument);
		MemoryContextSwitchTo(mapping);
		if (packer.size >= MIN_SHARED_BYTES)
			*shared = tg_shared_publish(full_key, packer.size, read_packed, &packer);
		MemoryContextSwitchTo(caller);
		if (*shared == NULL)
		{
			MemoryContextDelete(mapping);
			return packer;
		}
		MemoryContextDelete(packer.context);

		/* What it was packed from may never be read again. */
		foreach(cell, store->mapped)
			tg_shared_rest(lfirst(cell));
	}
	return (TgPacker){mapping, unconstify(void *, (*shared)->bytes), (*shared)->size};
}

const void *
tg_store_get(TgStore *store, const char *key, TgPackFn pack, const void *argument)
{
	const TgShared *shared = NULL;
	Block *block;
	TgPacker packer;

	if (store == NULL)
		return make_block(pack, argument).block;
	if (store->blocks == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(const char *),
			.entrysize = sizeof(Block),
			.hash = hash_key,
			.match = compare_keys,
			.hcxt = store->context,
		};

		store->blocks = hash_create("tgraph store", 16, &control,
									HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	}
	block = hash_search(store->blocks, &key, HASH_FIND, NULL);
	if (block != NULL)
		return block->extent.start;

	/* Once a plug-in has replaced an op, a key may mean other bytes here than elsewhere. */
	if (store->model_key != NULL && tg_registry_generation == 0)
		packer = share_block(store, key, pack, argument, &shared);
	else
		packer = make_block(pack, argument);
	key = MemoryContextStrdup(packer.context, key);
	block = hash_search(store->blocks, &key, HASH_ENTER, NULL);
	block->extent = (TgExtent){packer.block, packer.size};
	MemoryContextSetParent(packer.context, store->context);
	if (shared != NULL)
		add_mapped(store, shared);
	return block->extent.start;
}

/* With its length, so that no choice of names makes two keys read alike. */
static void
append_name(StringInfo key, const char *name)
{
	appendStringInfo(key, " %zu:%s", strlen(name), name);
}

/* NULL if the weights may differ from plan to plan. */
static char *
weights_key(const TgCall *call, uint32 sources, const char *layout)
{
	const TgNode *node = call->node;
	StringInfoData key;

	if (sources == 0 && !node->stable)
		return NULL;
	initStringInfo(&key);
	appendStringInfo(&key, "%s %s", tg_isa_name(call->isa), call->op->name);
	append_name(&key, layout);
	if (sources == 0)
		append_name(&key, node->outputs[0]->name);
	for (int i = 0; sources != 0 && i < node->ninputs; i++, sources >>= 1)
	{
		if (!(sources & 1) || node->inputs[i] == NULL)
			continue;
		if (!node->inputs[i]->stable)
			return NULL;
		appendStringInfo(&key, " %d", i);
		append_name(&key, node->inputs[i]->name);
	}
	return key.data;
}

const void *
tg_call_pack(const TgCall *call, uint32 sources, const char *layout, TgPackFn pack,
			 const void *argument)
{
	char *key = call->store ? weights_key(call, sources, layout) : NULL;
	const void *block = tg_store_get(key ? call->store : NULL, key, pack, argument);

	if (key != NULL)
		pfree(key);
	return block;
}
