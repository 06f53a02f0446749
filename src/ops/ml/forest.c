/*
 * forest.c
 *	  Turning plain decision trees into a TreeEnsemble node, and reading its attributes back.
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "ops/ml/forest.h"

/* The attributes that are lists of integers. Those for no and yes are in that order. */
typedef enum Column
{
	ROOTS,
	FEATURES,
	MISSING_YES,
	CHILDREN,
	CHILD_IS_LEAF = CHILDREN + 2,
	TARGETS = CHILD_IS_LEAF + 2,
	NCOLUMNS
} Column;

static const char *const column_names[NCOLUMNS] = {
	[ROOTS] = "tree_roots",
	[FEATURES] = "nodes_featureids",
	[MISSING_YES] = "nodes_missing_value_tracks_true",
	[CHILDREN] = "nodes_falsenodeids",
	[CHILDREN + 1] = "nodes_truenodeids",
	[CHILD_IS_LEAF] = "nodes_falseleafs",
	[CHILD_IS_LEAF + 1] = "nodes_trueleafs",
	[TARGETS] = "leaf_targetids",
};

/* Each StringInfo is a growing array: of int64, of uint8 for tests, or of the forest's type. */
struct TgForest
{
	TgDtype dtype;
	int nfeatures;
	int ntargets;
	bool has_covers;
	double *gains; /* by feature */
	StringInfoData columns[NCOLUMNS];
	StringInfoData tests;
	StringInfoData thresholds;
	StringInfoData shares;
	StringInfoData members;
	StringInfoData values;
	StringInfoData table; /* a row for each leaf, if the trees are for TG_ALL_TARGETS */
};

/* A node that is yet to be copied, and the branch that leads to it. */
typedef struct Branch
{
	int node;
	int64 split;
	int side;
} Branch;

static int64
length_of(const TgForest *forest, Column column)
{
	return forest->columns[column].len / sizeof(int64);
}

/* appendBinaryStringInfoNT, without its calls while there is room. */
static inline void
append(StringInfo array, const void *value, int size)
{
	if (unlikely(array->maxlen - array->len <= size))
		enlargeStringInfo(array, size);
	memcpy(array->data + array->len, value, size);
	array->len += size;
}

static inline void
append_int(TgForest *forest, Column column, int64 value)
{
	if (length_of(forest, column) >= TG_TREES_LIMIT)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("trees have more than %d splits or leaves", TG_TREES_LIMIT)));
	append(&forest->columns[column], &value, sizeof(value));
}

static void
append_number(const TgForest *forest, StringInfo array, double wide)
{
	float narrow = (float) wide;

	if (forest->dtype == TG_FLOAT64)
		append(array, &wide, sizeof(wide));
	else
		append(array, &narrow, sizeof(narrow));
}

static void
check_count(const char *what, int count)
{
	if (count < 1 || count > TG_TREES_LIMIT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("trees must have between 1 and %d %s, not %d", TG_TREES_LIMIT, what,
							   count)));
}

TgForest *
tg_forest_create(TgDtype dtype, int nfeatures, int ntargets)
{
	TgForest *forest = palloc0(sizeof(TgForest));

	Assert(tg_dtype_is_float(dtype));
	check_count("features", nfeatures);
	check_count("targets", ntargets);
	forest->dtype = dtype;
	forest->nfeatures = nfeatures;
	forest->ntargets = ntargets;
	forest->gains = palloc0(sizeof(double) * nfeatures);
	for (int i = 0; i < NCOLUMNS; i++)
		initStringInfo(&forest->columns[i]);
	initStringInfo(&forest->tests);
	initStringInfo(&forest->thresholds);
	initStringInfo(&forest->shares);
	initStringInfo(&forest->members);
	initStringInfo(&forest->values);
	initStringInfo(&forest->table);
	return forest;
}

static void
check_index(const TgForest *forest, const char *what, int index, int count)
{
	if (index < 0 || index >= count)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("tree %d is damaged", (int) length_of(forest, ROOTS)),
				 errdetail("It refers to %s %d, but there are only %d.", what, index, count)));
}

