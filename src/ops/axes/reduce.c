/*
 * reduce.c
 *	  Ops that work along axes: reductions, ArgMin and ArgMax, and softmax.
 *
 * A kernel takes one run of neighbouring axes, so a reduction makes a pass for each such run,
 * through scratch space. The variant of an op that has a kernel is its TgReduction.
 */
#include "postgres.h"

#include <float.h>

#include "miscadmin.h"

#include "kernels/map.h"
#include "kernels/reduce.h"
#include "ops/gradient.h"
#include "ops/operands.h"

/* The most elements that a kernel should take along an axis: it checks for no interrupt. */
#define LONG_RUN (1 << 23)
#define MIN_PIECE 16

/* Takes [outer, length, inner]. */
typedef struct Pass
{
	int64 outer;
	int64 length;
	int64 inner;
	int64 in_bytes; /* for each of outer */
	int64 out_bytes;
	int64 group; /* how many of outer to take between checks for interrupts */
	int64 piece; /* if not 0, each stretch of this length gets a result of its own */
} Pass;

typedef struct Reduce
{
	uint32 axes;
	TgReduceFn kernel;
	TgMapFn divide; /* for a mean */
	TgTensor *divisor;
	int npasses;
	Pass passes[TG_MAX_RANK];
} Reduce;

static Pass *
add_pass(Reduce *reduce, const TgType *type, int from, int to, TgDtype result)
{
	Pass *pass = &reduce->passes[reduce->npasses++];

	pass->outer = tg_type_span(type, 0, from);
	pass->length = tg_type_span(type, from, to);
	pass->inner = tg_type_span(type, to, type->rank);
	pass->in_bytes = pass->length * pass->inner * (int64) tg_dtype_size(type->dtype);
	pass->out_bytes = pass->inner * (int64) tg_dtype_size(result);
	pass->group = TG_INTERRUPT_ELEMENTS / Max(pass->length * pass->inner, 1) + 1;
	return pass;
}

/* Cuts a pass that would be too long into pieces, and adds one that reduces their results. */
static void
split_pass(Reduce *reduce, Pass *pass, TgDtype dtype)
{
	int64 piece = Max(LONG_RUN / pass->inner, MIN_PIECE);
	int64 pieces = (pass->length + piece - 1) / piece;

	if (pieces == 1)
		return;
	pass->piece = piece;
	pass->out_bytes *= pieces;
	add_pass(reduce, &TG_TYPE(dtype, pass->outer, pieces, pass->inner), 1, 2, dtype);
}

static void
run_pieces(const Reduce *reduce, const Pass *pass, char *out, const char *in)
{
	int64 line_bytes = pass->in_bytes / pass->length;

	for (int64 slice = 0; slice < pass->outer; slice++)
		for (int64 first = 0; first < pass->length; first += pass->piece, out += line_bytes)
		{
			CHECK_FOR_INTERRUPTS();
			reduce->kernel(out, in + slice * pass->in_bytes + first * line_bytes, 1,
						   Min(pass->piece, pass->length - first), pass->inner);
		}
}

static void
run_pass(const Reduce *reduce, const Pass *pass, char *out, const char *in, int64 rows)
{
	int64 outer = pass->outer * rows;

	for (int64 first = 0; first < outer; first += pass->group)
	{
		CHECK_FOR_INTERRUPTS();
		reduce->kernel(out + first * pass->out_bytes, in + first * pass->in_bytes,
					   Min(pass->group, outer - first), pass->length, pass->inner);
	}
}

static void
run_reduce(const TgRun *run)
{
	const Reduce *reduce = run->params;
	const Pass *last = &reduce->passes[reduce->npasses - 1];
	const char *in = run->in[0].data;
	char *scratch = run->scratch;
	void *out = run->out[0].data;

	for (const Pass *pass = reduce->passes; pass < last; pass++)
	{
		if (pass->piece > 0)
			run_pieces(reduce, pass, scratch, in);
		else
			run_pass(reduce, pass, scratch, in, 1);
		in = scratch;
		scratch += pass->outer * pass->out_bytes;
	}
	run_pass(reduce, last, out, in, run->rows);
	if (reduce->divide != NULL)
		reduce->divide(out, &(TgMapInputs){{out, reduce->divisor->data}, {false, true}},
					   run->rows * last->outer * last->inner);
}

