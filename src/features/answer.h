/*
 * answer.h
 *	  From one row of a model's output to what each of the predict functions returns.
 */
#ifndef TG_FEATURES_ANSWER_H
#define TG_FEATURES_ANSWER_H

#include "features/signature.h"

typedef enum TgAnswerKind
{
	TG_ANSWER_NUMBER, /* predict: float8 */
	TG_ANSWER_LABEL,  /* predict_label: text */
	TG_ANSWER_PROBA,  /* predict_proba: float8[] */
	TG_ANSWER_TENSOR  /* predict_tensor: tensor */
} TgAnswerKind;

#define TG_ANSWER_KINDS (TG_ANSWER_TENSOR + 1)
#define TG_ANSWER_BIT(kind) (1 << (kind))

/* The output that this kind of answer is made from. NULL if the model has no such answer. */
extern TgValue *tg_answer_source(const TgLoadedModel *model, TgAnswerKind kind);

/* Raises the error that tg_answer_make would, as far as that can be told without a row. */
extern void tg_answer_check(TgLoadedModel *model, TgAnswerKind kind);

/* Which element of its source predict returns, given their count; -1 for 1 less the only one. */
extern int tg_answer_number_place(const TgLoadedModel *model, const TgType *source);

/* In the current memory context. */
extern Datum tg_answer_make(TgLoadedModel *model, TgAnswerKind kind, const TgTensor *source,
							bool *isnull);

#endif /* TG_FEATURES_ANSWER_H */
