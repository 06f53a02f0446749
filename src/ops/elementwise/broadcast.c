/*
 * broadcast.c
 *	  Running an element-wise kernel on inputs that broadcast, for any number of rows.
 *
 * The output's last axes form a cell, and the axis before them is a series of cells; if a row is
 * one cell, the rows are the series. A kernel call takes a whole series if no input repeats within
 * it but single elements, and one cell if cells are long. Otherwise the inputs that repeat are
 * spread out into buffers, a block of cells at a time, so that tiny cells still fill whole vectors.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/elementwise/broadcast.h"
#include "ops/shapes/view.h"

#define BUFFER_BYTES 4096

/* The most elements in a cell of several axes: of any type, they fit a buffer. */
#define JOINED_CELL ((int64) (BUFFER_BYTES / sizeof(TgString)))

/*
 * A kernel call for each cell is faster than spreading inputs for each, or for all, from here on.
 */
#define MEDIUM_CELL 16
#define LONG_CELL 128

/* What an input holds of a cell. */
typedef enum Share
{
	SHARE_ALL,
	SHARE_ONE,
	SHARE_SOME
} Share;

typedef struct Input
{
	Share share;
	int64 size;
	int64 steps[TG_MAX_RANK]; /* bytes, for the axes before the cell */
	TgCopy *spread;			  /* NULL if cells are too long to need it */
} Input;

typedef struct Broadcast
{
	TgMapFn kernel;
	TgMapInputs one_row; /* all but the data */
	bool one_call;		 /* takes a lone row */
	int ninputs;
	int64 out_size;
	int64 cell;
	int64 block; /* cells that fit a buffer */
	int rank;	 /* of the axes before the cell */
	int64 dims[TG_MAX_RANK];
	Input in[TG_MAP_MAX_INPUTS];
} Broadcast;

/* Cells, and where each input has them. */
typedef struct Series
{
	int64 count;
	char *out;
	const char *in[TG_MAP_MAX_INPUTS];
	int64 step[TG_MAP_MAX_INPUTS];
} Series;

TgType
tg_broadcast_type(const TgNode *node, TgDtype dtype)
{
	TgType type = *tg_input_type(node, 0);

	type.dtype = dtype;
	for (int i = 1; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && !tg_shape_broadcast(&type, tg_input_type(node, i), &type))
			tg_node_invalid(
				node, "shape mismatch for input %d: expected one that broadcasts with %s, found %s",
				i + 1, tg_shape_text(&type), tg_shape_text(tg_input_type(node, i)));
	return type;
}

uint32
tg_map_dtypes(TgMap map)
{
	static uint32 known[TG_MAP_LIMIT];

	if (known[map] == 0)
		for (TgDtype dtype = 0; dtype < TG_DTYPE_LIMIT; dtype++)
			if (tg_map_kernel(map, dtype, TG_ISA_GENERIC) != NULL)
				known[map] |= TG_DTYPE_BIT(dtype);
	return known[map];
}

static void
plan_input(Broadcast *plan, Input *input, const TgView *view, TgDtype dtype)
{
	TgView cell = {0};
	int repeating = 0;

	for (int axis = 0; axis < plan->rank; axis++)
		input->steps[axis] = view->steps[axis] * input->size;
	for (int axis = plan->rank; axis < view->rank; axis++)
	{
		tg_view_append(&cell, view->dims[axis], view->steps[axis]);
		repeating += view->steps[axis] == 0;
	}
	input->share = repeating == cell.rank ? SHARE_ONE : repeating == 0 ? SHARE_ALL : SHARE_SOME;
	input->spread = plan->block > 0 ? tg_copy_plan(cell, dtype) : NULL;
}

void
tg_broadcast_prepare(TgCall *call, TgMapFn kernel, int ninputs, float alpha, float beta)
{
	Broadcast *plan = palloc(sizeof(Broadcast));
	TgView views[TG_MAP_MAX_INPUTS];
	int64 widest = 1;
	bool joins;

	plan->kernel = kernel;
	plan->one_row = (TgMapInputs){.alpha = alpha, .beta = beta};
	plan->ninputs = ninputs;
	plan->out_size = (int64) tg_dtype_size(call->out[0].dtype);
	for (int i = 0; i < ninputs; i++)
	{
		views[i] = tg_view_broadcast(&call->in[i]->type, &call->out[0]);
		plan->in[i].size = (int64) tg_dtype_size(call->in[i]->type.dtype);
		widest = Max(widest, plan->in[i].size);
	}
	tg_view_simplify(views, ninputs);
	memcpy(plan->dims, views[0].dims, sizeof(plan->dims));

	plan->rank = views[0].rank;
	plan->cell = plan->rank > 0 ? plan->dims[--plan->rank] : 1;
	joins = plan->cell < MEDIUM_CELL;
	while (joins && plan->rank > 0 && plan->cell * plan->dims[plan->rank - 1] <= JOINED_CELL)
		plan->cell *= plan->dims[--plan->rank];
	plan->block = joins || plan->cell < LONG_CELL ? BUFFER_BYTES / (plan->cell * widest) : 0;

	plan->one_call = plan->rank == 0 && plan->cell <= TG_INTERRUPT_ELEMENTS;
	for (int i = 0; i < ninputs; i++)
	{
		plan_input(plan, &plan->in[i], &views[i], call->in[i]->type.dtype);
		plan->one_row.single[i] = plan->in[i].share == SHARE_ONE && ninputs > 1;
		plan->one_call &= plan->in[i].share != SHARE_SOME;
	}
	call->params = plan;
}

