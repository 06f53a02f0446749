/*
 * image.h
 *	  Decoding image files, with libjpeg and libpng. A build without one refuses its format.
 *
 * Both libraries report an error by calling a function that must not return, which is ereport here.
 */
#ifndef TG_OPS_IMAGE_IMAGE_H
#define TG_OPS_IMAGE_IMAGE_H

#include "compat.h"
#include "tensor/tensor.h"

#define TG_MAX_PIXELS (64 * 1024 * 1024)

/* It lives in the current memory context. */
typedef struct TgImage
{
	int64 height;
	int64 width;
	uint8 *pixels; /* red, green and blue, row by row, as the file has them */
	TgString exif; /* from its TIFF header on; empty if there is none */
} TgImage;

/* Checks the size, and makes room for the pixels. */
extern void tg_image_allocate(TgImage *image, int64 height, int64 width);

extern void tg_image_read_jpeg(TgString file, TgImage *image);
extern void tg_image_read_png(TgString file, TgImage *image);

extern TG_NORETURN void tg_image_damaged(const char *format, const char *problem);
extern TG_NORETURN void tg_image_no_library(const char *library);

#endif /* TG_OPS_IMAGE_IMAGE_H */
