/*
 * rearrange.c
 *	  Ops whose output is a view of their input, copied out: transposes, slices and repeats.
 *
 * infer leaves the view in params, and prepare replaces it by the plan of its copy.
 */
#include "postgres.h"

#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/shapes/view.h"

static bool
set_view(TgCall *call, const TgView *view, TgType type)
{
	call->out[0] = type;
	call->params = memcpy(palloc(sizeof(TgView)), view, sizeof(TgView));
	return true;
}

static TgType
type_of_view(const TgView *view, TgDtype dtype)
{
	TgType type = {.dtype = dtype};

	for (int axis = 0; axis < view->rank; axis++)
		tg_type_append(&type, view->dims[axis]);
	return type;
}

static void
prepare_copy(TgCall *call)
{
	call->params = tg_copy_plan(*(const TgView *) call->params, call->out[0].dtype);
}

static void
run_copy(const TgRun *run)
{
	tg_copy_run(run->params, run->out[0].data, run->in[0].data, (int64) run->in[0].stride,
				run->rows);
}

static TgView
permuted(const TgType *type, const int *order)
{
	TgView in = tg_view_of(type), out = {0};

	for (int axis = 0; axis < in.rank; axis++)
		tg_view_append(&out, in.dims[order[axis]], in.steps[order[axis]]);
	return out;
}

static bool
infer_transpose(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	int order[TG_MAX_RANK];
	int64 count;
	const int64 *perm = tg_node_ints(call->node, "perm", &count);
	TgView view;

	if (count != in->rank && count != 0)
		tg_node_invalid(call->node, "attribute \"perm\" has %lld axes, but the input has shape %s",
						(long long) count, tg_shape_text(in));
	for (int axis = 0; axis < in->rank; axis++)
		order[axis] = in->rank - 1 - axis;
	tg_expect_axes(call->node, perm, count, in->rank, order);
	view = permuted(in, order);
	return set_view(call, &view, type_of_view(&view, in->dtype));
}

static void
slice_axis(TgView *view, int axis, int64 start, int64 end, int64 step)
{
	int64 length = view->dims[axis];
	int64 highest = step > 0 ? length : length - 1;
	int64 span;

	/* Longer steps give the same, and these cannot overflow. */
	step = Min(Max(step, -length - 1), length + 1);
	start = Min(Max(start < 0 ? start + length : start, 0), highest);
	end = Min(Max(end < 0 ? end + length : end, step > 0 ? 0 : -1), highest);
	span = step > 0 ? end - start : start - end;

	view->dims[axis] = span > 0 ? (span - 1) / llabs(step) + 1 : 0;
	view->start += start * view->steps[axis];
	view->steps[axis] *= step;
}

static bool
infer_slice(TgCall *call)
{
	static const int64 first_axes[TG_MAX_RANK + 1] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
	const TgNode *node = call->node;
	TgView view = tg_view_of(&call->in[0]->type);
	const int64 *starts, *ends, *axes, *steps;
	int resolved[TG_MAX_RANK];
	int64 count;

	if (!tg_inputs_known(node, 1))
		return false;
	starts = tg_input_ints(node, 1, &count);
	ends = tg_input_ints_exactly(node, 2, count);
	axes = tg_input_ints_exactly(node, 3, count);
	steps = tg_input_ints_exactly(node, 4, count);
	tg_expect_axes(node, axes ? axes : first_axes, count, view.rank, resolved);
	for (int i = 0; i < count; i++)
	{
		if (steps != NULL && steps[i] == 0)
			tg_node_invalid(node, "the step must not be zero");
		slice_axis(&view, resolved[i], starts[i], ends[i], steps ? steps[i] : 1);
	}
	return set_view(call, &view, type_of_view(&view, call->in[0]->type.dtype));
}

static bool
infer_expand(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	TgType out;
	TgView view;

	if (!tg_inputs_known(call->node, 1))
		return false;
	out = tg_input_shape(call->node, 1, in->dtype);
	if (!tg_shape_broadcast(in, &out, &out))
		tg_node_invalid(call->node, "shape mismatch: cannot broadcast %s to %s", tg_shape_text(in),
						tg_shape_text(&out));
	view = tg_view_broadcast(in, &out);
	return set_view(call, &view, out);
}

