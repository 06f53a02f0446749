/*
 * json.c
 *	  JSON and UBJSON files as one read-only document.
 *
 * JSON's tokens come from PostgreSQL's lexer. Its parser would stop at NaN, and would turn escapes
 * into the database's encoding.
 */
#include "postgres.h"

#include <limits.h>

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "compat.h"
#include "frontend/json.h"
#include "tensor/number.h"

#define MAX_DEPTH 200

typedef struct Parser
{
	const char *start;
	const char *end;
	const char *next;	 /* of UBJSON */
	JsonLexContext *lex; /* of JSON */
	int depth;

	/* The items of the containers that are open. */
	TgJson *stack;
	size_t nstacked;
	size_t capacity;
	size_t nvalues; /* in the whole document */
} Parser;

static const char *const kind_names[] = {
	[TG_JSON_NULL] = "null",	   [TG_JSON_BOOL] = "a boolean", [TG_JSON_NUMBER] = "a number",
	[TG_JSON_STRING] = "a string", [TG_JSON_ARRAY] = "an array", [TG_JSON_OBJECT] = "an object"};

static TG_NORETURN void
damaged(const Parser *parser, const char *expected)
{
	bool ended = parser->lex ? parser->lex->token_terminator >= parser->end &&
								   parser->lex->token_type == JSON_TOKEN_END
							 : parser->next >= parser->end;
	const char *place = ended		  ? "the end of the file"
						: parser->lex ? psprintf("line %d, byte %d", parser->lex->line_number,
												 (int) (parser->lex->token_start - parser->start))
									  : psprintf("byte %d", (int) (parser->next - parser->start));

	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("%s is %s", parser->lex ? "JSON" : "UBJSON", ended ? "cut short" : "damaged"),
			errdetail("Expected %s at %s.", expected, place));
}

static void
check_memory(const Parser *parser)
{
	CHECK_FOR_INTERRUPTS();
	tg_memory_check((double) sizeof(TgJson) * (parser->nvalues + parser->capacity));
}

static inline void
push(Parser *parser, TgJson value)
{
	if (++parser->nvalues % 4096 == 0)
		check_memory(parser);
	if (parser->nstacked == parser->capacity)
	{
		parser->capacity *= 2;
		parser->stack = repalloc_huge(parser->stack, sizeof(TgJson) * parser->capacity);
	}
	parser->stack[parser->nstacked++] = value;
}

static size_t
open_container(Parser *parser)
{
	if (++parser->depth > MAX_DEPTH)
		damaged(parser, "less nesting");
	return parser->nstacked;
}

/* Moves the items from first on into a container, which takes their place. */
static void
close_container(Parser *parser, TgJsonKind kind, size_t first)
{
	size_t count = parser->nstacked - first;
	TgJson *items = palloc_extended(sizeof(TgJson) * count, MCXT_ALLOC_HUGE);

	memcpy(items, parser->stack + first, sizeof(TgJson) * count);
	parser->nstacked = first;
	parser->depth--;
	push(parser, (TgJson){.kind = kind,
						  .count = (int) (kind == TG_JSON_OBJECT ? count / 2 : count),
						  .items = items});
}

static Parser
start_parser(const char *bytes, size_t size)
{
	Parser parser = {.start = bytes, .end = bytes + size, .next = bytes, .capacity = 64};

	if (size >= MaxAllocSize)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("JSON is larger than 1 GB"));
	parser.stack = palloc(sizeof(TgJson) * parser.capacity);
	return parser;
}

static const TgJson *
finish_parser(Parser *parser)
{
	return repalloc(parser->stack, sizeof(TgJson));
}

/* JSON */

static pg_wchar
read_hex(const char *digits)
{
	char copy[5] = {0};

	return (pg_wchar) strtoul(memcpy(copy, digits, 4), NULL, 16);
}

