/*
 * reduce_float32.c
 *	  Reductions and softmax for float32.
 */
#define TG_REAL_BITS 32
#define FAMILY TG_SIMD_NAME(tg_reduce_float32)

#include "kernels/simd/reduce_real.h"
