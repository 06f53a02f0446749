/*
 * session.c
 *	  A graph's plans, kept by request, the least recently used going first.
 *
 * Each plan has a context of its own. It joins the session's only when it is complete, so a failed
 * compilation leaves nothing behind.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "session/plan.h"

/* A model has a plan for each shape of its inputs, and for text each length is another shape. */
#define MAX_PLANS 1024
#define MAX_PLAN_BYTES ((size_t) 64 * 1024 * 1024)

/* Few heavy ones are kept, so that a large model costs each backend little beside its weights. */
#define MAX_HEAVY_PLANS 2

struct TgSession
{
	MemoryContext context;
	const TgGraph *graph;
	TgStore *store;
	dlist_head plans; /* the most recently used first */
};

TgSession *
tg_session_create(const TgGraph *graph, TgStore *store)
{
	TgSession *session = palloc(sizeof(TgSession));

	session->context = CurrentMemoryContext;
	session->graph = graph;
	session->store = store ? store : tg_store_create();
	dlist_init(&session->plans);
	return session;
}

static bool
same_values(const List *a, const List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = 0; i < list_length(a); i++)
		if (list_nth(a, i) != list_nth(b, i))
			return false;
	return true;
}

static bool
plan_answers(const TgPlan *plan, const TgRequest *request)
{
	ListCell *cell;

	if (plan->purpose != request->purpose || !same_values(plan->feeds, request->feeds))
		return false;
	foreach(cell, plan->graph->inputs)
		if (!tg_type_equal(&((TgValue *) lfirst(cell))->known.type,
						   &request->types[foreach_current_index(cell)]))
			return false;
	return same_values(plan->fetches, request->fetches);
}

static void
drop_old_plans(TgSession *session)
{
	dlist_mutable_iter iter;
	size_t bytes = 0;
	int count = 0;
	int heavy = 0;

	dlist_foreach_modify(iter, &session->plans)
	{
		TgPlan *plan = dlist_container(TgPlan, link, iter.cur);
		bool surplus = tg_plan_is_heavy(plan) && ++heavy >= MAX_HEAVY_PLANS;

		bytes += MemoryContextMemAllocated(plan->context, true);
		if ((++count >= MAX_PLANS || bytes > MAX_PLAN_BYTES || surplus) &&
			dlist_is_empty(&plan->runners))
		{
			dlist_delete(&plan->link);
			MemoryContextDelete(plan->context);
		}
	}
}

/* An abort frees contexts in any order, so a plan may go before its runners. */
static void
detach_runners(void *argument)
{
	TgPlan *plan = argument;
	dlist_iter iter;

	dlist_foreach(iter, &plan->runners)
		dlist_container(TgRunner, link, iter.cur)->plan = NULL;
}

static TgPlan *
add_plan(TgSession *session, const TgRequest *request)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tgraph plan", 0,
												  ALLOCSET_DEFAULT_INITSIZE, (Size) 64 * 1024);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TgPlan *plan = palloc0(sizeof(TgPlan));

	plan->context = context;
	plan->feeds = list_copy(request->feeds);
	plan->fetches = list_copy(request->fetches);
	dlist_init(&plan->runners);
	plan->on_delete = (MemoryContextCallback){.func = detach_runners, .arg = plan};
	MemoryContextRegisterResetCallback(context, &plan->on_delete);
	tg_plan_compile(plan, session->graph, request, session->store);
	MemoryContextSwitchTo(previous);

	drop_old_plans(session);
	MemoryContextSetParent(context, session->context);
	dlist_push_head(&session->plans, &plan->link);
	return plan;
}

TgPlan *
tg_session_plan(TgSession *session, const TgRequest *request)
{
	dlist_iter iter;

	dlist_foreach(iter, &session->plans)
	{
		TgPlan *plan = dlist_container(TgPlan, link, iter.cur);

		if (plan_answers(plan, request))
		{
			dlist_move_head(&session->plans, &plan->link);
			return plan;
		}
	}
	return add_plan(session, request);
}

TgTensor *
tg_session_run(TgSession *session, const List *feeds, const TgTensor *tensors, const List *fetches)
{
	TgType *types = palloc(sizeof(TgType) * list_length(feeds));
	TgRequest request = {TG_PURPOSE_TENSORS, feeds, types, fetches};
	TgTensor *results = palloc(sizeof(TgTensor) * list_length(fetches));
	TgRunner *runner;

	for (int i = 0; i < list_length(feeds); i++)
		types[i] = tensors[i].type;
	runner = tg_runner_create(tg_session_plan(session, &request), 1);
	for (int i = 0; i < list_length(feeds); i++)
		tg_runner_borrow(runner, i, tensors[i].data);
	tg_runner_run(runner, 1, NULL);
	for (int i = 0; i < list_length(fetches); i++)
	{
		TgTensor output = tg_runner_output(runner, i, 0);

		results[i] = *tg_tensor_copy(&output);
	}
	tg_runner_free(runner);
	return results;
}
