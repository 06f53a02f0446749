/*
 * packing.h
 *	  Copying features straight from stored bytes, where they lie at fixed places: in a tuple, or in
 *	  an array or tensor that looks like the one before.
 */
#ifndef TG_FEATURES_PACKING_H
#define TG_FEATURES_PACKING_H

#include "features/reader.h"
#include "features/signature.h"

typedef struct TgPacking TgPacking;

/* A feature in a tuple, and the element of a float or int64 input that it is for. */
typedef struct TgPacked
{
	int offset; /* -1 if it has no fixed one */
	TgElement source;
	int input;
	int element;
	TgDtype dtype;
} TgPacked;

/* Borrows the features. NULL if one of them cannot be read this way. */
extern const TgPacking *tg_packing_create(const TgPacked *features, int count);

/* Writes what tg_binding_write would have. */
extern TgRowState tg_packing_write(const TgPacking *packing, const char *data, char *const *inputs);

/* Returns whether there was a NaN. from need not be aligned. */
typedef bool (*TgCopyFn)(char *to, const char *from, int count);

/* For so many datums, none of them NULL, to a float input. NULL if there is none, or it would not
 * pay. */
extern TgCopyFn tg_copy_of_datums(TgElement source, TgDtype dtype, int count);

/* Values of one size that start with the same header hold the same type and shape. */
typedef struct TgMould
{
	TgCopyFn copy; /* NULL if there is no mould */
	int count;
	size_t size;
	size_t header_size;
	char header[48];
} TgMould;

/* Takes the mould of a detoasted value that has been read as tensor, for a float input. */
extern void tg_mould_take(TgMould *mould, const struct varlena *value, const TgTensor *tensor,
						  TgDtype dtype);

/* False if the value does not fit the mould. */
extern bool tg_mould_write(const TgMould *mould, Datum value, char *input, TgRowState *state);

#endif /* TG_FEATURES_PACKING_H */
