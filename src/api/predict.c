/*
 * predict.c
 *	  The predict functions, as they run one row a call. The batch node stands in for them where it
 *	  can.
 */
#include "postgres.h"

#include "nodes/supportnodes.h"

#include "scoring/cost.h"
#include "scoring/one_row.h"
#include "scoring/simplify.h"

PG_FUNCTION_INFO_V1(tg_predict);
Datum
tg_predict(PG_FUNCTION_ARGS)
{
	return tg_one_row_call(fcinfo, TG_ANSWER_NUMBER);
}

PG_FUNCTION_INFO_V1(tg_predict_label);
Datum
tg_predict_label(PG_FUNCTION_ARGS)
{
	return tg_one_row_call(fcinfo, TG_ANSWER_LABEL);
}

PG_FUNCTION_INFO_V1(tg_predict_proba);
Datum
tg_predict_proba(PG_FUNCTION_ARGS)
{
	return tg_one_row_call(fcinfo, TG_ANSWER_PROBA);
}

PG_FUNCTION_INFO_V1(tg_predict_tensor);
Datum
tg_predict_tensor(PG_FUNCTION_ARGS)
{
	return tg_one_row_call(fcinfo, TG_ANSWER_TENSOR);
}

static SupportRequestCost *
answer_cost(SupportRequestCost *request)
{
	request->startup = 0;
	if (request->node == NULL || !IsA(request->node, FuncExpr))
		return NULL;
	return tg_cost_of_call((FuncExpr *) request->node, &request->per_tuple) ? request : NULL;
}

PG_FUNCTION_INFO_V1(tg_predict_support);
Datum
tg_predict_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);
	const SupportRequestSimplify *simplify = (const SupportRequestSimplify *) request;

	if (IsA(request, SupportRequestCost))
		PG_RETURN_POINTER(answer_cost((SupportRequestCost *) request));
	if (IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(tg_simplify_call(simplify->root, simplify->fcall));
	PG_RETURN_POINTER(NULL);
}
