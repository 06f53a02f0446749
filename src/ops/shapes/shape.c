/*
 * shape.c
 *	  Ops that give a tensor another shape without moving it, or that tell its shape.
 */
#include "postgres.h"

#include "ops/gradient.h"
#include "ops/operands.h"

static bool
infer_identity(TgCall *call)
{
	call->out[0] = call->in[0]->type;
	return true;
}

static char *
lengths_text(const int64 *lengths, int64 count)
{
	char *text = "";

	for (int64 i = 0; i < count; i++)
		text = psprintf("%s%s%lld", text, i > 0 ? "," : "", (long long) lengths[i]);
	return text;
}

static bool
infer_reshape(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	TgType out = {.dtype = in->dtype};
	bool copies_zeros = tg_node_int(node, "allowzero", 0) == 0;
	int free_axis = -1;
	bool valid = true;
	const int64 *lengths;
	int64 rank;

	if (!tg_inputs_known(node, 1))
		return false;
	lengths = tg_input_ints(node, 1, &rank);
	tg_rank_check(rank);
	for (int axis = 0; axis < rank; axis++)
	{
		int64 length = lengths[axis];

		if (length == 0 && copies_zeros)
			length = axis < in->rank ? in->dims[axis] : -1;
		else if (length == -1 && free_axis < 0)
		{
			free_axis = axis;
			length = 1;
		}
		valid &= length >= 0;
		tg_type_append(&out, length);
	}
	if (valid)
		tg_type_check(&out);
	if (valid && free_axis >= 0 && (valid = tg_type_count(&out) > 0))
		out.dims[free_axis] = tg_type_count(in) / tg_type_count(&out);
	if (!valid || tg_type_count(&out) != tg_type_count(in))
		tg_node_invalid(node, "shape mismatch: cannot reshape %s to [%s]", tg_shape_text(in),
						lengths_text(lengths, rank));
	call->out[0] = out;
	return true;
}

static bool
infer_flatten(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	int64 given = tg_node_int(call->node, "axis", 1);
	int axis = given == in->rank ? in->rank : tg_expect_axis(call->node, given, in->rank);

	call->out[0] = TG_TYPE(in->dtype, tg_type_span(in, 0, axis), tg_type_span(in, axis, in->rank));
	return true;
}

static bool
infer_squeeze(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	const int64 *axes;
	int64 count;
	uint32 chosen;

	if (!tg_inputs_known(call->node, 1))
		return false;
	axes = tg_input_ints(call->node, 1, &count);
	chosen = tg_expect_axes(call->node, axes, count, in->rank, NULL);
	call->out[0] = TG_SCALAR_TYPE(in->dtype);
	for (int axis = 0; axis < in->rank; axis++)
	{
		if (axes == NULL ? in->dims[axis] != 1 : !(chosen & (1U << axis)))
			tg_type_append(&call->out[0], in->dims[axis]);
		else if (in->dims[axis] != 1)
			tg_node_invalid(call->node, "shape mismatch: expected length 1 for axis %d, found %s",
							axis, tg_shape_text(in));
	}
	return true;
}

static bool
infer_unsqueeze(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	const int64 *axes;
	int64 count;
	uint32 added;

	if (!tg_inputs_known(call->node, 1))
		return false;
	axes = tg_input_ints(call->node, 1, &count);
	tg_rank_check(in->rank + count);
	added = tg_expect_axes(call->node, axes, count, in->rank + (int) count, NULL);
	call->out[0] = TG_SCALAR_TYPE(in->dtype);
	for (int axis = 0, next = 0; axis < in->rank + count; axis++)
		tg_type_append(&call->out[0], added & (1U << axis) ? 1 : in->dims[next++]);
	return true;
}

static int
clamp_axis(int64 axis, int rank)
{
	return (int) (axis < 0 ? Max(axis + rank, 0) : Min(axis, rank));
}

/* params is the output itself, for this and the next. */
static bool
infer_shape(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	int start = clamp_axis(tg_node_int(call->node, "start", 0), in->rank);
	int end = Max(clamp_axis(tg_node_int(call->node, "end", in->rank), in->rank), start);

	call->out[0] = TG_TYPE(TG_INT64, end - start);
	call->params = palloc(sizeof(in->dims));
	memcpy(call->params, in->dims + start, (end - start) * sizeof(int64));
	return true;
}

static bool
infer_size(TgCall *call)
{
	call->out[0] = TG_SCALAR_TYPE(TG_INT64);
	call->params = palloc(sizeof(int64));
	*(int64 *) call->params = tg_type_count(&call->in[0]->type);
	return true;
}

static void
run_from_params(const TgRun *run)
{
	memcpy(run->out[0].data, run->params, tg_type_bytes(run->out[0].type));
}

/* Outside training, which has its own way with this op, nothing is dropped. */
static bool
expand_dropout(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	if (!tg_input_known(node, 2))
		return false;
	if (tg_input_int(node, 2, 0) != 0)
	{
		if (!tg_input_known(node, 1))
			return false;
		if (tg_input_double(node, 1, 0.5) != 0)
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
						  "training mode is not supported; export the model in evaluation mode");
	}
	outputs[0] = tg_emit(builder, "Identity", node->inputs[0]);
	if (node->noutputs > 1)
		outputs[1] = tg_emit(builder, "Expand", tg_builder_scalar(builder, TG_BOOL, 1),
							 tg_emit(builder, "Shape", node->inputs[0]));
	return true;
}

/* There is no optional type: a value is a tensor, or is left out. */
static bool
expand_has_element(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	outputs[0] = tg_builder_scalar(builder, TG_BOOL, tg_input(node, 0) != NULL);
	return true;
}

#define VIEW(op_name, fewest, most, infer_function)                                                \
	.name = op_name, .min_inputs = fewest, .max_inputs = most,                                     \
	.flags = TG_OP_VIEW | TG_OP_TAKES_MISSING, .infer = infer_function
#define MEASURE(op_name, infer_function)                                                           \
	.name = op_name, .min_inputs = 1, .max_inputs = 1,                                             \
	.flags = TG_OP_TYPES_ONLY | TG_OP_TAKES_MISSING, .infer = infer_function,                      \
	.run = run_from_params

static const TgOp shape_ops[] = {
	{VIEW("Identity", 1, 1, infer_identity), .gradient = tg_gradient_pass_on},
	{VIEW("Reshape", 2, 2, infer_reshape), .attributes = "allowzero", .gradient = tg_gradient_view},
	{VIEW("Flatten", 1, 1, infer_flatten), .attributes = "axis", .gradient = tg_gradient_view},
	{VIEW("Squeeze", 1, 2, infer_squeeze), .gradient = tg_gradient_view},
	{VIEW("Unsqueeze", 2, 2, infer_unsqueeze), .gradient = tg_gradient_view},
	{VIEW("OptionalGetElement", 1, 1, infer_identity), .gradient = tg_gradient_pass_on},
	{.name = "OptionalHasElement", .max_inputs = 1, .expand = expand_has_element},
	{MEASURE("Shape", infer_shape), .attributes = "start end"},
	{MEASURE("Size", infer_size)},
	{.name = "Dropout",
	 .min_inputs = 1,
	 .max_inputs = 3,
	 .max_outputs = 2,
	 .attributes = "seed",
	 .expand = expand_dropout,
	 .gradient = tg_gradient_pass_on},
};

TG_REGISTER_OPS(shape_ops);
