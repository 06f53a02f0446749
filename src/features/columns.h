/*
 * columns.h
 *	  Descriptions of the values that rows come as.
 */
#ifndef TG_FEATURES_COLUMNS_H
#define TG_FEATURES_COLUMNS_H

#include "access/tupdesc.h"
#include "fmgr.h"

/* What the values were taken out of, where that bears on how they are matched. */
typedef enum TgHolder
{
	TG_HOLDER_OTHER,
	TG_HOLDER_RECORD, /* a row of no named type, whose names ROW(...) may have made up */
	TG_HOLDER_ARRAY
} TgHolder;

/*
 * The values that each row will come as. With names they are matched by name. Without, they are
 * the arguments of predict: one row, JSON object, tensor or literal, or else values by position.
 */
typedef struct TgColumns
{
	int count;
	Oid *types;			/* InvalidOid for a dropped column */
	const char **names; /* in the database's encoding; may be NULL */
	TgHolder holder;
} TgColumns;

/* A copy in the current memory context. */
extern TgColumns tg_columns_copy(const TgColumns *columns);
extern bool tg_columns_equal(const TgColumns *a, const TgColumns *b);

/* A row type's columns, by attribute number. The names point into the descriptor. */
extern TgColumns tg_columns_of_row(TupleDesc row);

/* A call's arguments from first on. */
extern TgColumns tg_columns_of_call(FunctionCallInfo fcinfo, int first);

#endif /* TG_FEATURES_COLUMNS_H */
