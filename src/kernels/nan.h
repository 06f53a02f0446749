/*
 * nan.h
 *	  Looking for NaN, which stands for a missing feature. Rows are short, so this is inline.
 */
#ifndef TG_KERNELS_NAN_H
#define TG_KERNELS_NAN_H

#include <stdbool.h>
#include <string.h>

#include "kernels/dtype.h"

#define TG_DEFINE_HAS_NAN(dtype, ctype, name)                                                      \
	static inline bool tg_has_nan_##name(const ctype *elements, int64_t count)                     \
	{                                                                                              \
		typedef ctype Vector __attribute__((vector_size(16)));                                     \
		typedef int64_t Mask __attribute__((vector_size(16)));                                     \
		const int64_t lanes = sizeof(Vector) / sizeof(ctype);                                      \
		Mask found = {0};                                                                          \
		Vector next;                                                                               \
		int64_t i = 0;                                                                             \
                                                                                                   \
		for (; i + lanes <= count; i += lanes)                                                     \
		{                                                                                          \
			memcpy(&next, elements + i, sizeof(next));                                             \
			found |= (Mask) (next != next);                                                        \
		}                                                                                          \
		for (; i < count; i++)                                                                     \
			if (elements[i] != elements[i])                                                        \
				return true;                                                                       \
		return (found[0] | found[1]) != 0;                                                         \
	}
TG_FLOAT_DTYPES(TG_DEFINE_HAS_NAN)
#undef TG_DEFINE_HAS_NAN

/* False for any type but the floats. */
static inline bool
tg_has_nan(TgDtype dtype, const void *elements, int64_t count)
{
	if (dtype == TG_FLOAT32)
		return tg_has_nan_float32(elements, count);
	return dtype == TG_FLOAT64 && tg_has_nan_float64(elements, count);
}

#endif /* TG_KERNELS_NAN_H */
