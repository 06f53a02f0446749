/*
 * result.h
 *	  Filling the result of a set-returning function, one column after the other.
 */
#ifndef TG_API_RESULT_H
#define TG_API_RESULT_H

#include "fmgr.h"
#include "nodes/pg_list.h"

typedef struct TgResult TgResult;

/* The function's OUT parameters are the columns. A row is stored when its last column is given. */
extern TgResult *tg_result_begin(FunctionCallInfo fcinfo);

extern void tg_result_nullable(TgResult *result, Datum value, bool isnull);
extern void tg_result_value(TgResult *result, Datum value);

/* Text in the database's encoding, and in UTF-8. Either may be NULL. */
extern void tg_result_text(TgResult *result, const char *text);
extern void tg_result_name(TgResult *result, const char *name);

/* A text[] from UTF-8 strings, which may be NULL. NIL gives NULL. */
extern void tg_result_names(TgResult *result, const List *names);

#endif /* TG_API_RESULT_H */
