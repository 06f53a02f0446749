/*
 * reduce_float64.c
 *	  Reductions and softmax for float64.
 */
#define TG_REAL_BITS 64
#define FAMILY TG_SIMD_NAME(tg_reduce_float64)

#include "kernels/simd/reduce_real.h"
