/*
 * builder.c
 *	  Adding inputs, constants, outputs and checked nodes to a graph.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/spelling.h"
#include "ops/builder_internal.h"
#include "ops/registry.h"

TgBuilder *
tg_builder_create(void)
{
	TgBuilder *builder = palloc0(sizeof(TgBuilder));

	builder->graph = tg_graph_create();
	builder->stand_in = 1;
	return builder;
}

/* The declared type with stand-ins for its unknown lengths; TG_UNTYPED if there are none. */
static TgType
concrete_type(TgType type, int64 stand_in)
{
	if (type.dtype == TG_UNTYPED || type.rank == TG_UNKNOWN_RANK)
		return TG_SCALAR_TYPE(TG_UNTYPED);
	tg_rank_check(type.rank);
	for (int axis = 0; axis < type.rank; axis++)
	{
		if (type.dims[axis] != TG_UNKNOWN_DIM)
			continue;
		if (stand_in == 0)
			return TG_SCALAR_TYPE(TG_UNTYPED);
		type.dims[axis] = stand_in;
	}
	tg_type_check(&type);
	return type;
}

TgValue *
tg_builder_input(TgBuilder *builder, const char *name, const TgDeclared *declared)
{
	TgValue *value = tg_graph_add_value(builder->graph, NULL);

	if (name != NULL)
		tg_graph_set_name(builder->graph, value, name);
	value->declared = palloc(sizeof(TgDeclared));
	*value->declared = declared ? *declared : (TgDeclared){.type.rank = TG_UNKNOWN_RANK};
	value->known.type = concrete_type(value->declared->type, builder->stand_in);
	builder->graph->inputs = lappend(builder->graph->inputs, value);
	return value;
}

TgValue *
tg_builder_output(TgBuilder *builder, TgValue *value, const char *name)
{
	if (name != NULL)
	{
		if (value->name != NULL && strcmp(value->name, name) != 0)
			value = tg_emit(builder, "Identity", value);
		tg_graph_set_name(builder->graph, value, name);
	}
	builder->graph->outputs = lappend(builder->graph->outputs, value);
	return value;
}

TgValue *
tg_builder_constant(TgBuilder *builder, const TgTensor *tensor)
{
	TgValue *value = tg_graph_add_value(builder->graph, NULL);

	tg_type_check(&tensor->type);
	value->known = *tensor;

	/* Having elements is what makes it a constant, even if there are none. */
	if (value->known.data == NULL && tg_type_count(&tensor->type) == 0)
		value->known.data = palloc(0);
	return value;
}

TgValue *
tg_builder_scalar(TgBuilder *builder, TgDtype dtype, double number)
{
	TgTensor *tensor = tg_tensor_create(TG_SCALAR_TYPE(dtype));

	tg_tensor_set_double(tensor, 0, number);
	return tg_builder_constant(builder, tensor);
}

TgValue *
tg_builder_ints(TgBuilder *builder, int64 count, const int64 *values)
{
	return tg_builder_constant(builder, &tg_attr_ints(NULL, count, values)->value);
}

static void
check_count(const TgNode *node, const char *what, int found, int min, int max)
{
	if (found >= min && found <= max)
		return;
	tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
				  "wrong number of %s: expected %s, found %d", what,
				  min == max		   ? psprintf("%d", min)
				  : max == TG_VARIADIC ? psprintf("at least %d", min)
									   : psprintf("%d to %d", min, max),
				  found);
}

static void
check_arity(const TgNode *node)
{
	const TgOp *op = node->op;
	int min_outputs = Max(op->min_outputs, 1);
	int nexplicit = node->ninputs - node->ncaptures;

	check_count(node, "inputs", nexplicit, op->min_inputs, op->max_inputs);
	check_count(node, "outputs", node->noutputs, min_outputs, Max(op->max_outputs, min_outputs));
	for (int i = 0; i < node->ninputs; i++)
	{
		bool optional = i < nexplicit && (op->max_inputs == TG_VARIADIC ? i < op->optional_first
																		: i >= op->min_inputs);

		if (node->inputs[i] == NULL && !optional)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "input %d is missing", i + 1);
	}
}

static void
check_attributes(const TgNode *node)
{
	const char *valid = node->op->attributes;
	ListCell *cell;

	foreach(cell, node->attrs)
	{
		const TgAttr *attr = lfirst(cell);

		if (!tg_spelling_has(valid, attr->name))
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
						  "unknown attribute \"%s\"; the op takes %s", tg_name_text(attr->name),
						  valid ? valid : "none");
		if (tg_attr_find(node->attrs, attr->name) != attr)
			tg_node_error(node, ERRCODE_DUPLICATE_OBJECT, "attribute \"%s\" is given twice",
						  attr->name);
	}
}

TgNode *
tg_builder_append(TgBuilder *builder, const char *op_type, List *attrs, int ninputs,
				  TgValue *const *inputs, int ncaptures, int noutputs)
{
	const TgOp *op = tg_registry_find(op_type);
	TgNode *node;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (op == NULL || ((op->flags & TG_OP_INTERNAL) && !builder->lowering && !builder->transient))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("op \"%s\" is not supported, or its plug-in is not loaded",
					   tg_name_text(op_type)),
				errhint("The view tgraph.ops lists the ops that this connection has."));

	while (ncaptures == 0 && ninputs > op->min_inputs && inputs[ninputs - 1] == NULL)
		ninputs--;
	node = tg_graph_add_node(builder->graph, tg_op_domain(op), op->name, attrs, ninputs, inputs,
							 noutputs);
	node->op = op;
	node->name = builder->node_name;
	node->device = builder->node_device;
	node->ncaptures = ncaptures;
	check_arity(node);
	check_attributes(node);
	return node;
}

TgValue **
tg_builder_node(TgBuilder *builder, const char *op_type, List *attrs, int ninputs,
				TgValue *const *inputs, int noutputs)
{
	return tg_builder_resolve(
		builder, tg_builder_append(builder, op_type, attrs, ninputs, inputs, 0, noutputs));
}

TgValue *
tg_emit_reshape(TgBuilder *builder, TgValue *value, TgType shape)
{
	return tg_emit_with(builder, "Reshape", list_make1(tg_attr_int("allowzero", 1)), value,
						tg_builder_ints(builder, shape.rank, shape.dims));
}

TgValue *
tg_emit_cast(TgBuilder *builder, TgValue *value, TgDtype dtype)
{
	if (value->known.type.dtype == dtype)
		return value;
	return tg_emit_with(builder, "Cast", list_make1(tg_attr_int("to", dtype)), value);
}
