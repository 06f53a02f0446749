/*
 * tensor_function.c
 *	  SQL functions and operators that are one op each, and tgraph.apply.
 *
 * A function's declaration is all that defines it. Its name is the op's. Arguments without a name
 * are the operands: tensors, arrays of tensors or plain numbers. Arguments with a name are
 * attributes or constant inputs; NULL leaves one out if it has a default. With one named keepdims,
 * sum, max and their like are the reductions. Its C symbol says how operands are
 * promoted. What is made of all that is kept in fn_extra.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "graph/spelling.h"
#include "ops/call.h"
#include "ops/formula.h"
#include "ops/invocation.h"
#include "tensor/convert.h"
#include "tensor/datum.h"
#include "tensor/text.h"

#define MAX_ARGUMENTS 8

typedef enum Promotion
{
	PROMOTE_NOT,
	PROMOTE_TO_COMMON, /* the type that holds every operand, as in NumPy */
	PROMOTE_TO_FLOAT,  /* the same, and float64 for integers */
	PROMOTE_TO_TOTAL   /* the same, and 64 bits for integers */
} Promotion;

typedef struct Argument
{
	const char *name; /* NULL for an operand */
	Oid type;
	int16 length;
	bool by_value;
	bool is_array;		  /* of tensors, for an operand */
	bool is_fixed_number; /* an operand that is the same for every row */
	NullableDatum last;	  /* of that, or of a named argument: what the formula is for */
} Argument;

typedef struct Site
{
	const char *name;
	Promotion promotion;
	int narguments;
	int nrequired; /* arguments without a default */
	Argument arguments[MAX_ARGUMENTS];
	TgFormula *formula;
} Site;

static TgDtype
common_dtype(TgDtype a, TgDtype b)
{
	static const TgDtype twice_as_wide[] = {
		[1] = TG_INT16, [2] = TG_INT32, [4] = TG_INT64, [8] = TG_FLOAT64};
	TgDtype wide;
	TgDtype narrow;
	bool wide_is_unsigned;

	/* Strings mix with nothing, which the op will say. */
	if (a == b || b == TG_UNTYPED || b == TG_BOOL || a == TG_STRING || b == TG_STRING)
		return a == TG_UNTYPED ? b : a;
	if (a == TG_UNTYPED || a == TG_BOOL)
		return b;
	wide = tg_dtype_size(a) >= tg_dtype_size(b) ? a : b;
	narrow = wide == a ? b : a;
	if (tg_dtype_is_float(a) || tg_dtype_is_float(b))
		return wide == TG_FLOAT32 && tg_dtype_size(narrow) <= 2 ? TG_FLOAT32 : TG_FLOAT64;

	wide_is_unsigned = (TG_DTYPE_BIT(wide) & TG_UNSIGNED_TYPES) != 0;
	if (wide_is_unsigned ? (TG_DTYPE_BIT(narrow) & TG_UNSIGNED_TYPES) != 0
						 : tg_dtype_size(narrow) < tg_dtype_size(wide))
		return wide;
	return twice_as_wide[tg_dtype_size(wide)];
}

static bool
is_data(const TgOp *op, int position, const TgValue *input)
{
	return input != NULL && input->known.type.dtype != TG_STRING &&
		   tg_op_input_dtype(op, position) == TG_UNTYPED;
}

static void
set_operands(TgInvocation *invocation, Promotion promotion, int ninputs, TgValue **inputs)
{
	bool *promoted = palloc(ninputs * sizeof(bool));
	TgDtype dtype = TG_UNTYPED;

	for (int i = 0; i < ninputs; i++)
	{
		promoted[i] = promotion != PROMOTE_NOT && is_data(invocation->op, i, inputs[i]);
		if (promoted[i])
			dtype = common_dtype(dtype, inputs[i]->known.type.dtype);
	}
	if (promotion == PROMOTE_TO_FLOAT && !tg_dtype_is_float(dtype))
		dtype = TG_FLOAT64;
	if (promotion == PROMOTE_TO_TOTAL && !tg_dtype_is_float(dtype))
		dtype = TG_DTYPE_BIT(dtype) & TG_UNSIGNED_TYPES ? TG_UINT64 : TG_INT64;

	for (int i = 0; i < ninputs; i++)
		tg_invocation_set_input(invocation, i,
								promoted[i] ? tg_emit_cast(invocation->builder, inputs[i], dtype)
											: inputs[i]);
}

