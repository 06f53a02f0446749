/*
 * map_float32.c
 *	  Element-wise kernels for float32.
 */
#define TG_REAL_BITS 32
#define FAMILY TG_SIMD_NAME(tg_map_float32)

#include "kernels/simd/map_real.h"
