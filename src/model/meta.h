/*
 * meta.h
 *	  What a model says about itself beyond its nodes: its features, its classes and which output
 *	  answers what.
 *
 * It is kept in the graph's properties, so an export carries it. Strings are UTF-8.
 */
#ifndef TG_MODEL_META_H
#define TG_MODEL_META_H

#include "graph/graph.h"

/* A graph with this property gets a NULL string as one zero byte, which no text holds, not ''. */
#define TG_PROPERTY_DISTINCT_NULL "tgraph.distinct_null"

/* One with this fills in all its missing numbers, by ops that have no such rule of their own. */
#define TG_PROPERTY_IMPUTES "tgraph.imputes"

/* One with this has no rule for a NULL string, so its answer is NULL. */
#define TG_PROPERTY_NEEDS_TEXT "tgraph.needs_text"

/* One with this takes an array or tensor as its elements in order, whatever their shape. */
#define TG_PROPERTY_FLATTENS "tgraph.flattens"

typedef enum TgTask
{
	TG_TASK_TENSOR, /* nothing more is known */
	TG_TASK_REGRESSION,
	TG_TASK_CLASSIFICATION,
	TG_TASK_CLUSTERING,
	TG_TASK_ANOMALY
} TgTask;

typedef struct TgMeta
{
	TgTask task;
	const char *source; /* "onnx", "xgboost", "define", "boosted_trees" and so on */

	/*
	 * Names (char *) for the elements of one row, running through the inputs in order. Without
	 * them, NIL, the inputs' own names are all that columns can be matched to.
	 */
	List *features;
	List *classes;		  /* labels as text, in the order of the probabilities or scores */
	const char *positive; /* one of two classes; may be NULL */

	/* Names of the graph's outputs. Each may be NULL. */
	const char *main_output;  /* predict_tensor's; a regression's value; a classifier's scores */
	const char *label_output; /* the model's own choice of class or cluster */
	const char *proba_output; /* one probability for each class, or only the second of two */
} TgMeta;

extern const char *tg_task_name(TgTask task);

/* Both borrow the strings. What a graph does not say is NULL or NIL. */
extern TgMeta *tg_meta_read(const TgGraph *graph);
extern void tg_meta_write(TgGraph *graph, const TgMeta *meta);

#endif /* TG_MODEL_META_H */
