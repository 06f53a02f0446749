/*
 * loop.c
 *	  The op Loop.
 *
 * Its inputs are a count and a condition, each optional, then the states and the captures. The body
 * takes the iteration's number in the count's place. It gives the next condition, the next states,
 * and values that are stacked, one from each iteration, into the loop's last outputs.
 *
 * The body's condition ends even a loop that is given none. The specification has it ignored then,
 * but ONNX Runtime obeys it, and that is how ONNX Script writes a "for" with a "break".
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "session/control/subgraph.h"
#include "tensor/bulk.h"

/* A loop is unrolled only while it adds fewer values than this to the graph. */
#define MAX_UNROLLED_VALUES 30000

typedef struct Loop
{
	const TgGraph *body;
	int nstates;
	int nstacks;
} Loop;

static Loop
describe_loop(const TgNode *node)
{
	Loop loop = {.nstates = node->ninputs - node->ncaptures - 2};

	loop.nstacks = node->noutputs - loop.nstates;
	if (loop.nstacks < 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected at least %d outputs, found %d", loop.nstates, node->noutputs);
	loop.body = tg_subgraph_of(node, "body", 2 + loop.nstates, 1 + node->noutputs);
	return loop;
}

static int64
iteration_limit(const TgNode *node, const TgTensor *count)
{
	return count ? tg_subgraph_scalar(node, count, TG_INT64, "count") : PG_INT64_MAX;
}

static bool
goes_on(const TgNode *node, const TgTensor *condition)
{
	return tg_subgraph_scalar(node, condition, TG_BOOL, "condition") != 0;
}

static TgValue *
emit_stack(TgBuilder *builder, const List *parts)
{
	TgValue **inputs = palloc(sizeof(TgValue *) * list_length(parts));
	TgValue *first_axis = TG_INTS(builder, 0);

	for (int i = 0; i < list_length(parts); i++)
		inputs[i] = tg_emit(builder, "Unsqueeze", list_nth(parts, i), first_axis);
	return tg_builder_node(builder, "Concat", list_make1(tg_attr_int("axis", 0)),
						   list_length(parts), inputs, 1)[0];
}

/* If it gives up part of the way, the nodes that it emitted are left unused, and are pruned. */
static bool
unroll_loop(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	Loop loop = describe_loop(node);
	int max_values = list_length(builder->graph->values) + MAX_UNROLLED_VALUES;
	TgValue **inputs = memcpy(palloc(sizeof(TgValue *) * node->ninputs), node->inputs,
							  sizeof(TgValue *) * node->ninputs);
	List **stacks = palloc0(sizeof(List *) * loop.nstacks);
	int64 limit;

	if (inputs[0] != NULL && inputs[0]->known.data == NULL)
		return false;
	limit = iteration_limit(node, inputs[0] ? &inputs[0]->known : NULL);
	if (inputs[1] == NULL)
		inputs[1] = tg_builder_scalar(builder, TG_BOOL, true);

	for (int64 number = 0; number < limit; number++)
	{
		TgValue **results;

		if (inputs[1]->known.data == NULL || list_length(builder->graph->values) > max_values)
			return false;
		if (!goes_on(node, &inputs[1]->known))
			break;
		inputs[0] = tg_builder_scalar(builder, TG_INT64, (double) number);
		results = tg_builder_inline(builder, loop.body, inputs);
		memcpy(inputs + 1, results, sizeof(TgValue *) * (1 + loop.nstates));
		for (int i = 0; i < loop.nstacks; i++)
			stacks[i] = lappend(stacks[i], results[1 + loop.nstates + i]);
	}

	if (loop.nstacks > 0 && stacks[0] == NIL)
		return false;
	memcpy(outputs, inputs + 2, sizeof(TgValue *) * loop.nstates);
	for (int i = 0; i < loop.nstacks; i++)
		outputs[loop.nstates + i] = emit_stack(builder, stacks[i]);
	return true;
}

static TgType
stacked_type(const TgType *part, int64 count)
{
	TgType type = {part->dtype, part->rank + 1, {count}};

	tg_rank_check(type.rank);
	memcpy(type.dims + 1, part->dims, sizeof(int64) * part->rank);
	return type;
}

/* The stack's space doubles whenever its count reaches a power of two. */
static void
push(const TgNode *node, TgTensor *stack, int64 count, const TgTensor *part)
{
	TgType expected = stacked_type(&part->type, count);
	size_t bytes = tg_type_bytes(&part->type);

	if (count > 0 && !tg_type_equal(&stack->type, &expected))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "shape mismatch: cannot stack %s on %s", tg_type_text(&part->type),
					  tg_type_text(&stack->type));
	if ((count & (count - 1)) == 0)
	{
		void *grown = tg_memory_allocate(bytes * Max(2 * count, 1));

		stack->data = tg_bulk_copy(grown, stack->data, bytes * count);
	}
	if (part->type.dtype == TG_STRING)
	{
		part = tg_tensor_copy(part);
		tg_memory_check((double) MemoryContextMemAllocated(CurrentMemoryContext, true));
	}
	tg_bulk_copy((char *) stack->data + bytes * count, part->data, bytes);
	stack->type = stacked_type(&part->type, count + 1);
}

