/*
 * map.c
 *	  Element-wise kernels for integers, bool and strings, and the choice of a kernel.
 *
 * These are plain loops: in models they see indexes, masks and labels, never the bulk of the data.
 */
#include <string.h>

#include "kernels/map.h"

/* Defines a kernel whose result is an expression of x, y and z; those it lacks repeat x. */
#define DEFINE(name, arity, Out, First, Rest, result)                                              \
	static void name(void *out, const TgMapInputs *in, size_t count)                               \
	{                                                                                              \
		const First *xs = in->data[0];                                                             \
		const Rest *ys = in->data[(arity) > 1], *zs = in->data[(arity) > 2 ? 2 : 0];               \
		size_t x_step = (arity) == 1 || !in->single[0];                                            \
		size_t y_step = !in->single[1], z_step = !in->single[2];                                   \
                                                                                                   \
		for (size_t i = 0; i < count; i++)                                                         \
		{                                                                                          \
			__attribute__((unused)) First x = xs[i * x_step];                                      \
			__attribute__((unused)) Rest y = ys[(arity) > 1 ? i * y_step : 0];                     \
			__attribute__((unused)) Rest z = zs[(arity) > 2 ? i * z_step : 0];                     \
                                                                                                   \
			((Out *) out)[i] = (result);                                                           \
		}                                                                                          \
	}

/* Unsigned arithmetic wraps around where signed overflow would be undefined. */
#define WIDE(value) ((uint64_t) (value))
#define NEGATIVE(value) ((value) < 1 && (value) != 0)

/* Dividing the lowest integer by -1 traps, so no division sees that divisor. */
#define MINUS_ONE(value) (NEGATIVE(value) && (value) + 1 == 0)
#define REMAINDER(x, y) (MINUS_ONE(y) ? 0 : (x) % (y))

static uint64_t
power(uint64_t base, uint64_t exponent)
{
	uint64_t result = 1;

	for (; exponent > 0; exponent /= 2, base *= base)
		if (exponent % 2 == 1)
			result *= base;
	return result;
}

/* X(type's name, C type, map, inputs, result's type, result) */
/* clang-format off */
#define ORDER_MAPS(X, name, T) \
	X(name, T, MIN, 2, T, y < x ? y : x) \
	X(name, T, MAX, 2, T, y > x ? y : x) \
	X(name, T, LESS, 2, uint8_t, x < y) \
	X(name, T, LESS_OR_EQUAL, 2, uint8_t, x <= y) \
	X(name, T, GREATER, 2, uint8_t, x > y) \
	X(name, T, GREATER_OR_EQUAL, 2, uint8_t, x >= y) \
	X(name, T, EQUAL, 2, uint8_t, x == y) \
	X(name, T, AND, 2, T, x & y) \
	X(name, T, OR, 2, T, x | y) \
	X(name, T, XOR, 2, T, x ^ y)

#define INTEGER_MAPS(X, name, T) \
	ORDER_MAPS(X, name, T) \
	X(name, T, ABS, 1, T, NEGATIVE(x) ? -WIDE(x) : WIDE(x)) \
	X(name, T, NEG, 1, T, -WIDE(x)) \
	X(name, T, SIGN, 1, T, (x > 0) - NEGATIVE(x)) \
	X(name, T, SQUARE, 1, T, WIDE(x) * WIDE(x)) \
	X(name, T, NOT, 1, T, ~x) \
	X(name, T, RELU, 1, T, x > 0 ? x : 0) \
	X(name, T, ADD, 2, T, WIDE(x) + WIDE(y)) \
	X(name, T, SUB, 2, T, WIDE(x) - WIDE(y)) \
	X(name, T, MUL, 2, T, WIDE(x) * WIDE(y)) \
	X(name, T, DIV, 2, T, MINUS_ONE(y) ? -WIDE(x) : WIDE(x / y)) \
	X(name, T, FMOD, 2, T, REMAINDER(x, y)) \
	X(name, T, MOD, 2, T, REMAINDER(x, y) + \
	  (REMAINDER(x, y) != 0 && NEGATIVE(x) != NEGATIVE(y) ? y : 0)) \
	X(name, T, POW, 2, T, NEGATIVE(y) && x != 1 && !MINUS_ONE(x) ? 0 : power(x, y)) \
	X(name, T, PRELU, 2, T, NEGATIVE(x) ? WIDE(x) * WIDE(y) : WIDE(x)) \
	X(name, T, SHIFT_LEFT, 2, T, WIDE(y) < 8 * sizeof(T) ? WIDE(x) << y : 0) \
	X(name, T, SHIFT_RIGHT, 2, T, WIDE(y) < 8 * sizeof(T) ? x >> y : -NEGATIVE(x)) \
	X(name, T, CLIP, 3, T, (x < y ? y : x) > z ? z : x < y ? y : x)

#define DEFINE_MAP(name, T, map, arity, Out, result) DEFINE(map##_##name, arity, Out, T, T, result)
#define DEFINE_INTEGER_MAPS(dtype, T, name) \
	INTEGER_MAPS(DEFINE_MAP, name, T) \
	DEFINE(WHERE_##name, 3, T, uint8_t, T, x ? y : z)

TG_INTEGER_DTYPES(DEFINE_INTEGER_MAPS)
DEFINE(NOT_bool, 1, uint8_t, uint8_t, uint8_t, !x)
DEFINE(WHERE_string, 3, TgString, uint8_t, TgString, x ? y : z)
DEFINE(EQUAL_string, 2, uint8_t, TgString, TgString,
	   x.length == y.length && (x.length == 0 || memcmp(x.bytes, y.bytes, x.length) == 0))

#define ENTRY(name, T, map, ...) [TG_MAP_##map] = map##_##name,
#define INTEGER_ENTRIES(dtype, T, name) \
	[dtype] = {{INTEGER_MAPS(ENTRY, name, T) [TG_MAP_WHERE] = WHERE_##name}},

static const TgMapKernels kernels[TG_DTYPE_LIMIT] = {
	TG_INTEGER_DTYPES(INTEGER_ENTRIES)
	[TG_BOOL] = {{ORDER_MAPS(ENTRY, uint8, uint8_t)
				  [TG_MAP_NOT] = NOT_bool, [TG_MAP_WHERE] = WHERE_uint8}},
	[TG_STRING] = {{[TG_MAP_EQUAL] = EQUAL_string, [TG_MAP_WHERE] = WHERE_string}},
};
/* clang-format on */

TgMapFn
tg_map_kernel(TgMap map, TgDtype dtype, TgIsa isa)
{
	if (dtype == TG_FLOAT32)
		return tg_map_float32_kernels(isa)->map[map];
	if (dtype == TG_FLOAT64)
		return tg_map_float64_kernels(isa)->map[map];
	return kernels[dtype].map[map];
}

TgMapFn
tg_cast_kernel(TgDtype from, TgDtype to)
{
	return tg_cast_kernels(tg_isa)->cast[from][to];
}
