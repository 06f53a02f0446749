/*
 * scorer.c
 *	  Rows in, answers out.
 *
 * A plan is for one shape of each input, so rows wait in lanes, one for each combination of shapes.
 * Most models have a single lane. A row is written straight into its lane's runner.
 *
 * A scorer lives under its model's memory context. Whoever acquires it holds a lease in their own
 * context, which gives the scorer back even if their work ends in an error.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "features/answer.h"
#include "features/packing.h"

#define MAX_LANES 64

/* Where shapes vary, each has only a share of the rows. */
#define SIDE_LANE_ROWS 32

/* A batch ends when its strings take this much. */
#define MAX_STRING_BYTES (1024 * 1024)

/* For a larger answer, working out the header is nothing beside copying the elements. */
#define MAX_LOCATED_BYTES 8192

/* What is kept for the next statement. */
#define MAX_IDLE_SCORERS 4
#define MAX_IDLE_BYTES (2 * 1024 * 1024)

/* Where predict's numbers are in a lane's output, if it is simply every stride bytes. */
typedef struct Numbers
{
	const char *first; /* NULL until known */
	size_t stride;
	bool is_double;
} Numbers;

/* Where predict_tensor's elements are in a lane's output, if every answer has the same header. */
typedef struct Tensors
{
	const char *header; /* NULL until known */
	size_t header_bytes;
	const char *first;
	size_t stride;
	size_t bytes;
} Tensors;

typedef struct Lane
{
	MemoryContext context;
	TgPlan *plan;
	TgRunner *runner;
	TgType *types;
	char **inputs; /* where the next row goes */
	size_t *strides;
	bool *missing; /* after a run: the answer is NULL */
	int rows;
	int capacity;
	uint64 last_used;
	Numbers numbers;
	Tensors tensors;
} Lane;

typedef struct Place
{
	Lane *lane; /* NULL for a void row */
	int row;
} Place;

struct TgScorer
{
	MemoryContext context;
	TgLoadedModel *model;
	TgScorer *next_idle;

	TgColumns columns;
	int answers;
	int max_rows;

	TgBinding *binding;
	int ninputs;
	bool imputes; /* as in the signature */
	bool uniform; /* every row has the same shapes */
	List *fetches;
	int fetch_of[TG_ANSWER_KINDS]; /* -1 if there is no such answer */
	List *string_inputs;
	MemoryContext strings;
	size_t string_bytes;

	int nlanes;
	int busy_lanes;
	Lane *lanes[MAX_LANES];
	uint64 batches;
	int rows;
	bool full;
	Place *places;
};

int tg_batch_size = 1024;

static void
choose_fetches(TgScorer *scorer)
{
	for (int kind = 0; kind < TG_ANSWER_KINDS; kind++)
	{
		TgValue *source = NULL;
		int fetch = 0;

		if (scorer->answers & TG_ANSWER_BIT(kind))
			source = tg_answer_source(scorer->model, kind);
		if (source != NULL)
			scorer->fetches = list_append_unique_ptr(scorer->fetches, source);
		while (source != NULL && list_nth(scorer->fetches, fetch) != source)
			fetch++;
		scorer->fetch_of[kind] = source != NULL ? fetch : -1;
	}
}

