/*
 * trial.c
 *	  Finding out whether a graph can run, and what shapes its outputs have.
 *
 * Ops see only concrete shapes, so lengths stand in for the inputs' unknown ones until a choice
 * compiles. An output's axis is unknown if it changes with them.
 *
 * Each attempt has a memory context of its own. Its errors are caught without a subtransaction,
 * which a parallel plan could not start: building, compiling and running hold nothing but memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "model/meta.h"
#include "model/trial.h"
#include "ops/builder.h"
#include "session/session.h"

/* What stands in for the unknown lengths of the inputs' first axes, and of their other axes. */
typedef struct Lengths
{
	int64 first;
	int64 other;
} Lengths;

typedef struct Trial
{
	const TgGraph *graph;
	const List *wanted; /* its outputs, or all its values */
	Lengths lengths;
	double fill;		 /* every element of the inputs in a run */
	TgType *outputs;	 /* of those wanted; TG_UNTYPED where the data decides */
	bool data_dependent; /* the data decides some value's shape */
} Trial;

typedef void (*TrialFn)(Trial *trial);

#define MAX_GUESSES 32
#define MAX_GUESSED_LENGTH 65536

/* NULL if it went well. A cancel, a lack of memory or a fault of our own is raised. */
static ErrorData *
attempt(TrialFn step, Trial *trial)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph trial", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		step(trial);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		switch (ERRCODE_TO_CATEGORY(geterrcode()))
		{
			case ERRCODE_DATA_EXCEPTION:
			case ERRCODE_FEATURE_NOT_SUPPORTED:
			case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
			case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
				break;
			default:
				PG_RE_THROW();
		}
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return error;
}

static TgType
input_type(const TgValue *input, Lengths lengths)
{
	TgType type = input->declared->type;

	for (int axis = 0; axis < type.rank; axis++)
		if (type.dims[axis] == TG_UNKNOWN_DIM)
			type.dims[axis] = axis == 0 ? lengths.first : lengths.other;
	return type;
}

static void
check_nodes(Trial *trial)
{
	tg_builder_from(trial->graph, 0);
}

static void
infer_outputs(Trial *trial)
{
	const TgGraph *graph = trial->graph;
	TgBuilder *builder = tg_builder_create();
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(graph->values));
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgValue *input = lfirst(cell);
		TgDeclared concrete = {.type = input_type(input, trial->lengths)};

		map[input->id] = tg_builder_input(builder, input->name, &concrete);
	}
	tg_builder_replay(builder, graph, trial->wanted, map, true);
	foreach(cell, trial->wanted)
		trial->outputs[foreach_current_index(cell)] =
			map[((TgValue *) lfirst(cell))->id]->known.type;
	trial->data_dependent = false;
	foreach(cell, builder->graph->values)
		trial->data_dependent |= !tg_value_is_typed(lfirst(cell));
}

static TgType *
input_types(const Trial *trial)
{
	TgType *types = palloc(sizeof(TgType) * list_length(trial->graph->inputs));
	ListCell *cell;

	foreach(cell, trial->graph->inputs)
		types[foreach_current_index(cell)] = input_type(lfirst(cell), trial->lengths);
	return types;
}

static TgPlan *
plan_for(const Trial *trial)
{
	const TgGraph *graph = trial->graph;
	TgRequest request = {TG_PURPOSE_ROWS, graph->inputs, input_types(trial), graph->outputs};

	return tg_session_plan(tg_session_create(graph, NULL), &request);
}

static void
compile(Trial *trial)
{
	infer_outputs(trial);
	plan_for(trial);
}

static void
run(Trial *trial)
{
	const TgGraph *graph = trial->graph;
	TgRunner *runner = tg_runner_create(plan_for(trial), 1);
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		TgTensor *feed = tg_tensor_create(input_type(lfirst(cell), trial->lengths));
		int64 count = trial->fill != 0 ? tg_type_count(&feed->type) : 0;

		for (int64 i = 0; i < count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			if (feed->type.dtype == TG_STRING)
				((TgString *) feed->data)[i] = tg_string("1");
			else
				tg_tensor_set_double(feed, i, trial->fill);
		}
		tg_runner_borrow(runner, foreach_current_index(cell), feed->data);
	}
	tg_runner_run(runner, 1, NULL);
	for (int i = 0; i < list_length(graph->outputs); i++)
		trial->outputs[i] = tg_runner_output(runner, i, 0).type;
}

static Trial
trial_create(const TgGraph *graph, const List *wanted, Lengths lengths)
{
	return (Trial){graph, wanted, lengths,
				   .outputs = palloc0(sizeof(TgType) * list_length(wanted))};
}

/* Whether the input's first axis, or any other, has an unknown length. */
static bool
is_open(const TgValue *input, bool first)
{
	const TgType *type = &input->declared->type;

	for (int axis = first ? 0 : 1; axis < (first ? Min(type->rank, 1) : type->rank); axis++)
		if (type->dims[axis] == TG_UNKNOWN_DIM)
			return true;
	return false;
}

