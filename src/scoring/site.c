/*
 * site.c
 *	  A place in a query where a model is called.
 *
 * The model is resolved whenever it is asked for, which is nearly free while nothing has changed.
 * A site can outlive a statement, as those in PL/pgSQL do, so it never assumes that nothing has.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/lookup.h"
#include "scoring/site.h"

/* The most models in one batch. */
#define MAX_SCORERS 64

/* Where the model changes, each has only a share of the rows. */
#define SHARED_BATCH_ROWS 128

struct TgSite
{
	TgModelRef *ref;
	bool by_name;
	TgColumns columns;
	int answers;
	int max_rows;
	bool mixed; /* recent batches have had several models */

	MemoryContext leases; /* of the scorers */
	TgScorer *current;
	TgLoadedModel *current_model;
	int count;
	TgScorer *scorers[MAX_SCORERS];
	size_t pinned_bytes; /* by all but the first */

	/* The arguments of tg_site_call. */
	Datum *values;
	bool *nulls;
};

TgSite *
tg_site_create(Oid model_type, TgColumns columns, int answers, int max_rows)
{
	TgSite *site = palloc0(sizeof(TgSite));

	site->ref = tg_model_ref_create(CurrentMemoryContext);
	site->by_name = model_type == TEXTOID;
	site->columns = columns;
	site->answers = answers;
	site->max_rows = max_rows;
	site->leases = AllocSetContextCreate(CurrentMemoryContext, "tgraph site", ALLOCSET_SMALL_SIZES);
	return site;
}

void
tg_site_release(TgSite *site)
{
	site->current = NULL;
	site->current_model = NULL;
	site->count = 0;
	site->pinned_bytes = 0;
	MemoryContextReset(site->leases);
}

static TgScorer *
find_scorer(TgSite *site, TgLoadedModel *model)
{
	MemoryContext previous;
	TgScorer *scorer;

	for (int i = 0; i < site->count; i++)
		if (tg_scorer_model(site->scorers[i]) == model)
			return site->scorers[i];
	if (site->max_rows == 1)
		tg_site_release(site);
	if (site->count > 0)
	{
		site->mixed = true;
		site->pinned_bytes += tg_cache_bytes(model);
	}
	previous = MemoryContextSwitchTo(site->leases);
	scorer =
		tg_scorer_acquire(model, &site->columns, site->answers,
						  site->mixed ? Min(site->max_rows, SHARED_BATCH_ROWS) : site->max_rows);
	MemoryContextSwitchTo(previous);
	return site->scorers[site->count++] = scorer;
}

TgScorer *
tg_site_scorer(TgSite *site, Datum argument)
{
	TgLoadedModel *model =
		site->by_name ? tg_model_by_name(site->ref, DatumGetTextPP(argument), GetUserId(), NULL)
					  : tg_model_by_value(site->ref, argument);

	if (model != site->current_model)
	{
		site->current = find_scorer(site, model);
		site->current_model = model;
	}
	return site->current;
}

bool
tg_site_is_full(const TgSite *site)
{
	return site->count == MAX_SCORERS || site->pinned_bytes > (size_t) tg_cache_size * 1024 / 2;
}

void
tg_site_run(TgSite *site)
{
	for (int i = 0; i < site->count; i++)
		tg_scorer_run(site->scorers[i]);
}

void
tg_site_clear(TgSite *site)
{
	if (site->count > 1)
		tg_site_release(site);
	else if (site->count == 1 && site->mixed && tg_scorer_is_full(site->scorers[0]))
	{
		site->mixed = false;
		tg_site_release(site);
	}
	else if (site->count == 1)
		tg_scorer_clear(site->scorers[0]);
}

static TgSite *
create_for_call(FunctionCallInfo fcinfo, TgAnswerKind kind)
{
	MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	TgSite *site = tg_site_create(get_fn_expr_argtype(fcinfo->flinfo, 0),
								  tg_columns_of_call(fcinfo, 1), TG_ANSWER_BIT(kind), 1);

	site->values = palloc(sizeof(Datum) * site->columns.count);
	site->nulls = palloc(site->columns.count);
	MemoryContextSwitchTo(previous);
	return site;
}

Datum
tg_site_call(FunctionCallInfo fcinfo, TgAnswerKind kind)
{
	TgSite *site = fcinfo->flinfo->fn_extra;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (site == NULL)
		site = fcinfo->flinfo->fn_extra = create_for_call(fcinfo, kind);
	for (int i = 0; i < site->columns.count; i++)
	{
		site->values[i] = PG_GETARG_DATUM(i + 1);
		site->nulls[i] = PG_ARGISNULL(i + 1);
	}
	return tg_scorer_score(tg_site_scorer(site, PG_GETARG_DATUM(0)), site->values, site->nulls,
						   kind, &fcinfo->isnull);
}