static Reduce *
create_reduce(TgCall *call, TgReduction reduction)
{
	Reduce *reduce = palloc0(sizeof(Reduce));
	uint32 dtypes = 0;

	reduce->kernel = tg_reduce_kernel(reduction, call->in[0]->type.dtype, call->isa);
	for (TgDtype dtype = 0; reduce->kernel == NULL && dtype < TG_DTYPE_LIMIT; dtype++)
		if (tg_reduce_kernel(reduction, dtype, call->isa) != NULL)
			dtypes |= TG_DTYPE_BIT(dtype);
	if (reduce->kernel == NULL)
		tg_expect_dtype(call->node, 0, dtypes);
	call->params = reduce;
	return reduce;
}

static TgType
reduced_type(const TgNode *node, uint32 axes, TgDtype dtype)
{
	const TgType *in = tg_input_type(node, 0);
	bool keep = tg_node_int(node, "keepdims", 1) != 0;
	TgType out = TG_SCALAR_TYPE(dtype);

	for (int axis = 0; axis < in->rank; axis++)
		if (keep || !(axes & (1U << axis)))
			tg_type_append(&out, axes & (1U << axis) ? 1 : in->dims[axis]);
	return out;
}

static bool
infer_reduce(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	Reduce *reduce = create_reduce(call, call->op->variant);
	const int64 *axes;
	int64 count;

	if (!tg_inputs_known(node, 1))
		return false;
	axes = tg_input_ints(node, 1, &count);
	reduce->axes = tg_expect_axes(node, axes, count, in->rank, NULL);
	if (count == 0 && tg_node_int(node, "noop_with_empty_axes", 0) == 0)
		reduce->axes = (1U << in->rank) - 1;
	call->out[0] = reduced_type(node, reduce->axes, in->dtype);
	return true;
}

static void
prepare_reduce(TgCall *call)
{
	Reduce *reduce = call->params;
	TgType type = call->in[0]->type;

	/* Without elements there is only the identity to give, however long the other axes are. */
	if (tg_type_count(&type) == 0)
	{
		add_pass(reduce, &TG_TYPE(type.dtype, 0, tg_type_count(&call->out[0])), 0, 1, type.dtype);
		return;
	}

	/* From the first axis on, because kernels are fastest across long inner axes. */
	for (int from = 0, to; from < type.rank; from = to + 1)
	{
		for (to = from; to < type.rank && ((reduce->axes & (1U << to)) || type.dims[to] == 1);)
			to++;
		if (tg_type_span(&type, from, to) == 1)
			continue;
		split_pass(reduce, add_pass(reduce, &type, from, to, type.dtype), type.dtype);
		for (int axis = from; axis < to; axis++)
			type.dims[axis] = 1;
	}
	if (reduce->npasses == 0)
		add_pass(reduce, &type, 0, 0, type.dtype);
	for (int i = 0; i < reduce->npasses - 1; i++)
		call->scratch_bytes += reduce->passes[i].outer * reduce->passes[i].out_bytes;
	call->many_rows = reduce->npasses == 1 && call->in[0]->data == NULL;
}

/* The mean of integers is truncated. Narrow ones are summed as int64, lest they wrap around. */
static bool
expand_mean(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgDtype dtype = tg_input_type(node, 0)->dtype;
	TgValue *wide;

	if (!tg_dtype_is_integer(dtype) || tg_dtype_size(dtype) == sizeof(int64))
		return false;
	wide = tg_emit_cast(builder, node->inputs[0], TG_INT64);
	outputs[0] = tg_emit_cast(
		builder, tg_emit_with(builder, "ReduceMean", node->attrs, wide, tg_input(node, 1)), dtype);
	return true;
}

