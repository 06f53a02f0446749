/*
 * layout.c
 *	  Choosing the steps that write a flat list of SQL values into a model's inputs.
 *
 * Neighbouring columns of one type that go to neighbouring elements are one step.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "features/match.h"
#include "features/steps.h"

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
	for (Step *step = layout->steps; step < layout->steps + layout->nsteps; step++)
		if (step->method <= METHOD_FLOAT64 && step->source == SOURCE_READER)
			step->copy = tg_copy_of_datums(step->reader.element, layout->types[step->input].dtype,
										   step->count);

	/* Separate values for an input of unknown length are a flat tensor; a string stands alone. */
	if (signature->count < 0 && !layout->open)
	{
		TgType given = TG_TYPE(TG_UNTYPED, count);

		given.rank = count > 1 || signature->inputs[0].declared != TG_STRING;
		tg_match_shape(layout->signature, &signature->inputs[0], &given, &layout->types[0]);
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

const TgMould *
tg_layout_mould(const TgLayout *layout)
{
	return layout->nsteps == 1 && layout->steps[0].method == METHOD_WHOLE ? &layout->steps[0].mould
																		  : NULL;
}
