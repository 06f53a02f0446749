/*
 * goal.h
 *	  What is to be learnt: the task, and its classes.
 */
#ifndef TG_TRAIN_GOAL_H
#define TG_TRAIN_GOAL_H

#include "train/algorithm.h"
#include "train/dataset.h"

#define TG_MAX_CLASSES 1000

typedef struct TgGoal
{
	TgTask task;
	const TgDataField *field;  /* NULL if there is no target */
	const TgDataField *weight; /* may be NULL */

	int column; /* the target's, in a summary */

	/* In UTF-8, ordered by value. */
	List *classes;
	const char *positive; /* may be NULL */

	/* Algorithms see the positive class as index 1, even where it is the first of the two. */
	bool reversed;
	TgKeyMap *indexes;
	int only_index; /* of the one class that the rows have; -1 if they have more */
} TgGoal;

/* Raises an error unless the algorithm and the options suit a target of this type, or none. */
extern void tg_goal_check(const TgDataField *field, const TgAlgorithm *algorithm,
						  const Jsonb *options);

/* Looks at all rows, so that a class that only validation has is still a class. */
extern TgGoal *tg_goal_learn(const TgDataset *dataset, const TgAlgorithm *algorithm);

/* Sets the training's target_mean, target_scale and mean_weight. */
extern void tg_goal_measure(TgTraining *training);

/* One row's target and weight, as an algorithm sees them. */
extern void tg_goal_encode(const TgTraining *training, const char *row, double *value,
						   double *weight);

#endif /* TG_TRAIN_GOAL_H */
