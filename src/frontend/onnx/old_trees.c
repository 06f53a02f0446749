/*
 * old_trees.c
 *	  Reading the attributes of TreeEnsembleClassifier and TreeEnsembleRegressor.
 *
 * These ops list their nodes in any order, each under a tree's id and a node's id, and then their
 * leaves' weights likewise.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/onnx/old_trees.h"
#include "ops/ml/ml.h"

/* The other modes are in TgTreeTest's order. */
#define MODE_LEAF 6

static const char *const modes[] = {"BRANCH_LEQ", "BRANCH_LT",	"BRANCH_GTE", "BRANCH_GT",
									"BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};

static const int64 *
read_ints(const TgNode *old, const char *name, int64 expected)
{
	int64 count;
	const int64 *values = tg_node_ints(old, name, &count);

	tg_forest_check_length(old, name, count, expected);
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

/* Most trees number their nodes without gaps, so the place of one, near, gives the others'. */
static int
find_node(const OldTrees *trees, int near, int64 tree, int64 node)
{
	NodeId wanted = {tree, node};
	uint64 guess = near < trees->count ? (uint64) node - trees->ids[near].node + near : near;
	const NodeId *found;

	if (guess < trees->count && compare_ids(&wanted, &trees->ids[guess]) == 0)
		return (int) guess;
	found = bsearch(&wanted, trees->ids, trees->count, sizeof(NodeId), compare_ids);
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

	tg_forest_check_length(old, "nodes_modes", nmodes, trees->count);
	tg_forest_check_length(old, "nodes_values", nthresholds, trees->count);
	if (nmissing > 0)
		tg_forest_check_length(old, "nodes_missing_value_tracks_true", nmissing, trees->count);
	trees->nodes = palloc_extended(sizeof(TgTreeNode) * trees->count, MCXT_ALLOC_HUGE);
	tg_memory_advise(trees->nodes, sizeof(TgTreeNode) * trees->count);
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
		node->yes = find_node(trees, i, trees->ids[i].tree, yes[at]);
		node->no = find_node(trees, i, trees->ids[i].tree, no[at]);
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
		int previous = i > 0 ? trees->weight_leaves[i - 1] : 0;

		trees->weight_leaves[i] = find_node(trees, previous, tree_ids[i], node_ids[i]);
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

OldTrees
tg_old_trees_read(const TgNode *old, bool classifier)
{
	static const char *const aggregates[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
	int64 ntargets = classifier ? tg_ml_labels(old).type.dims[0] : tg_node_int(old, "n_targets", 0);
	OldTrees trees = {.old = old,
					  .aggregate = tg_node_choice(old, "aggregate_function", aggregates)};

	if (ntargets < 1 || ntargets > TG_TREES_LIMIT)
		tg_node_error(old, ERRCODE_INVALID_PARAMETER_VALUE, "must have between 1 and %d %s",
					  TG_TREES_LIMIT, classifier ? "classes" : "targets");
	trees.ntargets = (int) ntargets;
	trees.base = read_numbers(old, "base_values", &trees.nbase);
	read_ids(&trees);
	read_nodes(&trees);
	read_weights(&trees, classifier ? "class" : "target");
	fold_chains(&trees);
	return trees;
}
