/*
 * convert.h
 *	  The ONNX importer: from a file's own opsets and functions to the one opset inside.
 *
 * The graphs that the reader makes are called old here. Everything is allocated in the current
 * memory context.
 */
#ifndef TG_FRONTEND_ONNX_CONVERT_H
#define TG_FRONTEND_ONNX_CONVERT_H

#include "frontend/importer.h"
#include "graph/onnx.h"

extern const TgImporter tg_onnx_importer;

/* Gives a file that CatBoost wrote the link of its loss function, or refuses it. */
extern void tg_onnx_mend_catboost(TgOnnxModel *model);

/* Prunes the model, and refuses it if it has unsupported ops or would grow too large. */
extern void tg_onnx_judge(TgOnnxModel *model);

/* The function that a node of a judged model calls, or NULL. */
extern const TgOnnxFunction *tg_onnx_function_of(const TgOnnxModel *model, const TgNode *node);

/* Adds the graph of a judged model to an empty builder. */
extern void tg_onnx_convert(const TgOnnxModel *model, TgBuilder *builder);

/* Whether an op that is not registered is one that tg_onnx_upgrade replaces. */
extern bool tg_onnx_is_legacy(const TgNode *node);

/*
 * Emits the newest form of a node of this version of its domain, and fills outputs. The node is the
 * caller's own copy, whose inputs are the builder's values and whose outputs are still the old
 * ones.
 */
extern void tg_onnx_upgrade(TgBuilder *builder, TgNode *node, int64 version, TgValue **outputs);

/* The part of it that gives a tree regressor's values, or a classifier's labels and scores. */
extern void tg_onnx_upgrade_trees(TgBuilder *builder, const TgNode *old, TgValue **outputs);

#endif /* TG_FRONTEND_ONNX_CONVERT_H */
