/*
 * lane.h
 *	  Rows of one shape on their way through a model: a runner's inputs, its run, and its answers.
 */
#ifndef TG_FEATURES_LANE_H
#define TG_FEATURES_LANE_H

#include "features/answer.h"

/* Where a kind of answer lies in the runner's output, once the first has been made the long way. */
typedef struct TgLocated
{
	const char *first; /* NULL until known */
	size_t stride;
	size_t bytes;
	const char *header; /* what every tensor starts with */
	size_t header_bytes;
} TgLocated;

typedef struct TgLane
{
	MemoryContext context;
	TgLoadedModel *model;
	TgPlan *plan;
	TgRunner *runner;
	int fetch_of[TG_ANSWER_KINDS];
	uint64 last_used; /* for its scorer to keep */

	int ninputs;
	TgType *types;
	char **inputs; /* where the next row goes */
	size_t *strides;
	bool *missing; /* after a run: a missing feature has spoilt one of the row's outputs */
	int rows;
	int capacity;

	TgLocated numbers;
	TgLocated tensors;

	/* Only where several outputs are fetched, for running a spoilt row for one of them. */
	char **saved; /* the inputs of rows with a missing feature */
	struct TgLane *alone[TG_ANSWER_KINDS];
} TgLane;

/* For the kinds whose bits are in answers, which the model must have. It lives under parent. */
extern TgLane *tg_lane_create(MemoryContext parent, TgLoadedModel *model, const TgType *types,
							  int answers, int max_rows);

/* Counts the row that has been written at inputs. */
static inline void
tg_lane_accept(TgLane *lane, bool missing)
{
	for (int i = 0; i < lane->ninputs; i++)
		lane->inputs[i] += lane->strides[i];
	lane->missing[lane->rows++] = missing;
}

static inline void
tg_lane_clear(TgLane *lane)
{
	for (int i = 0; i < lane->ninputs; i++)
		lane->inputs[i] -= lane->rows * lane->strides[i];
	lane->rows = 0;
}

/* These are as the functions of a scorer. */
extern void tg_lane_run(TgLane *lane);
extern Datum tg_lane_answer(TgLane *lane, int row, TgAnswerKind kind, bool *isnull);
extern bool tg_lane_numbers(const TgLane *lane, NullableDatum *numbers);

#endif /* TG_FEATURES_LANE_H */
