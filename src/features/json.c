/*
 * json.c
 *	  Reading JSON values and untyped literals as features.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "compat.h"
#include "features/json.h"
#include "features/reader.h"
#include "tensor/jsonb.h"
#include "tensor/text.h"

#define SPACES " \t\r\n"

/* How much of a string a message quotes. */
#define MAX_QUOTED 40

JsonbValue
tg_json_from_datum(Datum value, Oid type)
{
	JsonbValue result;
	Jsonb *jsonb;

	if (type == JSONOID)
		value = CStringGetDatum(TextDatumGetCString(value));
	if (type != JSONBOID)
		value = DirectFunctionCall1(jsonb_in, value);
	jsonb = DatumGetJsonbP(value);
	if (!JsonbExtractScalar(&jsonb->root, &result))
	{
		result.type = jbvBinary;
		result.val.binary.data = &jsonb->root;
		result.val.binary.len = VARSIZE(jsonb) - VARHDRSZ;
	}
	return result;
}

static TgTensor
read_as(Oid type, Datum value)
{
	TgReader reader;

	tg_reader_init(&reader, type);
	return tg_read_tensor(&reader, value);
}

static TgReader
numeric_reader(TgDtype wanted)
{
	return (TgReader){NUMERICOID, TG_CONTAINER_NONE, TG_ELEMENT_NUMERIC,
					  tg_dtype_is_integer(wanted)};
}

/* Only ISO 8601, whose meaning depends on no setting. */
static bool
read_time(const char *text, TgTensor *tensor)
{
	static const char pattern[] = "0000-00-00";
	const char *time;

	for (int i = 0; pattern[i] != '\0'; i++)
		if (pattern[i] == '0' ? !isdigit((unsigned char) text[i]) : text[i] != pattern[i])
			return false;
	time = text + strlen(pattern);
	if (time[strspn(time, "0123456789T :.+-Z")] != '\0')
		return false;
	*tensor = read_as(TIMESTAMPOID,
					  DirectFunctionCall3(strpbrk(time, "+-Z") ? timestamptz_in : timestamp_in,
										  CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
										  Int32GetDatum(-1)));
	return true;
}

/* Digits, NaN, true or false, or a date or timestamp as to_json writes it. */
static bool
read_number(const char *text, const TgReader *numerics, TgTensor *tensor)
{
	bool truth;
	char *end;

	(void) strtod(text, &end);
	if (end != text && end[strspn(end, SPACES)] == '\0')
		*tensor = tg_read_tensor(numerics, DirectFunctionCall3(numeric_in, CStringGetDatum(text),
															   ObjectIdGetDatum(InvalidOid),
															   Int32GetDatum(-1)));
	else if (parse_bool(text, &truth))
		*tensor = read_as(BOOLOID, BoolGetDatum(truth));
	else
		return read_time(text, tensor);
	return true;
}

TgTensor
tg_literal_read_tensor(const char *text, TgDtype wanted)
{
	return *tg_tensor_parse(text, wanted == TG_STRING ? TG_STRING : TG_FLOAT64);
}

bool
tg_literal_is_object(const char *text)
{
	text += strspn(text, SPACES);
	if (*text != '{')
		return false;
	text += 1 + strspn(text + 1, SPACES);
	if (*text != '"')
		return *text == '}';
	for (text++; *text != '"'; text++)
		if (*text == '\0' || (*text == '\\' && *++text == '\0'))
			return true;
	return text[1 + strspn(text + 1, SPACES)] != ',' && text[1 + strspn(text + 1, SPACES)] != '}';
}

/* The usual array, read without going through its text. False for any other. */
static bool
read_flat_numbers(JsonbContainer *array, const TgReader *numerics, TgTensor *tensor)
{
	JsonbIterator *iterator = JsonbIteratorInit(array);
	JsonbValue element;
	double *next = tg_memory_allocate(sizeof(double) * JsonContainerSize(array));

	*tensor = (TgTensor){TG_TYPE(TG_FLOAT64, JsonContainerSize(array)), next};
	JsonbIteratorNext(&iterator, &element, true);
	while (JsonbIteratorNext(&iterator, &element, true) == WJB_ELEM)
	{
		if (element.type == jbvNumeric)
			*next++ = tg_read_number(numerics, NumericGetDatum(element.val.numeric));
		else if (element.type == jbvBool)
			*next++ = element.val.boolean;
		else if (element.type == jbvNull)
			*next++ = NAN;
		else
			return false;
	}
	return true;
}

/* The same for strings, whose text form has no null. */
static bool
read_flat_strings(JsonbContainer *array, TgTensor *tensor)
{
	JsonbIterator *iterator = JsonbIteratorInit(array);
	JsonbValue element;
	TgString *next = tg_memory_allocate(sizeof(TgString) * JsonContainerSize(array));

	*tensor = (TgTensor){TG_TYPE(TG_STRING, JsonContainerSize(array)), next};
	JsonbIteratorNext(&iterator, &element, true);
	while (JsonbIteratorNext(&iterator, &element, true) == WJB_ELEM)
	{
		if (element.type == jbvString)
			*next++ = tg_string_from_server(element.val.string.val, element.val.string.len);
		else if (element.type == jbvNull)
			*next++ = TG_NULL_STRING;
		else
			return false;
	}
	return true;
}

bool
tg_json_read(const JsonbValue *value, TgDtype wanted, TgTensor *tensor)
{
	TgReader numerics = numeric_reader(wanted);

	switch (value->type)
	{
		case jbvNumeric:
			*tensor = tg_read_tensor(&numerics, NumericGetDatum(value->val.numeric));
			return true;
		case jbvBool:
			*tensor = read_as(BOOLOID, BoolGetDatum(value->val.boolean));
			return true;
		case jbvString:
			if (wanted != TG_STRING)
				return read_number(pnstrdup(value->val.string.val, value->val.string.len),
								   &numerics, tensor);
			*tensor = (TgTensor){TG_SCALAR_TYPE(TG_STRING), palloc(sizeof(TgString))};
			*(TgString *) tensor->data =
				tg_string_from_server(value->val.string.val, value->val.string.len);
			return true;
		default:
			if (!JsonContainerIsArray(value->val.binary.data))
				return false;
			if (!(wanted == TG_STRING && read_flat_strings(value->val.binary.data, tensor)) &&
				!read_flat_numbers(value->val.binary.data, &numerics, tensor))
				*tensor =
					tg_literal_read_tensor(tg_jsonb_tensor_text(value->val.binary.data), wanted);
			return true;
	}
}

char *
tg_json_describe(const JsonbValue *value)
{
	if (value->type == jbvString)
	{
		int length = pg_mbcliplen(value->val.string.val, value->val.string.len, MAX_QUOTED);

		return psprintf("the string \"%.*s%s\"", length, value->val.string.val,
						length < value->val.string.len ? "..." : "");
	}
	return psprintf("a JSON %s", JsonbTypeName(unconstify(JsonbValue *, value)));
}
