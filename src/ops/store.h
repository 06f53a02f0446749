/*
 * store.h
 *	  A session's prepared weights: immutable blocks without pointers, each under a key.
 *
 * All plans of a session share one store, so weights are packed once whatever the input shapes.
 * A key means the same bytes in every backend that has the same model and kernel set.
 */
#ifndef TG_OPS_STORE_H
#define TG_OPS_STORE_H

#include "ops/op.h"
#include "ops/shared.h"

typedef struct TgStore TgStore;
typedef struct TgPacker TgPacker;

/* Fills one block from tg_packer_allocate. Whatever else it allocates is freed afterwards. */
typedef void (*TgPackFn)(TgPacker *packer, const void *argument);

/* Zeroed and aligned. */
extern void *tg_packer_allocate(TgPacker *packer, size_t bytes);

/* The store lives in the current memory context. */
extern TgStore *tg_store_create(void);

/* A store whose large blocks all backends share, for the model that is mapped under this key. */
extern TgStore *tg_store_create_shared(const char *key, const TgShared *model);

/* Of the model and the blocks. */
extern size_t tg_store_shared_bytes(const TgStore *store);

typedef struct TgExtent
{
	const void *start;
	size_t size;
} TgExtent;

/* Where each of the blocks lies. */
extern List *tg_store_extents(const TgStore *store);

/* The block under key, made by pack on first use. With no store it goes in the current context. */
extern const void *tg_store_get(TgStore *store, const char *key, TgPackFn pack,
								const void *argument);

/*
 * An op's packed weights. Bit i of sources says that they are made from the constant input i; with
 * none, they come from the node's attributes. layout names everything else that the bytes depend
 * on, but for the kernel set.
 */
extern const void *tg_call_pack(const TgCall *call, uint32 sources, const char *layout,
								TgPackFn pack, const void *argument);

#endif /* TG_OPS_STORE_H */
