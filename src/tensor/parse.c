/*
 * parse.c
 *	  Reading a tensor's text form.
 *
 *		tensor = [ dtype [ "(" lengths ")" ] ":" ] part
 *		part   = element | "[" parts "]" | "{" parts "}"
 *
 * Parts are separated by commas or by space alone, so JSON, PostgreSQL's arrays and NumPy's
 * printing all read. The result is allocated in the current context, and not held to
 * tgraph.work_mem: a dump must restore whatever that is set to.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "compat.h"
#include "tensor/convert.h"
#include "tensor/number.h"
#include "tensor/text.h"

#define SPACE " \t\n\r\f\v"
#define QUOTED_CHARACTERS 40

typedef struct Parser
{
	const char *text;
	const char *at;
	TgTensor tensor; /* an unknown rank or length is set by the first part that shows it */
	int64 count;
	int64 capacity;
	bool watch_rounding;
	bool rounded;
} Parser;

/* The text from start on, cut short, for a message. */
static char *
excerpt(const char *start, size_t length)
{
	int shown = pg_mbcharcliplen(start, (int) length, QUOTED_CHARACTERS);

	return psprintf("%.*s%s", shown, start, (size_t) shown < length ? "..." : "");
}

static TG_NORETURN void
refuse(const Parser *parser, int sqlstate, const char *message, const char *hint)
{
	ereport(ERROR, errcode(sqlstate), errmsg("invalid input for type tensor: %s", message),
			errdetail("This is at character %d of \"%s\".",
					  pg_mbstrlen_with_len(parser->text, (int) (parser->at - parser->text)) + 1,
					  excerpt(parser->text, strlen(parser->text))),
			hint ? errhint("%s", hint) : 0);
}

static inline bool
is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool
ends_word(char c)
{
	return c == ',' || c == ']' || c == '}' || c == '[' || c == '{' || c == '\0' || is_space(c);
}

static inline size_t
word_length(const char *word)
{
	size_t length = 0;

	while (!ends_word(word[length]))
		length++;
	return length;
}

static bool
word_is(const char *word, size_t length, const char *name)
{
	return length == strlen(name) && pg_strncasecmp(word, name, length) == 0;
}

static inline void
skip_space(Parser *parser)
{
	while (is_space(*parser->at))
		parser->at++;
}

static TG_NORETURN void
expected(const Parser *parser, const char *what)
{
	const char *at = parser->at;

	if (strncmp(at, "...", 3) == 0)
		refuse(
			parser, ERRCODE_INVALID_TEXT_REPRESENTATION,
			"\"...\" stands for elements that were left out",
			"NumPy shortens long arrays when it prints them. Use tolist(), or numpy.save and tgraph.from_npy.");
	refuse(parser, ERRCODE_INVALID_TEXT_REPRESENTATION,
		   *at == '\0'
			   ? psprintf("expected %s, found the end", what)
			   : psprintf("expected %s, found \"%s\"", what, excerpt(at, Max(word_length(at), 1))),
		   NULL);
}

static TG_NORETURN void
out_of_range(const Parser *parser, size_t length)
{
	TgDtype dtype = parser->tensor.type.dtype;

	refuse(parser, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		   psprintf("%s is out of range for %s", excerpt(parser->at, length), tg_dtype_name(dtype)),
		   dtype == TG_FLOAT32 ? "Name a wider element type, as in float64:[1e300]." : NULL);
}

static double
read_float(Parser *parser, size_t length)
{
	TgDtype dtype = parser->tensor.type.dtype;
	const char *word = parser->at;
	double value;
	char *end;

	if (word_is(word, length, "null"))
		return NAN;
	if (length > 2 && word[0] == '"' && word[length - 1] == '"')
	{
		word++;
		length -= 2;
	}
	errno = 0;
	value = dtype == TG_FLOAT32 ? tg_strtof(word, &end) : tg_strtod(word, &end);
	if (length == 0 || end != word + length)
		expected(parser, "a number");
	if (errno == ERANGE && isinf(value))
		out_of_range(parser, length);
	return value;
}

/* Whether the word means another number than the float32 that it became prints as. */
static bool
lost_digits(const char *word, size_t length, float value)
{
	char shortest[FLOAT_SHORTEST_DECIMAL_LEN];
	char *end;

	if (!isfinite(value) || (length <= FLT_DIG && isnormal(value)))
		return false;
	if ((size_t) float_to_shortest_decimal_buf(value, shortest) == length &&
		memcmp(shortest, word, length) == 0)
		return false;
	return tg_strtod(word, &end) != tg_strtod(shortest, &end);
}

