/*
 * goal.c
 *	  Working out the task and the classes from the target column.
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"

#include "train/spread.h"
#include "train/goal.h"

#define CLASSIFICATION TG_TASK_BIT(TG_TASK_CLASSIFICATION)
#define REGRESSION TG_TASK_BIT(TG_TASK_REGRESSION)

typedef struct Class
{
	uint64 key;
	double number; /* 0 for all of a text target */
	const char *label;
} Class;

/* The tasks that the algorithm can do and the options allow. */
static int
possible_tasks(const TgAlgorithm *algorithm, const Jsonb *options)
{
	static const char *const names[] = {"classification", "regression", NULL};
	int choice;
	int task;

	if (!tg_option_given(options, "task"))
		return algorithm->tasks;
	choice = tg_option_choice(options, "task", names);
	task = choice == 0 ? CLASSIFICATION : REGRESSION;
	if (!(algorithm->tasks & task))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("algorithm \"%s\" does not do %s", algorithm->name, names[choice]));
	return task;
}

void
tg_goal_check(const TgDataField *field, const TgAlgorithm *algorithm, const Jsonb *options)
{
	int tasks = possible_tasks(algorithm, options);

	if (field == NULL && (tasks & TG_SUPERVISED))
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("algorithm \"%s\" needs a target", algorithm->name),
			errhint("Name the column to predict, or choose the algorithm \"kmeans\" or \"pca\"."));
	if (field != NULL && !(tasks & TG_SUPERVISED))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("algorithm \"%s\" takes no target", algorithm->name),
			errhint("Pass NULL as the target, and leave columns out with the option \"exclude\"."));
	if (field != NULL && field->cell == TG_CELL_KEY && !(tasks & CLASSIFICATION))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("a regression needs numbers, but target \"%s\" holds text",
				   NameStr(field->name)),
			errhint(
				"Cast it to a number, or classify it, for example with the algorithm \"logistic\"."));
}

static bool
is_zero_or_one(TgKeyMap *seen)
{
	uint32 present = (tg_key_map_lookup(seen, tg_key_of_number(0)) != NULL) +
					 (tg_key_map_lookup(seen, tg_key_of_number(1)) != NULL);

	return present == seen->members;
}

/* The distinct targets, or NULL if there are more than limit. */
static TgKeyMap *
distinct_targets(const TgDataset *dataset, const TgDataField *field, int limit)
{
	TgKeyMap *seen = tg_key_map_create(CurrentMemoryContext, 16, NULL);

	for (TgScan scan = tg_scan_begin(dataset->rows, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
			if (!tg_key_map_count(seen, tg_cell_key(scan.block + i * dataset->layout.width, field),
								  limit))
				return NULL;
	return seen;
}

static Class
class_of_number(const TgDataField *field, uint64 key)
{
	Class class = {key};

	memcpy(&class.number, &key, sizeof(key));
	if (field->reader.element == TG_ELEMENT_BOOL)
		class.label = class.number != 0 ? "true" : "false";
	else if (field->reader.element == TG_ELEMENT_FLOAT4)
		class.label = float_to_shortest_decimal((float) class.number);
	else if (field->reader.element == TG_ELEMENT_FLOAT8 || class.number != rint(class.number))
		class.label = double_to_shortest_decimal(class.number);
	else if (fabs(class.number) < 0x1p53)
		class.label = psprintf("%.0f", class.number);
	else
		ereport(
			ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("target \"%s\" holds a number too large to be a class", NameStr(field->name)),
			errhint("Cast it to text."));
	return class;
}

static int
compare_classes(const void *left, const void *right)
{
	const Class *a = left;
	const Class *b = right;

	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	return strcmp(a->label, b->label);
}

/*
 * Lists the classes that were seen. A group that happens to lack one of two classes still gets
 * both if there is a positive one, so that predict works on every group's model.
 */
static int
list_classes(const TgDataset *dataset, const TgGoal *goal, TgKeyMap *seen, Class *classes)
{
	const TgDataField *field = goal->field;
	tg_key_map_iterator iterator;
	TgKeyEntry *entry;
	int count = 0;

	if (field->cell != TG_CELL_KEY && is_zero_or_one(seen))
	{
		classes[0] = class_of_number(field, tg_key_of_number(0));
		classes[1] = class_of_number(field, tg_key_of_number(1));
		return 2;
	}

	if (field->cell == TG_CELL_KEY)
	{
		if (tg_key_map_lookup(seen, TG_KEY_TOO_LONG) != NULL)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("target \"%s\" holds a label of more than %d bytes",
						   NameStr(field->name), TG_MAX_SPELLING));
		tg_spellings_find(&dataset->spellings, seen);
	}
	tg_key_map_start_iterate(seen, &iterator);
	while ((entry = tg_key_map_iterate(seen, &iterator)) != NULL)
		classes[count++] = field->cell == TG_CELL_KEY
							   ? (Class){entry->key, 0, tg_spelling(seen, entry->key)}
							   : class_of_number(field, entry->key);

	if (count == 1 && goal->positive != NULL)
	{
		const char *other = strcmp(goal->positive, classes[0].label) == 0
								? psprintf("not %s", goal->positive)
								: goal->positive;

		classes[count++] =
			(Class){~classes[0].key, field->cell == TG_CELL_KEY ? 0 : strtod(other, NULL), other};
	}
	qsort(classes, count, sizeof(Class), compare_classes);
	return count;
}

static void
check_positive(const TgGoal *goal, const Class *classes, int count)
{
	if (count > 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"positive\" needs two classes, but target \"%s\" has %d",
					   NameStr(goal->field->name), count));
	if (strcmp(goal->positive, classes[0].label) != 0 &&
		strcmp(goal->positive, classes[count - 1].label) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the positive class \"%s\" is not a class of target \"%s\"",
					   tg_name_text(goal->positive), NameStr(goal->field->name)),
				errdetail("Its classes are \"%s\" and \"%s\".", tg_name_text(classes[0].label),
						  tg_name_text(classes[1].label)));
}

