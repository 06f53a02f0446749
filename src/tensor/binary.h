/*
 * binary.h
 *	  The binary form of a tensor, for send and receive and for aggregates' states.
 */
#ifndef TG_TENSOR_BINARY_H
#define TG_TENSOR_BINARY_H

#include "lib/stringinfo.h"

#include "tensor/tensor.h"

extern void tg_tensor_write(StringInfo out, const TgTensor *tensor);

/* Trusts nothing. Strings borrow their bytes from in; the rest is in the current context. */
extern TgTensor tg_tensor_read(StringInfo in);

/* Copies elements of this size, reversing the bytes of each if asked. Neither need be aligned. */
extern void tg_copy_elements(void *to, const void *from, int64 count, size_t size, bool swap);

#ifdef WORDS_BIGENDIAN
#define TG_BIG_ENDIAN true
#else
#define TG_BIG_ENDIAN false
#endif

#endif /* TG_TENSOR_BINARY_H */
