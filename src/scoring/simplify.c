/*
 * simplify.c
 *	  Rewriting a call of predict before it is planned.
 *
 * A table's whole row that is scored above a join would be built at the scan, with every toasted
 * column fetched. Spelled out as ROW(...), its columns travel separately, and the batch node reads
 * only the model's. All columns are listed, because the plan may outlive a deploy.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "scoring/simplify.h"

/* A join's rows have a limited number of columns. */
#define MAX_COLUMNS 200

/* Whether the table is in this part of a FROM clause, and on no side that an outer join fills in.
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
is_joined_intact(const Query *query, int table)
{
	int tables = 0;
	ListCell *cell;

	if (query->jointree == NULL || query->groupingSets != NIL || query->onConflict != NULL ||
		query->commandType == CMD_MERGE ||
		(query->commandType == CMD_DELETE && query->returningList != NIL &&
		 query->resultRelation == table))
		return false;
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		tables += entry->inFromCl && entry->rtekind != RTE_JOIN;
	}
	return tables > 1 && is_never_null((const Node *) query->jointree, table);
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

FuncExpr *
tg_simplify_call(const PlannerInfo *root, const FuncExpr *call)
{
	Expr *model = linitial(call->args);
	const Var *whole = llast(call->args);
	const RangeTblEntry *table;
	TupleDesc descriptor;
	RowExpr *row;

	if (root == NULL || root->parse == NULL || list_length(call->args) != 2 || !IsA(whole, Var) ||
		whole->varattno != 0 || whole->varlevelsup != 0 ||
		!is_joined_intact(root->parse, whole->varno))
		return NULL;
	table = rt_fetch(whole->varno, root->parse->rtable);
	if (table->rtekind != RTE_RELATION || get_rel_type_id(table->relid) != whole->vartype)
		return NULL;
	descriptor = lookup_rowtype_tupdesc_copy(whole->vartype, -1);
	if (descriptor->natts < 2 || descriptor->natts > MAX_COLUMNS)
		return NULL;

	row = makeNode(RowExpr);
	row->row_typeid = whole->vartype;
	row->row_format = COERCE_EXPLICIT_CAST;
	row->location = whole->location;
	for (int i = 0; i < descriptor->natts; i++)
		row->args = lappend(row->args, column_of(whole, TupleDescAttr(descriptor, i)));
	return makeFuncExpr(call->funcid, call->funcresulttype, list_make2(model, row),
						call->funccollid, call->inputcollid, COERCE_EXPLICIT_CALL);
}
