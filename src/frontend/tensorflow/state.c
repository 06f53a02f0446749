/*
 * state.c
 *	  Rules for what TensorFlow keeps between runs: constants, variables, tables and random numbers.
 *
 * Names do not say which entry of a checkpoint is which variable's, but the op that restores them
 * does. It is traced and never run, as is the op that fills the tables.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/tensorflow/convert.h"

static TgTfEdge
source_of(const TgTfNode *node, int input)
{
	if (input >= tg_tf_count(node))
		tg_tf_refuse(node, "input %d is missing", input + 1);
	return tg_tf_source(node->frame, list_nth(node->def->inputs, input));
}

static List *
push(List *stack, TgTfNode *node)
{
	if (node == NULL || node->traced)
		return stack;
	node->traced = true;
	return lappend(stack, node);
}

static void
note_effect(TgTfNode *node)
{
	bool assigns = tg_tf_is(node, "Assign AssignVariableOp");
	TgTfNode *target;

	if (!assigns && !tg_tf_is(node, TG_TF_TABLE_INITIALIZERS))
		return;
	target = source_of(node, 0).node;
	if (target != NULL && !assigns)
		target->initializer = node;
	else if (target != NULL && tg_tf_is(source_of(node, 1).node, "RestoreV2"))
		target->restored_from = source_of(node, 1);
}

void
tg_tf_trace(TgTfNode *root)
{
	for (List *stack = push(NIL, root); stack != NIL;)
	{
		TgTfNode *node = llast(stack);
		TgTfFrame *callee = tg_tf_callee(node);
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		stack = list_delete_last(stack);
		note_effect(node);
		foreach(cell, node->def->inputs)
			stack = push(stack, tg_tf_edge_named(node->frame, lfirst(cell)).node);
		foreach(cell, node->def->controls)
			stack = push(stack, tg_tf_node_named(node->frame, lfirst(cell)));
		foreach(cell, callee ? callee->body->defs.items : NIL)
			stack = push(stack, tg_tf_node_named(callee, ((TgTfDef *) lfirst(cell))->name));
	}
}

static const TgTensor *
constant_of(TgTfNode *node)
{
	if (node->constant.type.dtype == TG_UNTYPED)
		node->constant = tg_tf_tensor(node->def, "value", &node->frame->model->tensor_bytes);
	return &node->constant;
}

/* An input of a node that is traced but not converted. */
static const TgTensor *
constant_input(const TgTfNode *node, int input)
{
	TgTfNode *source = source_of(node, input).node;

	if (!tg_tf_is(source, "Const"))
		tg_tf_refuse(node, "input %d must be a constant", input + 1);
	return constant_of(source);
}

static void
convert_const(TgTfNode *node)
{
	tg_tf_out(node, tg_builder_constant(node->builder, constant_of(node)));
}

static void
convert_placeholder(TgTfNode *node)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the outputs need placeholder \"%s\", which is not an input",
				   tg_name_text(node->name)),
			errhint("Name it in option \"inputs\"."));
}

/* NULL if the variable is not restored. */
static const char *
checkpoint_key(const TgTfNode *variable)
{
	TgTfEdge from = variable->restored_from;
	const TgTensor *keys = from.node ? constant_input(from.node, 1) : NULL;
	TgString key;

	if (keys == NULL || keys->type.dtype != TG_STRING || from.index >= tg_type_count(&keys->type))
		return NULL;
	key = ((const TgString *) keys->data)[from.index];
	return key.length > 0 ? pnstrdup(key.bytes, key.length) : NULL;
}

static void
convert_variable(TgTfNode *node)
{
	TgTfModel *model = node->frame->model;
	const char *key = checkpoint_key(node);
	TgTensor value;

	if (model->bundle == NULL || key == NULL ||
		!tg_tf_bundle_read(model->bundle, key, &value, &model->tensor_bytes))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("variable \"%s\" has no value", tg_name_text(node->name)),
			model->bundle
				? errdetail("The checkpoint does not restore it.")
				: errhint(
					  "Import the whole folder of a SavedModel, with its variables; or freeze the graph."));
	tg_tf_out(node, tg_builder_constant(node->builder, &value));
}

