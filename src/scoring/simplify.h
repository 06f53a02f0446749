/*
 * simplify.h
 *	  Rewriting a call of predict before it is planned.
 */
#ifndef TG_SCORING_SIMPLIFY_H
#define TG_SCORING_SIMPLIFY_H

#include "nodes/pathnodes.h"

#include "features/columns.h"

/* A new call that means the same, or NULL. root may be NULL. */
extern FuncExpr *tg_simplify_call(const PlannerInfo *root, const FuncExpr *call);

/* If a call's arguments spell a row out, gives the columns of its features their names back. */
extern void tg_simplify_name_columns(const List *arguments, TgColumns *columns);

#endif /* TG_SCORING_SIMPLIFY_H */