static void
prepare_mean(TgCall *call)
{
	Reduce *reduce = call->params;
	TgDtype dtype = call->out[0].dtype;
	int64 terms = tg_type_count(&call->in[0]->type) / tg_type_count(&call->out[0]);

	if (terms == 0 && tg_dtype_is_integer(dtype))
		tg_node_error(call->node, ERRCODE_DIVISION_BY_ZERO, "no integers to take the mean of");
	prepare_reduce(call);
	reduce->divide = tg_map_kernel(TG_MAP_DIV, dtype, call->isa);
	reduce->divisor = tg_tensor_create(TG_SCALAR_TYPE(dtype));
	tg_tensor_set_double(reduce->divisor, 0, (double) terms);
}

/* ReduceSum between two element-wise ops, either of which may be NULL. */
static bool
emit_sum(TgBuilder *builder, const TgNode *node, TgValue **outputs, const char *before,
		 const char *after)
{
	TgDtype dtype = tg_input_type(node, 0)->dtype;
	TgValue *x = node->inputs[0];

	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	if (after != NULL && !tg_dtype_is_float(dtype))
		x = tg_emit_cast(builder, x, TG_FLOAT64);
	x = before ? tg_emit(builder, before, x) : x;
	x = tg_emit_with(builder, "ReduceSum", node->attrs, x, tg_input(node, 1));
	x = after ? tg_emit(builder, after, x) : x;
	outputs[0] = tg_dtype_is_float(dtype) ? x : tg_emit_cast(builder, x, dtype);
	return true;
}

static bool
expand_l1(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	return emit_sum(builder, node, outputs, "Abs", NULL);
}

static bool
expand_l2(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	return emit_sum(builder, node, outputs, "Square", "Sqrt");
}

static bool
expand_sum_square(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	return emit_sum(builder, node, outputs, "Square", NULL);
}

static bool
expand_log_sum(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	return emit_sum(builder, node, outputs, NULL, "Log");
}

/* Shifted by the largest term, or by the nearest finite number if that is an infinity. */
static bool
expand_log_sum_exp(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0], *axes = tg_input(node, 1);
	TgDtype dtype = x->known.type.dtype;
	double limit = dtype == TG_FLOAT32 ? FLT_MAX : DBL_MAX;
	List *keeping = list_make1(
		tg_attr_int("noop_with_empty_axes", tg_node_int(node, "noop_with_empty_axes", 0)));
	TgValue *shift, *terms, *kept;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	shift = tg_emit(builder, "Clip", tg_emit_with(builder, "ReduceMax", keeping, x, axes),
					tg_builder_scalar(builder, dtype, -limit),
					tg_builder_scalar(builder, dtype, limit));
	terms = tg_emit(builder, "Exp", tg_emit(builder, "Sub", x, shift));
	kept =
		tg_emit(builder, "Add", tg_emit_with(builder, "ReduceLogSum", keeping, terms, axes), shift);

	/* Each sum is of one term, and only drops axes. */
	outputs[0] = tg_emit_with(builder, "ReduceSum", node->attrs, kept, axes);
	return true;
}

static bool
infer_arg(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", 0), in->rank);
	TgReduction reduction = call->op->variant;

	if (tg_node_int(node, "select_last_index", 0) != 0)
		reduction = reduction == TG_REDUCE_FIRST_MIN ? TG_REDUCE_LAST_MIN : TG_REDUCE_LAST_MAX;
	if (in->dims[axis] == 0)
		tg_node_invalid(node, "axis %d of shape %s has no elements", axis, tg_shape_text(in));
	add_pass(create_reduce(call, reduction), in, axis, axis + 1, TG_INT64);
	call->out[0] = reduced_type(node, 1U << axis, TG_INT64);
	return true;
}

static bool
infer_softmax(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	int axis = tg_expect_axis(call->node, tg_node_int(call->node, "axis", -1), in->rank);
	Pass *pass = add_pass(create_reduce(call, call->op->variant), in, axis, axis + 1, in->dtype);

	pass->out_bytes = pass->in_bytes;
	call->out[0] = *in;
	return true;
}

