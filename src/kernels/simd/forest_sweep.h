/*
 * forest_sweep.h
 *	  The part of forest.c that sweeps trees.
 */
#ifndef TG_KERNELS_SIMD_FOREST_SWEEP_H
#define TG_KERNELS_SIMD_FOREST_SWEEP_H

#include "kernels/simd/forest_keys.h"

/* A level of a search tree that fills more vectors than this is gathered from. */
#define MAX_PERMUTES 8
#define RANK_VECTORS 4
#define INFINITY_BITS 0x7F800000

#define SWEEP_VECTORS 8

/* Where values are picked one by one, this many trees share each load and store of a sum. */
#define ADD_TREES (TG_VECTOR_BYTES == 64 ? 1 : 6)

typedef int8_t Bytes __attribute__((vector_size(TG_VECTOR_BYTES), may_alias));

#if TG_VECTOR_BYTES > 16
TG_INLINE TgInts
gather(const void *numbers, TgInts places)
{
#if TG_VECTOR_BYTES == 64
	return (TgInts) _mm512_i32gather_epi32((__m512i) places, numbers, sizeof(int32_t));
#else
	/* On most processors that have no more than AVX2, its gather is slower than this. */
	const int32_t __attribute__((may_alias)) *from = numbers;
	TgInts found;

	UNROLL for (int lane = 0; lane < TG_LANES; lane++) found[lane] = from[(uint32_t) places[lane]];
	return found;
#endif
}

/* The same from one vector of numbers. Only the places' low bits count. */
TG_INLINE TgInts
permute(const int32_t *numbers, TgInts places)
{
#if TG_VECTOR_BYTES == 64
	return (TgInts) _mm512_permutexvar_epi32((__m512i) places, _mm512_loadu_si512(numbers));
#else
	return (TgInts) _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *) numbers),
												(__m256i) places);
#endif
}

/* The bounds at places on the level that has width of them. */
TG_INLINE TgInts
bounds_at(const int32_t *bounds, TgInts places, int32_t width)
{
	TgInts found;

	if (width > MAX_PERMUTES * TG_LANES)
		return gather(bounds, places);
	found = permute(bounds + (width < TG_LANES ? 0 : width), places);
	for (int32_t first = width + TG_LANES; first < 2 * width; first += TG_LANES)
		found = (TgInts) tg_select(places >= first, (TgFloats) permute(bounds + first, places),
								   (TgFloats) found);
	return found;
}

/* rank_keys for floats, in as many vectors of rows as hide each other's latency. */
TG_INLINE void
rank_vectors(const Block *block, const TgForestProbe *probe, size_t row, uint32_t *results)
{
	const int32_t *bounds =
		TG_FOREST_PART(block->forest, const int32_t, bounds) + probe->first_bound;
	size_t width = block->forest->nfeatures;
	const float *input = (const float *) block->input + row * width + probe->feature;
	TgInts keys[RANK_VECTORS], places[RANK_VECTORS], missing[RANK_VECTORS], found[RANK_VECTORS];
	TgInts lanes;

	for (int lane = 0; lane < TG_LANES; lane++)
		lanes[lane] = lane;
	UNROLL for (int i = 0; i < RANK_VECTORS; i++)
	{
		TgInts rows = lanes + i * TG_LANES;
		TgInts offsets = (rows & (rows < (int32_t) (block->rows - row))) * (int32_t) width;
		TgFloats x = (TgFloats) gather(input, offsets) + 0.0F;

		/* Keys with their top bit flipped compare as signed numbers. */
		keys[i] = (TgInts) x ^ ((TgInts) x >> 31 & INT32_MAX);
		missing[i] = ((TgInts) x & INT32_MAX) > INFINITY_BITS;
		found[i] = (TgInts){0};
		places[i] = found[i] + 1;
	}
	for (uint32_t level = 0; level < probe->levels; level++)
	{
		UNROLL for (int i = 0; i < RANK_VECTORS; i++)
		{
			TgInts bound = bounds_at(bounds, places[i], 1 << level) ^ INT32_MIN;

			found[i] |= bound == keys[i];
			places[i] += places[i] - (bound < keys[i]);
		}
	}
	UNROLL for (int i = 0; i < RANK_VECTORS; i++)
	{
		TgInts rank = places[i] - (1 << probe->levels);

		rank = probe->coded ? ((rank + 1) & found[i] & ~missing[i]) |
								  ((int32_t) (probe->nbounds + 1) & missing[i])
							: rank | missing[i];
		memcpy(results + row + i * TG_LANES, &rank, sizeof(rank));
	}
}
#endif

