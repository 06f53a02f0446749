/*
 * optimizer.h
 *	  Moving a network's parameters along their gradients, at a rate that decays.
 */
#ifndef TG_TRAIN_NETWORK_OPTIMIZER_H
#define TG_TRAIN_NETWORK_OPTIMIZER_H

#include "train/network/objective.h"

typedef struct TgOptimizer TgOptimizer;

/* first_epoch is how many the network has had before. It lives in the current memory context. */
extern TgOptimizer *tg_optimizer_create(const TgNetwork *network, const List *variables,
										int first_epoch);

/* Keeps the objective's gradients for the next step, when a batch takes several runs. */
extern void tg_optimizer_accumulate(TgOptimizer *optimizer, const TgObjective *objective);

/* Steps by the mean of the objective's gradients and those kept. epoch counts from 0. */
extern void tg_optimizer_step(TgOptimizer *optimizer, const TgObjective *objective, double epoch);

#endif /* TG_TRAIN_NETWORK_OPTIMIZER_H */
