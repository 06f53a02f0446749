/*
 * trainable.h
 *	  Marking an imported graph's weights, so that tgraph.fit can fine-tune them.
 */
#ifndef TG_FRONTEND_TRAINABLE_H
#define TG_FRONTEND_TRAINABLE_H

#include "graph/graph.h"

extern void tg_import_mark_trainable(TgGraph *graph);

#endif /* TG_FRONTEND_TRAINABLE_H */
