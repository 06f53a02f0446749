/*
 * steps.h
 *	  The inside of a layout: layout.c chooses its steps once, and steps.c takes them for each row.
 */
#ifndef TG_FEATURES_STEPS_H
#define TG_FEATURES_STEPS_H

#include "features/layout.h"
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
	TgCopyFn copy;	/* for a row in which none of the columns is NULL; may be NULL */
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

/* The elements that a step's i-th column goes to. */
static inline TgTarget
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

#endif /* TG_FEATURES_STEPS_H */