static const char *
argument_text(const Argument *argument)
{
	Datum value = argument->last.value;
	Oid output;
	bool is_varlena;
	StringInfoData written;

	initStringInfo(&written);

	/* Its output function would follow extra_float_digits. */
	if (argument->type == FLOAT8OID)
		return double_to_shortest_decimal(DatumGetFloat8(value));

	/* Its output function would print lower bounds other than 1. */
	if (argument->type == INT4ARRAYOID)
	{
		TgTensor list = tg_tensor_from_array(DatumGetArrayTypeP(value), TG_UNTYPED);

		tg_tensor_print_json(&written, &list);
		return written.data;
	}

	/* Text that starts with a letter is a word; other text is a list. */
	if (argument->type == TEXTOID && isalpha((unsigned char) *TextDatumGetCString(value)))
	{
		escape_json(&written, TextDatumGetCString(value));
		return written.data;
	}
	getTypeOutputInfo(argument->type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

static inline bool
is_number(Oid type)
{
	return type == FLOAT8OID || type == INT8OID || type == INT4OID;
}

/* A plain number takes the tensor's element type, unless that is of a lower kind. */
static TgTensor
number_operand(Oid type, Datum datum, TgDtype beside)
{
	TgTensor number = {TG_SCALAR_TYPE(type == FLOAT8OID ? TG_FLOAT64 : TG_INT64),
					   palloc(sizeof(int64))};

	if (type == FLOAT8OID)
		*(double *) number.data = DatumGetFloat8(datum);
	else
		*(int64 *) number.data = type == INT4OID ? DatumGetInt32(datum) : DatumGetInt64(datum);
	if (tg_dtype_is_float(beside) || (tg_dtype_is_integer(beside) && type != FLOAT8OID))
		return tg_tensor_convert(&number, beside);
	return number;
}

static TgValue *
emit_function(TgBuilder *builder, int ninputs, TgValue **inputs, void *data)
{
	Site *site = data;
	TgInvocation invocation = {builder, tg_op_lookup(site->name, NIL)};
	const char *op_name = invocation.op->name;
	TgValue **operands = palloc(ninputs * sizeof(TgValue *));

	/* Rows of changing shapes come here each time, and the exact name needs no search. */
	site->name = op_name;

	/* An op may do better for knowing a number, as Pow does for 2. */
	memcpy(operands, inputs, ninputs * sizeof(TgValue *));
	for (int i = 0; i < site->narguments; i++)
	{
		const Argument *argument = &site->arguments[i];
		TgTensor number;

		if (!argument->is_fixed_number)
			continue;
		number = number_operand(argument->type, argument->last.value, inputs[i]->known.type.dtype);
		operands[i] = tg_builder_constant(builder, &number);
	}
	set_operands(&invocation, site->promotion, ninputs, operands);
	for (int i = 0; i < site->narguments; i++)
	{
		const Argument *argument = &site->arguments[i];

		if (argument->name != NULL && !argument->last.isnull)
			tg_invocation_set(&invocation, argument->name, argument_text(argument));
	}

	/* Without an axis these search the whole tensor, as NumPy's do. */
	if ((strcmp(op_name, "ArgMax") == 0 || strcmp(op_name, "ArgMin") == 0) &&
		tg_attr_find(invocation.attrs, "axis") == NULL)
	{
		TgValue *input = linitial(invocation.inputs);

		linitial(invocation.inputs) =
			tg_emit_reshape(builder, input, TG_TYPE(TG_UNTYPED, tg_type_count(&input->known.type)));
	}
	return tg_invocation_emit(&invocation, 1)[0];
}

/* Not a parameter: PL/pgSQL's variables change under one call site. */
static bool
is_constant_argument(const FmgrInfo *flinfo, int argument)
{
	const Node *call = flinfo->fn_expr;
	const List *arguments = call == NULL		  ? NIL
							: IsA(call, FuncExpr) ? ((const FuncExpr *) call)->args
							: IsA(call, OpExpr)	  ? ((const OpExpr *) call)->args
												  : NIL;

	return argument < list_length(arguments) && IsA(list_nth(arguments, argument), Const);
}

static Site *
create_site(FmgrInfo *flinfo, Promotion promotion, TgRecipe recipe)
{
	MemoryContext caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
	Site *site = palloc0(sizeof(Site));
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(flinfo->fn_oid));
	Oid *types;
	char **names;
	char *modes;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", flinfo->fn_oid);
	site->name = pstrdup(NameStr(((Form_pg_proc) GETSTRUCT(tuple))->proname));
	site->narguments = get_func_arg_info(tuple, &types, &names, &modes);
	site->nrequired = site->narguments - ((Form_pg_proc) GETSTRUCT(tuple))->pronargdefaults;
	ReleaseSysCache(tuple);
	if (site->narguments > MAX_ARGUMENTS)
		elog(ERROR, "a tensor function can have at most %d arguments", MAX_ARGUMENTS);

	for (int i = 0; i < site->narguments; i++)
	{
		Argument *argument = &site->arguments[i];

		argument->name = names != NULL && names[i][0] != '\0' ? names[i] : NULL;
		argument->type = getBaseType(types[i]);
		argument->is_array = type_is_array(types[i]);
		argument->is_fixed_number =
			argument->name == NULL && is_number(argument->type) && is_constant_argument(flinfo, i);
		argument->last.isnull = true;
		get_typlenbyval(types[i], &argument->length, &argument->by_value);
		if (argument->name != NULL && strcmp(argument->name, "keepdims") == 0 &&
			tg_spelling_find("sum prod mean min max", site->name))
			site->name = psprintf("reduce_%s", site->name);
	}
	site->promotion = promotion;
	site->formula = tg_formula_create(flinfo->fn_mcxt, recipe, site);
	MemoryContextSwitchTo(caller);
	return flinfo->fn_extra = site;
}

/* Has the formula made again if a named argument is not what it was. */
static void
remember(Site *site, Argument *argument, NullableDatum given, MemoryContext context)
{
	NullableDatum last = argument->last;
	MemoryContext caller;

	if (!given.isnull && argument->length == -1)
		given.value = PointerGetDatum(PG_DETOAST_DATUM(given.value));
	if (given.isnull || last.isnull
			? given.isnull == last.isnull
			: datumIsEqual(given.value, last.value, argument->by_value, argument->length))
		return;

	tg_formula_forget(site->formula);
	caller = MemoryContextSwitchTo(context);
	if (!given.isnull)
		given.value = datumCopy(given.value, argument->by_value, argument->length);
	MemoryContextSwitchTo(caller);
	argument->last = given;
	if (!last.isnull && !argument->by_value)
		pfree(DatumGetPointer(last.value));
}

static Datum
call_function(FunctionCallInfo fcinfo, Promotion promotion)
{
	Site *site = fcinfo->flinfo->fn_extra;
	TgTensor few[MAX_ARGUMENTS];
	TgTensor *inputs = few;
	int ninputs = 0;
	TgDtype dtype = TG_UNTYPED;

	if (site == NULL)
		site = create_site(fcinfo->flinfo, promotion, emit_function);
	for (int i = 0; i < site->narguments; i++)
	{
		Argument *argument = &site->arguments[i];

		if (PG_ARGISNULL(i) && (argument->name == NULL || i < site->nrequired))
			PG_RETURN_NULL();
		if (argument->name != NULL || argument->is_fixed_number)
			remember(site, argument, fcinfo->args[i], fcinfo->flinfo->fn_mcxt);
		if (argument->name != NULL)
			continue;
		if (argument->is_array)
			inputs = tg_tensors_from_array(PG_GETARG_DATUM(i), &ninputs);
		else if (is_number(argument->type))
			ninputs++;
		else
		{
			tg_tensor_open_datum(PG_GETARG_DATUM(i), &few[ninputs]);
			dtype = few[ninputs++].type.dtype;
		}
	}

	/* Operands come first among the arguments. */
	for (int i = 0; i < ninputs; i++)
	{
		if (inputs == few && is_number(site->arguments[i].type))
			few[i] = number_operand(site->arguments[i].type, PG_GETARG_DATUM(i), dtype);
		if (inputs[i].type.dtype == TG_UNTYPED)
			PG_RETURN_NULL();
	}
	return tg_formula_datum(site->formula, ninputs, inputs);
}

PG_FUNCTION_INFO_V1(tg_tensor_function);
Datum
tg_tensor_function(PG_FUNCTION_ARGS)
{
	return call_function(fcinfo, PROMOTE_TO_COMMON);
}

PG_FUNCTION_INFO_V1(tg_tensor_function_float);
Datum
tg_tensor_function_float(PG_FUNCTION_ARGS)
{
	return call_function(fcinfo, PROMOTE_TO_FLOAT);
}

PG_FUNCTION_INFO_V1(tg_tensor_function_total);
Datum
tg_tensor_function_total(PG_FUNCTION_ARGS)
{
	return call_function(fcinfo, PROMOTE_TO_TOTAL);
}

static void
set_json_attributes(TgInvocation *invocation, Jsonb *attributes)
{
	JsonbIterator *iterator = JsonbIteratorInit(&attributes->root);
	JsonbIteratorToken token;
	JsonbValue value;
	const char *name = NULL;

	if (!JB_ROOT_IS_OBJECT(attributes))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("attributes must be a JSON object"));
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
		{
			TgString key = tg_string_from_server(value.val.string.val, value.val.string.len);

			name = pnstrdup(key.bytes, key.length);
		}
		else if (token == WJB_VALUE && value.type != jbvNull)
			tg_invocation_set(invocation, name,
							  JsonbToCString(NULL, &JsonbValueToJsonb(&value)->root, -1));
	}
}