static void
read_integer(Parser *parser, size_t length)
{
	TgDecimal decimal;

	if (tg_number_scan(parser->at, &decimal) != parser->at + length)
	{
		if (length > 1 && strspn(parser->at + 1, "0123456789") == length - 1)
			out_of_range(parser, length);
		expected(parser, "an integer");
	}
	for (; decimal.exponent < 0 && decimal.mantissa != 0; decimal.exponent++)
	{
		if (decimal.mantissa % 10 != 0)
			expected(parser, "an integer");
		decimal.mantissa /= 10;
	}
	for (; decimal.exponent > 0 && decimal.mantissa != 0; decimal.exponent--)
		if (__builtin_mul_overflow(decimal.mantissa, 10, &decimal.mantissa))
			out_of_range(parser, length);
	if (!tg_tensor_set_integer(&parser->tensor, parser->count, decimal.negative, decimal.mantissa))
		out_of_range(parser, length);
}

static bool
read_bool(const Parser *parser, size_t length)
{
	bool value;

	if (length == 0 || !parse_bool_with_len(parser->at, length, &value))
		expected(parser, "true or false");
	return value;
}

/* Double quotes are JSON's. Single quotes, or none, hold text as it stands. */
static TgString
read_string(Parser *parser)
{
	const char *start = parser->at;
	char quote = *start;
	bool escapes = false;
	size_t length;
	JsonbValue value;

	if (quote != '"' && quote != '\'')
	{
		length = word_length(start);
		if (length == 0 || word_is(start, length, "null") || word_is(start, length, "..."))
			expected(parser, "a string");
		parser->at += length;
		return tg_string_from_server(start, (int) length);
	}
	for (parser->at++; *parser->at != quote; parser->at++)
	{
		if (*parser->at == '\\')
		{
			if (quote != '"')
				refuse(parser, ERRCODE_INVALID_TEXT_REPRESENTATION,
					   "a backslash needs double quotes around its string", NULL);
			escapes = true;
			parser->at++;
		}
		if (*parser->at == '\0')
			expected(parser, "a closing quote");
	}
	length = ++parser->at - start;
	if (!escapes)
		return tg_string_from_server(start + 1, (int) length - 2);
	JsonbExtractScalar(
		&DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(start, length))))
			 ->root,
		&value);
	return tg_string_from_server(value.val.string.val, value.val.string.len);
}

static void
read_element(Parser *parser)
{
	TgTensor *tensor = &parser->tensor;
	TgDtype dtype = tensor->type.dtype;
	int64 index = parser->count;
	size_t length = 0;

	if (index == parser->capacity)
	{
		parser->capacity *= 2;
		tensor->data = repalloc_huge(tensor->data, parser->capacity * tg_dtype_size(dtype));
	}
	if (dtype != TG_STRING)
		length = word_length(parser->at);

	if (dtype == TG_FLOAT32)
	{
		float value = (float) read_float(parser, length);

		((float *) tensor->data)[index] = value;
		if (parser->watch_rounding && !parser->rounded)
			parser->rounded = lost_digits(parser->at, length, value);
	}
	else if (dtype == TG_FLOAT64)
		((double *) tensor->data)[index] = read_float(parser, length);
	else if (dtype == TG_STRING)
		((TgString *) tensor->data)[index] = read_string(parser);
	else if (dtype == TG_BOOL)
		((uint8 *) tensor->data)[index] = read_bool(parser, length);
	else
		read_integer(parser, length);
	parser->at += length;
	parser->count++;
}

static TG_NORETURN void
ragged(const Parser *parser, const char *difference)
{
	refuse(parser, ERRCODE_INVALID_TEXT_REPRESENTATION,
		   psprintf("the nesting is ragged: %s", difference),
		   "All lists at one depth must have the same length.");
}

static void
read_part(Parser *parser, int axis)
{
	TgType *type = &parser->tensor.type;
	int64 length = 0;
	char closer;

	if (*parser->at != '[' && *parser->at != '{')
	{
		if (type->rank == TG_UNKNOWN_RANK)
			type->rank = axis;
		if (axis != type->rank && (ends_word(*parser->at) || *parser->at == '.'))
			expected(parser, "a list");
		if (axis != type->rank)
			ragged(parser, "expected a list, found an element");
		read_element(parser);
		return;
	}
	if (axis == type->rank)
		ragged(parser, "expected an element, found a list");
	tg_rank_check(axis + 1);

	closer = *parser->at++ == '[' ? ']' : '}';
	for (skip_space(parser); *parser->at != closer; skip_space(parser))
	{
		CHECK_FOR_INTERRUPTS();
		if (length > 0 && *parser->at == ',')
		{
			parser->at++;
			skip_space(parser);
		}
		else if (*parser->at == '\0' || (length > 0 && !is_space(parser->at[-1])))
			expected(parser, closer == ']' ? "\",\" or \"]\"" : "\",\" or \"}\"");
		read_part(parser, axis + 1);
		length++;
	}
	if (type->rank == TG_UNKNOWN_RANK)
		type->rank = axis + 1;
	if (type->dims[axis] == TG_UNKNOWN_DIM)
		type->dims[axis] = length;
	if (type->dims[axis] != length)
		ragged(parser, psprintf("expected a list of length %lld, found one of length %lld",
								(long long) type->dims[axis], (long long) length));
	parser->at++;
}

