/*
 * runner.c
 *	  The state of a plan's runs, and the loop over its steps.
 *
 * A runner owns one memory context, with its buffers in it. Every step's operands are resolved to
 * addresses before the first run, so a run is one call for each step and allocates nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/call.h"
#include "session/plan.h"
#include "tensor/bulk.h"
#include "tensor/fence.h"

/*
 * A batch should stay in the second-level cache. But weights that do not fit there are fetched anew
 * for every batch, so larger ones call for larger batches.
 */
#define MIN_BATCH_BYTES ((size_t) 512 * 1024)
#define MAX_BATCH_BYTES ((size_t) 8 * 1024 * 1024)

/* Kernels work on tiles of rows, and most tile heights divide this. */
#define ROW_TILE 192

static size_t
feed_bytes(const TgPlan *plan, int feed)
{
	return tg_type_bytes(&((TgValue *) list_nth(plan->graph->inputs, feed))->known.type);
}

static int
choose_capacity(const TgPlan *plan, int max_rows)
{
	size_t budget = Min(Max(plan->weight_bytes, MIN_BATCH_BYTES), MAX_BATCH_BYTES);
	size_t row_bytes = plan->row_bytes + 1;
	size_t rows;

	for (int feed = 0; feed < list_length(plan->graph->inputs); feed++)
		row_bytes += feed_bytes(plan, feed);
	rows = Min(budget, (size_t) tg_work_mem * 1024 / 2) / row_bytes;
	if (rows > ROW_TILE)
		rows -= rows % ROW_TILE;
	return (int) Max(Min(rows, (size_t) max_rows), 1);
}

/* Odd, so that the buffers of a batch do not all fall on the same cache sets. */
static size_t
row_pitch(const TgRunner *runner)
{
	return (size_t) runner->capacity | 1;
}

static void
leave_plan(void *argument)
{
	TgRunner *runner = argument;

	if (runner->plan != NULL)
		dlist_delete(&runner->link);
}

TgRunner *
tg_runner_create(TgPlan *plan, int max_rows)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph runner", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TgRunner *runner = palloc0(sizeof(TgRunner));
	int nfetches = list_length(plan->graph->outputs);

	runner->context = context;
	runner->plan = plan;
	dlist_push_head(&plan->runners, &runner->link);
	runner->on_delete = (MemoryContextCallback){.func = leave_plan, .arg = runner};
	MemoryContextRegisterResetCallback(context, &runner->on_delete);

	tg_memory_check((double) plan->row_bytes + (double) plan->scratch_bytes);
	runner->arena = AllocSetContextCreate(context, "tgraph run", ALLOCSET_DEFAULT_SIZES);
	runner->capacity = choose_capacity(plan, max_rows);
	runner->feeds = palloc0(sizeof(char *) * list_length(plan->graph->inputs));
	runner->work = tg_memory_allocate(plan->row_bytes * row_pitch(runner));
	runner->scratch = tg_memory_allocate(TYPEALIGN(TG_ALIGNMENT, plan->scratch_bytes));
	runner->runs = palloc(sizeof(TgRun) * list_length(plan->steps));
	runner->operands =
		palloc(sizeof(TgOperand) * ((size_t) plan->noperands + plan->max_operands + nfetches));
	runner->one_row = runner->operands + plan->noperands;
	runner->fetched = runner->one_row + plan->max_operands;
	MemoryContextSwitchTo(previous);
	return runner;
}

void
tg_runner_free(TgRunner *runner)
{
	MemoryContextDelete(runner->context);
}

int
tg_runner_capacity(const TgRunner *runner)
{
	return runner->capacity;
}

void *
tg_runner_input(TgRunner *runner, int feed)
{
	if (runner->feeds[feed] == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(runner->context);
		size_t bytes = feed_bytes(runner->plan, feed) * runner->capacity;

		runner->feeds[feed] = tg_bulk_zero(tg_memory_allocate(bytes), bytes);
		MemoryContextSwitchTo(previous);
	}
	return runner->feeds[feed];
}

void
tg_runner_borrow(TgRunner *runner, int feed, const void *data)
{
	runner->bound &= runner->feeds[feed] == data;
	runner->feeds[feed] = unconstify(void *, data);
}

TgOperand
tg_runner_operand(const TgRunner *runner, const TgValue *value)
{
	const TgPlace *place = &runner->plan->places[value->id];
	const TgType *type = &value->known.type;

	switch (place->region)
	{
		case TG_REGION_CONSTANT:
			return (TgOperand){type, value->known.data, 0};
		case TG_REGION_FEED:
			return (TgOperand){type, runner->feeds[place->index], tg_type_bytes(type)};
		case TG_REGION_WORK:
			return (TgOperand){type, runner->work + place->index * row_pitch(runner),
							   tg_type_bytes(type)};
		default:
			return (TgOperand){0};
	}
}

