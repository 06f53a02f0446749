/*
 * scatter.c
 *	  Ops that read or write a tensor at a list of places: GatherElements, GatherND, their scatters,
 *	  and the ops made from those.
 *
 * For all four, the indexes are an array of tuples. A tuple's own position gives some coordinates
 * of a place, and its members give others. Each place is the start of a slice.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/copy.h"
#include "kernels/map.h"
#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/shapes/view.h"

#define BLOCK 256

typedef struct Places
{
	TgView tuples;	 /* where their positions lead in the data */
	TgView members;	 /* the axes that their members index */
	TgType values;	 /* all the slices together */
	int64 slice;	 /* elements */
	TgMapFn combine; /* how a scatter meets the old value; NULL to replace it */
} Places;

static Places *
create_places(TgCall *call)
{
	tg_expect_rank(call->node, 0, 1, TG_MAX_RANK);
	tg_expect_dtype(call->node, 1, TG_INDEX_TYPES);
	return call->params = palloc0(sizeof(Places));
}

static Places *
places_of_elements(TgCall *call)
{
	const TgType *data = &call->in[0]->type, *indexes = &call->in[1]->type;
	Places *places = create_places(call);
	int chosen = tg_expect_axis(call->node, tg_node_int(call->node, "axis", 0), data->rank);
	TgView view = tg_view_of(data);

	tg_expect_rank(call->node, 1, data->rank, data->rank);
	for (int axis = 0; axis < data->rank; axis++)
	{
		if (axis != chosen && indexes->dims[axis] > data->dims[axis])
			tg_node_invalid(call->node, "shape mismatch: indexes %s exceed data %s on axis %d",
							tg_shape_text(indexes), tg_shape_text(data), axis);
		tg_view_append(&places->tuples, indexes->dims[axis], axis == chosen ? 0 : view.steps[axis]);
	}
	tg_view_append(&places->members, view.dims[chosen], view.steps[chosen]);
	places->values = *indexes;
	places->values.dtype = data->dtype;
	places->slice = 1;
	return places;
}

static Places *
places_of_slices(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *data = &call->in[0]->type, *indexes = &call->in[1]->type;
	Places *places = create_places(call);
	int64 shared = tg_node_int(node, "batch_dims", 0);
	TgView view = tg_view_of(data);
	int last = indexes->rank - 1;
	int end;

	if (shared < 0 || shared > last || indexes->dims[last] > data->rank - shared ||
		memcmp(data->dims, indexes->dims, shared * sizeof(int64)) != 0)
		tg_node_invalid(node, "shape mismatch: indexes %s do not fit data %s with %lld batch axes",
						tg_shape_text(indexes), tg_shape_text(data), (long long) shared);
	end = (int) (shared + indexes->dims[last]);
	for (int axis = 0; axis < last; axis++)
		tg_view_append(&places->tuples, indexes->dims[axis], axis < shared ? view.steps[axis] : 0);
	for (int axis = (int) shared; axis < end; axis++)
		tg_view_append(&places->members, view.dims[axis], view.steps[axis]);
	places->values.dtype = data->dtype;
	tg_type_extend(&places->values, indexes, 0, last);
	tg_type_extend(&places->values, data, end, data->rank);
	places->slice = tg_type_span(data, end, data->rank);
	return places;
}

/* The variant says whether the indexes are tuples. */
static Places *
find_places(TgCall *call)
{
	Places *places = call->op->variant ? places_of_slices(call) : places_of_elements(call);

	tg_view_simplify(&places->tuples, 1);
	return places;
}

static bool
infer_gather(TgCall *call)
{
	call->out[0] = find_places(call)->values;
	return true;
}

static bool
infer_scatter(TgCall *call)
{
	static const char *const names[] = {"none", "add", "mul", "max", "min", NULL};
	static const TgMap maps[] = {0, TG_MAP_ADD, TG_MAP_MUL, TG_MAP_MAX, TG_MAP_MIN};
	int reduction = tg_node_choice(call->node, "reduction", names);
	Places *places = find_places(call);

	tg_expect_type(call->node, 2, places->values);
	if (reduction > 0)
	{
		places->combine = tg_map_kernel(maps[reduction], places->values.dtype, call->isa);
		if (places->combine == NULL)
			tg_expect_dtype(call->node, 0, TG_NUMERIC_TYPES);
	}
	call->out[0] = call->in[0]->type;
	return true;
}

typedef void (*MoveFn)(const Places *places, char *data, char *values, const int64 *offsets,
					   int64 count, size_t unit);

/* Moves every row's slices between data and values, a block of checked places at a time. */
static pg_attribute_always_inline void
visit_places(const TgRun *run, const TgOperand *data, const TgOperand *values, MoveFn move)
{
	const Places *places = run->params;
	const TgView *tuples = &places->tuples, *members = &places->members;
	int64 size = (int64) tg_dtype_size(places->values.dtype);
	int64 count = places->slice > 0 ? tg_type_count(&places->values) / places->slice : 0;
	TgDtype index_dtype = run->in[1].type->dtype;
	int64 position[TG_MAX_RANK] = {0};
	int64 offsets[BLOCK];

	/* The indexes alone say where to go, as when they pick from one vector. */
	bool plain = members->rank == 1 && tuples->rank == 1 && tuples->steps[0] == 0;

	for (int64 row = 0; row < run->rows; row++)
		for (int64 first = 0, next = 0; first < count; first += BLOCK)
		{
			const void *indexes = tg_operand_row(&run->in[1], row);
			int64 some = Min(BLOCK, count - first);

			CHECK_FOR_INTERRUPTS();
			if (plain)
			{
				int64 step = members->steps[0] * size, length = members->dims[0];

				for (int64 i = 0; i < some; i++)
					offsets[i] =
						step * tg_index_at(run->node, indexes, index_dtype, first + i, length);
			}
			for (int64 i = 0; !plain && i < some; i++)
			{
				int64 offset = tg_place_offset(position, tuples->steps, tuples->rank);

				for (int m = 0; m < members->rank; m++)
					offset += members->steps[m] * tg_index_at(run->node, indexes, index_dtype,
															  next++, members->dims[m]);
				offsets[i] = offset * size;
				tg_place_next(position, tuples->dims, tuples->rank);
			}
			move(places, tg_operand_row(data, row),
				 (char *) tg_operand_row(values, row) + first * places->slice * size, offsets, some,
				 places->slice * size);
		}
}