/* The lexer has checked each escape's form. No escape is shorter than what it stands for. */
static TgJson
unescape(const char *from, const char *end)
{
	static const char letters[] = "bfnrt";
	char *bytes = palloc(end - from);
	char *to = bytes;

	while (from < end)
	{
		const char *letter;
		pg_wchar code;

		if (*from != '\\')
		{
			*to++ = *from++;
			continue;
		}
		if (from[1] != 'u')
		{
			letter = strchr(letters, from[1]);
			*to++ = letter ? "\b\f\n\r\t"[letter - letters] : from[1];
			from += 2;
			continue;
		}
		code = read_hex(from + 2);
		from += 6;
		if (is_utf16_surrogate_first(code) && end - from >= 6 && memcmp(from, "\\u", 2) == 0 &&
			is_utf16_surrogate_second(read_hex(from + 2)))
		{
			code = surrogate_pair_to_codepoint(code, read_hex(from + 2));
			from += 6;
		}
		else if (is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
			code = 0xFFFD;
		to += pg_utf_mblen(unicode_to_utf8(code, (unsigned char *) to));
	}
	return (TgJson){.kind = TG_JSON_STRING, .count = (int) (to - bytes), .bytes = bytes};
}

static void
next_token(Parser *parser)
{
	JsonLexContext *lex = parser->lex;
	TgString token;

	if (json_lex(lex) == JSON_SUCCESS)
		return;
	token = (TgString){lex->token_start, lex->token_terminator - lex->token_start};
	if (lex->token_terminator >= parser->end)
		lex->token_type = JSON_TOKEN_END;
	else if (tg_string_equal(token, tg_string("NaN")) ||
			 tg_string_equal(token, tg_string("Infinity")) ||
			 tg_string_equal(token, tg_string("-Infinity")))
	{
		lex->token_type = JSON_TOKEN_NUMBER;
		return;
	}
	else
		lex->token_type = JSON_TOKEN_INVALID;
	damaged(parser, "a valid token");
}

static bool
accept_token(Parser *parser, JsonTokenType type)
{
	if (parser->lex->token_type != type)
		return false;
	next_token(parser);
	return true;
}

static void parse_value(Parser *parser);

static void
parse_container(Parser *parser, TgJsonKind kind, JsonTokenType closing)
{
	size_t first = open_container(parser);

	next_token(parser);
	while (!accept_token(parser, closing))
	{
		if (parser->nstacked > first && !accept_token(parser, JSON_TOKEN_COMMA))
			damaged(parser, kind == TG_JSON_OBJECT ? "\",\" or \"}\"" : "\",\" or \"]\"");
		if (kind == TG_JSON_OBJECT)
		{
			if (parser->lex->token_type != JSON_TOKEN_STRING)
				damaged(parser, "a key");
			parse_value(parser);
			if (!accept_token(parser, JSON_TOKEN_COLON))
				damaged(parser, "\":\"");
		}
		parse_value(parser);
	}
	close_container(parser, kind, first);
}

static void
parse_value(Parser *parser)
{
	const char *start = parser->lex->token_start;
	const char *end = parser->lex->token_terminator;
	JsonTokenType type = parser->lex->token_type;

	switch (type)
	{
		case JSON_TOKEN_OBJECT_START:
			parse_container(parser, TG_JSON_OBJECT, JSON_TOKEN_OBJECT_END);
			return;
		case JSON_TOKEN_ARRAY_START:
			parse_container(parser, TG_JSON_ARRAY, JSON_TOKEN_ARRAY_END);
			return;
		case JSON_TOKEN_STRING:
			if (memchr(start, '\\', end - start) != NULL)
				push(parser, unescape(start + 1, end - 1));
			else
				push(parser, (TgJson){.kind = TG_JSON_STRING,
									  .count = (int) (end - start) - 2,
									  .bytes = start + 1});
			break;
		case JSON_TOKEN_NUMBER:
			/* What follows a number stops strtod, unless the file ends there. */
			push(parser,
				 (TgJson){.kind = TG_JSON_NUMBER,
						  .bytes = end < parser->end ? start : pnstrdup(start, end - start)});
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			push(parser, (TgJson){.kind = TG_JSON_BOOL, .count = type == JSON_TOKEN_TRUE});
			break;
		case JSON_TOKEN_NULL:
			push(parser, (TgJson){.kind = TG_JSON_NULL});
			break;
		default:
			damaged(parser, "a value");
	}
	next_token(parser);
}

size_t
tg_bom_length(const char *bytes, size_t size)
{
	return size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

const TgJson *
tg_json_parse(const char *bytes, size_t size)
{
	Parser parser = start_parser(bytes, size);
	size_t skipped = tg_bom_length(bytes, size);
	int valid = pg_encoding_verifymbstr(PG_UTF8, bytes, (int) size);

	if (valid < size)
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE), errmsg("JSON is not UTF-8"),
				errdetail("Byte %d is not part of a valid character.", valid));
	parser.lex = tg_json_lexer(unconstify(char *, bytes) + skipped, size - skipped, PG_UTF8);
	next_token(&parser);
	parse_value(&parser);
	if (parser.lex->token_type != JSON_TOKEN_END)
		damaged(&parser, "the end of the file");
	return finish_parser(&parser);
}

