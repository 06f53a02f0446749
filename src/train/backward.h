/*
 * backward.h
 *	  Reverse-mode differentiation, which adds ordinary nodes to a graph.
 */
#ifndef TG_TRAIN_BACKWARD_H
#define TG_TRAIN_BACKWARD_H

#include "ops/builder.h"

/*
 * Emits the gradient of the sum of a value's elements with respect to each value of wrt, and
 * returns them. One that the value does not depend on is NULL. lengths_known says that no length in
 * the builder's graph is a stand-in; otherwise the stand-in must not be 1.
 */
extern TgValue **tg_backward(TgBuilder *builder, TgValue *of, const List *wrt, bool lengths_known);

/* A number in every place of another value's shape. */
extern TgValue *tg_emit_filled(TgBuilder *builder, TgValue *like, double number);

#endif /* TG_TRAIN_BACKWARD_H */
