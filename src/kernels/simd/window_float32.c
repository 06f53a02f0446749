/*
 * window_float32.c
 *	  The window kernels for float32.
 */
#define TG_REAL_BITS 32
#include "kernels/simd/window_real.h"

const TgWindowKernels TG_SIMD_NAME(tg_window_float32) = WINDOW_KERNELS;
