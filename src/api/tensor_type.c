/*
 * tensor_type.c
 *	  The type tensor in SQL: input and output, the type modifier, and casts.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "tensor/binary.h"
#include "tensor/convert.h"
#include "tensor/datum.h"
#include "tensor/jsonb.h"
#include "tensor/text.h"

/* A modifier holds the element type in its low bits, and above them the length plus one, or 0. */
#define DTYPE_BITS 4
#define MAX_MODIFIER_LENGTH ((PG_INT32_MAX >> DTYPE_BITS) - 1)

static TgDtype
modifier_dtype(int32 modifier)
{
	int code = modifier & ((1 << DTYPE_BITS) - 1);

	return modifier >= 0 && tg_dtype_is_valid(code) ? (TgDtype) code : TG_UNTYPED;
}

/* Negative if any shape will do. */
static int32
modifier_length(int32 modifier)
{
	return modifier < 0 ? -1 : (modifier >> DTYPE_BITS) - 1;
}

static void
check_length(const TgType *type, int32 modifier)
{
	int32 length = modifier_length(modifier);

	if (length >= 0 && (type->rank != 1 || type->dims[0] != length))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("expected a tensor of shape [%d], found %s", length, tg_shape_text(type)));
}

static Datum
fit_modifier(TgTensor tensor, int32 modifier)
{
	check_length(&tensor.type, modifier);
	if (modifier_dtype(modifier) != TG_UNTYPED)
		tensor = tg_tensor_convert(&tensor, modifier_dtype(modifier));
	return tg_tensor_to_datum(&tensor);
}

static Datum
from_text(const char *text, int32 modifier)
{
	bool rounded;
	TgTensor *tensor = tg_tensor_parse_literal(text, modifier_dtype(modifier), &rounded);
	Datum datum = fit_modifier(*tensor, modifier);

	if (rounded)
		tg_tensor_datum_mark_rounded(datum);
	pfree(tensor->data);
	return datum;
}

static char *
json_text(const TgTensor *tensor)
{
	StringInfoData text;

	initStringInfo(&text);
	tg_tensor_print_json(&text, tensor);
	return text.data;
}

PG_FUNCTION_INFO_V1(tg_tensor_in);
Datum
tg_tensor_in(PG_FUNCTION_ARGS)
{
	return from_text(PG_GETARG_CSTRING(0), PG_GETARG_INT32(2));
}

PG_FUNCTION_INFO_V1(tg_tensor_out);
Datum
tg_tensor_out(PG_FUNCTION_ARGS)
{
	TgTensor tensor = tg_tensor_from_datum(PG_GETARG_DATUM(0));
	StringInfoData text;

	initStringInfo(&text);
	tg_tensor_print(&text, &tensor);
	PG_RETURN_CSTRING(text.data);
}

PG_FUNCTION_INFO_V1(tg_tensor_recv);
Datum
tg_tensor_recv(PG_FUNCTION_ARGS)
{
	return fit_modifier(tg_tensor_read((StringInfo) PG_GETARG_POINTER(0)), PG_GETARG_INT32(2));
}

PG_FUNCTION_INFO_V1(tg_tensor_send);
Datum
tg_tensor_send(PG_FUNCTION_ARGS)
{
	TgTensor tensor = tg_tensor_from_datum(PG_GETARG_DATUM(0));
	StringInfoData bytes;

	pq_begintypsend(&bytes);
	tg_tensor_write(&bytes, &tensor);
	PG_RETURN_BYTEA_P(pq_endtypsend(&bytes));
}

PG_FUNCTION_INFO_V1(tg_tensor_typmod_in);
Datum
tg_tensor_typmod_in(PG_FUNCTION_ARGS)
{
	Datum *words;
	int count;
	int32 length = -1;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), CSTRINGOID, -2, false, TYPALIGN_CHAR, &words, NULL,
					  &count);
	if (count < 1 || count > 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("type tensor takes an element type and at most one length"),
				errhint("For other shapes, put a CHECK constraint on tgraph.shape(column)."));
	if (count == 2)
	{
		length = pg_strtoint32(DatumGetCString(words[1]));
		if (length < 0 || length > MAX_MODIFIER_LENGTH)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the length of type tensor must be between 0 and %d, found %d",
						   MAX_MODIFIER_LENGTH, length));
	}
	PG_RETURN_INT32((length + 1) << DTYPE_BITS | tg_dtype_parse(DatumGetCString(words[0])));
}

PG_FUNCTION_INFO_V1(tg_tensor_typmod_out);
Datum
tg_tensor_typmod_out(PG_FUNCTION_ARGS)
{
	const char *dtype = tg_dtype_name(modifier_dtype(PG_GETARG_INT32(0)));
	int32 length = modifier_length(PG_GETARG_INT32(0));

	PG_RETURN_CSTRING(length < 0 ? psprintf("(%s)", dtype) : psprintf("(%s,%d)", dtype, length));
}

/*
 * A literal for a column of another element type gets here as float32. Reading its numbers again
 * from their text gives what was written: 0.1, not 0.10000000149. A column of float32 asks for
 * the rounding, so what it stores has no mark.
 */
