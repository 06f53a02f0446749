/*
 * datum.h
 *	  The SQL type tensor: a tensor as one varlena.
 */
#ifndef TG_TENSOR_DATUM_H
#define TG_TENSOR_DATUM_H

#include "tensor/tensor.h"

/* The elements may point into the datum, or into a detoasted copy in the current context. */
extern TgTensor tg_tensor_from_datum(Datum datum);

/* Raises an error if the tensor is too large to store, or holds strings that are not text. */
extern Datum tg_tensor_to_datum(const TgTensor *tensor);

#endif /* TG_TENSOR_DATUM_H */
