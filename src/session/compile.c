/*
 * compile.c
 *	  From a graph and a request to a plan, and what a plan tells of itself.
 *
 * The graph is replayed through a lowering builder with the feeds' concrete types, which prunes,
 * expands and folds it. Passes then fuse what is left, and each node is sorted into one of the
 * plan's three parts.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/call.h"
#include "session/pass.h"
#include "session/plan.h"

/* Rough figures in nanoseconds, for ops that do not give their own. */
#define COST_OF_BYTE 0.03
#define COST_OF_CALL 10.0
#define COST_OF_DYNAMIC_NODE 500.0

static TgGraph *
lower(const TgGraph *graph, const TgRequest *request, TgStore *store)
{
	TgBuilder *builder = tg_builder_create();
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(graph->values));
	ListCell *cell;

	builder->lowering = true;
	builder->store = store;
	builder->graph->lowered = true;
	builder->graph->properties = graph->properties;
	foreach(cell, request->feeds)
	{
		const TgValue *feed = lfirst(cell);
		TgValue *input = tg_graph_add_value(builder->graph, feed->name);

		if (map[feed->id] != NULL)
			ereport(
				ERROR, errcode(ERRCODE_AMBIGUOUS_PARAMETER),
				errmsg("duplicate feed for \"%s\"", feed->name ? tg_name_text(feed->name) : "?"));
		input->known.type = request->types[foreach_current_index(cell)];
		tg_type_check(&input->known.type);
		builder->graph->inputs = lappend(builder->graph->inputs, input);
		map[feed->id] = input;
	}
	if (request->fetches != NIL)
		tg_builder_replay(builder, graph, request->fetches, map, true);
	foreach(cell, request->fetches)
		tg_builder_output(builder, map[((TgValue *) lfirst(cell))->id], NULL);
	pfree(map);
	tg_passes_run(builder);
	return builder->graph;
}

static TgGraph *
lower_compactly(const TgGraph *graph, const TgRequest *request, TgStore *store)
{
	MemoryContext work = AllocSetContextCreate(CurrentMemoryContext, "tgraph lowering", 0,
											   (Size) 64 * 1024, (Size) 64 * 1024);
	MemoryContext caller = MemoryContextSwitchTo(work);
	TgGraph *lowered = lower(graph, request, store);
	TgGraph *compact;

	MemoryContextSwitchTo(caller);
	compact = tg_plan_compact_graph(lowered, graph, store);
	if (compact == NULL)
		return lowered;
	MemoryContextDelete(work);
	return compact;
}

static size_t
constant_bytes(const TgNode *node)
{
	size_t bytes = 0;

	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && tg_value_is_constant(node->inputs[i]))
			bytes += tg_type_bytes(&node->inputs[i]->known.type);
	return bytes;
}

static double
step_cost(const TgCall *call)
{
	double cost = call->many_rows ? 0 : COST_OF_CALL;

	if (call->cost > 0)
		return call->cost;
	for (int i = 0; i < call->noutputs; i++)
		cost += (double) tg_type_bytes(&call->out[i]) * COST_OF_BYTE;
	for (int i = 0; i < call->ninputs; i++)
		if (call->in[i] != NULL && call->in[i]->data == NULL)
			cost += (double) tg_type_bytes(&call->in[i]->type) * COST_OF_BYTE;
	return cost;
}

static void
add_step(TgPlan *plan, const TgNode *node)
{
	TgCall *call = tg_call_create(node, plan->purpose, plan->store);
	bool agrees = tg_call_infer(call);

	for (int i = 0; agrees && i < node->noutputs; i++)
		agrees = tg_type_equal(&call->out[i], &node->outputs[i]->known.type);
	if (!agrees)
		elog(ERROR, "op \"%s\" inferred other types than before", node->op_type);
	if (tg_call_is_empty(call))
		return;
	tg_call_prepare(call);

	plan->steps = lappend(plan->steps, call);
	plan->noperands += node->ninputs + node->noutputs;
	plan->max_operands = Max(plan->max_operands, node->ninputs + node->noutputs);
	plan->scratch_bytes = Max(plan->scratch_bytes, call->scratch_bytes);
	plan->weight_bytes += constant_bytes(node);
	plan->cost += step_cost(call);
}