/* With no iteration to show what they would have held, compiling the body tells. */
static void
make_empty_stacks(const Loop *loop, TgSession *session, const TgTensor *inputs, TgTensor *stacks)
{
	TgType *types = palloc(sizeof(TgType) * list_length(loop->body->inputs));
	TgRequest request = {TG_PURPOSE_TENSORS, loop->body->inputs, types, loop->body->outputs};
	const TgPlan *plan;

	for (int i = 0; i < list_length(loop->body->inputs); i++)
		types[i] = inputs[i].type;
	plan = tg_session_plan(session, &request);
	for (int i = 0; i < loop->nstacks; i++)
	{
		TgType part = *tg_plan_output_type(plan, 1 + loop->nstates + i);
		const TgValue *output = list_nth(loop->body->outputs, 1 + loop->nstates + i);

		if (part.dtype == TG_UNTYPED && output->declared != NULL)
			part.dtype = output->declared->type.dtype;
		stacks[i] = *tg_tensor_create(stacked_type(&part, 0));
	}
}

static bool
infer_loop(TgCall *call)
{
	const TgNode *node = call->node;
	Loop loop = describe_loop(node);
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext
		turns[2]; /* an iteration reads its states from one and leaves them in the other */
	TgSession *session;
	TgTensor *inputs;
	TgTensor *results;
	int64 number = 0;
	int64 limit;
	bool always = true;

	if (!tg_subgraph_inputs_known(call))
		return false;
	session = tg_subgraph_session(call, 0, loop.body);
	limit = iteration_limit(node, call->in[0]);
	results = palloc0(sizeof(TgTensor) * call->noutputs);
	inputs = palloc(sizeof(TgTensor) * call->ninputs);
	inputs[0] = (TgTensor){TG_SCALAR_TYPE(TG_INT64), &number};
	inputs[1] = call->in[1] ? *call->in[1] : (TgTensor){TG_SCALAR_TYPE(TG_BOOL), &always};
	for (int i = 2; i < call->ninputs; i++)
		inputs[i] = *call->in[i];
	for (int i = 0; i < 2; i++)
		turns[i] = AllocSetContextCreate(outer, "tgraph loop", ALLOCSET_DEFAULT_SIZES);

	for (; number < limit && goes_on(node, &inputs[1]); number++)
	{
		const TgTensor *outputs;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(turns[number % 2]);
		MemoryContextSwitchTo(turns[number % 2]);
		outputs = tg_session_run(session, loop.body->inputs, inputs, loop.body->outputs);
		MemoryContextSwitchTo(outer);
		memcpy(inputs + 1, outputs, sizeof(TgTensor) * (1 + loop.nstates));
		for (int i = 0; i < loop.nstacks; i++)
			push(node, &results[loop.nstates + i], number, &outputs[1 + loop.nstates + i]);
	}

	if (number == 0 && loop.nstacks > 0)
		make_empty_stacks(&loop, session, inputs, results + loop.nstates);
	for (int i = 0; i < loop.nstates; i++)
		results[i] = *tg_tensor_copy(&inputs[2 + i]);
	for (int i = 0; i < 2; i++)
		MemoryContextDelete(turns[i]);
	return tg_subgraph_set_results(call, results);
}

static const TgOp loop_ops[] = {
	{
		.name = "Loop",
		.min_inputs = 2,
		.max_inputs = TG_VARIADIC,
		.optional_first = 2,
		.max_outputs = TG_VARIADIC,
		.attributes = "body",
		.expand = unroll_loop,
		.infer = infer_loop,
		.run = tg_subgraph_copy_results,
	},
};

TG_REGISTER_OPS(loop_ops);
