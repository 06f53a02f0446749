/*
 * scan.h
 *	  Reading a definition's tokens, as the parser asks for them.
 */
#ifndef TG_FRONTEND_DEFINE_SCAN_H
#define TG_FRONTEND_DEFINE_SCAN_H

#include "frontend/define/syntax.h"

typedef struct Parser
{
	const char *at; /* at the start of the next token */
	const char **error_at;
	int open_brackets;
} Parser;

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool
starts_name(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c);
}

static inline bool
at_name(const Parser *parser)
{
	return starts_name(*parser->at) || *parser->at == '`';
}

static inline bool
at_line_end(const Parser *parser)
{
	return *parser->at == '\0' || *parser->at == '\n' || *parser->at == '\r';
}

static inline TgExpr *
make_expression(TgExprKind kind, const char *at, const char *text)
{
	TgExpr *expression = palloc(sizeof(TgExpr));

	*expression = (TgExpr){.kind = kind, .at = at, .text = text};
	return expression;
}

/* Raises a syntax error about the next token. */
extern TG_NORETURN void tg_scan_expected(const Parser *parser, const char *what);

/* Steps over a token, and the space and comments after it. */
extern void tg_scan_advance(Parser *parser, size_t length);

/* Whether this token is next. The second then steps over it. */
extern bool tg_scan_at(const Parser *parser, const char *token);
extern bool tg_scan_take(Parser *parser, const char *token);

extern TgExpr *tg_scan_name(Parser *parser);
extern bool tg_scan_at_literal(const Parser *parser);
extern TgExpr *tg_scan_literal(Parser *parser);

#endif /* TG_FRONTEND_DEFINE_SCAN_H */
