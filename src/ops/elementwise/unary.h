/*
 * unary.h
 *	  The function that an element-wise node of one input computes.
 */
#ifndef TG_OPS_UNARY_H
#define TG_OPS_UNARY_H

#include "graph/graph.h"
#include "kernels/map.h"

typedef struct TgUnary
{
	TgMap map;
	float alpha;
	float beta;
} TgUnary;

extern TgUnary tg_unary_function(const TgNode *node);

#endif /* TG_OPS_UNARY_H */
