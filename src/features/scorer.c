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

#include "features/lane.h"
#include "features/scorer.h"

#define MAX_LANES 64

/* Where shapes vary, each has only a share of the rows. */
#define SIDE_LANE_ROWS 32

/* A batch ends when its strings take this much. */
#define MAX_STRING_BYTES (1024 * 1024)

/* What is kept for the next statement. */
#define MAX_IDLE_SCORERS 4
#define MAX_IDLE_BYTES (2 * 1024 * 1024)

typedef struct Place
{
	TgLane *lane; /* NULL for a void row */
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
	const TgMould *mould; /* may be NULL */
	int moulded_column;
	bool imputes; /* as in the signature */
	bool uniform; /* every row has the same shapes */
	int offered;  /* those of the answers that the model has */
	List *string_inputs;
	MemoryContext strings;
	size_t string_bytes;

	int nlanes;
	int busy_lanes;
	TgLane *lanes[MAX_LANES];
	uint64 batches;
	int rows;
	bool full;
	Place *places;
};

int tg_batch_size = 1024;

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
	scorer->mould = tg_binding_mould(scorer->binding);
	if (scorer->mould != NULL)
		scorer->moulded_column = linitial_int(tg_binding_columns(scorer->binding));
	scorer->imputes = signature->imputes;
	scorer->uniform = signature->count >= 0;
	scorer->places = palloc(sizeof(Place) * max_rows);
	for (int kind = 0; kind < TG_ANSWER_KINDS; kind++)
		if ((answers & TG_ANSWER_BIT(kind)) && tg_answer_source(model, kind) != NULL)
			scorer->offered |= TG_ANSWER_BIT(kind);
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

static bool
lane_takes(const TgLane *lane, const TgType *types)
{
	for (int i = 0; i < lane->ninputs; i++)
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
		TgLane **oldest = NULL;

		for (TgLane **lane = scorer->lanes; lane < scorer->lanes + scorer->nlanes; lane++)
			if ((*lane)->rows == 0 && (oldest == NULL || (*lane)->last_used < (*oldest)->last_used))
				oldest = lane;
		MemoryContextDelete((*oldest)->context);
		*oldest = scorer->lanes[--scorer->nlanes];
	}
	scorer->full |= MemoryContextMemAllocated(scorer->context, true) > limit;
}

static TgLane *
find_lane(TgScorer *scorer, const TgType *types)
{
	TgLane *lane;

	for (int i = 0; i < scorer->nlanes; i++)
		if (lane_takes(scorer->lanes[i], types))
			return scorer->lanes[i];

	/* With nothing to fetch, whatever is asked for is an error. */
	for (int kind = 0; scorer->offered == 0 && kind < TG_ANSWER_KINDS; kind++)
		if (scorer->answers & TG_ANSWER_BIT(kind))
			tg_answer_check(scorer->model, kind);
	make_room_for_lane(scorer);
	lane = tg_lane_create(scorer->context, scorer->model, types, scorer->offered,
						  scorer->nlanes == 0 ? scorer->max_rows
											  : Min(scorer->max_rows, SIDE_LANE_ROWS));
	scorer->lanes[scorer->nlanes++] = lane;
	return lane;
}

static void
keep_strings(TgScorer *scorer, const TgLane *lane)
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
accept_row(TgScorer *scorer, TgLane *lane, TgRowState state)
{
	if (state == TG_ROW_VOID)
		scorer->places[scorer->rows] = (Place){NULL, 0};
	else
	{
		if (scorer->string_inputs != NIL)
			keep_strings(scorer, lane);
		scorer->places[scorer->rows] = (Place){lane, lane->rows};
		scorer->busy_lanes += lane->rows == 0;
		tg_lane_accept(lane, state == TG_ROW_MISSING && !scorer->imputes);
		scorer->full |= lane->rows == lane->capacity || scorer->busy_lanes == MAX_LANES;
	}
	scorer->full |= scorer->rows + 1 == scorer->max_rows;
	return scorer->rows++;
}

static pg_noinline int
add_bound(TgScorer *scorer, const Datum *values, const bool *nulls)
{
	const TgType *types = tg_binding_begin(scorer->binding, values, nulls);
	TgLane *lane;

	if (types == NULL)
		return accept_row(scorer, NULL, TG_ROW_VOID);
	lane = scorer->uniform && scorer->nlanes > 0 ? scorer->lanes[0] : find_lane(scorer, types);
	return accept_row(scorer, lane, tg_binding_write(scorer->binding, lane->inputs));
}

/* A mould is taken only of a value of the one shape, and as it is written to the one lane. */
int
tg_scorer_add(TgScorer *scorer, const Datum *values, const bool *nulls)
{
	int column = scorer->moulded_column;
	TgRowState state;

	Assert(!scorer->full);
	if (scorer->mould != NULL && scorer->nlanes > 0 && !nulls[column] &&
		tg_mould_write(scorer->mould, values[column], scorer->lanes[0]->inputs[0], &state))
		return accept_row(scorer, scorer->lanes[0], state);
	return add_bound(scorer, values, nulls);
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
	TgLane *lane = scorer->lanes[0];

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
		TgLane *lane = scorer->lanes[i];

		if (lane->rows == 0)
			continue;
		tg_lane_run(lane);
		lane->last_used = scorer->batches;
	}
}

Datum
tg_scorer_answer(TgScorer *scorer, int row, TgAnswerKind kind, bool *isnull)
{
	Place place = scorer->places[row];

	Assert(scorer->answers & TG_ANSWER_BIT(kind));
	if (!(scorer->offered & TG_ANSWER_BIT(kind)))
		tg_answer_check(scorer->model, kind);
	*isnull = place.lane == NULL;
	return *isnull ? (Datum) 0 : tg_lane_answer(place.lane, place.row, kind, isnull);
}

bool
tg_scorer_numbers(const TgScorer *scorer, NullableDatum *numbers)
{
	return scorer->nlanes > 0 && scorer->lanes[0]->rows == scorer->rows &&
		   tg_lane_numbers(scorer->lanes[0], numbers);
}

void
tg_scorer_clear(TgScorer *scorer)
{
	for (int i = 0; i < scorer->nlanes; i++)
		tg_lane_clear(scorer->lanes[i]);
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
