/*
 * print.c
 *	  Writing a tensor's text form.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "tensor/text.h"

TgString
tg_string_from_server(const char *bytes, int length)
{
	const char *converted = pg_server_to_any(bytes, length, PG_UTF8);

	return converted == bytes ? (TgString){bytes, length} : tg_string(converted);
}

char *
tg_string_to_server(TgString string)
{
	char *converted;

	if (string.length == 0)
		return pstrdup("");
	converted = pg_any_to_server(string.bytes, (int) string.length, PG_UTF8);
	return converted == string.bytes ? pnstrdup(converted, string.length) : converted;
}

int
tg_tensor_print_number(char *out, const TgTensor *tensor, int64 index)
{
	switch (tensor->type.dtype)
	{
		case TG_FLOAT32:
			return float_to_shortest_decimal_bufn(((const float *) tensor->data)[index], out);
		case TG_FLOAT64:
			return double_to_shortest_decimal_bufn(((const double *) tensor->data)[index], out);
		case TG_UINT64:
			return pg_ulltoa_n(((const uint64 *) tensor->data)[index], out);
		case TG_BOOL:
			return (int) strlcpy(out, tg_tensor_get_int(tensor, index) ? "true" : "false",
								 TG_NUMBER_TEXT_SIZE);
		default:
			return pg_lltoa(tg_tensor_get_int(tensor, index), out);
	}
}

static void
print_element(StringInfo out, const TgTensor *tensor, int64 index, bool json)
{
	bool quoted;

	if (tensor->type.dtype == TG_STRING)
	{
		char *text = tg_string_to_server(((const TgString *) tensor->data)[index]);

		escape_json(out, text);
		pfree(text);
		return;
	}
	quoted = json && !isfinite(tg_tensor_get_double(tensor, index));
	if (out->maxlen - out->len <= TG_NUMBER_TEXT_SIZE + 2)
		enlargeStringInfo(out, TG_NUMBER_TEXT_SIZE + 2);
	if (quoted)
		out->data[out->len++] = '"';
	out->len += tg_tensor_print_number(out->data + out->len, tensor, index);
	if (quoted)
		out->data[out->len++] = '"';
	out->data[out->len] = '\0';
}

/* Prints the part that starts at *index and spans the axes from axis on. */
static void
print_axes(StringInfo out, const TgTensor *tensor, int axis, int64 *index, bool json)
{
	if (axis == tensor->type.rank)
	{
		print_element(out, tensor, (*index)++, json);
		return;
	}
	appendStringInfoCharMacro(out, '[');
	for (int64 i = 0; i < tensor->type.dims[axis]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			appendStringInfoCharMacro(out, ',');
		print_axes(out, tensor, axis + 1, index, json);
	}
	appendStringInfoCharMacro(out, ']');
}

void
tg_tensor_print(StringInfo out, const TgTensor *tensor)
{
	const TgType *type = &tensor->type;
	int64 index = 0;

	/* Brackets cannot show the lengths that follow a zero. */
	if (type->rank > 1 && tg_type_count(type) == 0)
	{
		appendStringInfoString(out, tg_dtype_name(type->dtype));
		for (int axis = 0; axis < type->rank; axis++)
			appendStringInfo(out, "%c%lld", axis == 0 ? '(' : ',', (long long) type->dims[axis]);
		appendStringInfoString(out, "):[]");
		return;
	}
	if (type->dtype != TG_FLOAT32)
		appendStringInfo(out, "%s:", tg_dtype_name(type->dtype));
	print_axes(out, tensor, 0, &index, false);
}

void
tg_tensor_print_json(StringInfo out, const TgTensor *tensor)
{
	int64 index = 0;

	print_axes(out, tensor, 0, &index, true);
}
