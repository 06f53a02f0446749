/*
 * missing.c
 *	  Following missing features through a run.
 *
 * A missing feature enters as NaN. Some ops pass it on or have a rule for it; any other might turn
 * it into an ordinary number, as a comparison would. So a row that has a missing feature is lost
 * if a NaN reaches such an op, or a fetch. Rows without one are never looked at.
 *
 * A text without tokens counts as missing too.
 */
#include "postgres.h"

#include "kernels/nan.h"
#include "ops/call.h"
#include "session/pass.h"
#include "session/plan.h"

static bool
takes_missing(const TgNode *node)
{
	return (node->op->flags & TG_OP_TAKES_MISSING) ||
		   ((node->op->flags & (TG_OP_PASSES_MISSING | TG_OP_VIEW)) &&
			tg_dtype_is_float(node->outputs[0]->known.type.dtype));
}

bool *
tg_missing_trace(const TgPlan *plan)
{
	bool *reached = palloc0(list_length(plan->graph->values));
	ListCell *cell;

	foreach(cell, plan->graph->inputs)
	{
		const TgValue *input = lfirst(cell);

		reached[input->id] = tg_dtype_is_float(input->known.type.dtype);
	}
	foreach(cell, plan->graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		bool passes = false;

		for (int i = 0; takes_missing(node) && i < node->ninputs; i++)
			passes |= node->inputs[i] != NULL && reached[node->inputs[i]->id];
		for (int i = 0; i < node->noutputs; i++)
			reached[node->outputs[i]->id] =
				passes && tg_dtype_is_float(node->outputs[i]->known.type.dtype);
	}
	return reached;
}

bool
tg_missing_in(const TgTensor *tensor)
{
	return tg_has_nan(tensor->type.dtype, tensor->data, tg_type_count(&tensor->type));
}

/* GPT-2's makes none of the empty text, and no transformer runs on none. */
bool
tg_missing_tokens(const TgNode *node, const TgTensor *outputs)
{
	return tg_type_count(&outputs[0].type) == 0 &&
		   (tg_node_is(node, "BytePairTokenizer") || tg_node_is(node, "WordPieceTokenizer"));
}

void
tg_missing_check(const TgRunner *runner, const TgValue *value, int rows, const bool *missing,
				 bool *lost)
{
	TgOperand operand;
	int64 count;

	if (!runner->plan->may_be_missing[value->id])
		return;
	operand = tg_runner_operand(runner, value);
	count = tg_type_count(operand.type);
	for (int row = 0; row < rows; row++)
		if (missing[row] && !lost[row])
			lost[row] = tg_has_nan(operand.type->dtype, tg_operand_row(&operand, row), count);
}

void
tg_missing_check_node(const TgRunner *runner, const TgNode *node, int rows, const bool *missing,
					  bool *lost)
{
	for (int i = 0; !takes_missing(node) && i < node->ninputs; i++)
		if (node->inputs[i] != NULL)
			tg_missing_check(runner, node->inputs[i], rows, missing, lost);
}

/* What a step makes of a NaN, such as an index or a divisor, could have a later one fail. */
bool
tg_missing_replace_lost(const TgRun *run, const bool *lost)
{
	const bool *sound = memchr(lost, false, run->rows);

	if (sound == NULL || memchr(lost, true, run->rows) == NULL)
		return sound != NULL;
	for (const TgOperand *input = run->in; input < run->in + run->ninputs; input++)
		for (int64 row = 0; input->stride != 0 && row < run->rows; row++)
			if (lost[row])
				memcpy(tg_operand_row(input, row), tg_operand_row(input, sound - lost),
					   input->stride);
	return true;
}
