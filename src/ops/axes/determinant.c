/*
 * determinant.c
 *	  Det, by elimination with row exchanges, in float64.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/operands.h"

static bool
infer_det(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	TgType square = *in;

	tg_expect_dtype(call->node, 0, TG_FLOAT_TYPES);
	tg_expect_rank(call->node, 0, 2, TG_MAX_RANK);
	square.dims[in->rank - 1] = in->dims[in->rank - 2];
	tg_expect_type(call->node, 0, square);
	call->out[0] = TG_SCALAR_TYPE(in->dtype);
	tg_type_extend(&call->out[0], in, 0, in->rank - 2);
	call->scratch_bytes = tg_type_span(in, in->rank - 2, in->rank) * sizeof(double);
	return true;
}

/* Overwrites the matrix. */
static double
determinant(double *matrix, int64 side)
{
	double product = 1;

	for (int64 k = 0; k < side; k++)
	{
		double *top = matrix + k * side, *pivot = top;

		for (double *row = top; row < matrix + side * side; row += side)
			if (fabs(row[k]) > fabs(pivot[k]) || isnan(row[k]))
				pivot = row;
		for (int64 column = k; column < side; column++)
		{
			double kept = top[column];

			top[column] = pivot[column];
			pivot[column] = kept;
		}
		product *= pivot == top ? top[k] : -top[k];
		for (double *row = top + side; top[k] != 0 && row < matrix + side * side; row += side)
		{
			double factor = row[k] / top[k];

			CHECK_FOR_INTERRUPTS();
			for (int64 column = k + 1; column < side; column++)
				row[column] -= factor * top[column];
		}
	}
	return product;
}

static void
run_det(const TgRun *run)
{
	TgTensor in = tg_operand_tensor(&run->in[0], 0), out = tg_operand_tensor(&run->out[0], 0);
	int64 side = in.type.dims[in.type.rank - 1];
	double *matrix = run->scratch;

	for (int64 i = 0, count = tg_type_count(&out.type); i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int64 at = 0; at < side * side; at++)
			matrix[at] = tg_tensor_get_double(&in, i * side * side + at);
		tg_tensor_set_double(&out, i, determinant(matrix, side));
	}
}

static const TgOp determinant_ops[] = {
	{.name = "Det", .min_inputs = 1, .max_inputs = 1, .infer = infer_det, .run = run_det},
};

TG_REGISTER_OPS(determinant_ops);
