/*
 * metrics.c
 *	  The aggregates that compare predictions with the truth.
 *
 * A row in which either is NULL or NaN is left out. The metrics that are means keep their state in
 * a float8 array, which is changed in place.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/array.h"

#include "api/aggregate.h"
#include "train/metrics.h"

PG_FUNCTION_INFO_V1(tg_squared_error_step);
PG_FUNCTION_INFO_V1(tg_absolute_error_step);
PG_FUNCTION_INFO_V1(tg_log_loss_step);
PG_FUNCTION_INFO_V1(tg_accuracy_step);
PG_FUNCTION_INFO_V1(tg_sums_combine);
PG_FUNCTION_INFO_V1(tg_mean_final);
PG_FUNCTION_INFO_V1(tg_rmse_final);
PG_FUNCTION_INFO_V1(tg_r2_final);
PG_FUNCTION_INFO_V1(tg_ranking_step);
PG_FUNCTION_INFO_V1(tg_ranking_serialize);
PG_FUNCTION_INFO_V1(tg_ranking_combine);
PG_FUNCTION_INFO_V1(tg_auc_final);
PG_FUNCTION_INFO_V1(tg_average_precision_final);
PG_FUNCTION_INFO_V1(tg_f1_step);
PG_FUNCTION_INFO_V1(tg_f1_serialize);
PG_FUNCTION_INFO_V1(tg_f1_combine);
PG_FUNCTION_INFO_V1(tg_f1_final);

typedef struct Sums
{
	double count;
	double terms;

	/* Of the truth, for R squared. */
	double mean;
	double squared_deviations;
} Sums;

/* What a step function learns of its arguments' types, once. */
typedef struct Arguments
{
	bool boolean_truth;
	TgLabelReader labels;
} Arguments;

static inline const Arguments *
arguments_of(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;

	if (function->fn_extra == NULL)
	{
		Arguments *arguments = MemoryContextAlloc(function->fn_mcxt, sizeof(Arguments));

		arguments->labels =
			tg_labels_prepare(get_fn_expr_argtype(function, 1), get_fn_expr_argtype(function, 2));
		arguments->boolean_truth = arguments->labels.readers[1].element == TG_ELEMENT_BOOL;
		function->fn_extra = arguments;
	}
	return function->fn_extra;
}

/* False if the row is to be left out. */
static inline bool
read_pair(FunctionCallInfo fcinfo, double *prediction, double *truth)
{
	/* Compilers convert a bool with a branch, which the rows make unpredictable. */
	static const double truths[] = {[false] = 0, [true] = 1};

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return false;
	*prediction = PG_GETARG_FLOAT8(1);
	*truth = arguments_of(fcinfo)->boolean_truth ? truths[PG_GETARG_BOOL(2)] : PG_GETARG_FLOAT8(2);
	return !isnan(*prediction) && !isnan(*truth);
}

static bool
is_positive(double truth)
{
	if (truth != 0 && fabs(truth) != 1)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the truth must be a boolean, 1, 0 or -1, but is %g", truth),
			errhint("Pass the prediction first, and then a comparison with the positive class."));
	return truth == 1;
}

static Sums *
sums_in(ArrayType *array)
{
	if (ARR_NDIM(array) != 1 || ARR_DIMS(array)[0] != sizeof(Sums) / sizeof(double) ||
		ARR_HASNULL(array) || ARR_ELEMTYPE(array) != FLOAT8OID)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the state of a metric must be an array of four numbers"));
	return (Sums *) ARR_DATA_PTR(array);
}

/* Returns the state with more merged into it, by Chan's rule for the deviations. */
static pg_attribute_always_inline Datum
add_sums(FunctionCallInfo fcinfo, Sums more)
{
	ArrayType *state = AggCheckCallContext(fcinfo, NULL) ? PG_GETARG_ARRAYTYPE_P(0)
														 : PG_GETARG_ARRAYTYPE_P_COPY(0);
	Sums *sums = sums_in(state);
	double shift = more.mean - sums->mean;
	double share = more.count / Max(sums->count + more.count, 1);

	sums->squared_deviations += more.squared_deviations + sums->count * share * shift * shift;
	sums->mean += share * shift;
	sums->terms += more.terms;
	sums->count += more.count;
	PG_RETURN_ARRAYTYPE_P(state);
}

Datum
tg_squared_error_step(PG_FUNCTION_ARGS)
{
	double prediction;
	double truth;

	if (!read_pair(fcinfo, &prediction, &truth))
		return PG_GETARG_DATUM(0);
	return add_sums(fcinfo, (Sums){1, (prediction - truth) * (prediction - truth), truth});
}

Datum
tg_absolute_error_step(PG_FUNCTION_ARGS)
{
	double prediction;
	double truth;

	if (!read_pair(fcinfo, &prediction, &truth))
		return PG_GETARG_DATUM(0);
	return add_sums(fcinfo, (Sums){1, fabs(prediction - truth)});
}

Datum
tg_log_loss_step(PG_FUNCTION_ARGS)
{
	double probability;
	double truth;

	if (!read_pair(fcinfo, &probability, &truth))
		return PG_GETARG_DATUM(0);
	if (probability < 0 || probability > 1)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a probability must be between 0 and 1, but is %g", probability));
	if (!is_positive(truth))
		probability = 1 - probability;
	return add_sums(fcinfo, (Sums){1, -log(Min(Max(probability, DBL_EPSILON), 1 - DBL_EPSILON))});
}

