/*
 * float_runs.c
 *	  Copying a row's float features straight from its tuple, in runs of neighbouring columns.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"

#include "features/tuple.h"
#include "train/float_runs.h"

typedef struct Run
{
	int size; /* of a number */
	int from; /* in the tuple's data */
	int to;	  /* in the buffered row */
	int count;
} Run;

struct TgFloatRuns
{
	TgSpan span;
	int *offsets;
	List *others;
	List *other_places; /* in the row type */
	int nruns;
	Run runs[FLEXIBLE_ARRAY_MEMBER];
};

static void
add_number(TgFloatRuns *runs, Run number)
{
	Run *last = runs->nruns > 0 ? &runs->runs[runs->nruns - 1] : NULL;

	if (last != NULL && last->size == number.size &&
		last->from + last->count * last->size == number.from &&
		last->to + last->count * last->size == number.to)
		last->count++;
	else
		runs->runs[runs->nruns++] = number;
}

TgFloatRuns *
tg_float_runs_create(TupleDesc type, const TgRowLayout *layout)
{
	TgFloatRuns *runs;
	TgSpan span;
	int end = 0;

	for (int f = 0; f < layout->nfields; f++)
		end = Max(end, layout->fields[f].place + 1);
	if (!tg_span_init(&span, type, 0, end))
		return NULL;

	runs = palloc0(offsetof(TgFloatRuns, runs) + layout->nfeatures * sizeof(Run));
	runs->span = span;
	runs->offsets = tg_span_offsets(&span, 0);
	for (int f = 0; f < layout->nfields; f++)
	{
		const TgDataField *field = &layout->fields[f];

		if (field->role == TG_ROLE_FEATURE &&
			(field->reader.type == FLOAT4OID || field->reader.type == FLOAT8OID))
			add_number(runs, (Run){TupleDescAttr(type, field->place)->attlen,
								   runs->offsets[field->place], field->offset, 1});
		else
		{
			runs->others = lappend_int(runs->others, f);
			runs->other_places = lappend_int(runs->other_places, field->place);
		}
	}
	return runs;
}

const List *
tg_float_runs_others(const TgFloatRuns *runs)
{
	return runs->others;
}

bool
tg_float_runs_deform(const TgFloatRuns *runs, HeapTupleHeader tuple, Datum *values, bool *nulls)
{
	const char *data = (const char *) tuple + tuple->t_hoff;
	ListCell *cell;

	if (tg_span_start(&runs->span, tuple) < 0)
		return false;
	foreach(cell, runs->other_places)
	{
		int place = lfirst_int(cell);

		values[place] = fetchatt(TupleDescAttr(runs->span.row, place), data + runs->offsets[place]);
		nulls[place] = false;
	}
	return true;
}

/* Equal numbers must have equal bits: adding 0 turns -0 into 0. */
#define COPY_RUN(type)                                                                             \
	for (int i = 0; i < run.count; i++)                                                            \
	finite &=                                                                                      \
		isfinite(((type *) (row + run.to))[i] = ((const type *) (data + run.from))[i] + 0) != 0

bool
tg_float_runs_copy(const TgFloatRuns *runs, HeapTupleHeader tuple, char *row)
{
	const char *data = (const char *) tuple + tuple->t_hoff;
	bool finite = true;

	for (int r = 0; r < runs->nruns; r++)
	{
		Run run = runs->runs[r];

		if (run.size == sizeof(float))
			COPY_RUN(float);
		else
			COPY_RUN(double);
	}
	return finite;
}
