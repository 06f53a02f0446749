/*
 * one_row.h
 *	  Scoring one row a call.
 */
#ifndef TG_SCORING_ONE_ROW_H
#define TG_SCORING_ONE_ROW_H

#include "fmgr.h"

#include "features/answer.h"

/* The body of a predict function. */
extern Datum tg_one_row_call(FunctionCallInfo fcinfo, TgAnswerKind kind);

#endif /* TG_SCORING_ONE_ROW_H */