/* UBJSON */

static const char *
take(Parser *parser, int64 count)
{
	const char *bytes = parser->next;

	parser->next = count <= parser->end - bytes ? bytes + count : parser->end;
	if (parser->next - bytes != count)
		damaged(parser, "more");
	return bytes;
}

static bool
accept_marker(Parser *parser, char marker)
{
	bool found = parser->next < parser->end && *parser->next == marker;

	parser->next += found;
	return found;
}

/* 0 if the marker is not a number's. */
static inline int
number_size(char marker)
{
	static const uint8 sizes[UCHAR_MAX + 1] = {
		['i'] = 1, ['U'] = 1, ['I'] = 2, ['l'] = 4, ['d'] = 4, ['L'] = 8, ['D'] = 8};

	return sizes[(uint8) marker];
}

/* A big-endian number's bits, with the sign extended. */
static inline int64
binary_bits(char marker, const char *bytes)
{
	uint64 bits = marker == 'U' ? (uint8) bytes[0] : (uint64) (int8) bytes[0];
	uint32 word;

	/* XGBoost's arrays are nearly all of this size. */
	if (number_size(marker) == sizeof(word))
	{
		memcpy(&word, bytes, sizeof(word));
		return (int32) pg_ntoh32(word);
	}
	for (int i = 1, size = number_size(marker); i < size; i++)
		bits = bits << 8 | (uint8) bytes[i];
	return (int64) bits;
}

/* Whatever is counted takes at least a byte each. */
static int
read_count(Parser *parser)
{
	char marker = *take(parser, 1);
	int64 count;

	if (number_size(marker) == 0 || marker == 'd' || marker == 'D')
		damaged(parser, "a length");
	count = binary_bits(marker, take(parser, number_size(marker)));
	if (count < 0)
		damaged(parser, "a length that is not negative");
	if (count > parser->end - parser->next)
		take(parser, count);
	return (int) count;
}

static void
read_string(Parser *parser, int length)
{
	const char *bytes = take(parser, length);

	if (!pg_verify_mbstr(PG_UTF8, bytes, length, true))
		damaged(parser, "UTF-8 in the string that ends");
	push(parser, (TgJson){.kind = TG_JSON_STRING, .count = length, .bytes = bytes});
}

/* An array of one type, as most of a model is, needs no stack. */
static void
read_numbers(Parser *parser, char marker, int count)
{
	int64 size = number_size(marker);
	const char *bytes = take(parser, count * size);
	TgJson *items;

	parser->nvalues += count;
	check_memory(parser);
	items = palloc_extended(sizeof(TgJson) * count, MCXT_ALLOC_HUGE);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		items[i] = (TgJson){.kind = TG_JSON_NUMBER, .marker = marker, .bytes = bytes + i * size};
	}
	parser->depth--;
	push(parser, (TgJson){.kind = TG_JSON_ARRAY, .count = count, .items = items});
}

static void read_value(Parser *parser, char marker);

static void
read_container(Parser *parser, TgJsonKind kind, char closing)
{
	size_t first = open_container(parser);
	char type = accept_marker(parser, '$') ? *take(parser, 1) : 0;
	int count = accept_marker(parser, '#') ? read_count(parser) : -1;

	if (type != 0 && count < 0)
		damaged(parser, "a count");
	if (kind == TG_JSON_ARRAY && number_size(type) > 0)
	{
		read_numbers(parser, type, count);
		return;
	}
	for (int i = 0; count >= 0 ? i < count : !accept_marker(parser, closing); i++)
	{
		if (kind == TG_JSON_OBJECT)
			read_string(parser, read_count(parser));
		read_value(parser, type != 0 ? type : *take(parser, 1));
	}
	close_container(parser, kind, first);
}

