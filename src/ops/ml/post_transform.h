/*
 * post_transform.h
 *	  What the ops of ai.onnx.ml may do to their scores, written with ordinary nodes.
 */
#ifndef TG_OPS_POST_TRANSFORM_H
#define TG_OPS_POST_TRANSFORM_H

#include "ops/builder.h"

/* These numbers are ONNX's. */
typedef enum TgPostTransform
{
	TG_POST_NONE,
	TG_POST_SOFTMAX,
	TG_POST_LOGISTIC,
	TG_POST_SOFTMAX_ZERO,
	TG_POST_PROBIT
} TgPostTransform;

/* A node's string attribute post_transform. */
extern TgPostTransform tg_node_post_transform(const TgNode *node);

/* Transforms scores [N, classes] of the given float type. */
extern TgValue *tg_emit_post_transform(TgBuilder *builder, TgValue *scores, TgDtype dtype,
									   TgPostTransform transform);

#endif /* TG_OPS_POST_TRANSFORM_H */
