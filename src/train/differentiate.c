/*
 * differentiate.c
 *	  Adding gradients to a graph whose inputs may have unknown lengths.
 */
#include "postgres.h"

#include "train/backward.h"
#include "train/differentiate.h"

/*
 * A batch must not look like an axis that is broadcast. Other axes may have filters run over them.
 */
#define BATCH_STAND_IN 2
#define OTHER_STAND_IN 32

/* 0 if all lengths are known. */
static int64
choose_stand_in(const TgGraph *graph)
{
	int64 stand_in = 0;
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgType *type = &((TgValue *) lfirst(cell))->declared->type;

		for (int axis = 0; axis < type->rank; axis++)
			if (type->dims[axis] == TG_UNKNOWN_DIM)
				stand_in = Max(stand_in, axis == 0 ? BATCH_STAND_IN : OTHER_STAND_IN);
	}
	return stand_in;
}

static TgValue *
float_counterpart(TgGraph *copy, const TgValue *original)
{
	TgValue *value = tg_graph_find(copy, original->name);

	if (value == NULL || !tg_value_is_typed(value))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("\"%s\" has no gradient: its shape depends on the data",
					   tg_name_text(original->name)));
	if (!tg_dtype_is_float(value->known.type.dtype))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for \"%s\": gradients need floats, found %s",
					   tg_name_text(original->name), tg_dtype_name(value->known.type.dtype)));
	return value;
}

TgGraph *
tg_differentiate(const TgGraph *graph, const TgValue *of, const List *wrt)
{
	int64 stand_in = choose_stand_in(graph);
	TgBuilder *builder = tg_builder_from(graph, stand_in);
	List *variables = NIL;
	TgValue **gradients;
	ListCell *cell;

	foreach(cell, wrt)
		variables = lappend(variables, float_counterpart(builder->graph, lfirst(cell)));
	gradients =
		tg_backward(builder, float_counterpart(builder->graph, of), variables, stand_in == 0);
	foreach(cell, variables)
	{
		TgValue *variable = lfirst(cell);
		TgValue *gradient = gradients[foreach_current_index(cell)];

		tg_builder_output(builder, gradient ? gradient : tg_emit_filled(builder, variable, 0),
						  psprintf("grad_%s", variable->name));
	}
	return builder->graph;
}