static const TgOp *
op_argument(Datum name)
{
	char *spelled = TextDatumGetCString(name);

	return tg_op_lookup(tg_string_from_server(spelled, (int) strlen(spelled)).bytes, NIL);
}

static TgValue **
emit_op(TgBuilder *builder, Datum op, Datum attributes, int ninputs, TgValue **inputs, int noutputs)
{
	TgInvocation invocation = {builder, op_argument(op)};

	set_operands(&invocation, PROMOTE_NOT, ninputs, inputs);
	set_json_attributes(&invocation, DatumGetJsonbP(attributes));
	return tg_invocation_emit(&invocation, noutputs);
}

static TgValue *
emit_apply(TgBuilder *builder, int ninputs, TgValue **inputs, void *data)
{
	const Argument *arguments = ((const Site *) data)->arguments;

	return emit_op(builder, arguments[0].last.value, arguments[1].last.value, ninputs, inputs,
				   1)[0];
}

/* NULL leaves an optional input out. For any other it makes the result NULL. */
static bool
lacks_input(Datum op_name, int ninputs, const TgTensor *inputs)
{
	for (int i = 0; i < ninputs; i++)
	{
		if (inputs[i].type.dtype == TG_UNTYPED)
		{
			const TgOp *op = op_argument(op_name);

			return i < op->min_inputs || op->max_inputs == TG_VARIADIC;
		}
	}
	return false;
}

