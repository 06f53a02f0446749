/*
 * formula.c
 *	  A few ops applied to row after row of tensors.
 *
 * The recipe is emitted on inputs that have types and no elements, and each node that is left is
 * prepared. Where a type depends on elements that cannot be, so the recipe is emitted on constants
 * for every row, and the builder folds it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ops/call.h"
#include "ops/formula.h"
#include "ops/registry.h"
#include "tensor/datum.h"

struct TgFormula
{
	TgRecipe recipe;
	void *argument;

	/* The rest lives in context, and holds while is_current. */
	MemoryContext context;
	bool is_current;
	uint64 generation;
	TgIsa isa;
	int ninputs;
	TgValue **inputs;
	List *calls; /* the last one's first output is the result; NIL to fold */
};

TgFormula *
tg_formula_create(MemoryContext context, TgRecipe recipe, void *argument)
{
	TgFormula *formula = MemoryContextAllocZero(context, sizeof(TgFormula));

	formula->recipe = recipe;
	formula->argument = argument;
	formula->context = AllocSetContextCreate(context, "tgraph formula", ALLOCSET_DEFAULT_SIZES);
	return formula;
}

void
tg_formula_forget(TgFormula *formula)
{
	formula->is_current = false;
}

static TgBuilder *
lowering_builder(void)
{
	TgBuilder *builder = tg_builder_create();

	builder->lowering = true;
	return builder;
}

TgTensor
tg_recipe_evaluate(TgRecipe recipe, void *argument, int ninputs, const TgTensor *inputs)
{
	TgBuilder *builder = lowering_builder();
	TgValue **constants = palloc0(ninputs * sizeof(TgValue *));
	TgValue *result;

	for (int i = 0; i < ninputs; i++)
		if (inputs[i].type.dtype != TG_UNTYPED)
			constants[i] = tg_builder_constant(builder, &inputs[i]);
	result = recipe(builder, ninputs, constants, argument);
	if (!tg_value_is_constant(result))
		tg_node_error(result->producer, ERRCODE_FEATURE_NOT_SUPPORTED,
					  "cannot be computed from these inputs");
	return result->known;
}

static List *
prepare_calls(const TgGraph *graph, const TgValue *result)
{
	List *calls = NIL;
	ListCell *cell;

	if (graph->nodes == NIL || result != ((TgNode *) llast(graph->nodes))->outputs[0])
		return NIL;
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		TgCall *call = tg_call_create(node, TG_PURPOSE_TENSORS, NULL);

		if (!tg_value_is_typed(node->outputs[0]) || !tg_call_infer(call))
			return NIL;
		tg_call_prepare(call);
		calls = lappend(calls, call);
	}
	return calls;
}

static void
compile(TgFormula *formula, int ninputs, const TgTensor *inputs)
{
	MemoryContext caller = MemoryContextSwitchTo(formula->context);
	TgBuilder *builder;
	TgValue *result;

	formula->is_current = false;
	MemoryContextReset(formula->context);
	builder = lowering_builder();
	formula->ninputs = ninputs;
	formula->inputs = palloc0(ninputs * sizeof(TgValue *));
	for (int i = 0; i < ninputs; i++)
		if (inputs[i].type.dtype != TG_UNTYPED)
			formula->inputs[i] = tg_builder_input(builder, NULL, &(TgDeclared){inputs[i].type});
	result = formula->recipe(builder, ninputs, formula->inputs, formula->argument);
	formula->calls = prepare_calls(builder->graph, result);
	formula->generation = tg_registry_generation;
	formula->isa = tg_isa;
	formula->is_current = true;
	MemoryContextSwitchTo(caller);
}

static bool
fits(const TgFormula *formula, int ninputs, const TgTensor *inputs)
{
	if (!formula->is_current || formula->generation != tg_registry_generation ||
		formula->isa != tg_isa || formula->ninputs != ninputs)
		return false;
	for (int i = 0; i < ninputs; i++)
		if (formula->inputs[i] ? !tg_type_equal(&formula->inputs[i]->known.type, &inputs[i].type)
							   : inputs[i].type.dtype != TG_UNTYPED)
			return false;
	return true;
}

/* The call that makes the result, or NULL if the recipe has to be folded. */
static const TgCall *
bind_inputs(TgFormula *formula, int ninputs, const TgTensor *inputs)
{
	if (!fits(formula, ninputs, inputs))
		compile(formula, ninputs, inputs);
	for (int i = 0; i < ninputs; i++)
		if (formula->inputs[i] != NULL)
			formula->inputs[i]->known.data = inputs[i].data;
	return formula->calls ? llast(formula->calls) : NULL;
}

/* first is where the first output goes, or NULL for anywhere. */
static void
run_call(const TgCall *call, void *first)
{
	TgValue *const *values = call->node->outputs;
	void *one;
	void **outputs = call->noutputs == 1 ? &one : palloc(call->noutputs * sizeof(void *));

	if (first == NULL && (call->op->flags & TG_OP_VIEW))
	{
		values[0]->known.data = call->in[0]->data;
		return;
	}
	for (int i = 0; i < call->noutputs; i++)
		values[i]->known.data = outputs[i] =
			i == 0 && first ? first : tg_memory_allocate(tg_type_bytes(&call->out[i]));
	tg_call_run(call, outputs);
}

/* Returns the result, which is at output unless that is NULL. */
static const TgTensor *
run(const TgFormula *formula, void *output)
{
	const TgCall *last = llast(formula->calls);
	ListCell *cell;

	foreach(cell, formula->calls)
		run_call(lfirst(cell), lfirst(cell) == last ? output : NULL);
	return &last->node->outputs[0]->known;
}

Datum
tg_formula_datum(TgFormula *formula, int ninputs, const TgTensor *inputs)
{
	const TgCall *last = bind_inputs(formula, ninputs, inputs);
	TgTensor folded;
	Datum datum;
	void *output;

	if (last == NULL)
	{
		folded = tg_recipe_evaluate(formula->recipe, formula->argument, ninputs, inputs);
		return tg_tensor_to_datum(&folded);
	}
	if (last->out[0].dtype == TG_STRING)
		return tg_tensor_to_datum(run(formula, NULL));
	datum = tg_tensor_datum_allocate(&last->out[0], &output);
	run(formula, output);
	return datum;
}

void
tg_formula_update(TgFormula *formula, int ninputs, const TgTensor *inputs)
{
	const TgCall *last = bind_inputs(formula, ninputs, inputs);
	bool in_place = last != NULL && (last->op->flags & TG_OP_IN_PLACE) &&
					tg_type_equal(&last->out[0], &inputs[0].type);
	TgTensor result;

	if (in_place)
	{
		run(formula, inputs[0].data);
		return;
	}
	result = last ? *run(formula, NULL)
				  : tg_recipe_evaluate(formula->recipe, formula->argument, ninputs, inputs);
	if (!tg_type_equal(&result.type, &inputs[0].type))
		elog(ERROR, "expected a result of type %s, found %s", tg_type_text(&inputs[0].type),
			 tg_type_text(&result.type));
	memmove(inputs[0].data, result.data, tg_type_bytes(&result.type));
}
