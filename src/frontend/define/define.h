/*
 * define.h
 *	  From the language of tgraph.define to a graph.
 */
#ifndef TG_FRONTEND_DEFINE_DEFINE_H
#define TG_FRONTEND_DEFINE_DEFINE_H

#include "graph/graph.h"

/*
 * The source is in the database's encoding, and base may be NULL. The graph is allocated in the
 * current context and ready to seal. Errors start with the line and column.
 */
extern TgGraph *tg_define(const char *source, TgGraph *base);

#endif /* TG_FRONTEND_DEFINE_DEFINE_H */
