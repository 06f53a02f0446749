/*
 * permutation.h
 *	  A seeded permutation of any length that takes no memory.
 *
 * It is a Feistel network over the next power of two, applied until the result is in range.
 */
#ifndef TG_TRAIN_PERMUTATION_H
#define TG_TRAIN_PERMUTATION_H

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "port/pg_bitutils.h"

#define TG_PERMUTATION_ROUNDS 4

typedef struct TgPermutation
{
	uint64 length;
	int low_bits;
	int high_bits;
	uint32 keys[TG_PERMUTATION_ROUNDS];
} TgPermutation;

/* One of a seed's independent streams of random numbers. */
static inline pg_prng_state
tg_random_stream(uint64 seed, uint64 stream)
{
	pg_prng_state random;

	pg_prng_seed(&random, seed);
	pg_prng_seed(&random, pg_prng_uint64(&random) + stream);
	return random;
}

static inline TgPermutation
tg_permutation(uint64 length, pg_prng_state random)
{
	int bits = (int) pg_ceil_log2_64(Max(length, 16));
	TgPermutation permutation = {length, bits / 2, bits - bits / 2};

	for (int round = 0; round < TG_PERMUTATION_ROUNDS; round++)
		permutation.keys[round] = pg_prng_uint32(&random);
	return permutation;
}

static inline uint64
tg_permute(const TgPermutation *permutation, uint64 index)
{
	uint32 low_mask = (UINT64CONST(1) << permutation->low_bits) - 1;
	uint32 high_mask = (UINT64CONST(1) << permutation->high_bits) - 1;
	uint32 low = index & low_mask;
	uint32 high = index >> permutation->low_bits;

	do
	{
		for (int round = 0; round < TG_PERMUTATION_ROUNDS; round += 2)
		{
			low ^= murmurhash32(high ^ permutation->keys[round]) & low_mask;
			high ^= murmurhash32(low ^ permutation->keys[round + 1]) & high_mask;
		}
		index = (uint64) high << permutation->low_bits | low;
	} while (index >= permutation->length);
	return index;
}

#endif /* TG_TRAIN_PERMUTATION_H */