PG_FUNCTION_INFO_V1(tg_tensor_apply);
Datum
tg_tensor_apply(PG_FUNCTION_ARGS)
{
	Site *site = fcinfo->flinfo->fn_extra;
	int ninputs;
	TgTensor *inputs = tg_tensors_from_array(PG_GETARG_DATUM(2), &ninputs);

	if (site == NULL)
		site = create_site(fcinfo->flinfo, PROMOTE_NOT, emit_apply);
	if (lacks_input(PG_GETARG_DATUM(0), ninputs, inputs))
		PG_RETURN_NULL();
	for (int i = 0; i < 2; i++)
		remember(site, &site->arguments[i], fcinfo->args[i], fcinfo->flinfo->fn_mcxt);
	return tg_formula_datum(site->formula, ninputs, inputs);
}

typedef struct ManyResults
{
	FunctionCallInfo fcinfo;
	TgValue **values;
} ManyResults;

static TgValue *
emit_apply_all(TgBuilder *builder, int ninputs, TgValue **inputs, void *data)
{
	ManyResults *results = data;
	FunctionCallInfo fcinfo = results->fcinfo;

	results->values = emit_op(builder, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1), ninputs, inputs,
							  PG_GETARG_INT32(2));
	return results->values[0];
}

PG_FUNCTION_INFO_V1(tg_tensor_apply_all);
Datum
tg_tensor_apply_all(PG_FUNCTION_ARGS)
{
	ManyResults results = {fcinfo};
	int count = PG_GETARG_INT32(2);
	int ninputs;
	TgTensor *inputs = tg_tensors_from_array(PG_GETARG_DATUM(3), &ninputs);
	Datum *datums;

	if (count < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the number of results must be at least 1, found %d", count));
	if (lacks_input(PG_GETARG_DATUM(0), ninputs, inputs))
		PG_RETURN_NULL();
	tg_recipe_evaluate(emit_apply_all, &results, ninputs, inputs);
	datums = palloc(count * sizeof(Datum));
	for (int i = 0; i < count; i++)
		datums[i] = tg_tensor_to_datum(&results.values[i]->known);
	PG_RETURN_ARRAYTYPE_P(
		construct_array(datums, count, tg_tensor_type_oid(), -1, false, TYPALIGN_DOUBLE));
}