/* The threshold that divides the numbers of the forest's type as the exact one does. */
static double
round_threshold(const TgForest *forest, TgTreeTest test, double threshold)
{
	float nearest = (float) threshold;

	if (forest->dtype == TG_FLOAT64)
		return threshold;
	if (test == TG_TREE_LEQ || test == TG_TREE_GT)
		return nearest > threshold ? nextafterf(nearest, -INFINITY) : nearest;
	return nearest < threshold ? nextafterf(nearest, INFINITY) : nearest;
}

static bool
can_equal(const TgForest *forest, double member)
{
	return forest->dtype == TG_FLOAT64 ? !isnan(member) : (float) member == member;
}

/*
 * Adds the members that a feature can equal, as one set. False if there is none. ONNX Runtime takes
 * a set's feature for an integer, so a lone equality is not made one.
 */
static bool
add_set(TgForest *forest, const double *members, int count)
{
	int before = forest->members.len;

	for (int i = 0; i < count; i++)
		if (can_equal(forest, members[i]))
			append_number(forest, &forest->members, members[i]);
	if (forest->members.len == before)
		return false;
	append_number(forest, &forest->members, NAN);
	return true;
}

/* Adds a split without its children, and returns its number. It may not be TG_TREE_NEQ. */
static int64
add_split(TgForest *forest, const TgTreeNode *node, double yes_cover, double no_cover)
{
	TgTreeTest test = node->test;
	double threshold = 0;
	double cover = yes_cover + no_cover;

	check_index(forest, "feature", node->feature, forest->nfeatures);
	if (test < TG_TREE_EQ)
		threshold = round_threshold(forest, test, node->threshold);
	else if (test == TG_TREE_EQ && can_equal(forest, node->threshold))
		threshold = node->threshold;
	else if (test == TG_TREE_EQ || !add_set(forest, node->members, node->nmembers))
	{
		/* Not every runtime reads an empty set. */
		test = TG_TREE_LT;
		threshold = -INFINITY;
	}
	append_int(forest, FEATURES, node->feature);
	append_int(forest, MISSING_YES, node->missing_yes);
	for (Column column = CHILDREN; column < TARGETS; column++)
		append_int(forest, column, 0);
	append(&forest->tests, &(uint8){test}, sizeof(uint8));
	append_number(forest, &forest->thresholds, threshold);
	append_number(forest, &forest->shares, cover > 0 ? yes_cover / cover : 0.5);
	forest->has_covers |= cover > 0;
	if (isfinite(forest->gains[node->feature] + node->gain))
		forest->gains[node->feature] += node->gain;
	return length_of(forest, FEATURES) - 1;
}

static int64
add_leaf(TgForest *forest, const TgTreeNode *node, int target)
{
	int64 leaf = length_of(forest, TARGETS);

	if (target != TG_ALL_TARGETS)
	{
		append_int(forest, TARGETS, target);
		append_number(forest, &forest->values, node->value);
		return leaf;
	}
	append_int(forest, TARGETS, length_of(forest, ROOTS));
	append_number(forest, &forest->values, (double) leaf);
	tg_memory_check((double) forest->table.len + sizeof(double) * forest->ntargets);
	for (int i = 0; i < forest->ntargets; i++)
		append_number(forest, &forest->table, node->values[i]);
	return leaf;
}

static void
link_child(TgForest *forest, Branch branch, int64 child, bool is_leaf)
{
	if (branch.split < 0)
		return;
	((int64 *) forest->columns[CHILDREN + branch.side].data)[branch.split] = child;
	((int64 *) forest->columns[CHILD_IS_LEAF + branch.side].data)[branch.split] = is_leaf;
}

static void
copy_tree(TgForest *forest, const TgTreeNode *nodes, int count, int target)
{
	bool *seen = palloc0(sizeof(bool) * count);
	Branch *stack = palloc(sizeof(Branch) * ((size_t) count + 1));
	int depth = 0;

	stack[depth++] = (Branch){.node = 0, .split = -1};
	while (depth > 0)
	{
		Branch branch = stack[--depth];
		TgTreeNode node = nodes[branch.node];
		int64 split;

		CHECK_FOR_INTERRUPTS();
		if (node.feature == TG_TREE_LEAF)
		{
			link_child(forest, branch, add_leaf(forest, &node, target), true);
			continue;
		}
		if (seen[branch.node])
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("tree %d is damaged", (int) length_of(forest, ROOTS)),
							errdetail("More than one branch leads to node %d.", branch.node)));
		seen[branch.node] = true;
		check_index(forest, "node", node.yes, count);
		check_index(forest, "node", node.no, count);
		if (node.test == TG_TREE_NEQ)
		{
			node.test = TG_TREE_EQ;
			node.missing_yes = !node.missing_yes;
			node.yes = nodes[branch.node].no;
			node.no = nodes[branch.node].yes;
		}
		split = add_split(forest, &node, nodes[node.yes].cover, nodes[node.no].cover);
		link_child(forest, branch, split, false);
		stack[depth++] = (Branch){node.no, split, false};
		stack[depth++] = (Branch){node.yes, split, true};
	}
	pfree(seen);
	pfree(stack);
}

