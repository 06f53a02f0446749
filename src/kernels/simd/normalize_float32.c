/*
 * normalize_float32.c
 *	  Normalisation for float32.
 */
#define TG_REAL_BITS 32
#include "kernels/simd/normalize_real.h"

const TgNormalizeKernels TG_SIMD_NAME(tg_normalize_float32) = {.normalize = normalize};
