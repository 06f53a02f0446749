/*
 * score_cast.c
 *	  Which answer a column takes, and that answer as a value of the column's type.
 *
 * The conversion is PostgreSQL's own, that of an assignment in PL/pgSQL, so type modifiers and
 * domains apply. pgvector's types are known by name alone, and reached by their casts from real[].
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "scoring/score_cast.h"
#include "tensor/convert.h"
#include "tensor/datum.h"

struct TgScoreCast
{
	TgAnswerKind kind;
	bool to_real;
	bool to_vector;
	int32 typmod;		   /* of the base type */
	ExprState *expression; /* NULL if the answer has the column's type */
	ExprContext *context;
};

static bool
has_own_cast(Oid source, Oid target)
{
	Oid function;

	find_coercion_pathway(target, source, COERCION_PLPGSQL, &function);
	return function >= FirstNormalObjectId;
}

/* Even planning a cast can run its functions. */
static void
compile(TgScoreCast *cast, Oid source, Form_pg_attribute column, bool bare)
{
	int32 typmod = column->atttypmod;
	Oid target = bare ? getBaseTypeAndTypmod(column->atttypid, &typmod) : column->atttypid;
	CaseTestExpr *answer;
	Node *converted;

	if ((source == target && typmod < 0) ||
		(bare && (cast->to_vector || has_own_cast(source, target))))
		return;
	answer = makeNode(CaseTestExpr);
	answer->typeId = source;
	answer->typeMod = -1;
	answer->collation = get_typcollation(source);
	converted = coerce_to_target_type(NULL, (Node *) answer, source, target, typmod,
									  COERCION_PLPGSQL, COERCE_IMPLICIT_CAST, -1);
	if (converted == NULL)
		elog(ERROR, "could not cast %s to %s", format_type_be(source), format_type_be(target));
	assign_expr_collations(NULL, converted);
	cast->expression = ExecInitExpr(expression_planner((Expr *) converted), NULL);
	cast->context = CreateStandaloneExprContext();
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;
}

static bool
is_vector(Oid type)
{
	Type tuple = typeidType(type);
	const char *name = NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname);
	bool named = strcmp(name, "vector") == 0 || strcmp(name, "halfvec") == 0;
	Oid source = FLOAT4ARRAYOID;

	ReleaseSysCache(tuple);
	return named && can_coerce_type(1, &source, &type, COERCION_ASSIGNMENT);
}

TgScoreCast *
tg_score_cast_create(Form_pg_attribute column, bool bare)
{
	TgScoreCast *cast = palloc(sizeof(TgScoreCast));
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	Oid source;

	*cast = (TgScoreCast){.to_real = type == FLOAT4OID || type == FLOAT4ARRAYOID, .typmod = typmod};
	if (is_float(type))
	{
		cast->kind = TG_ANSWER_NUMBER;
		source = FLOAT8OID;
	}
	else if (is_integer(type) || type == BOOLOID || type_is_enum(type) ||
			 TypeCategory(type) == TYPCATEGORY_STRING)
	{
		cast->kind = TG_ANSWER_LABEL;
		source = TEXTOID;
	}
	else if (is_float(get_element_type(type)))
	{
		cast->kind = TG_ANSWER_PROBA;
		source = FLOAT8ARRAYOID;
	}
	else if (type == tg_tensor_type_oid() || (cast->to_vector = is_vector(type)))
	{
		cast->kind = TG_ANSWER_TENSOR;
		source = cast->to_vector ? FLOAT4ARRAYOID : type;
	}
	else
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" has type %s, which cannot hold a model's answer",
					   NameStr(column->attname), format_type_be(column->atttypid)),
				errhint("Use a float or numeric for a score; an integer, text, bool or enum for a "
						"label; a float array for probabilities; or a tensor or vector."));
	compile(cast, source, column, bare);
	return cast;
}

TgScoreCast *
tg_score_cast_for_version(Form_pg_attribute column, bool bare)
{
	TgScoreCast *cast = palloc0(sizeof(TgScoreCast));

	if (!is_integer(getBaseType(column->atttypid)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("version column \"%s\" must be an integer, found type %s",
					   NameStr(column->attname), format_type_be(column->atttypid)));
	compile(cast, INT4OID, column, bare);
	return cast;
}

TgAnswerKind
tg_score_cast_kind(const TgScoreCast *cast)
{
	return cast->kind;
}

/* PostgreSQL's cast to real refuses a probability that is too small for it. */
static double
flush_underflow(double value)
{
	return (float) value == 0 ? 0 : value;
}

static Datum
prepare_answer(const TgScoreCast *cast, Datum answer)
{
	if (cast->to_vector)
	{
		TgTensor tensor = tg_tensor_from_datum(answer);

		return PointerGetDatum(tg_tensor_to_array(&tensor, FLOAT4OID));
	}
	if (cast->to_real && cast->kind == TG_ANSWER_NUMBER)
		return Float8GetDatum(flush_underflow(DatumGetFloat8(answer)));
	if (cast->to_real)
	{
		ArrayType *array = DatumGetArrayTypeP(answer);
		double *values = (double *) ARR_DATA_PTR(array);

		for (int i = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) - 1; i >= 0; i--)
			values[i] = flush_underflow(values[i]);
	}
	return answer;
}

Datum
tg_score_cast_apply(TgScoreCast *cast, Datum answer, bool *isnull)
{
	if (cast->expression == NULL)
		return answer;
	cast->context->caseValue_datum = *isnull ? (Datum) 0 : prepare_answer(cast, answer);
	cast->context->caseValue_isNull = *isnull;
	return ExecEvalExpr(cast->expression, cast->context, isnull);
}

static void
check_vector_length(const TgScoreCast *cast, const TgLoadedModel *model)
{
	const TgDeclared *output = tg_graph_find(model->graph, model->meta->main_output)->declared;
	int64 length = output && output->type.rank == 2 ? output->type.dims[1] : TG_UNKNOWN_DIM;

	if (cast->typmod >= 0 && length != TG_UNKNOWN_DIM && length != cast->typmod)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the column holds vectors of %d numbers, but the model gives %lld",
					   cast->typmod, (long long) length));
}

void
tg_score_cast_check(TgScoreCast *cast, TgLoadedModel *model)
{
	List *classes = cast->kind == TG_ANSWER_LABEL ? model->meta->classes : NIL;
	ListCell *cell;

	tg_answer_check(model, cast->kind);
	foreach(cell, classes)
		tg_score_cast_apply(cast, CStringGetTextDatum(tg_name_text(lfirst(cell))), &(bool){false});
	if (cast->to_vector)
		check_vector_length(cast, model);
}