static TgScorer *
create_scorer(TgLoadedModel *model, const TgColumns *columns, int answers, int max_rows)
{
	const TgSignature *signature = tg_signature_of(model);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph scorer", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TgScorer *scorer = palloc0(sizeof(TgScorer));

	scorer->context = context;
	scorer->model = model;
	scorer->columns = tg_columns_copy(columns);
	scorer->answers = answers;
	scorer->max_rows = max_rows;
	scorer->binding = tg_binding_create(model, columns);
	scorer->ninputs = signature->ninputs;
	scorer->imputes = signature->imputes;
	scorer->uniform = signature->count >= 0;
	scorer->places = palloc(sizeof(Place) * max_rows);
	choose_fetches(scorer);
	for (int i = 0; i < signature->ninputs; i++)
		if (signature->inputs[i].type.dtype == TG_STRING)
			scorer->string_inputs = lappend_int(scorer->string_inputs, i);

	if (scorer->string_inputs != NIL)
		scorer->strings = AllocSetContextCreate(context, "tgraph strings", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(previous);
	MemoryContextSetParent(context, model->context);
	return scorer;
}

static TgScorer *
take_idle(TgLoadedModel *model, const TgColumns *columns, int answers, int max_rows)
{
	for (TgScorer **link = &model->scorers; *link != NULL; link = &(*link)->next_idle)
	{
		TgScorer *scorer = *link;

		if (scorer->answers == answers && scorer->max_rows == max_rows &&
			tg_columns_equal(&scorer->columns, columns))
		{
			*link = scorer->next_idle;
			return scorer;
		}
	}
	return NULL;
}

static void
keep_idle(TgScorer *scorer)
{
	TgScorer *last = scorer;

	scorer->next_idle = scorer->model->scorers;
	scorer->model->scorers = scorer;
	for (int count = 1; count < MAX_IDLE_SCORERS && last->next_idle != NULL; count++)
		last = last->next_idle;
	if (last->next_idle != NULL)
		MemoryContextDelete(last->next_idle->context);
	last->next_idle = NULL;
}

static void
give_back(void *argument)
{
	TgScorer *scorer = argument;
	TgLoadedModel *model = scorer->model;

	tg_scorer_clear(scorer);
	if (MemoryContextMemAllocated(scorer->context, true) <= MAX_IDLE_BYTES)
		keep_idle(scorer);
	else
		MemoryContextDelete(scorer->context);
	tg_cache_unpin(model);
}

TgScorer *
tg_scorer_acquire(TgLoadedModel *model, const TgColumns *columns, int answers, int max_rows)
{
	MemoryContextCallback *lease = palloc(sizeof(MemoryContextCallback));
	TgScorer *scorer = take_idle(model, columns, answers, max_rows);

	if (scorer == NULL)
		scorer = create_scorer(model, columns, answers, max_rows);
	*lease = (MemoryContextCallback){.func = give_back, .arg = scorer};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, lease);
	tg_cache_pin(model);
	return scorer;
}

TgLoadedModel *
tg_scorer_model(const TgScorer *scorer)
{
	return scorer->model;
}

const List *
tg_scorer_columns(const TgScorer *scorer)
{
	return tg_binding_columns(scorer->binding);
}

static Lane *
create_lane(TgScorer *scorer, const TgType *types)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph lane", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = CurrentMemoryContext;
	TgRequest request = {TG_PURPOSE_ROWS, tg_signature_of(scorer->model)->values, types,
						 scorer->fetches};
	int max_rows = scorer->nlanes == 0 ? scorer->max_rows : Min(scorer->max_rows, SIDE_LANE_ROWS);
	Lane *lane = MemoryContextAllocZero(context, sizeof(Lane));

	lane->context = context;
	lane->plan = tg_session_plan(scorer->model->session, &request);
	MemoryContextSwitchTo(context);
	lane->runner = tg_runner_create(lane->plan, max_rows);
	lane->capacity = tg_runner_capacity(lane->runner);
	lane->missing = palloc(lane->capacity);
	lane->types = palloc(sizeof(TgType) * scorer->ninputs);
	lane->inputs = palloc(sizeof(char *) * scorer->ninputs);
	lane->strides = palloc(sizeof(size_t) * scorer->ninputs);
	for (int i = 0; i < scorer->ninputs; i++)
	{
		lane->types[i] = types[i];
		lane->inputs[i] = tg_runner_input(lane->runner, i);
		lane->strides[i] = tg_type_bytes(&types[i]);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextSetParent(context, scorer->context);
	return lane;
}

static bool
lane_takes(const Lane *lane, const TgType *types, int ninputs)
{
	for (int i = 0; i < ninputs; i++)
		if (!tg_shape_equal(&lane->types[i], &types[i]))
			return false;
	return true;
}

/* Lanes hold their memory while empty, so a new one takes the place of the one that is oldest. */
static void
make_room_for_lane(TgScorer *scorer)
{
	size_t limit = (size_t) tg_work_mem * 1024 / 8;

	while (
		scorer->nlanes > scorer->busy_lanes &&
		(scorer->nlanes == MAX_LANES || MemoryContextMemAllocated(scorer->context, true) > limit))
	{
		Lane **oldest = NULL;

		for (Lane **lane = scorer->lanes; lane < scorer->lanes + scorer->nlanes; lane++)
			if ((*lane)->rows == 0 && (oldest == NULL || (*lane)->last_used < (*oldest)->last_used))
				oldest = lane;
		MemoryContextDelete((*oldest)->context);
		*oldest = scorer->lanes[--scorer->nlanes];
	}
	scorer->full |= MemoryContextMemAllocated(scorer->context, true) > limit;
}

