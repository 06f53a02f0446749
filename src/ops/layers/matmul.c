/*
 * matmul.c
 *	  MatMul and Gemm. Both expand to Dense, into which the passes fuse what surrounds it.
 */
#include "postgres.h"

#include "ops/builder.h"
#include "ops/gradient.h"
#include "ops/layers/fused.h"

/* The shapes are checked here so that an error names the user's node. */
static TgValue *
emit_product(TgBuilder *builder, const TgNode *node)
{
	List *attrs = NIL;

	tg_dense_type(node);
	if (tg_node_int(node, "transA", 0) != 0)
		attrs = lappend(attrs, tg_attr_int("transA", 1));
	if (tg_node_int(node, "transB", 0) != 0)
		attrs = lappend(attrs, tg_attr_int("transB", 1));
	return tg_emit_with(builder, "Dense", attrs, node->inputs[0], node->inputs[1]);
}

static bool
expand_matmul(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	outputs[0] = emit_product(builder, node);
	return true;
}

static TgValue *
emit_scaled(TgBuilder *builder, const TgNode *node, TgValue *value, const char *attribute)
{
	TgDtype dtype = value->known.type.dtype;
	float factor = tg_node_float(node, attribute, 1);

	if (factor == 1)
		return value;
	if (!tg_dtype_is_float(dtype) && factor != rintf(factor))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "%s must be a whole number for %s, found %g", attribute, tg_dtype_name(dtype),
					  factor);
	return tg_emit(builder, "Mul", value, tg_builder_scalar(builder, dtype, factor));
}

static bool
expand_gemm(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *addend = node->ninputs > 2 ? node->inputs[2] : NULL;
	TgType product;
	TgType sum;

	tg_expect_rank(node, 0, 2, 2);
	tg_expect_rank(node, 1, 2, 2);
	outputs[0] = emit_scaled(builder, node, emit_product(builder, node), "alpha");
	if (addend == NULL)
		return true;

	product = outputs[0]->known.type;
	tg_expect_dtype(node, 2, TG_DTYPE_BIT(product.dtype));
	if (!tg_shape_broadcast(&product, &addend->known.type, &sum) || !tg_shape_equal(&sum, &product))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "shape mismatch for input 3: expected one that broadcasts to %s, found %s",
					  tg_shape_text(&product), tg_shape_text(&addend->known.type));
	if (tg_node_float(node, "beta", 1) != 0)
		outputs[0] =
			tg_emit(builder, "Add", outputs[0], emit_scaled(builder, node, addend, "beta"));
	return true;
}

static const TgOp matmul_ops[] = {
	{.name = "MatMul",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .expand = expand_matmul,
	 .gradient = tg_gradient_matmul},
	{.name = "Gemm",
	 .min_inputs = 2,
	 .max_inputs = 3,
	 .attributes = "alpha beta transA transB",
	 .expand = expand_gemm,
	 .gradient = tg_gradient_gemm},
};

TG_REGISTER_OPS(matmul_ops);
