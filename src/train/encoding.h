/*
 * encoding.h
 *	  From columns to features: imputing, scaling and coding categories.
 *
 * An encoding is applied in two ways that give the same bits: to buffered rows, for training, and
 * as nodes of the model's graph. The features are the float64 columns, then the float32 columns,
 * then the categories.
 */
#ifndef TG_TRAIN_ENCODING_H
#define TG_TRAIN_ENCODING_H

#include "kernels/scaling.h"
#include "train/algorithm.h"
#include "train/dataset.h"

typedef struct TgCategories
{
	int ncodes;			 /* 0 for all that are rare or new, then one for each of the others */
	TgKeyMap *codes;	 /* of those others */
	TgString *spellings; /* by code */
} TgCategories;

typedef struct TgEncoding
{
	const TgRowLayout *layout;
	const TgScalingKernels *kernels;
	TgForm form;
	int width;
	int *ncodes; /* by feature, in the native form */

	/* In the dense form a number becomes (x - mean) * factor. */
	int nnumbers;
	double *means;
	double *factors;

	TgCategories *categories; /* for each key of a row */
} TgEncoding;

/* The dataset's rows must have been ordered, and those for validation taken out. */
extern TgEncoding *tg_encoding_learn(const TgDataset *dataset, TgForm form);
extern void tg_encoding_apply(const TgEncoding *encoding, const char *row, bool sparse,
							  double *features);

/* Adds an input for each column to the training's graph, and returns the features. */
extern TgValue *tg_encoding_emit(TgTraining *training);

#endif /* TG_TRAIN_ENCODING_H */