static Lane *
find_lane(TgScorer *scorer, const TgType *types)
{
	Lane *lane;

	for (int i = 0; i < scorer->nlanes; i++)
		if (lane_takes(scorer->lanes[i], types, scorer->ninputs))
			return scorer->lanes[i];

	/* With nothing to fetch, whatever is asked for is an error. */
	for (int kind = 0; scorer->fetches == NIL && kind < TG_ANSWER_KINDS; kind++)
		if (scorer->answers & TG_ANSWER_BIT(kind))
			tg_answer_check(scorer->model, kind);
	make_room_for_lane(scorer);
	lane = create_lane(scorer, types);
	scorer->lanes[scorer->nlanes++] = lane;
	return lane;
}

static void
keep_strings(TgScorer *scorer, const Lane *lane)
{
	ListCell *cell;

	foreach(cell, scorer->string_inputs)
	{
		TgString *string = (TgString *) lane->inputs[lfirst_int(cell)];
		TgString *end = string + lane->strides[lfirst_int(cell)] / sizeof(TgString);

		for (; string < end; string++)
		{
			if (string->length == 0)
				continue;
			string->bytes = memcpy(MemoryContextAlloc(scorer->strings, string->length),
								   string->bytes, string->length);
			scorer->string_bytes += string->length;
		}
	}
	scorer->full |= scorer->string_bytes > MAX_STRING_BYTES;
}

/* Counts the row that has been written at the lane's end. */
static inline int
accept_row(TgScorer *scorer, Lane *lane, TgRowState state)
{
	if (state == TG_ROW_VOID)
		scorer->places[scorer->rows] = (Place){NULL, 0};
	else
	{
		if (scorer->string_inputs != NIL)
			keep_strings(scorer, lane);
		for (int i = 0; i < scorer->ninputs; i++)
			lane->inputs[i] += lane->strides[i];
		scorer->places[scorer->rows] = (Place){lane, lane->rows};
		scorer->busy_lanes += lane->rows == 0;
		lane->missing[lane->rows++] = state == TG_ROW_MISSING && !scorer->imputes;
		scorer->full |= lane->rows == lane->capacity || scorer->busy_lanes == MAX_LANES;
	}
	scorer->full |= scorer->rows + 1 == scorer->max_rows;
	return scorer->rows++;
}

int
tg_scorer_add(TgScorer *scorer, const Datum *values, const bool *nulls)
{
	const TgType *types = tg_binding_begin(scorer->binding, values, nulls);
	Lane *lane;

	Assert(!scorer->full);
	if (types == NULL)
		return accept_row(scorer, NULL, TG_ROW_VOID);
	lane = scorer->uniform && scorer->nlanes > 0 ? scorer->lanes[0] : find_lane(scorer, types);
	return accept_row(scorer, lane, tg_binding_write(scorer->binding, lane->inputs));
}

const TgPacking *
tg_scorer_packing(const TgScorer *scorer, const int *offsets)
{
	return tg_binding_packing(scorer->binding, offsets);
}

/* Numbers that are bound one by one give every row the same shapes, so there is one lane. */
int
tg_scorer_add_packed(TgScorer *scorer, const TgPacking *packing, const char *data)
{
	Lane *lane = scorer->lanes[0];

	Assert(scorer->nlanes == 1 && !scorer->full);
	return accept_row(scorer, lane, tg_packing_write(packing, data, lane->inputs));
}

bool
tg_scorer_is_full(const TgScorer *scorer)
{
	return scorer->full;
}

void
tg_scorer_run(TgScorer *scorer)
{
	scorer->batches++;
	for (int i = 0; i < scorer->nlanes; i++)
	{
		Lane *lane = scorer->lanes[i];

		if (lane->rows == 0)
			continue;
		tg_runner_run(lane->runner, lane->rows, lane->missing);
		lane->last_used = scorer->batches;
		scorer->model->calls++;
		scorer->model->rows += lane->rows;
	}
}

/* An output of known type stays where it is from run to run. */
static void
locate_numbers(const TgScorer *scorer, Lane *lane, int fetch)
{
	const TgType *type = tg_plan_output_type(lane->plan, fetch);
	int place = tg_dtype_is_float(type->dtype) ? tg_answer_number_place(scorer->model, type) : -1;

	if (place >= 0)
		lane->numbers =
			(Numbers){(const char *) tg_runner_output(lane->runner, fetch, 0).data +
						  place * tg_dtype_size(type->dtype),
					  tg_runner_output_stride(lane->runner, fetch), type->dtype == TG_FLOAT64};
}

