/*
 * layout.c
 *	  The steps that write a flat list of SQL values into a model's inputs.
 *
 * Neighbouring columns of one type that go to neighbouring elements are one step. Numbers for a
 * float input, integers for an int64 one and text for a string one have loops of their own;
 * anything else is read as a tensor first.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "features/decimal.h"
#include "features/json.h"
#include "features/layout.h"
#include "features/match.h"
#include "features/packing.h"
#include "features/target.h"

typedef enum Source
{
	SOURCE_READER,
	SOURCE_JSON_VALUE,
	SOURCE_JSON,   /* json or jsonb */
	SOURCE_LITERAL /* of type unknown: a C string */
} Source;

typedef enum Method
{
	METHOD_FLOAT32, /* each column is a number for one element */
	METHOD_FLOAT64,
	METHOD_INT64,
	METHOD_STRINGS,
	METHOD_SINGLES, /* each column is one element, of any kind */
	METHOD_WHOLE,	/* one column is an input */
	METHOD_ALL		/* one column is all of them */
} Method;

typedef struct Step
{
	Method method;
	int column;
	int count; /* of columns */
	int input;
	int element;
	Source source;
	TgReader reader;
	TgTensor whole; /* the current row's value, if it decides the input's shape */
	TgMould mould;	/* of the last value that fitted an input of fixed shape */
} Step;

struct TgLayout
{
	const TgSignature *signature;
	List *columns;
	int nsteps;
	Step *steps;
	bool open;			 /* some input takes its shape from each row */
	TgType *types;		 /* of the inputs, for the current row */
	const Datum *values; /* of the current row */
	const bool *nulls;
};

/* False if values of this type cannot be features. */
static bool
choose_source(Step *step, Oid type)
{
	step->source = SOURCE_READER;
	if (type != TG_JSON_VALUE_TYPE && tg_reader_init(&step->reader, type))
		return true;
	step->reader.type = type == TG_JSON_VALUE_TYPE ? type : getBaseType(type);
	if (type == TG_JSON_VALUE_TYPE)
		step->source = SOURCE_JSON_VALUE;
	else if (type == UNKNOWNOID)
		step->source = SOURCE_LITERAL;
	else if (step->reader.type == JSONBOID || step->reader.type == JSONOID)
		step->source = SOURCE_JSON;
	return step->source != SOURCE_READER;
}

/* The elements that a step's i-th column goes to. */
static TgTarget
step_target(const TgLayout *layout, const Step *step, int i, char *const *inputs)
{
	bool whole = step->method >= METHOD_WHOLE;
	TgTarget target = {&layout->signature->inputs[step->input], step->element + i, 1,
					   inputs ? inputs[step->input] : NULL};

	if (whole)
		target.count = target.input->count < 0 && inputs != NULL
						   ? tg_type_count(&layout->types[step->input])
						   : target.input->count;
	return target;
}

static Method
choose_method(const Step *step, const TgInput *input, const TgMatch *match)
{
	bool is_number = step->source == SOURCE_READER && tg_reader_is_number(&step->reader);
	bool is_integer = is_number && step->reader.element >= TG_ELEMENT_INT2 &&
					  step->reader.element <= TG_ELEMENT_INT8;
	bool is_text = step->source == SOURCE_READER && tg_reader_is_text(&step->reader);
	bool needs_no_check = tg_dtype_is_float(input->declared)
							  ? is_number || step->source == SOURCE_JSON_VALUE
							  : is_integer && input->declared == TG_INT64;

	if (match->input == TG_ALL_INPUTS)
		return METHOD_ALL;
	if (match->element == TG_WHOLE_INPUT && input->count != 1)
		return METHOD_WHOLE;
	if (needs_no_check && input->type.dtype == TG_FLOAT32)
		return METHOD_FLOAT32;
	if (needs_no_check && input->type.dtype == TG_FLOAT64)
		return METHOD_FLOAT64;
	if (is_integer && input->type.dtype == TG_INT64)
		return METHOD_INT64;
	return is_text && input->declared == TG_STRING ? METHOD_STRINGS : METHOD_SINGLES;
}

/* Whether the column's type can hold what the step writes. */
static bool
type_fits(const Step *step, const TgInput *input)
{
	if (step->source != SOURCE_READER || step->reader.element == TG_ELEMENT_ANY ||
		step->method == METHOD_ALL)
		return true;
	return (step->reader.element >= TG_ELEMENT_TEXT) == (input->declared == TG_STRING);
}

