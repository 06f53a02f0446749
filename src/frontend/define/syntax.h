/*
 * syntax.h
 *	  A definition as it was written.
 *
 * Names are UTF-8. Literals keep their text, in the database's encoding, because their element type
 * may depend on what they stand beside. Each "at" points into the source.
 */
#ifndef TG_FRONTEND_DEFINE_SYNTAX_H
#define TG_FRONTEND_DEFINE_SYNTAX_H

#include "graph/graph.h"

typedef enum TgExprKind
{
	TG_EXPR_NAME,
	TG_EXPR_LITERAL,
	TG_EXPR_OPERATOR, /* on one or two operands */
	TG_EXPR_CALL
} TgExprKind;

typedef struct TgExpr
{
	TgExprKind kind;
	const char *at;
	const char *text; /* the name, the literal, the operator or the function */
	List *operands;
	bool is_weak; /* only numbers that name no element type */

	/* Of an argument that is written "keyword = value". */
	const char *keyword;
	const char *keyword_at;
} TgExpr;

typedef enum TgStatementKind
{
	TG_STATEMENT_INPUT,
	TG_STATEMENT_CONST,
	TG_STATEMENT_PARAM,
	TG_STATEMENT_ASSIGN,
	TG_STATEMENT_OUTPUT,
	TG_STATEMENT_DESCRIPTION,
	TG_STATEMENT_SEED
} TgStatementKind;

typedef enum TgProgress
{
	TG_PROGRESS_WAITING,
	TG_PROGRESS_BUILDING,
	TG_PROGRESS_BUILT
} TgProgress;

typedef struct TgStatement
{
	TgStatementKind kind;
	const char *at;
	List *targets;		  /* names, as TgExpr */
	TgDeclared *declared; /* may be NULL */
	TgExpr *value;		  /* may be NULL */

	/* Used while building. */
	TgProgress progress;
	int nlayers;
} TgStatement;

/* Returns the statements. Before it raises an error it points *at to the cause. */
extern List *tg_define_parse(const char *source, const char **at);

#endif /* TG_FRONTEND_DEFINE_SYNTAX_H */
