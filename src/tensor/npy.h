/*
 * npy.h
 *	  NumPy's file format, .npy.
 */
#ifndef TG_TENSOR_NPY_H
#define TG_TENSOR_NPY_H

#include "lib/stringinfo.h"

#include "tensor/tensor.h"

/*
 * Trusts nothing, and allocates in the current context. A file in Fortran's order comes back as it
 * lies, so with its axes reversed, and sets *transposed.
 */
extern TgTensor tg_npy_read(const char *bytes, size_t size, bool *transposed);

extern void tg_npy_write(StringInfo out, const TgTensor *tensor);

#endif /* TG_TENSOR_NPY_H */
