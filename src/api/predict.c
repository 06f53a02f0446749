/*
 * predict.c
 *	  The predict functions, as they run one row a call. The batch node stands in for them where it
 *	  can, and knows them by what their support function says.
 */
#include "postgres.h"

#include "scoring/site.h"

PG_FUNCTION_INFO_V1(tg_predict);
Datum
tg_predict(PG_FUNCTION_ARGS)
{
	return tg_site_call(fcinfo, TG_ANSWER_NUMBER);
}

PG_FUNCTION_INFO_V1(tg_predict_label);
Datum
tg_predict_label(PG_FUNCTION_ARGS)
{
	return tg_site_call(fcinfo, TG_ANSWER_LABEL);
}

PG_FUNCTION_INFO_V1(tg_predict_proba);
Datum
tg_predict_proba(PG_FUNCTION_ARGS)
{
	return tg_site_call(fcinfo, TG_ANSWER_PROBA);
}

PG_FUNCTION_INFO_V1(tg_predict_tensor);
Datum
tg_predict_tensor(PG_FUNCTION_ARGS)
{
	return tg_site_call(fcinfo, TG_ANSWER_TENSOR);
}