static void
add_dynamic_node(TgPlan *plan, TgNode *node)
{
	plan->dynamic_nodes = lappend(plan->dynamic_nodes, node);
	for (int i = 0; i < node->noutputs; i++)
		plan->places[node->outputs[i]->id] = (TgPlace){TG_REGION_DYNAMIC, plan->ndynamic_values++};
	plan->cost += COST_OF_DYNAMIC_NODE;
}

static void
defer_node(TgPlan *plan, const TgNode *node, bool *in_frontier)
{
	for (int i = 0; i < node->ninputs; i++)
	{
		TgValue *input = node->inputs[i];

		if (input == NULL || tg_value_is_constant(input) || in_frontier[input->id] ||
			plan->places[input->id].region == TG_REGION_REST)
			continue;
		in_frontier[input->id] = true;
		plan->frontier = lappend(plan->frontier, input);
	}
	for (int i = 0; i < node->noutputs; i++)
		plan->places[node->outputs[i]->id].region = TG_REGION_REST;

	/* The shapes are unknown; suppose that each weight is used a few dozen times. */
	plan->cost += COST_OF_CALL + (double) constant_bytes(node) * COST_OF_BYTE * 2;
}

static void
sort_nodes(TgPlan *plan)
{
	bool *in_frontier = palloc0(list_length(plan->graph->values));
	ListCell *cell;

	foreach(cell, plan->graph->nodes)
	{
		TgNode *node = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!tg_node_inputs_are_typed(node))
			defer_node(plan, node, in_frontier);
		else if (!tg_value_is_typed(node->outputs[0]))
			add_dynamic_node(plan, node);
		else if (!(node->op->flags & TG_OP_VIEW))
			add_step(plan, node);
	}
	pfree(in_frontier);
}

void
tg_plan_compile(TgPlan *plan, const TgGraph *graph, const TgRequest *request, TgStore *store)
{
	ListCell *cell;

	plan->purpose = request->purpose;
	plan->store = store;
	plan->graph = lower_compactly(graph, request, store);
	plan->places = palloc0(sizeof(TgPlace) * list_length(plan->graph->values));
	foreach(cell, plan->graph->inputs)
		plan->places[((TgValue *) lfirst(cell))->id] =
			(TgPlace){TG_REGION_FEED, foreach_current_index(cell)};

	sort_nodes(plan);
	foreach(cell, plan->graph->outputs)
	{
		TgPlace *place = &plan->places[((TgValue *) lfirst(cell))->id];

		if (place->region != TG_REGION_REST)
			continue;
		place->index = list_length(plan->rest_fetches);
		plan->rest_fetches = lappend(plan->rest_fetches, lfirst(cell));
	}
	if (plan->rest_fetches != NIL)
		plan->rest = tg_session_create(plan->graph, store);

	tg_plan_place_buffers(plan);
	plan->may_be_missing = tg_missing_trace(plan);
}

const TgType *
tg_plan_output_type(const TgPlan *plan, int fetch)
{
	return &((TgValue *) list_nth(plan->graph->outputs, fetch))->known.type;
}

double
tg_plan_cost(const TgPlan *plan)
{
	return plan->cost;
}

static List *
append_summary(List *lines, const TgNode *node, const char *kernel)
{
	TgStepSummary *line = palloc(sizeof(TgStepSummary));

	*line = (TgStepSummary){node, kernel};
	return lappend(lines, line);
}

List *
tg_plan_summary(const TgPlan *plan)
{
	List *lines = NIL;
	ListCell *cell;

	foreach(cell, plan->steps)
	{
		const TgCall *call = lfirst(cell);

		lines = append_summary(lines, call->node, call->kernel);
	}
	foreach(cell, plan->dynamic_nodes)
		lines = append_summary(lines, lfirst(cell), "row by row");
	foreach(cell, plan->graph->nodes)
		if (!tg_node_inputs_are_typed(lfirst(cell)))
			lines = append_summary(lines, lfirst(cell), "chosen when the shapes are known");
	return lines;
}
