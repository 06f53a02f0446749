/*
 * datum.h
 *	  The SQL type tensor: a tensor as one varlena.
 */
#ifndef TG_TENSOR_DATUM_H
#define TG_TENSOR_DATUM_H

#include "tensor/tensor.h"

/*
 * Up to size bytes of any varlena, which may be unaligned. offset counts a header of VARHDRSZ. No
 * more of a toasted value is fetched than has to be.
 */
extern TgString tg_varlena_part(Datum datum, size_t offset, size_t size);

/* Found without search_path, by two look-ups in the system caches. */
extern Oid tg_tensor_type_oid(void);

/* The elements may point into the datum, or into a detoasted copy in the current context. */
extern TgTensor tg_tensor_from_datum(Datum datum);

/* The same in place, for callers so short that copying the result would show. */
extern void tg_tensor_open_datum(Datum datum, TgTensor *tensor);

/* The elements of a tensor[] in storage order. NULL comes back with the type TG_UNTYPED. */
extern TgTensor *tg_tensors_from_array(Datum array, int *count);

/* Reads only the header of a toasted value. */
extern void tg_tensor_datum_type(Datum datum, TgType *type);

/* Raises an error if the tensor is too large to store, or holds strings that are not text. */
extern Datum tg_tensor_to_datum(const TgTensor *tensor);

/* A tensor made of the elements from first on. It fetches only those of a toasted value. */
extern Datum tg_tensor_datum_part(Datum datum, const TgType *whole, int64 first,
								  const TgType *part);

/* A datum whose elements, which may not be strings, the caller is to write at *data. */
extern Datum tg_tensor_datum_allocate(const TgType *type, void **data);

/* Raises an error if no tensor of this type can be stored. */
extern void tg_tensor_check_storable(const TgType *type);

/*
 * PostgreSQL reads a literal before it looks at the column that the literal is for, so text that
 * names no element type becomes float32 first. This mark says that digits were lost that way, and
 * keeps the value from passing for a wider one. It is no part of the value.
 */
extern void tg_tensor_datum_mark_rounded(Datum datum);
extern bool tg_tensor_datum_is_rounded(Datum datum);

#endif /* TG_TENSOR_DATUM_H */
