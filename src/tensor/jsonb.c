/*
 * jsonb.c
 *	  Tensors to and from jsonb. JsonbToCString and jsonb_in would not answer a cancel.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "tensor/jsonb.h"
#include "tensor/text.h"

static void
append_scalar(StringInfo text, const JsonbValue *value)
{
	char *printed;

	if (value->type == jbvNumeric)
	{
		printed =
			DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
		appendStringInfoString(text, printed);
		pfree(printed);
	}
	else if (value->type == jbvString)
	{
		printed = pnstrdup(value->val.string.val, value->val.string.len);
		escape_json(text, printed);
		pfree(printed);
	}
	else if (value->type == jbvBool)
		appendStringInfoString(text, value->val.boolean ? "true" : "false");
	else
		appendStringInfoString(text, "null");
}

char *
tg_jsonb_tensor_text(JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	bool scalar = JsonContainerIsScalar(container);
	bool first = true;
	JsonbIteratorToken token;
	JsonbValue value;
	StringInfoData text;

	initStringInfo(&text);
	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_BEGIN_OBJECT)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("expected nested JSON arrays for a tensor, found an object"));
		if (token != WJB_END_ARRAY && !first)
			appendStringInfoString(&text, ", ");
		first = token == WJB_BEGIN_ARRAY;
		if (token == WJB_ELEM)
			append_scalar(&text, &value);
		else if (!scalar)
			appendStringInfoChar(&text, first ? '[' : ']');
	}
	return text.data;
}

static JsonbValue
string_value(char *text)
{
	return (JsonbValue){.type = jbvString, .val.string = {(int) strlen(text), text}};
}

static JsonbValue
element_value(const TgTensor *tensor, int64 index)
{
	char text[TG_NUMBER_TEXT_SIZE];
	Datum number;

	if (tensor->type.dtype == TG_STRING)
		return string_value(tg_string_to_server(((const TgString *) tensor->data)[index]));
	if (tensor->type.dtype == TG_BOOL)
		return (JsonbValue){.type = jbvBool, .val.boolean = tg_tensor_get_int(tensor, index) != 0};
	text[tg_tensor_print_number(text, tensor, index)] = '\0';
	if (!isfinite(tg_tensor_get_double(tensor, index)))
		return string_value(pstrdup(text));
	number = DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
								 Int32GetDatum(-1));
	return (JsonbValue){.type = jbvNumeric, .val.numeric = DatumGetNumeric(number)};
}

/* Adds the part that starts at *index and spans the axes from axis on. */
static JsonbValue *
push_axes(JsonbParseState **state, const TgTensor *tensor, int axis, int64 *index)
{
	pushJsonbValue(state, WJB_BEGIN_ARRAY, NULL);
	for (int64 i = 0; i < tensor->type.dims[axis]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (axis + 1 < tensor->type.rank)
			push_axes(state, tensor, axis + 1, index);
		else
		{
			JsonbValue element = element_value(tensor, (*index)++);

			pushJsonbValue(state, WJB_ELEM, &element);
		}
	}
	return pushJsonbValue(state, WJB_END_ARRAY, NULL);
}

Jsonb *
tg_jsonb_from_tensor(const TgTensor *tensor)
{
	JsonbParseState *state = NULL;
	JsonbValue scalar;
	int64 index = 0;

	if (tensor->type.rank > 0)
		return JsonbValueToJsonb(push_axes(&state, tensor, 0, &index));
	scalar = element_value(tensor, 0);
	return JsonbValueToJsonb(&scalar);
}