static bool
any_is_open(const TgGraph *graph, bool first)
{
	ListCell *cell;

	foreach(cell, graph->inputs)
		if (is_open(lfirst(cell), first))
			return true;
	return false;
}

/* Whether every input has an element type and a rank to try. */
static bool
inputs_are_declared(const TgGraph *graph)
{
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgType *type = &((TgValue *) lfirst(cell))->declared->type;

		if (type->dtype == TG_UNTYPED || type->rank == TG_UNKNOWN_RANK)
			return false;
	}
	return true;
}

static List *
add_guess(List *guesses, double length)
{
	if (length < 2 || length > MAX_GUESSED_LENGTH || list_length(guesses) == MAX_GUESSES)
		return guesses;
	return list_append_unique_int(guesses, (int) length);
}

/* Some that suit most kernels and strides, and then those that the graph's constants speak of. */
static List *
guess_lengths(const TgGraph *graph)
{
	List *guesses = list_make5_int(2, 3, 12, 32, 224);
	ListCell *cell;

	foreach(cell, graph->values)
	{
		const TgTensor *constant = &((TgValue *) lfirst(cell))->known;
		double product = 1;

		if (!tg_value_is_constant(lfirst(cell)))
			continue;
		for (int axis = 0; axis < constant->type.rank; axis++)
			guesses = add_guess(guesses, constant->type.dims[axis]);
		if (!tg_dtype_is_integer(constant->type.dtype) ||
			tg_type_count(&constant->type) > TG_MAX_RANK)
			continue;
		for (int i = 0; i < tg_type_count(&constant->type); i++)
		{
			guesses = add_guess(guesses, tg_tensor_get_double(constant, i));
			product *= Max(tg_tensor_get_double(constant, i), 1);
		}
		guesses = add_guess(guesses, product);
	}
	return guesses;
}

/*
 * Looks for lengths that the step accepts. If there are none, *fault is the graph's error where no
 * guess could have helped: only a batch is unknown, or every guess fails alike.
 */
static bool
find_lengths(Trial *trial, TrialFn step, ErrorData **fault)
{
	const TgGraph *graph = trial->graph;
	int features = list_length(graph->inputs) == 1 ? list_length(tg_meta_read(graph)->features) : 0;
	bool other_open = any_is_open(graph, false);
	bool alike = true;
	List *guesses;
	ListCell *guess;

	*fault = NULL;
	if (!inputs_are_declared(graph))
		return false;
	trial->lengths = (Lengths){1, Max(features, 1)};
	if ((*fault = attempt(step, trial)) == NULL)
		return true;

	/* The first axis is grown last, as it is most often a batch. */
	guesses = guess_lengths(graph);
	for (int grow_first = !other_open; grow_first <= (int) any_is_open(graph, true); grow_first++)
		foreach(guess, guesses)
		{
			ErrorData *error;

			trial->lengths = (Lengths){grow_first ? lfirst_int(guess) : 1, lfirst_int(guess)};
			if ((error = attempt(step, trial)) == NULL)
				return true;
			alike &= strcmp(error->message, (*fault)->message) == 0;
		}
	if (other_open && !alike)
		*fault = NULL;
	return false;
}

/* The name that the inputs give to their first axes, or to their others, if they agree on one. */
static const char *
axis_name(const TgGraph *graph, bool first)
{
	const char *name = NULL;
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgDeclared *declared = ((TgValue *) lfirst(cell))->declared;

		for (int axis = 0; axis < declared->type.rank; axis++)
		{
			const char *next = declared->dim_names[axis];

			if ((axis == 0) != first || declared->type.dims[axis] != TG_UNKNOWN_DIM)
				continue;
			if (next == NULL || (name != NULL && strcmp(name, next) != 0))
				return NULL;
			name = next;
		}
	}
	return name;
}

/* Marks the axes of the outputs that change with the inputs' first axes, or with their others. */
static void
open_axes(const Trial *base, bool first, TgDeclared *outputs)
{
	int64 before = first ? base->lengths.first : base->lengths.other;
	const char *name = axis_name(base->graph, first);
	Trial varied = trial_create(base->graph, base->wanted, base->lengths);
	int64 *after = first ? &varied.lengths.first : &varied.lengths.other;

	/* A long step shows through strides and rounding; a short one keeps within a table's size. */
	*after = 2 * before + 96;
	if (attempt(infer_outputs, &varied) != NULL)
	{
		*after = 2 * before;
		if (attempt(infer_outputs, &varied) != NULL)
			return;
	}
	for (int i = 0; i < list_length(base->wanted); i++)
	{
		const TgType *a = &base->outputs[i];
		const TgType *b = &varied.outputs[i];

		/* A Squeeze without axes drops a batch of 1; the shape of one row is the one to keep. */
		if (a->dtype == TG_UNTYPED || a->rank != b->rank)
			continue;
		for (int axis = 0; axis < a->rank; axis++)
		{
			if (a->dims[axis] == b->dims[axis])
				continue;
			outputs[i].type.dims[axis] = TG_UNKNOWN_DIM;
			outputs[i].dim_names[axis] =
				a->dims[axis] == before && b->dims[axis] == *after ? name : NULL;
		}
	}
}

