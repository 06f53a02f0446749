/*
 * dot.h
 *	  A graph as a picture, in Graphviz's language.
 */
#ifndef TG_GRAPH_DOT_H
#define TG_GRAPH_DOT_H

#include "lib/stringinfo.h"

#include "graph/graph.h"

/* Appends UTF-8. The values must be named; types has theirs by id, TG_UNTYPED where unknown. */
extern void tg_dot_write(StringInfo out, const TgGraph *graph, const TgDeclared *types);

#endif /* TG_GRAPH_DOT_H */
