/*
 * random.h
 *	  Filling float tensors with random numbers.
 */
#ifndef TG_TENSOR_RANDOM_H
#define TG_TENSOR_RANDOM_H

#include "common/pg_prng.h"

#include "tensor/tensor.h"

/* From low up to, but without, high. */
extern void tg_tensor_fill_uniform(TgTensor *tensor, pg_prng_state *random, double low,
								   double high);
extern void tg_tensor_fill_normal(TgTensor *tensor, pg_prng_state *random, double mean,
								  double deviation);

#endif /* TG_TENSOR_RANDOM_H */
