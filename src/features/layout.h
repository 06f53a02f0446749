/*
 * layout.h
 *	  The steps that write a flat list of SQL values into a model's inputs.
 *
 * A layout lives in the memory context that it was created in.
 */
#ifndef TG_FEATURES_LAYOUT_H
#define TG_FEATURES_LAYOUT_H

#include "catalog/pg_type.h"

#include "features/columns.h"
#include "features/packing.h"

/* The type of a column whose datums point to a JsonbValue. */
#define TG_JSON_VALUE_TYPE INTERNALOID

typedef struct TgLayout TgLayout;

/* Unlike a binding, this does not look inside a lone row or JSON object. */
extern TgLayout *tg_layout_create(const TgSignature *signature, const TgColumns *columns);

/* These are as the functions of a binding. */
extern const List *tg_layout_columns(const TgLayout *layout);
extern const TgPacking *tg_layout_packing(const TgLayout *layout, const int *offsets);
extern const TgMould *tg_layout_mould(const TgLayout *layout);
extern const TgType *tg_layout_begin(TgLayout *layout, const Datum *values, const bool *nulls);
extern TgRowState tg_layout_write(TgLayout *layout, char *const *inputs);

#endif /* TG_FEATURES_LAYOUT_H */
