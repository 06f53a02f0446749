/*
 * cache.h
 *	  This backend's sessions, by content hash, so that none is ever stale.
 */
#ifndef TG_MODEL_CACHE_H
#define TG_MODEL_CACHE_H

#include "model/model.h"
#include "session/session.h"

/* A model that is ready to run. Callers change only the counters. */
typedef struct TgLoadedModel
{
	TgModelHash hash;
	TgGraph *graph;
	const TgMeta *meta;
	TgSession *session;
	MemoryContext context; /* for whatever else should go when the model does */
	int64 calls;		   /* runs of a batch or of one row */
	int64 rows;
} TgLoadedModel;

/* The setting tgraph.cache_size, in kilobytes. */
extern int tg_cache_size;

/*
 * Finds or loads a model's session. It stays pinned until owner is reset or deleted, as an abort
 * does too. name is for tgraph.sessions, and is NULL for a model passed by value.
 */
extern TgLoadedModel *tg_cache_acquire(Datum model, const char *name, MemoryContext owner);

#endif /* TG_MODEL_CACHE_H */
