/*
 * model.h
 *	  The SQL type tgraph.model: a header, a small ONNX graph, and an aligned section of weights.
 *
 * A model datum's hash is always that of its content, so whoever has a datum has a right to
 * whatever is cached under its hash. Results are allocated in the current memory context.
 */
#ifndef TG_MODEL_MODEL_H
#define TG_MODEL_MODEL_H

#include "model/meta.h"

#define TG_MAX_MODEL_BYTES (500 * 1024 * 1024)

/* The SHA-256 of a model's content. */
typedef struct TgModelHash
{
	uint8 bytes[32];
} TgModelHash;

/* Found without search_path, by two look-ups in the system caches. */
extern Oid tg_model_type_oid(void);

/*
 * Where every producer of a model ends. Names the graph's values, completes its metadata and its
 * outputs' declared types, verifies it, compiles it on trial and hashes it.
 */
extern Datum tg_model_seal(TgGraph *graph);

/*
 * For bytes from outside: raises an error unless they are a model, with the hash that they claim.
 */
extern void tg_model_verify(const struct varlena *bytes);

/* These read no more of a toasted value than they need. inputs gets their names. */
extern TgModelHash tg_model_hash(Datum model);
extern TgMeta *tg_model_meta(Datum model, List **inputs);

/* The caller's own copy of the graph, in the current memory context. It borrows from the datum. */
extern TgGraph *tg_model_open(Datum model);

static inline bool
tg_model_hash_equal(const TgModelHash *a, const TgModelHash *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

extern char *tg_model_hash_text(const TgModelHash *hash);

#endif /* TG_MODEL_MODEL_H */
