/*
 * copy.c
 *	  Moving pieces of any type. The speed of memory decides here, so one set serves all processors.
 */
#include <string.h>

#include "kernels/copy.h"

#define INLINE static inline __attribute__((always_inline))

/* Runs a statement with size equal to unit, and known to the compiler if it is an element's. */
#define WITH_SIZE(unit, statement)                                                                 \
	switch (unit)                                                                                  \
	{                                                                                              \
		CASE_OF_SIZE(case 1, 1, statement)                                                         \
		CASE_OF_SIZE(case 4, 4, statement)                                                         \
		CASE_OF_SIZE(case 8, 8, statement)                                                         \
		CASE_OF_SIZE(case 16, 16, statement)                                                       \
		CASE_OF_SIZE(default, unit, statement)                                                     \
	}
#define CASE_OF_SIZE(label, value, statement)                                                      \
	label:                                                                                         \
	{                                                                                              \
		const size_t size = (value);                                                               \
                                                                                                   \
		statement;                                                                                 \
		break;                                                                                     \
	}

/* Covers from half to twice half bytes. */
INLINE void
move_ends(char *out, const char *in, size_t size, size_t half)
{
	memcpy(out, in, half);
	memcpy(out + size - half, in + size - half, half);
}

INLINE void
move(char *out, const char *in, size_t size)
{
	if (__builtin_constant_p(size) || size < 2 || size > 64)
		memcpy(out, in, size);
	else if (size >= 32)
		move_ends(out, in, size, 32);
	else if (size >= 16)
		move_ends(out, in, size, 16);
	else if (size >= 8)
		move_ends(out, in, size, 8);
	else if (size >= 4)
		move_ends(out, in, size, 4);
	else
		move_ends(out, in, size, 2);
}

INLINE void
move_strided(char *out, ptrdiff_t out_step, const char *in, ptrdiff_t in_step, size_t count,
			 size_t size)
{
#pragma GCC unroll 4
	for (; count > 0; count--, out += out_step, in += in_step)
		move(out, in, size);
}

void
tg_copy_strided(void *out, ptrdiff_t out_step, const void *in, ptrdiff_t in_step, size_t count,
				size_t unit){WITH_SIZE(unit, move_strided(out, out_step, in, in_step, count, size))}

INLINE void move_picked(char *out, const char *in, ptrdiff_t in_step, size_t repeats,
						const int64_t *offsets, size_t count, size_t size)
{
	for (; repeats > 0; repeats--, in += in_step)

#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++, out += size)
			move(out, in + offsets[i], size);
}

void
tg_copy_picked(void *out, const void *in, ptrdiff_t in_step, size_t repeats, const int64_t *offsets,
			   size_t count, size_t unit)
{
	WITH_SIZE(unit, move_picked(out, in, in_step, repeats, offsets, count, size))
}

typedef uint32_t Quad __attribute__((vector_size(16), aligned(1), may_alias));

#define INTERLEAVE(a, b, i) ((Quad){(a)[i], (b)[i], (a)[(i) + 1], (b)[(i) + 1]})

/* Four rows and four columns of four bytes. */
INLINE void
transpose_block(char *out, ptrdiff_t out_step, const char *in, ptrdiff_t in_step)
{
	Quad a = *(const Quad *) in, b = *(const Quad *) (in + in_step);
	Quad c = *(const Quad *) (in + 2 * in_step), d = *(const Quad *) (in + 3 * in_step);
	Quad ac_low = INTERLEAVE(a, c, 0), ac_high = INTERLEAVE(a, c, 2);
	Quad bd_low = INTERLEAVE(b, d, 0), bd_high = INTERLEAVE(b, d, 2);

	*(Quad *) out = INTERLEAVE(ac_low, bd_low, 0);
	*(Quad *) (out + out_step) = INTERLEAVE(ac_low, bd_low, 2);
	*(Quad *) (out + 2 * out_step) = INTERLEAVE(ac_high, bd_high, 0);
	*(Quad *) (out + 3 * out_step) = INTERLEAVE(ac_high, bd_high, 2);
}

INLINE void
move_matrix(char *out, ptrdiff_t out_row_step, const char *in, ptrdiff_t row_step,
			ptrdiff_t column_step, size_t rows, size_t columns, size_t size)
{
	if (size == 4 && row_step == 4 && columns >= 4)
		for (; rows >= 4; rows -= 4, out += 4 * out_row_step, in += 16)
			for (ptrdiff_t next = 0, last = (ptrdiff_t) columns - 4; next < last + 4; next += 4)
			{
				/* The last block may overlap the one before. */
				ptrdiff_t column = next < last ? next : last;

				transpose_block(out + 4 * column, out_row_step, in + column * column_step,
								column_step);
			}

	/* Otherwise too, several rows at a time make more of each line that is read. */
	if (size <= 16 && row_step == (ptrdiff_t) size)
		for (; rows >= 4; rows -= 4, out += 4 * out_row_step, in += 4 * size)
			for (size_t column = 0; column < columns; column++)
#pragma GCC unroll 4
				for (ptrdiff_t row = 0; row < 4; row++)
					move(out + row * out_row_step + column * size,
						 in + (ptrdiff_t) column * column_step + row * row_step, size);
	for (; rows > 0; rows--, out += out_row_step, in += row_step)
		move_strided(out, (ptrdiff_t) size, in, column_step, columns, size);
}

void
tg_copy_matrix(void *out, ptrdiff_t out_row_step, const void *in, ptrdiff_t row_step,
			   ptrdiff_t column_step, size_t rows, size_t columns, size_t unit)
{
	WITH_SIZE(unit, move_matrix(out, out_row_step, in, row_step, column_step, rows, columns, size))
}