static void
learn_classes(const TgDataset *dataset, TgGoal *goal, TgKeyMap *seen)
{
	const char *positive = tg_option_string(dataset->options, "positive", NULL);
	Class *classes = palloc((seen->members + 1) * sizeof(Class));
	int count;

	if (positive != NULL)
		goal->positive = pg_server_to_any(positive, strlen(positive), PG_UTF8);
	count = list_classes(dataset, goal, seen, classes);
	if (positive != NULL)
	{
		check_positive(goal, classes, count);
		goal->reversed = count == 2 && strcmp(goal->positive, classes[0].label) == 0;
	}

	for (int i = 0; i < count; i++)
	{
		TgKeyEntry *entry = tg_key_map_lookup(seen, classes[i].key);

		goal->classes = lappend(goal->classes, unconstify(char *, classes[i].label));
		if (entry == NULL)
			continue;
		entry->value = goal->reversed ? 1 - i : i;
		if (seen->members == 1)
			goal->only_index = entry->value;
	}
	goal->indexes = seen;
}

TgGoal *
tg_goal_learn(const TgDataset *dataset, const TgAlgorithm *algorithm)
{
	const TgDataField *field = dataset->layout.with_role[TG_ROLE_TARGET];
	int tasks = possible_tasks(algorithm, dataset->options);
	TgGoal *goal = palloc(sizeof(TgGoal));
	TgKeyMap *seen = NULL;

	*goal = (TgGoal){
		.field = field, .weight = dataset->layout.with_role[TG_ROLE_WEIGHT], .only_index = -1};
	if (field == NULL)
	{
		goal->task = (TgTask) pg_rightmost_one_pos32(tasks);
		return goal;
	}

	if (tasks == CLASSIFICATION || field->cell == TG_CELL_KEY ||
		((tasks & CLASSIFICATION) && tg_option_given(dataset->options, "positive")))
	{
		seen = distinct_targets(dataset, field, TG_MAX_CLASSES);
		if (seen == NULL)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("target \"%s\" has more than %d classes", NameStr(field->name),
						   TG_MAX_CLASSES),
					errhint("To predict a quantity, train a regression on a column of numbers."));
	}
	else if (tasks & CLASSIFICATION)
	{
		seen = distinct_targets(dataset, field, 2);
		if (seen != NULL && !is_zero_or_one(seen))
			seen = NULL;
	}

	goal->column = dataset->layout.nfeatures;
	goal->task = seen ? TG_TASK_CLASSIFICATION : TG_TASK_REGRESSION;
	if (seen != NULL)
		learn_classes(dataset, goal, seen);
	else if (tg_option_given(dataset->options, "positive"))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"positive\" does not apply to a regression"));
	return goal;
}

static TgSpread
measure_field(const TgTraining *training, const TgDataField *field)
{
	TgRows *rows = training->parts[TG_PART_TRAINING];
	size_t width = tg_rows_width(rows);
	TgSpread spread = {0};

	if (training->summary != NULL)
		spread = tg_summary_spread(training->summary, training->goal->column);

	for (TgScan scan = tg_scan_begin(rows, 0); tg_scan_next(&scan);)
		tg_scaling_kernels(tg_isa)->measure((const double *) (scan.block + field->offset),
											scan.count, width / sizeof(double), 1, &spread);
	tg_spread_check(&spread, NameStr(field->name));
	return spread;
}

void
tg_goal_measure(TgTraining *training)
{
	const TgGoal *goal = training->goal;
	TgSpread spread;

	training->target_mean = 0;
	training->target_scale = 1;
	training->mean_weight = 1;
	if (goal->task == TG_TASK_REGRESSION)
	{
		spread = measure_field(training, goal->field);
		training->target_mean = tg_spread_mean(&spread);
		if (spread.reach > 0)
			training->target_scale = tg_spread_deviation(&spread);
	}
	if (goal->weight != NULL)
	{
		spread = measure_field(training, goal->weight);
		training->mean_weight = tg_spread_mean(&spread);
	}
}

void
tg_goal_encode(const TgTraining *training, const char *row, double *value, double *weight)
{
	const TgGoal *goal = training->goal;

	if (goal->task == TG_TASK_CLASSIFICATION)
		*value = tg_key_map_lookup(goal->indexes, tg_cell_key(row, goal->field))->value;
	else if (goal->task == TG_TASK_REGRESSION)
		*value =
			(tg_cell_number(row, goal->field) - training->target_mean) / training->target_scale;
	else
		*value = 0;
	*weight = goal->weight ? tg_cell_number(row, goal->weight) / training->mean_weight : 1;
}
