/*
 * calls.c
 *	  Finding calls of the predict functions in expressions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"

#include "scoring/calls.h"

static const char *const symbols[TG_ANSWER_KINDS] = {
	[TG_ANSWER_NUMBER] = "tg_predict",
	[TG_ANSWER_LABEL] = "tg_predict_label",
	[TG_ANSWER_PROBA] = "tg_predict_proba",
	[TG_ANSWER_TENSOR] = "tg_predict_tensor",
};

/* They go by their C symbols, which no schema, renaming or ordinary user can change. */
bool
tg_call_kind(Oid function, TgAnswerKind *kind)
{
	HeapTuple tuple;
	Form_pg_proc form;
	bool found = false;

	if (function < FirstNormalObjectId)
		return false;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	if (form->prolang == ClanguageId && OidIsValid(form->prosupport) && !form->prosecdef &&
		!form->proisstrict && heap_attisnull(tuple, Anum_pg_proc_proconfig, NULL))
	{
		bool isnull;
		text *source =
			DatumGetTextPP(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
		TgString symbol = {VARDATA_ANY(source), VARSIZE_ANY_EXHDR(source)};

		for (int i = 0; i < TG_ANSWER_KINDS && !found; i++)
		{
			*kind = (TgAnswerKind) i;
			found = tg_string_equal(symbol, tg_string(symbols[i]));
		}
	}
	ReleaseSysCache(tuple);
	return found;
}

/* The operands that are evaluated whatever their values are. NULL where that is not known. */
static Node *
certain_operands(Node *node)
{
	switch (nodeTag(node))
	{
		case T_TargetEntry:
			return (Node *) ((TargetEntry *) node)->expr;
		case T_FuncExpr:
			return (Node *) ((FuncExpr *) node)->args;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return (Node *) ((OpExpr *) node)->args;
		case T_ScalarArrayOpExpr:
			return linitial(((ScalarArrayOpExpr *) node)->args);
		case T_MinMaxExpr:
			return (Node *) ((MinMaxExpr *) node)->args;
		case T_ArrayExpr:
			return (Node *) ((ArrayExpr *) node)->elements;
		case T_RowExpr:
			return (Node *) ((RowExpr *) node)->args;
		case T_RelabelType:
			return (Node *) ((RelabelType *) node)->arg;
		case T_CoerceViaIO:
			return (Node *) ((CoerceViaIO *) node)->arg;
		case T_CoerceToDomain:
			return (Node *) ((CoerceToDomain *) node)->arg;
		case T_ArrayCoerceExpr:
			return (Node *) ((ArrayCoerceExpr *) node)->arg;
		case T_NullTest:
			return (Node *) ((NullTest *) node)->arg;
		case T_BooleanTest:
			return (Node *) ((BooleanTest *) node)->arg;
		case T_SubscriptingRef:
			return (Node *) ((SubscriptingRef *) node)->refexpr;
		case T_BoolExpr:
			return linitial(((BoolExpr *) node)->args);
		case T_CoalesceExpr:
			return linitial(((CoalesceExpr *) node)->args);
		case T_CaseExpr:
			if (((CaseExpr *) node)->arg != NULL)
				return (Node *) ((CaseExpr *) node)->arg;
			return (Node *) linitial_node(CaseWhen, ((CaseExpr *) node)->args)->expr;
		default:
			return NULL;
	}
}

List *
tg_calls_certain(List *calls, Node *expression)
{
	TgAnswerKind kind;
	ListCell *cell;

	if (expression == NULL)
		return calls;
	check_stack_depth();
	if (IsA(expression, List))
	{
		foreach(cell, (List *) expression)
			calls = tg_calls_certain(calls, lfirst(cell));
		return calls;
	}
	if (IsA(expression, FuncExpr) && tg_call_kind(((FuncExpr *) expression)->funcid, &kind) &&
		!contain_volatile_functions(expression))
		return list_append_unique(calls, expression);
	return tg_calls_certain(calls, certain_operands(expression));
}

static bool
find_aggregated(Node *node, void *calls)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, find_aggregated, calls);
	if (((Aggref *) node)->aggfilter == NULL)
		*(List **) calls = tg_calls_certain(*(List **) calls, (Node *) ((Aggref *) node)->args);
	else
		*(List **) calls =
			tg_calls_certain(*(List **) calls, (Node *) ((Aggref *) node)->aggfilter);
	return false;
}

List *
tg_calls_aggregated(List *calls, Node *expression)
{
	find_aggregated(expression, &calls);
	return calls;
}

bool
tg_calls_share_run(const List *calls, const FuncExpr *call)
{
	ListCell *cell;

	foreach(cell, calls)
		if (equal(lfirst_node(FuncExpr, cell)->args, call->args))
			return true;
	return false;
}
