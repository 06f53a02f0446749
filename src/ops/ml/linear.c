/*
 * linear.c
 *	  LinearClassifier and LinearRegressor, as matrix products; and what other models share with
 *	  them.
 */
#include "postgres.h"

#include "ops/call.h"
#include "ops/keys.h"
#include "ops/ml/ml.h"
#include "ops/ml/post_transform.h"

TgValue *
tg_ml_floats(TgBuilder *builder, const TgNode *node)
{
	TgValue *x = node->inputs[0];

	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	return x->known.type.dtype == TG_FLOAT64 ? x : tg_emit_cast(builder, x, TG_FLOAT32);
}

TgValue *
tg_ml_examples(TgBuilder *builder, const TgNode *node)
{
	TgValue *x = tg_ml_floats(builder, node);
	TgType type = x->known.type;

	tg_expect_rank(node, 0, 1, 2);
	if (type.dims[type.rank - 1] == 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "the input has no features");
	return type.rank == 2 ? x : tg_emit_reshape(builder, x, TG_TYPE(type.dtype, 1, type.dims[0]));
}

const float *
tg_ml_list(const TgNode *node, const char *name, int64 count)
{
	int64 found;
	const float *values = tg_node_floats(node, name, &found);

	if (found != count)
		tg_node_error(
			node, ERRCODE_INVALID_PARAMETER_VALUE,
			"for an input of shape %s, expected %lld numbers in attribute \"%s\", found %lld",
			tg_shape_text(&node->inputs[0]->known.type), (long long) count, name,
			(long long) found);
	return values;
}

TgValue *
tg_ml_constant(TgBuilder *builder, const TgNode *node, const char *name, TgType type)
{
	TgTensor tensor = {type};

	tg_type_check(&type);
	tensor.type.dtype = TG_FLOAT32;
	tensor.data = unconstify(float *, tg_ml_list(node, name, tg_type_count(&type)));
	return tg_emit_cast(builder, tg_builder_constant(builder, &tensor), type.dtype);
}

TgTensor
tg_ml_labels(const TgNode *node)
{
	TgTensor labels =
		TG_ONE_LIST(node, "classlabels_strings", "classlabels_ints", "classlabels_int64s");

	if (labels.type.dims[0] == 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "it has no classes");
	return labels;
}

TgValue *
tg_ml_best_label(TgBuilder *builder, const TgNode *node, TgValue *scores)
{
	TgTensor labels = tg_ml_labels(node);
	List *attrs = list_make2(tg_attr_int("axis", 1), tg_attr_int("keepdims", 0));

	return tg_emit(builder, "Gather", tg_builder_constant(builder, &labels),
				   tg_emit_with(builder, "ArgMax", attrs, scores));
}

TgValue *
tg_ml_both_margins(TgBuilder *builder, TgValue *second)
{
	return tg_emit_with(builder, "Concat", list_make1(tg_attr_int("axis", 1)),
						tg_emit(builder, "Neg", second), second);
}

TgValue *
tg_ml_scores(TgBuilder *builder, const TgNode *node, TgValue *margins)
{
	return tg_emit_cast(builder,
						tg_emit_post_transform(builder, margins, margins->known.type.dtype,
											   tg_node_post_transform(node)),
						TG_FLOAT32);
}

static TgValue *
emit_margins(TgBuilder *builder, const TgNode *node, TgValue *x, int64 targets)
{
	TgDtype dtype = x->known.type.dtype;
	TgValue *weights = tg_ml_constant(builder, node, "coefficients",
									  TG_TYPE(dtype, targets, x->known.type.dims[1]));
	int64 nintercepts;

	tg_node_floats(node, "intercepts", &nintercepts);
	return tg_emit_with(builder, "Gemm", list_make1(tg_attr_int("transB", 1)), x, weights,
						nintercepts > 0
							? tg_ml_constant(builder, node, "intercepts", TG_TYPE(dtype, targets))
							: NULL);
}

static bool
expand_regressor(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = tg_ml_examples(builder, node);

	outputs[0] = tg_ml_scores(builder, node,
							  emit_margins(builder, node, x, tg_node_int(node, "targets", 1)));
	return true;
}

/* Two classes may have coefficients for the second alone. */
static bool
expand_classifier(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = tg_ml_examples(builder, node);
	int64 classes = tg_ml_labels(node).type.dims[0];
	int64 count;
	TgValue *margins;

	tg_node_floats(node, "coefficients", &count);
	if (classes == 2 && count == x->known.type.dims[1])
		margins = tg_ml_both_margins(builder, emit_margins(builder, node, x, 1));
	else
		margins = emit_margins(builder, node, x, classes);
	outputs[0] = tg_ml_best_label(builder, node, margins);
	outputs[1] = tg_ml_scores(builder, node, margins);
	return true;
}

static const TgOp linear_ops[] = {
	{TG_ML_OP("LinearClassifier"), .min_outputs = 2,
	 .attributes =
		 "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
	 .expand = expand_classifier},
	{TG_ML_OP("LinearRegressor"), .attributes = "coefficients intercepts post_transform targets",
	 .expand = expand_regressor},
};

TG_REGISTER_OPS(linear_ops);
