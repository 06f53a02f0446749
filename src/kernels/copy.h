/*
 * copy.h
 *	  Moving pieces of unit bytes, of any type. Steps and offsets are in bytes, and nothing
 *	  overlaps.
 */
#ifndef TG_KERNELS_COPY_H
#define TG_KERNELS_COPY_H

#include <stddef.h>
#include <stdint.h>

extern void tg_copy_strided(void *out, ptrdiff_t out_step, const void *in, ptrdiff_t in_step,
							size_t count, size_t unit);

/* Lays the pieces at count offsets end to end, and does so for repeats inputs, in_step apart. */
extern void tg_copy_picked(void *out, const void *in, ptrdiff_t in_step, size_t repeats,
						   const int64_t *offsets, size_t count, size_t unit);

/* The pieces of each output row lie end to end. This is meant for tiles that fit the cache. */
extern void tg_copy_matrix(void *out, ptrdiff_t out_row_step, const void *in, ptrdiff_t row_step,
						   ptrdiff_t column_step, size_t rows, size_t columns, size_t unit);

#endif /* TG_KERNELS_COPY_H */
