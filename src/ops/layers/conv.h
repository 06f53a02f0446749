/*
 * conv.h
 *	  A convolution, and the methods that compute one.
 *
 * Conv, ConvTranspose and ConvWeightGradient join the same three tensors, and each computes one of
 * them. Everything here is named as Conv sees it, so ConvTranspose goes from "out" to "in". Images
 * have their channels last, and weights are [out_channels, channels / groups, taps...].
 */
#ifndef TG_OPS_CONV_H
#define TG_OPS_CONV_H

#include "ops/layers/fused.h"
#include "ops/layers/window.h"

/* The operands of so many images that lie one after the other. */
typedef struct TgConvJob
{
	int64 images;
	void *in;
	void *weights;
	void *out;
	const float *scale;
	const float *bias;
	const float *addend;
	char *scratch;
} TgConvJob;

typedef struct TgConv
{
	TgConvRole role;
	TgDtype dtype;
	int64 images; /* of one row */
	TgWindow window;
	TgSweep sweep; /* has the channels and groups */
	TgClamp clamp;

	/* Only the largest of each two by two outputs is kept. The window then has an even number. */
	bool pooled;

	/* Of one image, one window and one group. */
	int64 in_places;
	int64 out_places;
	int64 taps;
	int64 group_in;
	int64 group_out;

	const TgProductKernels *products;
	const TgWindowKernels *windows;

	/* Set by the method. */
	void (*run)(const struct TgConv *conv, const TgConvJob *job);
	const void *method;

	size_t scratch_bytes;
} TgConv;

/* Whether a ConvChannelsLast node may be given the attribute "pooled". */
extern bool tg_conv_can_pool(const TgNode *node);

/* Whether padded images are small enough to be made; tg_conv_prepare_products needs that. */
extern bool tg_conv_can_pad(const TgConv *conv);

/* The methods for float32. Each returns false if it does not suit, and else names its kernel. */
extern bool tg_conv_prepare_winograd(TgCall *call, TgConv *conv);
extern bool tg_conv_prepare_products(TgCall *call, TgConv *conv);

/* Sets part of the job's scratch aside, and returns its offset. */
static inline size_t
tg_conv_reserve(TgConv *conv, double floats)
{
	size_t offset = conv->scratch_bytes;

	tg_memory_check((double) offset + floats * sizeof(float));
	conv->scratch_bytes += TYPEALIGN(TG_ALIGNMENT, (size_t) floats * sizeof(float));
	return offset;
}

#endif /* TG_OPS_CONV_H */
