/*
 * options.c
 *	  The jsonb options that many SQL functions take.
 *
 * What is returned is allocated in the current memory context.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/numeric.h"

#include "compat.h"
#include "model/options.h"

static JsonbContainer *
object_of(const Jsonb *options)
{
	JsonbContainer *root = unconstify(JsonbContainer *, &options->root);

	if (!JsonContainerIsObject(root))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"),
				errdetail("Found %s.", JsonbToCString(NULL, root, VARSIZE(options))),
				errhint("Write them as '{\"key\": value}'."));
	return root;
}

/* NULL if the option is not given. */
static JsonbValue *
find_option(const Jsonb *options, const char *key)
{
	JsonbValue *value;

	if (options == NULL)
		return NULL;
	value = getKeyJsonValueFromContainer(object_of(options), key, strlen(key), NULL);
	return value != NULL && value->type != jbvNull ? value : NULL;
}

static TG_NORETURN void
wrong_value(const char *key, const char *expected, JsonbValue *found)
{
	Jsonb *json = JsonbValueToJsonb(found);

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"%s\" must be %s", key, expected),
			errdetail("Found %s.", JsonbToCString(NULL, &json->root, VARSIZE(json))));
}

static char *
join_words(const char *const *words)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; words[i] != NULL; i++)
		appendStringInfo(&text, "%s%s", i > 0 ? ", " : "", words[i]);
	return text.data;
}

/* -1 if it is none of them. */
static int
word_index(const char *word, const char *const *words)
{
	for (int i = 0; words[i] != NULL; i++)
		if (strcmp(word, words[i]) == 0)
			return i;
	return -1;
}

void
tg_options_check(const Jsonb *options, const char *const *keys)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;

	if (options == NULL)
		return;
	iterator = JsonbIteratorInit(object_of(options));
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		char *key;

		if (token != WJB_KEY)
			continue;
		key = pnstrdup(item.val.string.val, item.val.string.len);
		if (word_index(key, keys) < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown option \"%s\"", key),
					keys[0] != NULL ? errhint("Valid options are: %s.", join_words(keys))
									: errhint("No options are valid here."));
	}
}

/* NaN, which is in no range, for anything but a number. */
static double
number_of(const JsonbValue *value)
{
	if (value->type != jbvNumeric)
		return NAN;
	return DatumGetFloat8(
		DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(value->val.numeric)));
}

static int64
integer_of(const char *key, JsonbValue *value, int64 min, int64 max)
{
	if (value->type == jbvNumeric)
	{
		Datum number = DirectFunctionCall1(numeric_trim_scale, NumericGetDatum(value->val.numeric));
		char *digits = DatumGetCString(DirectFunctionCall1(numeric_out, number));
		char *end;
		int64 result;

		errno = 0;
		result = strtoll(digits, &end, 10);
		if (errno == 0 && *end == '\0' && result >= min && result <= max)
			return result;
	}
	wrong_value(key, psprintf("an integer from %lld to %lld", (long long) min, (long long) max),
				value);
}

static char *
string_of(const char *key, JsonbValue *value, const char *expected)
{
	switch (value->type)
	{
		case jbvString:
			return pnstrdup(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			return DatumGetCString(
				DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
		case jbvBool:
			return pstrdup(value->val.boolean ? "true" : "false");
		default:
			wrong_value(key, expected, value);
	}
}

bool
tg_option_given(const Jsonb *options, const char *key)
{
	return find_option(options, key) != NULL;
}

bool
tg_option_bool(const Jsonb *options, const char *key, bool fallback)
{
	JsonbValue *value = find_option(options, key);

	if (value == NULL)
		return fallback;
	if (value->type != jbvBool)
		wrong_value(key, "true or false", value);
	return value->val.boolean;
}

int64
tg_option_int(const Jsonb *options, const char *key, int64 fallback, int64 min, int64 max)
{
	JsonbValue *value = find_option(options, key);

	return value != NULL ? integer_of(key, value, min, max) : fallback;
}

double
tg_option_double(const Jsonb *options, const char *key, double fallback, double min, double max)
{
	JsonbValue *value = find_option(options, key);
	double number;

	if (value == NULL)
		return fallback;
	number = number_of(value);
	if (!isfinite(number) || number < min || number > max)
		wrong_value(key, psprintf("a number from %g to %g", min, max), value);
	return number;
}

const char *
tg_option_string(const Jsonb *options, const char *key, const char *fallback)
{
	JsonbValue *value = find_option(options, key);

	return value != NULL ? string_of(key, value, "a string") : fallback;
}

int
tg_option_choice(const Jsonb *options, const char *key, const char *const *choices)
{
	int choice = word_index(tg_option_string(options, key, choices[0]), choices);

	if (choice < 0)
		wrong_value(key, psprintf("one of %s", join_words(choices)), find_option(options, key));
	return choice;
}

/* A list of JsonbValue *. */
static List *
elements_of(const Jsonb *options, const char *key)
{
	JsonbValue *value = find_option(options, key);
	List *elements = NIL;

	if (value == NULL)
		return NIL;
	if (value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data))
		return list_make1(value);
	for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
		elements = lappend(elements, getIthJsonbValueFromContainer(value->val.binary.data, i));
	return elements;
}

List *
tg_option_strings(const Jsonb *options, const char *key)
{
	List *elements = elements_of(options, key);
	ListCell *cell;

	foreach(cell, elements)
		lfirst(cell) = string_of(key, lfirst(cell), "a list of strings");
	return elements;
}

List *
tg_option_ints(const Jsonb *options, const char *key, int min, int max)
{
	List *elements = elements_of(options, key);
	List *integers = NIL;
	ListCell *cell;

	foreach(cell, elements)
		integers = lappend_int(integers, (int) integer_of(key, lfirst(cell), min, max));
	return integers;
}
