/*
 * view.h
 *	  A tensor's elements in another order, and copying them out in that order.
 *
 * Transposing, slicing, tiling and broadcasting are all views. A copy is planned once, in the
 * current memory context.
 */
#ifndef TG_OPS_VIEW_H
#define TG_OPS_VIEW_H

#include "ops/op.h"

/* Tiling splits every axis in two. */
#define TG_VIEW_MAX_RANK (2 * TG_MAX_RANK)

typedef struct TgView
{
	int rank;
	int64 dims[TG_VIEW_MAX_RANK];
	int64 steps[TG_VIEW_MAX_RANK]; /* in elements; may be zero or negative */
	int64 start;
} TgView;

typedef struct TgCopy TgCopy;

/* The elements as they lie. */
extern TgView tg_view_of(const TgType *type);

/* The elements broadcast to a shape that they fit. */
extern TgView tg_view_broadcast(const TgType *type, const TgType *shape);

static inline void
tg_view_append(TgView *view, int64 length, int64 step)
{
	Assert(view->rank < TG_VIEW_MAX_RANK);
	view->dims[view->rank] = length;
	view->steps[view->rank++] = step;
}

/* Drops axes of length 1, and joins the neighbours that are one run in all of these views. */
extern void tg_view_simplify(TgView *views, int count);

/* Moves on to the next place in row-major order. Returns false, and zeros, after the last. */
static inline bool
tg_place_next(int64 *place, const int64 *dims, int rank)
{
	for (int axis = rank - 1; axis >= 0; axis--)
	{
		if (++place[axis] < dims[axis])
			return true;
		place[axis] = 0;
	}
	return false;
}

static inline int64
tg_place_offset(const int64 *place, const int64 *steps, int rank)
{
	int64 offset = 0;

	for (int axis = 0; axis < rank; axis++)
		offset += place[axis] * steps[axis];
	return offset;
}

extern TgCopy *tg_copy_plan(TgView view, TgDtype dtype);

/* Copies the view of each of rows inputs, which lie stride bytes apart. */
extern void tg_copy_run(const TgCopy *copy, void *out, const void *in, int64 stride, int64 rows);

/* tg_copy_strided, but open to interrupts. */
extern void tg_copy_rows(void *out, int64 out_step, const void *in, int64 in_step, int64 count,
						 size_t unit);

#endif /* TG_OPS_VIEW_H */
