/*
 * conv_winograd.c
 *	  Conv with 3 by 3 filters by Winograd's method. See kernels/winograd.h.
 *
 * Tiles are taken a block at a time, across images. Their inputs are transformed, each point takes
 * one matrix product over the channels, and the results are transformed back.
 *
 * Only scoring uses it. The weights must be constant for their transform to pay, and a NaN or an
 * infinity spoils its whole tile, which whole-tensor arithmetic could not excuse.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/winograd.h"
#include "ops/layers/conv.h"
#include "ops/store.h"

/*
 * A block's points should stay in the cache. If the weights do not fit there too, it must be tall
 * enough to pay for fetching them. Products go fastest on a multiple of UNIT rows.
 */
#define CACHED_FLOATS (64 * 1024)
#define CACHED_WEIGHTS (160 * 1024)
#define MIN_TILES 60
#define UNIT 6

/* In the time of one multiply-add: fetching a weight from memory, and transforming a point. */
#define FETCH_COST 14.0
#define TRANSFORM_COST 8.0

typedef struct Winograd
{
	const TgWinogradKernels *kernels;
	int side;
	int points;

	int64 tiles; /* in an image */
	int64 block;

	TgWeights weights; /* of the first point */
	size_t point_floats;
	const float *zeros; /* stands for a place in the padding */
	size_t inputs_at;
	size_t outputs_at;
} Winograd;

/* A tile's image, and its first output place. */
typedef struct Tile
{
	int64 image;
	int64 y;
	int64 x;
} Tile;

static int64
count_tiles(int64 length, int side)
{
	return (length + side - 1) / side;
}

/* The time for one image; a side of 0 is the direct method. It never depends on the batch. */
static double
estimate(const TgConv *conv, int side)
{
	const int64_t *out = conv->window.out;
	double pairs = (double) conv->group_in * (double) conv->group_out;
	double points = (side + 2) * (side + 2);
	double tiles;

	if (side == 0)
		return (double) conv->taps * pairs * Max((double) conv->out_places, FETCH_COST);
	tiles = (double) (count_tiles(out[1], side) * count_tiles(out[2], side));
	return points * (pairs * Max(tiles, FETCH_COST) +
					 tiles * (double) (conv->group_in + conv->group_out) * TRANSFORM_COST);
}

static bool
applies(const TgCall *call, const TgConv *conv)
{
	const TgWindow *w = &conv->window;

	for (int axis = 1; axis < TG_WINDOW_AXES; axis++)
		if (w->kernel[axis] != 3 || w->stride[axis] != 1 || w->dilation[axis] != 1)
			return false;
	return conv->role == TG_CONV_OUTPUT && call->purpose == TG_PURPOSE_ROWS &&
		   tg_call_can_pack(call, TG_FUSED_WEIGHTS) && conv->sweep.groups == 1 &&
		   conv->group_in >= 16 && conv->group_out >= 16 && w->kernel[0] == 1 && w->in[0] == 1 &&
		   w->out[0] == 1 && w->pad[0] == 0;
}

static void
pack_filters(TgPacker *packer, const void *argument)
{
	const TgCall *call = argument;
	const TgConv *conv = call->params;
	const Winograd *method = conv->method;
	int64 pairs = conv->group_in * conv->group_out;
	float *taps = tg_memory_allocate(sizeof(float) * pairs * conv->taps);
	float *points = tg_memory_allocate(sizeof(float) * pairs * method->points);
	float *packed =
		tg_packer_allocate(packer, sizeof(float) * method->points * method->point_floats);

	conv->products->transpose(pairs, conv->taps, call->in[TG_FUSED_WEIGHTS]->data, conv->taps, taps,
							  pairs);
	method->kernels->filters(method->side, pairs, taps, points);
	for (int point = 0; point < method->points; point++)
	{
		TgWeights matrix =
			tg_weights(points + point * pairs, conv->group_in, conv->group_out, true);

		CHECK_FOR_INTERRUPTS();
		conv->products->pack(&matrix, &method->weights, packed + point * method->point_floats);
	}
}

static Tile
next_tile(const TgConv *conv, Tile tile)
{
	const Winograd *method = conv->method;

	if ((tile.x += method->side) < conv->window.out[2])
		return tile;
	if ((tile.y += method->side) < conv->window.out[1])
		return (Tile){tile.image, tile.y, 0};
	return (Tile){tile.image + 1, 0, 0};
}

