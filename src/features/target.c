/*
 * target.c
 *	  Storing elements in a model's input, which may be of another type.
 *
 * Numbers round to a float input as NumPy's astype would round them. An integer input takes only
 * numbers that are exactly integers.
 */
#include "postgres.h"

#include <math.h>

#include "features/reader.h"
#include "features/target.h"
#include "kernels/map.h"
#include "kernels/nan.h"
#include "tensor/convert.h"
#include "tensor/text.h"

/* From here on a float64 may be another integer than the one that was meant. */
#define MAX_EXACT_INTEGER 0x1p53

char *
tg_target_name(const TgTarget *target)
{
	const TgInput *input = target->input;

	if (target->count == 1 && input->features != NULL)
		return psprintf("feature \"%s\"", input->features[target->first]);
	if (target->count == 1 && input->count != 1)
		return psprintf("element %lld of input \"%s\"", (long long) target->first + 1, input->name);
	return psprintf("input \"%s\"", input->name);
}

void
tg_target_refuse(const TgTarget *target, const char *found)
{
	bool text = target->input->declared == TG_STRING;
	bool one = target->count == 1;

	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("%s takes %s, found %s", tg_target_name(target),
				   text ? "text" : (one ? "a number" : "numbers"), found),
			errhint("Check the order of the features, or cast the value."));
}

/* False unless the element, which is not NaN, is an integer that the destination can hold. */
static bool
store_integer(TgTensor *destination, const TgTensor *tensor, int64 index)
{
	int64 integer = tg_tensor_get_int(tensor, index);

	if (tensor->type.dtype == TG_UINT64)
		return tg_tensor_set_integer(destination, 0, false, ((uint64 *) tensor->data)[index]);
	if (tg_dtype_is_float(tensor->type.dtype))
	{
		double value = tg_tensor_get_double(tensor, index);

		if (value != (double) integer || fabs(value) >= MAX_EXACT_INTEGER)
			return false;
	}
	return tg_tensor_set_integer(destination, 0, integer < 0,
								 integer < 0 ? -(uint64) integer : (uint64) integer);
}

static TG_NORETURN void
refuse_number(const TgTarget *target, int64 element, const TgTensor *tensor, int64 index)
{
	TgTarget one = {target->input, target->first + element, 1, NULL};
	char text[TG_NUMBER_TEXT_SIZE];
	int length = tg_tensor_print_number(text, tensor, index);

	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("%s takes %s, found %.*s", tg_target_name(&one),
				   tg_dtype_name(target->input->declared), length, text),
			errhint("Pass an integer that fits; round a fraction first if that is what you mean."));
}

static TgRowState
store_integers(const TgTarget *target, char *elements, const TgTensor *tensor, int64 from)
{
	const TgInput *input = target->input;
	bool as_float = input->type.dtype != input->declared;
	size_t size = tg_dtype_size(input->type.dtype);
	int64 unused;
	TgTensor integer = {TG_SCALAR_TYPE(input->declared), NULL};
	TgRowState state = TG_ROW_COMPLETE;

	for (int64 i = 0; i < target->count; i++, elements += size)
	{
		double value = tg_tensor_get_double(tensor, from + i);

		integer.data = as_float ? (void *) &unused : elements;
		if (isnan(value) && input->has_marker)
			memcpy(elements, &input->marker, sizeof(int64));
		else if (isnan(value))
			state = as_float ? TG_ROW_MISSING : TG_ROW_VOID;
		else if (!store_integer(&integer, tensor, from + i))
			refuse_number(target, i, tensor, from + i);
		if (as_float)
			tg_tensor_set_double(&(TgTensor){TG_SCALAR_TYPE(input->type.dtype), elements}, 0,
								 value);
	}
	return state;
}

static TgRowState
store_strings(TgString *elements, const TgString *given, int64 count, const TgString *null_string)
{
	for (int64 i = 0; i < count; i++)
	{
		const TgString *string = given[i].bytes == tg_null_string_bytes ? null_string : &given[i];

		if (string == NULL)
			return TG_ROW_VOID;
		elements[i] = *string;
	}
	return TG_ROW_COMPLETE;
}

TgRowState
tg_target_store(const TgTarget *target, const TgTensor *tensor, int64 from,
				const TgString *null_string)
{
	TgDtype source = tensor->type.dtype;
	TgDtype dtype = target->input->type.dtype;
	char *elements = target->elements + target->first * tg_dtype_size(dtype);
	const char *given = (const char *) tensor->data + from * tg_dtype_size(source);

	if (target->count == 0)
		return TG_ROW_COMPLETE;
	if ((source == TG_STRING) != (dtype == TG_STRING))
		tg_target_refuse(target, source == TG_STRING  ? "text"
								 : target->count == 1 ? "a number"
													  : "numbers");
	if (dtype == TG_STRING)
		return store_strings((TgString *) elements, (const TgString *) given, target->count,
							 null_string);
	if (source == dtype && dtype == target->input->declared)
		memcpy(elements, given, target->count * tg_dtype_size(dtype));
	else if (tg_dtype_is_float(target->input->declared))
		tg_cast_kernel(source, dtype)(elements, &(TgMapInputs){.data = {given}}, target->count);
	else
		return store_integers(target, elements, tensor, from);
	return tg_has_nan(dtype, elements, target->count) ? TG_ROW_MISSING : TG_ROW_COMPLETE;
}

TgRowState
tg_target_store_null(const TgTarget *target, const TgString *null_string)
{
	TgDtype dtype = target->input->type.dtype;

	if (dtype == TG_STRING ? null_string == NULL
						   : !tg_dtype_is_float(dtype) && !target->input->has_marker)
		return TG_ROW_VOID;
	for (int64 i = target->first; i < target->first + target->count; i++)
	{
		if (dtype == TG_STRING)
			((TgString *) target->elements)[i] = *null_string;
		else if (dtype == TG_INT64)
			((int64 *) target->elements)[i] = target->input->marker;
		else if (dtype == TG_FLOAT32)
			((float *) target->elements)[i] = NAN;
		else
			((double *) target->elements)[i] = NAN;
	}
	return tg_dtype_is_float(dtype) ? TG_ROW_MISSING : TG_ROW_COMPLETE;
}
