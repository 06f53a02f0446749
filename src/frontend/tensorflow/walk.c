/*
 * walk.c
 *	  Finding the nodes that an output needs, through calls of functions, and putting them in order.
 *
 * Nothing here recurses: an unrolled network can be as deep as it is large.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/tensorflow/convert.h"

/* Counts slots for nodes, steps along edges and bytes of names. */
#define MAX_STEPS (64.0 * TG_MAX_NODES)

/* What a node and its bookkeeping count as. */
#define STEPS_PER_NODE 32

/* Within functions, outputs go by name. These are the supported ops that have more than one. */
static const struct
{
	const char *op;
	const char *first;
} first_outputs[] = {
	{"FusedBatchNorm", "y"}, {"FusedBatchNormV2", "y"},	 {"FusedBatchNormV3", "y"},
	{"Merge", "output"},	 {"Switch", "output_false"}, {"TopKV2", "values"},
};

static void
count_steps(TgTfModel *model, double steps)
{
	CHECK_FOR_INTERRUPTS();
	model->steps += steps;
	if (model->steps > MAX_STEPS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("model is too large"),
			errdetail("With its functions inlined it has too many nodes, or they form a cycle."));
}

void
tg_tf_count_nodes(TgTfModel *model, int64 count)
{
	count_steps(model, (double) count * STEPS_PER_NODE);
}

TgTfFrame *
tg_tf_frame_create(TgTfModel *model, const TgTfBody *body, const char *prefix, int depth)
{
	TgTfFrame *frame = palloc(sizeof(TgTfFrame));

	if (depth > TG_MAX_NESTING)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("model has functions that call themselves, or are nested more than %d deep",
					   TG_MAX_NESTING));
	count_steps(model, STEPS_PER_NODE + list_length(body->defs.items) + list_length(body->results));
	*frame =
		(TgTfFrame){model,	body,  NULL,
					prefix, depth, palloc0(list_length(body->defs.items) * sizeof(TgTfNode *))};
	return frame;
}

static TgTfFrame *
enter_function(const TgTfNode *node, const char *name)
{
	TgTfModel *model = node->frame->model;
	const TgTfBody *body = tg_tf_index_find(&model->graph->functions, name);

	if (body == NULL)
		tg_wire_damaged(&node->def->message, "function \"%s\" is called but not defined",
						tg_name_text(name));
	return tg_tf_frame_create(model, body, psprintf("%s/", node->name), node->frame->depth + 1);
}

TgTfFrame *
tg_tf_frame_for(const TgTfNode *node, const char *attribute)
{
	return enter_function(node, tg_tf_function_name(node->def, attribute));
}

TgTfFrame *
tg_tf_callee(TgTfNode *node)
{
	if (node->callee != NULL)
		return node->callee;
	if (tg_tf_is(node, "PartitionedCall StatefulPartitionedCall"))
		node->callee = tg_tf_frame_for(node, "f");
	else if (tg_tf_index_find(&node->frame->model->graph->functions, node->def->op) != NULL)
		node->callee = enter_function(node, node->def->op);
	else
		return NULL;
	if (list_length(node->def->inputs) != list_length(node->callee->body->arguments.items))
		tg_wire_damaged(&node->def->message, "call \"%s\" has the wrong number of arguments",
						tg_name_text(node->name));
	node->callee->call = node;
	return node->callee;
}

TgTfNode *
tg_tf_node_named(TgTfFrame *frame, const char *name)
{
	int place = tg_tf_index_place(&frame->body->defs, name);
	TgTfNode *node;

	if (place < 0)
		return NULL;
	if (frame->nodes[place] != NULL)
		return frame->nodes[place];
	node = frame->nodes[place] = palloc0(sizeof(TgTfNode));
	node->def = list_nth(frame->body->defs.items, place);
	node->frame = frame;
	count_steps(frame->model, STEPS_PER_NODE + (double) (strlen(frame->prefix) + strlen(name)) / 8);
	node->name = psprintf("%s%s", frame->prefix, name);
	return node;
}

