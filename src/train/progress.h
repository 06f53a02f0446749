/*
 * progress.h
 *	  Telling the client how far a long training has come.
 */
#ifndef TG_TRAIN_PROGRESS_H
#define TG_TRAIN_PROGRESS_H

#include "datatype/timestamp.h"

/* The setting tgraph.progress_interval, in milliseconds; -1 for no reports. */
extern int tg_progress_interval;

typedef struct TgProgress
{
	const char *unit; /* "epoch", "round", "tree" */
	int total;
	TimestampTz reported;
} TgProgress;

extern TgProgress tg_progress_begin(const char *unit, int total);

/* Checks for interrupts, and raises a NOTICE if one is due. A loss that is not known is NaN. */
extern void tg_progress_report(TgProgress *progress, int step, double loss, double validation_loss);

#endif /* TG_TRAIN_PROGRESS_H */
