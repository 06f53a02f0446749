/*
 * lengths.c
 *	  Unknown lengths, such as the n of float32[n, 4].
 *
 * Ops infer only concrete shapes, so a number stands in for every unknown length. It is one that
 * does not broadcast, is large enough for any window and divides well, so that what is accepted
 * holds for other lengths too. A length is known if it stays the same with a second stand-in.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "frontend/define/internal.h"

#define STAND_IN 672
#define SECOND_STAND_IN 1056

/* An imported graph may have limits that it does not declare, but one row always fits it. */
#define BASE_STAND_IN 1
#define SECOND_BASE_STAND_IN 2

int64
tg_define_stand_in(const TgGraph *base)
{
	ListCell *cell;

	if (base == NULL)
		return STAND_IN;

	/* One is too short for the windows that slide over other axes than the first. */
	foreach(cell, base->inputs)
	{
		const TgType *type = &((TgValue *) lfirst(cell))->declared->type;

		for (int axis = 1; axis < type->rank && type->rank > 3; axis++)
			if (type->dims[axis] == TG_UNKNOWN_DIM)
				return STAND_IN;
	}
	return BASE_STAND_IN;
}

static TgValue *
shadow_of(const TgDefiner *definer, const TgValue *value)
{
	return value ? list_nth(definer->shadow_values, value->id) : NULL;
}

/* Adds what the shadow lacks. A node's outputs are numbered after its inputs, and in a row. */
static void
update_shadow(TgDefiner *definer)
{
	const List *values = definer->builder->graph->values;

	if (definer->shadow == NULL)
	{
		definer->shadow = tg_builder_create();
		definer->shadow->stand_in =
			definer->builder->stand_in == STAND_IN ? SECOND_STAND_IN : SECOND_BASE_STAND_IN;
	}
	while (list_length(definer->shadow_values) < list_length(values))
	{
		const TgValue *value = list_nth(values, list_length(definer->shadow_values));
		const TgNode *node = value->producer;
		TgValue **inputs;
		TgValue **outputs;

		if (node == NULL)
		{
			definer->shadow_values =
				lappend(definer->shadow_values,
						tg_value_is_constant(value)
							? tg_builder_constant(definer->shadow, &value->known)
							: tg_builder_input(definer->shadow, NULL, value->declared));
			continue;
		}
		inputs = palloc(node->ninputs * sizeof(TgValue *));
		for (int i = 0; i < node->ninputs; i++)
			inputs[i] = shadow_of(definer, node->inputs[i]);
		outputs = tg_builder_copy_node(definer->shadow, node, inputs);
		for (int i = 0; i < node->noutputs; i++)
			definer->shadow_values = lappend(definer->shadow_values, outputs[i]);
	}
}

bool
tg_define_length_is_known(TgDefiner *definer, const TgValue *value, int axis)
{
	const TgType *other;

	update_shadow(definer);
	other = &shadow_of(definer, value)->known.type;
	return other->rank == value->known.type.rank &&
		   other->dims[axis] == value->known.type.dims[axis];
}

/* The name that all unknown lengths share, or "?"; NULL if there are none. */
static const char *
unknown_length_name(const TgGraph *graph)
{
	const char *shared = NULL;
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgDeclared *declared = ((TgValue *) lfirst(cell))->declared;

		for (int axis = 0; axis < declared->type.rank; axis++)
		{
			const char *name = declared->dim_names[axis];

			if (declared->type.dims[axis] == TG_UNKNOWN_DIM)
				shared = name && (shared == NULL || strcmp(shared, name) == 0) ? name : "?";
		}
	}
	return shared;
}

char *
tg_define_hide_stand_ins(const TgDefiner *definer, const char *message)
{
	const char *name = definer->builder && definer->builder->stand_in == STAND_IN
						   ? unknown_length_name(definer->builder->graph)
						   : NULL;
	StringInfoData text;

	initStringInfo(&text);
	while (*message != '\0')
	{
		size_t digits = strspn(message, "0123456789");
		long number = digits > 0 ? strtol(message, NULL, 10) : 0;

		if (name != NULL && (number == STAND_IN || number == SECOND_STAND_IN))
			appendStringInfoString(&text, tg_name_text(name));
		else
			appendBinaryStringInfo(&text, message, (int) Max(digits, 1));
		message += Max(digits, 1);
	}
	return text.data;
}
