/*
 * scorer.h
 *	  Rows in, answers out. One row a call, the batch node and triggers all score through this:
 *
 *		row = tg_scorer_add(scorer, values, nulls);		until tg_scorer_is_full
 *		tg_scorer_run(scorer);
 *		tg_scorer_answer(scorer, row, kind, &isnull);	for each row
 *		tg_scorer_clear(scorer);
 *
 * Nothing is allocated for a row that outlives the next tg_scorer_clear.
 */
#ifndef TG_FEATURES_SCORER_H
#define TG_FEATURES_SCORER_H

#include "features/answer.h"
#include "features/binding.h"

typedef struct TgScorer TgScorer;

/* The setting tgraph.batch_size. */
extern int tg_batch_size;

/*
 * An empty scorer for up to max_rows rows at a time, and for the kinds whose bits are in answers.
 * It pins the model. It is the caller's until the current memory
 * context is reset. Small ones are then kept with the model, so that asking again is cheap.
 */
extern TgScorer *tg_scorer_acquire(TgLoadedModel *model, const TgColumns *columns, int answers,
								   int max_rows);

extern TgLoadedModel *tg_scorer_model(const TgScorer *scorer);

/* See tg_binding_columns. The other columns' values are never looked at. */
extern const List *tg_scorer_columns(const TgScorer *scorer);

/*
 * Copies a row in and returns its number, counting from 0. What reading it takes is left in the
 * current memory context, which may be reset at once.
 */
extern int tg_scorer_add(TgScorer *scorer, const Datum *values, const bool *nulls);

/*
 * The same from a tuple's bytes: see tg_binding_packing. Only once tg_scorer_add has taken a row.
 */
extern const TgPacking *tg_scorer_packing(const TgScorer *scorer, const int *offsets);
extern int tg_scorer_add_packed(TgScorer *scorer, const TgPacking *packing, const char *data);

/* May be true before max_rows. No row may be added then. */
extern bool tg_scorer_is_full(const TgScorer *scorer);
extern void tg_scorer_run(TgScorer *scorer);

/* In the current memory context. Raises an error if the model has no answer of this kind. */
extern Datum tg_scorer_answer(TgScorer *scorer, int row, TgAnswerKind kind, bool *isnull);

/* Every row's TG_ANSWER_NUMBER at once. False if they must be asked for one by one. */
extern bool tg_scorer_numbers(const TgScorer *scorer, NullableDatum *numbers);
extern void tg_scorer_clear(TgScorer *scorer);

/* All of the above for one row. */
extern Datum tg_scorer_score(TgScorer *scorer, const Datum *values, const bool *nulls,
							 TgAnswerKind kind, bool *isnull);

#endif /* TG_FEATURES_SCORER_H */