static void
read_value(Parser *parser, char marker)
{
	if (number_size(marker) > 0)
		push(parser, (TgJson){.kind = TG_JSON_NUMBER,
							  .marker = marker,
							  .bytes = take(parser, number_size(marker))});
	else if (marker == '{')
		read_container(parser, TG_JSON_OBJECT, '}');
	else if (marker == '[')
		read_container(parser, TG_JSON_ARRAY, ']');
	else if (marker == 'S' || marker == 'C')
		read_string(parser, marker == 'S' ? read_count(parser) : 1);
	else if (marker == 'T' || marker == 'F')
		push(parser, (TgJson){.kind = TG_JSON_BOOL, .count = marker == 'T'});
	else if (marker == 'Z')
		push(parser, (TgJson){.kind = TG_JSON_NULL});
	else
		damaged(parser, "a value");
}

const TgJson *
tg_ubjson_parse(const char *bytes, size_t size)
{
	Parser parser = start_parser(bytes, size);

	read_value(&parser, *take(&parser, 1));
	if (parser.next < parser.end)
		damaged(&parser, "the end of the file");
	return finish_parser(&parser);
}

/* Reading a document */

const TgJson *
tg_json_find(const TgJson *object, const char *key)
{
	TgString wanted = tg_string(key);

	for (int i = 0; object != NULL && object->kind == TG_JSON_OBJECT && i < object->count; i++)
	{
		const TgJson *member = &object->items[2 * (size_t) i];

		if (tg_string_equal((TgString){member->bytes, member->count}, wanted))
			return member[1].kind == TG_JSON_NULL ? NULL : &member[1];
	}
	return NULL;
}

static TG_NORETURN void
wrong_kind(const TgJson *value, const char *what, TgJsonKind kind)
{
	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the file has no \"%s\"", what));
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the file has %s in \"%s\", where %s belongs", kind_names[value->kind], what,
				   kind_names[kind]));
}

const TgJson *
tg_json_expect(const TgJson *value, const char *what, TgJsonKind kind)
{
	if (value == NULL || value->kind != kind)
		wrong_kind(value, what, kind);
	return value;
}

const TgJson *
tg_json_get(const TgJson *object, const char *key, TgJsonKind kind)
{
	return tg_json_expect(tg_json_find(object, key), key, kind);
}

TgString
tg_json_string(const TgJson *value, const char *what)
{
	tg_json_expect(value, what, TG_JSON_STRING);
	return (TgString){value->bytes, value->count};
}

char *
tg_json_cstring(const TgJson *value, const char *what)
{
	TgString string = tg_json_string(value, what);

	return pnstrdup(string.bytes, string.length);
}

static inline double
read_double(const TgJson *value, const char *what)
{
	union
	{
		int64 wide_bits;
		int32 narrow_bits;
		double wide;
		float narrow;
	} number;

	if (value != NULL && value->kind == TG_JSON_BOOL)
		return value->count;
	if (value == NULL || value->kind != TG_JSON_NUMBER)
		wrong_kind(value, what, TG_JSON_NUMBER);
	if (value->marker == 0)
		return tg_strtod(value->bytes, &(char *){NULL});
	number.wide_bits = binary_bits(value->marker, value->bytes);
	if (value->marker != 'd')
		return value->marker == 'D' ? number.wide : (double) number.wide_bits;
	number.narrow_bits = (int32) number.wide_bits;
	return number.narrow;
}

double
tg_json_double(const TgJson *value, const char *what)
{
	return read_double(value, what);
}

float
tg_json_float(const TgJson *value, const char *what)
{
	if (value != NULL && value->kind == TG_JSON_NUMBER && value->marker == 0)
		return tg_strtof(value->bytes, &(char *){NULL});
	return (float) read_double(value, what);
}

int64
tg_json_int(const TgJson *value, const char *what, int64 min, int64 max)
{
	double number = read_double(value, what);

	if (!FLOAT8_FITS_IN_INT64(number) || number != (int64) number || (int64) number < min ||
		(int64) number > max)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the file has %g in \"%s\", where an integer from " INT64_FORMAT
					   " to " INT64_FORMAT " belongs",
					   number, what, min, max));
	return (int64) number;
}
