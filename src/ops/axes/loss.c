/*
 * loss.c
 *	  ONNX's losses, on scores [N, classes, ...] and targets [N, ...].
 */
#include "postgres.h"

#include "ops/operands.h"

static TgValue *
emit_total(TgBuilder *builder, TgValue *terms)
{
	return tg_emit_with(builder, "ReduceSum", list_make1(tg_attr_int("keepdims", 0)), terms);
}

static void
check_inputs(const TgNode *node)
{
	const TgType *scores = tg_input_type(node, 0);
	TgType targets = TG_SCALAR_TYPE(tg_input_type(node, 1)->dtype);

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	tg_expect_rank(node, 0, 2, TG_MAX_RANK);
	tg_expect_dtype(node, 1, TG_INDEX_TYPES);
	tg_type_extend(&targets, scores, 0, 1);
	tg_type_extend(&targets, scores, 2, scores->rank);
	tg_expect_type(node, 1, targets);
	if (tg_input(node, 2) != NULL)
		tg_expect_type(node, 2, TG_TYPE(scores->dtype, scores->dims[1]));
}

static TgValue *
emit_loss(TgBuilder *builder, const TgNode *node, TgValue *log_probabilities)
{
	static const char *const reductions[] = {"mean", "sum", "none", NULL};
	int reduction = tg_node_choice(node, "reduction", reductions);
	TgDtype dtype = tg_input_type(node, 0)->dtype;
	TgValue *zero = tg_emit_zero(builder, dtype), *class_axis = TG_INTS(builder, 1);
	TgValue *targets = tg_emit_cast(builder, node->inputs[1], TG_INT64);
	TgValue *ignored = NULL;
	TgValue *weights, *picked, *losses;

	if (tg_node_has(node, "ignore_index"))
	{
		ignored = tg_emit(builder, "Equal", targets,
						  TG_INTS(builder, tg_node_int(node, "ignore_index", 0)));
		targets = tg_emit(builder, "Where", ignored, TG_INTS(builder, 0), targets);
	}
	weights = tg_input(node, 2) ? tg_emit(builder, "Gather", node->inputs[2], targets)
								: tg_emit(builder, "Expand", tg_builder_scalar(builder, dtype, 1),
										  tg_emit(builder, "Shape", targets));
	picked = tg_emit_with(builder, "GatherElements", TG_AXIS(1), log_probabilities,
						  tg_emit(builder, "Unsqueeze", targets, class_axis));
	losses = tg_emit(builder, "Mul", tg_emit(builder, "Squeeze", picked, class_axis),
					 tg_emit(builder, "Neg", weights));
	if (ignored != NULL)
	{
		losses = tg_emit(builder, "Where", ignored, zero, losses);
		weights = tg_emit(builder, "Where", ignored, zero, weights);
	}
	if (reduction == 0)
		return tg_emit(builder, "Div", emit_total(builder, losses), emit_total(builder, weights));
	return reduction == 1 ? emit_total(builder, losses) : losses;
}

static bool
expand_likelihood(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	check_inputs(node);
	outputs[0] = emit_loss(builder, node, node->inputs[0]);
	return true;
}

static bool
expand_cross_entropy(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *log_probabilities;

	check_inputs(node);
	log_probabilities = tg_emit_with(builder, "LogSoftmax", TG_AXIS(1), node->inputs[0]);
	outputs[0] = emit_loss(builder, node, log_probabilities);
	if (node->noutputs > 1)
		outputs[1] = log_probabilities;
	return true;
}

#define LOSS(op_name)                                                                              \
	.name = op_name, .min_inputs = 2, .max_inputs = 3, .attributes = "ignore_index reduction"

static const TgOp loss_ops[] = {
	{LOSS("NegativeLogLikelihoodLoss"), .expand = expand_likelihood},
	{LOSS("SoftmaxCrossEntropyLoss"), .max_outputs = 2, .expand = expand_cross_entropy},
};

TG_REGISTER_OPS(loss_ops);
