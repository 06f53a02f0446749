/*
 * decode.c
 *	  DecodeImage: from a file's bytes to uint8[height, width, 3], the right way up.
 *
 * ONNX's ImageDecoder is the same without the turning, and with a choice of channels.
 *
 * infer decodes, since the shape is its result; run turns the pixels as the file's EXIF data says.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/call.h"
#include "ops/image/image.h"

#define JPEG_SIGNATURE "\xFF\xD8\xFF"
#define PNG_SIGNATURE "\x89PNG"

/* A TIFF directory is a count, then entries: a tag, a type, a count and a value. */
#define TIFF_ENTRY_BYTES 12
#define TIFF_VALUE_OFFSET 8
#define ORIENTATION_TAG 0x112

typedef enum PixelFormat
{
	FORMAT_RGB,
	FORMAT_BGR,
	FORMAT_GREY
} PixelFormat;

/* How to find the pixel that belongs at a place: first + y * down + x * across. */
typedef struct Turn
{
	const uint8 *first;
	int64 down;
	int64 across;
	PixelFormat format;
} Turn;

void
tg_image_damaged(const char *format, const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("%s image is damaged", format), errdetail_internal("%s.", problem));
}

void
tg_image_no_library(const char *library)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the image needs the library %s, and tgraph was built without it", library));
}

void
tg_image_allocate(TgImage *image, int64 height, int64 width)
{
	if ((double) height * (double) width > TG_MAX_PIXELS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("image is too large"),
				errdetail("It has %lld by %lld pixels, and the limit is %d in all.",
						  (long long) width, (long long) height, TG_MAX_PIXELS));
	image->height = height;
	image->width = width;
	image->pixels = tg_memory_allocate(3 * height * width);
}

/* 0 where the data ends. It starts with "MM" if it is big-endian. */
static uint32
tiff_number(TgString tiff, int64 offset, int bytes)
{
	uint32 number = 0;

	for (int i = 0; i < bytes && offset + bytes <= tiff.length; i++)
		number =
			number << 8 | (uint8) tiff.bytes[offset + (tiff.bytes[0] == 'M' ? i : bytes - 1 - i)];
	return number;
}

/* From 1 to 8. As in viewers, what cannot be read leaves the image as it is. */
static uint32
orientation(TgString exif)
{
	int64 directory = tiff_number(exif, 4, 4);

	for (int64 i = 0; directory > 0 && i < tiff_number(exif, directory, 2); i++)
	{
		int64 entry = directory + 2 + i * TIFF_ENTRY_BYTES;
		uint32 value = tiff_number(exif, entry + TIFF_VALUE_OFFSET, 2);

		if (tiff_number(exif, entry, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
			return value;
	}
	return 1;
}

static bool
starts_with(TgString file, const char *signature)
{
	return file.length >= (int64) strlen(signature) &&
		   memcmp(file.bytes, signature, strlen(signature)) == 0;
}

static TgString
file_of(const TgCall *call)
{
	const TgTensor *input = call->in[0];
	int64 count = tg_type_count(&input->type);

	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING) | TG_DTYPE_BIT(TG_UINT8));
	if (input->data == NULL || input->type.dtype == TG_UINT8)
		return (TgString){input->data, count};
	if (count != 1)
		tg_node_error(call->node, ERRCODE_INVALID_PARAMETER_VALUE, "expected one image, found %lld",
					  (long long) count);
	return *(const TgString *) input->data;
}

static bool
decode(TgCall *call, bool turns, PixelFormat format)
{
	static const bool from_right[] = {[2] = true, [3] = true, [7] = true, [8] = true};
	static const bool from_bottom[] = {[3] = true, [4] = true, [6] = true, [7] = true, [8] = false};
	TgString file = file_of(call);
	TgImage image = {0};
	Turn *turn;
	uint32 code;

	if (call->in[0]->data == NULL)
		return false;
	if (starts_with(file, JPEG_SIGNATURE))
		tg_image_read_jpeg(file, &image);
	else if (starts_with(file, PNG_SIGNATURE))
		tg_image_read_png(file, &image);
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("image is of an unknown format"), errhint("tgraph reads JPEG and PNG."));

	code = turns ? orientation(image.exif) : 1;
	turn = call->params = palloc(sizeof(Turn));
	turn->first = image.pixels + 3 * (from_bottom[code] * (image.height - 1) * image.width +
									  from_right[code] * (image.width - 1));
	turn->down = 3 * (from_bottom[code] ? -image.width : image.width);
	turn->across = from_right[code] ? -3 : 3;
	turn->format = format;
	call->out[0] = TG_TYPE(TG_UINT8, code > 4 ? image.width : image.height,
						   code > 4 ? image.height : image.width, format == FORMAT_GREY ? 1 : 3);
	if (code > 4)
		*turn = (Turn){turn->first, turn->across, turn->down, format};
	return true;
}

static bool
infer_decode(TgCall *call)
{
	return decode(call, true, FORMAT_RGB);
}

static bool
infer_decoder(TgCall *call)
{
	static const char *const formats[] = {
		[FORMAT_RGB] = "RGB", [FORMAT_BGR] = "BGR", [FORMAT_GREY] = "Grayscale", NULL};

	return decode(call, false, (PixelFormat) tg_node_choice(call->node, "pixel_format", formats));
}

/* Grey is ITU-R 601's luma, in 16-bit fixed point. */
static inline void
write_pixel(uint8 *to, const uint8 *from, PixelFormat format)
{
	if (format == FORMAT_GREY)
		*to = (19595 * from[0] + 38470 * from[1] + 7471 * from[2] + 0x8000) >> 16;
	else
		for (int channel = 0; channel < 3; channel++)
			to[channel] = from[format == FORMAT_BGR ? 2 - channel : channel];
}

static void
run_decode(const TgRun *run)
{
	const Turn *turn = run->params;
	const int64 *dims = run->out[0].type->dims;
	uint8 *to = run->out[0].data;

	for (int64 y = 0; y < dims[0]; y++, to += dims[2] * dims[1])
	{
		const uint8 *from = turn->first + y * turn->down;

		CHECK_FOR_INTERRUPTS();
		if (turn->across == 3 && turn->format == FORMAT_RGB)
			memcpy(to, from, 3 * dims[1]);
		else
			for (int64 x = 0; x < dims[1]; x++)
				write_pixel(to + dims[2] * x, from + x * turn->across, turn->format);
	}
}

static const TgOp image_ops[] = {
	{.name = "DecodeImage",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .infer = infer_decode,
	 .run = run_decode},
	{.name = "ImageDecoder",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "pixel_format",
	 .infer = infer_decoder,
	 .run = run_decode},
};

TG_REGISTER_OPS(image_ops);
