/*
 * anatomy.h
 *	  Finding, in a model's graph, the trees or the linear map that its answers come from.
 *
 * Such a model has three parts. The front turns each feature into columns of its own, by imputing,
 * scaling or encoding it. The core takes those columns to one sum for each target. After it,
 * constants scale and shift the sums into margins, which are all that the outputs depend on.
 *
 * An anatomy lives in the current memory context, and the model must outlive it.
 */
#ifndef TG_TRAIN_EXPLAIN_ANATOMY_H
#define TG_TRAIN_EXPLAIN_ANATOMY_H

#include "features/signature.h"
#include "ops/ml/forest.h"

/* The origin of a column that is the same for every row, and of one that mixes features. */
#define TG_ORIGIN_NONE (-1)
#define TG_ORIGIN_MIXED (-2)

typedef struct TgAnatomy
{
	List *features; /* their names, in the database's encoding */

	const TgNode *core; /* in a typed copy of the graph */
	int ncolumns;
	const int32 *origins; /* by column: a feature, or TG_ORIGIN_NONE */

	/* A target's margin is scale * sum + offset. */
	int ntargets;
	double *scales;
	double *offsets;

	/* A linear core's weights, [ntargets, ncolumns]; NULL for trees. */
	double *weights;

	/* With a table, [rows, ntargets], the leaves' values are numbers of its rows. */
	TgTrees trees;
	const TgTensor *table;
	bool has_margins; /* false if more than the margins leads to the outputs */

	/* Where one margin serves two classes: it is usually the second's, and its log-odds. */
	bool for_first_class;
	bool is_probability;
} TgAnatomy;

/* Raises an error if the model has no such parts. */
extern TgAnatomy *tg_anatomy_of(TgLoadedModel *model);

extern TG_NORETURN void tg_anatomy_refuse(const char *reason);

/*
 * For each element of a value of a typed graph, the feature that it is computed from. origins is
 * indexed by value id; the caller fills in those of the inputs.
 */
extern const int32 *tg_trace_origins(const TgGraph *graph, const TgValue *value,
									 const int32 **origins);

#endif /* TG_TRAIN_EXPLAIN_ANATOMY_H */