void
tg_forest_add_tree(TgForest *forest, const TgTreeNode *nodes, int count, int target)
{
	int64 root = length_of(forest, FEATURES);

	check_index(forest, "node", 0, count);
	if (target != TG_ALL_TARGETS)
		check_index(forest, "target", target, forest->ntargets);
	if (root > 0 && (target == TG_ALL_TARGETS) != (forest->table.len > 0))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("trees with one target and with many cannot be mixed")));
	if (nodes[0].feature == TG_TREE_LEAF)
	{
		/* A root must be a split. ONNX Runtime misreads one whose branches share their leaf. */
		TgTreeNode stump[] = {{.test = TG_TREE_LT, .threshold = -INFINITY, .yes = 1, .no = 1},
							  nodes[0]};

		copy_tree(forest, stump, lengthof(stump), target);
	}
	else
		copy_tree(forest, nodes, count, target);
	append_int(forest, ROOTS, root);
}

void
tg_forest_renumber(TgForest *forest, const int *places, int nfeatures)
{
	int64 *features = (int64 *) forest->columns[FEATURES].data;
	double *gains = palloc0(sizeof(double) * nfeatures);

	for (int64 split = 0; split < length_of(forest, FEATURES); split++)
	{
		gains[places[features[split]]] = forest->gains[features[split]];
		features[split] = places[features[split]];
	}
	forest->gains = gains;
	forest->nfeatures = nfeatures;
}

static TgAttr *
array_attr(const char *name, TgDtype dtype, const StringInfoData *array)
{
	TgTensor tensor = {TG_TYPE(dtype, array->len / tg_dtype_size(dtype)), array->data};

	return tg_attr_tensor(name, &tensor);
}

static const char *
gains_text(const TgForest *forest)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < forest->nfeatures; i++)
	{
		char number[DOUBLE_SHORTEST_DECIMAL_LEN];

		double_to_shortest_decimal_buf(forest->gains[i], number);
		appendStringInfo(&text, "%c%s", i == 0 ? '[' : ',', number);
	}
	appendStringInfoChar(&text, ']');
	return text.data;
}

TgValue *
tg_forest_emit(TgBuilder *builder, TgForest *forest, TgValue *input)
{
	TgDtype dtype = forest->dtype;
	bool numbered = forest->table.len > 0;
	List *attrs = NIL;
	TgValue *result;
	TgTensor table;

	if (length_of(forest, ROOTS) == 0)
		tg_forest_add_tree(forest, &(TgTreeNode){.feature = TG_TREE_LEAF}, 1, 0);
	for (Column column = 0; column < NCOLUMNS; column++)
	{
		TgAttr *list = array_attr(column_names[column], TG_INT64, &forest->columns[column]);

		list->kind = TG_ATTR_INTS;
		attrs = lappend(attrs, list);
	}
	attrs = lappend(
		attrs, tg_attr_int("n_targets", numbered ? length_of(forest, ROOTS) : forest->ntargets));
	attrs = lappend(attrs, array_attr("nodes_modes", TG_UINT8, &forest->tests));
	attrs = lappend(attrs, array_attr("nodes_splits", dtype, &forest->thresholds));
	attrs = lappend(attrs, array_attr("leaf_weights", dtype, &forest->values));
	if (forest->members.len > 0)
		attrs = lappend(attrs, array_attr("membership_values", dtype, &forest->members));
	if (forest->has_covers)
	{
		attrs = lappend(attrs, array_attr(TG_ATTR_TREE_SHARES, dtype, &forest->shares));
		tg_graph_set_property(builder->graph, TG_PROPERTY_TREE_GAINS, gains_text(forest));
	}
	result = tg_emit_with(builder, "TreeEnsemble", attrs, tg_emit_cast(builder, input, dtype));
	if (!numbered)
		return result;

	table = (TgTensor){TG_TYPE(dtype, length_of(forest, TARGETS), forest->ntargets),
					   forest->table.data};
	result = tg_emit(builder, "Gather", tg_builder_constant(builder, &table),
					 tg_emit_cast(builder, result, TG_INT32));
	return tg_emit_with(builder, "ReduceSum", list_make1(tg_attr_int("keepdims", 0)), result,
						TG_INTS(builder, 1));
}