static void
read_slices(const Places *places, char *data, char *values, const int64 *offsets, int64 count,
			size_t unit)
{
	tg_copy_picked(values, data, 0, 1, offsets, count, unit);
}

static void
write_slices(const Places *places, char *data, char *values, const int64 *offsets, int64 count,
			 size_t unit)
{
	for (int64 i = 0; i < count; i++, values += unit)
	{
		char *slice = data + offsets[i];

		if (places->combine != NULL)
			places->combine(slice, &(TgMapInputs){{slice, values}}, places->slice);
		else
			memcpy(slice, values, unit);
	}
}

static void
run_gather(const TgRun *run)
{
	visit_places(run, &run->in[0], &run->out[0], read_slices);
}

static void
run_scatter(const TgRun *run)
{
	size_t bytes = tg_type_bytes(run->out[0].type);

	tg_copy_rows(run->out[0].data, (int64) bytes, run->in[0].data, (int64) run->in[0].stride,
				 run->rows, bytes);
	visit_places(run, &run->out[0], &run->in[2], write_slices);
}

static TgValue *
emit_places_along(TgBuilder *builder, const TgType *shape, int axis)
{
	return tg_emit_along(builder, tg_emit_iota(builder, shape->dims[axis]), axis, shape->rank);
}

/* An input with one integer for each place along an axis of shape. */
static TgValue *
emit_input_along(TgBuilder *builder, const TgNode *node, int input, const TgType *shape, int axis)
{
	tg_expect_type(node, input, TG_TYPE(TG_INT64, shape->dims[axis]));
	return tg_emit_along(builder, node->inputs[input], axis, shape->rank);
}

static bool
expand_reverse_sequence(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgType *in = tg_input_type(node, 0);
	const int64 given[] = {tg_node_int(node, "batch_axis", 1), tg_node_int(node, "time_axis", 0)};
	int axes[2];
	TgValue *lengths, *times, *mirrored, *sources;

	tg_expect_axes(node, given, 2, in->rank, axes);
	lengths = emit_input_along(builder, node, 1, in, axes[0]);
	times = emit_places_along(builder, in, axes[1]);
	mirrored =
		tg_emit(builder, "Sub", tg_emit(builder, "Sub", lengths, TG_INTS(builder, 1)), times);
	sources = tg_emit(builder, "Where", tg_emit(builder, "Less", times, lengths), mirrored, times);
	outputs[0] = tg_emit_with(builder, "GatherElements", TG_AXIS(axes[1]), node->inputs[0],
							  tg_emit_expand(builder, sources, in));
	return true;
}

static bool
expand_tensor_scatter(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	static const char *const modes[] = {"linear", "circular", NULL};
	const TgType *cache = tg_input_type(node, 0), *update = tg_input_type(node, 1);
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -2), cache->rank);
	TgValue *targets;

	tg_expect_rank(node, 1, cache->rank, cache->rank);
	targets = emit_places_along(builder, update, axis);
	if (tg_input(node, 2) != NULL)
		targets = tg_emit(builder, "Add", targets, emit_input_along(builder, node, 2, update, 0));
	if (tg_node_choice(node, "mode", modes) == 1)
		targets = tg_emit(builder, "Mod", targets, TG_INTS(builder, cache->dims[axis]));
	outputs[0] = tg_emit_with(builder, "ScatterElements", TG_AXIS(axis), node->inputs[0],
							  tg_emit_expand(builder, targets, update), node->inputs[1]);
	return true;
}

#define GATHER(op_name, tuples)                                                                    \
	.name = op_name, .min_inputs = 2, .max_inputs = 2, .flags = TG_OP_MOVES, .variant = tuples,    \
	.infer = infer_gather, .run = run_gather, .gradient = tg_gradient_rearrangement
#define SCATTER(op_name, tuples)                                                                   \
	.name = op_name, .min_inputs = 3, .max_inputs = 3, .flags = TG_OP_MOVES, .variant = tuples,    \
	.infer = infer_scatter, .run = run_scatter, .gradient = tg_gradient_scatter

static const TgOp scatter_ops[] = {
	{GATHER("GatherElements", false), .attributes = "axis"},
	{GATHER("GatherND", true), .attributes = "batch_dims"},
	{SCATTER("ScatterElements", false), .attributes = "axis reduction"},
	{SCATTER("ScatterND", true), .attributes = "reduction"},
	{.name = "ReverseSequence",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .attributes = "batch_axis time_axis",
	 .expand = expand_reverse_sequence},
	{.name = "TensorScatter",
	 .min_inputs = 2,
	 .max_inputs = 3,
	 .attributes = "axis mode",
	 .expand = expand_tensor_scatter},
};

TG_REGISTER_OPS(scatter_ops);
