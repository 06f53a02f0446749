/*
 * map_float64.c
 *	  Element-wise kernels for float64.
 */
#define TG_REAL_BITS 64
#define FAMILY TG_SIMD_NAME(tg_map_float64)

#include "kernels/simd/map_real.h"
