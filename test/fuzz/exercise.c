/*
 * exercise.c
 *	  Running a model that was accepted: on whole tensors, on one row, and on a batch.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "fmgr.h"
#include "miscadmin.h"

#include "fuzz.h"
#include "model/model.h"
#include "model/trial.h"
#include "session/session.h"
#include "tensor/datum.h"

#define BATCH_ROWS 5
#define MAX_INPUT_ELEMENTS 100000

typedef struct Exercise
{
	TgGraph *graph;
	TgSession *session;
	TgType *types;
	TgTensor *rows[BATCH_ROWS]; /* the inputs of each */
	pg_prng_state random;
} Exercise;

int64
fuzz_integer(pg_prng_state *random, int odds)
{
	static const int64 usual[] = {0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, -1, -1, -2};
	static const int shifts[] = {3, 4, 6, 7, 8, 16, 20, 30, 31, 32, 32, 40, 61, 62, 63, 63};
	uint64 extreme;

	if (!fuzz_one_in(random, odds))
		return usual[fuzz_below(random, lengthof(usual))];
	extreme = UINT64CONST(1) << shifts[fuzz_below(random, lengthof(shifts))];
	extreme += fuzz_below(random, 3) - 1;
	return (int64) (fuzz_one_in(random, 4) ? -extreme : extreme);
}

double
fuzz_real(pg_prng_state *random, int odds)
{
	static const double extremes[] = {NAN,	INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, 1e-40,
									  -0.0, 1e9,	  4e9,		 1e19,	  -1e19,	1e-9};

	if (fuzz_one_in(random, odds))
		return extremes[fuzz_below(random, lengthof(extremes))];
	return (double) fuzz_integer(random, PG_INT32_MAX) / (fuzz_one_in(random, 3) ? 4 : 1);
}

TgTensor *
fuzz_tensor(pg_prng_state *random, TgType type, int odds)
{
	static const char *const words[] = {"",	 "a",	   "b",	  "1",	   "-2.5",
										" ", "a b  c", "NaN", "Éß 中", "(a*)*"};
	TgTensor *tensor = tg_tensor_create(type);

	for (int64 i = 0; i < tg_type_count(&type); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (type.dtype == TG_STRING)
			((TgString *) tensor->data)[i] = tg_string(words[fuzz_below(random, lengthof(words))]);
		else if (type.dtype == TG_INT64 || type.dtype == TG_UINT64)
			((int64 *) tensor->data)[i] = fuzz_integer(random, odds);
		else
			tg_tensor_set_double(tensor, i,
								 tg_dtype_is_float(type.dtype)
									 ? fuzz_real(random, odds)
									 : (double) fuzz_integer(random, odds));
	}
	return tensor;
}

static void
make_inputs(void *argument)
{
	Exercise *exercise = argument;
	int count = list_length(exercise->graph->inputs);
	int odds = fuzz_one_in(&exercise->random, 3) ? 8 : PG_INT32_MAX;

	exercise->types = tg_trial_input_types(exercise->graph);
	for (int row = 0; row < BATCH_ROWS; row++)
	{
		exercise->rows[row] = palloc(sizeof(TgTensor) * count);
		for (int i = 0; i < count; i++)
		{
			tg_type_check(&exercise->types[i]);
			if (tg_type_count(&exercise->types[i]) > MAX_INPUT_ELEMENTS)
				ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too slow to try"));
			exercise->rows[row][i] = *fuzz_tensor(&exercise->random, exercise->types[i], odds);
		}
	}
}

static void
run_tensors(void *argument)
{
	Exercise *exercise = argument;

	tg_session_run(exercise->session, exercise->graph->inputs, exercise->rows[0],
				   exercise->graph->outputs);
}

static void
run_rows(const Exercise *exercise, TgRunner *runner, int first, int count, bool *missing)
{
	for (int i = 0; i < list_length(exercise->graph->inputs); i++)
	{
		size_t bytes = tg_type_bytes(&exercise->types[i]);

		for (int row = 0; row < count; row++)
			memcpy((char *) tg_runner_input(runner, i) + row * bytes,
				   exercise->rows[first + row][i].data, bytes);
	}
	tg_runner_run(runner, count, missing);
}

static bool
same_answer(const TgTensor *a, const TgTensor *b)
{
	size_t size = tg_dtype_size(a->type.dtype);

	if (!tg_type_equal(&a->type, &b->type))
		return false;
	for (int64 i = 0; i < tg_type_count(&a->type); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (a->type.dtype == TG_STRING
				? !tg_string_equal(((TgString *) a->data)[i], ((TgString *) b->data)[i])
				: memcmp((char *) a->data + i * size, (char *) b->data + i * size, size) != 0 &&
					  !(isnan(tg_tensor_get_double(a, i)) && isnan(tg_tensor_get_double(b, i))))
			return false;
	}
	return true;
}

/* A row must get the same bits alone as in a batch. */
static void
run_batch(void *argument)
{
	Exercise *exercise = argument;
	const TgGraph *graph = exercise->graph;
	TgRequest request = {TG_PURPOSE_ROWS, graph->inputs, exercise->types, graph->outputs};
	TgPlan *plan = tg_session_plan(exercise->session, &request);
	TgRunner *alone = tg_runner_create(plan, 1);
	TgRunner *batch = tg_runner_create(plan, BATCH_ROWS);
	int last = tg_runner_capacity(batch) - 1;
	bool missing[BATCH_ROWS] = {true, false, true};

	run_rows(exercise, alone, last, 1, NULL);
	run_rows(exercise, batch, 0, last + 1, NULL);
	for (int i = 0; i < list_length(graph->outputs); i++)
	{
		TgTensor expected = tg_runner_output(alone, i, 0);
		TgTensor found = tg_runner_output(batch, i, last);
		const TgNode *node = ((TgValue *) list_nth(graph->outputs, i))->producer;

		if (!same_answer(&expected, &found))
			fuzz_fail("output %d, of %s, differs in a batch", i, node ? node->op_type : "no node");
	}
	run_rows(exercise, batch, 0, last + 1, missing);
}

/* Returns an example of the model's input if it has just one, and otherwise NULL. */
PG_FUNCTION_INFO_V1(fuzz_exercise);
Datum
fuzz_exercise(PG_FUNCTION_ARGS)
{
	Exercise exercise = {tg_model_open(PG_GETARG_DATUM(0))};
	TgModelHash hash = tg_model_hash(PG_GETARG_DATUM(0));

	tg_isa = (TgIsa) (hash.bytes[0] % (tg_isa_best() + 1));
	pg_prng_seed(&exercise.random, hash.bytes[1] << 8 | hash.bytes[2]);
	if (fuzz_attempt(make_inputs, &exercise) != NULL)
		PG_RETURN_NULL();
	exercise.session = tg_session_create(exercise.graph, NULL);
	fuzz_attempt(run_tensors, &exercise);
	fuzz_attempt(run_batch, &exercise);
	if (list_length(exercise.graph->inputs) != 1)
		PG_RETURN_NULL();
	return tg_tensor_to_datum(&exercise.rows[0][0]);
}
