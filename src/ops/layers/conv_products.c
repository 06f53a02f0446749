/*
 * conv_products.c
 *	  Convolutions as matrix products.
 *
 * Picture a matrix with a row for each output place, holding its window. Conv multiplies it by the
 * weights, and the weights' gradient multiplies its transpose by the output's. It is never built:
 * an element lies at the window's offset plus the tap's, in a copy of the images with their
 * padding. ConvTranspose does build it, a few lines at a time, and adds each tap to its place.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/reduce.h"
#include "ops/layers/conv.h"
#include "ops/store.h"

/* Images are taken together until a product is this tall, or they would leave the cache. */
#define ENOUGH_PLACES 768
#define CACHED_FLOATS (96 * 1024)

/* Padding may make an image this many times larger, and add this many places more. */
#define MAX_GROWTH 32
#define MAX_MARGIN 4096

/*
 * Outputs wait for pooling in the first-level cache, if there are this many places for a product.
 */
#define POOLED_FLOATS 6144
#define MIN_POOLED_PLACES 48

typedef struct Products
{
	/* The padded images. Without padding they are read where they are. */
	bool copied;
	int64 images_at_once;
	int64_t lengths[TG_WINDOW_AXES];
	int64 image_floats;
	size_t images_at;

	ptrdiff_t *windows; /* the offset of each output place's window, for images_at_once images */
	ptrdiff_t *taps;	/* of each channel of a group, and each of its taps, within the window */

	/* The groups' packed weights. Without data, every run packs them in scratch. */
	TgWeights weights;
	size_t group_floats;
	size_t weights_at;

	int64 lines_at_once;  /* for ConvTranspose */
	int64 places_at_once; /* for pooling */
	TgReduceFn maximum;
	size_t matrix_at;
	size_t product_at;
} Products;

bool
tg_conv_can_pad(const TgConv *conv)
{
	const TgWindow *w = &conv->window;
	double places = 1;

	for (int axis = 0; axis < TG_WINDOW_AXES; axis++)
		places *= (double) (w->pad[axis] + w->in[axis] + w->pad_end[axis]);
	return places <= MAX_GROWTH * (double) tg_volume(w->in) + MAX_MARGIN;
}

static void
plan_padding(TgConv *conv, Products *method)
{
	const TgWindow *w = &conv->window;

	for (int axis = 0; axis < TG_WINDOW_AXES; axis++)
	{
		method->lengths[axis] = w->pad[axis] + w->in[axis] + w->pad_end[axis];
		method->copied |= method->lengths[axis] != w->in[axis];
	}
	method->image_floats = tg_volume(method->lengths) * conv->sweep.channels;
	method->images_at_once =
		Max(Min(ENOUGH_PLACES / conv->out_places, CACHED_FLOATS / method->image_floats), 1);
	if (method->copied)
		method->images_at =
			tg_conv_reserve(conv, (double) method->images_at_once * (double) method->image_floats);
}

/* The offset of each place of a grid in the padded image, for each of count starts. */
static ptrdiff_t *
grid_offsets(const TgConv *conv, const Products *method, int64 count, int64 start_step,
			 const int64_t *grid, const int64_t *steps)
{
	ptrdiff_t *offsets = tg_memory_allocate(sizeof(ptrdiff_t) * count * tg_volume(grid));
	ptrdiff_t *next = offsets;

	for (int64 i = 0; i < count; i++)
		for (int64 z = 0; z < grid[0]; z++)
			for (int64 y = 0; y < grid[1]; y++)
			{
				int64 line =
					(z * steps[0] * method->lengths[1] + y * steps[1]) * method->lengths[2];

				CHECK_FOR_INTERRUPTS();
				for (int64 x = 0; x < grid[2]; x++)
					*next++ = i * start_step + (line + x * steps[2]) * conv->sweep.channels;
			}
	return offsets;
}

/* The padding is zeroed once for a job, and stays so. */
static const float *
padded_images(const TgConv *conv, const TgConvJob *job, int64 first, int64 count)
{
	const Products *method = conv->method;
	const TgWindow *w = &conv->window;
	int64 channels = conv->sweep.channels;
	const float *from = (const float *) job->in + first * conv->in_places * channels;
	float *padded = (float *) (job->scratch + method->images_at);

	if (!method->copied)
		return from;
	if (first == 0)
		memset(padded, 0, sizeof(float) * count * method->image_floats);
	for (int64 i = 0; i < count; i++)
		for (int64 z = 0; z < w->in[0]; z++)
			for (int64 y = 0; y < w->in[1]; y++, from += w->in[2] * channels)
			{
				int64 line = (z + w->pad[0]) * method->lengths[1] + y + w->pad[1];

				CHECK_FOR_INTERRUPTS();
				memcpy(padded + i * method->image_floats +
						   (line * method->lengths[2] + w->pad[2]) * channels,
					   from, sizeof(float) * w->in[2] * channels);
			}
	return padded;
}

/*
 * One group's weights as the right-hand matrix. For ConvTranspose its columns must go tap by tap,
 * so it is made in spare.
 */
