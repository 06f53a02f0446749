/*
 * lightgbm.c
 *	  Importing what LightGBM's save_model writes.
 *
 * LightGBM works in float64. A split sends "feature <= threshold", or the categories in its set,
 * left. The base score and the learning rate are in the leaves, and the trees take turns at the
 * targets.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "frontend/lightgbm/text.h"

/* The parts of a split's decision_type. */
#define CATEGORICAL 1
#define DEFAULT_LEFT 2
#define MISSING_TYPE(decision) ((decision) >> 2 & 3)

/* What goes the default way. Where nothing does, NaN counts as 0. */
#define MISSING_NOTHING 0
#define MISSING_ZERO_AND_NAN 1

typedef struct Objective
{
	const char *name;
	TgLink link;
	bool classifier;
} Objective;

static const Objective objectives[] = {
	{"binary", TG_LINK_SIGMOID, true},
	{"cross_entropy", TG_LINK_SIGMOID, true},
	{"cross_entropy_lambda", TG_LINK_SOFTPLUS},
	{"custom", TG_LINK_IDENTITY},
	{"fair", TG_LINK_IDENTITY},
	{"gamma", TG_LINK_EXP},
	{"huber", TG_LINK_IDENTITY},
	{"lambdarank", TG_LINK_IDENTITY},
	{"mape", TG_LINK_IDENTITY},
	{"multiclass", TG_LINK_SOFTMAX, true},
	{"multiclassova", TG_LINK_SIGMOID, true},
	{"poisson", TG_LINK_EXP},
	{"quantile", TG_LINK_IDENTITY},
	{"rank_xendcg", TG_LINK_IDENTITY},
	{"regression", TG_LINK_IDENTITY},
	{"regression_l1", TG_LINK_IDENTITY},
	{"tweedie", TG_LINK_EXP},
};

/* A leaf of a linear tree. */
typedef struct LinearLeaf
{
	double fallback; /* if one of its features is missing */
	double constant;
	int64 nterms;
	const int64 *features;
	const double *coefficients;
} LinearLeaf;

typedef struct Reader
{
	TgBooster *booster;
	bool linear; /* each tree yields its leaf's place in linear_leaves */
	List *linear_leaves;
} Reader;

/* The sets of a tree's categorical splits: ranges of 32-bit words. */
typedef struct Sets
{
	int64 count;
	const int64 *starts;
	const int64 *words;
	bool *used;
} Sets;

static int
read_int(const TgLightgbmSection *section, const char *key, int min, int max)
{
	return (int) *tg_lightgbm_ints(section, key, 1, min, max);
}

/* The line is a name and settings, as in "binary sigmoid:1". A custom objective may have none. */
static Objective
read_objective(const TgLightgbmSection *header, double *scale)
{
	const char *line = tg_lightgbm_line(header, "objective=");
	const char *name = line != NULL ? pnstrdup(line, strcspn(line, " ")) : "custom";
	const char *sigmoid = line != NULL ? strstr(line, " sigmoid:") : NULL;

	for (int i = 0; i < lengthof(objectives); i++)
	{
		Objective objective = objectives[i];

		if (strcmp(name, objective.name) != 0)
			continue;
		if (objective.link == TG_LINK_IDENTITY && line != NULL && strstr(line, " sqrt") != NULL)
			objective.link = TG_LINK_SIGNED_SQUARE;
		if (objective.link == TG_LINK_SIGMOID && sigmoid != NULL)
			*scale = strtod(sigmoid + strlen(" sigmoid:"), NULL);
		if (!(*scale > 0))
			tg_lightgbm_damaged(header, "objective", "a positive sigmoid");
		return objective;
	}
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("LightGBM objective \"%s\" is not supported", tg_name_text(name)));
}

/* Without names of their own, features are called Column_0 and so on. */
static List *
read_feature_names(const TgLightgbmSection *header, int nfeatures)
{
	List *names = tg_lightgbm_words(header, "feature_names", nfeatures);
	ListCell *cell;

	foreach(cell, names)
		if (strcmp(lfirst(cell), psprintf("Column_%d", foreach_current_index(cell))) != 0)
			return names;
	return NIL;
}

