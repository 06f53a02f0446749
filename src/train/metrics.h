/*
 * metrics.h
 *	  The metrics that take more than a sum: those of a ranking, and F1.
 */
#ifndef TG_TRAIN_METRICS_H
#define TG_TRAIN_METRICS_H

#include "features/reader.h"
#include "train/key_map.h"
#include "train/rows.h"

/* The scores, as float8, of the negative and of the positive rows. */
typedef struct TgRanking
{
	TgRows *scores[2];
} TgRanking;

/* Equal scores count as one threshold. The area is NaN unless there are rows of both kinds. */
extern void tg_ranking_measure(const TgRanking *ranking, double *roc_area,
							   double *average_precision);

/*
 * Reads a predicted and a true label, which may be of different types, as keys that are equal if
 * the labels are. Beside a number or a boolean, text is read as a number.
 */
typedef struct TgLabelReader
{
	TgReader readers[2];
	bool numbers;
	bool single_precision;
	bool whole; /* one of the types has no fractions */
} TgLabelReader;

extern TgLabelReader tg_labels_prepare(Oid predicted_type, Oid true_type);

/* False if either is NaN. */
extern bool tg_labels_read(const TgLabelReader *reader, Datum predicted, Datum truth,
						   uint64 keys[2]);
extern uint64 tg_labels_parse(const TgLabelReader *reader, TgString label);

/* How often each label was predicted, was true, and was both. */
typedef enum TgLabelCount
{
	TG_COUNT_PREDICTED,
	TG_COUNT_TRUE,
	TG_COUNT_BOTH
} TgLabelCount;

#define TG_NCOUNTS (TG_COUNT_BOTH + 1)

typedef struct TgConfusion
{
	TgKeyMap *counts[TG_NCOUNTS];
} TgConfusion;

extern TgConfusion *tg_confusion_create(MemoryContext context);

/* With positive, which may be NULL, that label counts as 1 and all others as 0. */
extern void tg_confusion_add(TgConfusion *confusion, const uint64 keys[2], const uint64 *positive);
extern void tg_confusion_send(const TgConfusion *confusion, StringInfo message);
extern void tg_confusion_receive(TgConfusion *confusion, StringInfo message);

/* That of label 1 if the only other is 0 or -1; otherwise the mean over the labels. */
extern double tg_confusion_f1(const TgConfusion *confusion);

#endif /* TG_TRAIN_METRICS_H */
