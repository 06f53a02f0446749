/*
 * store.c
 *	  A session's prepared weights.
 *
 * A block is made in a context of its own, which the store adopts only once it is filled, so an
 * error or a cancel leaves nothing half made.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "ops/store.h"

struct TgStore
{
	MemoryContext context;
	HTAB *blocks; /* made on first use */
};

struct TgPacker
{
	MemoryContext context;
	void *block;
};

typedef struct Block
{
	const char *key;
	const void *bytes;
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

void *
tg_packer_allocate(TgPacker *packer, size_t bytes)
{
	void *memory = MemoryContextAllocExtended(packer->context, bytes + TG_ALIGNMENT,
											  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	packer->block = (void *) TYPEALIGN(TG_ALIGNMENT, memory);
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

const void *
tg_store_get(TgStore *store, const char *key, TgPackFn pack, const void *argument)
{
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
		return block->bytes;

	packer = make_block(pack, argument);
	key = MemoryContextStrdup(packer.context, key);
	block = hash_search(store->blocks, &key, HASH_ENTER, NULL);
	block->bytes = packer.block;
	MemoryContextSetParent(packer.context, store->context);
	return block->bytes;
}

/* With its length, so that no choice of names makes two keys read alike. */
static void
append_name(StringInfo key, const char *name)
{
	appendStringInfo(key, " %zu:%s", strlen(name), name);
}

/* NULL if the weights may differ from plan to plan. */
static const char *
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
	const char *key = call->store ? weights_key(call, sources, layout) : NULL;

	return tg_store_get(key ? call->store : NULL, key, pack, argument);
}
