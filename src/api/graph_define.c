/*
 * graph_define.c
 *	  tgraph.define: a model from its definition.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "frontend/define/define.h"
#include "model/model.h"

PG_FUNCTION_INFO_V1(tg_graph_define);
Datum
tg_graph_define(PG_FUNCTION_ARGS)
{
	const TgGraph *base;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	base = PG_ARGISNULL(1) ? NULL : tg_model_open(PG_GETARG_DATUM(1));
	return tg_model_seal(tg_define(TextDatumGetCString(PG_GETARG_DATUM(0)), base));
}
