/*
 * trial.h
 *	  What can be told of a graph by letting lengths stand in for its inputs' unknown ones.
 */
#ifndef TG_MODEL_TRIAL_H
#define TG_MODEL_TRIAL_H

#include "graph/graph.h"

/* Raises an error if the graph cannot run, and corrects its outputs' declared types. */
extern void tg_trial_compile(TgGraph *graph);

/* Checks the nodes, as far as that does not depend on this server's plug-ins and limits. */
extern void tg_trial_check_nodes(const TgGraph *graph);

/* The type of each value, by id. TG_UNTYPED where the data decides, or where no lengths fit. */
extern TgDeclared *tg_trial_value_types(const TgGraph *graph);

/* A type for each input that the graph accepts. Raises an error if none can be guessed. */
extern TgType *tg_trial_input_types(const TgGraph *graph);

#endif /* TG_MODEL_TRIAL_H */
