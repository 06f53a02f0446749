/*
 * xgboost.c
 *	  Importing what XGBoost's save_model writes, as JSON or UBJSON.
 *
 * XGBoost works in float32. A split sends "feature < threshold" left, and the categories in its
 * set right. Its parameters are strings, even those that hold numbers.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "frontend/booster.h"

#define VERSION(major, minor) ((major) *1000 + (minor))

typedef struct Objective
{
	const char *name;
	TgLink link;
	bool classifier;
} Objective;

static const Objective objectives[] = {
	{"binary:hinge", TG_LINK_STEP},
	{"binary:logistic", TG_LINK_SIGMOID, true},
	{"binary:logitraw", TG_LINK_IDENTITY},
	{"count:poisson", TG_LINK_EXP},
	{"multi:softmax", TG_LINK_SOFTMAX, true},
	{"multi:softprob", TG_LINK_SOFTMAX, true},
	{"rank:map", TG_LINK_IDENTITY},
	{"rank:ndcg", TG_LINK_IDENTITY},
	{"rank:pairwise", TG_LINK_IDENTITY},
	{"reg:absoluteerror", TG_LINK_IDENTITY},
	{"reg:expectileerror", TG_LINK_INCREASING},
	{"reg:gamma", TG_LINK_EXP},
	{"reg:linear", TG_LINK_IDENTITY},
	{"reg:logistic", TG_LINK_SIGMOID},
	{"reg:pseudohubererror", TG_LINK_IDENTITY},
	{"reg:quantileerror", TG_LINK_SORTED},
	{"reg:squarederror", TG_LINK_IDENTITY},
	{"reg:squaredlogerror", TG_LINK_IDENTITY},
	{"reg:tweedie", TG_LINK_EXP},
	{"survival:aft", TG_LINK_EXP},
	{"survival:cox", TG_LINK_EXP},
};

typedef struct Reader
{
	TgBooster *booster;
	const TgJson *learner;
	int version;
} Reader;

/* A string parameter that holds JSON; NULL if it is absent. */
static const TgJson *
read_parameter(const TgJson *object, const char *key)
{
	const TgJson *value = tg_json_find(object, key);

	if (value == NULL || value->kind != TG_JSON_STRING)
		return value;
	return tg_json_parse(value->bytes, value->count);
}

static int
read_count(const TgJson *object, const char *key, int fallback, int max)
{
	const TgJson *value = read_parameter(object, key);

	return value != NULL ? (int) tg_json_int(value, key, 0, max) : fallback;
}

/* The items of an array that has at least count. */
static const TgJson *
read_array(const TgJson *object, const char *key, int64 count)
{
	const TgJson *array = tg_json_get(object, key, TG_JSON_ARRAY);

	if (array->count < count)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("XGBoost model is damaged"),
				errdetail("Expected " INT64_FORMAT " items in \"%s\", found %d.", count, key,
						  array->count));
	return array->items;
}

/* 0 if the array is absent. */
static int
length_of(const TgJson *object, const char *key)
{
	return tg_json_find(object, key) ? tg_json_get(object, key, TG_JSON_ARRAY)->count : 0;
}

static const TgJson *
read_optional_array(const TgJson *object, const char *key, int64 count)
{
	return length_of(object, key) > 0 ? read_array(object, key, count) : NULL;
}

static Objective
read_objective(const Reader *reader)
{
	const TgJson *settings = tg_json_get(reader->learner, "objective", TG_JSON_OBJECT);
	const char *name = tg_json_cstring(tg_json_find(settings, "name"), "name");

	for (int i = 0; i < lengthof(objectives); i++)
	{
		Objective objective = objectives[i];

		if (strcmp(name, objective.name) != 0)
			continue;
		if (objective.link == TG_LINK_SORTED && reader->version < VERSION(3, 4))
			objective.link = TG_LINK_IDENTITY;

		/* With several labels, each has a probability of its own. */
		if (objective.link == TG_LINK_SIGMOID && reader->booster->ntargets > 1)
			objective.classifier = false;
		if (objective.link == TG_LINK_SOFTMAX && reader->booster->ntargets == 1)
			objective.classifier = false;
		return objective;
	}
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("XGBoost objective \"%s\" is not supported", tg_name_text(name)));
}

