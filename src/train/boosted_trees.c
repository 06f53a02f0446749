/*
 * boosted_trees.c
 *	  Gradient boosting: each round adds a tree for each output, fitted to the loss's derivatives.
 */
#include "postgres.h"

#include <math.h>

#include "train/grower.h"

static const char *const options[] = {"trees",	  "max_depth",	  "learning_rate", "l2",
									  "min_leaf", "max_features", "patience",	   NULL};

/* On fewer rows than this, trees generalise better if each node tries only some features. */
#define FEW_ROWS 10000

static TgGrowth
read_growth(const TgTraining *training)
{
	int64 rows = training->counts[TG_PART_TRAINING];

	/* A tiny table gets smaller leaves, or it could not be split at all. */
	int64 min_leaf = Min(Max(rows / 7, 1), 20);
	int max_features = rows < FEW_ROWS ? tg_usual_max_features(training->width) : training->width;

	return (TgGrowth){
		.max_depth = tg_option_int(training->options, "max_depth", 6, 1, 20),
		.min_leaf = tg_option_int(training->options, "min_leaf", min_leaf, 1, PG_INT32_MAX),
		.max_features =
			tg_option_int(training->options, "max_features", max_features, 1, PG_INT32_MAX),
		.l2 = tg_option_double(training->options, "l2", 1, 0, 1e12),
		.learning_rate = tg_option_double(training->options, "learning_rate", 0.1, 1e-6, 1),
	};
}

static TgTree *
copy_tree(TgTree tree)
{
	TgTree *copy = palloc(sizeof(TgTree));

	*copy = (TgTree){palloc(tree.count * sizeof(TgTreeNode)), tree.count};
	for (int i = 0; i < tree.count; i++)
	{
		size_t bytes = tree.nodes[i].nmembers * sizeof(double);

		copy->nodes[i] = tree.nodes[i];
		if (bytes > 0)
			copy->nodes[i].members = memcpy(palloc(bytes), tree.nodes[i].members, bytes);
	}
	return copy;
}

/* Takes whole rounds of trees, and frees them. */
static void
add_trees(TgForest *forest, List *trees, int noutputs)
{
	ListCell *cell;

	foreach(cell, trees)
	{
		TgTree *tree = lfirst(cell);

		tg_forest_add_tree(forest, tree->nodes, tree->count,
						   foreach_current_index(cell) % noutputs);
		pfree(tree->nodes);
	}
	list_free_deep(trees);
}

static TgValue *
emit_model(TgTraining *training, TgForest *forest, double *base)
{
	TgValue *sums = tg_forest_emit(training->builder, forest, training->features);
	TgValue *margins;

	for (int output = 0; output < training->noutputs; output++)
		base[output] = training->target_mean + (float) base[output] * training->target_scale;
	margins = tg_emit(
		training->builder, "Add", sums,
		tg_training_constant(training, TG_TYPE(sums->known.type.dtype, training->noutputs), base));
	return training->task == TG_TASK_REGRESSION ? margins : tg_training_link(training, margins);
}

static TgValue *
train(TgTraining *training)
{
	int rounds = tg_option_int(training->options, "trees", 100, 1, 100000);
	double *base = tg_training_base(training, TG_ALL);
	TgGrowth growth = read_growth(training);
	TgMargins *margins = tg_margins_create(training, base);
	TgGrower *grower = tg_grower_create(margins, growth);
	TgForest *forest = tg_training_forest(training);
	TgProgress progress = tg_progress_begin("round", rounds);
	TgScore scores[TG_NPARTS];
	List *pending = NIL; /* the trees since the best round */
	int best_round = 0;
	double best_loss = INFINITY;
	double bytes = 0;

	tg_margins_measure(margins, scores);
	for (int round = 1; round <= rounds; round++)
	{
		for (int output = 0; output < training->noutputs; output++)
		{
			TgTree tree = tg_grower_grow(grower, output);

			tg_forest_check_size(&bytes, tree.count, 1);
			pending = lappend(pending, copy_tree(tree));
		}
		tg_margins_measure(margins, scores);
		tg_training_record(training, round, scores);
		tg_progress_report(&progress, round, tg_training_loss(training, scores[TG_PART_TRAINING]),
						   tg_training_loss(training, scores[TG_PART_VALIDATION]));

		if (training->patience == 0 || round == 1 || scores[TG_PART_VALIDATION].loss < best_loss)
		{
			add_trees(forest, pending, training->noutputs);
			pending = NIL;
			best_round = round;
			best_loss = scores[TG_PART_VALIDATION].loss;
		}
		else if (round - best_round >= training->patience)
			break;
	}
	return emit_model(training, forest, base);
}

const TgAlgorithm tg_boosted_trees = {"boosted_trees", TG_SUPERVISED, TG_FORM_NATIVE, options,
									  train};
