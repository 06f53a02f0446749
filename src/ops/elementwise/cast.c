/*
 * cast.c
 *	  Ops that change the element type.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/elementwise/broadcast.h"
#include "ops/gradient.h"
#include "tensor/text.h"

static bool
expand_cast(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	if (tg_node_dtype(node, "to", TG_UNTYPED) != tg_input_type(node, 0)->dtype)
		return false;
	outputs[0] = tg_emit(builder, "Identity", node->inputs[0]);
	return true;
}

static bool
infer_cast(TgCall *call)
{
	call->out[0] = call->in[0]->type;
	call->out[0].dtype = tg_node_dtype(call->node, "to", TG_UNTYPED);
	return true;
}

/* Spelled as ONNX Runtime does, but that a float64 keeps all of its digits. */
static char *
number_text(const TgTensor *tensor, int64 index)
{
	double number = tg_tensor_get_double(tensor, index);
	char text[TG_NUMBER_TEXT_SIZE];

	if (isinf(number))
		return number > 0 ? "INF" : "-INF";
	if (tensor->type.dtype == TG_FLOAT32 || tensor->type.dtype == TG_BOOL)
		snprintf(text, sizeof(text), "%.8g", number);
	else
		text[tg_tensor_print_number(text, tensor, index)] = '\0';
	return pstrdup(text);
}

static void
run_cast_to_string(const TgRun *run)
{
	TgTensor in = tg_operand_tensor(&run->in[0], 0);
	int64 count = tg_type_count(&in.type);

	tg_memory_check((double) count * TG_NUMBER_TEXT_SIZE);
	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		((TgString *) run->out[0].data)[i] = tg_string(number_text(&in, i));
	}
}

/* Reads a word as a 64-bit integer if whole ones are wanted and it is one, or else as a float. */
static TgDtype
parse_number(const char *word, TgDtype wanted, void *number)
{
	char *end;
	TgDtype found = strchr(word, '-') ? TG_INT64 : TG_UINT64;

	errno = 0;
	if (found == TG_INT64)
		*(int64 *) number = strtoll(word, &end, 10);
	else
		*(uint64 *) number = strtoull(word, &end, 10);
	if (!tg_dtype_is_integer(wanted) || errno != 0 || *end != '\0')
	{
		found = TG_FLOAT64;
		*(double *) number = wanted == TG_FLOAT32 ? strtof(word, &end) : strtod(word, &end);
	}
	return end != word && end[strspn(end, " \t\r\n")] == '\0' ? found : TG_UNTYPED;
}

static void
run_cast_from_string(const TgRun *run)
{
	const TgString *in = run->in[0].data;
	TgDtype to = run->out[0].type->dtype;
	int64 count = tg_type_count(run->out[0].type);

	for (int64 i = 0; i < count; i++)
	{
		char *word = pnstrdup(in[i].length > 0 ? in[i].bytes : "", in[i].length);
		int64 number;
		TgDtype from = parse_number(word, to, &number);

		CHECK_FOR_INTERRUPTS();
		if (from == TG_UNTYPED)
			tg_node_error(run->node, ERRCODE_INVALID_TEXT_REPRESENTATION,
						  "cannot cast \"%s\" to %s", tg_name_text(word), tg_dtype_name(to));
		tg_cast_kernel(from, to)((char *) run->out[0].data + i * tg_dtype_size(to),
								 &(TgMapInputs){{&number}}, 1);
		pfree(word);
	}
}

static void
prepare_cast(TgCall *call)
{
	TgDtype from = call->in[0]->type.dtype, to = call->out[0].dtype;

	if (from != TG_STRING && to != TG_STRING)
	{
		tg_broadcast_prepare(call, tg_cast_kernel(from, to), 1, 0, 0);
		return;
	}
	call->many_rows = false;
	call->run = to == TG_STRING ? run_cast_to_string : run_cast_from_string;
}

static bool
expand_cast_like(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	List *attrs = list_make1(tg_attr_int("to", tg_input_type(node, 1)->dtype));

	outputs[0] = tg_emit_with(builder, "Cast", attrs, node->inputs[0]);
	return true;
}

static bool
infer_bit_cast(TgCall *call)
{
	TgDtype from = call->in[0]->type.dtype;

	infer_cast(call);
	tg_expect_dtype(call->node, 0, TG_NUMBER_OR_BOOL_TYPES);

	/* Not every byte is a bool. */
	if (tg_dtype_size(from) != tg_dtype_size(call->out[0].dtype) ||
		(call->out[0].dtype == TG_BOOL && from != TG_BOOL))
		tg_node_error(call->node, ERRCODE_DATATYPE_MISMATCH, "cannot read the bits of %s as %s",
					  tg_dtype_name(from), tg_dtype_name(call->out[0].dtype));
	return true;
}

/* saturate and round_mode concern only 8-bit floats. */
static const TgOp cast_ops[] = {
	{.name = "Cast",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "to saturate round_mode",
	 .flags = TG_OP_MANY_ROWS | TG_OP_PASSES_MISSING,
	 .expand = expand_cast,
	 .infer = infer_cast,
	 .prepare = prepare_cast,
	 .run = tg_broadcast_run,
	 .gradient = tg_gradient_cast},
	{.name = "CastLike",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .attributes = "saturate round_mode",
	 .expand = expand_cast_like,
	 .gradient = tg_gradient_cast},
	{.name = "BitCast",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "to",
	 .flags = TG_OP_VIEW,
	 .infer = infer_bit_cast},
};

TG_REGISTER_OPS(cast_ops);