/* The same for tensors, given one of the lane's answers. */
static void
locate_tensors(Lane *lane, int fetch, const void *answer)
{
	const TgType *type = tg_plan_output_type(lane->plan, fetch);
	size_t header_bytes;

	if (!tg_dtype_is_float(type->dtype) || VARSIZE(answer) > MAX_LOCATED_BYTES)
		return;
	header_bytes = VARSIZE(answer) - tg_type_bytes(type);
	lane->tensors =
		(Tensors){memcpy(MemoryContextAlloc(lane->context, header_bytes), answer, header_bytes),
				  header_bytes, tg_runner_output(lane->runner, fetch, 0).data,
				  tg_runner_output_stride(lane->runner, fetch), tg_type_bytes(type)};
}

static pg_noinline Datum
located_tensor(const Tensors *tensors, int row)
{
	char *answer = palloc(tensors->header_bytes + tensors->bytes);

	memcpy(answer, tensors->header, tensors->header_bytes);
	memcpy(answer + tensors->header_bytes, tensors->first + row * tensors->stride, tensors->bytes);
	return PointerGetDatum(answer);
}

static pg_noinline Datum
make_answer(TgScorer *scorer, Place place, TgAnswerKind kind, bool *isnull)
{
	int fetch = scorer->fetch_of[kind];
	TgTensor source;
	Datum answer;

	if (fetch < 0)
		tg_answer_check(scorer->model, kind);
	*isnull = place.lane == NULL || place.lane->missing[place.row];
	if (*isnull)
		return (Datum) 0;
	if (kind == TG_ANSWER_NUMBER)
		locate_numbers(scorer, place.lane, fetch);
	source = tg_runner_output(place.lane->runner, fetch, place.row);
	answer = tg_answer_make(scorer->model, kind, &source, isnull);
	if (kind == TG_ANSWER_TENSOR)
		locate_tensors(place.lane, fetch, DatumGetPointer(answer));
	return answer;
}

static inline Datum
located_number(const Numbers *numbers, int row)
{
	const void *number = numbers->first + row * numbers->stride;

	return Float8GetDatum(numbers->is_double ? *(const double *) number : *(const float *) number);
}

Datum
tg_scorer_answer(TgScorer *scorer, int row, TgAnswerKind kind, bool *isnull)
{
	Place place = scorer->places[row];

	Assert(scorer->answers & TG_ANSWER_BIT(kind));
	if (kind == TG_ANSWER_TENSOR && place.lane != NULL && place.lane->tensors.header != NULL)
	{
		*isnull = place.lane->missing[place.row];
		return *isnull ? (Datum) 0 : located_tensor(&place.lane->tensors, place.row);
	}
	if (kind != TG_ANSWER_NUMBER || place.lane == NULL || place.lane->numbers.first == NULL)
		return make_answer(scorer, place, kind, isnull);
	*isnull = place.lane->missing[place.row];
	return located_number(&place.lane->numbers, place.row);
}

bool
tg_scorer_numbers(const TgScorer *scorer, NullableDatum *numbers)
{
	const Lane *lane = scorer->lanes[0];
	Numbers located;

	if (!FLOAT8PASSBYVAL || scorer->nlanes == 0 || lane->rows != scorer->rows ||
		lane->numbers.first == NULL)
		return false;
	located = lane->numbers;
	for (int row = 0, rows = lane->rows; row < rows; row++)
		numbers[row] = (NullableDatum){located_number(&located, row), lane->missing[row]};
	return true;
}

void
tg_scorer_clear(TgScorer *scorer)
{
	for (int i = 0; i < scorer->nlanes; i++)
	{
		Lane *lane = scorer->lanes[i];

		for (int input = 0; input < scorer->ninputs; input++)
			lane->inputs[input] -= lane->rows * lane->strides[input];
		lane->rows = 0;
	}
	if (scorer->strings != NULL)
		MemoryContextReset(scorer->strings);
	scorer->string_bytes = 0;
	scorer->busy_lanes = 0;
	scorer->rows = 0;
	scorer->full = false;
}

Datum
tg_scorer_score(TgScorer *scorer, const Datum *values, const bool *nulls, TgAnswerKind kind,
				bool *isnull)
{
	tg_scorer_clear(scorer);
	tg_scorer_add(scorer, values, nulls);
	tg_scorer_run(scorer);
	return tg_scorer_answer(scorer, 0, kind, isnull);
}
