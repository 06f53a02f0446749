/*
 * train.c
 *	  The steps around an algorithm: ordering and splitting the rows, learning the encoding, and
 *	  giving the model its outputs, metadata and history.
 *
 * It all happens in one memory context, which is deleted as soon as the model has been copied out.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "utils/datum.h"
#include "utils/memutils.h"

#include "model/model.h"
#include "ops/ml/forest.h"
#include "session/session.h"
#include "train/encoding.h"
#include "train/goal.h"
#include "train/train.h"

/* The first is the default. */
static const TgAlgorithm *const algorithms[] = {
	&tg_boosted_trees, &tg_random_forest, &tg_linear, &tg_logistic, &tg_mlp, &tg_kmeans, &tg_pca,
};

static const char *const common_options[] = {"algorithm", "features", "exclude",
											 "weight",	  "seed",	  NULL};
static const char *const supervised_options[] = {"task", "positive", "validation",
												 "validation_column", NULL};

#define MAX_OPTIONS 32

/* The most examples that a finished model is measured on, in each part. */
#define MAX_MEASURED 100000

static const TgAlgorithm *
choose_algorithm(const Jsonb *options)
{
	const char *names[lengthof(algorithms) + 1] = {NULL};

	for (size_t i = 0; i < lengthof(algorithms); i++)
		names[i] = algorithms[i]->name;
	return algorithms[tg_option_choice(options, "algorithm", names)];
}

static const char **
append_keys(const char **end, const char *const *keys)
{
	while (*keys != NULL)
		*end++ = *keys++;
	return end;
}

static double
validation_fraction(const Jsonb *options)
{
	return tg_option_double(options, "validation", 0, 0, 0.99);
}

void
tg_train_check_options(const Jsonb *options)
{
	const TgAlgorithm *algorithm = choose_algorithm(options);
	const char *keys[MAX_OPTIONS] = {NULL};
	const char **end = append_keys(keys, common_options);
	bool by_column;

	if (algorithm->tasks & TG_SUPERVISED)
		end = append_keys(end, supervised_options);
	append_keys(end, algorithm->options);
	tg_options_check(options, keys);

	by_column = tg_option_given(options, "validation_column");
	if (by_column && validation_fraction(options) > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"validation\" and \"validation_column\" cannot be used together"));
	if (!by_column && validation_fraction(options) == 0 && tg_option_given(options, "patience"))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"patience\" needs rows to validate on"),
				errhint("Add the option \"validation\" or \"validation_column\"."));
}

void
tg_train_prepare(TgDataset *dataset)
{
	const TgAlgorithm *algorithm = choose_algorithm(dataset->options);

	tg_goal_check(dataset->layout.with_role[TG_ROLE_TARGET], algorithm, dataset->options);
	if (algorithm->from_moments && validation_fraction(dataset->options) == 0)
		tg_dataset_try_summary(dataset);
}

static bool
is_marked(const void *row, void *field)
{
	double mark = tg_cell_number(row, field);

	return mark != 0 && !isnan(mark);
}

static uint64
class_of(const void *row, void *field)
{
	return tg_cell_key(row, field);
}

static void
split_rows(TgTraining *training, TgDataset *dataset)
{
	const TgDataField *mark = dataset->layout.with_role[TG_ROLE_VALIDATION];
	double fraction = validation_fraction(dataset->options);
	TgRows *validation;

	if (mark != NULL)
		validation = tg_rows_extract(dataset->rows, is_marked, unconstify(TgDataField *, mark));
	else if (fraction > 0)
		validation = tg_rows_split(dataset->rows, fraction,
								   training->task == TG_TASK_CLASSIFICATION ? class_of : NULL,
								   unconstify(TgDataField *, training->goal->field));
	else
		validation = tg_rows_create(dataset->layout.width);

	if (mark != NULL && tg_rows_count(dataset->rows) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("no row is left to train on"),
				errdetail("Column \"%s\" marks every row for validation.", NameStr(mark->name)));

	training->parts[TG_PART_TRAINING] = dataset->rows;
	training->parts[TG_PART_VALIDATION] = validation;
	for (int part = 0; part < TG_NPARTS; part++)
	{
		training->counts[part] = tg_rows_count(training->parts[part]);
		training->buffers = lappend(training->buffers, training->parts[part]);
	}
	if (training->counts[TG_PART_VALIDATION] > 0)
		training->patience = tg_option_int(dataset->options, "patience", 0, 1, PG_INT32_MAX);
}

