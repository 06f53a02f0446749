/*
 * call.c
 *	  Taking an op through infer, prepare and run; and the checks that many ops share.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "ops/call.h"
#include "tensor/bulk.h"

TgCall *
tg_call_create(const TgNode *node, TgPurpose purpose, struct TgStore *store)
{
	TgCall *call = palloc(sizeof(TgCall));

	*call = (TgCall){
		.op = node->op,
		.node = node,
		.purpose = purpose,
		.isa = tg_isa,
		.store = store,
		.ninputs = node->ninputs,
		.noutputs = node->noutputs,
		.in = palloc(sizeof(TgTensor *) * node->ninputs),
		.out = palloc0(sizeof(TgType) * node->noutputs),
		.run = node->op->run,
		.many_rows = (node->op->flags & TG_OP_MANY_ROWS) != 0,
	};
	for (int i = 0; i < node->ninputs; i++)
		call->in[i] = node->inputs[i] ? &node->inputs[i]->known : NULL;
	return call;
}

bool
tg_call_infer(TgCall *call)
{
	if (call->op->infer == NULL || !call->op->infer(call))
		return false;
	for (int i = 0; i < call->noutputs; i++)
		tg_type_check(&call->out[i]);
	if ((call->op->flags & TG_OP_VIEW) &&
		tg_type_bytes(&call->out[0]) != tg_type_bytes(&call->in[0]->type))
		tg_node_error(call->node, ERRCODE_INVALID_PARAMETER_VALUE, "cannot view %s as %s",
					  tg_type_text(&call->in[0]->type), tg_type_text(&call->out[0]));
	return true;
}

bool
tg_call_is_empty(const TgCall *call)
{
	for (int i = 0; i < call->noutputs; i++)
		if (tg_type_count(&call->out[i]) > 0)
			return false;
	return true;
}

void
tg_call_prepare(TgCall *call)
{
	if (call->op->prepare != NULL && !tg_call_is_empty(call))
		call->op->prepare(call);
}

void
tg_call_run(const TgCall *call, void *const *outputs)
{
	TgOperand few[4];
	int count = call->ninputs + call->noutputs;
	TgOperand *operands = count <= (int) lengthof(few) ? few : palloc(sizeof(TgOperand) * count);
	TgRun run = {
		.params = call->params,
		.rows = 1,
		.ninputs = call->ninputs,
		.noutputs = call->noutputs,
		.in = operands,
		.out = operands + call->ninputs,
		.node = call->node,
	};

	if (tg_call_is_empty(call))
		return;
	if (call->op->flags & TG_OP_VIEW)
	{
		if (outputs[0] != call->in[0]->data)
			tg_bulk_copy(outputs[0], call->in[0]->data, tg_type_bytes(&call->out[0]));
		return;
	}
	for (int i = 0; i < call->ninputs; i++)
		operands[i] =
			call->in[i] ? (TgOperand){&call->in[i]->type, call->in[i]->data, 0} : (TgOperand){0};
	for (int i = 0; i < call->noutputs; i++)
		operands[call->ninputs + i] =
			(TgOperand){&call->out[i], outputs[i], tg_type_bytes(&call->out[i])};
	if (call->scratch_bytes > 0)
		run.scratch = tg_memory_allocate(Max(call->scratch_bytes, TG_ALIGNMENT));
	call->run(&run);
}

void
tg_call_evaluate(TgCall *call, TgTensor *outputs)
{
	void **buffers;

	if (call->op->flags & TG_OP_VIEW)
	{
		outputs[0] = (TgTensor){call->out[0], call->in[0]->data};
		return;
	}
	buffers = palloc(sizeof(void *) * call->noutputs);
	for (int i = 0; i < call->noutputs; i++)
	{
		buffers[i] = tg_memory_allocate(tg_type_bytes(&call->out[i]));
		outputs[i] = (TgTensor){call->out[i], buffers[i]};
	}
	tg_call_prepare(call);
	tg_call_run(call, buffers);
}

static const TgType *
input_type(const TgNode *node, int input)
{
	if (input >= node->ninputs || node->inputs[input] == NULL)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "input %d is missing", input + 1);
	return &node->inputs[input]->known.type;
}

void
tg_expect_dtype(const TgNode *node, int input, uint32 dtypes)
{
	TgDtype found = input_type(node, input)->dtype;
	StringInfoData expected;

	if (dtypes & TG_DTYPE_BIT(found))
		return;
	initStringInfo(&expected);
	for (int dtype = 0; dtype < TG_DTYPE_LIMIT; dtype++)
		if ((dtypes & TG_DTYPE_BIT(dtype)) && tg_dtype_is_valid(dtype))
		{
			dtypes &= ~TG_DTYPE_BIT(dtype);
			if (expected.len > 0)
				appendStringInfoString(&expected, dtypes != 0 ? ", " : " or ");
			appendStringInfoString(&expected, tg_dtype_name((TgDtype) dtype));
		}
	tg_node_error(node, ERRCODE_DATATYPE_MISMATCH, "wrong type for input %d: expected %s, found %s",
				  input + 1, expected.data, tg_dtype_name(found));
}

void
tg_expect_rank(const TgNode *node, int input, int min_rank, int max_rank)
{
	const TgType *found = input_type(node, input);

	if (found->rank < min_rank || found->rank > max_rank)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "shape mismatch for input %d: expected rank %s, found shape %s", input + 1,
					  min_rank == max_rank ? psprintf("%d", min_rank)
										   : psprintf("%d to %d", min_rank, max_rank),
					  tg_shape_text(found));
}

void
tg_expect_type(const TgNode *node, int input, TgType type)
{
	const TgType *found = input_type(node, input);

	tg_expect_dtype(node, input, TG_DTYPE_BIT(type.dtype));
	if (!tg_shape_equal(found, &type))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "shape mismatch for input %d: expected %s, found %s", input + 1,
					  tg_shape_text(&type), tg_shape_text(found));
}

int
tg_expect_axis(const TgNode *node, int64 axis, int rank)
{
	if (axis < -rank || axis >= rank)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "axis %lld is out of range for a tensor of rank %d", (long long) axis, rank);
	return (int) (axis < 0 ? axis + rank : axis);
}
