/*
 * session.h
 *	  Compiling a graph and running it.
 *
 * A session holds a graph's prepared weights and its plans, one for each combination of feeds,
 * their types, and fetches. Plans are immutable. What changes during a run is in a runner, which
 * belongs to the caller.
 */
#ifndef TG_SESSION_SESSION_H
#define TG_SESSION_SESSION_H

#include "ops/store.h"

typedef struct TgSession TgSession;
typedef struct TgPlan TgPlan;
typedef struct TgRunner TgRunner;

typedef struct TgRequest
{
	TgPurpose purpose;	 /* TG_PURPOSE_ROWS or TG_PURPOSE_TENSORS */
	const List *feeds;	 /* any values of the graph, constants too */
	const TgType *types; /* of the feeds, for one row */
	const List *fetches;
} TgRequest;

/*
 * The session lives in the current memory context, and must outlive its runners. It never changes
 * the graph. With no store it makes its own.
 */
extern TgSession *tg_session_create(const TgGraph *graph, TgStore *store);

/* Finds or compiles a plan. Unless a runner holds it, it lasts only until the next call. */
extern TgPlan *tg_session_plan(TgSession *session, const TgRequest *request);

/* A fetch's type for one row; TG_UNTYPED if it depends on the data. */
extern const TgType *tg_plan_output_type(const TgPlan *plan, int fetch);

/* Nanoseconds a row in a batch, roughly. */
extern double tg_plan_cost(const TgPlan *plan);

/* One line of tgraph.plan. */
typedef struct TgStepSummary
{
	const TgNode *node;
	const char *kernel;
} TgStepSummary;

extern List *tg_plan_summary(const TgPlan *plan);

/*
 * Makes room for up to max_rows rows, or for fewer where more would not be faster or would not fit
 * in tgraph.work_mem. The runner goes with the current memory context, or with tg_runner_free.
 */
extern TgRunner *tg_runner_create(TgPlan *plan, int max_rows);
extern void tg_runner_free(TgRunner *runner);
extern int tg_runner_capacity(const TgRunner *runner);

/* Where a feed's rows go, one after the other. Runs change only rows that they lose. */
extern void *tg_runner_input(TgRunner *runner, int feed);

/* Has runs read a feed from the caller's memory instead. */
extern void tg_runner_borrow(TgRunner *runner, int feed, const void *data);

/*
 * missing may be NULL. Otherwise it says which rows have NaN for a missing feature, and comes back
 * set for just those where one reached an output or an op with no rule for it, or that lack tokens.
 */
extern void tg_runner_run(TgRunner *runner, int rows, bool *missing);

/*
 * Valid until the next run. The rows of a fetch whose type the plan knows lie stride bytes apart.
 */
extern TgTensor tg_runner_output(const TgRunner *runner, int fetch, int row);
extern size_t tg_runner_output_stride(const TgRunner *runner, int fetch);

/* Runs once on whole tensors. Returns copies of the fetches. */
extern TgTensor *tg_session_run(TgSession *session, const List *feeds, const TgTensor *tensors,
								const List *fetches);

#endif /* TG_SESSION_SESSION_H */