static bool
infer_tile(TgCall *call)
{
	TgType out = call->in[0]->type;
	TgView in = tg_view_of(&out), view = {0};
	const int64 *repeats;

	if (!tg_inputs_known(call->node, 1))
		return false;
	repeats = tg_input_ints_exactly(call->node, 1, in.rank);
	for (int axis = 0; axis < in.rank; axis++)
	{
		if (repeats[axis] < 0)
			tg_node_invalid(call->node, "cannot repeat axis %d %lld times", axis,
							(long long) repeats[axis]);
		tg_view_append(&view, repeats[axis], 0);
		tg_view_append(&view, in.dims[axis], in.steps[axis]);
		out.dims[axis] = tg_length_multiply(in.dims[axis], repeats[axis]);
	}
	return set_view(call, &view, out);
}

static int64
block_size(const TgNode *node)
{
	int64 side = tg_node_required_int(node, "blocksize");

	tg_expect_rank(node, 0, 4, 4);
	if (side < 1 || side > 1024)
		tg_node_invalid(node, "attribute \"blocksize\" must be from 1 to 1024, found %lld",
						(long long) side);
	return side;
}

static int64
divide_axis(const TgNode *node, int axis, int64 divisor)
{
	const TgType *in = tg_input_type(node, 0);

	if (in->dims[axis] % divisor != 0)
		tg_node_invalid(node, "shape mismatch: expected a multiple of %lld for axis %d, found %s",
						(long long) divisor, axis, tg_shape_text(in));
	return in->dims[axis] / divisor;
}

static bool
infer_depth_to_space(TgCall *call)
{
	static const char *const modes[] = {"DCR", "CRD", NULL};
	TgDtype dtype = call->in[0]->type.dtype;
	const int64 *dims = call->in[0]->type.dims;
	int64 side = block_size(call->node);
	int64 depth = divide_axis(call->node, 1, side * side);
	TgView view = tg_node_choice(call->node, "mode", modes) == 0
					  ? permuted(&TG_TYPE(dtype, dims[0], side, side, depth, dims[2], dims[3]),
								 (int[]){0, 3, 4, 1, 5, 2})
					  : permuted(&TG_TYPE(dtype, dims[0], depth, side, side, dims[2], dims[3]),
								 (int[]){0, 1, 4, 2, 5, 3});

	return set_view(call, &view, TG_TYPE(dtype, dims[0], depth, dims[2] * side, dims[3] * side));
}

static bool
infer_space_to_depth(TgCall *call)
{
	TgDtype dtype = call->in[0]->type.dtype;
	const int64 *dims = call->in[0]->type.dims;
	int64 side = block_size(call->node);
	int64 height = divide_axis(call->node, 2, side), width = divide_axis(call->node, 3, side);
	TgView view = permuted(&TG_TYPE(dtype, dims[0], dims[1], height, side, width, side),
						   (int[]){0, 3, 5, 1, 2, 4});

	return set_view(call, &view, TG_TYPE(dtype, dims[0], dims[1] * side * side, height, width));
}

#define COPY(op_name, fewest, most, infer_function)                                                \
	.name = op_name, .min_inputs = fewest, .max_inputs = most, .flags = TG_OP_MOVES,               \
	.infer = infer_function, .prepare = prepare_copy, .run = run_copy

static const TgOp rearrange_ops[] = {
	{COPY("Transpose", 1, 1, infer_transpose), .attributes = "perm",
	 .gradient = tg_gradient_transpose},
	{COPY("Slice", 3, 5, infer_slice), .gradient = tg_gradient_rearrangement},
	{COPY("Expand", 2, 2, infer_expand), .gradient = tg_gradient_pass_on},
	{COPY("Tile", 2, 2, infer_tile), .gradient = tg_gradient_rearrangement},
	{COPY("DepthToSpace", 1, 1, infer_depth_to_space), .attributes = "blocksize mode",
	 .gradient = tg_gradient_rearrangement},
	{COPY("SpaceToDepth", 1, 1, infer_space_to_depth), .attributes = "blocksize",
	 .gradient = tg_gradient_rearrangement},
};

TG_REGISTER_OPS(rearrange_ops);
