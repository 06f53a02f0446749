/*
 * gather_sum.c
 *	  The internal op GatherSum: the sum of a table's rows at the indexes along the last axis.
 *
 * It stands for a Gather and a ReduceSum, as after trees whose leaves have many values, without
 * holding the rows in between.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/gather_sum.h"
#include "ops/operands.h"

/* The most rows, and about the most bytes, between two checks for interrupts. */
#define BLOCK 256
#define BLOCK_BYTES (16 * 1024 * 1024)

static bool
infer_gather_sum(TgCall *call)
{
	const TgType *table = &call->in[0]->type;

	call->out[0] = call->in[1]->type;
	call->out[0].dtype = table->dtype;
	call->out[0].dims[call->out[0].rank - 1] = table->dims[1];
	return true;
}

static void
prepare_gather_sum(TgCall *call)
{
	call->params = unconstify(TgGatherSumKernels *, tg_gather_sum_kernels(call->isa));
	call->cost =
		(double) tg_type_count(&call->in[1]->type) * (1 + call->in[0]->type.dims[1] / 16.0);
}

static void
run_gather_sum(const TgRun *run)
{
	const TgGatherSumKernels *kernels = run->params;
	const TgType *table = run->in[0].type;
	const TgType *indexes = run->in[1].type;
	TgGatherSumFn add = table->dtype == TG_FLOAT32 ? kernels->float32 : kernels->float64;
	size_t row_bytes = table->dims[1] * tg_dtype_size(table->dtype);
	int64 length = indexes->dims[indexes->rank - 1];
	int64 nsums = run->rows * tg_type_span(indexes, 0, indexes->rank - 1);
	int64 block = Min(BLOCK, BLOCK_BYTES / row_bytes + 1);
	size_t offsets[BLOCK];

	memset(run->out[0].data, 0, nsums * row_bytes);
	for (int64 sum = 0; sum < nsums; sum++)
		for (int64 first = 0; first < length; first += block)
		{
			int64 count = Min(block, length - first);

			CHECK_FOR_INTERRUPTS();
			for (int64 i = 0; i < count; i++)
				offsets[i] = row_bytes * tg_index_at(run->node, run->in[1].data, indexes->dtype,
													 sum * length + first + i, table->dims[0]);
			add((char *) run->out[0].data + sum * row_bytes, run->in[0].data, offsets, count,
				row_bytes);
		}
}

static const TgOp gather_sum_ops[] = {{
	.name = "GatherSum",
	.domain = TG_DOMAIN_OWN,
	.min_inputs = 2,
	.max_inputs = 2,
	.flags = TG_OP_INTERNAL | TG_OP_MANY_ROWS,
	.infer = infer_gather_sum,
	.prepare = prepare_gather_sum,
	.run = run_gather_sum,
}};

TG_REGISTER_OPS(gather_sum_ops);
