/*
 * model.h
 *	  The SQL type tgraph.model: a header, a small ONNX graph, and an aligned section of weights.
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

/*
 * Where every producer of a model ends. Names the graph's values, completes its metadata and its
 * outputs' declared types, verifies it, compiles it on trial and hashes it.
 */
extern Datum tg_model_seal(TgGraph *graph);

/* Reads only the header of a toasted value. */
extern TgModelHash tg_model_hash(Datum model);

/* The caller's own copy of the graph, in the current memory context. It borrows from the datum. */
extern TgGraph *tg_model_open(Datum model);

#endif /* TG_MODEL_MODEL_H */
