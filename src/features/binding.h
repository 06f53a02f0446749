/*
 * binding.h
 *	  Which SQL values go where in a model's inputs, for every form of FEATURES.
 *
 * A binding lives in the memory context that it was created in, and its model must outlive it.
 */
#ifndef TG_FEATURES_BINDING_H
#define TG_FEATURES_BINDING_H

#include "features/columns.h"
#include "features/packing.h"

typedef struct TgBinding TgBinding;

/* Raises an error if the columns do not fit the model. Keeps no pointer into columns. */
extern TgBinding *tg_binding_create(TgLoadedModel *model, const TgColumns *columns);

/* The places (int) of the columns that are read, each once, in the order of the model's inputs. */
extern const List *tg_binding_columns(const TgBinding *binding);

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

/*
 * For rows whose columns are not NULL and lie at these offsets, -1 where there is no fixed one. It
 * is in the current memory context; NULL if the columns cannot be read that way.
 */
extern const TgPacking *tg_binding_packing(const TgBinding *binding, const int *offsets);

/* Where the one column that is read is the one input: the mould of its last value. Else NULL. */
extern const TgMould *tg_binding_mould(const TgBinding *binding);

#endif /* TG_FEATURES_BINDING_H */