PG_FUNCTION_INFO_V1(tg_tensor_modify);
Datum
tg_tensor_modify(PG_FUNCTION_ARGS)
{
	Datum datum = PG_GETARG_DATUM(0);
	int32 modifier = PG_GETARG_INT32(1);
	TgDtype dtype = modifier_dtype(modifier);
	bool rounded = tg_tensor_datum_is_rounded(datum);
	TgType type;
	TgTensor tensor;

	tg_tensor_datum_type(datum, &type);
	check_length(&type, modifier);
	if (dtype == TG_UNTYPED || (dtype == type.dtype && !rounded))
		return datum;
	if (dtype != type.dtype && rounded)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("numbers that were rounded to float32 cannot become %s", tg_dtype_name(dtype)),
			errdetail("Text that names no element type is read as float32."),
			errhint("Name the type, as in '%s:[1,2]', or convert with tgraph.cast.",
					tg_dtype_name(dtype)));
	tensor = tg_tensor_from_datum(datum);
	if (type.dtype == TG_FLOAT32 && dtype != TG_FLOAT32 && dtype != TG_STRING &&
		tg_type_count(&type) > 0)
		return from_text(json_text(&tensor), modifier);
	return fit_modifier(tensor, modifier);
}

PG_FUNCTION_INFO_V1(tg_tensor_cast_from_array);
Datum
tg_tensor_cast_from_array(PG_FUNCTION_ARGS)
{
	int32 modifier = PG_GETARG_INT32(1);

	return fit_modifier(tg_tensor_from_array(PG_GETARG_ARRAYTYPE_P(0), modifier_dtype(modifier)),
						modifier);
}

/* The function's declared result says which array is wanted. */
PG_FUNCTION_INFO_V1(tg_tensor_cast_to_array);
Datum
tg_tensor_cast_to_array(PG_FUNCTION_ARGS)
{
	TgTensor tensor = tg_tensor_from_datum(PG_GETARG_DATUM(0));
	FmgrInfo *flinfo = fcinfo->flinfo;

	if (flinfo->fn_extra == NULL)
	{
		Oid element_type = get_element_type(get_func_rettype(flinfo->fn_oid));

		flinfo->fn_extra = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(Oid));
		*(Oid *) flinfo->fn_extra = element_type;
	}
	PG_RETURN_ARRAYTYPE_P(tg_tensor_to_array(&tensor, *(Oid *) flinfo->fn_extra));
}

PG_FUNCTION_INFO_V1(tg_tensor_cast_from_jsonb);
Datum
tg_tensor_cast_from_jsonb(PG_FUNCTION_ARGS)
{
	return from_text(tg_jsonb_tensor_text(&PG_GETARG_JSONB_P(0)->root), PG_GETARG_INT32(1));
}

PG_FUNCTION_INFO_V1(tg_tensor_cast_to_json);
Datum
tg_tensor_cast_to_json(PG_FUNCTION_ARGS)
{
	TgTensor tensor = tg_tensor_from_datum(PG_GETARG_DATUM(0));

	return CStringGetTextDatum(json_text(&tensor));
}

PG_FUNCTION_INFO_V1(tg_tensor_cast_to_jsonb);
Datum
tg_tensor_cast_to_jsonb(PG_FUNCTION_ARGS)
{
	TgTensor tensor = tg_tensor_from_datum(PG_GETARG_DATUM(0));

	PG_RETURN_JSONB_P(tg_jsonb_from_tensor(&tensor));
}

PG_FUNCTION_INFO_V1(tg_tensor_cast_to_float8);
Datum
tg_tensor_cast_to_float8(PG_FUNCTION_ARGS)
{
	TgTensor tensor;

	tg_tensor_open_datum(PG_GETARG_DATUM(0), &tensor);
	if (tg_type_count(&tensor.type) != 1)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("expected a tensor of one element, found one of shape %s",
					   tg_shape_text(&tensor.type)),
				errhint("Pick an element with a subscript, or cast to an array."));
	PG_RETURN_FLOAT8(tg_tensor_get_double(&tensor, 0));
}

PG_FUNCTION_INFO_V1(tg_tensor_shape);
Datum
tg_tensor_shape(PG_FUNCTION_ARGS)
{
	TgType type;
	int32 lengths[TG_MAX_RANK];

	tg_tensor_datum_type(PG_GETARG_DATUM(0), &type);
	for (int axis = 0; axis < type.rank; axis++)
		lengths[axis] = (int32) type.dims[axis];
	PG_RETURN_ARRAYTYPE_P(
		tg_tensor_to_array(&(TgTensor){TG_TYPE(TG_INT32, type.rank), lengths}, INT4OID));
}

PG_FUNCTION_INFO_V1(tg_tensor_dtype);
Datum
tg_tensor_dtype(PG_FUNCTION_ARGS)
{
	TgType type;

	tg_tensor_datum_type(PG_GETARG_DATUM(0), &type);
	return CStringGetTextDatum(tg_dtype_name(type.dtype));
}