/* For rows that are all of one class: a tree of one leaf, which is the probability. */
static TgValue *
train_constant(TgTraining *training)
{
	const TgGoal *goal = training->goal;
	TgForest *forest = tg_forest_create(training->features->known.type.dtype, training->width, 1);
	TgTreeNode leaf = {.feature = TG_TREE_LEAF,
					   .cover = training->counts[TG_PART_TRAINING],
					   .value = list_length(goal->classes) == 1 || goal->only_index == 1};

	tg_forest_add_tree(forest, &leaf, 1, 0);
	return tg_forest_emit(training->builder, forest, training->features);
}

static void
score_example(const TgTraining *training, const TgTensor *predictions, double target, double weight,
			  TgScore *score)
{
	double predicted = tg_tensor_get_double(predictions, 0);
	double likelihood;
	int likeliest = 0;

	score->weight += weight;
	if (training->task == TG_TASK_REGRESSION)
	{
		double error = (predicted - training->target_mean) / training->target_scale - target;

		score->loss += weight * error * error;
		return;
	}

	if (list_length(training->goal->classes) == 2)
	{
		likelihood = target == 1 ? predicted : 1 - predicted;
		likeliest = predicted > 0.5;
	}
	else
	{
		likelihood = tg_tensor_get_double(predictions, (int) target);
		for (int k = 1; k < training->noutputs; k++)
			if (tg_tensor_get_double(predictions, k) > tg_tensor_get_double(predictions, likeliest))
				likeliest = k;
	}
	score->loss -= weight * log(Max(likelihood, DBL_EPSILON));
	score->correct += likeliest == target ? weight : 0;
}

/* Runs the finished graph, from the features on, for an algorithm that has no steps to record. */
static void
measure_model(TgTraining *training, TgValue *prediction)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph measuring", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	TgType type = TG_TYPE(training->features->known.type.dtype, 1, training->width);
	TgRequest request = {TG_PURPOSE_ROWS, list_make1(training->features), &type,
						 list_make1(prediction)};
	TgPlan *plan = tg_session_plan(tg_session_create(training->builder->graph, NULL), &request);
	TgRunner *runner = tg_runner_create(plan, Min(training->counts[TG_PART_TRAINING], 512));
	TgTensor input = {type, tg_runner_input(runner, 0)};
	TgScore scores[TG_NPARTS] = {0};

	for (int part = 0; part < TG_NPARTS; part++)
		for (TgExamples block = tg_examples_begin(training, part, MAX_MEASURED);
			 tg_examples_next(&block);)
			for (int first = 0; first < block.count; first += tg_runner_capacity(runner))
			{
				int count = Min(block.count - first, tg_runner_capacity(runner));
				const double *features = block.features + (int64) first * training->width;

				for (int64 i = 0; i < (int64) count * training->width; i++)
					tg_tensor_set_double(&input, i, features[i]);
				tg_runner_run(runner, count, NULL);
				for (int row = 0; row < count; row++)
				{
					TgTensor predicted = tg_runner_output(runner, 0, row);

					score_example(training, &predicted, block.targets[first + row],
								  block.weights[first + row], &scores[part]);
				}
			}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	tg_training_record(training, 1, scores);
}

/* Returns the output's name, which is made to differ from those of the columns. */
static const char *
add_output(TgBuilder *builder, TgValue *value, const char *name)
{
	while (tg_graph_find(builder->graph, name) != NULL)
		name = psprintf("%s_", name);
	tg_builder_output(builder, value, name);
	return name;
}

static TgValue *
emit_choice(TgBuilder *builder, const char *op_type, TgValue *scores)
{
	return tg_emit_with(builder, op_type,
						list_make2(tg_attr_int("axis", 1), tg_attr_int("keepdims", 0)), scores);
}

