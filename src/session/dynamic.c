/*
 * dynamic.c
 *	  Running what a plan could not give shapes to: the dynamic nodes, and the rest.
 *
 * Rows go in waves. A wave's dynamic values are computed row by row, until they fill a budget; its
 * rows are then sorted by the shapes of their frontiers, and each run of like rows goes through the
 * rest as a batch. Only the fetches outlive a wave, in the runner's arena.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/builder.h"
#include "ops/call.h"
#include "session/plan.h"

#define WAVE_BYTES ((size_t) 16 * 1024 * 1024)

typedef struct TgDynamicRun
{
	void **memos;	   /* for each dynamic node; they last from run to run */
	TgTensor *results; /* by row, then by fetch */
} TgDynamicRun;

typedef struct Row
{
	int number;
	TgTensor *values;	/* the outputs of the dynamic nodes */
	TgTensor *frontier; /* of the length of the plan's */
} Row;

typedef struct Wave
{
	TgRunner *runner;
	const bool *missing;
	bool *lost;
	Row *rows;
	int nrows;
} Wave;

static TgTensor
value_in_row(const TgRunner *runner, const TgValue *value, const Row *row)
{
	const TgPlace *place = &runner->plan->places[value->id];
	TgOperand operand;

	if (place->region == TG_REGION_DYNAMIC)
		return row->values[place->index];
	operand = tg_runner_operand(runner, value);
	return (TgTensor){*operand.type, tg_operand_row(&operand, row->number)};
}

/* A copy of a node whose inputs are known to be those of one row. */
static TgNode *
node_in_row(const TgRunner *runner, const TgNode *node, const Row *row)
{
	TgNode *copy = memcpy(palloc(sizeof(TgNode)), node, sizeof(TgNode));
	TgValue *inputs = palloc(sizeof(TgValue) * node->ninputs);

	copy->inputs = palloc0(sizeof(TgValue *) * node->ninputs);
	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL)
		{
			inputs[i] = *node->inputs[i];
			inputs[i].known = value_in_row(runner, node->inputs[i], row);
			copy->inputs[i] = &inputs[i];
		}
	return copy;
}

static const TgTensor *
run_node(const TgRunner *runner, const TgNode *node, void **memo, const Row *row)
{
	const TgPlan *plan = runner->plan;
	TgCall *call = tg_call_create(node_in_row(runner, node, row), TG_PURPOSE_ONCE, plan->store);
	TgTensor *outputs = &row->values[plan->places[node->outputs[0]->id].index];

	call->memo = memo;
	call->memo_context = runner->context;
	if (tg_call_infer(call))
		tg_call_evaluate(call, outputs);
	else
		tg_builder_evaluate(node, call->in, outputs);
	return outputs;
}

/* Each value is checked as it is made. This checks all that the run holds together. */
static void
check_memory(const TgRunner *runner)
{
	tg_memory_check((double) MemoryContextMemAllocated(runner->arena, true));
}

static void
keep_result(const Wave *wave, int row, int fetch, const TgTensor *tensor)
{
	const TgRunner *runner = wave->runner;
	MemoryContext previous = MemoryContextSwitchTo(runner->arena);

	runner->dynamic->results[row * list_length(runner->plan->graph->outputs) + fetch] =
		*tg_tensor_copy(tensor);
	MemoryContextSwitchTo(previous);
	check_memory(runner);
	if (wave->missing != NULL && wave->missing[row] && tg_missing_in(tensor))
		wave->lost[row] = true;
}

static void
add_row(Wave *wave, int number)
{
	const TgRunner *runner = wave->runner;
	const TgPlan *plan = runner->plan;
	Row *row = &wave->rows[wave->nrows];
	ListCell *cell;

	row->number = number;
	row->values =
		palloc(sizeof(TgTensor) * ((size_t) plan->ndynamic_values + list_length(plan->frontier)));
	row->frontier = row->values + plan->ndynamic_values;
	foreach(cell, plan->dynamic_nodes)
	{
		const TgNode *node = lfirst(cell);
		const TgTensor *outputs;

		CHECK_FOR_INTERRUPTS();
		outputs = run_node(runner, node, &runner->dynamic->memos[foreach_current_index(cell)], row);
		check_memory(runner);
		if (wave->lost != NULL && tg_missing_tokens(node, outputs))
		{
			wave->lost[number] = true;
			return;
		}
	}
	wave->nrows++;
	foreach(cell, plan->frontier)
		row->frontier[foreach_current_index(cell)] = value_in_row(runner, lfirst(cell), row);
	foreach(cell, plan->graph->outputs)
	{
		const TgPlace *place = &plan->places[((TgValue *) lfirst(cell))->id];

		if (place->region == TG_REGION_DYNAMIC)
			keep_result(wave, number, foreach_current_index(cell), &row->values[place->index]);
	}
}