TG_INLINE void
rank_rows(const Block *block, const TgForestProbe *probe, uint32_t *results, bool wide)
{
#if TG_VECTOR_BYTES > 16
	if (!wide)
	{
		for (size_t row = 0; row < block->rows; row += RANK_VECTORS * TG_LANES)
			rank_vectors(block, probe, row, results);
		return;
	}
#endif
	for (size_t row = 0; row < block->rows; row += RUN)
	{
		uint64_t keys[RUN];

		read_keys(block, probe, row, RUN, keys, wide);
		if (probe->coded)
			rank_keys(block->forest, probe, keys, RUN, true, wide);
		else
			rank_keys(block->forest, probe, keys, RUN, false, wide);
		UNROLL for (size_t i = 0; i < RUN; i++) results[row + i] = (uint32_t) keys[i];
	}
}

typedef int8_t LaneBytes __attribute__((vector_size(TG_LANES), may_alias));

TG_INLINE void
store_lanes(uint8_t *plane, TgInts values)
{
#if TG_VECTOR_BYTES == 32
	/* GCC would convert lane by lane. */
	__m256i low = _mm256_shuffle_epi8((__m256i) values, _mm256_set1_epi32(0x0C080400));

	_mm_storeu_si64(
		plane, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#else
	*(LaneBytes *) plane = __builtin_convertvector(values, LaneBytes);
#endif
}

/* Writes the two planes of one slice of a probe's bounds. */
static void
fill_planes(const Block *block, bool coded, const uint32_t *ranks, int32_t slice,
			const uint32_t *planes)
{
	uint8_t *first = block->planes + (size_t) planes[0] * TG_FOREST_BLOCK;
	uint8_t *second = block->planes + (size_t) planes[1] * TG_FOREST_BLOCK;

	for (size_t row = 0; row < block->rows; row += TG_LANES)
	{
		TgInts rank;

		memcpy(&rank, ranks + row, sizeof(rank));
		if (coded)
		{
			store_lanes(first + row, rank >> 3 & 15);
			store_lanes(second + row, 1 << (rank & 7) & (rank >> 7 == slice));
		}
		else
		{
			TgInts within = rank - slice * TG_FOREST_PLANE_BOUNDS;
			TgInts low = ((within & (within > 0)) | (within > 255)) ^ 0x80;

			store_lanes(first + row, low);
			store_lanes(second + row, low ^ (rank < 0));
		}
	}
}

TG_INLINE void
make_planes(const Block *block, bool wide)
{
	const TgPackedForest *forest = block->forest;
	const TgForestProbe *probe = TG_FOREST_PART(forest, const TgForestProbe, probes);
	uint32_t ranks[TG_FOREST_BLOCK] = {0};

	for (const TgForestProbe *end = probe + forest->nprobes; probe < end; probe++)
	{
		const uint32_t *planes =
			TG_FOREST_PART(forest, const uint32_t, planes) + probe->first_plane;

		if (probe->nslices > 0)
			rank_rows(block, probe, ranks, wide);
		for (uint32_t slice = 0; slice < probe->nslices; slice++)
			fill_planes(block, probe->coded, ranks, (int32_t) slice, planes + 2 * slice);
	}
}

TG_INLINE Bytes
broadcast(uint32_t four_bytes)
{
	return (Bytes) ((int32_t) four_bytes - (TgInts){0});
}

/* For each row, the byte of a set's 16 that its index names. */
TG_INLINE Bytes
look_up(const uint8_t *set, Bytes indexes)
{
#if TG_VECTOR_BYTES == 64
	return (Bytes) _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *) set)),
									   (__m512i) indexes);
