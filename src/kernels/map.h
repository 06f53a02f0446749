/*
 * map.h
 *	  Element-wise kernels.
 *
 * An element's result never depends on its neighbours or on the count.
 */
#ifndef TG_KERNELS_MAP_H
#define TG_KERNELS_MAP_H

#include <stddef.h>

#include "kernels/dtype.h"
#include "kernels/isa.h"

#define TG_MAP_MAX_INPUTS 3

typedef enum TgMap
{
	/* One input. */
	TG_MAP_ABS,
	TG_MAP_NEG,
	TG_MAP_SIGN,
	TG_MAP_FLOOR,
	TG_MAP_CEIL,
	TG_MAP_ROUND, /* halves go to the even neighbour */
	TG_MAP_SQUARE,
	TG_MAP_CUBE,
	TG_MAP_SQRT,
	TG_MAP_RSQRT,
	TG_MAP_RECIPROCAL,
	TG_MAP_EXP,
	TG_MAP_EXPM1,
	TG_MAP_LOG,
	TG_MAP_LOG2,
	TG_MAP_LOG10,
	TG_MAP_LOG1P,
	TG_MAP_ERF,
	TG_MAP_SIN,
	TG_MAP_COS,
	TG_MAP_TAN,
	TG_MAP_ASIN,
	TG_MAP_ACOS,
	TG_MAP_ATAN,
	TG_MAP_SINH,
	TG_MAP_COSH,
	TG_MAP_TANH,
	TG_MAP_ASINH,
	TG_MAP_ACOSH,
	TG_MAP_ATANH,
	TG_MAP_NOT, /* of each bit, or of a bool */

	/* Activations, with ONNX's meaning of alpha and beta. */
	TG_MAP_RELU,
	TG_MAP_LEAKY_RELU,
	TG_MAP_THRESHOLDED_RELU,
	TG_MAP_SELU, /* beta is its gamma */
	TG_MAP_CELU,
	TG_MAP_GELU,
	TG_MAP_GELU_TANH,
	TG_MAP_SIGMOID,
	TG_MAP_HARD_SIGMOID,
	TG_MAP_SWISH,
	TG_MAP_HARD_SWISH,
	TG_MAP_SOFTPLUS,
	TG_MAP_SOFTSIGN,
	TG_MAP_MISH,
	TG_MAP_SHRINK, /* alpha is its lambda and beta its bias */

	/* Two inputs. Integers wrap around, and their divisors must not be zero. */
	TG_MAP_ADD,
	TG_MAP_SUB,
	TG_MAP_MUL,
	TG_MAP_DIV,
	TG_MAP_MOD,	 /* with the divisor's sign */
	TG_MAP_FMOD, /* with the dividend's */
	TG_MAP_POW,
	TG_MAP_MIN, /* NaN wins, as it does for the next */
	TG_MAP_MAX,
	TG_MAP_PRELU,
	TG_MAP_AND,
	TG_MAP_OR,
	TG_MAP_XOR,
	TG_MAP_SHIFT_LEFT,
	TG_MAP_SHIFT_RIGHT,

	/* Three inputs. */
	TG_MAP_CLIP,
	TG_MAP_WHERE, /* the first is bool */

	/* These, and no others, give bool. */
	TG_MAP_IS_NAN,
	TG_MAP_IS_INF, /* negative infinity counts unless alpha is 0, positive unless beta is */
	TG_MAP_EQUAL,
	TG_MAP_LESS,
	TG_MAP_LESS_OR_EQUAL,
	TG_MAP_GREATER,
	TG_MAP_GREATER_OR_EQUAL,

	TG_MAP_LIMIT
} TgMap;

typedef struct TgMapInputs
{
	const void *data[TG_MAP_MAX_INPUTS];
	bool single[TG_MAP_MAX_INPUTS]; /* one element stands for all; not so for a sole input */
	float alpha;
	float beta;
} TgMapInputs;

/* count is at least 1. out may be an input of its element size that is not single. */
typedef void (*TgMapFn)(void *out, const TgMapInputs *in, size_t count);

typedef struct TgMapKernels
{
	TgMapFn map[TG_MAP_LIMIT];
} TgMapKernels;

typedef struct TgCastKernels
{
	TgMapFn cast[TG_DTYPE_LIMIT][TG_DTYPE_LIMIT];
} TgCastKernels;

TG_KERNEL_FAMILY(TgCastKernels, cast)
TG_KERNEL_FAMILY(TgMapKernels, map_float32)
TG_KERNEL_FAMILY(TgMapKernels, map_float64)

/* NULL if there is none for this element type. */
extern TgMapFn tg_map_kernel(TgMap map, TgDtype dtype, TgIsa isa);

/*
 * Converts between any numeric types and bool. Floats are truncated and saturate, with NaN as 0;
 * integers wrap around. out may not overlap the input. Every set gives the same bits.
 */
extern TgMapFn tg_cast_kernel(TgDtype from, TgDtype to);

#endif /* TG_KERNELS_MAP_H */
