/*
 * forest_keys.h
 *	  What the parts of forest.c share: a block of rows, and its features as keys and ranks.
 */
#ifndef TG_KERNELS_SIMD_FOREST_KEYS_H
#define TG_KERNELS_SIMD_FOREST_KEYS_H

#include "kernels/forest.h"
#include "kernels/simd/simd.h"

#define UNROLL _Pragma("GCC unroll 16")

/* Loops over rows or trees take this many at a time. */
#define RUN 8

/* Stops the compiler from moving loads ahead, which would cost more registers than there are. */
#define FORGET_MEMORY() __asm__ volatile("" ::: "memory")

#define NUMBER_SIZE(wide) ((wide) ? sizeof(double) : sizeof(float))

/* Up to TG_FOREST_BLOCK rows. Those past the last are made up, and their sums are dropped. */
typedef struct Block
{
	const TgPackedForest *forest;
	const char *input;
	size_t rows;
	void *sums; /* of the current target */
	uint8_t *planes;
	char *keys; /* for each group of rows, the columns */
} Block;

TG_INLINE uint64_t
key_at(const void *input, size_t index, bool *missing, bool wide)
{
	if (wide)
	{
		*missing = isnan(((const double *) input)[index]);
		return tg_forest_wide_key(((const double *) input)[index]);
	}
	*missing = isnan(((const float *) input)[index]);
	return tg_forest_narrow_key(((const float *) input)[index]);
}

/* A probe's keys for count rows from the first on. NaN becomes 0, which no number's key is. */
TG_INLINE void
read_keys(const Block *block, const TgForestProbe *probe, size_t first, size_t count,
		  uint64_t *keys, bool wide)
{
	size_t width = block->forest->nfeatures;

	UNROLL for (size_t i = 0; i < count; i++)
	{
		size_t row = first + i < block->rows ? first + i : first;
		bool missing;
		uint64_t key = key_at(block->input, row * width + probe->feature, &missing, wide);

		keys[i] = key & -(uint64_t) !missing;
	}
}

/*
 * Turns keys into ranks, the number of the probe's bounds below them, with UINT32_MAX for NaN; or
 * for a coded probe into codes.
 */
TG_INLINE void
rank_keys(const TgPackedForest *forest, const TgForestProbe *probe, uint64_t *keys, size_t count,
		  bool coded, bool wide)
{
	const char *bounds =
		TG_FOREST_PART(forest, const char, bounds) + probe->first_bound * NUMBER_SIZE(wide);
	size_t places[RUN];
	bool found[RUN] = {0};

	UNROLL for (size_t i = 0; i < count; i++) places[i] = 1;
	for (uint32_t level = probe->levels; level > 0; level--)
	{
		UNROLL for (size_t i = 0; i < count; i++)
		{
			uint64_t bound = wide ? ((const uint64_t *) bounds)[places[i]]
								  : ((const uint32_t *) bounds)[places[i]];

			found[i] |= bound == keys[i];
			places[i] += places[i] + (bound < keys[i]);
		}
	}
	UNROLL for (size_t i = 0; i < count; i++)
	{
		uint32_t rank = (uint32_t) places[i] - (1U << probe->levels);
		uint32_t missing = -(uint32_t) (keys[i] == 0);

		keys[i] = coded ? ((rank + 1) & -(uint32_t) found[i]) | ((probe->nbounds + 1) & missing)
						: rank | missing;
	}
}

#endif /* TG_KERNELS_SIMD_FOREST_KEYS_H */
