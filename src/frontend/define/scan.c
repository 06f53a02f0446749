/*
 * scan.c
 *	  The tokens of a definition: symbols, names and literals, and the space between them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/define/scan.h"
#include "tensor/convert.h"
#include "tensor/text.h"

static bool
continues_name(char c)
{
	return starts_name(c) || is_digit(c);
}

/* Dots join the parts of a name, as in h.weight; but .T and .mT are operators. */
static size_t
word_length(const char *word)
{
	const char *at = word;

	while (continues_name(*at))
	{
		const char *suffix;

		at++;
		if (*at != '.' || !continues_name(at[1]))
			continue;
		suffix = at + 1 + (at[1] == 'm');
		if (*suffix != 'T' || continues_name(suffix[1]))
			at++;
	}
	return at - word;
}

void
tg_scan_expected(const Parser *parser, const char *what)
{
	const char *at = parser->at;

	*parser->error_at = at;
	if (at_line_end(parser))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("syntax error: expected %s, found the end of the line", what));
	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("syntax error: expected %s, found \"%.*s\"", what, (int) Max(word_length(at), 1),
				   at));
}

void
tg_scan_advance(Parser *parser, size_t length)
{
	CHECK_FOR_INTERRUPTS();
	parser->at += length;
	for (;;)
	{
		parser->at += strspn(parser->at, parser->open_brackets > 0 ? " \t\f\r\n" : " \t\f");
		if (*parser->at != '#')
			break;
		parser->at += strcspn(parser->at, "\r\n");
	}
}

bool
tg_scan_at(const Parser *parser, const char *token)
{
	size_t length = strlen(token);

	return strncmp(parser->at, token, length) == 0 &&
		   !(starts_name(token[length - 1]) && continues_name(parser->at[length]));
}

bool
tg_scan_take(Parser *parser, const char *token)
{
	if (!tg_scan_at(parser, token))
		return false;
	if (*token == '(' || *token == '[')
		parser->open_brackets++;
	if (*token == ')' || *token == ']')
		parser->open_brackets--;
	tg_scan_advance(parser, strlen(token));
	return true;
}

/* Backquotes allow the names that imported graphs have. */
TgExpr *
tg_scan_name(Parser *parser)
{
	const char *at = parser->at;
	bool quoted = *at == '`';
	size_t length = quoted ? strcspn(at + 1, "`\r\n") : word_length(at);
	TgString name = tg_string_from_server(at + quoted, (int) length);

	if (!at_name(parser) || length == 0)
		tg_scan_expected(parser, "a name");
	parser->at += quoted + length;
	if (quoted && *parser->at != '`')
		tg_scan_expected(parser, "\"`\"");
	tg_scan_advance(parser, quoted);
	return make_expression(TG_EXPR_NAME, at, pnstrdup(name.bytes, name.length));
}

static void
scan_string(Parser *parser, StringInfo text)
{
	const char *start = parser->at;

	for (parser->at++; *parser->at != *start; parser->at++)
	{
		parser->at += *parser->at == '\\';
		if (at_line_end(parser))
			tg_scan_expected(parser, "a closing quote");
	}
	parser->at++;
	appendBinaryStringInfo(text, start, (int) (parser->at - start));
}

/* Copies one element, or a list without its comments. The tensor's parser will judge it. */
static void
scan_elements(Parser *parser, StringInfo text)
{
	const char *start = parser->at;
	int depth = 0;

	if (strchr("[{\"'", *start) == NULL || *start == '\0')
	{
		parser->at += *start == '-' || *start == '+';
		while (continues_name(*parser->at) || *parser->at == '.' ||
			   ((*parser->at == '-' || *parser->at == '+') && parser->at - start >= 2 &&
				pg_ascii_tolower(parser->at[-1]) == 'e' && !starts_name(parser->at[-2])))
			parser->at++;
		appendBinaryStringInfo(text, start, (int) (parser->at - start));
		return;
	}
	do
	{
		char c = *parser->at;

		CHECK_FOR_INTERRUPTS();
		if (c == '\0')
		{
			*parser->error_at = start;
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("syntax error: this bracket is never closed"));
		}
		depth += (c == '[' || c == '{') - (c == ']' || c == '}');
		if (c == '"' || c == '\'')
			scan_string(parser, text);
		else if (c == '#')
			parser->at += strcspn(parser->at, "\r\n");
		else
			appendStringInfoCharMacro(text, *parser->at++);
	} while (depth > 0);
}

/* The length of what starts a literal such as int64:[1] or float32(0,3):[], or 0. */
static size_t
prefix_length(const char *start)
{
	const char *at = start + word_length(start);

	if (tg_dtype_from_name(start, at - start) == TG_UNTYPED)
		return 0;
	if (*at == '(')
	{
		at += 1 + strspn(at + 1, "0123456789, ");
		if (*at++ != ')')
			return 0;
	}
	return *at == ':' ? at + 1 + strspn(at + 1, " ") - start : 0;
}

bool
tg_scan_at_literal(const Parser *parser)
{
	static const char *const words[] = {"true", "True", "false",	"False",
										"NaN",	"nan",	"Infinity", "inf"};
	const char *at = parser->at;

	for (int i = 0; i < (int) lengthof(words); i++)
		if (tg_scan_at(parser, words[i]))
			return true;
	return is_digit(at[*at == '.']) || (*at != '\0' && strchr("[{\"'", *at) != NULL) ||
		   prefix_length(at) > 0;
}

TgExpr *
tg_scan_literal(Parser *parser)
{
	TgExpr *literal = make_expression(TG_EXPR_LITERAL, parser->at, NULL);
	size_t prefix = prefix_length(parser->at);
	StringInfoData text;
	char first;

	initStringInfo(&text);
	appendBinaryStringInfo(&text, parser->at, (int) prefix);
	parser->at += prefix;
	scan_elements(parser, &text);
	tg_scan_advance(parser, 0);

	first = text.data[strspn(text.data, "[{ \t\r\n")];
	literal->is_weak = prefix == 0 && strchr("\"'tTfF", first) == NULL;
	literal->text = pstrdup(text.data);
	pfree(text.data);
	return literal;
}
