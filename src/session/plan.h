/*
 * plan.h
 *	  The inside of plans and runners, for this folder alone.
 *
 * A plan has up to three parts. Its steps have shapes known at compile time, and run on a whole
 * batch. Its dynamic nodes have outputs whose shapes depend on the data, and run row by row. What
 * depends on those is the rest: a session of its own, fed with the frontier, so that it is compiled
 * for the shapes that turn up and runs rows of like shape together.
 */
#ifndef TG_SESSION_PLAN_H
#define TG_SESSION_PLAN_H

#include "lib/ilist.h"

#include "session/session.h"

typedef enum TgRegion
{
	TG_REGION_CONSTANT, /* the value's own elements, the same for every row */
	TG_REGION_FEED,		/* index is the feed */
	TG_REGION_WORK,		/* index is an offset, in bytes for each row */
	TG_REGION_DYNAMIC,	/* index counts the outputs of dynamic nodes */
	TG_REGION_REST		/* index is a fetch of the rest */
} TgRegion;

typedef struct TgPlace
{
	TgRegion region;
	size_t index;
} TgPlace;

struct TgPlan
{
	MemoryContext context;
	TgPurpose purpose;
	TgStore *store;	 /* the session's */
	TgGraph *graph;	 /* lowered; its inputs are the feeds and its outputs the fetches */
	TgPlace *places; /* by value id */

	/* Which values, by id, a missing feature can reach as NaN. */
	bool *may_be_missing;

	List *steps;	  /* prepared TgCalls */
	int noperands;	  /* of all steps */
	int max_operands; /* of one step */
	size_t row_bytes; /* of the work region */
	size_t scratch_bytes;
	size_t weight_bytes; /* what the steps read of constants */
	double cost;

	List *dynamic_nodes;
	int ndynamic_values;
	TgSession *rest; /* NULL if nothing depends on the dynamic nodes */
	List *frontier;
	List *rest_fetches;

	/* The session's bookkeeping, which alone changes. */
	List *feeds; /* as requested: values of the session's graph */
	List *fetches;
	dlist_node link;
	dlist_head runners;
	MemoryContextCallback on_delete;
};

struct TgRunner
{
	MemoryContext context;
	MemoryContext arena; /* whatever one run allocates */
	TgPlan *plan;		 /* NULL once the plan has gone, when all that is left is to be freed */
	dlist_node link;	 /* among the plan's runners */
	MemoryContextCallback on_delete;

	int capacity;
	char **feeds; /* NULL until a feed is given room or borrowed */
	char *work;
	void *scratch;
	bool bound;			 /* runs and operands point to the current feeds */
	TgRun *runs;		 /* for each step */
	TgOperand *operands; /* of all steps */
	TgOperand *one_row;	 /* for a step that is run row by row */
	TgOperand *fetched;	 /* for each fetch; no type if that depends on the data */
	struct TgDynamicRun *dynamic;
};

/* Whether a row takes so long that compiling the plan again would hardly show. */
static inline bool
tg_plan_is_heavy(const TgPlan *plan)
{
	return plan->cost > 500000;
}

/* compile.c: fills in a new plan, in the current context. */
extern void tg_plan_compile(TgPlan *plan, const TgGraph *graph, const TgRequest *request,
							TgStore *store);

/* compact.c: a copy that needs nothing of the lowered graph's context; NULL if it has subgraphs. */
extern TgGraph *tg_plan_compact_graph(const TgGraph *lowered, const TgGraph *source,
									  const TgStore *store);

/* buffers.c: gives every value that the steps make a place in the work region. */
extern void tg_plan_place_buffers(TgPlan *plan);

/* runner.c: where a value whose type the plan knows lies. */
extern TgOperand tg_runner_operand(const TgRunner *runner, const TgValue *value);

/* missing.c */
extern bool *tg_missing_trace(const TgPlan *plan);

/* Sets lost[row] for the rows of missing[] in which this value has a NaN. */
extern void tg_missing_check(const TgRunner *runner, const TgValue *value, int rows,
							 const bool *missing, bool *lost);
extern void tg_missing_check_node(const TgRunner *runner, const TgNode *node, int rows,
								  const bool *missing, bool *lost);

/* Gives a step's lost rows the inputs of one that is not. False if all are lost. */
extern bool tg_missing_replace_lost(const TgRun *run, const bool *lost);
extern bool tg_missing_in(const TgTensor *tensor);

/* Whether the node is a tokenizer that gave no token at all. */
extern bool tg_missing_tokens(const TgNode *node, const TgTensor *outputs);

/* dynamic.c: runs the dynamic nodes and the rest, after the steps. missing and lost may be NULL. */
extern void tg_dynamic_run(TgRunner *runner, int rows, const bool *missing, bool *lost);
extern TgTensor tg_dynamic_output(const TgRunner *runner, int fetch, int row);

#endif /* TG_SESSION_PLAN_H */