/* A very long one is left to ops that check for interrupts. */
static bool
expand_softmax(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0], *axes, *terms, *total;
	const TgType *in = tg_input_type(node, 0);
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -1), in->rank);

	if (!tg_dtype_is_float(in->dtype) || tg_type_span(in, axis, in->rank) <= LONG_RUN)
		return false;
	axes = TG_INTS(builder, axis);
	x = tg_emit(builder, "Sub", x, tg_emit(builder, "ReduceMax", x, axes));
	terms = tg_emit(builder, "Exp", x);
	total = tg_emit(builder, "ReduceSum", terms, axes);
	if (strcmp(node->op_type, "Softmax") == 0)
		outputs[0] = tg_emit(builder, "Div", terms, total);
	else
		outputs[0] = tg_emit(builder, "Sub", x, tg_emit(builder, "Log", total));
	return true;
}

static bool
expand_hardmax(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgType *in = tg_input_type(node, 0);
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -1), in->rank);
	TgValue *best = tg_emit_with(builder, "ArgMax", TG_AXIS(axis), node->inputs[0]);
	TgValue *places = tg_emit_along(builder, tg_emit_iota(builder, in->dims[axis]), axis, in->rank);

	outputs[0] = tg_emit_cast(builder, tg_emit(builder, "Equal", best, places), in->dtype);
	return true;
}

#define OVER_AXES(op_name)                                                                         \
	.name = op_name, .min_inputs = 1, .max_inputs = 2,                                             \
	.attributes = "keepdims noop_with_empty_axes", .gradient = tg_gradient_reduction
#define REDUCE(op_name, reduction)                                                                 \
	OVER_AXES(op_name), .variant = TG_REDUCE_##reduction,                                          \
						.flags = TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING, .infer = infer_reduce,     \
						.run = run_reduce
#define ARG(op_name, reduction)                                                                    \
	.name = op_name, .min_inputs = 1, .max_inputs = 1,                                             \
	.attributes = "axis keepdims select_last_index", .variant = TG_REDUCE_##reduction,             \
	.flags = TG_OP_MANY_ROWS, .infer = infer_arg, .run = run_reduce
#define ON_AXIS(op_name) .name = op_name, .min_inputs = 1, .max_inputs = 1, .attributes = "axis"
#define SOFTMAX(op_name, reduction)                                                                \
	ON_AXIS(op_name), .variant = TG_REDUCE_##reduction,                                            \
					  .flags = TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING, .expand = expand_softmax,    \
					  .infer = infer_softmax, .gradient = tg_gradient_softmax, .run = run_reduce

static const TgOp reduce_ops[] = {
	{REDUCE("ReduceSum", SUM), .prepare = prepare_reduce},
	{REDUCE("ReduceProd", PRODUCT), .prepare = prepare_reduce},
	{REDUCE("ReduceMin", MIN), .prepare = prepare_reduce},
	{REDUCE("ReduceMax", MAX), .prepare = prepare_reduce},
	{REDUCE("ReduceMean", SUM), .expand = expand_mean, .prepare = prepare_mean},
	{OVER_AXES("ReduceL1"), .expand = expand_l1},
	{OVER_AXES("ReduceL2"), .expand = expand_l2},
	{OVER_AXES("ReduceSumSquare"), .expand = expand_sum_square},
	{OVER_AXES("ReduceLogSum"), .expand = expand_log_sum},
	{OVER_AXES("ReduceLogSumExp"), .expand = expand_log_sum_exp},
	{ARG("ArgMin", FIRST_MIN)},
	{ARG("ArgMax", FIRST_MAX)},
	{SOFTMAX("Softmax", SOFTMAX)},
	{SOFTMAX("LogSoftmax", LOG_SOFTMAX)},
	{ON_AXIS("Hardmax"), .expand = expand_hardmax},
};

TG_REGISTER_OPS(reduce_ops);
