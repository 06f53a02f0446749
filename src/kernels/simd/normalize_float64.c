/*
 * normalize_float64.c
 *	  Normalisation for float64.
 */
#define TG_REAL_BITS 64
#include "kernels/simd/normalize_real.h"

const TgNormalizeKernels TG_SIMD_NAME(tg_normalize_float64) = {.normalize = normalize};
