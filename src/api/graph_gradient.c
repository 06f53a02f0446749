/*
 * graph_gradient.c
 *	  tgraph.gradient: a model with gradients among its outputs.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/names.h"
#include "catalog/lookup.h"
#include "graph/spelling.h"
#include "train/differentiate.h"

PG_FUNCTION_INFO_V1(tg_graph_gradient);
Datum
tg_graph_gradient(PG_FUNCTION_ARGS)
{
	TgGraph *graph = tg_model_open(tg_model_argument_value(fcinfo, 0));
	const TgValue *of = tg_graph_lookup(graph, TextDatumGetCString(PG_GETARG_DATUM(1)));

	return tg_model_seal(tg_differentiate(graph, of, tg_values_by_name(graph, PG_GETARG_DATUM(2))));
}
