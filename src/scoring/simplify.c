/*
 * simplify.c
 *	  Rewriting a call of predict before it is planned.
 *
 * PostgreSQL builds a table's whole row with every toasted column fetched. The batch node avoids
 * that where it reads the scan itself. For a call that is left to run by itself, or above a join,
 * the row is spelled out instead, and its columns travel separately:
 *
 *		predict(model, NULL::t, t.a, t.b, ...)
 *
 * A row of too many columns for a call becomes ROW(t.a, t.b, ...), which only a batch node takes
 * apart. All columns are listed, because the plan may outlive a deploy.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "scoring/simplify.h"

/* A join's rows have a limited number of columns. */
#define MAX_COLUMNS 200

/*
 * Whether the table is in this part of a FROM clause, and on no side that an outer join fills in.
 */
static bool
is_never_null(const Node *from, int table)
{
	const JoinExpr *join = (const JoinExpr *) from;
	ListCell *cell;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		return ((const RangeTblRef *) from)->rtindex == table;
	if (IsA(from, JoinExpr))
		return (join->jointype != JOIN_FULL && join->jointype != JOIN_RIGHT &&
				is_never_null(join->larg, table)) ||
			   ((join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT) &&
				is_never_null(join->rarg, table));
	foreach(cell, ((const FromExpr *) from)->fromlist)
		if (is_never_null(lfirst(cell), table))
			return true;
	return false;
}

/*
 * An outer join or a grouping set can make a whole row NULL, which a row of NULLs is not. So can
 * RETURNING, from PostgreSQL 18 on: a deleted row has no NEW.
 */
static bool
is_intact(const Query *query, int table)
{
	if (query->jointree == NULL || query->groupingSets != NIL || query->onConflict != NULL ||
		query->commandType == CMD_MERGE ||
		(query->commandType == CMD_DELETE && query->returningList != NIL &&
		 query->resultRelation == table))
		return false;
	return is_never_null((const Node *) query->jointree, table);
}

static bool
is_join(const Query *query)
{
	int tables = 0;
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		tables += entry->inFromCl && entry->rtekind != RTE_JOIN;
	}
	return tables > 1;
}

/* Partitions and children are not looked into. */
static bool
may_have_toast(Relation table)
{
	Relation toast;
	bool has_pages;

	if (table->rd_rel->relhassubclass)
		return true;
	if (!OidIsValid(table->rd_rel->reltoastrelid) || RELATION_IS_OTHER_TEMP(table) ||
		(!RelationIsPermanent(table) && RecoveryInProgress()))
		return false;
	toast = table_open(table->rd_rel->reltoastrelid, AccessShareLock);
	has_pages = RelationGetNumberOfBlocks(toast) > 0;
	table_close(toast, AccessShareLock);
	return has_pages;
}

static Expr *
column_of(const Var *whole, const FormData_pg_attribute *attribute)
{
	Var *column;

	if (attribute->attisdropped)
		return (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
	column = (Var *) copyObjectImpl(whole);
	column->varattno = column->varattnosyn = attribute->attnum;
	column->varnosyn = column->varno;
	column->vartype = attribute->atttypid;
	column->vartypmod = attribute->atttypmod;
	column->varcollid = attribute->attcollation;
	return (Expr *) column;
}

static RowExpr *
row_of(const Var *whole, List *columns)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = columns;
	row->row_typeid = whole->vartype;
	row->row_format = COERCE_EXPLICIT_CAST;
	row->location = whole->location;
	return row;
}

/* What stands for the whole row among a call's arguments, or NIL. */
static List *
spell_out(const Query *query, Relation table, const Var *whole, const Expr *model)
{
	int count = RelationGetNumberOfAttributes(table);
	bool fits_call = count + 2 <= FUNC_MAX_ARGS;

	/* Such a call could be one that an index holds, which would no longer match. */
	bool is_immutable =
		(IsA(model, Const) || IsA(model, Var)) && exprType((const Node *) model) != TEXTOID;
	List *columns = NIL;

	if (table->rd_rel->reltype != whole->vartype || count < 2 || count > MAX_COLUMNS ||
		!(is_join(query) || (fits_call && !is_immutable && may_have_toast(table))))
		return NIL;
	for (int i = 0; i < count; i++)
		columns = lappend(columns, column_of(whole, TupleDescAttr(RelationGetDescr(table), i)));
	return fits_call ? lcons(makeNullConst(whole->vartype, -1, InvalidOid), columns)
					 : list_make1(row_of(whole, columns));
}

FuncExpr *
tg_simplify_call(const PlannerInfo *root, const FuncExpr *call)
{
	Expr *model = linitial(call->args);
	const Var *whole = llast(call->args);
	const RangeTblEntry *entry;
	Relation table;
	List *features;

	if (root == NULL || root->parse == NULL || list_length(call->args) != 2 || !IsA(whole, Var) ||
		whole->varattno != 0 || whole->varlevelsup != 0 || !is_intact(root->parse, whole->varno))
		return NULL;
	entry = rt_fetch(whole->varno, root->parse->rtable);
	if (entry->rtekind != RTE_RELATION)
		return NULL;
	table = table_open(entry->relid, NoLock);
	features = spell_out(root->parse, table, whole, model);
	table_close(table, NoLock);
	if (features == NIL)
		return NULL;
	return makeFuncExpr(call->funcid, call->funcresulttype, lcons(model, features),
						call->funccollid, call->inputcollid, COERCE_EXPLICIT_CALL);
}

/* Anyone can write such a call, so each column's type is checked. */
void
tg_simplify_name_columns(const List *arguments, TgColumns *columns)
{
	const Const *marker = lsecond(arguments);
	TgColumns row;

	if (!IsA(marker, Const) || !marker->constisnull || columns->count < 3 ||
		get_typtype(marker->consttype) != TYPTYPE_COMPOSITE)
		return;
	row = tg_columns_of_row(lookup_rowtype_tupdesc_copy(marker->consttype, -1));
	if (columns->count != row.count + 1)
		return;
	for (int i = 0; i < row.count; i++)
		if (OidIsValid(row.types[i]) && row.types[i] != columns->types[i + 1])
			return;

	columns->names = palloc(sizeof(char *) * columns->count);
	columns->names[0] = "";
	columns->types[0] = InvalidOid;
	memcpy(columns->names + 1, row.names, sizeof(char *) * row.count);
	memcpy(columns->types + 1, row.types, sizeof(Oid) * row.count);
}
