/*
 * convert.c
 *	  Applying the rules to TensorFlow's nodes, and what the rules share.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/tensorflow/convert.h"
#include "graph/onnx.h"

static const TgTfRule *const families[] = {tg_tf_array_rules, tg_tf_index_rules,
										   tg_tf_math_rules,  tg_tf_layer_rules,
										   tg_tf_state_rules, tg_tf_control_rules};

bool
tg_tf_is(const TgTfNode *node, const char *ops)
{
	return node != NULL && tg_import_op_in(&(TgNode){.op_type = node->def->op}, ops);
}

void
tg_tf_refuse(const TgTfNode *node, const char *format, ...)
{
	char problem[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	tg_node_error(&(TgNode){.name = node->name, .op_type = node->def->op},
				  ERRCODE_FEATURE_NOT_SUPPORTED, "%s", problem);
}

static const TgTfRule *
find_rule(const TgTfNode *node)
{
	for (int i = 0; i < lengthof(families); i++)
		for (const TgTfRule *rule = families[i]; rule->ops != NULL; rule++)
			if (tg_tf_is(node, rule->ops))
				return rule;
	return NULL;
}

static List *
place_results(TgTfFrame *frame)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach(cell, frame->body->results)
		nodes = tg_tf_place(nodes, tg_tf_follow(frame, lfirst(cell)));
	return nodes;
}

static void
judge_function(const TgTfNode *node, const char *attribute)
{
	TgTfFrame *frame = tg_tf_frame_for(node, attribute);

	if (frame->body->judged)
		return;
	unconstify(TgTfBody *, frame->body)->judged = true;
	tg_tf_judge(frame->model, place_results(frame));
}

/* Of the ops that are named after resources, only the gathers leave theirs as it is. */
static bool
writes_variable(const TgTfNode *node)
{
	return strncmp(node->def->op, "Assign", strlen("Assign")) == 0 ||
		   (strncmp(node->def->op, "Resource", strlen("Resource")) == 0 &&
			!tg_tf_is(node, "ResourceGather ResourceGatherNd"));
}

/*
 * A function makes its writes whether or not its results depend on them. Within a branch or a loop
 * it is not known which variable is written, and the branches of a Case are not looked into.
 */
static void
judge_writes(TgTfFrame *frame)
{
	TgTfModel *model = frame->model;
	ListCell *cell;

	if (frame->writes_judged)
		return;
	frame->writes_judged = true;
	foreach(cell, frame->body->defs.items)
	{
		TgTfNode *node = tg_tf_node_named(frame, ((TgTfDef *) lfirst(cell))->name);

		if (tg_tf_callee(node) != NULL)
			judge_writes(node->callee);
		else if (tg_tf_is(node, "While"))
			judge_writes(tg_tf_frame_for(node, "body"));
		else if (tg_tf_is(node, "If"))
		{
			judge_writes(tg_tf_frame_for(node, "then_branch"));
			judge_writes(tg_tf_frame_for(node, "else_branch"));
		}
		else if (tg_tf_is(node, "Case"))
			model->unsupported = tg_import_note_unsupported(model->unsupported, node->def->op);
		else if (writes_variable(node) && node->def->inputs != NIL)
		{
			const TgTfNode *variable = tg_tf_source(frame, linitial(node->def->inputs)).node;

			if (variable == NULL || variable->placed)
				model->unsupported = tg_import_note_unsupported(model->unsupported, node->def->op);
		}
	}
}

