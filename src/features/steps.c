/*
 * steps.c
 *	  Writing a row into a model's inputs, by the steps of a layout.
 *
 * Numbers for a float input, integers for an int64 one and text for a string one have loops of
 * their own; anything else is read as a tensor first.
 */
#include "postgres.h"

#include <math.h>

#include "features/decimal.h"
#include "features/json.h"
#include "features/match.h"
#include "features/steps.h"

/* False if the value is JSON's null. */
static bool
read_value(const Step *step, Datum value, const TgTarget *target, TgTensor *tensor)
{
	TgDtype wanted = target->input->declared;
	JsonbValue json;

	if (step->source == SOURCE_READER)
	{
		*tensor = tg_read_tensor(&step->reader, value);
		return true;
	}
	if (step->source == SOURCE_LITERAL)
	{
		char *text = DatumGetCString(value);

		if (step->method >= METHOD_WHOLE && (wanted != TG_STRING || target->input->count >= 0))
		{
			*tensor = tg_literal_read_tensor(text, wanted);
			return true;
		}
		json = (JsonbValue){.type = jbvString, .val.string = {strlen(text), text}};
	}
	else if (step->source == SOURCE_JSON)
		json = tg_json_from_datum(value, step->reader.type);
	else
		json = *(const JsonbValue *) DatumGetPointer(value);

	if (json.type == jbvNull)
		return false;
	if (!tg_json_read(&json, wanted, tensor))
		tg_target_refuse(target, tg_json_describe(&json));
	return true;
}

static bool
read_open_inputs(TgLayout *layout)
{
	for (Step *step = layout->steps; step < layout->steps + layout->nsteps; step++)
	{
		TgTarget target = step_target(layout, step, 0, NULL);

		if (target.count >= 0)
			continue;
		if (!layout->nulls[step->column] &&
			read_value(step, layout->values[step->column], &target, &step->whole))
			tg_match_shape(layout->signature, target.input, &step->whole.type,
						   &layout->types[step->input]);
		else
			return false;
	}
	return true;
}

const TgType *
tg_layout_begin(TgLayout *layout, const Datum *values, const bool *nulls)
{
	layout->values = values;
	layout->nulls = nulls;
	return !layout->open || read_open_inputs(layout) ? layout->types : NULL;
}

static TgRowState
write_single(const TgLayout *layout, const Step *step, int i, char *const *inputs)
{
	TgTarget target = step_target(layout, step, i, inputs);
	TgTensor tensor;

	if (layout->nulls[step->column + i] ||
		!read_value(step, layout->values[step->column + i], &target, &tensor))
		return tg_target_store_null(&target, layout->signature->null_string);
	if (tg_type_count(&tensor.type) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s takes one value, found shape %s", tg_target_name(&target),
					   tg_shape_text(&tensor.type)));
	return tg_target_store(&target, &tensor, 0, layout->signature->null_string);
}

static double
json_number(const TgLayout *layout, const Step *step, int i, char *const *inputs)
{
	const JsonbValue *json = (const JsonbValue *) DatumGetPointer(layout->values[step->column + i]);
	const char *input = inputs[step->input];

	if (json->type == jbvNumeric)
		return tg_decimal_to_double(NumericGetDatum(json->val.numeric));
	write_single(layout, step, i, inputs);
	return step->method == METHOD_FLOAT32 ? ((const float *) input)[step->element + i]
										  : ((const double *) input)[step->element + i];
}

/* Inlined once for each float type. */
static pg_attribute_always_inline TgRowState
write_floats(const TgLayout *layout, const Step *step, char *const *inputs, TgDtype dtype)
{
	const Datum *values = layout->values + step->column;
	const bool *nulls = layout->nulls + step->column;
	float *floats = (float *) inputs[step->input] + step->element;
	double *doubles = (double *) inputs[step->input] + step->element;
	int count = step->count;
	bool missing = false;

#define WRITE_EACH(expression)                                                                     \
	for (int i = 0; i < count; i++)                                                                \
	{                                                                                              \
		double number = nulls[i] ? NAN : (expression);                                             \
                                                                                                   \
		missing |= number != number;                                                               \
		if (dtype == TG_FLOAT32)                                                                   \
			floats[i] = (float) number;                                                            \
		else                                                                                       \
			doubles[i] = number;                                                                   \
	}

	if (step->copy != NULL && memchr(nulls, true, count) == NULL)
		missing = step->copy(dtype == TG_FLOAT32 ? (char *) floats : (char *) doubles,
							 (const char *) values, count);
	else if (step->source == SOURCE_JSON_VALUE)
		WRITE_EACH(json_number(layout, step, i, inputs))
	else if (step->reader.element == TG_ELEMENT_FLOAT8)
		WRITE_EACH(DatumGetFloat8(values[i]))
	else if (step->reader.element == TG_ELEMENT_FLOAT4)
		WRITE_EACH(DatumGetFloat4(values[i]))
	else if (step->reader.element == TG_ELEMENT_INT4)
		WRITE_EACH(DatumGetInt32(values[i]))
	else
		WRITE_EACH(tg_read_number(&step->reader, values[i]))
#undef WRITE_EACH
	return missing ? TG_ROW_MISSING : TG_ROW_COMPLETE;
}

