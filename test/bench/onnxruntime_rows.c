/*
 * onnxruntime_rows.c
 *	  Times ONNX Runtime's C API, one row a call. The scoring benchmark builds and loads this.
 *
 * The Python wheel has the library but not its header. The API is a table of functions that only
 * ever grows at its end, so the few that are needed are declared here by their places in it.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define API_VERSION 16
#define LOG_ERRORS 3
#define FLOAT_ELEMENTS 1
#define ARENA_ALLOCATOR 1
#define DEFAULT_MEMORY 0

typedef void (*Function)(void);

typedef struct ApiBase
{
	const Function *(*get_api)(uint32_t version);
} ApiBase;

/* The function at a place, by its result and parameters. A status is NULL for success. */
#define API(place, result, ...) ((result(*)(__VA_ARGS__)) api[place])
#define GetErrorMessage API(2, const char *, void *)
#define CreateEnv API(3, void *, int, const char *, void **)
#define DisableTelemetryEvents API(6, void *, void *)
#define CreateSession API(7, void *, void *, const char *, void *, void **)
#define Run                                                                                        \
	API(9, void *, void *, void *, const char **, void **, size_t, const char **, size_t, void **)
#define CreateSessionOptions API(10, void *, void **)
#define SetIntraOpNumThreads API(24, void *, void *, int)
#define CreateTensorWithData                                                                       \
	API(49, void *, void *, void *, size_t, const int64_t *, size_t, int, void **)
#define GetTensorMutableData API(51, void *, void *, void **)
#define CreateCpuMemoryInfo API(69, void *, int, int, void **)
#define ReleaseSession API(95, void, void *)

extern double time_rows(const char *library, const char *model, const char *input_name,
						const char *output_name, const int64_t *shape, int rank, const float *rows,
						int count, float *answers, int width);

static const Function *api;

static void
check(void *status)
{
	if (status == NULL)
		return;
	fprintf(stderr, "ONNX Runtime: %s\n", GetErrorMessage(status));
	exit(1);
}

static void *
open_session(const char *library, const char *model)
{
	void *handle = dlopen(library, RTLD_NOW);
	void *environment;
	void *options;
	void *session;

	if (handle == NULL)
	{
		fprintf(stderr, "%s\n", dlerror());
		exit(1);
	}
	api = ((const ApiBase *(*) (void) ) dlsym(handle, "OrtGetApiBase"))()->get_api(API_VERSION);
	check(CreateEnv(LOG_ERRORS, "bench", &environment));
	check(DisableTelemetryEvents(environment));
	check(CreateSessionOptions(&options));
	check(SetIntraOpNumThreads(options, 1));
	check(CreateSession(environment, model, options, &session));
	return session;
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

/*
 * Returns the seconds a row of the best of three passes, and gives width answers for each row. The
 * input and the output are made once and reused, which is the fastest way to call it.
 */
double
time_rows(const char *library, const char *model, const char *input_name, const char *output_name,
		  const int64_t *shape, int rank, const float *rows, int count, float *answers, int width)
{
	void *session = open_session(library, model);
	size_t elements = 1;
	double best = 1e9;
	float *row;
	void *memory;
	void *input;
	void *output = NULL;
	void *answer;

	for (int axis = 0; axis < rank; axis++)
		elements *= shape[axis];
	row = calloc(elements, sizeof(float));
	check(CreateCpuMemoryInfo(ARENA_ALLOCATOR, DEFAULT_MEMORY, &memory));
	check(CreateTensorWithData(memory, row, elements * sizeof(float), shape, rank, FLOAT_ELEMENTS,
							   &input));
	check(Run(session, NULL, &input_name, &input, 1, &output_name, 1, &output));
	check(GetTensorMutableData(output, &answer));

	for (int pass = 0; pass < 3; pass++)
	{
		double start = now();
		double seconds;

		for (int i = 0; i < count; i++)
		{
			memcpy(row, rows + i * elements, elements * sizeof(float));
			check(Run(session, NULL, &input_name, &input, 1, &output_name, 1, &output));
			memcpy(answers + (size_t) i * width, answer, width * sizeof(float));
		}
		seconds = now() - start;
		best = seconds < best ? seconds : best;
	}
	ReleaseSession(session);
	free(row);
	return best / count;
}
