/*
 * cast.c
 *	  Conversions between numeric types and bool.
 */
#include "kernels/map.h"
#include "kernels/simd/simd.h"

#define IS_FLOAT(T) ((T) 0.5 != 0)

/* high need not be exact as a double: it then rounds up, to the first value that does not fit. */
#define SATURATE(T, x, low, high)                                                                  \
	((x) != (x) ? 0 : (x) <= (double) (low) ? (low) : (x) >= (double) (high) ? (high) : (T) (x))

/* Loops of fixed length are what compilers turn into vectors at any level of optimisation. */
#define GROUP 16

/*
 * Only a float that becomes an integer can fail to fit; low and high are equal for other targets.
 * Groups are converted by plain C until one holds such a misfit.
 */
#define DEFINE(name, From, To, plain, low, high)                                                   \
	static inline void name##_group(To *restrict to, const From *restrict from)                    \
	{                                                                                              \
		for (size_t i = 0; i < GROUP; i++)                                                         \
			to[i] = plain(from[i]);                                                                \
	}                                                                                              \
	static void name(void *out, const TgMapInputs *in, size_t count)                               \
	{                                                                                              \
		const bool saturates = IS_FLOAT(From) && (low) < (high);                                   \
		const From *from = in->data[0];                                                            \
		To *to = out;                                                                              \
                                                                                                   \
		for (; count >= GROUP; count -= GROUP, from += GROUP, to += GROUP)                         \
		{                                                                                          \
			int fits = -1;                                                                         \
                                                                                                   \
			for (size_t i = 0; saturates && i < GROUP; i++)                                        \
				fits &= -((from[i] >= (From) (low)) & (from[i] < (From) (high)));                  \
			if (!fits)                                                                             \
				break;                                                                             \
			name##_group(to, from);                                                                \
		}                                                                                          \
		for (size_t i = 0; i < count; i++)                                                         \
			to[i] = saturates ? SATURATE(To, from[i], low, high) : plain(from[i]);                 \
	}

/* X(source's name, source's type, target, target's type, plain conversion, low, high) */
/* clang-format off */
#define TARGETS(X, name, T) \
	X(name, T, TG_FLOAT32, float, (float), 0, 0) \
	X(name, T, TG_FLOAT64, double, (double), 0, 0) \
	X(name, T, TG_BOOL, uint8_t, (bool), 0, 0) \
	X(name, T, TG_INT8, int8_t, (int8_t), INT8_MIN, INT8_MAX) \
	X(name, T, TG_INT16, int16_t, (int16_t), INT16_MIN, INT16_MAX) \
	X(name, T, TG_INT32, int32_t, (int32_t), INT32_MIN, INT32_MAX) \
	X(name, T, TG_INT64, int64_t, (int64_t), INT64_MIN, INT64_MAX) \
	X(name, T, TG_UINT8, uint8_t, (uint8_t), 0, UINT8_MAX) \
	X(name, T, TG_UINT16, uint16_t, (uint16_t), 0, UINT16_MAX) \
	X(name, T, TG_UINT32, uint32_t, (uint32_t), 0, UINT32_MAX) \
	X(name, T, TG_UINT64, uint64_t, (uint64_t), 0, UINT64_MAX)

#define DEFINE_CAST(name, T, target, ...) DEFINE(name##_to_##target, T, __VA_ARGS__)
#define DEFINE_CASTS(dtype, T, name) TARGETS(DEFINE_CAST, name, T)
#define ENTRY(name, T, target, ...) [target] = name##_to_##target,
#define ENTRIES(dtype, T, name) [dtype] = {TARGETS(ENTRY, name, T)},

TG_NUMERIC_DTYPES(DEFINE_CASTS)

const TgCastKernels TG_SIMD_NAME(tg_cast) = {{
	TG_NUMERIC_DTYPES(ENTRIES)
	ENTRIES(TG_BOOL, uint8_t, uint8)
}};
/* clang-format on */
