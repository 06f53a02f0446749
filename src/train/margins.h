/*
 * margins.h
 *	  The examples of a boosted model: their bins, their margins so far, and the loss's derivatives.
 *
 * A chunk's extra space holds the margins, the softmax's normalizers, and the bins once more, row
 * by row: histograms read whole rows, while partitioning reads one column.
 */
#ifndef TG_TRAIN_MARGINS_H
#define TG_TRAIN_MARGINS_H

#include "train/binning.h"

typedef struct TgMargins
{
	const TgTraining *training;
	const TgBinning *binning;
	const TgObjectiveKernels *objective;
	TgChunks *chunks[TG_NPARTS];
	size_t row_width; /* of bins; only the training part has them by row */

	/* For the tree that is being grown. */
	uint32 number;
	int output;
	float scales[2]; /* from the first and second derivatives to a pair's units */
	TgPair *pairs;	 /* of the loaded training chunk */
} TgMargins;

/* Bins the examples, and starts their margins at base, which has one for each output. */
extern TgMargins *tg_margins_create(TgTraining *training, const double *base);

/*
 * Scores the margins of each part. This begins a round: the trees of all outputs are then fitted to
 * the derivatives as they are now.
 */
extern void tg_margins_measure(TgMargins *margins, TgScore *scores);

/* Chooses the scales for the next tree. */
extern void tg_margins_begin_tree(TgMargins *margins, int output);

/* Makes the pairs of the loaded training chunk. */
extern void tg_margins_make_pairs(TgMargins *margins);

static inline float *
tg_margins_of(const TgChunks *chunks, int output)
{
	return (float *) chunks->extra + output * chunks->capacity;
}

static inline uint8 *
tg_margins_bins(const TgMargins *margins, const TgChunks *chunks)
{
	return (uint8 *) tg_margins_of(chunks, margins->training->noutputs + 1);
}

#endif /* TG_TRAIN_MARGINS_H */