static Sets
read_sets(const TgLightgbmSection *tree)
{
	Sets sets = {.count = read_int(tree, "num_cat", 0, TG_TREES_LIMIT)};

	if (sets.count == 0)
		return sets;
	sets.starts = tg_lightgbm_ints(tree, "cat_boundaries", sets.count + 1, 0, INT_MAX);
	for (int i = 0; i < sets.count; i++)
		if (sets.starts[i] > sets.starts[i + 1])
			tg_lightgbm_damaged(tree, "cat_boundaries", "ascending numbers");
	sets.words = tg_lightgbm_ints(tree, "cat_threshold", sets.starts[sets.count], 0, PG_UINT32_MAX);
	sets.used = palloc0(sizeof(bool) * sets.count);
	return sets;
}

/* A categorical split's threshold is the number of its set. NaN is in no set. */
static void
read_members(const TgLightgbmSection *tree, const Sets *sets, TgTreeNode *node)
{
	int set = node->threshold >= 0 && node->threshold < sets->count ? (int) node->threshold : -1;
	const int64 *words;
	int64 nwords;
	int64 count = 0;
	double *members;

	if (set < 0 || sets->used[set])
		tg_lightgbm_damaged(tree, "threshold", "the number of a set of its own");
	sets->used[set] = true;
	words = sets->words + sets->starts[set];
	nwords = sets->starts[set + 1] - sets->starts[set];
	for (int64 i = 0; i < nwords; i++)
		count += pg_popcount32((uint32) words[i]);
	node->test = TG_TREE_MEMBER;
	node->members = members = palloc(sizeof(double) * count);
	for (int64 i = 0; i < nwords; i++)
		for (uint32 bits = (uint32) words[i]; bits != 0; bits &= bits - 1)
			members[node->nmembers++] = (double) (32 * i + pg_rightmost_one_pos32(bits));
}

/* The threshold that divides numbers as this one does once the tiny ones have become 0. */
static double
around_zero(double threshold)
{
	if (threshold < -TG_BOOSTER_ZERO || !(threshold <= TG_BOOSTER_ZERO))
		return threshold;
	return threshold >= 0 ? TG_BOOSTER_ZERO : nextafter(-TG_BOOSTER_ZERO, -INFINITY);
}

/* A tree's array has its splits and then its leaves. The file numbers leaves from -1 down. */
static void
read_splits(const Reader *reader, const TgLightgbmSection *tree, TgTreeNode *nodes, int count)
{
	TgBooster *booster = reader->booster;
	int64 *features = tg_lightgbm_ints(tree, "split_feature", count, 0, booster->nfeatures - 1);
	int64 *decisions = tg_lightgbm_ints(tree, "decision_type", count, 0, 11);
	int64 *left = tg_lightgbm_ints(tree, "left_child", count, -1 - count, count - 1);
	int64 *right = tg_lightgbm_ints(tree, "right_child", count, -1 - count, count - 1);
	double *thresholds = tg_lightgbm_numbers(tree, "threshold", count);
	double *gains = tg_lightgbm_numbers(tree, "split_gain", count);
	double *covers = tg_lightgbm_numbers(tree, "internal_count", count);
	Sets sets = read_sets(tree);

	for (int i = 0; i < count; i++)
	{
		TgTreeNode *node = &nodes[i];

		CHECK_FOR_INTERRUPTS();
		node->feature = (int) features[i];
		node->threshold = thresholds[i];
		node->yes = (int) (left[i] >= 0 ? left[i] : count - 1 - left[i]);
		node->no = (int) (right[i] >= 0 ? right[i] : count - 1 - right[i]);
		node->gain = gains[i];
		node->cover = covers[i];
		if (decisions[i] & CATEGORICAL)
		{
			node->feature = tg_booster_column(booster, node->feature, TG_VIEW_TRUNCATED);
			read_members(tree, &sets, node);
			continue;
		}
		node->test = TG_TREE_LEQ;
		node->threshold = around_zero(node->threshold);
		node->missing_yes = MISSING_TYPE(decisions[i]) == MISSING_NOTHING
								? node->threshold >= 0
								: (decisions[i] & DEFAULT_LEFT) != 0;
		if (MISSING_TYPE(decisions[i]) == MISSING_ZERO_AND_NAN)
			node->feature = tg_booster_column(booster, node->feature, TG_VIEW_ZERO_MISSING);
	}
}

