/*
 * preprocess.c
 *	  The ops of ai.onnx.ml that prepare numeric features.
 *
 * Each keeps to the order of operations of its definition, because a tree may follow.
 */
#include "postgres.h"

#include <math.h>

#include "ops/call.h"
#include "ops/keys.h"
#include "ops/ml/ml.h"

static int64
count_features(const TgType *type)
{
	return type->rank > 0 ? type->dims[type->rank - 1] : 1;
}

/* Applies op with an attribute that has one number for each feature, or one for all. */
static TgValue *
emit_by_feature(TgBuilder *builder, const TgNode *node, const char *op, TgValue *x,
				const char *name)
{
	TgType type = x->known.type;
	int64 count;

	tg_node_floats(node, name, &count);
	if (count == 0)
		return x;
	return tg_emit(builder, op, x,
				   tg_ml_constant(builder, node, name,
								  count == 1 ? TG_SCALAR_TYPE(type.dtype)
											 : TG_TYPE(type.dtype, count_features(&type))));
}

static bool
expand_scaler(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = emit_by_feature(builder, node, "Sub", tg_ml_floats(builder, node), "offset");

	outputs[0] =
		tg_emit_cast(builder, emit_by_feature(builder, node, "Mul", x, "scale"), TG_FLOAT32);
	return true;
}

/* A row of zeros stays as it is. The largest is by magnitude, as in scikit-learn. */
static bool
expand_normalizer(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	static const char *const norms[] = {"MAX", "L1", "L2", NULL};
	static const char *const reductions[] = {"ReduceMax", "ReduceL1", "ReduceL2"};
	int kind = tg_node_choice(node, "norm", norms);
	TgValue *x = tg_ml_floats(builder, node);
	TgDtype dtype = x->known.type.dtype;
	TgValue *norm;
	TgValue *is_zero;

	tg_expect_rank(node, 0, 1, 2);
	norm = tg_emit(builder, reductions[kind], kind == 0 ? tg_emit(builder, "Abs", x) : x,
				   TG_INTS(builder, -1));
	is_zero = tg_emit(builder, "Equal", norm, tg_builder_scalar(builder, dtype, 0));
	norm = tg_emit(builder, "Where", is_zero, tg_builder_scalar(builder, dtype, 1), norm);
	outputs[0] = tg_emit_cast(builder, tg_emit(builder, "Div", x, norm), TG_FLOAT32);
	return true;
}

static bool
expand_binarizer(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgDtype dtype = node->inputs[0]->known.type.dtype;
	TgValue *x = tg_emit_cast(builder, node->inputs[0], dtype == TG_FLOAT32 ? dtype : TG_FLOAT64);
	TgValue *threshold =
		tg_builder_scalar(builder, x->known.type.dtype, tg_node_float(node, "threshold", 0));

	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	outputs[0] = tg_emit_cast(builder, tg_emit(builder, "Greater", x, threshold), dtype);
	return true;
}

/* A vector gives a matrix of one row, as in ONNX Runtime, which converters rely on. */
static bool
expand_extractor(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0];
	int64 count = tg_type_count(&node->inputs[1]->known.type);

	tg_expect_rank(node, 0, 1, TG_MAX_RANK);
	tg_expect_dtype(node, 1, TG_INDEX_TYPES);
	outputs[0] =
		tg_emit_with(builder, "Gather", list_make1(tg_attr_int("axis", x->known.type.rank - 1)), x,
					 tg_emit_reshape(builder, node->inputs[1],
									 x->known.type.rank == 1 ? TG_TYPE(TG_INT64, 1, count)
															 : TG_TYPE(TG_INT64, count)));
	return true;
}

/* Each input's rows are cut, or filled with zeros, to the width given for it. */
static bool
expand_vectorizer(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	int64 count;
	const int64 *widths = tg_node_ints(node, "inputdimensions", &count);
	TgValue **parts = palloc(node->ninputs * sizeof(TgValue *));

	if (count != node->ninputs)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected %d numbers in attribute \"inputdimensions\", found %lld",
					  node->ninputs, (long long) count);
	for (int i = 0; i < node->ninputs; i++)
	{
		const TgType *type = &node->inputs[i]->known.type;
		int64 width = tg_type_span(type, type->rank > 1 ? 1 : 0, type->rank);

		tg_expect_dtype(node, i, TG_NUMERIC_TYPES);
		tg_type_check(&TG_TYPE(TG_FLOAT32, widths[i]));
		parts[i] = tg_emit_reshape(builder, tg_emit_cast(builder, node->inputs[i], TG_FLOAT32),
								   TG_TYPE(TG_FLOAT32, type->rank > 1 ? type->dims[0] : 1, width));
		if (width != widths[i])
			parts[i] =
				tg_emit(builder, "Pad", parts[i], TG_INTS(builder, 0, 0, 0, widths[i] - width));
	}
	outputs[0] = tg_builder_node(builder, "Concat", list_make1(tg_attr_int("axis", 1)),
								 node->ninputs, parts, 1)[0];
	return true;
}

static bool
expand_imputer(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0];
	TgDtype dtype = x->known.type.dtype;
	bool floats = tg_dtype_is_float(dtype);
	TgTensor values = TG_ONE_LIST(node, floats ? "imputed_value_floats" : "imputed_value_int64s");
	float replaced = tg_node_float(node, "replaced_value_float", 0);
	TgValue *is_missing;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES | TG_INDEX_TYPES);
	if (values.type.dims[0] == 1)
		values.type = TG_SCALAR_TYPE(values.type.dtype);
	else if (values.type.dims[0] != count_features(&x->known.type))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected 1 or %lld imputed values, found %lld",
					  (long long) count_features(&x->known.type), (long long) values.type.dims[0]);
	if (!floats)
		is_missing = tg_emit(
			builder, "Equal", tg_emit_cast(builder, x, TG_INT64),
			tg_builder_constant(
				builder, &tg_attr_int(NULL, tg_node_int(node, "replaced_value_int64", 0))->value));
	else if (isnan(replaced))
		is_missing = tg_emit(builder, "IsNaN", x);
	else
		is_missing = tg_emit(builder, "Equal", x, tg_builder_scalar(builder, dtype, replaced));
	outputs[0] = tg_emit(builder, "Where", is_missing,
						 tg_emit_cast(builder, tg_builder_constant(builder, &values), dtype), x);
	return true;
}

static const TgOp preprocess_ops[] = {
	{TG_ML_OP("Scaler"), .attributes = "offset scale", .expand = expand_scaler},
	{TG_ML_OP("Normalizer"), .attributes = "norm", .expand = expand_normalizer},
	{TG_ML_OP("Binarizer"), .attributes = "threshold", .expand = expand_binarizer},
	{TG_ML_OP("Imputer"),
	 .attributes =
		 "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
	 .expand = expand_imputer},
	{.name = "ArrayFeatureExtractor",
	 .domain = TG_DOMAIN_ML,
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .expand = expand_extractor},
	{.name = "FeatureVectorizer",
	 .domain = TG_DOMAIN_ML,
	 .min_inputs = 1,
	 .max_inputs = TG_VARIADIC,
	 .attributes = "inputdimensions",
	 .expand = expand_vectorizer},
};

TG_REGISTER_OPS(preprocess_ops);