static void
read_lengths(Parser *parser, TgType *type)
{
	type->rank = 0;
	parser->at++;
	for (skip_space(parser); *parser->at != ')'; skip_space(parser))
	{
		char *end;

		if (!isdigit((unsigned char) *parser->at))
			expected(parser, "a length");
		tg_rank_check(type->rank + 1);
		type->dims[type->rank++] = strtoll(parser->at, &end, 10);
		parser->at = end;
		skip_space(parser);
		parser->at += *parser->at == ',';
	}
	parser->at++;
	skip_space(parser);
	tg_type_check(type);
}

/* What the text says of its type ahead of the elements; parts of it may stay unknown. */
static TgType
read_prefix(Parser *parser)
{
	TgType type = {.dtype = TG_UNTYPED, .rank = TG_UNKNOWN_RANK};
	size_t length = 0;
	const char *after;

	while (isalnum((unsigned char) parser->at[length]))
		length++;
	after = parser->at + length + strspn(parser->at + length, SPACE);
	if (length == 0 || (*after != ':' && *after != '('))
		return type;

	type.dtype = tg_dtype_from_name(parser->at, length);
	if (type.dtype == TG_UNTYPED)
		refuse(parser, ERRCODE_INVALID_TEXT_REPRESENTATION,
			   psprintf("unknown element type \"%s\"", excerpt(parser->at, length)),
			   TG_DTYPES_HINT);
	parser->at = after;
	if (*parser->at == '(')
		read_lengths(parser, &type);
	if (*parser->at != ':')
		expected(parser, "\":\"");
	parser->at++;
	skip_space(parser);
	return type;
}

/* Goes by the first element that tells: JSON has to write NaN and the infinities as strings. */
static TgDtype
guess_dtype(const char *at)
{
	for (;;)
	{
		size_t length;

		CHECK_FOR_INTERRUPTS();
		at += strspn(at, "[]{}," SPACE);
		length = word_length(at);
		if (word_is(at, length, "true") || word_is(at, length, "false") ||
			word_is(at, length, "t") || word_is(at, length, "f"))
			return TG_BOOL;
		if (!word_is(at, length, "\"NaN\"") && !word_is(at, length, "\"Infinity\"") &&
			!word_is(at, length, "\"-Infinity\"") && !word_is(at, length, "null"))
			return *at == '"' || *at == '\'' ? TG_STRING : TG_FLOAT32;
		at += length;
	}
}

TgTensor *
tg_tensor_parse_literal(const char *text, TgDtype dtype, bool *rounded)
{
	Parser parser = {.text = text, .at = text, .capacity = 64};
	TgType *type = &parser.tensor.type;
	TgTensor *result = palloc(sizeof(TgTensor));
	TgType declared;

	skip_space(&parser);
	declared = read_prefix(&parser);
	type->dtype = declared.dtype != TG_UNTYPED ? declared.dtype : dtype;
	if (type->dtype == TG_UNTYPED)
	{
		type->dtype = guess_dtype(parser.at);
		parser.watch_rounding = rounded != NULL;
	}
	type->rank = TG_UNKNOWN_RANK;
	for (int axis = 0; axis < TG_MAX_RANK; axis++)
		type->dims[axis] = TG_UNKNOWN_DIM;
	parser.tensor.data = palloc(parser.capacity * tg_dtype_size(type->dtype));

	read_part(&parser, 0);
	skip_space(&parser);
	if (*parser.at != '\0')
		expected(&parser, "the end");
	for (int axis = type->rank; axis < TG_MAX_RANK; axis++)
		type->dims[axis] = 0;

	if (declared.rank != TG_UNKNOWN_RANK)
	{
		if (!tg_shape_equal(type, &declared) &&
			(type->rank != 1 || parser.count != tg_type_count(&declared)))
			refuse(&parser, ERRCODE_INVALID_TEXT_REPRESENTATION,
				   psprintf("expected the shape %s, found %s", tg_shape_text(&declared),
							tg_shape_text(type)),
				   NULL);
		*type = declared;
	}
	if (rounded)
		*rounded = parser.rounded;
	*result = parser.tensor;
	return result;
}

TgTensor *
tg_tensor_parse(const char *text, TgDtype dtype)
{
	return tg_tensor_parse_literal(text, dtype, NULL);
}