static bool
is_linear(const TgLightgbmSection *tree)
{
	return tg_lightgbm_line(tree, "is_linear=") != NULL && read_int(tree, "is_linear", 0, 1);
}

/* Moves the leaves' values, and their terms if they have any, to linear_leaves. */
static void
read_linear_leaves(Reader *reader, const TgLightgbmSection *tree, TgTreeNode *nodes, int count)
{
	int nfeatures = reader->booster->nfeatures;
	LinearLeaf *leaves = palloc0(sizeof(LinearLeaf) * count);
	const double *constants;
	const int64 *nterms;
	const int64 *features;
	const double *coefficients;
	int64 total = 0;

	for (int i = 0; i < count; i++)
	{
		leaves[i].fallback = leaves[i].constant = nodes[i].value;
		nodes[i].value = list_length(reader->linear_leaves);
		reader->linear_leaves = lappend(reader->linear_leaves, &leaves[i]);
	}
	if (!is_linear(tree))
		return;
	constants = tg_lightgbm_numbers(tree, "leaf_const", count);
	nterms = tg_lightgbm_ints(tree, "num_features", count, 0, nfeatures);
	for (int i = 0; i < count; i++)
		total += nterms[i];
	features = tg_lightgbm_ints(tree, "leaf_features", total, 0, nfeatures - 1);
	coefficients = tg_lightgbm_numbers(tree, "leaf_coeff", total);
	for (int i = 0; i < count; i++)
	{
		leaves[i] =
			(LinearLeaf){leaves[i].fallback, constants[i], nterms[i], features, coefficients};
		features += nterms[i];
		coefficients += nterms[i];
	}
}

static void
read_tree(Reader *reader, const TgLightgbmSection *tree, int number)
{
	int nleaves = read_int(tree, "num_leaves", 1, TG_TREES_LIMIT / 4);
	double *values = tg_lightgbm_numbers(tree, "leaf_value", nleaves);
	double *covers = nleaves > 1 ? tg_lightgbm_numbers(tree, "leaf_count", nleaves) : NULL;
	TgTreeNode *nodes = palloc0(sizeof(TgTreeNode) * (2 * nleaves - 1));
	TgTreeNode *leaves = nodes + nleaves - 1;

	if (nleaves > 1)
		read_splits(reader, tree, nodes, nleaves - 1);
	for (int i = 0; i < nleaves; i++)
		leaves[i] = (TgTreeNode){
			.feature = TG_TREE_LEAF, .value = values[i], .cover = covers ? covers[i] : 0};
	if (reader->linear)
		read_linear_leaves(reader, tree, leaves, nleaves);
	tg_forest_add_tree(reader->booster->forest, nodes, 2 * nleaves - 1,
					   reader->linear ? number : number % reader->booster->ntargets);
	pfree(nodes);
}

/*
 * Evaluates each tree's leaf, given their places [N, trees], and sums them by target. Every leaf is
 * given the same number of terms: its constant, and any to spare, multiply a column of ones.
 */
