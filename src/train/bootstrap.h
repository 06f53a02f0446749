/*
 * bootstrap.h
 *	  The sample that a random forest's tree learns from, and its division among the nodes.
 *
 * Where the examples do not fit in one chunk, a tree's sample goes to a row buffer, which is split
 * into smaller ones until a node's rows do fit. They are visited in the same order either way, so
 * the tree is the same.
 */
#ifndef TG_TRAIN_BOOTSTRAP_H
#define TG_TRAIN_BOOTSTRAP_H

#include "train/binning.h"

/* A row of a sample that is in a row buffer. */
typedef struct TgRecord
{
	float weight;
	float target;
	uint8 bins[FLEXIBLE_ARRAY_MEMBER];
} TgRecord;

/* A node's rows: a buffer of records, or if that is NULL a range of the chunk's row numbers. */
typedef struct TgSample
{
	TgRows *records;
	int64 begin;
	int64 count;
} TgSample;

typedef struct TgBootstrap
{
	const TgBinning *binning;
	TgChunks *chunks;
	size_t record_bytes;
	float *weights; /* of the chunk's rows in the sample */
} TgBootstrap;

/* The caller allocates other_bytes for each row of a chunk by itself. */
extern TgBootstrap tg_bootstrap_create(TgTraining *training, const TgBinning *binning,
									   size_t other_bytes);
extern TgSample tg_bootstrap_draw(TgBootstrap *bootstrap, pg_prng_state *random);

/* If a sample's records fit, moves them into the chunk's memory, in place of what was loaded. */
extern void tg_bootstrap_load(TgBootstrap *bootstrap, TgSample *sample);

/* Divides a sample, which it uses up, into the sides for no and for yes. */
extern void tg_bootstrap_partition(TgBootstrap *bootstrap, const TgSample *sample,
								   const TgSplit *split, TgSample sides[2]);

static inline const TgRecord *
tg_record_at(const TgBootstrap *bootstrap, const TgScan *scan, int index)
{
	return (const TgRecord *) (scan->block + index * bootstrap->record_bytes);
}

#endif /* TG_TRAIN_BOOTSTRAP_H */
