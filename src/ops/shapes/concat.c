/*
 * concat.c
 *	  Joining tensors along an axis, and splitting one.
 *
 * Either way the whole is outer lines, and each part has a piece of every line.
 */
#include "postgres.h"

#include "ops/gradient.h"
#include "ops/operands.h"
#include "ops/shapes/view.h"

/* Lines are taken in groups of about this size, which stay in the cache from part to part. */
#define GROUP_BYTES 16384

typedef struct Parts
{
	int64 outer;
	int64 line;	 /* bytes */
	int64 group; /* lines */
	int64 pieces[FLEXIBLE_ARRAY_MEMBER];
} Parts;

static Parts *
create_parts(const TgType *whole, int axis, int count)
{
	Parts *parts = palloc(offsetof(Parts, pieces) + count * sizeof(int64));

	parts->outer = tg_type_span(whole, 0, axis);
	parts->line = (int64) tg_type_bytes(whole) / parts->outer;
	parts->group = Max(GROUP_BYTES / parts->line, 16);
	return parts;
}

/* Moves the lines of the rows from row on, which must lie end to end in every part. */
static pg_attribute_always_inline void
move_lines(const Parts *parts, char *whole, const TgOperand *operands, int count, int64 row,
		   int64 lines, bool join)
{
	for (int64 first = 0; first < lines; first += parts->group)
	{
		char *at = whole + first * parts->line;
		int64 some = Min(parts->group, lines - first);

		for (int i = 0; i < count; at += parts->pieces[i++])
		{
			int64 piece = parts->pieces[i];
			int64 step = parts->outer > 1 ? piece : (int64) operands[i].stride;
			char *part = (char *) tg_operand_row(&operands[i], row) + first * step;

			if (join)
				tg_copy_rows(at, parts->line, part, step, some, piece);
			else
				tg_copy_rows(part, step, at, parts->line, some, piece);
		}
	}
}

static bool
infer_concat(TgCall *call)
{
	const TgNode *node = call->node;
	TgType out = call->in[0]->type;
	int axis = tg_expect_axis(node, tg_node_required_int(node, "axis"), out.rank);

	for (int i = 1; i < call->ninputs; i++)
	{
		const TgType *found = &call->in[i]->type;
		TgType expected = out;

		expected.dims[axis] = found->rank == out.rank ? found->dims[axis] : TG_UNKNOWN_DIM;
		tg_expect_type(node, i, expected);
		out.dims[axis] += found->dims[axis];
		tg_type_check(&out);
	}
	call->out[0] = out;
	return true;
}

static void
run_concat(const TgRun *run)
{
	const Parts *parts = run->params;

	if (parts->outer == 1)
		move_lines(parts, run->out[0].data, run->in, run->ninputs, 0, run->rows, true);
	else
		for (int64 row = 0; row < run->rows; row++)
			move_lines(parts, tg_operand_row(&run->out[0], row), run->in, run->ninputs, row,
					   parts->outer, true);
}

/* A row made of separate features, for which a call for each part would cost the most. */
static void
run_concat_of_one_line(const TgRun *run)
{
	const Parts *parts = run->params;
	char *out = run->out[0].data;

	if (run->rows > 1)
	{
		run_concat(run);
		return;
	}
	for (int i = 0; i < run->ninputs; out += parts->pieces[i++])
	{
		if (parts->pieces[i] == 4)
			memcpy(out, run->in[i].data, 4);
		else if (parts->pieces[i] == 8)
			memcpy(out, run->in[i].data, 8);
		else if (parts->pieces[i] > 0)
			memcpy(out, run->in[i].data, parts->pieces[i]);
	}
}

static void
prepare_concat(TgCall *call)
{
	int axis = tg_expect_axis(call->node, tg_node_int(call->node, "axis", 0), call->out[0].rank);
	Parts *parts = create_parts(&call->out[0], axis, call->ninputs);

	for (int i = 0; i < call->ninputs; i++)
		parts->pieces[i] = (int64) tg_type_bytes(&call->in[i]->type) / parts->outer;
	call->params = parts;
	if (parts->outer == 1)
		call->run = run_concat_of_one_line;
}

static bool
infer_split(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", 0), in->rank);
	int64 left = in->dims[axis];
	int64 share = (left + call->noutputs - 1) / call->noutputs;
	const int64 *lengths;

	if (tg_node_int(node, "num_outputs", call->noutputs) != call->noutputs)
		tg_node_invalid(node, "attribute \"num_outputs\" is %lld, but there are %d outputs",
						(long long) tg_node_int(node, "num_outputs", 0), call->noutputs);
	if (!tg_inputs_known(node, 1))
		return false;
	lengths = tg_input_ints_exactly(node, 1, call->noutputs);
	for (int i = 0; i < call->noutputs; i++)
	{
		int64 length = lengths ? lengths[i] : Min(share, left);

		if (length < 0 || length > left || (i == call->noutputs - 1 && length != left))
			tg_node_invalid(node, "the parts' lengths must add up to %lld, the length of axis %d",
							(long long) in->dims[axis], axis);
		call->out[i] = *in;
		call->out[i].dims[axis] = length;
		left -= length;
	}
	return true;
}

static void
prepare_split(TgCall *call)
{
	const TgType *in = &call->in[0]->type;
	int axis = tg_expect_axis(call->node, tg_node_int(call->node, "axis", 0), in->rank);
	Parts *parts = create_parts(in, axis, call->noutputs);

	for (int i = 0; i < call->noutputs; i++)
		parts->pieces[i] = (int64) tg_type_bytes(&call->out[i]) / parts->outer;
	call->params = parts;
}

static void
run_split(const TgRun *run)
{
	const Parts *parts = run->params;

	move_lines(parts, run->in[0].data, run->out, run->noutputs, 0, run->rows * parts->outer, false);
}

static const TgOp concat_ops[] = {
	{.name = "Concat",
	 .min_inputs = 1,
	 .max_inputs = TG_VARIADIC,
	 .attributes = "axis",
	 .flags = TG_OP_MOVES,
	 .infer = infer_concat,
	 .prepare = prepare_concat,
	 .run = run_concat,
	 .gradient = tg_gradient_concat},
	{.name = "Split",
	 .min_inputs = 1,
	 .max_inputs = 2,
	 .max_outputs = TG_VARIADIC,
	 .attributes = "axis num_outputs",
	 .flags = TG_OP_MOVES,
	 .infer = infer_split,
	 .prepare = prepare_split,
	 .run = run_split,
	 .gradient = tg_gradient_split},
};

TG_REGISTER_OPS(concat_ops);