/* The file gives the base score as an answer, one for all targets or one for each. */
static double *
read_base_margins(const Reader *reader, const TgJson *parameters, TgLink link)
{
	int ntargets = reader->booster->ntargets;
	const TgJson *scores = read_parameter(parameters, "base_score");
	bool listed = scores != NULL && scores->kind == TG_JSON_ARRAY;
	double *margins = palloc(sizeof(double) * ntargets);
	float previous = 0;

	if (listed && scores->count != 1 && scores->count != ntargets)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("XGBoost model is damaged"),
				errdetail("Expected %d base scores, found %d.", ntargets, scores->count));
	for (int i = 0; i < ntargets; i++)
	{
		float score =
			tg_json_float(listed ? &scores->items[i % scores->count] : scores, "base_score");
		float gap = fmaxf(score - previous - TG_LINK_MIN_GAP, TG_LINK_MIN_GAP);

		previous = score;
		if (link == TG_LINK_SIGMOID && reader->version >= VERSION(3, 2))
			score = fminf(fmaxf(score, 1e-6F), 1 - 1e-6F);
		margins[i] = link == TG_LINK_SIGMOID			   ? -logf(1 / score - 1)
					 : link == TG_LINK_EXP				   ? logf(score)
					 : link == TG_LINK_INCREASING && i > 0 ? gap + logf(-expm1f(-gap))
														   : score;
	}
	return margins;
}

static void
read_feature_names(const Reader *reader)
{
	TgMeta *meta = reader->booster->import->meta;
	int nfeatures = reader->booster->nfeatures;
	const TgJson *names = read_optional_array(reader->learner, "feature_names", nfeatures);

	for (int i = 0; names != NULL && i < nfeatures; i++)
		meta->features = lappend(meta->features, tg_json_cstring(&names[i], "feature_names"));
}

/* Before 2.0 the scikit-learn wrappers saved what they took for missing. */
static void
check_missing_value(const TgJson *attributes)
{
	const TgJson *missing = tg_json_find(read_parameter(attributes, "scikit_learn"), "missing");

	if (missing != NULL && !isnan(tg_json_double(missing, "missing")))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("XGBoost model takes %g for a missing value",
					   tg_json_double(missing, "missing")),
				errhint("Save it with missing=nan, and give NULL for such values."));
}

/* Categories as text are one array of bytes, and the offsets that divide it. */
static const TgTensor *
read_text_categories(const Reader *reader, const TgJson *encoding, int feature)
{
	const TgJson *offsets = tg_json_get(encoding, "offsets", TG_JSON_ARRAY);
	const TgJson *values = tg_json_get(encoding, "values", TG_JSON_ARRAY);
	TgTensor *categories = tg_tensor_create(TG_TYPE(TG_STRING, offsets->count - 1));
	char *bytes = palloc(values->count);
	int64 end = tg_json_int(&offsets->items[0], "offsets", 0, values->count);
	bool sound = true;

	/* Before 3.4, Python's offsets counted characters, and the bytes were cut short to match. */
	for (int i = 0; i < values->count; i++)
	{
		bytes[i] = (char) tg_json_int(&values->items[i], "values", PG_INT8_MIN, PG_UINT8_MAX);
		sound &= !IS_HIGHBIT_SET(bytes[i]) || reader->version >= VERSION(3, 4);
	}
	for (int i = 1; i < offsets->count; i++)
	{
		int64 start = end;

		end = tg_json_int(&offsets->items[i], "offsets", start, values->count);
		((TgString *) categories->data)[i - 1] = (TgString){bytes + start, end - start};
		sound &= pg_verify_mbstr(PG_UTF8, bytes + start, (int) (end - start), true);
	}
	if (!sound)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("XGBoost model has unreliable category names for feature %d", feature + 1),
				errdetail("Before version 3.4, XGBoost saves names that are not ASCII wrongly."),
				errhint("Train with XGBoost 3.4 or later."));
	return categories;
}

