/*
 * cumulate.c
 *	  Running sums and products along an axis.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/reduce.h"
#include "ops/gradient.h"
#include "ops/operands.h"

typedef struct Cumulate
{
	TgCumulateFn kernel;
	int64 outer;
	int64 length;
	int64 inner;
	bool exclusive;
	bool reverse;
} Cumulate;

/* The variant says whether it is a product. */
static bool
infer_cumulate(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	Cumulate *plan = palloc(sizeof(Cumulate));
	int axis;

	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	tg_expect_dtype(node, 1, TG_INTEGER_TYPES);
	if (!tg_input_known(node, 1))
		return false;
	axis = tg_expect_axis(node, tg_input_int(node, 1, 0), in->rank);
	*plan = (Cumulate){
		.kernel = tg_cumulate_kernel(call->op->variant, in->dtype),
		.outer = tg_type_span(in, 0, axis),
		.length = in->dims[axis],
		.inner = tg_type_span(in, axis + 1, in->rank),
		.exclusive = tg_node_int(node, "exclusive", 0) != 0,
		.reverse = tg_node_int(node, "reverse", 0) != 0,
	};
	call->params = plan;
	call->out[0] = *in;
	return true;
}

static void
run_cumulate(const TgRun *run)
{
	const Cumulate *plan = run->params;
	size_t size = tg_dtype_size(run->out[0].type->dtype);
	int64 step = plan->reverse ? -plan->inner : plan->inner;

	for (int64 line = 0; line < run->rows * plan->outer; line++)
		for (int64 column = 0; column < plan->inner; column++)
			for (int64 done = 0; done < plan->length; done += TG_INTERRUPT_ELEMENTS)
			{
				int64 first = plan->reverse ? plan->length - 1 - done : done;
				size_t start = ((line * plan->length + first) * plan->inner + column) * size;

				CHECK_FOR_INTERRUPTS();
				plan->kernel((char *) run->out[0].data + start, (char *) run->in[0].data + start,
							 Min(TG_INTERRUPT_ELEMENTS, plan->length - done), step, plan->exclusive,
							 done > 0);
			}
}

#define CUMULATE(op_name, product)                                                                 \
	.name = op_name, .min_inputs = 2, .max_inputs = 2, .attributes = "exclusive reverse",          \
	.flags = TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING, .variant = product, .infer = infer_cumulate,   \
	.run = run_cumulate

static const TgOp cumulate_ops[] = {
	{CUMULATE("CumSum", false), .gradient = tg_gradient_cumulative_sum},
	{CUMULATE("CumProd", true)},
};

TG_REGISTER_OPS(cumulate_ops);
