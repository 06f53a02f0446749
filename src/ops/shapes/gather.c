/*
 * gather.c
 *	  Gather: whole slices picked along an axis, such as columns or the rows of an embedding.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/copy.h"
#include "ops/gradient.h"
#include "ops/operands.h"

/* How many indexes are turned into offsets at a time. */
#define BLOCK 256

typedef struct Gather
{
	int64 outer;
	int64 length;	/* of the axis */
	int64 unit;		/* bytes in a slice */
	int64 count;	/* of indexes */
	int64 *offsets; /* of constant indexes */
} Gather;

static int
gather_axis(const TgCall *call)
{
	return tg_expect_axis(call->node, tg_node_int(call->node, "axis", 0), call->in[0]->type.rank);
}

static bool
infer_gather(TgCall *call)
{
	const TgType *data = &call->in[0]->type, *indexes = &call->in[1]->type;
	int axis = gather_axis(call);

	tg_expect_dtype(call->node, 1, TG_INDEX_TYPES);
	call->out[0] = TG_SCALAR_TYPE(data->dtype);
	tg_type_extend(&call->out[0], data, 0, axis);
	tg_type_extend(&call->out[0], indexes, 0, indexes->rank);
	tg_type_extend(&call->out[0], data, axis + 1, data->rank);
	return true;
}

static void
find_offsets(const Gather *gather, const TgNode *node, const void *indexes, TgDtype dtype,
			 int64 first, int64 count, int64 *offsets)
{
	int64 length = gather->length, unit = gather->unit;

	for (int64 i = 0; i < count; i++)
		offsets[i] = tg_index_at(node, indexes, dtype, first + i, length) * unit;
}

static void
run_constant_indexes(const TgRun *run)
{
	const Gather *gather = run->params;
	int64 lines = run->rows * gather->outer;
	int64 line = gather->length * gather->unit;

	for (int64 first = 0; first < lines; first += BLOCK)
	{
		char *out = (char *) run->out[0].data + first * gather->count * gather->unit;
		const char *in = (const char *) run->in[0].data + first * line;
		int64 some = Min(BLOCK, lines - first);

		CHECK_FOR_INTERRUPTS();
		if (gather->count == 1)
			tg_copy_strided(out, gather->unit, in + gather->offsets[0], line, some, gather->unit);
		else
			tg_copy_picked(out, in, line, some, gather->offsets, gather->count, gather->unit);
	}
}

static void
run_gather(const TgRun *run)
{
	const Gather *gather = run->params;
	const TgOperand *data = &run->in[0], *indexes = &run->in[1];
	char *out = run->out[0].data;
	int64 offsets[BLOCK];

	/* All rows look things up in one table, so their indexes form one list. */
	bool one_list = data->stride == 0 && gather->outer == 1;
	int64 count = one_list ? gather->count * run->rows : gather->count;

	for (int64 row = 0; row < (one_list ? 1 : run->rows); row++)
		for (int64 line = 0; line < gather->outer; line++)
			for (int64 first = 0; first < count; first += BLOCK)
			{
				const char *in = tg_operand_row(data, row);
				int64 some = Min(BLOCK, count - first);

				CHECK_FOR_INTERRUPTS();
				if (line == 0 || count > BLOCK)
					find_offsets(gather, run->node, tg_operand_row(indexes, row),
								 indexes->type->dtype, first, some, offsets);
				tg_copy_picked(out, in + line * gather->length * gather->unit, 0, 1, offsets, some,
							   gather->unit);
				out += some * gather->unit;
			}
}

static void
prepare_gather(TgCall *call)
{
	const TgType *data = &call->in[0]->type;
	const TgTensor *indexes = call->in[1];
	int axis = gather_axis(call);
	Gather *gather = palloc0(sizeof(Gather));

	gather->outer = tg_type_span(data, 0, axis);
	gather->length = data->dims[axis];
	gather->unit = tg_type_span(data, axis + 1, data->rank) * (int64) tg_dtype_size(data->dtype);
	gather->count = tg_type_count(&indexes->type);
	call->params = gather;
	if (indexes->data != NULL && call->purpose != TG_PURPOSE_ONCE)
	{
		gather->offsets = tg_memory_allocate(gather->count * sizeof(int64));
		for (int64 first = 0; first < gather->count; first += TG_INTERRUPT_ELEMENTS)
		{
			CHECK_FOR_INTERRUPTS();
			find_offsets(gather, call->node, indexes->data, indexes->type.dtype, first,
						 Min(TG_INTERRUPT_ELEMENTS, gather->count - first),
						 gather->offsets + first);
		}
		call->run = run_constant_indexes;
	}
}

static const TgOp gather_ops[] = {
	{.name = "Gather",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .attributes = "axis",
	 .flags = TG_OP_MOVES,
	 .infer = infer_gather,
	 .prepare = prepare_gather,
	 .run = run_gather,
	 .gradient = tg_gradient_gather},
};

TG_REGISTER_OPS(gather_ops);