/* Since 3.1 a model that was trained on a data frame has its categories. */
static void
read_categories(const Reader *reader, const TgJson *model)
{
	TgBooster *booster = reader->booster;
	const TgJson *encodings =
		read_optional_array(tg_json_find(model, "cats"), "enc", booster->nfeatures);

	for (int i = 0; encodings != NULL && i < booster->nfeatures; i++)
	{
		if (length_of(&encodings[i], "offsets") > 1)
			booster->categories[i] = read_text_categories(reader, &encodings[i], i);
		else if (length_of(&encodings[i], "values") > 0)
			booster->categories[i] =
				tg_booster_read_categories(tg_json_find(&encodings[i], "values"), "values");
	}
}

/* Turns the splits that have sets of categories round: their yes branch is the right one. */
static void
read_sets(const Reader *reader, const TgJson *tree, TgTreeNode *nodes, int nnodes)
{
	int nsets = length_of(tree, "categories_nodes");
	int nmembers = length_of(tree, "categories");
	const TgJson *places = read_optional_array(tree, "categories_nodes", nsets);
	const TgJson *listed = read_optional_array(tree, "categories", nmembers);
	const TgJson *starts = nsets > 0 ? read_array(tree, "categories_segments", nsets) : NULL;
	const TgJson *sizes = nsets > 0 ? read_array(tree, "categories_sizes", nsets) : NULL;
	double *members = tg_memory_allocate(sizeof(double) * nmembers);
	int64 end = 0;

	for (int i = 0; i < nmembers; i++)
		members[i] = (double) tg_json_int(&listed[i], "categories", 0, PG_INT32_MAX);
	for (int i = 0; i < nsets; i++)
	{
		TgTreeNode *node = &nodes[tg_json_int(&places[i], "categories_nodes", 0, nnodes - 1)];
		int64 start = tg_json_int(&starts[i], "categories_segments", end, nmembers);
		int left = node->yes;

		end = start + tg_json_int(&sizes[i], "categories_sizes", 0, nmembers - start);
		if (node->feature == TG_TREE_LEAF || node->test == TG_TREE_MEMBER)
			continue;
		node->feature = tg_booster_column(reader->booster, node->feature, TG_VIEW_FLOOR);
		node->test = TG_TREE_MEMBER;
		node->members = members + start;
		node->nmembers = (int) (end - start);
		node->missing_yes = !node->missing_yes;
		node->yes = node->no;
		node->no = left;
	}
}

/* Since 3.2 a leaf's right child is its row in leaf_weights. Before, every node had a row. */
static void
read_vector_leaves(const TgJson *tree, TgTreeNode *nodes, int nnodes, int ntargets, float scale)
{
	bool separate = tg_json_find(tree, "leaf_weights") != NULL;
	const char *key = separate ? "leaf_weights" : "base_weights";
	const TgJson *weights = read_array(tree, key, (int64) ntargets * (separate ? 1 : nnodes));
	const TgJson *rows = read_array(tree, "right_children", nnodes);
	int count = length_of(tree, key);
	double *values = tg_memory_allocate(sizeof(double) * count);

	for (int i = 0; i < count; i++)
		values[i] = tg_json_float(&weights[i], key) * scale;
	for (int i = 0; i < nnodes; i++)
		if (nodes[i].feature == TG_TREE_LEAF)
			nodes[i].values =
				values + (int64) ntargets * (separate ? tg_json_int(&rows[i], "right_children", 0,
																	count / ntargets - 1)
													  : i);
}

