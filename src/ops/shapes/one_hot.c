/*
 * one_hot.c
 *	  OneHot: an axis on which each index marks its own place.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/map.h"
#include "ops/operands.h"
#include "ops/shapes/view.h"

#define BLOCK 256

/* The output is [outer, depth, inner], and the indexes are [outer, inner]. */
typedef struct OneHot
{
	int64 outer;
	int64 depth;
	int64 inner;
	TgMapFn to_int64;
} OneHot;

static bool
infer_one_hot(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -1), in->rank + 1);
	OneHot *plan = palloc(sizeof(OneHot));

	tg_expect_dtype(node, 0, TG_NUMBER_OR_BOOL_TYPES);
	tg_expect_type(node, 2, TG_TYPE(call->in[2]->type.dtype, 2));
	if (!tg_input_known(node, 1))
		return false;
	*plan = (OneHot){tg_type_span(in, 0, axis), tg_input_int(node, 1, 0),
					 tg_type_span(in, axis, in->rank), tg_cast_kernel(in->dtype, TG_INT64)};
	if (plan->depth < 1)
		tg_node_invalid(node, "the depth must be at least 1, found %lld", (long long) plan->depth);
	call->out[0] = TG_SCALAR_TYPE(call->in[2]->type.dtype);
	tg_type_extend(&call->out[0], in, 0, axis);
	tg_type_append(&call->out[0], plan->depth);
	tg_type_extend(&call->out[0], in, axis, in->rank);
	call->params = plan;
	call->many_rows = call->in[0]->data == NULL && call->in[2]->data != NULL;
	return true;
}

static void
run_one_hot(const TgRun *run)
{
	static const char zero[sizeof(TgString)];
	const OneHot *plan = run->params;
	size_t size = tg_dtype_size(run->out[0].type->dtype);
	size_t index_size = tg_dtype_size(run->in[0].type->dtype);
	int64 count = run->rows * plan->outer * plan->inner;
	const char *off = run->in[2].data, *on = off + size;
	char *out = run->out[0].data;
	int64 line = 0, column = 0;
	int64 indexes[BLOCK];

	if (memcmp(off, zero, size) == 0)
		memset(out, 0, count * plan->depth * size);
	else
		tg_copy_rows(out, (int64) size, off, 0, count * plan->depth, size);

	for (int64 first = 0; first < count; first += BLOCK)
	{
		int64 some = Min(BLOCK, count - first);

		CHECK_FOR_INTERRUPTS();
		plan->to_int64(indexes, &(TgMapInputs){{(char *) run->in[0].data + first * index_size}},
					   some);
		for (int64 i = 0; i < some; i++)
		{
			int64 index = indexes[i] < 0 ? indexes[i] + plan->depth : indexes[i];

			if (index >= 0 && index < plan->depth)
				memcpy(out + ((line + index) * plan->inner + column) * size, on, size);
			if (++column == plan->inner)
			{
				column = 0;
				line += plan->depth;
			}
		}
	}
}

static const TgOp one_hot_ops[] = {
	{.name = "OneHot",
	 .min_inputs = 3,
	 .max_inputs = 3,
	 .attributes = "axis",
	 .flags = TG_OP_MANY_ROWS,
	 .infer = infer_one_hot,
	 .run = run_one_hot},
};

TG_REGISTER_OPS(one_hot_ops);
