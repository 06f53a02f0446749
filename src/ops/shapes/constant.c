/*
 * constant.c
 *	  Ops that make a tensor from little or nothing: constants, ranges and triangles.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/operands.h"

static bool
expand_constant(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const char *name;
	const TgTensor *value;

	if (list_length(node->attrs) != 1)
		tg_node_invalid(node, "expected one attribute, found %d", list_length(node->attrs));
	name = ((const TgAttr *) linitial(node->attrs))->name;
	value = tg_node_tensor(node, name);
	outputs[0] = tg_builder_constant(builder, value);
	if (strncmp(name, "value_float", strlen("value_float")) == 0)
		outputs[0] = tg_emit_cast(builder, outputs[0], TG_FLOAT32);
	return true;
}

static bool
expand_constant_of_shape(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgTensor *value = tg_node_tensor(node, "value");
	TgValue *element;

	if (value != NULL && tg_type_count(&value->type) != 1)
		tg_node_invalid(node, "attribute \"value\" must have one element, found shape %s",
						tg_shape_text(&value->type));
	element = value ? tg_builder_constant(
						  builder, &(TgTensor){TG_SCALAR_TYPE(value->type.dtype), value->data})
					: tg_builder_scalar(builder, TG_FLOAT32, 0);
	outputs[0] = tg_emit(builder, "Expand", element, node->inputs[0]);
	return true;
}

/* Above the limit on elements if it is too large to tell. */
static double
range_length(const TgNode *node)
{
	int64 start, limit, delta;

	if (tg_dtype_is_float(tg_input_type(node, 0)->dtype))
	{
		double span = tg_input_double(node, 1, 0) - tg_input_double(node, 0, 0);
		double steps = span / tg_input_double(node, 2, 0);

		/* A float32 delta of 0.1 goes into 1 ten times, though it is not quite a tenth. */
		return ceil(tg_input_type(node, 0)->dtype == TG_FLOAT32 ? (float) steps : steps);
	}
	start = tg_input_int(node, 0, 0);
	limit = tg_input_int(node, 1, 0);
	delta = tg_input_int(node, 2, 0);
	if (delta > 0 ? limit <= start : limit >= start)
		return 0;
	return (double) (delta > 0 ? ((uint64) limit - start - 1) / delta + 1
							   : ((uint64) start - limit - 1) / -(uint64) delta + 1);
}

static bool
infer_range(TgCall *call)
{
	const TgNode *node = call->node;
	TgDtype dtype = call->in[0]->type.dtype;
	double length;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES | TG_SIGNED_TYPES);
	tg_expect_dtype(node, 1, TG_DTYPE_BIT(dtype));
	tg_expect_dtype(node, 2, TG_DTYPE_BIT(dtype));
	if (!tg_inputs_known(node, 0))
		return false;
	if (tg_input_double(node, 2, 0) == 0)
		tg_node_invalid(node, "the step must not be zero");
	length = range_length(node);
	if (!(length <= (double) TG_MAX_ELEMENTS))
		tg_node_error(node, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a range of %g elements is too long",
					  length);
	call->out[0] = TG_TYPE(dtype, (int64) Max(length, 0));
	return true;
}

static void
run_range(const TgRun *run)
{
	TgTensor start = tg_operand_tensor(&run->in[0], 0), delta = tg_operand_tensor(&run->in[2], 0);
	TgTensor out = tg_operand_tensor(&run->out[0], 0);
	double real_start = tg_tensor_get_double(&start, 0),
		   real_delta = tg_tensor_get_double(&delta, 0);
	uint64 whole_start = tg_tensor_get_int(&start, 0), whole_delta = tg_tensor_get_int(&delta, 0);

	for (int64 i = 0; i < out.type.dims[0]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (out.type.dtype == TG_INT64)
			((int64 *) out.data)[i] = (int64) (whole_start + i * whole_delta);
		else
			tg_tensor_set_double(&out, i, real_start + (double) i * real_delta);
	}
}

/* The diagonal that each element of a matrix lies on: its column less its row. */
static TgValue *
emit_diagonals(TgBuilder *builder, const TgNode *node)
{
	const TgType *type = tg_input_type(node, 0);
	TgValue *rows = tg_emit_iota(builder, type->dims[type->rank - 2]);

	return tg_emit(builder, "Sub", tg_emit_iota(builder, type->dims[type->rank - 1]),
				   tg_emit(builder, "Unsqueeze", rows, TG_INTS(builder, 1)));
}

static bool
expand_eye_like(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *diagonal = TG_INTS(builder, tg_node_int(node, "k", 0));

	tg_expect_rank(node, 0, 2, 2);
	outputs[0] =
		tg_emit_cast(builder, tg_emit(builder, "Equal", emit_diagonals(builder, node), diagonal),
					 tg_node_dtype(node, "dtype", tg_input_type(node, 0)->dtype));
	return true;
}

static bool
expand_trilu(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *diagonal = tg_input(node, 1) ? node->inputs[1] : TG_INTS(builder, 0);
	TgValue *zero = tg_emit_zero(builder, tg_input_type(node, 0)->dtype);
	TgValue *kept;

	tg_expect_rank(node, 0, 2, TG_MAX_RANK);
	if (tg_input(node, 1) != NULL)
	{
		tg_expect_dtype(node, 1, TG_DTYPE_BIT(TG_INT64));
		tg_expect_rank(node, 1, 0, 1);
		tg_expect_single(node, 1);
	}
	kept = tg_emit(builder, tg_node_int(node, "upper", 1) ? "GreaterOrEqual" : "LessOrEqual",
				   emit_diagonals(builder, node), diagonal);
	outputs[0] = tg_emit(builder, "Where", kept, node->inputs[0], zero);
	return true;
}

static const TgOp constant_ops[] = {
	{.name = "Constant",
	 .attributes = "value value_float value_floats value_int value_ints value_string value_strings",
	 .expand = expand_constant},
	{.name = "ConstantOfShape",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "value",
	 .expand = expand_constant_of_shape},
	{.name = "Range",
	 .min_inputs = 3,
	 .max_inputs = 3,
	 .attributes = "stash_type",
	 .infer = infer_range,
	 .run = run_range},
	{.name = "EyeLike",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "dtype k",
	 .expand = expand_eye_like},
	{.name = "Trilu",
	 .min_inputs = 1,
	 .max_inputs = 2,
	 .attributes = "upper",
	 .expand = expand_trilu},
};

TG_REGISTER_OPS(constant_ops);
