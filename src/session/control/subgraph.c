/*
 * subgraph.c
 *	  Checking and running the subgraphs of If, Loop and Scan.
 */
#include "postgres.h"

#include "session/control/subgraph.h"
#include "tensor/bulk.h"

TgGraph *
tg_subgraph_of(const TgNode *node, const char *attribute, int ninputs, int noutputs)
{
	TgGraph *graph = tg_node_graph(node, attribute);

	if (list_length(graph->inputs) - node->ncaptures != ninputs ||
		list_length(graph->outputs) != noutputs)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected %s to have %d inputs and %d outputs, found %d and %d", attribute,
					  ninputs, noutputs, list_length(graph->inputs) - node->ncaptures,
					  list_length(graph->outputs));
	return graph;
}

TgSession *
tg_subgraph_session(const TgCall *call, int number, const TgGraph *subgraph)
{
	MemoryContext previous;
	TgSession **sessions;

	if (call->memo == NULL)
		return tg_session_create(subgraph, NULL);
	previous = MemoryContextSwitchTo(call->memo_context);
	if (*call->memo == NULL)
		*call->memo = palloc0(sizeof(TgSession *) * 2);
	sessions = *call->memo;
	if (sessions[number] == NULL)
		sessions[number] = tg_session_create(subgraph, NULL);
	MemoryContextSwitchTo(previous);
	return sessions[number];
}

int64
tg_subgraph_scalar(const TgNode *node, const TgTensor *tensor, TgDtype dtype, const char *what)
{
	if (tensor->type.dtype != dtype || tg_type_count(&tensor->type) != 1)
		tg_node_error(node, ERRCODE_DATATYPE_MISMATCH,
					  "wrong type for the %s: expected one %s, found %s", what,
					  tg_dtype_name(dtype), tg_type_text(&tensor->type));
	return tg_tensor_get_int(tensor, 0);
}

bool
tg_subgraph_inputs_known(const TgCall *call)
{
	for (int i = 0; i < call->ninputs; i++)
		if (call->in[i] != NULL && call->in[i]->data == NULL)
			return false;
	return true;
}

bool
tg_subgraph_set_results(TgCall *call, TgTensor *results)
{
	for (int i = 0; i < call->noutputs; i++)
		call->out[i] = results[i].type;
	call->params = results;
	return true;
}

void
tg_subgraph_copy_results(const TgRun *run)
{
	const TgTensor *results = run->params;

	for (int i = 0; i < run->noutputs; i++)
		tg_bulk_copy(run->out[i].data, results[i].data, tg_type_bytes(&results[i].type));
}