void
tg_forest_check_length(const TgNode *node, const char *name, int64 found, int64 expected)
{
	if (found != expected)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "attribute \"%s\" must have " INT64_FORMAT " elements, not " INT64_FORMAT,
					  name, expected, found);
}

static const int64_t *
read_ints(const TgNode *node, Column column, int64 expected)
{
	int64 count;
	const int64 *values = tg_node_ints(node, column_names[column], &count);

	tg_forest_check_length(node, column_names[column], count, expected);
	return (const int64_t *) values;
}

static const void *
read_array(const TgNode *node, const char *name, TgDtype dtype, int64_t *count)
{
	const TgTensor *tensor = tg_node_tensor(node, name);

	if (tensor == NULL || tensor->type.dtype != dtype)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "attribute \"%s\" must be a tensor of %s", name, tg_dtype_name(dtype));
	*count = tg_type_count(&tensor->type);
	return tensor->data;
}

TgTrees
tg_forest_read(const TgNode *node)
{
	const TgType *input = &node->inputs[0]->known.type;
	TgTrees trees = {.wide = input->dtype == TG_FLOAT64, .nfeatures = input->dims[1]};
	int64_t count;
	int64 ntrees;

	trees.ntargets = tg_node_int(node, "n_targets", 0);
	trees.roots = (const int64_t *) tg_node_ints(node, column_names[ROOTS], &ntrees);
	trees.ntrees = ntrees;
	trees.tests = read_array(node, "nodes_modes", TG_UINT8, &trees.nsplits);
	trees.thresholds = read_array(node, "nodes_splits", input->dtype, &count);
	tg_forest_check_length(node, "nodes_splits", count, trees.nsplits);
	trees.features = read_ints(node, FEATURES, trees.nsplits);
	if (tg_node_has(node, column_names[MISSING_YES]))
		trees.missing_yes = read_ints(node, MISSING_YES, trees.nsplits);
	for (int side = 0; side < 2; side++)
	{
		trees.children[side] = read_ints(node, CHILDREN + side, trees.nsplits);
		trees.child_is_leaf[side] = read_ints(node, CHILD_IS_LEAF + side, trees.nsplits);
	}
	if (tg_node_has(node, "membership_values"))
		trees.members = read_array(node, "membership_values", input->dtype, &trees.nmembers);
	trees.values = read_array(node, "leaf_weights", input->dtype, &trees.nleaves);
	trees.targets = read_ints(node, TARGETS, trees.nleaves);

	if (trees.ntargets < 1 || trees.ntrees < 1)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "needs at least one tree and one target");
	if (Max(Max(trees.ntrees, trees.nsplits), Max(trees.nleaves, trees.ntargets)) >
			TG_TREES_LIMIT ||
		trees.nfeatures > TG_TREES_LIMIT)
		tg_node_error(node, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					  "has more than %d trees, splits, leaves, targets or features",
					  TG_TREES_LIMIT);
	return trees;
}

void
tg_forest_check(const TgNode *node, const TgTrees *trees)
{
	bool *seen = palloc0(sizeof(bool) * trees->nsplits);
	int64_t where;
	const char *problem = tg_trees_check(trees, seen, &where);

	if (problem != NULL)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "%s %d", problem, (int) where);
	pfree(seen);
}

bool
tg_forest_is_stump(const TgTrees *trees, int64 split)
{
	return trees->tests[split] == TG_TREE_LT && trees->child_is_leaf[false][split] &&
		   trees->child_is_leaf[true][split] &&
		   (trees->missing_yes == NULL || !trees->missing_yes[split]) &&
		   tg_trees_number(trees, trees->thresholds, split) == -INFINITY;
}
