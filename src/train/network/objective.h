/*
 * objective.h
 *	  A network's loss, and in training its gradients, compiled for one size of batch.
 */
#ifndef TG_TRAIN_NETWORK_OBJECTIVE_H
#define TG_TRAIN_NETWORK_OBJECTIVE_H

#include "train/network/network.h"

/* A constant of the network's graph that training changes: a parameter, or a running statistic. */
typedef struct TgVariable
{
	TgValue *value;
	size_t bytes;
	void *current;
} TgVariable;

/* The network's parameters, in order, and then the statistics of their batch normalisations. */
extern List *tg_variables_create(const TgNetwork *network);

typedef struct TgObjective TgObjective;

/* It reads the variables where they lie, and lives in the current memory context. */
extern TgObjective *tg_objective_create(const TgNetwork *network, const List *variables, int count,
										bool training);

/* Sums over rows. The metric is the share of right classes, or else the mean squared error. */
typedef struct TgTally
{
	double rows;
	double loss;
	double metric;
} TgTally;

/* Runs a batch, adds it to the tally and, in training, moves the running statistics. */
extern void tg_objective_run(TgObjective *objective, const char *rows, uint64 seed, TgTally *tally);

/* The gradient of the last batch's mean loss; NULL if that does not depend on the parameter. */
extern const void *tg_objective_gradient(const TgObjective *objective, int parameter);

#endif /* TG_TRAIN_NETWORK_OBJECTIVE_H */
