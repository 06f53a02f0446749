/*
 * history.h
 *	  What training measured at each epoch or round. It is kept in a property of the graph.
 */
#ifndef TG_TRAIN_HISTORY_H
#define TG_TRAIN_HISTORY_H

#include "graph/graph.h"

/* A value that was not measured is NaN. */
typedef struct TgMeasurement
{
	int step;			/* the epoch or round, from 1 */
	const char *metric; /* a lower-case word: "loss", "accuracy", "rmse" */
	double training;
	double validation;
} TgMeasurement;

/* A history is a list of measurements, in order of step. */
extern List *tg_history_add(List *history, int step, const char *metric, double training,
							double validation);

/* 0 for an empty history. */
extern int tg_history_last_step(const List *history);

/* NIL for a graph that was not trained here. */
extern List *tg_history_read(const TgGraph *graph);
extern void tg_history_write(TgGraph *graph, const List *history);

#endif /* TG_TRAIN_HISTORY_H */
