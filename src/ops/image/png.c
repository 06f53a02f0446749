/*
 * png.c
 *	  PNG files. libpng allocates in the current memory context, so an error leaks nothing.
 */
#include "postgres.h"

#include "ops/image/image.h"

#ifdef TG_HAVE_LIBPNG

#include <png.h>

#include "miscadmin.h"

static void
raise_error(png_structp png, png_const_charp problem)
{
	tg_image_damaged("PNG", problem);
}

static void
ignore_warning(png_structp png, png_const_charp problem)
{
}

static png_voidp
allocate(png_structp png, png_alloc_size_t bytes)
{
	tg_memory_check((double) bytes);
	return palloc_extended(bytes, MCXT_ALLOC_HUGE);
}

static void
release(png_structp png, png_voidp memory)
{
	if (memory != NULL)
		pfree(memory);
}

static void
read_bytes(png_structp png, png_bytep to, size_t count)
{
	TgString *rest = png_get_io_ptr(png);

	CHECK_FOR_INTERRUPTS();
	if (count > (size_t) rest->length)
		png_error(png, "The file ends too soon");
	memcpy(to, rest->bytes, count);
	*rest = (TgString){rest->bytes + count, rest->length - (int64) count};
}

void
tg_image_read_png(TgString file, TgImage *image)
{
	png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, raise_error,
											   ignore_warning, NULL, allocate, release);
	png_infop info = png_create_info_struct(png);
	png_uint_32 exif_length;
	png_bytep exif;
	int passes;

	/* Text and colour profiles can be compressed, and are of no use here. */
	png_set_read_fn(png, &file, read_bytes);
	png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
	png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
	png_read_info(png, info);
	tg_image_allocate(image, png_get_image_height(png, info), png_get_image_width(png, info));

	png_set_expand(png);
	png_set_strip_16(png);
	png_set_strip_alpha(png);
	png_set_gray_to_rgb(png);
	passes = png_set_interlace_handling(png);
	png_read_update_info(png, info);
	if (png_get_rowbytes(png, info) != (size_t) (3 * image->width))
		png_error(png, "Its pixels cannot be converted");
	for (int64 row = 0; row < passes * image->height; row++)
	{
		CHECK_FOR_INTERRUPTS();
		png_read_row(png, image->pixels + 3 * (row % image->height) * image->width, NULL);
	}
	png_read_end(png, info);

	if (png_get_eXIf_1(png, info, &exif_length, &exif) != 0)
		image->exif = (TgString){memcpy(palloc(exif_length), exif, exif_length), exif_length};
	png_destroy_read_struct(&png, &info, NULL);
}

#else

void
tg_image_read_png(TgString file, TgImage *image)
{
	tg_image_no_library("libpng");
}

#endif /* TG_HAVE_LIBPNG */
