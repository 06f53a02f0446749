/*
 * gather_sum.c
 *	  Every set's sums of a table's rows against a plain loop, bit for bit.
 */
#include "check.h"
#include "kernels/gather_sum.h"

#define ROWS 20
#define MAX_WIDTH 35

#define DEFINE_COUNT_WRONG(Type, name)                                                             \
	static int count_wrong_##name(TgIsa isa, size_t width)                                         \
	{                                                                                              \
		Type table[ROWS * MAX_WIDTH], found[MAX_WIDTH + 1] = {1}, expected[MAX_WIDTH + 1] = {1};   \
		size_t offsets[ROWS];                                                                      \
		int wrong = 0;                                                                             \
                                                                                                   \
		for (size_t i = 0; i < ROWS * width; i++)                                                  \
			table[i] = (Type) (random_between(-1, 1) / 3.0);                                       \
		for (size_t i = 0; i < ROWS; i++)                                                          \
		{                                                                                          \
			size_t row = random_bits() % ROWS;                                                     \
                                                                                                   \
			offsets[i] = row * width * sizeof(Type);                                               \
			for (size_t column = 0; column < width; column++)                                      \
				expected[column] += table[row * width + column];                                   \
		}                                                                                          \
		tg_gather_sum_kernels(isa)->name(found, table, offsets, ROWS, width * sizeof(Type));       \
		for (size_t column = 0; column <= MAX_WIDTH; column++)                                     \
			wrong += found[column] != expected[column];                                            \
		return wrong;                                                                              \
	}

DEFINE_COUNT_WRONG(float, float32)
DEFINE_COUNT_WRONG(double, float64)

int
main(void)
{
	for (TgIsa isa = TG_ISA_GENERIC; isa <= tg_isa_best(); isa++)
	{
		int wrong = 0;

		for (size_t width = 1; width <= MAX_WIDTH; width++)
			wrong += count_wrong_float32(isa, width) + count_wrong_float64(isa, width);
		check(wrong == 0, "%s", tg_isa_name(isa));
	}
	return checks_done();
}
