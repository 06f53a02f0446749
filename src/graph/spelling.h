/*
 * spelling.h
 *	  Names as people type them: loosely equal, or nearly right. All names here are UTF-8.
 */
#ifndef TG_GRAPH_SPELLING_H
#define TG_GRAPH_SPELLING_H

#include "graph/graph.h"

/* Whether name is among the space-separated words, which may be NULL. */
extern bool tg_spelling_has(const char *words, const char *name);

/* The one of such words that is name but for case and underscores, or NULL. */
extern const char *tg_spelling_find(const char *words, const char *name);

/* For ereport: hints at the nearest of the names (char *) if one is near, else gives fallback. */
extern int tg_spelling_errhint(const char *name, const List *names, const char *fallback);

/* Raises the error for a name that neither the graph nor the further names (char *) have. */
extern TG_NORETURN void tg_graph_unknown_name(const TgGraph *graph, const char *name, List *more);

/* A value by its name in the database's encoding. Raises an error if there is none. */
extern TgValue *tg_graph_lookup(TgGraph *graph, const char *name);

/* As tg_graph_find, but also takes "NAME:0", as TensorFlow spells a node's first output. */
extern TgValue *tg_graph_find_spelt(TgGraph *graph, const char *name);

#endif /* TG_GRAPH_SPELLING_H */