static void
read_tree(const Reader *reader, const TgJson *tree, int target, float scale)
{
	TgBooster *booster = reader->booster;
	int nnodes = length_of(tree, "left_children");
	const TgJson *left = read_array(tree, "left_children", 1);
	const TgJson *right = read_array(tree, "right_children", nnodes);
	const TgJson *features = read_array(tree, "split_indices", nnodes);
	const TgJson *conditions = read_array(tree, "split_conditions", nnodes);
	const TgJson *default_left = read_array(tree, "default_left", nnodes);
	const TgJson *covers = read_optional_array(tree, "sum_hessian", nnodes);
	const TgJson *gains = read_optional_array(tree, "loss_changes", nnodes);
	int leaf_size = read_count(tg_json_find(tree, "tree_param"), "size_leaf_vector", 1, INT_MAX);
	TgTreeNode *nodes =
		palloc_extended(sizeof(TgTreeNode) * nnodes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (int i = 0; i < nnodes; i++)
	{
		TgTreeNode *node = &nodes[i];

		CHECK_FOR_INTERRUPTS();
		node->cover = covers ? tg_json_float(&covers[i], "sum_hessian") : 0;
		node->yes = (int) tg_json_int(&left[i], "left_children", -1, nnodes - 1);
		if (node->yes < 0)
		{
			node->feature = TG_TREE_LEAF;
			if (leaf_size <= 1)
				node->value = tg_json_float(&conditions[i], "split_conditions") * scale;
			continue;
		}
		node->no = (int) tg_json_int(&right[i], "right_children", 0, nnodes - 1);
		node->feature = (int) tg_json_int(&features[i], "split_indices", 0, booster->nfeatures - 1);
		node->test = TG_TREE_LT;
		node->missing_yes = tg_json_int(&default_left[i], "default_left", 0, 1);
		node->gain = gains ? tg_json_float(&gains[i], "loss_changes") : 0;

		/* A split on categories may have NaN here, which some JSON writers turn into null. */
		node->threshold = conditions[i].kind == TG_JSON_NULL
							  ? NAN
							  : tg_json_float(&conditions[i], "split_conditions");
	}
	read_sets(reader, tree, nodes, nnodes);
	if (leaf_size > 1)
	{
		if (leaf_size != booster->ntargets)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("XGBoost model is damaged"),
				errdetail("Expected leaves of %d values, found %d.", booster->ntargets, leaf_size));
		read_vector_leaves(tree, nodes, nnodes, leaf_size, scale);
	}
	tg_forest_add_tree(booster->forest, nodes, nnodes, leaf_size > 1 ? TG_ALL_TARGETS : target);
	pfree(nodes);
}

/* After early stopping, the scikit-learn wrappers use the trees up to the best round. */
static int
count_used_trees(const Reader *reader, const TgJson *model, int ntrees)
{
	const TgJson *attributes = tg_json_find(reader->learner, "attributes");
	int64 nrounds = (int64) read_count(attributes, "best_iteration", INT_MAX, INT_MAX) + 1;
	int nstarts = length_of(model, "iteration_indptr");
	int nparallel = read_count(tg_json_find(model, "gbtree_model_param"), "num_parallel_tree", 1,
							   TG_TREES_LIMIT);

	if (nstarts == 0)
		return (int) Min(ntrees, (double) nrounds * Max(nparallel, 1) * reader->booster->ntargets);
	if (nrounds >= nstarts)
		return ntrees;
	return (int) tg_json_int(&read_array(model, "iteration_indptr", nstarts)[nrounds],
							 "iteration_indptr", 0, ntrees);
}

/* dart's weights lie beside a nested gbtree in older files, and in the model in newer ones. */
static TgValue *
emit_trees(const Reader *reader, const TgJson *settings, bool nested)
{
	TgBooster *booster = reader->booster;
	const TgJson *model =
		tg_json_get(nested ? tg_json_get(settings, "gbtree", TG_JSON_OBJECT) : settings, "model",
					TG_JSON_OBJECT);
	const TgJson *trees = tg_json_get(model, "trees", TG_JSON_ARRAY);
	const TgJson *targets = read_array(model, "tree_info", trees->count);
	const TgJson *scales =
		read_optional_array(nested ? settings : model, "weight_drop", trees->count);
	int nused = count_used_trees(reader, model, trees->count);

	read_categories(reader, model);
	for (int i = 0; i < nused; i++)
		read_tree(reader, &trees->items[i],
				  (int) tg_json_int(&targets[i], "tree_info", 0, booster->ntargets - 1),
				  scales ? tg_json_float(&scales[i], "weight_drop") : 1);
	return tg_booster_emit_trees(booster, tg_booster_emit_features(booster));
}

