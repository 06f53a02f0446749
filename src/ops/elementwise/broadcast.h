/*
 * broadcast.h
 *	  Running an element-wise kernel on inputs that broadcast, for any number of rows.
 */
#ifndef TG_OPS_BROADCAST_H
#define TG_OPS_BROADCAST_H

#include "kernels/map.h"
#include "ops/operands.h"

/* The flags of an element-wise op, and of one that also passes NaN on. */
#define TG_OP_MAPS (TG_OP_MANY_ROWS | TG_OP_IN_PLACE)
#define TG_OP_COMPUTES (TG_OP_MAPS | TG_OP_TAKES_MISSING)

/* The shape that all of a node's inputs broadcast to, with this element type. */
extern TgType tg_broadcast_type(const TgNode *node, TgDtype dtype);

/* The element types that a map has kernels for. */
extern uint32 tg_map_dtypes(TgMap map);

/* Sets a call's params for tg_broadcast_run, which gives the kernel the first ninputs inputs. */
extern void tg_broadcast_prepare(TgCall *call, TgMapFn kernel, int ninputs, float alpha,
								 float beta);
extern void tg_broadcast_run(const TgRun *run);

#endif /* TG_OPS_BROADCAST_H */