static TgDeclared *
declare(const Trial *trial)
{
	TgDeclared *declared = palloc0(sizeof(TgDeclared) * list_length(trial->wanted));

	for (int i = 0; i < list_length(trial->wanted); i++)
		declared[i].type = trial->outputs[i];
	if (any_is_open(trial->graph, true))
		open_axes(trial, true, declared);
	if (any_is_open(trial->graph, false))
		open_axes(trial, false, declared);
	return declared;
}

/* Made-up data may keep a sound Loop going for ever. */
static bool
has_loop(const TgGraph *graph)
{
	ListCell *cell;
	ListCell *attr;

	check_stack_depth();
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		if (strcmp(node->op_type, "Loop") == 0)
			return true;
		foreach(attr, node->attrs)
			if (((TgAttr *) lfirst(attr))->kind == TG_ATTR_GRAPH &&
				has_loop(((TgAttr *) lfirst(attr))->graph))
				return true;
	}
	return false;
}

/*
 * Nodes after one whose shape depends on the data are judged only in a run. Made-up data can be
 * wrong for a sound graph, so only an error that no data could cure is the graph's.
 */
static bool
run_on_made_up_data(Trial *trial)
{
	ErrorData *error = NULL;

	for (int fill = 1; fill >= 0; fill--)
	{
		ErrorData *earlier = error;

		trial->fill = fill;
		error = attempt(run, trial);
		if (error == NULL)
			return true;
		if (earlier != NULL && earlier->sqlerrcode == error->sqlerrcode &&
			(error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED ||
			 error->sqlerrcode == ERRCODE_DATATYPE_MISMATCH))
			ReThrowError(earlier);
	}
	return false;
}

/* What the file declared, as far as the type that a run gave bears it out. */
static TgDeclared
confirm_declared(const TgDeclared *declared, const TgType *found)
{
	TgDeclared result = {.type = *found};
	bool same_rank = declared != NULL && declared->type.rank == found->rank;

	for (int axis = 0; axis < found->rank; axis++)
	{
		if (same_rank && declared->type.dims[axis] == found->dims[axis])
			continue;
		result.type.dims[axis] = TG_UNKNOWN_DIM;
		result.dim_names[axis] = same_rank ? declared->dim_names[axis] : NULL;
	}
	return result;
}

static void
declare_outputs(TgGraph *graph, const Trial *trial)
{
	TgDeclared *declared = declare(trial);
	Trial ran = trial_create(graph, graph->outputs, trial->lengths);
	bool has_run = trial->data_dependent && !has_loop(graph) && run_on_made_up_data(&ran);
	ListCell *cell;

	foreach(cell, graph->outputs)
	{
		TgValue *output = lfirst(cell);
		int i = foreach_current_index(cell);

		if (declared[i].type.dtype == TG_UNTYPED && has_run)
			declared[i] = confirm_declared(output->declared, &ran.outputs[i]);
		if (declared[i].type.dtype != TG_UNTYPED &&
			(output->producer != NULL || tg_value_is_constant(output)))
			output->declared = &declared[i];
	}
}

void
tg_trial_compile(TgGraph *graph)
{
	Trial trial = trial_create(graph, graph->outputs, (Lengths){0});
	ErrorData *fault = attempt(check_nodes, &trial);

	if (fault == NULL && find_lengths(&trial, compile, &fault))
		declare_outputs(graph, &trial);
	else if (fault != NULL)
		ReThrowError(fault);
}

TgDeclared *
tg_trial_value_types(const TgGraph *graph)
{
	Trial trial = trial_create(graph, graph->values, (Lengths){0});
	ErrorData *fault;

	if (find_lengths(&trial, infer_outputs, &fault))
		return declare(&trial);
	return palloc0(sizeof(TgDeclared) * list_length(graph->values));
}

TgType *
tg_trial_input_types(const TgGraph *graph)
{
	Trial trial = trial_create(graph, graph->outputs, (Lengths){0});
	ErrorData *fault;

	if (find_lengths(&trial, infer_outputs, &fault))
		return input_types(&trial);
	if (fault != NULL)
		ReThrowError(fault);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the model has no plan until it is given inputs"),
			errdetail("It does not say what shapes they have."));
}

/* A dump must restore before a plug-in is loaded, and whatever tgraph.work_mem is. */
void
tg_trial_check_nodes(const TgGraph *graph)
{
	Trial trial = {graph};
	ErrorData *error = attempt(check_nodes, &trial);

	if (error != NULL && error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED &&
		error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED)
		ReThrowError(error);
}
