/*
 * passes.c
 *	  The list of compiler passes, and the walk that applies one.
 *
 * The walk keeps every value's count of uses right as it goes, so a rule may build on what it has
 * just rewritten.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "session/pass.h"

static const TgPassFn passes[] = {
	tg_pass_simplify,

	/* These two look for what exporters write, so they come before anything is moved. */
	tg_pass_formulas,
	tg_pass_attention,

	tg_pass_move_transposes,
	tg_pass_fold_transposes,
	tg_pass_simplify,
	tg_pass_padding,
	tg_pass_fuse,
	tg_pass_gather_sum,
	tg_pass_precision,
};

static void
count_inputs(const TgNode *node)
{
	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL)
			node->inputs[i]->uses++;
}

/* Takes back the uses of a node that nothing needs, and of those that only it needed. */
static void
retire(TgNode *first)
{
	List *retired = list_make1(first);
	ListCell *cell;

	foreach(cell, retired)
	{
		const TgNode *node = lfirst(cell);

		for (int i = 0; i < node->ninputs; i++)
		{
			TgValue *input = node->inputs[i];

			if (input != NULL && --input->uses == 0 && input->producer != NULL &&
				input->producer->noutputs == 1)
				retired = lappend(retired, input->producer);
		}
	}
	list_free(retired);
}

/* Returns the value that takes the place of the node's output, or NULL. */
static TgValue *
rewrite(TgBuilder *builder, TgPassFn pass, TgNode *node)
{
	TgValue *output = node->outputs[0];
	int nkept = list_length(builder->graph->nodes);
	TgValue *replacement;
	ListCell *cell;

	builder->node_name = node->name ? node->name : output->name;
	replacement = pass(builder, node);
	builder->node_name = NULL;
	if (replacement == NULL)
		return NULL;
	if (!tg_type_equal(&replacement->known.type, &output->known.type))
		elog(ERROR, "a pass changed the type of a %s node from %s to %s", node->op_type,
			 tg_type_text(&output->known.type), tg_type_text(&replacement->known.type));

	for_each_from(cell, builder->graph->nodes, nkept)
		count_inputs(lfirst(cell));
	replacement->uses += output->uses;
	retire(node);
	return replacement;
}

static void
run_pass(TgBuilder *builder, TgPassFn pass)
{
	TgGraph *graph = builder->graph;
	List *nodes = graph->nodes;
	TgValue **replacements = palloc0(sizeof(TgValue *) * list_length(graph->values));
	ListCell *cell;

	graph->nodes = NIL;
	foreach(cell, nodes)
	{
		TgNode *node = lfirst(cell);
		TgValue **replacement = &replacements[node->outputs[0]->id];

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < node->ninputs; i++)
			if (node->inputs[i] != NULL && replacements[node->inputs[i]->id] != NULL)
				node->inputs[i] = replacements[node->inputs[i]->id];
		if (node->noutputs == 1 && tg_value_is_typed(node->outputs[0]))
			*replacement = rewrite(builder, pass, node);
		if (*replacement == NULL)
			graph->nodes = lappend(graph->nodes, node);
	}
	foreach(cell, graph->outputs)
		if (replacements[((TgValue *) lfirst(cell))->id] != NULL)
			lfirst(cell) = replacements[((TgValue *) lfirst(cell))->id];
	list_free(nodes);
	pfree(replacements);
}

void
tg_passes_run(TgBuilder *builder)
{
	tg_graph_prune(builder->graph);
	for (size_t i = 0; i < lengthof(passes); i++)
	{
		run_pass(builder, passes[i]);
		tg_graph_prune(builder->graph);
	}
}
