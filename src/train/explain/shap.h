/*
 * shap.h
 *	  Path-dependent SHAP values of decision trees.
 */
#ifndef TG_TRAIN_EXPLAIN_SHAP_H
#define TG_TRAIN_EXPLAIN_SHAP_H

#include "train/explain/anatomy.h"

typedef struct TgShap TgShap;

/* Lives in the current memory context. Raises an error unless the trees have their covers. */
extern TgShap *tg_shap_create(const TgAnatomy *anatomy);

/* By target, the mean of the sums over the training rows. */
extern const double *tg_shap_means(const TgShap *shap);

/* Adds to values [ntargets, features] what each feature does to the sums for these columns. */
extern void tg_shap_explain(TgShap *shap, const double *columns, double *values);

#endif /* TG_TRAIN_EXPLAIN_SHAP_H */