#elif TG_VECTOR_BYTES == 32
	return (Bytes) _mm256_shuffle_epi8(
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *) set)), (__m256i) indexes);
#elif defined(__aarch64__)
	return (Bytes) vqtbl1q_u8(vld1q_u8(set), (uint8x16_t) indexes);
#else
	Bytes found;

	for (int i = 0; i < TG_VECTOR_BYTES; i++)
		found[i] = (int8_t) set[indexes[i] & 15];
	return found;
#endif
}

/* Moves on the rows that are at the step's split and have left > right. */
TG_INLINE Bytes
advance(Bytes state, const TgForestStep *step, Bytes left, Bytes right)
{
#if TG_VECTOR_BYTES == 64
	__mmask64 moving =
		_mm512_mask_cmpeq_epi8_mask(_mm512_cmpgt_epi8_mask((__m512i) left, (__m512i) right),
									(__m512i) state, (__m512i) broadcast(step->from));

	return (Bytes) _mm512_mask_mov_epi8((__m512i) state, moving, (__m512i) broadcast(step->to));
#else
	Bytes moving = (state == broadcast(step->from)) & (left > right);

#if TG_VECTOR_BYTES == 32
	return (Bytes) _mm256_blendv_epi8((__m256i) state, (__m256i) broadcast(step->to),
									  (__m256i) moving);
#else
	return state ^ (moving & broadcast(step->from ^ step->to));
#endif
#endif
}

/* Finds the leaves of count vectors of rows. */
TG_INLINE void
sweep_vectors(const Block *block, const TgForestTree *tree, size_t row, size_t count, Bytes *leaves)
{
	const TgForestStep *step =
		TG_FOREST_PART(block->forest, const TgForestStep, steps) + tree->first_step;
	const uint8_t *sets = TG_FOREST_PART(block->forest, const uint8_t, sets);
	const uint8_t *planes = block->planes + row;
	Bytes states[SWEEP_VECTORS];

	UNROLL for (size_t i = 0; i < count; i++) states[i] = (Bytes){0};
	for (const TgForestStep *end = step + tree->nsteps; step < end; step++)
	{
		if (__builtin_expect(step->plane & TG_FOREST_SET_FLAG, false))
		{
			/* The plane of bits was given its place right after that of bytes. */
			const Bytes *indexes = (const Bytes *) (planes + (step->plane ^ TG_FOREST_SET_FLAG));
			const Bytes *bits = indexes + TG_FOREST_BLOCK / TG_VECTOR_BYTES;

			FORGET_MEMORY();
			UNROLL for (size_t i = 0; i < count; i++)
			{
				Bytes member = look_up(sets + step->bound, indexes[i]) & bits[i];

				states[i] = advance(states[i], step, member ^ INT8_MIN, (Bytes){0} + INT8_MIN);
			}
			continue;
		}
		UNROLL for (size_t i = 0; i < count; i++)
		{
			states[i] = advance(states[i], step, ((const Bytes *) (planes + step->plane))[i],
								broadcast(step->bound));
		}
	}
	UNROLL for (size_t i = 0; i < count; i++) leaves[row / TG_VECTOR_BYTES + i] = states[i];
}

