/*
 * window.h
 *	  Kernels that slide a window over one image, whose channels are its last axis.
 */
#ifndef TG_KERNELS_WINDOW_H
#define TG_KERNELS_WINDOW_H

#include "kernels/product.h"

#define TG_WINDOW_AXES 3

/*
 * Along each axis, tap t of output place p reads the input at p * stride + t * dilation - pad.
 * An image with fewer axes has leading ones of length 1.
 */
typedef struct TgWindow
{
	int64_t in[TG_WINDOW_AXES];
	int64_t out[TG_WINDOW_AXES];
	int64_t kernel[TG_WINDOW_AXES];
	int64_t stride[TG_WINDOW_AXES];
	int64_t dilation[TG_WINDOW_AXES];
	int64_t pad[TG_WINDOW_AXES];
	int64_t pad_end[TG_WINDOW_AXES];
} TgWindow;

static inline int64_t
tg_volume(const int64_t lengths[TG_WINDOW_AXES])
{
	return lengths[0] * lengths[1] * lengths[2];
}

typedef enum TgPooling
{
	TG_POOL_MAX, /* NaN wins */
	TG_POOL_SUM,
	TG_POOL_MEAN,		/* of the taps within the image */
	TG_POOL_PADDED_MEAN /* of the taps within the image and its padding */
} TgPooling;

/* Which of a convolution's three tensors is computed from the other two. */
typedef enum TgConvRole
{
	TG_CONV_OUTPUT,
	TG_CONV_INPUT,
	TG_CONV_WEIGHTS
} TgConvRole;

/* A line is a row of output places along the last axis. */
typedef struct TgSweep
{
	const TgWindow *window;
	int64_t channels;	  /* of the input */
	int64_t out_channels; /* for convolve alone */
	int64_t groups;		  /* for convolve and spread */
	void (*poll)(void);	  /* called every few milliseconds, and need not return */
} TgSweep;

/* From [outer, in, inner] to [outer, out, inner]. */
typedef struct TgInterpolation
{
	int64_t outer;
	int64_t in;
	int64_t out;
	int64_t inner;
	int64_t taps;
	void (*poll)(void);
} TgInterpolation;

typedef struct TgWindowKernels
{
	void (*pool)(const TgSweep *sweep, TgPooling pooling, const void *in, void *out);

	/* The first of equal maxima takes the gradient. scratch holds two lines. */
	void (*pool_gradient)(const TgSweep *sweep, TgPooling pooling, const void *in,
						  const void *of_out, void *of_in, void *scratch);

	/* The place in the input of the first tap that equals each maximum; -1 if there is no tap. */
	void (*find_maxima)(const TgSweep *sweep, const void *in, const void *maxima, int64_t *places);

	/* Each channel by its own filter. weights is [taps, channels]. */
	void (*depthwise)(const TgSweep *sweep, const void *in, const void *weights, void *out);

	/*
	 * Adds each tap of count lines to the input place that it stands for, in the channels of one
	 * group. taps is [places, taps, channels / groups], and in points at the group's first channel.
	 */
	void (*spread)(const TgSweep *sweep, int64_t first_line, int64_t count, const void *taps,
				   void *in);

	/*
	 * Adds to one tensor, an element at a time. weights is [out_channels, channels / groups, taps].
	 */
	void (*convolve)(const TgSweep *sweep, TgConvRole role, void *in, void *weights, void *out);

	/* Weighted sums of places along the middle axis. places and weights are [out, taps]. */
	void (*interpolate)(const TgInterpolation *shape, const int64_t *places, const void *weights,
						const void *in, void *out);

	/* data = clamp(data * scale + bias + addend), as in a TgProduct, for [places, channels]. */
	void (*finish)(int64_t places, int64_t channels, void *data, const void *scale,
				   const void *bias, const void *addend, TgClamp clamp);
} TgWindowKernels;

TG_KERNEL_FAMILY(TgWindowKernels, window_float32)
TG_KERNEL_FAMILY(TgWindowKernels, window_float64)

static inline const TgWindowKernels *
tg_window_kernels(TgDtype dtype, TgIsa isa)
{
	return dtype == TG_FLOAT32 ? tg_window_float32_kernels(isa) : tg_window_float64_kernels(isa);
}

#endif /* TG_KERNELS_WINDOW_H */
