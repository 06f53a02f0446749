/*
 * differentiate.h
 *	  A graph with gradients among its outputs.
 */
#ifndef TG_TRAIN_DIFFERENTIATE_H
#define TG_TRAIN_DIFFERENTIATE_H

#include "graph/graph.h"

/* A copy of a stored graph with one more output, grad_NAME, for each of its values in wrt. */
extern TgGraph *tg_differentiate(const TgGraph *graph, const TgValue *of, const List *wrt);

#endif /* TG_TRAIN_DIFFERENTIATE_H */