static void
bind_operands(TgRunner *runner)
{
	const TgPlan *plan = runner->plan;
	TgOperand *next = runner->operands;
	ListCell *cell;

	for (int feed = 0; feed < list_length(plan->graph->inputs); feed++)
		tg_runner_input(runner, feed);
	foreach(cell, plan->steps)
	{
		const TgCall *call = lfirst(cell);
		const TgNode *node = call->node;

		runner->runs[foreach_current_index(cell)] = (TgRun){
			.params = call->params,
			.ninputs = node->ninputs,
			.noutputs = node->noutputs,
			.in = next,
			.out = next + node->ninputs,
			.scratch = runner->scratch,
			.node = node,
		};
		for (int i = 0; i < node->ninputs; i++)
			*next++ = node->inputs[i] ? tg_runner_operand(runner, node->inputs[i]) : (TgOperand){0};
		for (int i = 0; i < node->noutputs; i++)
			*next++ = tg_runner_operand(runner, node->outputs[i]);
	}
	foreach(cell, plan->graph->outputs)
		runner->fetched[foreach_current_index(cell)] = tg_runner_operand(runner, lfirst(cell));
	runner->bound = true;
}

static void
run_row_by_row(const TgRunner *runner, TgRunFn function, TgRun run)
{
	int count = run.ninputs + run.noutputs;
	int64 rows = run.rows;
	TgOperand *operands = memcpy(runner->one_row, run.in, sizeof(TgOperand) * count);

	run.rows = 1;
	run.in = operands;
	run.out = operands + run.ninputs;
	for (int64 row = 0; row < rows; row++)
	{
		CHECK_FOR_INTERRUPTS();
		function(&run);
		for (int i = 0; i < count; i++)
			if (operands[i].stride != 0)
				operands[i].data = tg_operand_row(&operands[i], 1);
	}
}

static inline void
fence_work(const TgRunner *runner, bool closed)
{
	tg_fence(runner->work, runner->plan->row_bytes * row_pitch(runner), closed);
}

/* Leaves a step the rows of its own operands, and no more of the work region. */
static inline void
fence_step(const TgRunner *runner, const TgRun *run)
{
	fence_work(runner, true);
	for (int i = 0; i < run->ninputs + run->noutputs; i++)
		tg_fence(run->in[i].data, run->in[i].stride * run->rows, false);
}

void
tg_runner_run(TgRunner *runner, int rows, bool *missing)
{
	const TgPlan *plan = runner->plan;
	MemoryContext previous = MemoryContextSwitchTo(runner->arena);
	bool *lost = NULL;
	ListCell *cell;

	Assert(rows > 0 && rows <= runner->capacity);
	MemoryContextReset(runner->arena);
	fence_work(runner, false);
	if (unlikely(!runner->bound))
		bind_operands(runner);
	if (missing != NULL && memchr(missing, true, rows) != NULL)
		lost = palloc0(rows);

	foreach(cell, plan->steps)
	{
		const TgCall *call = lfirst(cell);
		TgRun *run = &runner->runs[foreach_current_index(cell)];

		CHECK_FOR_INTERRUPTS();
		run->rows = rows;
		if (lost != NULL)
		{
			tg_missing_check_node(runner, call->node, rows, missing, lost);
			if (!tg_missing_replace_lost(run, lost))
				break;
		}
		fence_step(runner, run);
		if (rows == 1 || call->many_rows)
			call->run(run);
		else
			run_row_by_row(runner, call->run, *run);
		fence_work(runner, false);
	}
	if (plan->dynamic_nodes != NIL)
	{
		/* Here a row can be lost that had nothing missing. */
		if (missing != NULL && lost == NULL)
			lost = palloc0(rows);
		tg_dynamic_run(runner, rows, missing, lost);
	}

	if (lost != NULL)
	{
		foreach(cell, plan->graph->outputs)
			tg_missing_check(runner, lfirst(cell), rows, missing, lost);
		memcpy(missing, lost, rows);
	}
	MemoryContextSwitchTo(previous);
}

TgTensor
tg_runner_output(const TgRunner *runner, int fetch, int row)
{
	const TgOperand *output = &runner->fetched[fetch];

	if (output->type == NULL)
		return tg_dynamic_output(runner, fetch, row);
	return (TgTensor){*output->type, tg_operand_row(output, row)};
}

size_t
tg_runner_output_stride(const TgRunner *runner, int fetch)
{
	return tg_runner_operand(runner, list_nth(runner->plan->graph->outputs, fetch)).stride;
}
