/*
 * names.h
 *	  Arguments that name values of a graph.
 */
#ifndef TG_API_NAMES_H
#define TG_API_NAMES_H

#include "graph/graph.h"

/* The values that a text[] names, in its order. An unknown name is an error. */
extern List *tg_values_by_name(TgGraph *graph, Datum names);

/* Raises an error unless each value comes once and there is a tensor for each. */
extern void tg_values_check_paired(const TgGraph *graph, const List *values, int ntensors,
								   const char *what);

#endif /* TG_API_NAMES_H */
