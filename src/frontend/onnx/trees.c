/*
 * trees.c
 *	  Upgrading TreeEnsembleClassifier and TreeEnsembleRegressor to TreeEnsemble.
 *
 * The average, the base values, the link and the label become ordinary nodes. Everything is
 * allocated in the graph's context.
 */
#include "postgres.h"

#include "frontend/onnx/convert.h"
#include "frontend/onnx/old_trees.h"
#include "ops/ml/ml.h"
#include "ops/ml/post_transform.h"

static int
end_of_tree(const OldTrees *trees, int first)
{
	int end = first;

	while (end < trees->count && trees->ids[end].tree == trees->ids[first].tree)
		end++;
	return end;
}

/* Adds nodes first to end, with their root, the first listed without a parent, in front. */
static void
add_tree(const OldTrees *trees, TgForest *forest, int first, int end, int target)
{
	TgTreeNode *nodes = palloc_extended(sizeof(TgTreeNode) * (end - first + 1), MCXT_ALLOC_HUGE);
	int root = -1;

	for (int i = first; i < end; i++)
	{
		TgTreeNode *node = &nodes[i - first + 1];

		*node = trees->nodes[i];
		node->yes += 1 - first;
		node->no += 1 - first;
		if (trees->parents[i] == 0 && (root < 0 || trees->ids[i].listed < trees->ids[root].listed))
			root = i;
	}
	if (root < 0)
		tg_node_error(trees->old, ERRCODE_INVALID_PARAMETER_VALUE,
					  "tree " INT64_FORMAT " has a cycle", trees->ids[first].tree);
	nodes[0] = nodes[root - first + 1];
	tg_forest_add_tree(forest, nodes, end - first + 1, target);
	pfree(nodes);
}

/* Each tree's one target, by its first node; NULL if a tree has several. */
static int *
find_targets(const OldTrees *trees)
{
	int *firsts = palloc(sizeof(int) * trees->count);
	int *targets = palloc0(sizeof(int) * trees->count);
	bool *found = palloc0(sizeof(bool) * trees->count);

	for (int i = 0; i < trees->count; i++)
		firsts[i] = i > 0 && trees->ids[i].tree == trees->ids[i - 1].tree ? firsts[i - 1] : i;
	for (int64 i = 0; i < trees->nweights; i++)
	{
		int first = firsts[trees->weight_leaves[i]];

		if (found[first] && targets[first] != trees->weight_targets[i])
			return NULL;
		found[first] = true;
		targets[first] = (int) trees->weight_targets[i];
	}
	return targets;
}

/* Gives each leaf a row of weights by target, and the row's number as its value. */
static TgTensor *
tabulate_weights(OldTrees *trees, double absent)
{
	int nleaves = 0;
	TgTensor *table;
	double *cells;

	for (int i = 0; i < trees->count; i++)
		if (trees->nodes[i].feature == TG_TREE_LEAF)
			trees->nodes[i].value = nleaves++;
	table = tg_tensor_create(TG_TYPE(TG_FLOAT64, nleaves, trees->ntargets));
	cells = table->data;
	for (int64 i = 0; i < (int64) nleaves * trees->ntargets; i++)
		cells[i] = absent;
	for (int i = 0; i < trees->count; i++)
		trees->nodes[i].values = cells + (int64) trees->nodes[i].value * trees->ntargets;
	for (int64 i = 0; i < trees->nweights; i++)
	{
		const TgTreeNode *leaf = &trees->nodes[trees->weight_leaves[i]];
		double *cell;

		if (leaf->feature != TG_TREE_LEAF)
			continue;
		cell = &cells[(int64) leaf->value * trees->ntargets + trees->weight_targets[i]];
		*cell = trees->aggregate == AGGREGATE_MIN	? Min(*cell, trees->weights[i])
				: trees->aggregate == AGGREGATE_MAX ? Max(*cell, trees->weights[i])
													: *cell + trees->weights[i];
	}
	return table;
}