/* Other nodes that only have to run first change no answer, but one that writes a variable does. */
static void
judge_controls(TgTfModel *model, const TgTfNode *node)
{
	ListCell *cell;

	foreach(cell, node->def->controls)
	{
		const TgTfNode *first = tg_tf_node_named(node->frame, lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		if (first != NULL && tg_tf_is(node, "ReadVariableOp ResourceGather") &&
			writes_variable(first))
			model->unsupported = tg_import_note_unsupported(model->unsupported, first->def->op);
	}
}

void
tg_tf_judge(TgTfModel *model, const List *nodes)
{
	ListCell *cell;

	foreach(cell, nodes)
	{
		const TgTfNode *node = lfirst(cell);
		bool is_loop = tg_tf_is(node, "While StatelessWhile");

		CHECK_FOR_INTERRUPTS();
		if (find_rule(node) == NULL)
			model->unsupported = tg_import_note_unsupported(model->unsupported, node->def->op);
		else if (is_loop || tg_tf_is(node, "If StatelessIf"))
		{
			judge_function(node, is_loop ? "cond" : "then_branch");
			judge_function(node, is_loop ? "body" : "else_branch");
		}
		judge_controls(model, node);
		for (TgTfFrame *frame = node->frame; frame->call != NULL; frame = frame->call->frame)
			judge_writes(frame);
	}
}

TgTfValue
tg_tf_value(TgTfEdge edge, const TgTfValue *arguments)
{
	TgValue *fed = tg_tf_fed(edge);

	if (edge.node == NULL)
		return arguments[edge.index];
	if (fed != NULL)
		return (TgTfValue){TG_TF_TENSOR, fed};
	if (edge.node->noutputs > 0 && edge.node->out[0].kind == TG_TF_DEAD &&
		!tg_tf_is(edge.node, "Switch"))
		return edge.node->out[0];
	if (edge.index >= edge.node->noutputs)
		tg_tf_refuse(edge.node, "output %d is not supported", edge.index);
	return edge.node->out[edge.index];
}

static bool
has_input_of(const TgTfNode *node, TgTfKind kind)
{
	for (int i = 0; i < tg_tf_count(node); i++)
		if (node->in[i].kind == kind)
			return true;
	return false;
}

static void
convert_node(TgTfNode *node)
{
	const TgTfRule *rule = find_rule(node);

	node->onnx_op = rule->onnx_op ? rule->onnx_op : node->def->op;
	if (has_input_of(node, TG_TF_DEAD) && !tg_tf_is(node, "Merge"))
	{
		tg_tf_give(node, (TgTfValue){TG_TF_DEAD});
		tg_tf_give(node, (TgTfValue){TG_TF_DEAD});
	}
	else if (has_input_of(node, TG_TF_UNIFORM))
		tg_tf_convert_uniform(node);
	else
		rule->convert(node);
}

void
tg_tf_convert(TgBuilder *builder, const List *nodes, const TgTfValue *arguments)
{
	const char *outer_name = builder->node_name;
	const char *outer_device = builder->node_device;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, nodes)
	{
		TgTfNode *node = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		node->builder = builder;
		node->in = palloc(tg_tf_count(node) * sizeof(TgTfValue));
		for (int i = 0; i < tg_tf_count(node); i++)
			node->in[i] = tg_tf_value(node->inputs[i], arguments);
		builder->node_name = node->name;
		builder->node_device = node->def->device;
		convert_node(node);
	}
	builder->node_name = outer_name;
	builder->node_device = outer_device;
}

TgTfValue *
tg_tf_call(TgBuilder *builder, const TgTfNode *node, const char *attribute,
		   const TgTfValue *arguments, int narguments, int *nresults)
{
	TgTfFrame *frame = tg_tf_frame_for(node, attribute);
	TgTfValue *results = palloc(list_length(frame->body->results) * sizeof(TgTfValue));

	if (narguments != list_length(frame->body->arguments.items))
		tg_tf_refuse(node, "its %s takes %d arguments, and is given %d", attribute,
					 list_length(frame->body->arguments.items), narguments);
	tg_tf_convert(builder, place_results(frame), arguments);
	*nresults = list_length(frame->body->results);
	for (int i = 0; i < *nresults; i++)
		results[i] = tg_tf_value(tg_tf_follow(frame, list_nth(frame->body->results, i)), arguments);
	return results;
}

int
tg_tf_count(const TgTfNode *node)
{
	return list_length(node->def->inputs);
}

