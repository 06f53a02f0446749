/*
 * if.c
 *	  The op If.
 */
#include "postgres.h"

#include "session/control/subgraph.h"

static bool
holds(const TgNode *node, const TgTensor *condition)
{
	return tg_subgraph_scalar(node, condition, TG_BOOL, "condition") != 0;
}

static const TgGraph *
branch(const TgNode *node, bool taken)
{
	return tg_subgraph_of(node, taken ? "then_branch" : "else_branch", 0, node->noutputs);
}

static bool
expand_if(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgTensor *condition = &node->inputs[0]->known;
	const TgGraph *branches[] = {branch(node, false), branch(node, true)};

	if (condition->data == NULL)
		return false;
	memcpy(outputs, tg_builder_inline(builder, branches[holds(node, condition)], node->inputs + 1),
		   sizeof(TgValue *) * node->noutputs);
	return true;
}

static bool
infer_if(TgCall *call)
{
	const TgGraph *graph;
	TgTensor *captures;
	bool taken;

	if (!tg_subgraph_inputs_known(call))
		return false;
	taken = holds(call->node, call->in[0]);
	graph = branch(call->node, taken);
	captures = palloc(sizeof(TgTensor) * call->node->ncaptures);
	for (int i = 0; i < call->node->ncaptures; i++)
		captures[i] = *call->in[1 + i];
	return tg_subgraph_set_results(call, tg_session_run(tg_subgraph_session(call, taken, graph),
														graph->inputs, captures, graph->outputs));
}

static const TgOp if_ops[] = {
	{
		.name = "If",
		.min_inputs = 1,
		.max_inputs = 1,
		.max_outputs = TG_VARIADIC,
		.attributes = "then_branch else_branch",
		.expand = expand_if,
		.infer = infer_if,
		.run = tg_subgraph_copy_results,
	},
};

TG_REGISTER_OPS(if_ops);