static int
count_trees(const OldTrees *trees)
{
	int ntrees = 0;

	for (int first = 0; first < trees->count; first = end_of_tree(trees, first))
		ntrees++;
	return ntrees;
}

/* The least or greatest weight for each target, or 0 if the leaves have none. */
static TgValue *
emit_extreme(TgBuilder *builder, OldTrees *trees, TgValue *input)
{
	bool least = trees->aggregate == AGGREGATE_MIN;
	TgValue *table =
		tg_builder_constant(builder, tabulate_weights(trees, least ? INFINITY : -INFINITY));
	TgForest *forest = tg_forest_create(trees->dtype, trees->nfeatures, count_trees(trees));
	TgValue *result;

	for (int first = 0, tree = 0; first < trees->count; first = end_of_tree(trees, first))
		add_tree(trees, forest, first, end_of_tree(trees, first), tree++);
	result = tg_emit_cast(builder, tg_forest_emit(builder, forest, input), TG_INT64);
	result = tg_emit_with(builder, least ? "ReduceMin" : "ReduceMax",
						  list_make1(tg_attr_int("keepdims", 0)),
						  tg_emit(builder, "Gather", table, result), TG_INTS(builder, 1));
	result = tg_emit(builder, "Where", tg_emit(builder, "IsInf", result),
					 tg_builder_scalar(builder, TG_FLOAT64, 0), result);
	return tg_emit_cast(builder, result, trees->dtype);
}

static TgValue *
emit_sums(TgBuilder *builder, OldTrees *trees, TgValue *input)
{
	TgForest *forest = tg_forest_create(trees->dtype, trees->nfeatures, trees->ntargets);
	const int *targets = find_targets(trees);
	TgValue *sums;

	if (targets == NULL)
		tabulate_weights(trees, 0);
	for (int64 i = 0; targets != NULL && i < trees->nweights; i++)
		trees->nodes[trees->weight_leaves[i]].value += trees->weights[i];
	for (int first = 0; first < trees->count; first = end_of_tree(trees, first))
		add_tree(trees, forest, first, end_of_tree(trees, first),
				 targets != NULL ? targets[first] : TG_ALL_TARGETS);
	sums = tg_forest_emit(builder, forest, input);
	if (trees->aggregate == AGGREGATE_AVERAGE)
		sums = tg_emit(builder, "Div", sums,
					   tg_builder_scalar(builder, trees->dtype, count_trees(trees)));
	return sums;
}

static TgValue *
emit_margins(TgBuilder *builder, OldTrees *trees, TgValue *input, const double *base, int64 nbase)
{
	TgValue *margins = trees->aggregate >= AGGREGATE_MIN ? emit_extreme(builder, trees, input)
														 : emit_sums(builder, trees, input);
	TgTensor *offsets;

	if (nbase == 0)
		return margins;
	tg_forest_check_length(trees->old, "base_values", nbase, trees->ntargets);
	offsets = tg_tensor_create(TG_TYPE(trees->dtype, nbase));
	for (int i = 0; i < nbase; i++)
		tg_tensor_set_double(offsets, i, base[i]);
	return tg_emit(builder, "Add", margins, tg_builder_constant(builder, offsets));
}

/* With two classes, most tools give weights only for the second, under either's id. */
static bool
has_one_score(const OldTrees *trees)
{
	for (int64 i = 1; i < trees->nweights; i++)
		if (trees->weight_targets[i] != trees->weight_targets[0])
			return false;
	return true;
}

/* CatBoost follows each weight of the first class by its negative for the second. */
static bool
has_mirrored_scores(const OldTrees *trees)
{
	for (int64 i = 0; i + 1 < trees->nweights; i += 2)
		if (trees->weight_targets[i] != 0 || trees->weight_targets[i + 1] != 1 ||
			trees->weight_leaves[i] != trees->weight_leaves[i + 1] ||
			trees->weights[i] != -trees->weights[i + 1])
			return false;
	return trees->nweights % 2 == 0;
}

