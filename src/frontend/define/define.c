/*
 * define.c
 *	  Building a definition, and saying where in its source an error lies.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "frontend/define/define.h"
#include "frontend/define/internal.h"

#define QUOTED_CHARACTERS 100

int
tg_define_line(const char *source, const char *at, const char **line_start)
{
	int line = 1;

	*line_start = source;
	for (const char *next = source; next < at; next++)
	{
		if (*next == '\n' || (*next == '\r' && next[1] != '\n'))
		{
			line++;
			*line_start = next + 1;
		}
	}
	return line;
}

/* Most errors come from ops and from tensors' parser, which know nothing of the source. */
static void
locate_error(const TgDefiner *definer, ErrorData *error)
{
	const char *start;
	int line = tg_define_line(definer->source, definer->at, &start);
	int column = pg_mbstrlen_with_len(start, (int) (definer->at - start)) + 1;
	int length;
	int shown;

	start += strspn(start, " \t");
	length = (int) strcspn(start, "\r\n");
	shown = pg_mbcharcliplen(start, length, QUOTED_CHARACTERS);
	error->message = psprintf("line %d, column %d: %s", line, column,
							  tg_define_hide_stand_ins(definer, error->message));
	error->context = psprintf("line %d of the definition: %.*s%s%s%s", line, shown, start,
							  shown < length ? "..." : "", error->context ? "\n" : "",
							  error->context ? error->context : "");
}

TgGraph *
tg_define(const char *source, TgGraph *base)
{
	MemoryContext context = CurrentMemoryContext;
	TgDefiner *definer = palloc0(sizeof(TgDefiner));

	definer->source = source;
	PG_TRY();
	{
		tg_define_build(definer, base);
	}
	PG_CATCH();
	{
		ErrorData *error;

		if (definer->at == NULL || geterrcode() == ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		locate_error(definer, error);
		ReThrowError(error);
	}
	PG_END_TRY();
	return definer->builder->graph;
}
