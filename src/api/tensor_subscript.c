/*
 * tensor_subscript.c
 *	  Subscripts of tensors: t[2], t[1:2][3].
 *
 * They count from 1. An index drops its axis, and one out of range gives NULL. A slice keeps its
 * axis, includes both ends and is cut to fit.
 *
 * Where there is a slice, PostgreSQL wants a lower bound for every subscript, and prints a view's
 * subscripts from those bounds alone. So an index then has the lower bound NO_LOWER_BOUND, which
 * reads back as an index.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/execExpr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/subscripting.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "utils/builtins.h"

#include "ops/formula.h"
#include "tensor/datum.h"

#define NO_LOWER_BOUND PG_INT32_MIN

typedef struct Selection
{
	int naxes;
	int64 starts[TG_MAX_RANK];
	int64 ends[TG_MAX_RANK];
	TgType result;
} Selection;

typedef struct Workspace
{
	Selection selection;
	TgFormula *formula;
} Workspace;

static Node *
transform_bound(ParseState *pstate, Node *bound)
{
	Node *value;

	if (bound == NULL)
		return NULL;
	value = transformExpr(pstate, bound, pstate->p_expr_kind);
	value = coerce_to_target_type(pstate, value, exprType(value), INT4OID, -1, COERCION_ASSIGNMENT,
								  COERCE_IMPLICIT_CAST, -1);
	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a tensor's subscript must be an integer"),
				parser_errposition(pstate, exprLocation(bound)));
	return value;
}

static void
transform(SubscriptingRef *ref, List *indirection, ParseState *pstate, bool is_slice,
		  bool is_assignment)
{
	ListCell *cell;

	if (is_assignment)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot assign to a part of a tensor"),
				errhint("Make a new one, with tgraph.concat or the op ScatterND."));
	tg_rank_check(list_length(indirection));
	foreach(cell, indirection)
	{
		const A_Indices *indices = lfirst(cell);

		ref->reflowerindexpr = lappend(
			ref->reflowerindexpr,
			indices->is_slice ? transform_bound(pstate, indices->lidx)
							  : (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
												   Int32GetDatum(NO_LOWER_BOUND), false, true));
		ref->refupperindexpr =
			lappend(ref->refupperindexpr, transform_bound(pstate, indices->uidx));
	}
	if (!is_slice)
		ref->reflowerindexpr = NIL;
	ref->refrestype = ref->refcontainertype;
	ref->reftypmod = -1;
}

/* False if the result is NULL. */
static bool
select_part(const SubscriptingRefState *state, const TgType *type, Selection *selection)
{
	if (state->numupper > type->rank)
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("too many subscripts for a tensor of shape %s: found %d",
					   tg_shape_text(type), state->numupper));
	selection->naxes = state->numupper;
	selection->result.dtype = type->dtype;
	selection->result.rank = 0;
	for (int axis = 0; axis < type->rank; axis++)
	{
		bool has_upper = axis < state->numupper && state->upperprovided[axis];
		bool has_lower = axis < state->numlower && state->lowerprovided[axis];
		int64 length = type->dims[axis];
		int64 lower = has_lower ? DatumGetInt32(state->lowerindex[axis]) : 1;
		int64 upper = has_upper ? DatumGetInt32(state->upperindex[axis]) : length;
		bool is_index = has_upper && (axis >= state->numlower || lower == NO_LOWER_BOUND);

		if ((has_upper && state->upperindexnull[axis]) ||
			(has_lower && state->lowerindexnull[axis]) ||
			(is_index && (upper < 1 || upper > length)))
			return false;
		selection->starts[axis] = is_index ? upper - 1 : Min(Max(lower - 1, 0), length);
		selection->ends[axis] = Max(Min(upper, length), selection->starts[axis]);
		if (!is_index)
			selection->result.dims[selection->result.rank++] =
				selection->ends[axis] - selection->starts[axis];
	}
	return true;
}

/* Whether the selected elements lie end to end, from the one at *first on. */
static bool
is_one_run(const TgType *type, const Selection *selection, int64 *first)
{
	int64 last = 0;

	*first = 0;
	if (tg_type_count(&selection->result) == 0)
		return true;
	for (int axis = 0; axis < type->rank; axis++)
	{
		*first = *first * type->dims[axis] + selection->starts[axis];
		last = last * type->dims[axis] + selection->ends[axis] - 1;
	}
	return last - *first + 1 == tg_type_count(&selection->result);
}

static bool
same_selection(const Selection *a, const Selection *b)
{
	return a->naxes == b->naxes && tg_type_equal(&a->result, &b->result) &&
		   memcmp(a->starts, b->starts, a->naxes * sizeof(int64)) == 0 &&
		   memcmp(a->ends, b->ends, a->naxes * sizeof(int64)) == 0;
}

static TgValue *
emit_selection(TgBuilder *builder, int ninputs, TgValue **inputs, void *argument)
{
	const Selection *selection = argument;
	TgValue *part = tg_emit(builder, "Slice", inputs[0],
							tg_builder_ints(builder, selection->naxes, selection->starts),
							tg_builder_ints(builder, selection->naxes, selection->ends));

	if (tg_type_equal(&part->known.type, &selection->result))
		return part;
	return tg_emit_reshape(builder, part, selection->result);
}

static void
fetch(ExprState *expression, ExprEvalStep *step, ExprContext *context)
{
	SubscriptingRefState *state = step->d.sbsref.state;
	Workspace *workspace = state->workspace;
	TgType type;
	Selection selection;
	TgTensor tensor;
	int64 first;

	tg_tensor_datum_type(*step->resvalue, &type);
	*step->resnull = !select_part(state, &type, &selection);
	if (*step->resnull)
		return;
	if (is_one_run(&type, &selection, &first))
	{
		*step->resvalue = tg_tensor_datum_part(*step->resvalue, &type, first, &selection.result);
		return;
	}
	tensor = tg_tensor_from_datum(*step->resvalue);
	if (!same_selection(&selection, &workspace->selection))
	{
		workspace->selection = selection;
		tg_formula_forget(workspace->formula);
	}
	*step->resvalue = tg_formula_datum(workspace->formula, 1, &tensor);
}

static void
set_up(const SubscriptingRef *ref, SubscriptingRefState *state, SubscriptExecSteps *steps)
{
	Workspace *workspace = palloc0(sizeof(Workspace));

	workspace->formula =
		tg_formula_create(CurrentMemoryContext, emit_selection, &workspace->selection);
	state->workspace = workspace;
	*steps = (SubscriptExecSteps){.sbs_fetch = fetch};
}

PG_FUNCTION_INFO_V1(tg_tensor_subscript);
Datum
tg_tensor_subscript(PG_FUNCTION_ARGS)
{
	static const SubscriptRoutines routines = {
		.transform = transform, .exec_setup = set_up, .fetch_strict = true};

	PG_RETURN_POINTER(&routines);
}