static void
add_class_outputs(TgBuilder *builder, const TgGoal *goal, TgValue *probabilities, TgMeta *meta)
{
	TgTensor *labels = tg_tensor_create(TG_TYPE(TG_STRING, list_length(goal->classes)));

	if (list_length(goal->classes) == 2)
	{
		TgValue *one = tg_builder_scalar(builder, probabilities->known.type.dtype, 1);
		TgValue *both[2] = {tg_emit(builder, "Sub", one, probabilities), probabilities};

		probabilities = tg_emit_with(builder, "Concat", list_make1(tg_attr_int("axis", 1)),
									 both[goal->reversed], both[!goal->reversed]);
	}
	for (int i = 0; i < list_length(goal->classes); i++)
		((TgString *) labels->data)[i] = tg_string(list_nth(goal->classes, i));

	meta->classes = goal->classes;
	meta->positive = goal->positive;
	meta->label_output = add_output(builder,
									tg_emit(builder, "Gather", tg_builder_constant(builder, labels),
											emit_choice(builder, "ArgMax", probabilities)),
									"label");
	meta->main_output = meta->proba_output = add_output(builder, probabilities, "probabilities");
}

static void
add_outputs(TgTraining *training, const char *source, TgValue *prediction)
{
	TgBuilder *builder = training->builder;
	TgMeta meta = {.task = training->task, .source = source};

	if (training->task == TG_TASK_CLASSIFICATION)
		add_class_outputs(builder, training->goal, prediction, &meta);
	else if (training->task == TG_TASK_CLUSTERING)
	{
		for (int i = 0; i < prediction->known.type.dims[1]; i++)
			meta.classes = lappend(meta.classes, psprintf("%d", i));
		meta.label_output =
			add_output(builder, emit_choice(builder, "ArgMin", prediction), "label");
		meta.main_output = add_output(builder, prediction, "distances");
	}
	else
		meta.main_output = add_output(builder, prediction, "prediction");

	/* Several inputs name their features by themselves, and an array's elements have no names. */
	if (list_length(builder->graph->inputs) == 1 && !training->encoding->layout->has_containers)
		meta.features = list_make1(pstrdup(((TgValue *) linitial(builder->graph->inputs))->name));
	tg_meta_write(builder->graph, &meta);
	if (training->encoding->layout->has_containers)
		tg_graph_set_property(builder->graph, TG_PROPERTY_FLATTENS, "1");
}

static TgGraph *
train_graph(TgDataset *dataset)
{
	const TgAlgorithm *algorithm = choose_algorithm(dataset->options);
	TgTraining training = {.options = dataset->options, .summary = dataset->summary};
	bool constant;
	TgValue *prediction;
	ListCell *cell;

	training.seed = tg_option_int(dataset->options, "seed", 0, PG_INT64_MIN, PG_INT64_MAX);
	training.goal = tg_goal_learn(dataset, algorithm);
	training.task = training.goal->task;
	training.noutputs =
		list_length(training.goal->classes) > 2 ? list_length(training.goal->classes) : 1;
	constant = training.goal->only_index >= 0;

	tg_rows_order(dataset->rows, training.seed);
	split_rows(&training, dataset);
	tg_goal_measure(&training);
	training.encoding = tg_encoding_learn(dataset, constant ? TG_FORM_NATIVE : algorithm->form);
	tg_rows_free(dataset->spellings.log);
	training.width = training.encoding->width;
	training.nnumbers = training.encoding->nnumbers;
	training.ncategories = dataset->layout.cells[TG_CELL_KEY];
	training.ncodes = training.encoding->ncodes;
	training.builder = tg_builder_create();
	training.features = tg_encoding_emit(&training);

	prediction = constant ? train_constant(&training) : algorithm->train(&training);
	if (training.history == NIL && training.goal->field != NULL)
		measure_model(&training, prediction);
	foreach(cell, training.buffers)
		tg_rows_free(lfirst(cell));

	add_outputs(&training, algorithm->name, prediction);
	tg_history_write(training.builder->graph, training.history);
	return training.builder->graph;
}

Datum
tg_train(TgDataset *dataset)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph training", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Datum model = tg_model_seal(train_graph(dataset));

	MemoryContextSwitchTo(caller);
	model = datumCopy(model, false, -1);
	MemoryContextDelete(context);
	return model;
}
