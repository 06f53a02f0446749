/*
 * score_writer.h
 *	  Scoring stored rows in batches, and writing their scores with one UPDATE.
 */
#ifndef TG_SCORING_SCORE_WRITER_H
#define TG_SCORING_SCORE_WRITER_H

#include "scoring/column.h"

typedef struct TgScoreWriter TgScoreWriter;

/* It lives in the current memory context. The column's scorer must take max_rows or fewer. */
extern TgScoreWriter *tg_score_writer_begin(Relation table, TgScoredColumn *column, int max_rows);

/* The row must be the latest version, which this transaction has written or locked. */
extern void tg_score_writer_add(TgScoreWriter *writer, TupleTableSlot *row);

/* Returns the number of rows that were updated. */
extern uint64 tg_score_writer_finish(TgScoreWriter *writer);

/* For a trigger: whether it is fired by such an UPDATE, for this attachment. */
extern bool tg_score_writer_is_firing(const TgAttachment *attachment);

#endif /* TG_SCORING_SCORE_WRITER_H */
