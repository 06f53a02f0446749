/*
 * binding.h
 *	  Which SQL values go where in a model's inputs, for every form of FEATURES.
 *
 * A binding lives in the memory context that it was created in, and its model must outlive it.
 */
#ifndef TG_FEATURES_BINDING_H
#define TG_FEATURES_BINDING_H

#include "access/tupdesc.h"
#include "fmgr.h"

#include "features/signature.h"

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

typedef struct TgBinding TgBinding;

/* Raises an error if the columns do not fit the model. Keeps no pointer into columns. */
extern TgBinding *tg_binding_create(TgLoadedModel *model, const TgColumns *columns);

/* The places (int) of the columns that are read, each once, in the order of the model's inputs. */
extern const List *tg_binding_columns(const TgBinding *binding);

typedef enum TgRowState
{
	TG_ROW_COMPLETE,
	TG_ROW_MISSING, /* some element is NaN */
	TG_ROW_VOID		/* something is missing that cannot be fed: the answer is NULL */
} TgRowState;

/*
 * One row as a tensor for each of the signature's inputs, batch axis included, in the current
 * memory context. They are not set for a void row.
 */
extern TgRowState tg_binding_read(TgBinding *binding, const Datum *values, const bool *nulls,
								  TgTensor *inputs);

/*
 * The same in two steps, for writing straight into a batch. The first gives the row's type for
 * each input, or NULL for a void row. Strings may point into the values.
 */
extern const TgType *tg_binding_begin(TgBinding *binding, const Datum *values, const bool *nulls);
extern TgRowState tg_binding_write(TgBinding *binding, char *const *inputs);

/* See packing.h. */
typedef struct TgPacking TgPacking;

/*
 * For rows whose columns are not NULL and lie at these offsets, -1 where there is no fixed one. It
 * is in the current memory context; NULL if the columns cannot be read that way.
 */
extern const TgPacking *tg_binding_packing(const TgBinding *binding, const int *offsets);

#endif /* TG_FEATURES_BINDING_H */