static TgRowState
write_integers(const TgLayout *layout, const Step *step, char *const *inputs)
{
	const TgInput *input = &layout->signature->inputs[step->input];
	int64 *integers = (int64 *) inputs[step->input] + step->element;

	for (int i = 0; i < step->count; i++)
	{
		Datum value = layout->values[step->column + i];

		if (layout->nulls[step->column + i] && !input->has_marker)
			return TG_ROW_VOID;
		if (layout->nulls[step->column + i])
			integers[i] = input->marker;
		else if (step->reader.element == TG_ELEMENT_INT8)
			integers[i] = DatumGetInt64(value);
		else
			integers[i] = step->reader.element == TG_ELEMENT_INT4 ? DatumGetInt32(value)
																  : DatumGetInt16(value);
	}
	return TG_ROW_COMPLETE;
}

static TgRowState
write_strings(const TgLayout *layout, const Step *step, char *const *inputs)
{
	TgString *strings = (TgString *) inputs[step->input] + step->element;

	for (int i = 0; i < step->count; i++)
	{
		if (!layout->nulls[step->column + i])
			strings[i] = tg_read_text(&step->reader, layout->values[step->column + i]);
		else if (layout->signature->null_string != NULL && step->reader.element != TG_ELEMENT_BYTES)
			strings[i] = *layout->signature->null_string;
		else
			return TG_ROW_VOID;
	}
	return TG_ROW_COMPLETE;
}

static pg_noinline TgRowState
write_singles(const TgLayout *layout, const Step *step, char *const *inputs)
{
	TgRowState state = TG_ROW_COMPLETE;

	for (int i = 0; i < step->count; i++)
		state = tg_row_state_worse(state, write_single(layout, step, i, inputs));
	return state;
}

static pg_noinline TgRowState
write_new_whole(const TgLayout *layout, Step *step, char *const *inputs)
{
	TgTarget target = step_target(layout, step, 0, inputs);
	Datum value = layout->values[step->column];
	bool isnull = layout->nulls[step->column];
	bool moulded = !isnull && step->source == SOURCE_READER &&
				   step->reader.container != TG_CONTAINER_NONE &&
				   tg_dtype_is_float(target.input->declared);
	TgTensor tensor;
	TgType type;

	if (target.input->count < 0)
		return tg_target_store(&target, &step->whole, 0, layout->signature->null_string);
	if (moulded)
		value = PointerGetDatum(PG_DETOAST_DATUM(value));
	if (isnull || !read_value(step, value, &target, &tensor))
		return tg_target_store_null(&target, layout->signature->null_string);
	tg_match_shape(layout->signature, target.input, &tensor.type, &type);
	if (moulded)
		tg_mould_take(&step->mould, (struct varlena *) DatumGetPointer(value), &tensor, type.dtype);
	return tg_target_store(&target, &tensor, 0, layout->signature->null_string);
}

static TgRowState
write_whole(const TgLayout *layout, Step *step, char *const *inputs)
{
	TgRowState state;

	if (!layout->nulls[step->column] &&
		tg_mould_write(&step->mould, layout->values[step->column], inputs[step->input], &state))
		return state;
	return write_new_whole(layout, step, inputs);
}

static pg_noinline TgRowState
write_all(const TgLayout *layout, const Step *step, char *const *inputs)
{
	const TgSignature *signature = layout->signature;
	TgTarget target = step_target(layout, step, 0, inputs);
	TgRowState state = TG_ROW_COMPLETE;
	TgTensor tensor;
	int64 from = 0;

	if (layout->nulls[step->column] ||
		!read_value(step, layout->values[step->column], &target, &tensor))
		return TG_ROW_VOID;
	if (tg_type_count(&tensor.type) != signature->count)
		tg_match_wrong_count(signature, tg_type_count(&tensor.type));
	for (int i = 0; i < signature->ninputs; i++)
	{
		target = (TgTarget){&signature->inputs[i], 0, signature->inputs[i].count, inputs[i]};
		state = tg_row_state_worse(state,
								   tg_target_store(&target, &tensor, from, signature->null_string));
		from += target.count;
	}
	return state;
}

static inline TgRowState
write_step(const TgLayout *layout, Step *step, char *const *inputs)
{
	switch (step->method)
	{
		case METHOD_FLOAT32:
			return write_floats(layout, step, inputs, TG_FLOAT32);
		case METHOD_FLOAT64:
			return write_floats(layout, step, inputs, TG_FLOAT64);
		case METHOD_INT64:
			return write_integers(layout, step, inputs);
		case METHOD_STRINGS:
			return write_strings(layout, step, inputs);
		case METHOD_SINGLES:
			return write_singles(layout, step, inputs);
		case METHOD_WHOLE:
			return write_whole(layout, step, inputs);
		case METHOD_ALL:
			return write_all(layout, step, inputs);
	}
	pg_unreachable();
}

TgRowState
tg_layout_write(TgLayout *layout, char *const *inputs)
{
	TgRowState state = TG_ROW_COMPLETE;

	for (Step *step = layout->steps; step < layout->steps + layout->nsteps; step++)
		state = tg_row_state_worse(state, write_step(layout, step, inputs));
	return state;
}
