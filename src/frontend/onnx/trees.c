/*
 * trees.c
 *	  Upgrading TreeEnsembleClassifier and TreeEnsembleRegressor to TreeEnsemble.
 *
 * These ops list their nodes in any order, each under a tree's id and a node's id, and then their
 * leaves' weights likewise. The average, the base values, the link and the label become ordinary
 * nodes. Everything is allocated in the graph's context.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/onnx/trees.h"
#include "ops/ml/forest.h"
#include "ops/ml/post_transform.h"

/* The places of these in modes and aggregates. The other modes are in TgTreeTest's order. */
#define MODE_LEAF 6
enum
{
	AGGREGATE_SUM,
	AGGREGATE_AVERAGE,
	AGGREGATE_MIN,
	AGGREGATE_MAX
};

static const char *const modes[] = {"BRANCH_LEQ", "BRANCH_LT",	"BRANCH_GTE", "BRANCH_GT",
									"BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
static const char *const aggregates[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};

typedef struct NodeId
{
	int64 tree;
	int64 node;
	int listed; /* its place in the attributes */
} NodeId;

typedef struct OldTrees
{
	const TgNode *old;
	TgDtype dtype;
	int aggregate;
	int ntargets;
	int nfeatures;

	/* Sorted by id, so each tree's are together. Branches are places in these arrays. */
	int count;
	NodeId *ids;
	TgTreeNode *nodes;
	int *parents; /* how many branches lead to a node */

	int64 nweights;
	int *weight_leaves;
	const int64 *weight_targets;
	const double *weights;
} OldTrees;

static void
check_length(const TgNode *old, const char *name, int64 found, int64 expected)
{
	if (found != expected)
		tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE,
					  "attribute \"%s\" must have " INT64_FORMAT " elements, not " INT64_FORMAT,
					  name, expected, found);
}

static const int64 *
read_ints(const TgNode *old, const char *name, int64 expected)
{
	int64 count;
	const int64 *values = tg_node_ints(old, name, &count);

	check_length(old, name, count, expected);
	return values;
}

/* Reads a list of floats, or the tensor that may stand in for it. */
static double *
read_numbers(const TgNode *old, const char *name, int64 *count)
{
	const TgTensor *tensor = tg_node_tensor(old, psprintf("%s_as_tensor", name));
	const float *floats = tg_node_floats(old, name, count);
	double *numbers;

	if (tensor != NULL && !tg_dtype_is_float(tensor->type.dtype))
		tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE,
					  "attribute \"%s_as_tensor\" must hold floats", name);
	if (*count == 0 && tensor != NULL)
		*count = tg_type_count(&tensor->type);
	else
		tensor = NULL;
	numbers = tg_memory_allocate(sizeof(double) * *count);
	for (int64 i = 0; i < *count; i++)
		numbers[i] = tensor != NULL ? tg_tensor_get_double(tensor, i) : floats[i];
	return numbers;
}

static int
compare_ids(const void *left, const void *right)
{
	const NodeId *a = left;
	const NodeId *b = right;

	CHECK_FOR_INTERRUPTS();
	if (a->tree != b->tree)
		return a->tree < b->tree ? -1 : 1;
	return (a->node > b->node) - (a->node < b->node);
}

static int
find_node(const OldTrees *trees, int64 tree, int64 node)
{
	const NodeId *found =
		bsearch(&(NodeId){tree, node}, trees->ids, trees->count, sizeof(NodeId), compare_ids);

	if (found == NULL)
		tg_node_error(trees->old, ERRCODE_INVALID_PARAMETER_VALUE,
					  "tree " INT64_FORMAT " has no node " INT64_FORMAT, tree, node);
	return (int) (found - trees->ids);
}

static void
read_ids(OldTrees *trees)
{
	const TgNode *old = trees->old;
	int64 count;
	const int64 *tree_ids = tg_node_ints(old, "nodes_treeids", &count);
	const int64 *node_ids = read_ints(old, "nodes_nodeids", count);

	if (count > TG_TREES_LIMIT)
		tg_node_error(old, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "has more than %d nodes",
					  TG_TREES_LIMIT);
	trees->count = (int) count;
	trees->ids = palloc(sizeof(NodeId) * count);
	for (int i = 0; i < count; i++)
		trees->ids[i] = (NodeId){tree_ids[i], node_ids[i], i};
	qsort(trees->ids, count, sizeof(NodeId), compare_ids);
	for (int i = 1; i < count; i++)
		if (compare_ids(&trees->ids[i - 1], &trees->ids[i]) == 0)
			tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE,
						  "tree " INT64_FORMAT " lists node " INT64_FORMAT " twice",
						  trees->ids[i].tree, trees->ids[i].node);
}

