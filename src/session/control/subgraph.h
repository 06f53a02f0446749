/*
 * subgraph.h
 *	  What If, Loop and Scan do with their subgraphs.
 *
 * Where the flow of control is known at compile time, a subgraph is inlined, and so is batched and
 * fused like the rest. Otherwise it is a session of its own, run for each row.
 */
#ifndef TG_SESSION_CONTROL_SUBGRAPH_H
#define TG_SESSION_CONTROL_SUBGRAPH_H

#include "ops/builder.h"
#include "session/session.h"

/* The graph in an attribute, checked to have this many inputs before the captures, and outputs. */
extern TgGraph *tg_subgraph_of(const TgNode *node, const char *attribute, int ninputs,
							   int noutputs);

/* The session of a call's subgraph number 0 or 1, which is kept from row to row. */
extern TgSession *tg_subgraph_session(const TgCall *call, int number, const TgGraph *subgraph);

/* The one element of a condition or a count. */
extern int64 tg_subgraph_scalar(const TgNode *node, const TgTensor *tensor, TgDtype dtype,
								const char *what);

/* Whether the elements of all of a call's inputs are known. */
extern bool tg_subgraph_inputs_known(const TgCall *call);

/* These ops do their work in infer, which leaves the results here for run to copy. */
extern bool tg_subgraph_set_results(TgCall *call, TgTensor *results);
extern void tg_subgraph_copy_results(const TgRun *run);

/* Expands a Scan that measures distances without a loop. False, emitting nothing, for any other. */
extern bool tg_expand_distances(TgBuilder *builder, const TgNode *scan, const TgGraph *body,
								TgValue **outputs);

#endif /* TG_SESSION_CONTROL_SUBGRAPH_H */