TgTfEdge
tg_tf_edge_named(TgTfFrame *frame, const char *spelling)
{
	const char *colon = strchr(spelling, ':');
	const char *last = strrchr(spelling, ':');
	char *name = pnstrdup(spelling, colon ? colon - spelling : strlen(spelling));
	TgTfEdge edge = {tg_tf_node_named(frame, name)};

	count_steps(frame->model, 1 + (double) strlen(spelling) / 64);
	pfree(name);
	if (colon == NULL || edge.node == NULL)
		return edge;
	if (last[1] == '\0' || strlen(last + 1) > 6 || last[1 + strspn(last + 1, "0123456789")] != '\0')
		return (TgTfEdge){NULL};
	edge.index = atoi(last + 1);
	for (int i = 0; i < lengthof(first_outputs) && last != colon; i++)
		if (strcmp(edge.node->def->op, first_outputs[i].op) == 0)
			edge.index += !tg_string_equal((TgString){colon + 1, last - colon - 1},
										   tg_string(first_outputs[i].first));
	return edge;
}

TgValue *
tg_tf_fed(TgTfEdge edge)
{
	ListCell *cell;

	foreach(cell, edge.node ? edge.node->fed : NIL)
		if (((TgTfFeed *) lfirst(cell))->index == edge.index)
			return ((TgTfFeed *) lfirst(cell))->value;
	return NULL;
}

static TG_NORETURN void
undefined(const char *spelling)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("model file is damaged or cut short"),
			errdetail("Tensor \"%s\" is used but not defined.", tg_name_text(spelling)));
}

TgTfEdge
tg_tf_follow(TgTfFrame *frame, const char *spelling)
{
	for (;;)
	{
		int argument = tg_tf_index_place(&frame->body->arguments, spelling);
		TgTfEdge edge;

		if (argument >= 0 && frame->call == NULL)
			return (TgTfEdge){NULL, argument};
		if (argument >= 0)
		{
			spelling = list_nth(frame->call->def->inputs, argument);
			frame = frame->call->frame;
			continue;
		}
		edge = tg_tf_edge_named(frame, spelling);
		if (edge.node == NULL)
			undefined(spelling);
		if (tg_tf_fed(edge) != NULL || tg_tf_callee(edge.node) == NULL)
			return edge;
		frame = edge.node->callee;
		if (edge.index >= list_length(frame->body->results))
			undefined(spelling);
		spelling = list_nth(frame->body->results, edge.index);
	}
}

TgTfEdge
tg_tf_source(TgTfFrame *frame, const char *spelling)
{
	TgTfEdge edge = tg_tf_follow(frame, spelling);

	while (tg_tf_is(edge.node, "Identity") && edge.node->def->inputs != NIL)
		edge = tg_tf_follow(edge.node->frame, linitial(edge.node->def->inputs));
	return edge;
}

/* TensorFlow 1's loops are cycles through NextIteration, which is left to be refused by name. */
static List *
push(List *stack, TgTfEdge edge)
{
	TgTfNode *node = edge.node;

	if (node == NULL || node->placed || tg_tf_fed(edge) != NULL)
		return stack;
	if (node->inputs != NULL)
		tg_tf_refuse(node, "it is part of a cycle");
	node->inputs = palloc(tg_tf_count(node) * sizeof(TgTfEdge));
	if (tg_tf_is(node, "NextIteration"))
		node->visited_inputs = tg_tf_count(node);
	return lappend(stack, node);
}

List *
tg_tf_place(List *nodes, TgTfEdge edge)
{
	List *stack = push(NIL, edge);

	while (stack != NIL)
	{
		TgTfNode *node = llast(stack);
		int next = node->visited_inputs++;

		if (next < tg_tf_count(node))
		{
			node->inputs[next] = tg_tf_follow(node->frame, list_nth(node->def->inputs, next));
			stack = push(stack, node->inputs[next]);
			continue;
		}
		node->placed = true;
		nodes = lappend(nodes, node);
		stack = list_delete_last(stack);
	}
	return nodes;
}
