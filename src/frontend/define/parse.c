/*
 * parse.c
 *	  Reading a definition into statements, by recursive descent straight from its characters.
 *
 * A statement ends with its line, unless a bracket is open. Everything is allocated in the current
 * context.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/define/syntax.h"
#include "tensor/convert.h"
#include "tensor/text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct Parser
{
	const char *at; /* at the start of the next token */
	const char **error_at;
	int open_brackets;
} Parser;

/* Python's, the loosest first. */
typedef enum Precedence
{
	PRECEDENCE_OR = 1,
	PRECEDENCE_AND,
	PRECEDENCE_NOT,
	PRECEDENCE_COMPARISON,
	PRECEDENCE_BIT_OR,
	PRECEDENCE_BIT_XOR,
	PRECEDENCE_BIT_AND,
	PRECEDENCE_SUM,
	PRECEDENCE_PRODUCT,
	PRECEDENCE_SIGN,
	PRECEDENCE_POWER
} Precedence;

typedef struct Infix
{
	const char *token;
	Precedence precedence;
} Infix;

/* A token comes before those that it starts with. */
static const Infix infixes[] = {
	{"or", PRECEDENCE_OR},		   {"and", PRECEDENCE_AND},		  {"==", PRECEDENCE_COMPARISON},
	{"!=", PRECEDENCE_COMPARISON}, {"<=", PRECEDENCE_COMPARISON}, {">=", PRECEDENCE_COMPARISON},
	{"<", PRECEDENCE_COMPARISON},  {">", PRECEDENCE_COMPARISON},  {"|", PRECEDENCE_BIT_OR},
	{"^", PRECEDENCE_BIT_XOR},	   {"&", PRECEDENCE_BIT_AND},	  {"+", PRECEDENCE_SUM},
	{"-", PRECEDENCE_SUM},		   {"**", PRECEDENCE_POWER},	  {"*", PRECEDENCE_PRODUCT},
	{"//", PRECEDENCE_PRODUCT},	   {"/", PRECEDENCE_PRODUCT},	  {"%", PRECEDENCE_PRODUCT},
	{"@", PRECEDENCE_PRODUCT},
};

static TgExpr *parse_expression(Parser *parser, Precedence least);

static bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool
starts_name(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c);
}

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

static bool
at_line_end(const Parser *parser)
{
	return *parser->at == '\0' || *parser->at == '\n' || *parser->at == '\r';
}

static TG_NORETURN void
expected(const Parser *parser, const char *what)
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

/* Steps over a token, and the space and comments after it. */
static void
advance(Parser *parser, size_t length)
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

static bool
looking_at(const Parser *parser, const char *token)
{
	size_t length = strlen(token);

	return strncmp(parser->at, token, length) == 0 &&
		   !(starts_name(token[length - 1]) && continues_name(parser->at[length]));
}

static bool
take(Parser *parser, const char *token)
{
	if (!looking_at(parser, token))
		return false;
	if (*token == '(' || *token == '[')
		parser->open_brackets++;
	if (*token == ')' || *token == ']')
		parser->open_brackets--;
	advance(parser, strlen(token));
	return true;
}

/* After an item of a list: true if another follows. */
static bool
take_separator(Parser *parser, const char *closer)
{
	if (take(parser, ","))
		return !take(parser, closer);
	if (!take(parser, closer))
		expected(parser, psprintf("\",\" or \"%s\"", closer));
	return false;
}

static TgExpr *
make_expression(TgExprKind kind, const char *at, const char *text)
{
	TgExpr *expression = palloc(sizeof(TgExpr));

	*expression = (TgExpr){.kind = kind, .at = at, .text = text};
	return expression;
}

static bool
at_name(const Parser *parser)
{
	return starts_name(*parser->at) || *parser->at == '`';
}

