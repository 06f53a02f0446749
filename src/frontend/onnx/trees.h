/*
 * trees.h
 *	  Upgrading TreeEnsembleClassifier and TreeEnsembleRegressor to TreeEnsemble.
 */
#ifndef TG_FRONTEND_ONNX_TREES_H
#define TG_FRONTEND_ONNX_TREES_H

#include "ops/builder.h"

/* Fills outputs with a regressor's values, or with a classifier's labels and scores. */
extern void tg_onnx_upgrade_trees(TgBuilder *builder, const TgNode *old, TgValue *const *inputs,
								  TgValue **outputs);

#endif /* TG_FRONTEND_ONNX_TREES_H */