Datum
tg_accuracy_step(PG_FUNCTION_ARGS)
{
	uint64 keys[2];

	if (!tg_labels_read(&arguments_of(fcinfo)->labels, PG_GETARG_DATUM(1), PG_GETARG_DATUM(2),
						keys))
		return PG_GETARG_DATUM(0);
	return add_sums(fcinfo, (Sums){1, keys[0] == keys[1]});
}

Datum
tg_sums_combine(PG_FUNCTION_ARGS)
{
	return add_sums(fcinfo, *sums_in(PG_GETARG_ARRAYTYPE_P(1)));
}

Datum
tg_mean_final(PG_FUNCTION_ARGS)
{
	const Sums *sums = sums_in(PG_GETARG_ARRAYTYPE_P(0));

	if (sums->count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(sums->terms / sums->count);
}

Datum
tg_rmse_final(PG_FUNCTION_ARGS)
{
	const Sums *sums = sums_in(PG_GETARG_ARRAYTYPE_P(0));

	if (sums->count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(sqrt(sums->terms / sums->count));
}

Datum
tg_r2_final(PG_FUNCTION_ARGS)
{
	const Sums *sums = sums_in(PG_GETARG_ARRAYTYPE_P(0));

	if (sums->count < 2)
		PG_RETURN_NULL();
	if (sums->squared_deviations == 0)
		PG_RETURN_FLOAT8(sums->terms == 0);
	PG_RETURN_FLOAT8(1 - sums->terms / sums->squared_deviations);
}

static TgRanking *
ranking_of(FunctionCallInfo fcinfo)
{
	TgRanking *ranking = tg_aggregate_state(fcinfo);

	if (ranking == NULL)
	{
		ranking = MemoryContextAlloc(tg_aggregate_context(fcinfo), sizeof(TgRanking));
		for (int kind = 0; kind < 2; kind++)
			ranking->scores[kind] = tg_rows_create_for_aggregate(sizeof(double), fcinfo);
	}
	return ranking;
}

Datum
tg_ranking_step(PG_FUNCTION_ARGS)
{
	TgRanking *ranking;
	double score;
	double truth;

	if (!read_pair(fcinfo, &score, &truth))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	ranking = ranking_of(fcinfo);
	*(double *) tg_rows_add(ranking->scores[is_positive(truth)], 1) = score;
	PG_RETURN_POINTER(ranking);
}

Datum
tg_ranking_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData message;

	pq_begintypsend(&message);
	for (int kind = 0; kind < 2; kind++)
		tg_rows_send(ranking_of(fcinfo)->scores[kind], &message);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

Datum
tg_ranking_combine(PG_FUNCTION_ARGS)
{
	TgRanking *ranking;
	StringInfoData message;

	if (!tg_aggregate_message(fcinfo, &message))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	ranking = ranking_of(fcinfo);
	for (int kind = 0; kind < 2; kind++)
		tg_rows_receive(ranking->scores[kind], &message);
	pq_getmsgend(&message);
	PG_RETURN_POINTER(ranking);
}

Datum
tg_auc_final(PG_FUNCTION_ARGS)
{
	double area;
	double precision;

	tg_ranking_measure(ranking_of(fcinfo), &area, &precision);
	if (isnan(area))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(area);
}

Datum
tg_average_precision_final(PG_FUNCTION_ARGS)
{
	double area;
	double precision;

	tg_ranking_measure(ranking_of(fcinfo), &area, &precision);
	PG_RETURN_FLOAT8(precision);
}

static TgConfusion *
confusion_of(FunctionCallInfo fcinfo)
{
	TgConfusion *confusion = tg_aggregate_state(fcinfo);

	return confusion ? confusion : tg_confusion_create(tg_aggregate_context(fcinfo));
}

Datum
tg_f1_step(PG_FUNCTION_ARGS)
{
	const TgLabelReader *labels = &arguments_of(fcinfo)->labels;
	bool has_positive = PG_NARGS() > 3 && !PG_ARGISNULL(3);
	TgConfusion *confusion;
	uint64 keys[2];
	uint64 positive;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) ||
		!tg_labels_read(labels, PG_GETARG_DATUM(1), PG_GETARG_DATUM(2), keys))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	if (has_positive)
		positive = tg_labels_parse(
			labels, tg_read_text(&(TgReader){TEXTOID, TG_CONTAINER_NONE, TG_ELEMENT_TEXT},
								 PG_GETARG_DATUM(3)));
	confusion = confusion_of(fcinfo);
	tg_confusion_add(confusion, keys, has_positive ? &positive : NULL);
	PG_RETURN_POINTER(confusion);
}

Datum
tg_f1_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData message;

	pq_begintypsend(&message);
	tg_confusion_send(confusion_of(fcinfo), &message);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

Datum
tg_f1_combine(PG_FUNCTION_ARGS)
{
	TgConfusion *confusion;
	StringInfoData message;

	if (!tg_aggregate_message(fcinfo, &message))
		return tg_aggregate_return(fcinfo, tg_aggregate_state(fcinfo));
	confusion = confusion_of(fcinfo);
	tg_confusion_receive(confusion, &message);
	pq_getmsgend(&message);
	PG_RETURN_POINTER(confusion);
}

Datum
tg_f1_final(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(tg_confusion_f1(confusion_of(fcinfo)));
}
