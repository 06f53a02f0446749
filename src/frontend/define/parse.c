/*
 * parse.c
 *	  Reading a definition into statements, by recursive descent straight from its characters.
 *
 * A statement ends with its line, unless a bracket is open. Everything is allocated in the current
 * context.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/define/scan.h"
#include "tensor/convert.h"
#include "tensor/text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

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

/* After an item of a list: true if another follows. */
static bool
take_separator(Parser *parser, const char *closer)
{
	if (tg_scan_take(parser, ","))
		return !tg_scan_take(parser, closer);
	if (!tg_scan_take(parser, closer))
		tg_scan_expected(parser, psprintf("\",\" or \"%s\"", closer));
	return false;
}

static TgExpr *
parse_argument(Parser *parser, bool needs_keyword)
{
	Parser before = *parser;
	TgExpr *keyword = starts_name(*parser->at) ? tg_scan_name(parser) : NULL;
	TgExpr *argument;

	if (keyword == NULL || tg_scan_at(parser, "==") || !tg_scan_take(parser, "="))
	{
		*parser = before;
		if (needs_keyword)
			tg_scan_expected(parser, "another argument with a name");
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

	if (tg_scan_take(parser, "("))
	{
		expression = parse_expression(parser, PRECEDENCE_OR);
		if (!tg_scan_take(parser, ")"))
			tg_scan_expected(parser, "\")\"");
		return expression;
	}
	if (tg_scan_at_literal(parser))
		return tg_scan_literal(parser);
	if (!at_name(parser))
		tg_scan_expected(parser, "a value");
	expression = tg_scan_name(parser);
	if (!tg_scan_take(parser, "("))
		return expression;

	expression->kind = TG_EXPR_CALL;
	for (bool more = !tg_scan_take(parser, ")"); more; more = take_separator(parser, ")"))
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

	if (least <= PRECEDENCE_NOT && tg_scan_take(parser, "not"))
		return make_operator(at, "not", parse_expression(parser, PRECEDENCE_NOT), NULL);
	if (tg_scan_take(parser, "~"))
		return make_operator(at, "~", parse_expression(parser, PRECEDENCE_SIGN), NULL);
	if (tg_scan_take(parser, "+"))
		return parse_expression(parser, PRECEDENCE_SIGN);
	if (tg_scan_take(parser, "-"))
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
	for (at = parser->at; tg_scan_take(parser, ".T") || tg_scan_take(parser, ".mT");
		 at = parser->at)
		operand = make_operator(at, at[1] == 'T' ? ".T" : ".mT", operand, NULL);
	return operand;
}

static const Infix *
next_infix(const Parser *parser)
{
	for (int i = 0; i < (int) lengthof(infixes); i++)
		if (tg_scan_at(parser, infixes[i].token))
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
			tg_scan_expected(parser, "\"and\" or \"or\" between comparisons");
		compared = infix->precedence == PRECEDENCE_COMPARISON;
		tg_scan_take(parser, infix->token);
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
		tg_scan_expected(parser, "an element type");
	type->dtype = tg_dtype_parse(tg_name_text(tg_scan_name(parser)->text));
	if (!tg_scan_take(parser, "["))
		return declared;

	for (bool more = !tg_scan_take(parser, "]"); more; more = take_separator(parser, "]"))
	{
		int axis = type->rank++;
		char *end;

		tg_rank_check(type->rank);
		type->dims[axis] = TG_UNKNOWN_DIM;
		if (is_digit(*parser->at))
		{
			type->dims[axis] = strtoll(parser->at, &end, 10);
			tg_scan_advance(parser, end - parser->at);
		}
		else if (at_name(parser))
			declared->dim_names[axis] = tg_scan_name(parser)->text;
		else if (!tg_scan_take(parser, "?"))
			tg_scan_expected(parser, "a length, its name or \"?\"");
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

		if (keywords[kind] == NULL || !tg_scan_take(&after, keywords[kind]))
			continue;
		if (is_setting && !tg_scan_take(&after, "="))
			tg_scan_take(&after, ":");
		if (is_setting ? tg_scan_at_literal(&after) : at_name(&after))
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
		statement->value = tg_scan_literal(parser);
		return statement;
	}

	do
		statement->targets = lappend(statement->targets, tg_scan_name(parser));
	while ((kind == TG_STATEMENT_ASSIGN || kind == TG_STATEMENT_OUTPUT) &&
		   tg_scan_take(parser, ","));
	if (list_length(statement->targets) == 1 && tg_scan_take(parser, ":"))
		statement->declared = parse_type(parser);
	if (kind == TG_STATEMENT_INPUT && statement->declared == NULL)
		tg_scan_expected(parser, "\":\" and a type");

	if (kind != TG_STATEMENT_INPUT && tg_scan_take(parser, "="))
		statement->value = parse_expression(parser, PRECEDENCE_OR);
	else if (kind == TG_STATEMENT_ASSIGN || kind == TG_STATEMENT_CONST ||
			 (kind == TG_STATEMENT_PARAM && statement->declared == NULL))
		tg_scan_expected(parser, "\"=\"");
	return statement;
}

List *
tg_define_parse(const char *source, const char **at)
{
	Parser parser = {source, at, 0};
	bool has_mark = strncmp(source, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
	List *statements = NIL;

	tg_scan_advance(&parser, has_mark ? strlen(BYTE_ORDER_MARK) : 0);
	while (*parser.at != '\0')
	{
		if (!at_line_end(&parser))
			statements = lappend(statements, parse_statement(&parser));
		if (!at_line_end(&parser))
			tg_scan_expected(&parser, "the end of the line");
		tg_scan_advance(&parser, *parser.at != '\0');
	}
	return statements;
}