static void
run_flat(const Broadcast *plan, char *out, TgMapInputs *in, int64 count)
{
	for (; count > TG_INTERRUPT_ELEMENTS; count -= TG_INTERRUPT_ELEMENTS)
	{
		plan->kernel(out, in, TG_INTERRUPT_ELEMENTS);
		out += TG_INTERRUPT_ELEMENTS * plan->out_size;
		for (int i = 0; i < plan->ninputs; i++)
			if (!in->single[i])
				in->data[i] = (const char *) in->data[i] + TG_INTERRUPT_ELEMENTS * plan->in[i].size;
		CHECK_FOR_INTERRUPTS();
	}
	plan->kernel(out, in, count);
}

static void
run_by_cell(const Broadcast *plan, const Series *series, TgMapInputs *in)
{
	for (int64 cell = 0; cell < series->count; cell++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < plan->ninputs; i++)
		{
			in->data[i] = series->in[i] + cell * series->step[i];
			in->single[i] = plan->in[i].share == SHARE_ONE;
		}
		run_flat(plan, series->out + cell * plan->cell * plan->out_size, in, plan->cell);
	}
}

static pg_noinline void
run_by_block(const Broadcast *plan, const Series *series, TgMapInputs *in, uint32 repeating)
{
	char buffers[TG_MAP_MAX_INPUTS][BUFFER_BYTES] pg_attribute_aligned(TG_ALIGNMENT);

	for (int64 first = 0; first < series->count; first += plan->block)
	{
		int64 cells = Min(plan->block, series->count - first);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < plan->ninputs; i++)
		{
			in->data[i] = series->in[i] + first * series->step[i];
			if (!(repeating & (1U << i)))
				continue;
			if (first == 0 || series->step[i] != 0)
				tg_copy_run(plan->in[i].spread, buffers[i], in->data[i], series->step[i], cells);
			in->data[i] = buffers[i];
		}
		plan->kernel(series->out + first * plan->cell * plan->out_size, in, cells * plan->cell);
	}
}

static pg_attribute_always_inline void
run_series(const Broadcast *plan, const Series *series)
{
	TgMapInputs in = plan->one_row;
	uint32 repeating = 0;
	bool by_cell_fits = true;
	bool spreads_each = false;

	for (int i = 0; i < plan->ninputs; i++)
	{
		Share share = plan->in[i].share;
		bool moves = series->count > 1 && series->step[i] != 0;
		bool whole = share == SHARE_ALL || plan->cell == 1;

		in.data[i] = series->in[i];
		in.single[i] = share == SHARE_ONE && !moves && plan->ninputs > 1;
		if (in.single[i] || (whole && (moves || series->count == 1)))
			continue;
		repeating |= 1U << i;
		by_cell_fits &= share != SHARE_SOME;
		spreads_each |= moves;
	}
	if (repeating == 0)
		run_flat(plan, series->out, &in, series->count * plan->cell);
	else if (plan->block == 0 || (by_cell_fits && spreads_each && plan->cell >= MEDIUM_CELL))
		run_by_cell(plan, series, &in);
	else
		run_by_block(plan, series, &in, repeating);
}

static void
run_row(const Broadcast *plan, const TgRun *run, int64 row)
{
	int outer = plan->rank - 1;
	int64 place[TG_MAX_RANK] = {0};
	Series series = {.count = plan->dims[outer], .out = tg_operand_row(&run->out[0], row)};

	do
	{
		for (int i = 0; i < plan->ninputs; i++)
		{
			series.in[i] = (const char *) tg_operand_row(&run->in[i], row) +
						   tg_place_offset(place, plan->in[i].steps, outer);
			series.step[i] = plan->in[i].steps[outer];
		}
		run_series(plan, &series);
		series.out += series.count * plan->cell * plan->out_size;
	} while (tg_place_next(place, plan->dims, outer));
}

static pg_noinline void
run_rows(const Broadcast *plan, const TgRun *run)
{
	Series series;

	if (plan->rank > 0)
	{
		for (int64 row = 0; row < run->rows; row++)
			run_row(plan, run, row);
		return;
	}
	series.count = run->rows;
	series.out = run->out[0].data;
	for (int i = 0; i < plan->ninputs; i++)
	{
		series.in[i] = run->in[i].data;
		series.step[i] = (int64) run->in[i].stride;
	}
	run_series(plan, &series);
}

void
tg_broadcast_run(const TgRun *run)
{
	const Broadcast *plan = run->params;
	TgMapInputs in = plan->one_row;

	if (run->rows > 1 || !plan->one_call)
	{
		run_rows(plan, run);
		return;
	}
	for (int i = 0; i < plan->ninputs; i++)
		in.data[i] = run->in[i].data;
	plan->kernel(run->out[0].data, &in, plan->cell);
}
