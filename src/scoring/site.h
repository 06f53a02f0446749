/*
 * site.h
 *	  The models of one call in a batch node, where they may change from row to row.
 */
#ifndef TG_SCORING_SITE_H
#define TG_SCORING_SITE_H

#include "features/scorer.h"

typedef struct TgSite TgSite;

/* It lives in the current memory context, and borrows the columns' arrays. */
extern TgSite *tg_site_create(Oid model_type, TgColumns columns, int answers, int max_rows);

/* The scorer for the value of a MODEL argument. It lasts until the next tg_site_clear, and for as
 * long after as no other model is asked for. */
extern TgScorer *tg_site_scorer(TgSite *site, Datum model);

/* Whether the site should not be asked for another model before it is cleared. */
extern bool tg_site_is_full(const TgSite *site);

/* These apply to every scorer that has been handed out. */
extern void tg_site_run(TgSite *site);
extern void tg_site_clear(TgSite *site);

/* Gives all of them back. */
extern void tg_site_release(TgSite *site);

#endif /* TG_SCORING_SITE_H */
