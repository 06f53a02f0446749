/*
 * history.c
 *	  The record of a training, as text: one line "step metric training validation" for each
 *	  measurement. Everything is allocated in the current memory context.
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "train/history.h"

#define HISTORY_PROPERTY "tgraph.history"

List *
tg_history_add(List *history, int step, const char *metric, double training, double validation)
{
	TgMeasurement *measurement = palloc(sizeof(TgMeasurement));

	*measurement = (TgMeasurement){step, metric, training, validation};
	return lappend(history, measurement);
}

int
tg_history_last_step(const List *history)
{
	return history == NIL ? 0 : ((const TgMeasurement *) llast(history))->step;
}

static TG_NORETURN void
malformed(const List *history)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the model's training history is malformed"),
			errdetail("Line %d of property \"%s\" is not a step, a metric and two numbers.",
					  list_length(history) + 1, HISTORY_PROPERTY));
}

/* Reads a number and the character that must follow it. */
static double
read_number(const char **cursor, char terminator, const List *history)
{
	char *end;
	double number = strtod(*cursor, &end);

	if (end == *cursor || *end != terminator)
		malformed(history);
	*cursor = end + 1;
	return number;
}

List *
tg_history_read(const TgGraph *graph)
{
	const char *cursor = tg_graph_property(graph, HISTORY_PROPERTY);
	List *history = NIL;

	while (cursor != NULL && *cursor != '\0')
	{
		double step = read_number(&cursor, ' ', history);
		size_t length = strspn(cursor, "abcdefghijklmnopqrstuvwxyz0123456789_");
		const char *metric = pnstrdup(cursor, length);
		double training;
		double validation;

		CHECK_FOR_INTERRUPTS();

		/* The bound leaves room to count on from the last step. */
		if (!(step >= 1 && step <= PG_INT32_MAX / 2) || length == 0)
			malformed(history);
		cursor += length;
		training = read_number(&cursor, ' ', history);
		validation = read_number(&cursor, '\n', history);
		history = tg_history_add(history, (int) step, metric, training, validation);
	}
	return history;
}

void
tg_history_write(TgGraph *graph, const List *history)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, history)
	{
		const TgMeasurement *measurement = lfirst(cell);

		appendStringInfo(&text, "%d %s %s %s\n", measurement->step, measurement->metric,
						 double_to_shortest_decimal(measurement->training),
						 double_to_shortest_decimal(measurement->validation));
	}
	tg_graph_set_property(graph, HISTORY_PROPERTY, history == NIL ? NULL : text.data);
}
