/*
 * site.c
 *	  The models of one call in a batch node, where they may change from row to row.
 *
 * Their scorers are held by content hash, so a model that comes again is not looked up in the
 * cache.
 */
#include "postgres.h"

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
	TgModelHash hash;
	TgScorer *scorer;
	bool busy;
	char status;
} Held;

static inline uint32
first_bytes(const TgModelHash *hash)
{
	uint32 bytes;

	memcpy(&bytes, hash, sizeof(bytes));
	return bytes;
}

#define SH_PREFIX held
#define SH_ELEMENT_TYPE Held
#define SH_KEY_TYPE TgModelHash
#define SH_KEY hash
#define SH_HASH_KEY(table, key) first_bytes(&(key))
#define SH_EQUAL(table, a, b) tg_model_hash_equal(&(a), &(b))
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
	held_hash *held;
	TgScorer *first;
	size_t held_bytes; /* of the others' models */
	List *busy;		   /* the scorers that have been handed out since the last tg_site_clear */
	Held *current;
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
	site->first = NULL;
	site->current = NULL;
	MemoryContextReset(site->leases);
}

static pg_noinline Held *
hold_model(TgSite *site, TgLoadedModel *model)
{
	MemoryContext previous = MemoryContextSwitchTo(site->leases);
	int rows = site->first == NULL ? site->max_rows : Min(site->max_rows, SHARED_BATCH_ROWS);
	TgScorer *scorer = tg_scorer_acquire(model, &site->columns, site->answers, rows);
	Held *held;

	if (site->first == NULL)
	{
		site->held = held_create(site->leases, 4, NULL);
		site->first = scorer;
	}
	else
		site->held_bytes += tg_cache_bytes(model);
	held = held_insert(site->held, model->hash, &(bool){false});
	held->scorer = scorer;
	held->busy = false;
	MemoryContextSwitchTo(previous);
	return held;
}

TgScorer *
tg_site_scorer(TgSite *site, Datum argument)
{
	TgLoadedModel *named =
		site->by_name ? tg_model_by_name(site->ref, DatumGetTextPP(argument), GetUserId(), NULL)
					  : NULL;
	TgModelHash hash = named != NULL ? named->hash : tg_model_value_hash(argument);
	Held *held = site->current;

	if (held == NULL || !tg_model_hash_equal(&held->hash, &hash))
		held = site->held != NULL ? held_lookup(site->held, hash) : NULL;
	if (held == NULL)
		held = hold_model(site, named != NULL ? named : tg_model_by_value(site->ref, argument));
	if (!held->busy)
	{
		MemoryContext previous = MemoryContextSwitchTo(site->leases);

		site->busy = lappend(site->busy, held->scorer);
		held->busy = true;
		MemoryContextSwitchTo(previous);
	}
	site->current = held;
	return held->scorer;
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
	if (tg_site_is_full(site) ||
		(list_length(site->busy) == 1 && site->current->scorer != site->first &&
		 tg_scorer_is_full(site->current->scorer)))
	{
		tg_site_release(site);
		return;
	}
	foreach(cell, site->busy)
	{
		tg_scorer_clear(lfirst(cell));
		if (lfirst(cell) != site->current->scorer)
			held_lookup(site->held, tg_scorer_model(lfirst(cell))->hash)->busy = false;
	}
	linitial(site->busy) = site->current->scorer;
	site->busy = list_truncate(site->busy, 1);
}