/* The most that the leaves of trees with one target can add up to. */
static double
largest_sum(const OldTrees *trees)
{
	double sum = 0;

	for (int first = 0, end; first < trees->count; first = end)
	{
		double largest = 0;

		end = end_of_tree(trees, first);
		for (int i = first; i < end; i++)
			largest = Max(largest, trees->nodes[i].value);
		sum += largest;
	}
	return sum;
}

/*
 * The margins of two classes from the second's alone. Weights that are never negative and have no
 * link, as a forest's, add up to its probability.
 */
static TgValue *
emit_two_margins(TgBuilder *builder, OldTrees *trees, TgValue *input, double base, bool mirrored)
{
	double *weights = tg_memory_allocate(sizeof(double) * trees->nweights);
	bool is_probability = !mirrored && tg_node_post_transform(trees->old) == TG_POST_NONE;
	TgValue *second;
	TgValue *first;

	for (int64 i = 0; i < trees->nweights; i++)
	{
		weights[i] = mirrored && i % 2 == 0 ? 0 : trees->weights[i];
		is_probability &= weights[i] >= 0;
	}
	trees->weights = weights;
	trees->weight_targets = tg_tensor_create(TG_TYPE(TG_INT64, trees->nweights))->data;
	trees->ntargets = 1;
	second = emit_margins(builder, trees, input, &base, base != 0);

	/* Rounding alone should not take it past 1, nor the other below 0. */
	if (is_probability && base == 0 && largest_sum(trees) < 1.001)
		second = tg_emit(builder, "Min", second, tg_builder_scalar(builder, trees->dtype, 1));
	if (is_probability)
		first = tg_emit(builder, "Sub", tg_builder_scalar(builder, trees->dtype, 1), second);
	else
		first = tg_emit(builder, "Neg", second);
	return tg_emit_with(builder, "Concat", list_make1(tg_attr_int("axis", 1)), first, second);
}

static TgValue *
emit_class_margins(TgBuilder *builder, OldTrees *trees, TgValue *input, const double *base,
				   int64 nbase)
{
	/* Of two base values, the one counts whose class the weights are listed under. */
	int64 place = nbase == 2 && trees->nweights > 0 ? trees->weight_targets[0] : nbase - 1;

	if (trees->ntargets == 2 && nbase <= 2 && has_one_score(trees))
		return emit_two_margins(builder, trees, input, nbase > 0 ? base[place] : 0, false);
	if (trees->ntargets == 2 && nbase == 0 && has_mirrored_scores(trees))
		return emit_two_margins(builder, trees, input, 0, true);
	return emit_margins(builder, trees, input, base, nbase);
}

void
tg_onnx_upgrade_trees(TgBuilder *builder, const TgNode *old, TgValue **outputs)
{
	bool classifier = strcmp(old->op_type, "TreeEnsembleClassifier") == 0;
	OldTrees trees = tg_old_trees_read(old, classifier);
	TgValue *input = old->ninputs == 1 ? old->inputs[0] : NULL;
	TgValue *margins;
	TgValue *scores;

	if (input == NULL || old->noutputs != 1 + classifier)
		tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE, "must have one input and %s",
					  classifier ? "two outputs" : "one output");

	/* float64 holds whatever an input of unknown type turns out to be. */
	trees.dtype =
		tg_value_is_typed(input) && input->known.type.dtype != TG_FLOAT64 ? TG_FLOAT32 : TG_FLOAT64;
	if (tg_value_is_typed(input) && input->known.type.rank == 1)
		input = tg_emit(builder, "Unsqueeze", input, TG_INTS(builder, 0));

	margins = (classifier ? emit_class_margins : emit_margins)(builder, &trees, input, trees.base,
															   trees.nbase);
	scores = tg_emit_post_transform(builder, margins, trees.dtype, tg_node_post_transform(old));
	outputs[classifier] = tg_emit_cast(builder, scores, TG_FLOAT32);

	/* This transform alone can change the order: it gives a class without weights no share. */
	if (classifier)
		outputs[0] = tg_ml_best_label(
			builder, old, tg_node_post_transform(old) == TG_POST_SOFTMAX_ZERO ? scores : margins);
}
