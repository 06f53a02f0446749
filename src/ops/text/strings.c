/*
 * strings.c
 *	  Joining, splitting and matching strings. Parts borrow their bytes from the whole.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/elementwise/broadcast.h"
#include "ops/text/pattern.h"

static void
join_strings(void *out, const TgMapInputs *in, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		TgString a = ((const TgString *) in->data[0])[in->single[0] ? 0 : i];
		TgString b = ((const TgString *) in->data[1])[in->single[1] ? 0 : i];
		char *bytes;

		if (a.length == 0 || b.length == 0)
		{
			((TgString *) out)[i] = a.length == 0 ? b : a;
			continue;
		}

		/* Few inputs can make much output, and a chain of these doubles it at each step. */
		CHECK_FOR_INTERRUPTS();
		tg_memory_check((double) MemoryContextMemAllocated(CurrentMemoryContext, true) +
						(double) (a.length + b.length));
		bytes = palloc(a.length + b.length);
		memcpy(bytes, a.bytes, a.length);
		memcpy(bytes + a.length, b.bytes, b.length);
		((TgString *) out)[i] = (TgString){bytes, a.length + b.length};
	}
}

static bool
infer_string_concat(TgCall *call)
{
	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING));
	tg_expect_dtype(call->node, 1, TG_DTYPE_BIT(TG_STRING));
	call->out[0] = tg_broadcast_type(call->node, TG_STRING);
	return true;
}

static void
prepare_string_concat(TgCall *call)
{
	tg_broadcast_prepare(call, join_strings, 2, 0, 0);
}

/* The length of the separator at a place: the delimiter, or without one a run of spaces. */
static int64
separator_at(TgString text, int64 at, TgString delimiter)
{
	int64 end = at;

	if (delimiter.length > 0)
		return delimiter.length <= text.length - at &&
					   memcmp(text.bytes + at, delimiter.bytes, delimiter.length) == 0
				   ? delimiter.length
				   : 0;
	while (end < text.length && text.bytes[end] != '\0' && strchr(" \t\n\v\f\r", text.bytes[end]))
		end++;
	return end - at;
}

/* As Python's str.split does. Returns the number of parts, and stores them unless parts is NULL. */
static int64
split(TgString text, TgString delimiter, int64 most_splits, TgString *parts)
{
	int64 start = delimiter.length > 0 ? 0 : separator_at(text, 0, delimiter);
	int64 count = 0;

	while (start < text.length || (start == text.length && delimiter.length > 0))
	{
		int64 end = count == most_splits ? text.length : start;
		int64 gap = 0;

		for (; end < text.length && (gap = separator_at(text, end, delimiter)) == 0; end++)
			CHECK_FOR_INTERRUPTS();
		if (parts != NULL && end > start)
			parts[count] = (TgString){text.bytes + start, end - start};
		count++;
		start = end + Max(gap, 1);
	}
	return count;
}

static bool
expand_string_split(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgString *texts = node->inputs[0]->known.data;
	TgString delimiter = tg_string(tg_node_string(node, "delimiter", ""));
	int64 most_splits = tg_node_int(node, "maxsplit", -1);
	TgType type = *tg_input_type(node, 0);
	int64 count = tg_type_count(&type), width = 0;
	TgTensor *parts, *counts;

	tg_expect_dtype(node, 0, TG_DTYPE_BIT(TG_STRING));
	if (!tg_input_known(node, 0))
		return false;
	type.dtype = TG_INT64;
	counts = tg_tensor_create(type);
	for (int64 i = 0; i < count; i++)
	{
		int64 found = split(texts[i], delimiter, most_splits, NULL);

		((int64 *) counts->data)[i] = found;
		width = Max(width, found);
	}
	type.dtype = TG_STRING;
	tg_type_append(&type, width);
	parts = tg_tensor_create(type);
	for (int64 i = 0; i < count; i++)
		split(texts[i], delimiter, most_splits, (TgString *) parts->data + i * width);
	outputs[0] = tg_builder_constant(builder, parts);
	if (node->noutputs > 1)
		outputs[1] = tg_builder_constant(builder, counts);
	return true;
}

static bool
infer_full_match(TgCall *call)
{
	TgString source = tg_string(tg_node_string(call->node, "pattern", ""));

	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING));
	call->params = unconstify(TgPattern *, tg_pattern_compile_whole(call->node, source));
	call->out[0] = tg_broadcast_type(call->node, TG_BOOL);
	return true;
}

static void
run_full_match(const TgRun *run)
{
	const TgString *texts = run->in[0].data;

	for (int64 i = 0, count = run->rows * tg_type_count(run->in[0].type); i < count; i++)
		((uint8 *) run->out[0].data)[i] = tg_pattern_matches(run->params, texts[i]);
}

static const TgOp string_ops[] = {
	{.name = "RegexFullMatch",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "pattern",
	 .flags = TG_OP_MANY_ROWS,
	 .infer = infer_full_match,
	 .run = run_full_match},
	{.name = "StringConcat",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .flags = TG_OP_MANY_ROWS,
	 .infer = infer_string_concat,
	 .prepare = prepare_string_concat,
	 .run = tg_broadcast_run},
	{.name = "StringSplit",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .max_outputs = 2,
	 .attributes = "delimiter maxsplit",
	 .expand = expand_string_split},
};

TG_REGISTER_OPS(string_ops);