static TgValue *
emit_linear_leaves(const Reader *reader, TgValue *features, TgValue *places, int ntrees)
{
	TgBooster *booster = reader->booster;
	TgBuilder *builder = booster->import->builder;
	int nleaves = list_length(reader->linear_leaves);
	List *dropped = list_make1(tg_attr_int("keepdims", 0));
	int64 width = 1;
	TgTensor *columns;
	TgTensor *coefficients;
	TgTensor *fallbacks = tg_tensor_create(TG_TYPE(TG_FLOAT64, nleaves));
	TgValue *terms;
	TgValue *values;
	ListCell *cell;

	foreach(cell, reader->linear_leaves)
		width = Max(width, ((LinearLeaf *) lfirst(cell))->nterms + 1);
	columns = tg_tensor_create(TG_TYPE(TG_INT32, nleaves, width));
	coefficients = tg_tensor_create(TG_TYPE(TG_FLOAT64, nleaves, width));
	foreach(cell, reader->linear_leaves)
	{
		const LinearLeaf *leaf = lfirst(cell);
		int32 *column = (int32 *) columns->data + foreach_current_index(cell) * width;
		double *coefficient = (double *) coefficients->data + foreach_current_index(cell) * width;

		((double *) fallbacks->data)[foreach_current_index(cell)] = leaf->fallback;
		for (int64 i = 0; i < width; i++)
		{
			column[i] = i < leaf->nterms ? (int32) leaf->features[i] : booster->nfeatures;
			coefficient[i] = i < leaf->nterms ? leaf->coefficients[i] : 0;
		}
		coefficient[width - 1] = leaf->constant;
	}

	places = tg_emit_cast(builder, places, TG_INT32);
	features = tg_emit(builder, "Pad", features, TG_INTS(builder, 0, 0, 0, 1),
					   tg_builder_scalar(builder, TG_FLOAT64, 1));
	terms = tg_emit(builder, "Gather", tg_builder_constant(builder, columns), places);
	terms = tg_emit_with(builder, "GatherElements", list_make1(tg_attr_int("axis", 1)), features,
						 tg_emit(builder, "Flatten", terms));
	terms = tg_emit(builder, "Mul",
					tg_emit(builder, "Reshape", terms, TG_INTS(builder, 0, ntrees, width)),
					tg_emit(builder, "Gather", tg_builder_constant(builder, coefficients), places));
	values = tg_emit_with(builder, "ReduceSum", dropped, terms, TG_INTS(builder, 2));
	values = tg_emit(builder, "Where", tg_emit(builder, "IsNaN", values),
					 tg_emit(builder, "Gather", tg_builder_constant(builder, fallbacks), places),
					 values);
	values = tg_emit(builder, "Reshape", values,
					 TG_INTS(builder, 0, ntrees / booster->ntargets, booster->ntargets));
	return tg_emit_with(builder, "ReduceSum", dropped, values, TG_INTS(builder, 1));
}

static void
read_lightgbm(TgImport *import)
{
	TgBuilder *builder = import->builder;
	TgLightgbmText text = tg_lightgbm_split(import->file);
	int nfeatures = 1 + read_int(&text.header, "max_feature_idx", 0, TG_BOOSTER_MAX_FEATURES - 1);
	int ntargets = read_int(&text.header, "num_tree_per_iteration", 1, TG_BOOSTER_MAX_TARGETS);
	int ntrees = list_length(text.trees);
	double scale = 1;
	Objective objective = read_objective(&text.header, &scale);
	Reader reader = {0};
	TgValue *features;
	TgValue *margins;
	ListCell *cell;

	if (ntrees % ntargets != 0)
		tg_lightgbm_damaged(&text.header, "num_tree_per_iteration",
							psprintf("a divisor of %d", ntrees));
	if (tg_lightgbm_line(&text.header, "tree_sizes=") != NULL)
		tg_lightgbm_numbers(&text.header, "tree_sizes", ntrees);
	import->meta->features = read_feature_names(&text.header, nfeatures);
	foreach(cell, text.trees)
		reader.linear |= is_linear(lfirst(cell));
	reader.booster = tg_booster_create(import, TG_FLOAT64, nfeatures, ntargets,
									   reader.linear ? ntrees : ntargets);
	tg_lightgbm_read_categories(&text, reader.booster);
	foreach(cell, text.trees)
		read_tree(&reader, lfirst(cell), foreach_current_index(cell));

	features = tg_booster_emit_features(reader.booster);
	margins = tg_booster_emit_trees(reader.booster, features);
	if (reader.linear)
		margins = emit_linear_leaves(&reader, features, margins, ntrees);
	if (tg_lightgbm_line(&text.header, "average_output") != NULL && ntrees > 0)
		margins = tg_emit(builder, "Div", margins,
						  tg_builder_scalar(builder, TG_FLOAT64, (double) ntrees / ntargets));
	if (scale != 1)
		margins = tg_emit(builder, "Mul", margins, tg_builder_scalar(builder, TG_FLOAT64, scale));
	tg_booster_emit_outputs(reader.booster, margins, objective.link,
							objective.classifier &&
								(ntargets > 1 || objective.link == TG_LINK_SIGMOID));
}

const TgImporter tg_lightgbm_importer = {"lightgbm", tg_lightgbm_recognise, read_lightgbm};