#if TG_VECTOR_BYTES == 64
/* Picks values from up to four pairs of vectors by permutes, for a vector of rows at a time. */
TG_INLINE void
permute_values(const Block *block, const char *values, const uint8_t *leaves, int pairs, bool wide)
{
	__m512i tables[8];

	UNROLL for (int i = 0; i < 2 * pairs; i++) tables[i] = _mm512_loadu_si512(values + 64 * i);
	for (size_t row = 0; row < block->rows; row += 64 / NUMBER_SIZE(wide))
	{
		__m512i leaf = wide ? _mm512_cvtepu8_epi64(_mm_loadl_epi64((const void *) (leaves + row)))
							: _mm512_cvtepu8_epi32(_mm_load_si128((const void *) (leaves + row)));
		__m512i picked = leaf;

		UNROLL for (int i = 0; i < pairs; i++)
		{
			__m512i found = wide
								? _mm512_permutex2var_epi64(tables[2 * i], leaf, tables[2 * i + 1])
								: _mm512_permutex2var_epi32(tables[2 * i], leaf, tables[2 * i + 1]);

			if (i == 0)
				picked = found;
			else if (wide)
				picked = _mm512_mask_mov_epi64(
					picked, _mm512_cmpge_epi64_mask(leaf, _mm512_set1_epi64(16 * i)), found);
			else
				picked = _mm512_mask_mov_epi32(
					picked, _mm512_cmpge_epi32_mask(leaf, _mm512_set1_epi32(32 * i)), found);
		}
		if (wide)
			*(__m512d *) ((double *) block->sums + row) += (__m512d) picked;
		else
			*(__m512 *) ((float *) block->sums + row) += (__m512) picked;
	}
}
#endif

/* Adds the values of count trees, in their order. Each tree has a block's worth of leaves. */
TG_INLINE void
add_values(const Block *block, const TgForestTree *trees, int count, const uint8_t *leaves,
		   bool wide)
{
	const char *values[ADD_TREES];
	size_t rows = block->rows;
	void *sums = block->sums;

	UNROLL for (int t = 0; t < count; t++)
	{
		values[t] = TG_FOREST_PART(block->forest, const char, values) +
					trees[t].first_value * NUMBER_SIZE(wide);
	}

#if TG_VECTOR_BYTES == 64
	switch ((trees->nleaves - 1) / (128 / NUMBER_SIZE(wide)))
	{
		case 0:
			permute_values(block, values[0], leaves, 1, wide);
			return;
		case 1:
			permute_values(block, values[0], leaves, 2, wide);
			return;
		case 2:
			permute_values(block, values[0], leaves, 3, wide);
			return;
		case 3:
			permute_values(block, values[0], leaves, 4, wide);
			return;
	}
#endif
	for (size_t row = 0; row < rows; row += RUN)
	{
		UNROLL for (size_t i = row; i < row + RUN; i++)
		{
			double wide_sum = wide ? ((double *) sums)[i] : 0;
			float narrow_sum = wide ? 0 : ((float *) sums)[i];

			UNROLL for (int t = 0; t < count; t++)
			{
				if (wide)
					wide_sum += ((const double *) values[t])[leaves[t * TG_FOREST_BLOCK + i]];
				else
					narrow_sum += ((const float *) values[t])[leaves[t * TG_FOREST_BLOCK + i]];
			}
			if (wide)
				((double *) sums)[i] = wide_sum;
			else
				((float *) sums)[i] = narrow_sum;
		}
	}
}

static __attribute__((noinline)) void
sweep_tree(const Block *block, const TgForestTree *tree, Bytes *leaves)
{
	/* Each step waits for the one before, so fewer than half the vectors would be no faster. */
	for (size_t row = 0; row < block->rows; row += SWEEP_VECTORS * TG_VECTOR_BYTES)
	{
		if (block->rows - row > SWEEP_VECTORS / 2 * TG_VECTOR_BYTES)
			sweep_vectors(block, tree, row, SWEEP_VECTORS, leaves);
		else
			sweep_vectors(block, tree, row, SWEEP_VECTORS / 2, leaves);
	}
}

#endif /* TG_KERNELS_SIMD_FOREST_SWEEP_H */