static void
convert_table(TgTfNode *node)
{
	if (node->initializer == NULL)
		tg_tf_refuse(node, "only a table that is filled from constants is supported");
	tg_tf_give(node, (TgTfValue){TG_TF_TABLE, .table = node});
}

static TgAttr *
flat_attr(const char *name, const TgTensor *tensor)
{
	return tg_attr_tensor(
		name, &(TgTensor){TG_TYPE(tensor->type.dtype, tg_type_count(&tensor->type)), tensor->data});
}

static void
convert_lookup(TgTfNode *node)
{
	const TgTfNode *table = tg_tf_input(node, 0).table;

	if (table == NULL)
		tg_tf_refuse(node, "input 1 is not a table");
	tg_tf_out(
		node,
		tg_emit_with(node->builder, "LabelEncoder",
					 list_make3(flat_attr("keys_tensor", constant_input(table->initializer, 1)),
								flat_attr("values_tensor", constant_input(table->initializer, 2)),
								flat_attr("default_tensor", tg_tf_known(node, 2))),
					 tg_tf_in(node, 1)));
}

static void
convert_random_uniform(TgTfNode *node)
{
	tg_tf_give(node, (TgTfValue){TG_TF_UNIFORM, tg_tf_vector(node, 0)});
}

static bool
is_just(TgTfValue value, double number)
{
	const TgTensor *known = value.kind == TG_TF_TENSOR ? &value.tensor->known : NULL;

	return known != NULL && known->data != NULL && known->type.rank == 0 &&
		   tg_tensor_get_double(known, 0) == number;
}

static TgValue *
emit_dropout_mask(const TgTfNode *node, TgValue *shape, TgValue *ratio)
{
	TgValue *inputs[] = {EMIT("Expand", tg_tf_scalar(node, 1), shape),
						 RESHAPE(ratio, tg_builder_ints(node->builder, 0, (int64[]){0})),
						 tg_builder_scalar(node->builder, TG_BOOL, true)};

	return tg_builder_node(node->builder, "Dropout", NIL, lengthof(inputs), inputs, 2)[1];
}

/*
 * Graphs that were frozen with their dropout keep it, for a rate of 0 to be fed. TensorFlow spells
 * its mask floor(keep + u) or u >= rate, where u may be scaled by 1 and shifted by 0. It becomes
 * the mask of ONNX's Dropout. No other use of random numbers can give a repeatable answer.
 */
void
tg_tf_convert_uniform(TgTfNode *node)
{
	int place = tg_tf_input(node, 0).kind == TG_TF_UNIFORM ? 0 : 1;
	TgTfValue uniform = tg_tf_input(node, place);
	bool plain = uniform.kind == TG_TF_UNIFORM && uniform.extra == NULL;

	if (plain && tg_tf_is(node, "Mul") && is_just(tg_tf_input(node, 1 - place), 1))
		tg_tf_give(node, uniform);
	else if (plain && tg_tf_is(node, "Add AddV2"))
	{
		if (!is_just(tg_tf_input(node, 1 - place), 0))
			uniform.extra = tg_tf_in(node, 1 - place);
		tg_tf_give(node, uniform);
	}
	else if (plain && place == 0 && tg_tf_is(node, "GreaterEqual"))
		tg_tf_out(node, emit_dropout_mask(node, uniform.tensor, tg_tf_in(node, 1)));
	else if (!plain && place == 0 && tg_tf_is(node, "Floor"))
		tg_tf_out(node,
				  tg_emit_cast(node->builder,
							   emit_dropout_mask(node, uniform.tensor,
												 EMIT("Sub", tg_tf_scalar(node, 1), uniform.extra)),
							   tg_tf_dtype(node, "T", TG_FLOAT32)));
	else
		tg_tf_refuse(node, "it uses RandomUniform, which is supported only as part of a dropout");
}

const TgTfRule tg_tf_state_rules[] = {
	{"Const", convert_const},
	{"Placeholder PlaceholderV2", convert_placeholder},
	{"VarHandleOp Variable VariableV2", convert_variable},
	{"HashTableV2", convert_table},
	{"LookupTableFindV2", convert_lookup},
	{"RandomUniform", convert_random_uniform},
	{NULL},
};