/* The weights are a row for each feature, and then the biases. What is missing adds nothing. */
static TgValue *
emit_linear(const Reader *reader, const TgJson *settings, double *base)
{
	TgBooster *booster = reader->booster;
	TgBuilder *builder = booster->import->builder;
	int64 count = (int64) booster->nfeatures * booster->ntargets;
	const TgJson *listed = read_array(tg_json_get(settings, "model", TG_JSON_OBJECT), "weights",
									  count + booster->ntargets);
	double *weights = tg_memory_allocate(sizeof(double) * count);
	TgValue *x = tg_booster_emit_features(booster);

	for (int64 i = 0; i < count; i++)
		weights[i] = tg_json_float(&listed[i], "weights");

	/* This booster starts every target from the first one's base score. */
	for (int i = booster->ntargets - 1; i >= 0; i--)
		base[i] = base[0] + tg_json_float(&listed[count + i], "weights");
	x = tg_emit(builder, "Where", tg_emit(builder, "IsNaN", x),
				tg_builder_scalar(builder, TG_FLOAT32, 0), x);
	return tg_emit(builder, "MatMul", x,
				   tg_booster_constant(booster, weights,
									   TG_TYPE(TG_FLOAT32, booster->nfeatures, booster->ntargets)));
}

static TgValue *
emit_margins(const Reader *reader, double *base)
{
	TgBooster *booster = reader->booster;
	const TgJson *settings = tg_json_get(reader->learner, "gradient_booster", TG_JSON_OBJECT);
	const char *name = tg_json_cstring(tg_json_find(settings, "name"), "name");
	TgValue *sums;

	if (strcmp(name, "gbtree") == 0 || strcmp(name, "dart") == 0)
		sums = emit_trees(reader, settings, tg_json_find(settings, "gbtree") != NULL);
	else if (strcmp(name, "gblinear") == 0)
		sums = emit_linear(reader, settings, base);
	else
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("XGBoost booster \"%s\" is not supported", tg_name_text(name)));
	return tg_emit(booster->import->builder, "Add", sums,
				   tg_booster_constant(booster, base, TG_TYPE(TG_FLOAT32, booster->ntargets)));
}

/* In UBJSON the length of the first key follows the brace. */
static bool
is_ubjson(const TgFile *file)
{
	return file->size > 1 && file->bytes[0] == '{' && file->bytes[1] != '\0' &&
		   strchr("iUIlL", file->bytes[1]) != NULL;
}

static bool
recognise_xgboost(const TgFile *file)
{
	static const char key[] = "learner";
	size_t at = tg_bom_length(file->bytes, file->size);

	while (at < file->size && isspace((unsigned char) file->bytes[at]))
		at++;
	if (at == file->size || file->bytes[at] != '{')
		return false;

	/* The only keys that may come before it, "version" and "Model", take little room. */
	for (size_t end = Min(file->size, at + 256); at + strlen(key) <= end; at++)
		if (memcmp(file->bytes + at, key, strlen(key)) == 0)
			return true;
	return false;
}

static void
read_xgboost(TgImport *import)
{
	const TgFile *file = import->file;
	const TgJson *root =
		(is_ubjson(file) ? tg_ubjson_parse : tg_json_parse)(file->bytes, file->size);
	Reader reader = {.learner = tg_json_find(root, "learner")};
	const TgJson *version;
	const TgJson *parameters;
	int nfeatures;
	int ntargets;
	Objective objective;

	if (tg_json_find(reader.learner, "learner_train_param") != NULL ||
		tg_json_find(root, "Config") != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("file holds XGBoost's configuration, not a saved model"),
				errhint("Save the model with model.save_model('model.json')."));
	parameters = tg_json_get(tg_json_get(root, "learner", TG_JSON_OBJECT), "learner_model_param",
							 TG_JSON_OBJECT);
	version = read_array(root, "version", 2);
	reader.version = VERSION((int) tg_json_int(&version[0], "version", 0, 999),
							 (int) tg_json_int(&version[1], "version", 0, 999));
	nfeatures = read_count(parameters, "num_feature", 0, TG_BOOSTER_MAX_FEATURES);
	ntargets = Max(read_count(parameters, "num_class", 0, TG_BOOSTER_MAX_TARGETS),
				   read_count(parameters, "num_target", 1, TG_BOOSTER_MAX_TARGETS));
	reader.booster = tg_booster_create(import, TG_FLOAT32, nfeatures, ntargets, ntargets);
	objective = read_objective(&reader);
	check_missing_value(tg_json_find(reader.learner, "attributes"));
	read_feature_names(&reader);
	tg_booster_emit_outputs(
		reader.booster,
		emit_margins(&reader, read_base_margins(&reader, parameters, objective.link)),
		objective.link, objective.classifier);
}

const TgImporter tg_xgboost_importer = {"xgboost", recognise_xgboost, read_xgboost};