static int
read_mode(const TgNode *old, TgString name)
{
	for (int mode = 0; mode < lengthof(modes); mode++)
		if (tg_string_equal(name, tg_string(modes[mode])))
			return mode;
	tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE,
				  "attribute \"nodes_modes\" has a mode that is neither LEAF nor one of "
				  "BRANCH_LEQ, _LT, _GTE, _GT, _EQ and _NEQ");
}

static void
read_nodes(OldTrees *trees)
{
	const TgNode *old = trees->old;
	const int64 *features = read_ints(old, "nodes_featureids", trees->count);
	const int64 *yes = read_ints(old, "nodes_truenodeids", trees->count);
	const int64 *no = read_ints(old, "nodes_falsenodeids", trees->count);
	int64 nmissing;
	const int64 *missing = tg_node_ints(old, "nodes_missing_value_tracks_true", &nmissing);
	int64 nmodes;
	const TgString *names = tg_node_strings(old, "nodes_modes", &nmodes);
	int64 nthresholds;
	const double *thresholds = read_numbers(old, "nodes_values", &nthresholds);

	check_length(old, "nodes_modes", nmodes, trees->count);
	check_length(old, "nodes_values", nthresholds, trees->count);
	if (nmissing > 0)
		check_length(old, "nodes_missing_value_tracks_true", nmissing, trees->count);
	trees->nodes = palloc_extended(sizeof(TgTreeNode) * trees->count, MCXT_ALLOC_HUGE);
	trees->parents = palloc0(sizeof(int) * trees->count);
	trees->nfeatures = 1;
	for (int i = 0; i < trees->count; i++)
	{
		int at = trees->ids[i].listed;
		int mode = read_mode(old, names[at]);
		TgTreeNode *node = &trees->nodes[i];

		*node = (TgTreeNode){.feature = TG_TREE_LEAF};
		if (mode == MODE_LEAF)
			continue;
		if (features[at] < 0 || features[at] >= TG_TREES_LIMIT)
			tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE,
						  "feature " INT64_FORMAT " is out of range", features[at]);
		node->feature = (int) features[at];
		node->test = mode;
		node->threshold = thresholds[at];
		node->missing_yes = mode == TG_TREE_NEQ || (nmissing > 0 && missing[at] != 0);
		node->yes = find_node(trees, trees->ids[i].tree, yes[at]);
		node->no = find_node(trees, trees->ids[i].tree, no[at]);
		trees->parents[node->yes]++;
		trees->parents[node->no]++;
		trees->nfeatures = Max(trees->nfeatures, node->feature + 1);
	}
}

/* prefix is "class" or "target". */
static void
read_weights(OldTrees *trees, const char *prefix)
{
	const TgNode *old = trees->old;
	const int64 *tree_ids;
	const int64 *node_ids;

	trees->weights = read_numbers(old, psprintf("%s_weights", prefix), &trees->nweights);
	trees->weight_targets = read_ints(old, psprintf("%s_ids", prefix), trees->nweights);
	tree_ids = read_ints(old, psprintf("%s_treeids", prefix), trees->nweights);
	node_ids = read_ints(old, psprintf("%s_nodeids", prefix), trees->nweights);
	trees->weight_leaves = tg_memory_allocate(sizeof(int) * trees->nweights);
	for (int64 i = 0; i < trees->nweights; i++)
	{
		trees->weight_leaves[i] = find_node(trees, tree_ids[i], node_ids[i]);
		if (trees->weight_targets[i] < 0 || trees->weight_targets[i] >= trees->ntargets)
			tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE,
						  "%s " INT64_FORMAT " is not one of its %d", prefix,
						  trees->weight_targets[i], trees->ntargets);
	}
}

/* Whether a node's no branch is the next of a chain of equalities that share their yes branch. */
static bool
continues_chain(const OldTrees *trees, const TgTreeNode *node)
{
	const TgTreeNode *next = &trees->nodes[node->no];

	return node->feature != TG_TREE_LEAF && node->test == TG_TREE_EQ && next->test == TG_TREE_EQ &&
		   next->feature == node->feature && next->yes == node->yes &&
		   trees->parents[node->no] == 1;
}

