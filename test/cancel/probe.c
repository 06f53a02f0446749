/*
 * probe.c
 *	  Measuring the longest that a statement would leave a cancel waiting.
 *
 * A timer keeps setting InterruptPending with nothing behind it, and the next check for interrupts
 * clears it. So one run finds the longest stretch without a check. The time is the processor's,
 * which a busy machine does not lengthen.
 */
#include "postgres.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

#define TICK_MICROSECONDS 4000
#define MAX_FRAMES 8
#define OWN_FRAMES 2

static double pending_since;
static double longest;
static void *frames[MAX_FRAMES]; /* of the longest stretch */
static int nframes;

static double
milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void
on_tick(int signal)
{
	if (!InterruptPending)
		pending_since = milliseconds();
	else if (milliseconds() - pending_since > longest)
	{
		longest = milliseconds() - pending_since;
		nframes = backtrace(frames, MAX_FRAMES);
	}
	InterruptPending = true;
}

static void
set_timer(int microseconds)
{
	struct itimerval timer = {{0, microseconds}, {0, microseconds}};

	setitimer(ITIMER_PROF, &timer, NULL);
}

PG_FUNCTION_INFO_V1(probe);
Datum
probe(PG_FUNCTION_ARGS)
{
	double start = milliseconds();
	StringInfoData place;
	TupleDesc row;
	Datum values[3];
	bool nulls[3] = {false};
	char **names;

	/* The first call loads a library, which a signal handler must not. */
	backtrace(frames, MAX_FRAMES);
	nframes = 0;
	longest = 0;
	pending_since = start;
	pqsignal(SIGPROF, on_tick);
	SPI_connect();
	set_timer(TICK_MICROSECONDS);
	PG_TRY();
	{
		SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, 0);
	}
	PG_FINALLY();
	{
		set_timer(0);
	}
	PG_END_TRY();
	SPI_finish();

	initStringInfo(&place);
	names = backtrace_symbols(frames, nframes);
	for (int i = OWN_FRAMES; names != NULL && i < nframes; i++)
	{
		const char *name = strrchr(names[i], '/') ? strrchr(names[i], '/') + 1 : names[i];

		if (strstr(name, ".so") != NULL)
			appendStringInfo(&place, "%.*s ", (int) strcspn(name, " "), name);
	}
	free(names);
	values[0] = Int32GetDatum((int) (milliseconds() - start));
	values[1] = Int32GetDatum((int) longest);
	values[2] = CStringGetTextDatum(place.data);
	get_call_result_type(fcinfo, NULL, &row);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(row), values, nulls));
}
