/*
 * binning.h
 *	  What the tree algorithms share: features cut into bins, the examples as bins, and splits.
 */
#ifndef TG_TRAIN_BINNING_H
#define TG_TRAIN_BINNING_H

#include "kernels/histogram.h"
#include "ops/ml/forest.h"
#include "train/algorithm.h"

/* A number's bin is 0 if it is missing. A category's bin is its code. */
typedef struct TgBinning
{
	const TgHistogramKernels *kernels;
	int width;
	const int *ncodes;
	int *nbins;
	double (*edges)[TG_BINS - 1]; /* the largest number in bin 1, 2 and so on */
} TgBinning;

extern TgBinning *tg_binning_learn(const TgTraining *training);

/*
 * A part's examples in chunks of one capacity, of which one at a time is in memory. That is all of
 * them if they fit in a quarter of tgraph.work_mem.
 */
typedef struct TgChunks
{
	int64 total;
	int64 capacity; /* a multiple of TG_OBJECTIVE_BLOCK */
	int64 nchunks;

	/* The chunk that is loaded. */
	int64 index;
	int64 count;
	float *targets;
	float *weights;
	uint8 *columns; /* [width, capacity] */
	void *extra;	/* the algorithm's own */

	/* Work space that is not stored: row numbers, in the order that partitioning leaves them. */
	uint32 *rows;
	uint32 *spare;

	TgRows *store; /* NULL if there is one chunk */
} TgChunks;

typedef struct TgChunkNeeds
{
	size_t extra_bytes; /* for each row, in extra */
	size_t other_bytes; /* for each row, that the algorithm allocates by itself */
	int64 max_capacity; /* if there is more than one chunk */
} TgChunkNeeds;

extern TgChunks *tg_chunks_create(TgTraining *training, TgPart part, const TgBinning *binning,
								  TgChunkNeeds needs);
extern void tg_chunks_load(TgChunks *chunks, int64 index);

/* Lends the loaded chunk's memory to the caller, until the next load. There must be a store. */
static inline void
tg_chunks_unload(TgChunks *chunks)
{
	Assert(chunks->store != NULL);
	chunks->index = -1;
}

/* Keeps the changes that were made to the loaded chunk. */
extern void tg_chunks_save(TgChunks *chunks);

typedef struct TgSplit
{
	int feature;
	uint8 yes[TG_BINS]; /* 1 for the bins that take the yes branch */
} TgSplit;

/* How a node's rows are spread over a feature's bins, and the bins that are to go one way. */
typedef struct TgCut
{
	int feature;
	int nbins;			 /* that have rows */
	uint8 bins[TG_BINS]; /* those, a number's in ascending order but for bin 0 */
	int nfirst;			 /* how many of them make up the first side */
	bool first_heavier;
} TgCut;

/* Decides also for the bins that had no rows. */
extern void tg_split_from_cut(const TgBinning *binning, const TgCut *cut, TgSplit *split);

/* Partitions a range of the loaded chunk's rows. Returns where those of the no branch begin. */
extern int64 tg_split_partition(const TgBinning *binning, const TgSplit *split, TgChunks *chunks,
								int64 begin, int64 end);

/* Fills in the test of a forest's node. */
extern void tg_split_describe(const TgBinning *binning, const TgSplit *split, TgTreeNode *node);

/* Sorts a cut's bins by keys, which is indexed by bin. */
extern void tg_cut_sort(TgCut *cut, const double *keys);

/* The features for a node to try: a third of them, unless there are only a few. */
static inline int
tg_usual_max_features(int width)
{
	return Max((width + 2) / 3, Min(width, 4));
}

/* A forest of the right type for a training's features and task. */
extern TgForest *tg_training_forest(const TgTraining *training);

/* Adds a tree's nodes to *bytes, and raises an error once they could no longer be stored. */
extern void tg_forest_check_size(double *bytes, int nnodes, int values_per_leaf);

#endif /* TG_TRAIN_BINNING_H */