static TgWeights
group_matrix(const TgConv *conv, const float *weights, int64 group, float *spare)
{
	int64 filter = conv->group_in * conv->taps;

	weights += group * conv->group_out * filter;
	if (conv->role == TG_CONV_OUTPUT)
		return tg_weights(weights, filter, conv->group_out, true);
	for (int64 o = 0; o < conv->group_out; o++)
		conv->products->transpose(conv->group_in, conv->taps, weights + o * filter, conv->taps,
								  spare + o * filter, conv->group_in);
	return tg_weights(spare, conv->group_out, filter, false);
}

static void
pack_groups(const TgConv *conv, const float *weights, float *spare, float *to)
{
	const Products *method = conv->method;

	for (int64 group = 0; group < conv->sweep.groups; group++)
	{
		TgWeights matrix = group_matrix(conv, weights, group, spare);

		CHECK_FOR_INTERRUPTS();
		conv->products->pack(&matrix, &method->weights, to + group * method->group_floats);
	}
}

static double
spare_floats(const TgConv *conv)
{
	return conv->role == TG_CONV_INPUT ? (double) (conv->group_out * conv->group_in * conv->taps)
									   : 0;
}

static void
pack_constant(TgPacker *packer, const void *argument)
{
	const TgCall *call = argument;
	const TgConv *conv = call->params;
	const Products *method = conv->method;

	pack_groups(
		conv, call->in[TG_FUSED_WEIGHTS]->data,
		tg_memory_allocate(sizeof(float) * (size_t) spare_floats(conv)),
		tg_packer_allocate(packer, sizeof(float) * conv->sweep.groups * method->group_floats));
}

static void
plan_weights(TgCall *call, TgConv *conv, Products *method)
{
	int64 filter = conv->group_in * conv->taps;
	TgWeights matrix = conv->role == TG_CONV_OUTPUT
						   ? tg_weights(NULL, filter, conv->group_out, true)
						   : tg_weights(NULL, conv->group_out, filter, false);
	size_t bytes;
	double floats;

	method->weights = conv->products->plan(&matrix, false, false, &bytes);
	method->group_floats = bytes / sizeof(float);
	floats = (double) method->group_floats * (double) conv->sweep.groups;
	tg_memory_check(floats * sizeof(float));
	if (tg_call_can_pack(call, TG_FUSED_WEIGHTS))
		method->weights.data = tg_call_pack(call, 1U << TG_FUSED_WEIGHTS,
											psprintf("%lld groups", (long long) conv->sweep.groups),
											pack_constant, call);
	else
		method->weights_at = tg_conv_reserve(conv, floats + spare_floats(conv));
}

static const float *
packed_weights(const TgConv *conv, const TgConvJob *job)
{
	const Products *method = conv->method;
	float *packed = (float *) (job->scratch + method->weights_at);

	if (method->weights.data != NULL)
		return method->weights.data;
	pack_groups(conv, job->weights, packed + conv->sweep.groups * method->group_floats, packed);
	return packed;
}

static const float *
offset_by(const float *optional, int64 offset)
{
	return optional ? optional + offset : NULL;
}

/* Puts the four windows of each pooled place next to each other. */
static void
plan_pooling(const TgCall *call, TgConv *conv, Products *method)
{
	int64 width = conv->window.out[2];
	int64 places = method->images_at_once * conv->out_places;
	const ptrdiff_t *in_order = method->windows;
	ptrdiff_t *next = method->windows = tg_memory_allocate(sizeof(ptrdiff_t) * places);

	for (int64 line = 0; line < places; line += 2 * width)
		for (int64 x = 0; x < width; x += 2)
			for (int corner = 0; corner < 4; corner++)
				*next++ = in_order[line + corner / 2 * width + x + corner % 2];
	method->places_at_once =
		Max(POOLED_FLOATS / conv->group_out / MIN_POOLED_PLACES, 1) * MIN_POOLED_PLACES;
	method->matrix_at = tg_conv_reserve(conv, (double) (method->places_at_once * conv->group_out));
	method->maximum = tg_reduce_kernel(TG_REDUCE_MAX, TG_FLOAT32, call->isa);
}

static void
multiply_and_pool(const TgConv *conv, const TgConvJob *job, TgProduct p)
{
	const Products *method = conv->method;
	float *out = p.c;

	p.c = (float *) (job->scratch + method->matrix_at);
	for (int64 left = p.rows; left > 0; left -= p.rows)
	{
		p.rows = Min(left, method->places_at_once);
		conv->products->multiply(&p);
		method->maximum(out, p.c, p.rows / 4, 4, p.c_stride);
		p.a_rows.offsets += p.rows;
		out += p.rows / 4 * p.c_stride;
	}
}