static bool
continues(const Step *last, const Step *next)
{
	return last->method == next->method && last->method < METHOD_WHOLE &&
		   last->reader.type == next->reader.type && last->input == next->input &&
		   last->column + last->count == next->column &&
		   last->element + last->count == next->element;
}

static void
add_step(TgLayout *layout, const TgMatch *match, Oid type)
{
	Step step = {.column = match->column,
				 .count = 1,
				 .input = Max(match->input, 0),
				 .element = Max(match->element, 0)};
	const TgInput *input = &layout->signature->inputs[step.input];
	bool readable = choose_source(&step, type);

	step.reader.integers = tg_dtype_is_integer(input->declared);
	step.method = choose_method(&step, input, match);
	if (!readable || !type_fits(&step, input))
	{
		TgTarget target = step_target(layout, &step, 0, NULL);

		tg_target_refuse(&target, format_type_be(type));
	}
	layout->open |= step.method == METHOD_WHOLE && input->count < 0;
	layout->columns = lappend_int(layout->columns, match->column);
	if (layout->nsteps > 0 && continues(&layout->steps[layout->nsteps - 1], &step))
		layout->steps[layout->nsteps - 1].count++;
	else
		layout->steps[layout->nsteps++] = step;
}

static bool *
find_single_columns(const TgColumns *columns)
{
	bool *single = palloc(columns->count);

	for (int i = 0; i < columns->count; i++)
	{
		Step step = {0};

		if (i > 0 && columns->types[i] == columns->types[i - 1])
			single[i] = single[i - 1];
		else
			single[i] =
				!OidIsValid(columns->types[i]) || !choose_source(&step, columns->types[i]) ||
				(step.source == SOURCE_READER && step.reader.container == TG_CONTAINER_NONE);
	}
	return single;
}

static void
fit_input(const TgLayout *layout, const TgInput *input, const TgType *given, TgType *type)
{
	if (tg_input_fit(input, given, type))
		return;
	if (given->rank == 1 && input->count >= 0 && layout->signature->ninputs == 1)
		tg_match_wrong_count(layout->signature, given->dims[0]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("input \"%s\" takes shape %s, found %s", input->name, tg_input_shape_text(input),
				   tg_shape_text(given)),
			errhint("Pass one example, without the batch axis."));
}

TgLayout *
tg_layout_create(const TgSignature *signature, const TgColumns *columns)
{
	TgLayout *layout = palloc0(sizeof(TgLayout));
	bool *single = find_single_columns(columns);
	int count;
	TgMatch *matches = tg_match_columns(signature, columns, single, &count);

	layout->signature = signature;
	layout->steps = palloc(sizeof(Step) * count);
	layout->types = palloc(sizeof(TgType) * signature->ninputs);
	for (int i = 0; i < signature->ninputs; i++)
		layout->types[i] = signature->inputs[i].type;
	for (int i = 0; i < count; i++)
		add_step(layout, &matches[i], columns->types[matches[i].column]);

	/* Separate values for an input of unknown length are a flat tensor; a string stands alone. */
	if (signature->count < 0 && !layout->open)
	{
		TgType given = TG_TYPE(TG_UNTYPED, count);

		given.rank = count > 1 || signature->inputs[0].declared != TG_STRING;
		fit_input(layout, &signature->inputs[0], &given, &layout->types[0]);
	}
	pfree(matches);
	pfree(single);
	return layout;
}

const List *
tg_layout_columns(const TgLayout *layout)
{
	return layout->columns;
}

const TgPacking *
tg_layout_packing(const TgLayout *layout, const int *offsets)
{
	TgPacked *features = palloc(sizeof(TgPacked) * list_length(layout->columns));
	int count = 0;

	for (const Step *step = layout->steps; step < layout->steps + layout->nsteps; step++)
	{
		if (step->method > METHOD_INT64 || step->source != SOURCE_READER)
			return NULL;
		for (int i = 0; i < step->count; i++)
			features[count++] =
				(TgPacked){offsets[step->column + i], step->reader.element, step->input,
						   step->element + i, layout->types[step->input].dtype};
	}
	return tg_packing_create(features, count);
}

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
			fit_input(layout, target.input, &step->whole.type, &layout->types[step->input]);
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

	if (step->source == SOURCE_JSON_VALUE)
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
	fit_input(layout, target.input, &tensor.type, &type);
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
