/*
 * answer.h
 *	  From one row of a model's output to what each of the predict functions returns.
 */
#ifndef TG_FEATURES_ANSWER_H
#define TG_FEATURES_ANSWER_H

#include "features/scorer.h"

/* The output that this kind of answer is made from. NULL if the model has no such answer. */
extern TgValue *tg_answer_source(const TgLoadedModel *model, TgAnswerKind kind);

/* Which element of its source predict returns, given their count; -1 for 1 less the only one. */
extern int tg_answer_number_place(const TgLoadedModel *model, const TgType *source);

/* In the current memory context. */
extern Datum tg_answer_make(TgLoadedModel *model, TgAnswerKind kind, const TgTensor *source,
							bool *isnull);

#endif /* TG_FEATURES_ANSWER_H */
