/*
 * attention.h
 *	  The softmax within attention.
 *
 * Scores lie with a row for each key and a column for each query, so a lane follows one query
 * through all its keys and nothing is ever summed across a vector.
 */
#ifndef TG_KERNELS_ATTENTION_H
#define TG_KERNELS_ATTENTION_H

#include <stddef.h>
#include <stdint.h>

#include "kernels/isa.h"

/* The most queries that are taken together, and the distance between rows of their scores. */
#define TG_ATTENTION_QUERIES 64

typedef struct TgScores
{
	float *data;
	int64_t keys;
	int64_t queries;
	float scale;
	const float *mask; /* added to each key's scaled scores; may be NULL */
	ptrdiff_t mask_stride;
	bool nan_as_zero; /* as for a query whose keys are all masked out */
} TgScores;

typedef struct TgAttentionKernels
{
	void (*softmax)(const TgScores *scores);
} TgAttentionKernels;

TG_KERNEL_FAMILY(TgAttentionKernels, attention)

#endif /* TG_KERNELS_ATTENTION_H */
