/*
 * explain.h
 *	  What each feature adds to a row's margin, and how much each matters to the model as a whole.
 *
 * All of it lives in the current memory context. An explainer pins its model until that goes.
 */
#ifndef TG_TRAIN_EXPLAIN_EXPLAIN_H
#define TG_TRAIN_EXPLAIN_EXPLAIN_H

#include "utils/jsonb.h"

#include "features/binding.h"

typedef struct TgExplainer TgExplainer;

/* Raises an error unless the model is a tree ensemble or a linear model that fits the columns. */
extern TgExplainer *tg_explainer_create(TgLoadedModel *model, const TgColumns *columns);

/* NULL where a missing feature leaves the model without an answer. */
extern Jsonb *tg_explain_row(TgExplainer *explainer, const Datum *values, const bool *nulls);

typedef struct TgImportance
{
	const char *feature; /* in the database's encoding */
	double share;		 /* of the total; all are 0 if that is */
	const char *measure; /* "gain", "splits" or "weight" */
} TgImportance;

/* One for each feature, the largest first. */
extern List *tg_importance_of(TgLoadedModel *model);

#endif /* TG_TRAIN_EXPLAIN_EXPLAIN_H */
