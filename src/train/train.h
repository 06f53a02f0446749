/*
 * train.h
 *	  From a dataset of rows to a model.
 */
#ifndef TG_TRAIN_TRAIN_H
#define TG_TRAIN_TRAIN_H

#include "train/dataset.h"

/* Raises an error for an unknown option, before the columns that options name are looked for. */
extern void tg_train_check_options(const Jsonb *options);

/* Readies a new dataset for the algorithm. Raises an error if that does not suit the target. */
extern void tg_train_prepare(TgDataset *dataset);

/* The dataset must be finished and have a row, and has none afterwards. */
extern Datum tg_train(TgDataset *dataset);

#endif /* TG_TRAIN_TRAIN_H */
