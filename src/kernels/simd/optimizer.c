/*
 * optimizer.c
 *	  Adam, SGD and dropout's masks.
 *
 * These are plain loops over blocks of a fixed length, which compilers turn into vector code.
 */
#include <tgmath.h>

#include "kernels/optimizer.h"
#include "kernels/simd/simd.h"

#define FOR_EACH_IN_BLOCKS(i, count, statement)                                                    \
	do                                                                                             \
	{                                                                                              \
		size_t start = 0;                                                                          \
		for (; start + TG_LANES <= (count); start += TG_LANES)                                     \
			for (size_t lane = 0, i = start; lane < TG_LANES; lane++, i++)                         \
				statement for (size_t i = start; i < (count); i++) statement                       \
	} while (0)

/* The averages of a unit that has gone quiet would decay into subnormals, which are slow. */
#define FLUSHED(x) (fabs(x) < 1e-30F ? 0 : (x))

#define DEFINE_UPDATES(dtype, T, name)                                                             \
	static void sgd_##name(const TgUpdate *update, size_t count, void *restrict weights,           \
						   void *restrict first, void *restrict second,                            \
						   const void *restrict gradient)                                          \
	{                                                                                              \
		T rate = update->rate, scale = update->scale, l2 = update->l2, keep = update->keep;        \
		T momentum = update->momentum;                                                             \
		T of_gradient = update->nesterov ? 1 : 0, of_first = update->nesterov ? momentum : 1;      \
		T *w = weights, *m = first;                                                                \
		FOR_EACH_IN_BLOCKS(i, count, {                                                             \
			T g = ((const T *) gradient)[i] * scale + w[i] * l2;                                   \
			T velocity = momentum * m[i] + g;                                                      \
			m[i] = FLUSHED(velocity);                                                              \
			w[i] = w[i] * keep - rate * (of_gradient * g + of_first * velocity);                   \
		});                                                                                        \
	}                                                                                              \
	static void adam_##name(const TgUpdate *update, size_t count, void *restrict weights,          \
							void *restrict first, void *restrict second,                           \
							const void *restrict gradient)                                         \
	{                                                                                              \
		T rate = update->rate, scale = update->scale, l2 = update->l2, keep = update->keep;        \
		T first_step = 1 - update->momentum, second_step = 1 - update->second_momentum;            \
		T epsilon = update->epsilon;                                                               \
		T *w = weights, *m = first, *v = second;                                                   \
		FOR_EACH_IN_BLOCKS(i, count, {                                                             \
			T g = ((const T *) gradient)[i] * scale + w[i] * l2;                                   \
			T mean = m[i] + first_step * (g - m[i]);                                               \
			T square = v[i] + second_step * (g * g - v[i]);                                        \
			T weight = w[i] * keep - rate * mean / (sqrt(square) + epsilon);                       \
			m[i] = FLUSHED(mean);                                                                  \
			v[i] = FLUSHED(square);                                                                \
			w[i] = FLUSHED(weight);                                                                \
		});                                                                                        \
	}
TG_FLOAT_DTYPES(DEFINE_UPDATES)

/* Each element hashes its own number, with the multipliers of MurmurHash3's finaliser. */
static void
dropout_mask(float *mask, size_t count, float ratio, uint64_t seed)
{
	int32_t threshold = (int32_t) (ratio * (1 << 24));
	float kept = 1 / (1 - ratio);

	FOR_EACH_IN_BLOCKS(i, count, {
		uint32_t bits = ((uint32_t) i + (uint32_t) seed) * 0x9E3779B1U;

		bits = (bits ^ (bits >> 16) ^ (uint32_t) (seed >> 32)) * 0x85EBCA6BU;
		bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
		mask[i] = (int32_t) (bits >> 8) < threshold ? 0 : kept;
	});
}

const TgOptimizerKernels TG_SIMD_NAME(tg_optimizer) = {
	.sgd = {[TG_FLOAT32] = sgd_float32, [TG_FLOAT64] = sgd_float64},
	.adam = {[TG_FLOAT32] = adam_float32, [TG_FLOAT64] = adam_float64},
	.dropout_mask = dropout_mask,
};
