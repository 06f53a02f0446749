/*
 * gather_sum.h
 *	  Summing chosen rows of a table.
 */
#ifndef TG_KERNELS_GATHER_SUM_H
#define TG_KERNELS_GATHER_SUM_H

#include <stddef.h>

#include "kernels/isa.h"

/* Adds count rows of row_bytes each to sums, in order. Offsets are in bytes. */
typedef void (*TgGatherSumFn)(void *sums, const void *table, const size_t *offsets, size_t count,
							  size_t row_bytes);

typedef struct TgGatherSumKernels
{
	TgGatherSumFn float32;
	TgGatherSumFn float64;
} TgGatherSumKernels;

TG_KERNEL_FAMILY(TgGatherSumKernels, gather_sum)

#endif /* TG_KERNELS_GATHER_SUM_H */
