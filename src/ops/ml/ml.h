/*
 * ml.h
 *	  What the composite ops of ai.onnx.ml share.
 */
#ifndef TG_OPS_ML_ML_H
#define TG_OPS_ML_ML_H

#include "ops/builder.h"

/* The start of the description of an op with one input. */
#define TG_ML_OP(op_name)                                                                          \
	.name = (op_name), .domain = TG_DOMAIN_ML, .min_inputs = 1, .max_inputs = 1

/* A node's input as floats: float64 stays, and other numbers become float32. */
extern TgValue *tg_ml_floats(TgBuilder *builder, const TgNode *node);

/* The same as a matrix of examples; a vector is one example. */
extern TgValue *tg_ml_examples(TgBuilder *builder, const TgNode *node);

/* A list of floats that must have this many elements. */
extern const float *tg_ml_list(const TgNode *node, const char *name, int64 count);

/* Such a list as a constant of this type. */
extern TgValue *tg_ml_constant(TgBuilder *builder, const TgNode *node, const char *name,
							   TgType type);

/* A classifier's labels, and the one with the largest score in each row. */
extern TgTensor tg_ml_labels(const TgNode *node);
extern TgValue *tg_ml_best_label(TgBuilder *builder, const TgNode *node, TgValue *scores);

/* Two classes' margins from the second's. */
extern TgValue *tg_ml_both_margins(TgBuilder *builder, TgValue *second);

/* Applies a node's post_transform, and gives float32. */
extern TgValue *tg_ml_scores(TgBuilder *builder, const TgNode *node, TgValue *margins);

#endif /* TG_OPS_ML_ML_H */
