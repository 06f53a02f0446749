/*
 * builder_resolve.c
 *	  Working out what a new node's outputs are: by expanding it, inferring it and folding it.
 */
#include "postgres.h"

#include "ops/builder_internal.h"
#include "ops/call.h"
#include "ops/store.h"

/*
 * Enough for shapes and indexes. Larger values are computed only by the compiler, which keeps them
 * in the store when every plan would compute the same.
 */
#define SMALL_VALUE_BYTES 4096

static bool
keeps_nodes(const TgBuilder *builder)
{
	return !builder->lowering || builder->probing;
}

static bool
should_fold(const TgBuilder *builder, const TgCall *call)
{
	size_t largest = 0;

	for (int i = 0; i < call->ninputs && !(call->op->flags & TG_OP_TYPES_ONLY); i++)
	{
		if (call->in[i] == NULL)
			continue;
		if (call->in[i]->data == NULL)
			return false;
		largest = Max(largest, tg_type_bytes(&call->in[i]->type));
	}
	for (int i = 0; i < call->noutputs; i++)
		largest = Max(largest, tg_type_bytes(&call->out[i]));
	return !keeps_nodes(builder) || largest <= SMALL_VALUE_BYTES || (call->op->flags & TG_OP_VIEW);
}

static bool
folds_alike_in_every_plan(const TgNode *node)
{
	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && !node->inputs[i]->stable)
			return false;
	return node->stable;
}

static void
fold_into_store(TgPacker *packer, const void *argument)
{
	TgCall call = *(const TgCall *) argument;
	void *output = tg_packer_allocate(packer, tg_type_bytes(&call.out[0]));

	tg_call_prepare(&call);
	tg_call_run(&call, &output);
}

static void
fold(TgBuilder *builder, TgCall *call)
{
	const TgNode *node = call->node;
	bool is_view = (call->op->flags & TG_OP_VIEW) != 0;
	bool stable = folds_alike_in_every_plan(node);
	TgTensor *results = palloc(sizeof(TgTensor) * node->noutputs);

	for (int i = 0; i < node->noutputs && !is_view && !keeps_nodes(builder); i++)
		builder->folded_bytes += (double) tg_type_bytes(&call->out[i]);
	tg_memory_check(builder->folded_bytes);

	if (stable && !is_view && node->noutputs == 1 && call->out[0].dtype != TG_STRING &&
		tg_type_bytes(&call->out[0]) > SMALL_VALUE_BYTES)
	{
		const char *key = psprintf("value %s", node->outputs[0]->name);

		results[0].data =
			unconstify(void *, tg_store_get(builder->store, key, fold_into_store, call));
	}
	else
		tg_call_evaluate(call, results);

	for (int i = 0; i < node->noutputs; i++)
	{
		TgValue *output = node->outputs[i];

		output->known.data = results[i].data;
		output->stable = stable && output->name != NULL;
		if (builder->lowering)
			output->producer = NULL;
	}
	pfree(results);
}

/* Returns whether the outputs became constants. */
static bool
infer_and_fold(TgBuilder *builder, const TgNode *node)
{
	TgCall *call = tg_call_create(node, TG_PURPOSE_ONCE, builder->store);

	if (!tg_call_infer(call))
		return false;
	for (int i = 0; i < node->noutputs; i++)
		node->outputs[i]->known.type = call->out[i];
	if (!should_fold(builder, call))
		return false;
	fold(builder, call);
	return builder->lowering;
}

/* The expansion's outputs, or NULL if the op declines. Its nodes go by the name of the whole. */
static TgValue **
expand(TgBuilder *builder, const TgNode *node)
{
	TgValue **outputs = palloc0(sizeof(TgValue *) * node->noutputs);
	const char *outer_name = builder->node_name;
	bool expanded;

	builder->node_name = node->name ? node->name : node->outputs[0]->name;
	expanded = node->op->expand(builder, node, outputs);
	builder->node_name = outer_name;
	for (int i = 0; expanded && i < node->noutputs; i++)
		if (outputs[i] == NULL)
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED, "output %d is not supported", i + 1);
	return expanded ? outputs : NULL;
}

/* Learns a kept node's types from an expansion into a graph that is thrown away. */
static bool
probe(const TgNode *node)
{
	TgBuilder scratch = {.graph = tg_graph_create(), .lowering = true, .probing = true};
	TgValue **outputs = expand(&scratch, node);

	for (int i = 0; outputs != NULL && i < node->noutputs; i++)
		node->outputs[i]->known = outputs[i]->known;
	return outputs != NULL;
}

TgValue **
tg_builder_resolve(TgBuilder *builder, TgNode *node)
{
	TgGraph *graph = builder->graph;
	bool typed = tg_node_inputs_are_typed(node);
	TgValue **expansion;

	if (!typed && !(node->op->flags & TG_OP_EXPANDS_UNTYPED))
		return node->outputs;
	if (!builder->lowering)
	{
		if ((node->op->expand == NULL || !probe(node)) && typed)
			infer_and_fold(builder, node);
		return node->outputs;
	}

	/* The node stays only if nothing takes its place. */
	graph->nodes = list_truncate(graph->nodes, list_length(graph->nodes) - 1);
	expansion = node->op->expand ? expand(builder, node) : NULL;
	if (expansion != NULL)
		return expansion;
	if (!typed || !infer_and_fold(builder, node))
		graph->nodes = lappend(graph->nodes, node);
	return node->outputs;
}
