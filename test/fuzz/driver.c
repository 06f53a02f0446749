/*
 * driver.c
 *	  Running libFuzzer inside a backend, on a SQL function that takes the input as bytea.
 *
 * An error is a fine answer, unless it is an internal one. A slow input is cancelled, and one that
 * goes on regardless is a fault. Time is the processor's, so a busy machine reports nothing false.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "fuzz.h"

/* An input is cancelled after the first tick. The sanitizers slow some loops fifty times. */
#define TICK_MICROSECONDS 200000
#define MAX_TICKS 20

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8 *, size_t))
	__attribute__((weak));

static FmgrInfo target;
static volatile sig_atomic_t ticks;

void
fuzz_fail(const char *format, ...)
{
	va_list arguments;

	fputs("\nFAULT: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputs("\n", stderr);
	abort();
}

/* For PG_CATCH. */
static ErrorData *
take_error(MemoryContext context)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTERNAL_ERROR)
		fuzz_fail("%s (%s:%d)\n%s\n%s", error->message, error->filename, error->lineno,
				  error->detail ? error->detail : "", error->context ? error->context : "");
	return error;
}

char *
fuzz_attempt(void (*step)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		step(argument);
	}
	PG_CATCH();
	{
		error = take_error(context);
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
	}
	PG_END_TRY();
	return error ? error->message : NULL;
}

static void
on_tick(int signal)
{
	if (++ticks > MAX_TICKS)
		fuzz_fail("the input ignores a cancel");
	QueryCancelPending = true;
	InterruptPending = true;
}

static void
set_timer(int microseconds)
{
	struct itimerval timer = {{0, microseconds}, {0, microseconds}};

	setitimer(ITIMER_PROF, &timer, NULL);
	ticks = 0;
	QueryCancelPending = false;
}

static int
run_input(const uint8 *bytes, size_t size)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext work = AllocSetContextCreate(caller, "fuzz input", ALLOCSET_DEFAULT_SIZES);
	ResourceOwner owner = CurrentResourceOwner;
	bytea *input = MemoryContextAlloc(work, VARHDRSZ + size);

	SET_VARSIZE(input, VARHDRSZ + size);
	memcpy(VARDATA(input), bytes, size);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(work);
	set_timer(TICK_MICROSECONDS);
	PG_TRY();
	{
		FunctionCall1(&target, PointerGetDatum(input));
	}
	PG_CATCH();
	{
		take_error(work);
	}
	PG_END_TRY();
	set_timer(0);
	RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return 0;
}

static void
report_time(void)
{
	fprintf(stderr, "Processor time: %.0f s\n", (double) clock() / CLOCKS_PER_SEC);
}

/* libFuzzer never returns: it ends the backend, having written to the log. */
PG_FUNCTION_INFO_V1(fuzz_run);
Datum
fuzz_run(PG_FUNCTION_ARGS)
{
	Datum *flags;
	int count;
	char **arguments;

	if (LLVMFuzzerRunDriver == NULL)
		elog(ERROR, "libFuzzer is not preloaded");
	fmgr_info(PG_GETARG_OID(0), &target);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), TEXTOID, -1, false, TYPALIGN_INT, &flags, NULL,
					  &count);
	arguments = palloc0(sizeof(char *) * (count + 2));
	arguments[0] = "postgres";
	for (int i = 0; i < count; i++)
		arguments[i + 1] = TextDatumGetCString(flags[i]);
	count++;
	if (freopen(text_to_cstring(PG_GETARG_TEXT_PP(1)), "a", stderr) == NULL)
		elog(ERROR, "could not open the log: %m");
	setvbuf(stderr, NULL, _IONBF, 0);
	atexit(report_time);
	pqsignal(SIGPROF, on_tick);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&count, &arguments, run_input));
}

PG_FUNCTION_INFO_V1(fuzz_write_file);
Datum
fuzz_write_file(PG_FUNCTION_ARGS)
{
	const bytea *content = PG_GETARG_BYTEA_PP(1);
	FILE *file = fopen(text_to_cstring(PG_GETARG_TEXT_PP(0)), "wb");

	if (file == NULL ||
		fwrite(VARDATA_ANY(content), 1, VARSIZE_ANY_EXHDR(content), file) !=
			VARSIZE_ANY_EXHDR(content) ||
		fclose(file) != 0)
		elog(ERROR, "could not write a seed: %m");
	PG_RETURN_VOID();
}
