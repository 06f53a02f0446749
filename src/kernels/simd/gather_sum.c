/*
 * gather_sum.c
 *	  Summing chosen rows of a table. A double is moved as two floats.
 */
#include "kernels/gather_sum.h"
#include "kernels/simd/simd.h"

typedef double Doubles __attribute__((vector_size(TG_VECTOR_BYTES)));

TG_INLINE void
add_columns(float *sums, const char *table, const size_t *offsets, size_t count, size_t lanes,
			bool wide)
{
	TgFloats sum = tg_load_part(sums, lanes);

	for (size_t i = 0; i < count; i++)
	{
		const float *row = (const float *) (table + offsets[i]);
		TgFloats term = lanes == TG_LANES ? tg_load(row) : tg_load_part(row, lanes);

		sum = wide ? (TgFloats) ((Doubles) sum + (Doubles) term) : sum + term;
	}
	tg_store_part(sums, sum, lanes);
}

TG_INLINE void
add_rows(char *sums, const char *table, const size_t *offsets, size_t count, size_t row_bytes,
		 bool wide)
{
	size_t done = 0;

	for (; done + TG_VECTOR_BYTES <= row_bytes; done += TG_VECTOR_BYTES)
		add_columns((float *) (sums + done), table + done, offsets, count, TG_LANES, wide);
	if (done < row_bytes)
		add_columns((float *) (sums + done), table + done, offsets, count,
					(row_bytes - done) / sizeof(float), wide);
}

static void
add_float32(void *sums, const void *table, const size_t *offsets, size_t count, size_t row_bytes)
{
	add_rows(sums, table, offsets, count, row_bytes, false);
}

static void
add_float64(void *sums, const void *table, const size_t *offsets, size_t count, size_t row_bytes)
{
	add_rows(sums, table, offsets, count, row_bytes, true);
}

const TgGatherSumKernels TG_SIMD_NAME(tg_gather_sum) = {add_float32, add_float64};
