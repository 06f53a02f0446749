/*
 * site.c
 *	  A place in a query where a model is called.
 *
 * The model is resolved whenever it is asked for, which is nearly free while nothing has changed.
 * A site can outlive a statement, as those in PL/pgSQL do, so it never assumes that nothing has.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/lookup.h"
#include "scoring/site.h"

/* The most models that a site holds on to. */
#define MAX_HELD 2048

/* Where the model changes, each has only a share of the rows. */
#define SHARED_BATCH_ROWS 128

typedef struct Held
{
	TgLoadedModel *model;
	TgScorer *scorer;
	bool busy;
	char status;
} Held;

#define SH_PREFIX held
#define SH_ELEMENT_TYPE Held
#define SH_KEY_TYPE TgLoadedModel *
#define SH_KEY model
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (uintptr_t) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct TgSite
{
	TgModelRef *ref;
	bool by_name;
	TgColumns columns;
	int answers;
	int max_rows;

	/* The scorers that are held, by model. The first has room for a full batch. */
	MemoryContext leases;
	held_hash *held; /* NULL where rows come one at a time, as there is then only the current one */
	TgScorer *first;
	size_t held_bytes; /* of the others' models */
	List *busy;		   /* the scorers that have been handed out since the last tg_site_clear */
	TgScorer *current;
	TgLoadedModel *current_model;

	/* The arguments of tg_site_call. */
	Datum *values;
	bool *nulls;
};

TgSite *
tg_site_create(Oid model_type, TgColumns columns, int answers, int max_rows)
{
	TgSite *site = palloc0(sizeof(TgSite));

	site->ref = tg_model_ref_create(CurrentMemoryContext);
	site->by_name = tg_model_type_is_name(model_type);
	site->columns = columns;
	site->answers = answers;
	site->max_rows = max_rows;
	site->leases = AllocSetContextCreate(CurrentMemoryContext, "tgraph site", ALLOCSET_SMALL_SIZES);
	return site;
}

void
tg_site_release(TgSite *site)
{
	site->held = NULL;
	site->held_bytes = 0;
	site->busy = NIL;
	site->first = site->current = NULL;
	site->current_model = NULL;
	MemoryContextReset(site->leases);
}

static TgScorer *
hold_scorer(TgSite *site, TgLoadedModel *model)
{
	Held *held;
	bool found;

	if (site->held == NULL)
		site->held = held_create(site->leases, 4, NULL);
	held = held_lookup(site->held, model);
	if (held == NULL)
	{
		int rows = site->first == NULL ? site->max_rows : Min(site->max_rows, SHARED_BATCH_ROWS);
		TgScorer *scorer = tg_scorer_acquire(model, &site->columns, site->answers, rows);

		held = held_insert(site->held, model, &found);
		held->scorer = scorer;
		held->busy = false;
		if (site->first == NULL)
			site->first = scorer;
		else
			site->held_bytes += tg_cache_bytes(model);
	}
	if (!held->busy)
		site->busy = lappend(site->busy, held->scorer);
	held->busy = true;
	return held->scorer;
}

static TgScorer *
switch_scorer(TgSite *site, TgLoadedModel *model)
{
	MemoryContext previous;
	TgScorer *scorer;

	if (site->max_rows == 1)
		tg_site_release(site);
	previous = MemoryContextSwitchTo(site->leases);
	scorer = site->max_rows == 1 ? tg_scorer_acquire(model, &site->columns, site->answers, 1)
								 : hold_scorer(site, model);
	MemoryContextSwitchTo(previous);
	return scorer;
}

TgScorer *
tg_site_scorer(TgSite *site, Datum argument)
{
	TgLoadedModel *model =
		site->by_name ? tg_model_by_name(site->ref, DatumGetTextPP(argument), GetUserId(), NULL)
					  : tg_model_by_value(site->ref, argument);

	if (model != site->current_model)
	{
		site->current = switch_scorer(site, model);
		site->current_model = model;
	}
	return site->current;
}

bool
tg_site_is_full(const TgSite *site)
{
	return site->held->members >= MAX_HELD || site->held_bytes > (size_t) tg_cache_size * 1024 / 2;
}

void
tg_site_run(TgSite *site)
{
	ListCell *cell;

	foreach(cell, site->busy)
		tg_scorer_run(lfirst(cell));
}

void
tg_site_clear(TgSite *site)
{
	ListCell *cell;

	if (site->busy == NIL)
		return;

	/* A model that has a batch to itself gets a larger one next time. */
	if (tg_site_is_full(site) || (list_length(site->busy) == 1 && site->current != site->first &&
								  tg_scorer_is_full(site->current)))
	{
		tg_site_release(site);
		return;
	}
	foreach(cell, site->busy)
	{
		tg_scorer_clear(lfirst(cell));
		if (lfirst(cell) != site->current)
			held_lookup(site->held, tg_scorer_model(lfirst(cell)))->busy = false;
	}
	linitial(site->busy) = site->current;
	site->busy = list_truncate(site->busy, 1);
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
