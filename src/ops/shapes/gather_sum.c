/*
 * gather_sum.c
 *	  Internal ops that sum what they look up, without holding it in between.
 *
 * GatherSum(table, indexes) sums a table's rows along the indexes' last axis, as after trees whose
 * leaves have many values. GatherDot(x, columns, weights, indexes) gives, for each index, the
 * product of that row of weights with the elements of x that the row of columns names, as after
 * trees whose leaves are linear. The pass that emits it has checked the columns.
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

static bool
infer_gather_dot(TgCall *call)
{
	call->out[0] = call->in[3]->type;
	call->out[0].dtype = TG_FLOAT64;
	call->cost = 0.4 * (double) tg_type_count(&call->out[0]) * (double) call->in[1]->type.dims[1];
	return true;
}

static void
run_gather_dot(const TgRun *run)
{
	int64 height = run->in[1].type->dims[0];
	int64 width = run->in[1].type->dims[1];
	int64 count = tg_type_count(run->in[3].type);

	for (int64 row = 0; row < run->rows; row++)
	{
		const double *x = tg_operand_row(&run->in[0], row);
		const int32 *indexes = tg_operand_row(&run->in[3], row);
		double *products = tg_operand_row(&run->out[0], row);

		for (int64 i = 0; i < count; i++)
		{
			int64 first = width * tg_index_at(run->node, indexes, TG_INT32, i, height);
			const int32 *columns = (const int32 *) run->in[1].data + first;
			const double *weights = (const double *) run->in[2].data + first;
			double sums[2] = {width % 2 ? weights[0] * x[columns[0]] : 0, 0};

			CHECK_FOR_INTERRUPTS();
			for (int64 j = width % 2; j < width; j += 2)
			{
				sums[0] += weights[j] * x[columns[j]];
				sums[1] += weights[j + 1] * x[columns[j + 1]];
			}
			products[i] = sums[0] + sums[1];
		}
	}
}

#define FUSED(op_name, inputs)                                                                     \
	.name = op_name, .domain = TG_DOMAIN_OWN, .min_inputs = inputs, .max_inputs = inputs,          \
	.flags = TG_OP_INTERNAL | TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING

static const TgOp gather_sum_ops[] = {
	{FUSED("GatherSum", 2), .infer = infer_gather_sum, .prepare = prepare_gather_sum,
	 .run = run_gather_sum},
	{FUSED("GatherDot", 4), .infer = infer_gather_dot, .run = run_gather_dot},
};

TG_REGISTER_OPS(gather_sum_ops);