static int
compare_frontiers(const void *left, const void *right, void *plan)
{
	for (int i = 0; i < list_length(((const TgPlan *) plan)->frontier); i++)
	{
		const TgType *a = &((const Row *) left)->frontier[i].type;
		const TgType *b = &((const Row *) right)->frontier[i].type;
		int order = a->dtype != b->dtype ? (int) a->dtype - (int) b->dtype : a->rank - b->rank;

		if (order == 0)
			order = memcmp(a->dims, b->dims, sizeof(int64) * a->rank);
		if (order != 0)
			return order;
	}
	return 0;
}

static void
run_batch(const Wave *wave, TgRunner *rest, const Row *rows, int count)
{
	const TgPlan *plan = wave->runner->plan;
	bool *missing = palloc0(count);
	ListCell *cell;

	for (int feed = 0; feed < list_length(plan->frontier); feed++)
	{
		size_t bytes = tg_type_bytes(&rows[0].frontier[feed].type);

		if (tg_runner_capacity(rest) == 1)
			tg_runner_borrow(rest, feed, rows[0].frontier[feed].data);
		else
			for (int r = 0; r < count; r++)
				memcpy((char *) tg_runner_input(rest, feed) + r * bytes,
					   rows[r].frontier[feed].data, bytes);
	}
	for (int r = 0; wave->missing != NULL && r < count; r++)
		missing[r] = wave->missing[rows[r].number];
	tg_runner_run(rest, count, wave->missing ? missing : NULL);

	for (int r = 0; r < count; r++)
	{
		if (missing[r])
		{
			wave->lost[rows[r].number] = true;
			continue;
		}
		foreach(cell, plan->graph->outputs)
		{
			const TgPlace *place = &plan->places[((TgValue *) lfirst(cell))->id];
			TgTensor output;

			if (place->region != TG_REGION_REST)
				continue;
			output = tg_runner_output(rest, (int) place->index, r);
			keep_result(wave, rows[r].number, foreach_current_index(cell), &output);
		}
	}
}

static void
run_like_rows(const Wave *wave, const Row *rows, int count)
{
	const TgPlan *plan = wave->runner->plan;
	TgType *types = palloc(sizeof(TgType) * list_length(plan->frontier));
	TgRequest request = {plan->purpose, plan->frontier, types, plan->rest_fetches};
	TgRunner *rest;

	for (int feed = 0; feed < list_length(plan->frontier); feed++)
		types[feed] = rows[0].frontier[feed].type;
	rest = tg_runner_create(tg_session_plan(plan->rest, &request), count);
	for (int done = 0; done < count; done += tg_runner_capacity(rest))
		run_batch(wave, rest, rows + done, Min(count - done, tg_runner_capacity(rest)));
	tg_runner_free(rest);
}

static void
run_rest(const Wave *wave)
{
	TgPlan *plan = wave->runner->plan;
	int first = 0;

	check_stack_depth();
	qsort_arg(wave->rows, wave->nrows, sizeof(Row), compare_frontiers, plan);
	for (int next = 1; next <= wave->nrows; next++)
		if (next == wave->nrows ||
			compare_frontiers(&wave->rows[first], &wave->rows[next], plan) != 0)
		{
			run_like_rows(wave, &wave->rows[first], next - first);
			first = next;
		}
}

void
tg_dynamic_run(TgRunner *runner, int rows, const bool *missing, bool *lost)
{
	const TgPlan *plan = runner->plan;
	Wave wave = {runner, missing, lost, palloc(sizeof(Row) * rows), 0};
	MemoryContext context =
		AllocSetContextCreate(runner->arena, "tgraph wave", ALLOCSET_DEFAULT_SIZES);
	size_t budget = Min(WAVE_BYTES, (size_t) tg_work_mem * 1024 / 2);
	ListCell *cell;

	if (runner->dynamic == NULL)
	{
		TgDynamicRun *dynamic = MemoryContextAlloc(runner->context, sizeof(TgDynamicRun));

		dynamic->memos = MemoryContextAllocZero(runner->context,
												sizeof(void *) * list_length(plan->dynamic_nodes));
		runner->dynamic = dynamic;
	}
	runner->dynamic->results = palloc0(sizeof(TgTensor) * rows * list_length(plan->graph->outputs));
	if (missing != NULL)
		foreach(cell, plan->dynamic_nodes)
			tg_missing_check_node(runner, lfirst(cell), rows, missing, lost);

	MemoryContextSwitchTo(context);
	for (int row = 0; row < rows; row++)
	{
		if (lost == NULL || !lost[row])
			add_row(&wave, row);
		if (row < rows - 1 && MemoryContextMemAllocated(context, true) < budget)
			continue;
		if (plan->rest != NULL)
			run_rest(&wave);
		wave.nrows = 0;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(runner->arena);

#ifdef __GLIBC__
	/* The rest's plans and buffers leave megabytes of holes, which an idle backend would keep. */
	if (tg_plan_is_heavy(plan))
		malloc_trim(0);
#endif
}

TgTensor
tg_dynamic_output(const TgRunner *runner, int fetch, int row)
{
	return runner->dynamic->results[row * list_length(runner->plan->graph->outputs) + fetch];
}