/* Converters write a set of categories as such a chain. This makes it one split again. */
static void
fold_chains(OldTrees *trees)
{
	bool *follows = palloc0(sizeof(bool) * trees->count);
	double *members = palloc(sizeof(double) * trees->count);

	for (int i = 0; i < trees->count; i++)
		if (continues_chain(trees, &trees->nodes[i]))
			follows[trees->nodes[i].no] = true;
	for (int i = 0; i < trees->count; i++)
	{
		TgTreeNode *head = &trees->nodes[i];

		if (follows[i] || !continues_chain(trees, head))
			continue;
		head->members = members;
		members[head->nmembers++] = head->threshold;
		while (continues_chain(trees, head))
		{
			const TgTreeNode *next = &trees->nodes[head->no];

			members[head->nmembers++] = next->threshold;
			head->missing_yes |= next->missing_yes;
			head->no = next->no;
		}
		head->test = TG_TREE_MEMBER;
		members += head->nmembers;
	}
}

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
	check_length(trees->old, "base_values", nbase, trees->ntargets);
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
	if (trees->ntargets == 2 && nbase <= 2 && has_one_score(trees))
		return emit_two_margins(builder, trees, input, nbase > 0 ? base[nbase - 1] : 0, false);
	if (trees->ntargets == 2 && nbase == 0 && has_mirrored_scores(trees))
		return emit_two_margins(builder, trees, input, 0, true);
	return emit_margins(builder, trees, input, base, nbase);
}

static TgTensor
read_labels(const TgNode *old)
{
	int64 count;
	const TgString *strings = tg_node_strings(old, "classlabels_strings", &count);
	const int64 *ints;

	if (count > 0)
		return (TgTensor){TG_TYPE(TG_STRING, count), unconstify(TgString *, strings)};
	ints = tg_node_ints(old, "classlabels_int64s", &count);
	return (TgTensor){TG_TYPE(TG_INT64, count), unconstify(int64 *, ints)};
}

void
tg_onnx_upgrade_trees(TgBuilder *builder, const TgNode *old, TgValue *const *inputs,
					  TgValue **outputs)
{
	bool classifier = strcmp(old->op_type, "TreeEnsembleClassifier") == 0;
	TgTensor labels = read_labels(old);
	int64 ntargets = classifier ? labels.type.dims[0] : tg_node_int(old, "n_targets", 0);
	OldTrees trees = {.old = old,
					  .aggregate = tg_node_choice(old, "aggregate_function", aggregates)};
	int64 nbase;
	const double *base = read_numbers(old, "base_values", &nbase);
	TgValue *input;
	TgValue *margins;
	TgValue *scores;

	if (old->ninputs != 1 || inputs[0] == NULL || old->noutputs != 1 + classifier)
		tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE, "must have one input and %s",
					  classifier ? "two outputs" : "one output");
	if (ntargets < 1 || ntargets > TG_TREES_LIMIT)
		tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE, "must have between 1 and %d %s",
					  TG_TREES_LIMIT, classifier ? "classes" : "targets");
	trees.ntargets = (int) ntargets;

	/* float64 holds whatever an input of unknown type turns out to be. */
	input = inputs[0];
	trees.dtype =
		tg_value_is_typed(input) && input->known.type.dtype != TG_FLOAT64 ? TG_FLOAT32 : TG_FLOAT64;
	if (tg_value_is_typed(input) && input->known.type.rank == 1)
		input = tg_emit(builder, "Unsqueeze", input, TG_INTS(builder, 0));

	read_ids(&trees);
	read_nodes(&trees);
	read_weights(&trees, classifier ? "class" : "target");
	fold_chains(&trees);
	margins = (classifier ? emit_class_margins : emit_margins)(builder, &trees, input, base, nbase);
	scores = tg_emit_post_transform(builder, margins, trees.dtype, tg_node_post_transform(old));
	outputs[classifier] = tg_emit_cast(builder, scores, TG_FLOAT32);
	if (classifier)
		outputs[0] = tg_emit(
			builder, "Gather", tg_builder_constant(builder, &labels),
			tg_emit_with(builder, "ArgMax",
						 list_make2(tg_attr_int("axis", 1), tg_attr_int("keepdims", 0)), margins));
}