static void
run_output(const TgConv *conv, const TgConvJob *job)
{
	const Products *method = conv->method;
	const float *weights = packed_weights(conv, job);
	TgProduct p = {.a_rows.offsets = method->windows,
				   .a_depth.offsets = method->taps,
				   .b = method->weights,
				   .c_stride = conv->sweep.out_channels,
				   .clamp = conv->clamp,
				   .poll = tg_poll_interrupts};

	for (int64 first = 0; first < job->images; first += method->images_at_once)
	{
		int64 count = Min(method->images_at_once, job->images - first);
		const float *images = padded_images(conv, job, first, count);

		p.rows = count * conv->out_places;
		for (int64 group = 0; group < conv->sweep.groups; group++)
		{
			int64 channel = group * conv->group_out;
			int64 at = first * conv->out_places * p.c_stride + channel;

			p.a = images + group * conv->group_in;
			p.b.data = weights + group * method->group_floats;
			p.c = (float *) job->out + (conv->pooled ? at / 4 : at);
			p.scale = offset_by(job->scale, channel);
			p.bias = offset_by(job->bias, channel);
			p.addend = offset_by(job->addend, at);
			if (conv->pooled)
				multiply_and_pool(conv, job, p);
			else
				conv->products->multiply(&p);
		}
	}
}

static void
run_weights(const TgConv *conv, const TgConvJob *job)
{
	const Products *method = conv->method;
	int64 channels = conv->sweep.out_channels;
	float *sums = (float *) (job->scratch + method->matrix_at);
	TgProduct p = {.rows = conv->group_in * conv->taps,
				   .a_rows.offsets = method->taps,
				   .a_depth.offsets = method->windows,
				   .b = {.columns = conv->group_out, .depth_stride = channels, .column_stride = 1},
				   .c_stride = channels,
				   .scratch = job->scratch + method->product_at,
				   .poll = tg_poll_interrupts};

	for (int64 first = 0; first < job->images; first += method->images_at_once)
	{
		int64 count = Min(method->images_at_once, job->images - first);
		const float *images = padded_images(conv, job, first, count);

		p.b.depth = count * conv->out_places;
		for (int64 group = 0; group < conv->sweep.groups; group++)
		{
			p.a = images + group * conv->group_in;
			p.b.data = (const float *) job->out + first * conv->out_places * channels +
					   group * conv->group_out;
			p.c = sums + group * conv->group_out;
			p.addend = first > 0 ? p.c : NULL;
			conv->products->multiply(&p);
		}
	}
	conv->products->transpose(p.rows, channels, sums, channels, job->weights, p.rows);
}

static void
run_input(const TgConv *conv, const TgConvJob *job)
{
	const Products *method = conv->method;
	const float *weights = packed_weights(conv, job);
	int64 width = conv->window.out[2];
	int64 lines = conv->out_places / width;
	int64 image_floats = conv->in_places * conv->sweep.channels;
	TgProduct p = {.a_rows.stride = conv->sweep.out_channels,
				   .a_depth.stride = 1,
				   .b = method->weights,
				   .c = (float *) (job->scratch + method->matrix_at),
				   .c_stride = method->weights.columns,
				   .poll = tg_poll_interrupts};

	for (int64 i = 0; i < job->images; i++)
	{
		float *image = (float *) job->in + i * image_floats;

		memset(image, 0, sizeof(float) * image_floats);
		for (int64 line = 0; line < lines; line += method->lines_at_once)
			for (int64 group = 0; group < conv->sweep.groups; group++)
			{
				int64 count = Min(method->lines_at_once, lines - line);

				p.rows = count * width;
				p.a = (const float *) job->out + (i * lines + line) * width * p.a_rows.stride +
					  group * conv->group_out;
				p.b.data = weights + group * method->group_floats;
				conv->products->multiply(&p);
				conv->windows->spread(&conv->sweep, line, count, p.c,
									  image + group * conv->group_in);
			}
	}
}

bool
tg_conv_prepare_products(TgCall *call, TgConv *conv)
{
	Products *method = palloc0(sizeof(Products));
	const TgWindow *w = &conv->window;
	double filter = (double) (conv->group_in * conv->taps);

	conv->method = method;
	call->kernel = "convolution by products";
	if (conv->role == TG_CONV_INPUT)
	{
		double line_floats = (double) w->out[2] * filter;

		method->lines_at_once = (int64) Max(CACHED_FLOATS / line_floats, 1);
		method->matrix_at = tg_conv_reserve(conv, (double) method->lines_at_once * line_floats);
		plan_weights(call, conv, method);
		conv->run = run_input;
		return true;
	}

	if (!tg_conv_can_pad(conv))
		return false;
	plan_padding(conv, method);
	method->windows =
		grid_offsets(conv, method, method->images_at_once, method->image_floats, w->out, w->stride);
	method->taps = grid_offsets(conv, method, conv->group_in, 1, w->kernel, w->dilation);
	if (conv->role == TG_CONV_OUTPUT)
	{
		if (conv->pooled)
			plan_pooling(call, conv, method);
		plan_weights(call, conv, method);
		conv->run = run_output;
		return true;
	}
	method->matrix_at = tg_conv_reserve(conv, filter * (double) conv->sweep.out_channels);
	method->product_at = tg_conv_reserve(conv, (double) TG_PRODUCT_SCRATCH / sizeof(float));
	conv->run = run_weights;
	return true;
}
