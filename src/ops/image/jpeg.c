/*
 * jpeg.c
 *	  JPEG files. libjpeg allocates with malloc, so a callback of the memory context frees its state
 *	  after an error.
 */
#include "postgres.h"

#include "ops/image/image.h"

#ifdef TG_HAVE_LIBJPEG

#include <jpeglib.h>

#include <jerror.h>

#include "miscadmin.h"

/* Each scan of a progressive file costs a pass over the image, and real files have about ten. */
#define MAX_SCANS 500

#define EXIF_MARKER (JPEG_APP0 + 1)
#define EXIF_HEADER "Exif\0"

typedef struct Decoder
{
	struct jpeg_decompress_struct jpeg;
	struct jpeg_error_mgr errors;
	struct jpeg_progress_mgr progress;
	MemoryContextCallback on_reset;
} Decoder;

static void
raise_error(j_common_ptr jpeg)
{
	char problem[JMSG_LENGTH_MAX];

	jpeg->err->format_message(jpeg, problem);
	tg_image_damaged("JPEG", problem);
}

/* libjpeg only warns when it makes pixels up. Stray bytes and odd headers do no such harm. */
static void
judge_message(j_common_ptr jpeg, int level)
{
	int code = jpeg->err->msg_code;

	if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
		code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
		raise_error(jpeg);
}

static void
watch_progress(j_common_ptr jpeg)
{
	CHECK_FOR_INTERRUPTS();
	if (((j_decompress_ptr) jpeg)->input_scan_number > MAX_SCANS)
		tg_image_damaged("JPEG", "It has too many scans");
}

static void
destroy(void *jpeg)
{
	jpeg_destroy_decompress(jpeg);
}

static TgString
copy_exif(const struct jpeg_decompress_struct *jpeg)
{
	for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker != NULL; marker = marker->next)
		if (marker->data_length > sizeof(EXIF_HEADER) &&
			memcmp(marker->data, EXIF_HEADER, sizeof(EXIF_HEADER)) == 0)
		{
			size_t length = marker->data_length - sizeof(EXIF_HEADER);

			return (TgString){memcpy(palloc(length), marker->data + sizeof(EXIF_HEADER), length),
							  (int64) length};
		}
	return (TgString){0};
}

/* Files hold inks inverted, as Adobe writes them. */
static void
convert_inks(const uint8 *inks, uint8 *colours, int64 width)
{
	for (int64 x = 0; x < width; x++)
		for (int channel = 0; channel < 3; channel++)
			colours[3 * x + channel] = (inks[4 * x + channel] * inks[4 * x + 3] + 127) / 255;
}

void
tg_image_read_jpeg(TgString file, TgImage *image)
{
	Decoder *decoder = palloc0(sizeof(Decoder));
	struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
	uint8 *inks = NULL;

	jpeg->err = jpeg_std_error(&decoder->errors);
	decoder->errors.error_exit = raise_error;
	decoder->errors.emit_message = judge_message;
	decoder->on_reset = (MemoryContextCallback){.func = destroy, .arg = jpeg};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &decoder->on_reset);
	jpeg_create_decompress(jpeg);
	decoder->progress.progress_monitor = watch_progress;
	jpeg->progress = &decoder->progress;

	jpeg_mem_src(jpeg, (const unsigned char *) file.bytes, file.length);
	jpeg_save_markers(jpeg, EXIF_MARKER, PG_UINT16_MAX);
	jpeg_read_header(jpeg, TRUE);
	image->exif = copy_exif(jpeg);
	tg_image_allocate(image, jpeg->image_height, jpeg->image_width);

	/* For a file of several scans libjpeg holds every coefficient. */
	if (jpeg_has_multiple_scans(jpeg))
		tg_memory_check((double) (image->height * image->width) *
						(3 + sizeof(JCOEF) * jpeg->num_components));
	if (jpeg->out_color_space == JCS_CMYK)
		inks = palloc(4 * image->width);
	else
		jpeg->out_color_space = JCS_RGB;

	jpeg_start_decompress(jpeg);
	for (int64 y = 0; y < image->height; y++)
	{
		uint8 *row = image->pixels + 3 * y * image->width;

		jpeg_read_scanlines(jpeg, inks ? &inks : &row, 1);
		if (inks != NULL)
			convert_inks(inks, row, image->width);
	}
	jpeg_destroy_decompress(jpeg);
}

#else

void
tg_image_read_jpeg(TgString file, TgImage *image)
{
	tg_image_no_library("libjpeg");
}

#endif /* TG_HAVE_LIBJPEG */
