/*
 * window_float64.c
 *	  The window kernels for float64.
 */
#define TG_REAL_BITS 64
#include "kernels/simd/window_real.h"

const TgWindowKernels TG_SIMD_NAME(tg_window_float64) = WINDOW_KERNELS;
