/*
 * cache.h
 *	  This backend's sessions, by content hash, so that none is ever stale.
 */
#ifndef TG_MODEL_CACHE_H
#define TG_MODEL_CACHE_H

#include "model/model.h"
#include "ops/registry.h"
#include "session/session.h"

/* A model that is ready to run. Callers change only the counters and what features/ keeps. */
typedef struct TgLoadedModel
{
	TgModelHash hash;
	TgIsa isa;
	uint64 generation; /* of the registry of ops */
	TgGraph *graph;
	const TgMeta *meta;
	TgSession *session;
	MemoryContext context; /* for whatever else should go when the model does */
	int64 calls;		   /* runs of a batch or of one row */
	int64 rows;

	/* As whom and by what name it was last asked for. The name is NULL until it has had one. */
	Oid role;
	const char *name;

	/* What features/ keeps. */
	const struct TgSignature *signature;
	struct TgScorer *scorers; /* a list of those that are idle */
} TgLoadedModel;

/* The setting tgraph.cache_size, in kilobytes. */
extern int tg_cache_size;

/*
 * Finds or loads a model's session, and pins it. The hash must be the model's, which is read only
 * if no backend has it loaded. With 0 for the model, it returns NULL rather than load it. name may
 * be NULL.
 */
extern TgLoadedModel *tg_cache_acquire(Datum model, const TgModelHash *hash, const char *name,
									   Oid role);

/*
 * Pins are plain counts: give one back in a memory context's reset callback, so that an abort does
 * too. An unpinned model goes no sooner than the next tg_cache_acquire or the transaction's end.
 */
extern void tg_cache_pin(TgLoadedModel *model);
extern void tg_cache_unpin(TgLoadedModel *model);

/* False once the kernel set has changed, or an op has been replaced. */
static inline bool
tg_cache_is_current(const TgLoadedModel *model)
{
	return model->isa == tg_isa && model->generation == tg_registry_generation;
}

/* Every TgLoadedModel, the most recently used first. None is pinned. */
extern List *tg_cache_list(void);

/* What a model counts for against tgraph.cache_size, and the part that other backends share. */
extern size_t tg_cache_bytes(TgLoadedModel *model);
extern size_t tg_cache_shared_bytes(TgLoadedModel *model);

#endif /* TG_MODEL_CACHE_H */