TgTfValue
tg_tf_input(const TgTfNode *node, int index)
{
	if (index < 0 || index >= tg_tf_count(node))
		tg_tf_refuse(node, "input %d is missing", index + 1);
	return node->in[index];
}

TgValue *
tg_tf_in(const TgTfNode *node, int index)
{
	if (tg_tf_input(node, index).kind != TG_TF_TENSOR)
		tg_tf_refuse(node, "input %d is not a tensor", index + 1);
	return node->in[index].tensor;
}

static bool
is_constant(const TgValue *value)
{
	return value->known.data != NULL && tg_value_is_constant(tg_import_origin(value));
}

static TgTensor *
as_int64(const TgTensor *tensor)
{
	TgType type = tensor->type;
	TgTensor *ints;

	type.dtype = TG_INT64;
	ints = tg_tensor_create(type);
	for (int64 i = 0; i < tg_type_count(&type); i++)
		((int64 *) ints->data)[i] = tg_tensor_get_int(tensor, i);
	return ints;
}

TgValue *
tg_tf_ints(const TgTfNode *node, int index)
{
	TgValue *value = tg_tf_in(node, index);

	if (is_constant(value) && tg_type_count(&value->known.type) <= 2 * TG_MAX_RANK)
		return tg_builder_constant(node->builder, as_int64(&value->known));
	return tg_emit_cast(node->builder, value, TG_INT64);
}

TgValue *
tg_tf_vector(const TgTfNode *node, int index)
{
	TgValue *value = tg_tf_ints(node, index);

	if (tg_value_is_typed(value) && value->known.type.rank == 1)
		return value;
	if (tg_value_is_constant(value))
		return tg_builder_ints(node->builder, tg_type_count(&value->known.type), value->known.data);
	return EMIT("Reshape", value, INTS(-1));
}

const TgTensor *
tg_tf_known(const TgTfNode *node, int index)
{
	const TgValue *value = tg_tf_in(node, index);

	if (value->known.data == NULL)
		tg_tf_refuse(node, "input %d must be a constant", index + 1);
	return &value->known;
}

const TgTensor *
tg_tf_known_ints(const TgTfNode *node, int index, int64 count)
{
	const TgTensor *tensor = tg_tf_known(node, index);
	int64 found = tg_type_count(&tensor->type);

	if (count >= 0 ? found != count : found > 2 * TG_MAX_RANK)
		tg_tf_refuse(node, "input %d cannot have %lld elements", index + 1, (long long) found);
	return as_int64(&(TgTensor){TG_TYPE(tensor->type.dtype, found), tensor->data});
}

int64
tg_tf_known_int(const TgTfNode *node, int index)
{
	return *(const int64 *) tg_tf_known_ints(node, index, 1)->data;
}

TgDtype
tg_tf_dtype(const TgTfNode *node, const char *attribute, TgDtype fallback)
{
	TgDtype dtype = tg_onnx_dtype(tg_tf_type(node->def, attribute, fallback));

	if (dtype == TG_UNTYPED)
		tg_tf_refuse(node, "the element type in attribute \"%s\" is not supported", attribute);
	return dtype;
}

TgValue *
tg_tf_scalar(const TgTfNode *node, double number)
{
	return tg_builder_scalar(node->builder, tg_tf_dtype(node, "T", TG_FLOAT32), number);
}

void
tg_tf_give(TgTfNode *node, TgTfValue value)
{
	/* The room doubles whenever the count reaches a power of two. */
	if (node->noutputs == 0)
		node->out = palloc(sizeof(TgTfValue));
	else if ((node->noutputs & (node->noutputs - 1)) == 0)
		node->out = repalloc(node->out, 2 * node->noutputs * sizeof(TgTfValue));
	node->out[node->noutputs++] = value;
}

void
tg_tf_out(TgTfNode *node, TgValue *tensor)
{
	tg_tf_give(node, (TgTfValue){TG_TF_TENSOR, tensor});
}
