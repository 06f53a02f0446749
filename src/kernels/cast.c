/*
 * cast.c
 *	  Conversions between numeric types and bool.
 */
#include "kernels/map.h"

/* high need not be exact as a double: it then rounds up, to the first value that does not fit. */
#define SATURATE(T, x, low, high)                                                                  \
	((x) != (x) ? 0 : (x) <= (double) (low) ? (low) : (x) >= (double) (high) ? (high) : (T) (x))

/* A loop of fixed length is what compilers turn into vectors at any level of optimisation. */
#define GROUP 8

#define DEFINE(name, From, To, result)                                                             \
	static inline void name##_some(To *restrict to, const From *restrict from, size_t count)       \
	{                                                                                              \
		for (size_t i = 0; i < count; i++)                                                         \
		{                                                                                          \
			From x = from[i];                                                                      \
                                                                                                   \
			to[i] = (result);                                                                      \
		}                                                                                          \
	}                                                                                              \
	static void name(void *out, const TgMapInputs *in, size_t count)                               \
	{                                                                                              \
		const From *from = in->data[0];                                                            \
		size_t done = 0;                                                                           \
                                                                                                   \
		for (; IS_FLOAT(To) && done + GROUP <= count; done += GROUP)                               \
			name##_some((To *) out + done, from + done, GROUP);                                    \
		name##_some((To *) out + done, from + done, count - done);                                 \
	}

#define IS_FLOAT(T) ((T) 0.5 != 0)
#define TO_INTEGER(From, To, low, high) (IS_FLOAT(From) ? SATURATE(To, x, low, high) : (To) x)

/* X(source's name, source's type, target, target's type, result) */
/* clang-format off */
#define TARGETS(X, name, T) \
	X(name, T, TG_FLOAT32, float, (float) x) \
	X(name, T, TG_FLOAT64, double, (double) x) \
	X(name, T, TG_BOOL, uint8_t, x != 0) \
	X(name, T, TG_INT8, int8_t, TO_INTEGER(T, int8_t, INT8_MIN, INT8_MAX)) \
	X(name, T, TG_INT16, int16_t, TO_INTEGER(T, int16_t, INT16_MIN, INT16_MAX)) \
	X(name, T, TG_INT32, int32_t, TO_INTEGER(T, int32_t, INT32_MIN, INT32_MAX)) \
	X(name, T, TG_INT64, int64_t, TO_INTEGER(T, int64_t, INT64_MIN, INT64_MAX)) \
	X(name, T, TG_UINT8, uint8_t, TO_INTEGER(T, uint8_t, 0, UINT8_MAX)) \
	X(name, T, TG_UINT16, uint16_t, TO_INTEGER(T, uint16_t, 0, UINT16_MAX)) \
	X(name, T, TG_UINT32, uint32_t, TO_INTEGER(T, uint32_t, 0, UINT32_MAX)) \
	X(name, T, TG_UINT64, uint64_t, TO_INTEGER(T, uint64_t, 0, UINT64_MAX))

#define DEFINE_CAST(name, T, target, To, result) DEFINE(name##_to_##target, T, To, result)
#define DEFINE_CASTS(dtype, T, name) TARGETS(DEFINE_CAST, name, T)
#define ENTRY(name, T, target, ...) [target] = name##_to_##target,
#define ENTRIES(dtype, T, name) [dtype] = {TARGETS(ENTRY, name, T)},

TG_NUMERIC_DTYPES(DEFINE_CASTS)

static const TgMapFn casts[TG_DTYPE_LIMIT][TG_DTYPE_LIMIT] = {
	TG_NUMERIC_DTYPES(ENTRIES)
	ENTRIES(TG_BOOL, uint8_t, uint8)
};
/* clang-format on */

TgMapFn
tg_cast_kernel(TgDtype from, TgDtype to)
{
	return casts[from][to];
}