/* Backquotes allow the names that imported graphs have. */
static TgExpr *
parse_name(Parser *parser)
{
	const char *at = parser->at;
	bool quoted = *at == '`';
	size_t length = quoted ? strcspn(at + 1, "`\r\n") : word_length(at);
	TgString name = tg_string_from_server(at + quoted, (int) length);

	if (!at_name(parser) || length == 0)
		expected(parser, "a name");
	parser->at += quoted + length;
	if (quoted && *parser->at != '`')
		expected(parser, "\"`\"");
	advance(parser, quoted);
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
			expected(parser, "a closing quote");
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

static bool
at_literal(const Parser *parser)
{
	static const char *const words[] = {"true", "True", "false",	"False",
										"NaN",	"nan",	"Infinity", "inf"};
	const char *at = parser->at;

	for (int i = 0; i < (int) lengthof(words); i++)
		if (looking_at(parser, words[i]))
			return true;
	return is_digit(at[*at == '.']) || (*at != '\0' && strchr("[{\"'", *at) != NULL) ||
		   prefix_length(at) > 0;
}

static TgExpr *
parse_literal(Parser *parser)
{
	TgExpr *literal = make_expression(TG_EXPR_LITERAL, parser->at, NULL);
	size_t prefix = prefix_length(parser->at);
	StringInfoData text;
	char first;

	initStringInfo(&text);
	appendBinaryStringInfo(&text, parser->at, (int) prefix);
	parser->at += prefix;
	scan_elements(parser, &text);
	advance(parser, 0);

	first = text.data[strspn(text.data, "[{ \t\r\n")];
	literal->is_weak = prefix == 0 && strchr("\"'tTfF", first) == NULL;
	literal->text = pstrdup(text.data);
	pfree(text.data);
	return literal;
}

static TgExpr *
parse_argument(Parser *parser, bool needs_keyword)
{
	Parser before = *parser;
	TgExpr *keyword = starts_name(*parser->at) ? parse_name(parser) : NULL;
	TgExpr *argument;

	if (keyword == NULL || looking_at(parser, "==") || !take(parser, "="))
	{
		*parser = before;
		if (needs_keyword)
			expected(parser, "another argument with a name");
		return parse_expression(parser, PRECEDENCE_OR);
	}
	argument = parse_expression(parser, PRECEDENCE_OR);
	argument->keyword = keyword->text;
	argument->keyword_at = keyword->at;
	return argument;
}

static TgExpr *
parse_primary(Parser *parser)
{
	TgExpr *expression;

	if (take(parser, "("))
	{
		expression = parse_expression(parser, PRECEDENCE_OR);
		if (!take(parser, ")"))
			expected(parser, "\")\"");
		return expression;
	}
	if (at_literal(parser))
		return parse_literal(parser);
	if (!at_name(parser))
		expected(parser, "a value");
	expression = parse_name(parser);
	if (!take(parser, "("))
		return expression;

	expression->kind = TG_EXPR_CALL;
	for (bool more = !take(parser, ")"); more; more = take_separator(parser, ")"))
	{
		const TgExpr *last = expression->operands ? llast(expression->operands) : NULL;

		expression->operands =
			lappend(expression->operands, parse_argument(parser, last && last->keyword));
	}
	return expression;
}

/* right is NULL for an operator on one value. */
static TgExpr *
make_operator(const char *at, const char *token, TgExpr *left, TgExpr *right)
{
	TgExpr *expression = make_expression(TG_EXPR_OPERATOR, at, token);

	expression->operands = right ? list_make2(left, right) : list_make1(left);
	expression->is_weak =
		left->is_weak && (right == NULL || right->is_weak) && strchr("+-*/%@.", *token) != NULL;
	return expression;
}

static TgExpr *
parse_operand(Parser *parser, Precedence least)
{
	const char *at = parser->at;
	TgExpr *operand;

	if (least <= PRECEDENCE_NOT && take(parser, "not"))
		return make_operator(at, "not", parse_expression(parser, PRECEDENCE_NOT), NULL);
	if (take(parser, "~"))
		return make_operator(at, "~", parse_expression(parser, PRECEDENCE_SIGN), NULL);
	if (take(parser, "+"))
		return parse_expression(parser, PRECEDENCE_SIGN);
	if (take(parser, "-"))
	{
		operand = parse_expression(parser, PRECEDENCE_SIGN);
		if (operand->kind != TG_EXPR_LITERAL || !operand->is_weak ||
			strchr("[{-", *operand->text) != NULL)
			return make_operator(at, "-", operand, NULL);

		/* A negative number is a literal too, so that it can be an attribute. */
		operand->text = psprintf("-%s", operand->text);
		operand->at = at;
		return operand;
	}

	operand = parse_primary(parser);
	for (at = parser->at; take(parser, ".T") || take(parser, ".mT"); at = parser->at)
		operand = make_operator(at, at[1] == 'T' ? ".T" : ".mT", operand, NULL);
	return operand;
}

static const Infix *
next_infix(const Parser *parser)
{
	for (int i = 0; i < (int) lengthof(infixes); i++)
		if (looking_at(parser, infixes[i].token))
			return &infixes[i];
	return NULL;
}

/* Reads for as long as operators bind at least this tightly. */
static TgExpr *
parse_expression(Parser *parser, Precedence least)
{
	TgExpr *left;
	const Infix *infix;
	bool compared = false;

	*parser->error_at = parser->at;
	check_stack_depth();
	left = parse_operand(parser, least);
	while ((infix = next_infix(parser)) != NULL && infix->precedence >= least)
	{
		const char *at = parser->at;
		bool is_power = infix->precedence == PRECEDENCE_POWER;

		if (compared && infix->precedence == PRECEDENCE_COMPARISON)
			expected(parser, "\"and\" or \"or\" between comparisons");
		compared = infix->precedence == PRECEDENCE_COMPARISON;
		take(parser, infix->token);
		left = make_operator(
			at, infix->token, left,
			parse_expression(parser, is_power ? PRECEDENCE_SIGN : infix->precedence + 1));
	}
	return left;
}

static TgDeclared *
parse_type(Parser *parser)
{
	TgDeclared *declared = palloc0(sizeof(TgDeclared));
	TgType *type = &declared->type;

	*parser->error_at = parser->at;
	if (!starts_name(*parser->at))
		expected(parser, "an element type");
	type->dtype = tg_dtype_parse(tg_name_text(parse_name(parser)->text));
	if (!take(parser, "["))
		return declared;

	for (bool more = !take(parser, "]"); more; more = take_separator(parser, "]"))
	{
		int axis = type->rank++;
		char *end;

		tg_rank_check(type->rank);
		type->dims[axis] = TG_UNKNOWN_DIM;
		if (is_digit(*parser->at))
		{
			type->dims[axis] = strtoll(parser->at, &end, 10);
			advance(parser, end - parser->at);
		}
		else if (at_name(parser))
			declared->dim_names[axis] = parse_name(parser)->text;
		else if (!take(parser, "?"))
			expected(parser, "a length, its name or \"?\"");
	}
	return declared;
}

/* Keywords are not reserved: "input = relu(x)" assigns to a value of that name. */
static TgStatementKind
parse_keyword(Parser *parser)
{
	static const char *const keywords[] = {
		[TG_STATEMENT_INPUT] = "input",	  [TG_STATEMENT_CONST] = "const",
		[TG_STATEMENT_PARAM] = "param",	  [TG_STATEMENT_DESCRIPTION] = "description",
		[TG_STATEMENT_OUTPUT] = "output", [TG_STATEMENT_SEED] = "seed",
	};

	for (TgStatementKind kind = 0; kind < lengthof(keywords); kind++)
	{
		bool is_setting = kind == TG_STATEMENT_DESCRIPTION || kind == TG_STATEMENT_SEED;
		Parser after = *parser;

		if (keywords[kind] == NULL || !take(&after, keywords[kind]))
			continue;
		if (is_setting && !take(&after, "="))
			take(&after, ":");
		if (is_setting ? at_literal(&after) : at_name(&after))
		{
			*parser = after;
			return kind;
		}
	}
	return TG_STATEMENT_ASSIGN;
}

static TgStatement *
parse_statement(Parser *parser)
{
	TgStatement *statement = palloc0(sizeof(TgStatement));
	TgStatementKind kind;

	statement->at = parser->at;
	statement->kind = kind = parse_keyword(parser);
	if (kind == TG_STATEMENT_DESCRIPTION || kind == TG_STATEMENT_SEED)
	{
		statement->value = parse_literal(parser);
		return statement;
	}

	do
		statement->targets = lappend(statement->targets, parse_name(parser));
	while ((kind == TG_STATEMENT_ASSIGN || kind == TG_STATEMENT_OUTPUT) && take(parser, ","));
	if (list_length(statement->targets) == 1 && take(parser, ":"))
		statement->declared = parse_type(parser);
	if (kind == TG_STATEMENT_INPUT && statement->declared == NULL)
		expected(parser, "\":\" and a type");

	if (kind != TG_STATEMENT_INPUT && take(parser, "="))
		statement->value = parse_expression(parser, PRECEDENCE_OR);
	else if (kind == TG_STATEMENT_ASSIGN || kind == TG_STATEMENT_CONST ||
			 (kind == TG_STATEMENT_PARAM && statement->declared == NULL))
		expected(parser, "\"=\"");
	return statement;
}

List *
tg_define_parse(const char *source, const char **at)
{
	Parser parser = {source, at, 0};
	bool has_mark = strncmp(source, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
	List *statements = NIL;

	advance(&parser, has_mark ? strlen(BYTE_ORDER_MARK) : 0);
	while (*parser.at != '\0')
	{
		if (!at_line_end(&parser))
			statements = lappend(statements, parse_statement(&parser));
		if (!at_line_end(&parser))
			expected(&parser, "the end of the line");
		advance(&parser, *parser.at != '\0');
	}
	return statements;
}
