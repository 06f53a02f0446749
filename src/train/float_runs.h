/*
 * float_runs.h
 *	  Copying a row's float features straight from its tuple, in runs of neighbouring columns.
 */
#ifndef TG_TRAIN_FLOAT_RUNS_H
#define TG_TRAIN_FLOAT_RUNS_H

#include "train/dataset.h"

/*
 * In the current memory context. NULL unless all columns up to the last field have a fixed width.
 */
extern TgFloatRuns *tg_float_runs_create(TupleDesc type, const TgRowLayout *layout);

/* The indexes of the fields that are in no run. */
extern const List *tg_float_runs_others(const TgFloatRuns *runs);

/*
 * Deforms those other fields alone. False if the tuple has a NULL, and so cannot be read in place.
 */
extern bool tg_float_runs_deform(const TgFloatRuns *runs, HeapTupleHeader tuple, Datum *values,
								 bool *nulls);

/* Fills the runs' cells from such a tuple. False if a number is not finite. */
extern bool tg_float_runs_copy(const TgFloatRuns *runs, HeapTupleHeader tuple, char *row);

#endif /* TG_TRAIN_FLOAT_RUNS_H */
