/*
 * lane.c
 *	  Rows of one shape on their way through a model.
 *
 * A lane owns one memory context, with its runner in it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "features/lane.h"

/* For a larger answer, working out the header is nothing beside copying the elements. */
#define MAX_LOCATED_BYTES 8192

static List *
choose_fetches(TgLane *lane, int answers)
{
	List *fetches = NIL;

	for (int kind = 0; kind < TG_ANSWER_KINDS; kind++)
	{
		TgValue *source;

		if (!(answers & TG_ANSWER_BIT(kind)))
			continue;
		source = tg_answer_source(lane->model, kind);
		fetches = list_append_unique_ptr(fetches, source);
		while (list_nth(fetches, lane->fetch_of[kind]) != source)
			lane->fetch_of[kind]++;
	}
	return fetches;
}

TgLane *
tg_lane_create(MemoryContext parent, TgLoadedModel *model, const TgType *types, int answers,
			   int max_rows)
{
	const TgSignature *signature = tg_signature_of(model);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph lane", ALLOCSET_SMALL_SIZES);
	TgLane *lane = MemoryContextAlloc(context, sizeof(TgLane));
	TgRequest request = {TG_PURPOSE_ROWS, signature->values, types};
	MemoryContext previous;

	*lane = (TgLane){.context = context, .model = model, .ninputs = signature->ninputs};
	request.fetches = choose_fetches(lane, answers);
	lane->plan = tg_session_plan(model->session, &request);

	previous = MemoryContextSwitchTo(context);
	lane->runner = tg_runner_create(lane->plan, max_rows);
	lane->capacity = tg_runner_capacity(lane->runner);
	lane->missing = palloc(lane->capacity);
	lane->types = palloc(sizeof(TgType) * lane->ninputs);
	lane->inputs = palloc(sizeof(char *) * lane->ninputs);
	lane->strides = palloc(sizeof(size_t) * lane->ninputs);
	for (int i = 0; i < lane->ninputs; i++)
	{
		lane->types[i] = types[i];
		lane->inputs[i] = tg_runner_input(lane->runner, i);
		lane->strides[i] = tg_type_bytes(&types[i]);
	}
	if (list_length(request.fetches) > 1 && !signature->imputes)
		lane->saved = palloc0(sizeof(char *) * lane->ninputs);
	MemoryContextSwitchTo(previous);
	MemoryContextSetParent(context, parent);
	return lane;
}

/* A run overwrites the rows that it gives up on. */
static void
save_inputs(TgLane *lane)
{
	for (int i = 0; i < lane->ninputs; i++)
	{
		size_t bytes = lane->strides[i] * lane->rows;

		if (lane->saved[i] == NULL)
			lane->saved[i] =
				MemoryContextAllocHuge(lane->context, lane->strides[i] * lane->capacity);
		memcpy(lane->saved[i], lane->inputs[i] - bytes, bytes);
	}
}

static bool
may_need_runs_alone(const TgLane *lane)
{
	return lane->saved != NULL && memchr(lane->missing, true, lane->rows) != NULL;
}

void
tg_lane_run(TgLane *lane)
{
	if (may_need_runs_alone(lane))
		save_inputs(lane);
	tg_runner_run(lane->runner, lane->rows, lane->missing);
	lane->model->calls++;
	lane->model->rows += lane->rows;
}

/* What spoilt one output may play no part in another, and a run does not say which it was. */
static pg_noinline Datum
answer_alone(TgLane *lane, int row, TgAnswerKind kind, bool *isnull)
{
	TgLane *alone = lane->alone[kind];

	if (alone == NULL)
		alone = lane->alone[kind] =
			tg_lane_create(lane->context, lane->model, lane->types, TG_ANSWER_BIT(kind), 1);
	tg_lane_clear(alone);
	for (int i = 0; i < lane->ninputs; i++)
		memcpy(alone->inputs[i], lane->saved[i] + row * lane->strides[i], lane->strides[i]);
	tg_lane_accept(alone, true);
	tg_lane_run(alone);
	return tg_lane_answer(alone, 0, kind, isnull);
}

/* An output of known type stays where it is from run to run. */
static void
locate(TgLane *lane, TgAnswerKind kind, Datum answer)
{
	int fetch = lane->fetch_of[kind];
	const TgType *type = tg_plan_output_type(lane->plan, fetch);
	const void *tensor = DatumGetPointer(answer);
	TgLocated found;
	int place;

	if (!tg_dtype_is_float(type->dtype))
		return;
	found = (TgLocated){tg_runner_output(lane->runner, fetch, 0).data,
						tg_runner_output_stride(lane->runner, fetch)};
	if (kind == TG_ANSWER_NUMBER && (place = tg_answer_number_place(lane->model, type)) >= 0)
	{
		found.bytes = tg_dtype_size(type->dtype);
		found.first += place * found.bytes;
		lane->numbers = found;
	}
	else if (kind == TG_ANSWER_TENSOR && VARSIZE(tensor) <= MAX_LOCATED_BYTES)
	{
		found.bytes = tg_type_bytes(type);
		found.header_bytes = VARSIZE(tensor) - found.bytes;
		found.header = memcpy(MemoryContextAlloc(lane->context, found.header_bytes), tensor,
							  found.header_bytes);
		lane->tensors = found;
	}
}

static pg_noinline Datum
make_answer(TgLane *lane, int row, TgAnswerKind kind, bool *isnull)
{
	TgTensor source = tg_runner_output(lane->runner, lane->fetch_of[kind], row);
	Datum answer = tg_answer_make(lane->model, kind, &source, isnull);

	if (kind == TG_ANSWER_NUMBER || kind == TG_ANSWER_TENSOR)
		locate(lane, kind, answer);
	return answer;
}

static inline Datum
located_number(const TgLocated *numbers, int row)
{
	const void *number = numbers->first + row * numbers->stride;

	return Float8GetDatum(numbers->bytes == sizeof(double) ? *(const double *) number
														   : *(const float *) number);
}

static pg_noinline Datum
located_tensor(const TgLocated *tensors, int row)
{
	char *answer = palloc(tensors->header_bytes + tensors->bytes);

	memcpy(answer, tensors->header, tensors->header_bytes);
	memcpy(answer + tensors->header_bytes, tensors->first + row * tensors->stride, tensors->bytes);
	return PointerGetDatum(answer);
}

Datum
tg_lane_answer(TgLane *lane, int row, TgAnswerKind kind, bool *isnull)
{
	*isnull = lane->missing[row];
	if (*isnull)
		return lane->saved != NULL ? answer_alone(lane, row, kind, isnull) : (Datum) 0;
	if (kind == TG_ANSWER_NUMBER && lane->numbers.first != NULL)
		return located_number(&lane->numbers, row);
	if (kind == TG_ANSWER_TENSOR && lane->tensors.first != NULL)
		return located_tensor(&lane->tensors, row);
	return make_answer(lane, row, kind, isnull);
}

bool
tg_lane_numbers(const TgLane *lane, NullableDatum *numbers)
{
	TgLocated located = lane->numbers;

	if (!FLOAT8PASSBYVAL || located.first == NULL || may_need_runs_alone(lane))
		return false;
	for (int row = 0, rows = lane->rows; row < rows; row++)
		numbers[row] = (NullableDatum){located_number(&located, row), lane->missing[row]};
	return true;
}
