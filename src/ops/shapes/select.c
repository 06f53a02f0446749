/*
 * select.c
 *	  Ops that keep some elements, so that their outputs' shapes depend on the data.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/operands.h"
#include "ops/shapes/view.h"

static bool
is_nonzero(const TgTensor *tensor, int64 index)
{
	CHECK_FOR_INTERRUPTS();
	if (tensor->type.dtype == TG_STRING)
		return ((const TgString *) tensor->data)[index].length > 0;
	return tg_tensor_get_double(tensor, index) != 0;
}

static bool
infer_non_zero(TgCall *call)
{
	int64 found = 0;

	if (!tg_input_known(call->node, 0))
		return false;
	for (int64 i = 0, count = tg_type_count(&call->in[0]->type); i < count; i++)
		found += is_nonzero(call->in[0], i);
	call->out[0] = TG_TYPE(TG_INT64, call->in[0]->type.rank, found);
	return true;
}

static void
run_non_zero(const TgRun *run)
{
	TgTensor in = tg_operand_tensor(&run->in[0], 0);
	int64 total = run->out[0].type->dims[1];
	int64 place[TG_MAX_RANK] = {0};

	for (int64 i = 0, found = 0; found < total;
		 i++, tg_place_next(place, in.type.dims, in.type.rank))
	{
		if (!is_nonzero(&in, i))
			continue;
		for (int axis = 0; axis < in.type.rank; axis++)
			((int64 *) run->out[0].data)[axis * total + found] = place[axis];
		found++;
	}
}

static bool
expand_compress(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0];
	TgValue *kept;

	tg_expect_dtype(node, 1, TG_DTYPE_BIT(TG_BOOL));
	tg_expect_rank(node, 1, 1, 1);
	if (!tg_node_has(node, "axis"))
		x = tg_emit_along(builder, x, 0, 1);
	kept = tg_emit_along(builder, tg_emit(builder, "NonZero", node->inputs[1]), 0, 1);
	outputs[0] = tg_emit_with(
		builder, "Gather",
		TG_AXIS(tg_expect_axis(node, tg_node_int(node, "axis", 0), x->known.type.rank)), x, kept);
	return true;
}

typedef struct Suppression
{
	bool centered; /* a box is its centre and its sides, not two corners */
	int64 nboxes;
	int64 most; /* for each class */
	float most_overlap;
	float least_score;
	int64 *alive;
	int64 *selected; /* batch, class, box */
	int64 nselected;
} Suppression;

static void
box_extent(const float *box, bool centered, int axis, float *low, float *high)
{
	*low = centered ? box[axis] - box[axis + 2] / 2 : Min(box[axis], box[axis + 2]);
	*high = centered ? box[axis] + box[axis + 2] / 2 : Max(box[axis], box[axis + 2]);
}

/* The intersection over the union. */
static float
overlap(const float *a, const float *b, bool centered)
{
	float a_area = 1, b_area = 1, shared = 1;

	for (int axis = 0; axis < 2; axis++)
	{
		float a_low, a_high, b_low, b_high;

		box_extent(a, centered, axis, &a_low, &a_high);
		box_extent(b, centered, axis, &b_low, &b_high);
		a_area *= a_high - a_low;
		b_area *= b_high - b_low;
		shared *= Max(Min(a_high, b_high) - Max(a_low, b_low), 0);
	}
	return shared > 0 ? shared / (a_area + b_area - shared) : 0;
}

static void
suppress_class(Suppression *state, const float *boxes, const float *scores, int64 batch,
			   int64 label)
{
	int64 *alive = state->alive;
	int64 nalive = 0;

	for (int64 box = 0; box < state->nboxes; box++)
		if (scores[box] > state->least_score)
			alive[nalive++] = box;
	for (int64 taken = 0; taken < state->most && nalive > 0; taken++)
	{
		int64 *entry = state->selected + 3 * state->nselected++;
		int64 best = alive[0], left = 0;

		CHECK_FOR_INTERRUPTS();
		for (int64 i = 1; i < nalive; i++)
			best = scores[alive[i]] > scores[best] ? alive[i] : best;
		entry[0] = batch;
		entry[1] = label;
		entry[2] = best;
		for (int64 i = 0; i < nalive; i++)
			if (alive[i] != best && !(overlap(boxes + 4 * best, boxes + 4 * alive[i],
											  state->centered) > state->most_overlap))
				alive[left++] = alive[i];
		nalive = left;
	}
}

static bool
expand_non_max_suppression(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgTensor *boxes = &node->inputs[0]->known, *scores = &node->inputs[1]->known;
	const int64 *dims = scores->type.dims;
	Suppression state;

	tg_expect_dtype(node, 1, TG_DTYPE_BIT(TG_FLOAT32));
	tg_expect_rank(node, 1, 3, 3);
	tg_expect_type(node, 0, TG_TYPE(TG_FLOAT32, dims[0], dims[2], 4));
	if (!tg_inputs_known(node, 0))
		return false;
	state = (Suppression){
		.centered = tg_node_int(node, "center_point_box", 0) != 0,
		.nboxes = dims[2],
		.most = Max(Min(tg_input_int(node, 2, 0), dims[2]), 0),
		.most_overlap = (float) tg_input_double(node, 3, 0),
		.least_score = (float) tg_input_double(node, 4, -INFINITY),
		.alive = tg_memory_allocate(dims[2] * sizeof(int64)),
	};
	state.selected = tg_memory_allocate(dims[0] * dims[1] * state.most * 3 * sizeof(int64));
	for (int64 line = 0; line < dims[0] * dims[1] && state.most > 0; line++)
		suppress_class(&state, (const float *) boxes->data + line / dims[1] * dims[2] * 4,
					   (const float *) scores->data + line * dims[2], line / dims[1],
					   line % dims[1]);
	outputs[0] = tg_builder_constant(
		builder, &(TgTensor){TG_TYPE(TG_INT64, state.nselected, 3), state.selected});
	return true;
}

static const TgOp select_ops[] = {
	{.name = "NonZero",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .infer = infer_non_zero,
	 .run = run_non_zero},
	{.name = "Compress",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .attributes = "axis",
	 .expand = expand_compress},
	{.name = "NonMaxSuppression",
	 .min_inputs = 2,
	 .max_inputs = 5,
	 .attributes = "center_point_box",
	 .expand = expand_non_max_suppression},
};

TG_REGISTER_OPS(select_ops);
