/*
 * view.c
 *	  Copying a tensor's elements out in another order.
 *
 * The last axes that lie end to end in the input move as one piece. A view of few pieces is copied
 * by a table of their offsets, which costs nothing per axis and so suits many tiny rows. Any other
 * is copied in tiles that span its last axis and the axis along which the input is densest.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/copy.h"
#include "ops/operands.h"
#include "ops/shapes/view.h"

#define TABLE_PIECES 256
#define TINY_TILE 16
#define TILE_WIDTH 256
#define TILE_PIECES 4096

struct TgCopy
{
	size_t unit; /* bytes in a piece */
	int64 pieces;
	int64 *offsets; /* of every piece, or NULL */

	/* In bytes. With tiles, the last two axes are theirs. */
	TgView in;
	int64 out_steps[TG_VIEW_MAX_RANK];
};

TgView
tg_view_of(const TgType *type)
{
	TgView view = {.rank = type->rank};
	int64 step = 1;

	for (int axis = type->rank - 1; axis >= 0; axis--)
	{
		view.dims[axis] = type->dims[axis];
		view.steps[axis] = step;
		step *= type->dims[axis];
	}
	return view;
}

TgView
tg_view_broadcast(const TgType *type, const TgType *shape)
{
	TgView view = {.rank = shape->rank};
	int64 step = 1;

	for (int axis = shape->rank - 1, own = type->rank - 1; axis >= 0; axis--, own--)
	{
		view.dims[axis] = shape->dims[axis];
		if (own >= 0 && type->dims[own] != 1)
		{
			view.steps[axis] = step;
			step *= type->dims[own];
		}
	}
	return view;
}

void
tg_view_simplify(TgView *views, int count)
{
	int rank = 0;

	for (int axis = 0; axis < views[0].rank; axis++)
	{
		int64 length = views[0].dims[axis];
		bool joins = rank > 0;

		if (length == 1)
			continue;
		for (int i = 0; joins && i < count; i++)
			joins = views[i].steps[rank - 1] == views[i].steps[axis] * length;
		if (joins)
			length *= views[0].dims[--rank];
		for (int i = 0; i < count; i++)
		{
			views[i].dims[rank] = length;
			views[i].steps[rank] = views[i].steps[axis];
		}
		rank++;
	}
	for (int i = 0; i < count; i++)
		views[i].rank = rank;
}

static void
swap_axes(int64 *values, int a, int b)
{
	int64 kept = values[a];

	values[a] = values[b];
	values[b] = kept;
}

static void
choose_tile_axis(TgCopy *copy)
{
	TgView *in = &copy->in;
	int second = in->rank - 2;
	int densest = second;

	for (int axis = 0; axis < second; axis++)
		if (in->steps[axis] != 0 && llabs(in->steps[axis]) < llabs(in->steps[densest]))
			densest = axis;

	/* A tiny tile would be all overhead, so any longer axis is better. */
	for (int axis = 0; axis <= second; axis++)
		if (in->dims[densest] * in->dims[second + 1] < TINY_TILE &&
			in->dims[axis] > in->dims[densest])
			densest = axis;
	swap_axes(in->dims, densest, second);
	swap_axes(in->steps, densest, second);
	swap_axes(copy->out_steps, densest, second);
}

TgCopy *
tg_copy_plan(TgView view, TgDtype dtype)
{
	TgCopy *copy = palloc(sizeof(TgCopy));
	int64 size = (int64) tg_dtype_size(dtype);

	tg_view_simplify(&view, 1);
	copy->unit = size;
	if (view.rank > 0 && view.steps[view.rank - 1] == 1)
		copy->unit *= view.dims[--view.rank];
	copy->pieces = copy->unit > 0;
	copy->offsets = NULL;
	view.start *= size;
	for (int axis = view.rank - 1; axis >= 0; axis--)
	{
		view.steps[axis] *= size;
		copy->out_steps[axis] = copy->pieces * (int64) copy->unit;
		copy->pieces *= view.dims[axis];
	}
	copy->in = view;

	if (copy->pieces > 1 && copy->pieces <= TABLE_PIECES)
	{
		int64 place[TG_VIEW_MAX_RANK] = {0};

		copy->offsets = palloc(sizeof(int64) * copy->pieces);
		for (int64 i = 0; i < copy->pieces; i++, tg_place_next(place, view.dims, view.rank))
			copy->offsets[i] = tg_place_offset(place, view.steps, view.rank);
	}
	else if (view.rank >= 2)
		choose_tile_axis(copy);
	return copy;
}

void
tg_copy_rows(void *out, int64 out_step, const void *in, int64 in_step, int64 count, size_t unit)
{
	int64 most = unit <= 256 ? TG_INTERRUPT_ELEMENTS / 4 : 1;

	for (int64 done = 0; done < count && unit > 0; done += most)
	{
		CHECK_FOR_INTERRUPTS();
		tg_copy_strided((char *) out + done * out_step, out_step,
						(const char *) in + done * in_step, in_step, Min(most, count - done), unit);
	}
}

static void
copy_tiles(const TgCopy *copy, char *out, const char *in)
{
	int axis = copy->in.rank - 2;
	int64 rows = copy->in.dims[axis], columns = copy->in.dims[axis + 1];
	int64 row_step = copy->in.steps[axis], column_step = copy->in.steps[axis + 1];

	/* Where the input is read in its own order anyway, tiles only bound the work. */
	bool in_order = llabs(column_step) <= llabs(row_step) || row_step == 0;
	int64 width = in_order ? TILE_PIECES : TILE_WIDTH;
	int64 height = TILE_PIECES / Min(width, columns);

	for (int64 row = 0; row < rows; row += height)
		for (int64 column = 0; column < columns; column += width)
		{
			CHECK_FOR_INTERRUPTS();
			tg_copy_matrix(out + row * copy->out_steps[axis] + column * copy->unit,
						   copy->out_steps[axis], in + row * row_step + column * column_step,
						   row_step, column_step, Min(height, rows - row),
						   Min(width, columns - column), copy->unit);
		}
}

static void
copy_one(const TgCopy *copy, char *out, const char *in)
{
	const TgView *view = &copy->in;
	int64 place[TG_VIEW_MAX_RANK] = {0};
	int outer = view->rank - 2;

	if (view->rank == 1)
	{
		tg_copy_rows(out, (int64) copy->unit, in, view->steps[0], view->dims[0], copy->unit);
		return;
	}
	do
		copy_tiles(copy, out + tg_place_offset(place, copy->out_steps, outer),
				   in + tg_place_offset(place, view->steps, outer));
	while (tg_place_next(place, view->dims, outer));
}

void
tg_copy_run(const TgCopy *copy, void *out, const void *in, int64 stride, int64 rows)
{
	const char *first = (const char *) in + copy->in.start;

	if (copy->pieces == 1)
		tg_copy_rows(out, (int64) copy->unit, first, stride, rows, copy->unit);
	else if (copy->offsets != NULL)
		tg_copy_picked(out, first, stride, rows, copy->offsets, copy->pieces, copy->unit);
	else if (copy->pieces > 0)
		for (int64 row = 0; row < rows; row++)
			copy_one(copy, (char *) out + row * copy->pieces * copy->unit, first + row * stride);
}
