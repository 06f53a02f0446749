/*
 * score_cast.h
 *	  Which answer a column takes, and that answer as a value of the column's type.
 *
 * A cast lives in the memory context that it was created in.
 */
#ifndef TG_SCORING_SCORE_CAST_H
#define TG_SCORING_SCORE_CAST_H

#include "catalog/pg_attribute.h"

#include "features/answer.h"

typedef struct TgScoreCast TgScoreCast;

/*
 * Raises an error if no answer suits the column's type. A bare cast is only for checking: it leaves
 * out what a user could have written, which is a domain's constraints and a cast's function.
 */
extern TgScoreCast *tg_score_cast_create(Form_pg_attribute column, bool bare);
extern TgAnswerKind tg_score_cast_kind(const TgScoreCast *cast);

/* The same for a model's version number, an int4. */
extern TgScoreCast *tg_score_cast_for_version(Form_pg_attribute column, bool bare);

/* May change the answer in place. The result is in the current memory context. */
extern Datum tg_score_cast_apply(TgScoreCast *cast, Datum answer, bool *isnull);

/* Raises an error if an answer of the model will not fit, as far as can be told without a row. */
extern void tg_score_cast_check(TgScoreCast *cast, TgLoadedModel *model);

#endif /* TG_SCORING_SCORE_CAST_H */
