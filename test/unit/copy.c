/*
 * copy.c
 *	  The copying kernels, against memcpy of one piece at a time.
 */
#include <string.h>

#include "check.h"
#include "kernels/copy.h"

#define SIDE 11
#define LARGEST_UNIT 70
#define BYTES ((SIDE * SIDE + 1) * LARGEST_UNIT)

static char in[BYTES], out[BYTES], expected[BYTES];

/* A transpose, done by each kernel in turn. */
static int
count_wrong(size_t rows, size_t columns, size_t unit)
{
	ptrdiff_t step = (ptrdiff_t) unit, in_line = (ptrdiff_t) rows * step,
			  out_line = (ptrdiff_t) columns * step;
	size_t checked = (rows * columns + 1) * unit;
	int64_t offsets[SIDE];
	int wrong = 0;

	memset(expected, 0, checked);
	for (size_t column = 0; column < columns; column++)
	{
		offsets[column] = (int64_t) column * in_line;
		for (size_t row = 0; row < rows; row++)
			memcpy(expected + row * out_line + column * unit, in + offsets[column] + row * unit,
				   unit);
	}
	for (int kernel = 0; kernel < 3; kernel++)
	{
		memset(out, 0, checked);
		if (kernel == 0)
			tg_copy_matrix(out, out_line, in, step, in_line, rows, columns, unit);
		else if (kernel == 1)
			tg_copy_picked(out, in, step, rows, offsets, columns, unit);
		else
			for (size_t column = 0; column < columns; column++)
				tg_copy_strided(out + column * unit, out_line, in + offsets[column], step, rows,
								unit);
		wrong += memcmp(out, expected, checked) != 0;
	}
	return wrong;
}

int
main(void)
{
	for (size_t i = 0; i < BYTES; i++)
		in[i] = (char) random_bits();
	for (size_t unit = 1; unit <= LARGEST_UNIT; unit++)
	{
		int wrong = 0;

		for (size_t rows = 0; rows <= SIDE; rows++)
			for (size_t columns = 0; columns <= SIDE; columns++)
				wrong += count_wrong(rows, columns, unit);
		check(wrong == 0, "pieces of %zu bytes", unit);
	}
	return checks_done();
}