static void
transform_input(const TgConv *conv, const TgConvJob *job, Tile tile, float *points)
{
	const Winograd *method = conv->method;
	const TgWindow *w = &conv->window;
	const float *image = (const float *) job->in + tile.image * conv->in_places * conv->group_in;
	const float *places[TG_WINOGRAD_MAX_POINTS];
	int64 top = tile.y - w->pad[1];
	int64 left = tile.x - w->pad[2];
	int count = 0;

	for (int64 y = top; y < top + method->side + 2; y++)
		for (int64 x = left; x < left + method->side + 2; x++)
			places[count++] = (uint64) y < (uint64) w->in[1] && (uint64) x < (uint64) w->in[2]
								  ? image + (y * w->in[2] + x) * conv->group_in
								  : method->zeros;
	method->kernels->inputs(method->side, conv->group_in, places, points);
}

static void
transform_output(const TgConv *conv, const TgConvJob *job, Tile tile, const float *points)
{
	const Winograd *method = conv->method;
	const int64_t *out = conv->window.out;
	int shift = conv->pooled;
	int64 line = (tile.image * out[1] + tile.y) >> shift;
	int64 at = ((line * out[2] + tile.x) >> shift) * conv->group_out;
	TgWinogradOutput output = {.out = (float *) job->out + at,
							   .line_stride = (out[2] >> shift) * conv->group_out,
							   .height = (int) Min(method->side, out[1] - tile.y),
							   .width = (int) Min(method->side, out[2] - tile.x),
							   .scale = job->scale,
							   .bias = job->bias,
							   .addend = job->addend ? job->addend + at : NULL,
							   .clamp = conv->clamp,
							   .pooled = conv->pooled};

	method->kernels->outputs(method->side, conv->group_out, points, &output);
}

static void
run_winograd(const TgConv *conv, const TgConvJob *job)
{
	const Winograd *method = conv->method;
	int64 tiles = job->images * method->tiles;
	int64 blocks = (tiles + method->block - 1) / method->block;
	float *inputs = (float *) (job->scratch + method->inputs_at);
	float *outputs = (float *) (job->scratch + method->outputs_at);
	Tile reading = {0};
	Tile writing = {0};
	TgProduct p = {.a_rows.stride = method->points * conv->group_in,
				   .a_depth.stride = 1,
				   .b = method->weights,
				   .c_stride = method->points * conv->group_out,
				   .poll = tg_poll_interrupts};

	for (int64 first = 0; first < tiles; first += p.rows, blocks--)
	{
		p.rows = (tiles - first + blocks - 1) / blocks;
		p.rows = Min((p.rows + UNIT - 1) / UNIT * UNIT, tiles - first);
		for (int64 i = 0; i < p.rows; i++, reading = next_tile(conv, reading))
			transform_input(conv, job, reading, inputs + i * p.a_rows.stride);
		for (int point = 0; point < method->points; point++)
		{
			p.a = inputs + point * conv->group_in;
			p.b.data = method->weights.data + point * method->point_floats;
			p.c = outputs + point * conv->group_out;
			conv->products->multiply(&p);
		}
		for (int64 i = 0; i < p.rows; i++, writing = next_tile(conv, writing))
			transform_output(conv, job, writing, outputs + i * p.c_stride);
	}
}

bool
tg_conv_prepare_winograd(TgCall *call, TgConv *conv)
{
	TgWeights matrix = tg_weights(NULL, conv->group_in, conv->group_out, true);
	int side = estimate(conv, 4) < estimate(conv, 2) ? 4 : 2;
	Winograd *method;
	size_t bytes;

	if (!applies(call, conv) || estimate(conv, side) >= estimate(conv, 0))
		return false;

	conv->method = method = palloc0(sizeof(Winograd));
	method->kernels = tg_winograd_kernels(call->isa);
	method->side = side;
	method->points = (side + 2) * (side + 2);
	method->tiles = count_tiles(conv->window.out[2], side) * count_tiles(conv->window.out[1], side);
	method->block =
		Max(CACHED_FLOATS / (method->points * (conv->group_in + conv->group_out)) / UNIT, 2) * UNIT;
	if (method->points * conv->group_in * conv->group_out > CACHED_WEIGHTS)
		method->block = Max(method->block, MIN_TILES);
	method->zeros = tg_tensor_create(TG_TYPE(TG_FLOAT32, conv->group_in))->data;
	method->inputs_at =
		tg_conv_reserve(conv, (double) (method->block * method->points * conv->group_in));
	method->outputs_at =
		tg_conv_reserve(conv, (double) (method->block * method->points * conv->group_out));

	call->kernel = psprintf("winograd %dx%d", side, side);
	call->cost *= estimate(conv, side) / estimate(conv, 0);
	method->weights = conv->products->plan(&matrix, false, false, &bytes);
	method->point_floats = bytes / sizeof(float);
	method->weights.data =
		tg_call_pack(call, 1U << TG_FUSED_WEIGHTS, call->kernel, pack_filters, call);

	conv->run = run_winograd;
	return true;
}
