/*
 * window.h
 *	  What convolutions and pools share: their attributes, and their layout.
 *
 * ONNX puts an image's channels first. The kernels want them last, so each op expands to an
 * internal one, named like it with "ChannelsLast" added, between Transposes. Where such ops follow
 * each other a pass cancels the Transposes.
 */
#ifndef TG_OPS_WINDOW_H
#define TG_OPS_WINDOW_H

#include "kernels/window.h"
#include "ops/builder.h"

#define TG_WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

/* Of strides, dilations, pads and kernel_shape: times any length, it stays within int64. */
#define TG_WINDOW_MAX_ATTRIBUTE (INT64CONST(1) << 21)

/* A batch of images. */
typedef struct TgImages
{
	TgDtype dtype;
	int axes;
	int64 count;
	int64 channels;
	int64 lengths[TG_WINDOW_AXES]; /* as in a TgWindow */
} TgImages;

/* Checks an input. Its channels are last if the node's op is internal. */
extern TgImages tg_images_of(const TgNode *node, int input, uint32 dtypes);

/* The type of these images in the layout of the node's op. */
extern TgType tg_images_type(const TgNode *node, const TgImages *images);

/* The same batch with other channels and lengths. */
extern TgImages tg_images_like(const TgImages *images, int64 channels, const int64 *lengths);

/* kernel has images->axes lengths; if it is NULL, kernel_shape is required. */
extern TgWindow tg_window_of(const TgNode *node, const TgImages *images, const int64 *kernel);

/* For ConvTranspose: the window whose output is the images, and whose input is the result. */
extern TgWindow tg_window_transposed(const TgNode *node, const TgImages *images,
									 const int64 *kernel);

extern TgValue *tg_emit_channels_last(TgBuilder *builder, TgValue *value);
extern TgValue *tg_emit_channels_first(TgBuilder *builder, TgValue *value);

#endif /* TG_OPS_WINDOW_H */
