/*
 * winograd.c
 *	  The transforms of Winograd's convolution. A vector holds channels.
 *
 * Each is a transform along one axis, applied to the columns and then to the rows. Tiles of side 2
 * interpolate at 0, 1, -1 and infinity; those of side 4 at 0, A, -A, B, -B and infinity.
 */
#include "kernels/winograd.h"

#include "kernels/simd/lanes.h"

/* Near each other's inverse, which keeps rounding errors smaller than 1 and 2 would. */
#define A 0.625F
#define B 1.5F

#define EACH(i, count) TG_UNROLLED for (int i = 0; i < (count); i++)

TG_INLINE TgFloats
times_plus(float factor, TgFloats x, TgFloats y)
{
	return tg_fma(tg_splat(factor), x, y);
}

/* A filter's polynomial at x, over the product of x's distances to the other points. */
TG_INLINE TgFloats
filter_at(const TgFloats g[3], float x, float other)
{
	return times_plus(x, times_plus(x, g[2], g[1]), g[0]) / (2 * x * x * (x * x - other * other));
}

TG_INLINE void
filter_axis(int side, const TgFloats g[3], TgFloats to[6])
{
	if (side == 2)
	{
		to[0] = g[0];
		to[1] = filter_at(g, 1, 0);
		to[2] = filter_at(g, -1, 0);
		to[3] = g[2];
		return;
	}
	to[0] = g[0] / (A * A * B * B);
	to[1] = filter_at(g, A, B);
	to[2] = filter_at(g, -A, B);
	to[3] = filter_at(g, B, A);
	to[4] = filter_at(g, -B, A);
	to[5] = g[2];
}

TG_INLINE void
input_pair(const TgFloats d[6], float x, float other, TgFloats to[2])
{
	TgFloats even = times_plus(-other * other, d[2], d[4]);
	TgFloats odd = times_plus(-other * other, d[1], d[3]);

	to[0] = times_plus(x, odd, even);
	to[1] = times_plus(-x, odd, even);
}

TG_INLINE void
input_axis(int side, const TgFloats d[6], TgFloats to[6])
{
	if (side == 2)
	{
		to[0] = d[0] - d[2];
		to[1] = d[1] + d[2];
		to[2] = d[2] - d[1];
		to[3] = d[3] - d[1];
		return;
	}
	to[0] = times_plus(A * A * B * B, d[0], times_plus(-(A * A + B * B), d[2], d[4]));
	input_pair(d, A, B, &to[1]);
	input_pair(d, B, A, &to[3]);
	to[5] = times_plus(A * A * B * B, d[1], times_plus(-(A * A + B * B), d[3], d[5]));
}

TG_INLINE void
output_axis(int side, const TgFloats m[6], TgFloats to[4])
{
	TgFloats sum = m[1] + m[2];
	TgFloats difference = m[1] - m[2];

	if (side == 2)
	{
		to[0] = m[0] + sum;
		to[1] = difference + m[3];
		return;
	}
	to[0] = m[0] + sum + (m[3] + m[4]);
	to[1] = times_plus(A, difference, B * (m[3] - m[4]));
	to[2] = times_plus(A * A, sum, B * B * (m[3] + m[4]));
	to[3] = times_plus(A * A * A, difference, times_plus(B * B * B, m[3] - m[4], m[5]));
}

static void
filters(int side, int64_t count, const float *taps, float *points)
{
	for (int64_t c = 0; c < count; c += TG_LANES)
	{
		TgFloats columns[3][6];
		TgFloats line[6];

		for (int x = 0; x < 3; x++)
		{
			for (int y = 0; y < 3; y++)
				line[y] = tg_load_upto(taps + (3 * y + x) * count + c, count - c);
			filter_axis(side, line, columns[x]);
		}
		for (int y = 0; y < side + 2; y++)
		{
			filter_axis(side, (TgFloats[]){columns[0][y], columns[1][y], columns[2][y]}, line);
			for (int x = 0; x < side + 2; x++)
				tg_store_upto(points + (y * (side + 2) + x) * count + c, line[x], count - c);
		}
	}
}

TG_INLINE void
input_vector(int side, int64_t channels, const float *const *places, float *points, int64_t c,
			 int64_t count)
{
	TgFloats columns[6][6];
	TgFloats from[6];
	TgFloats to[6];

	EACH(x, side + 2)
	{
		EACH(y, side + 2)
			from[y] = tg_load_upto(places[y * (side + 2) + x] + c, count);
		input_axis(side, from, columns[x]);
	}
	points += c;
	EACH(y, side + 2)
	{
		EACH(x, side + 2)
			from[x] = columns[x][y];
		input_axis(side, from, to);
		EACH(x, side + 2)
		{
			tg_store_upto(points, to[x], count);
			points += channels;
		}
	}
}

/* NaN wins. */
TG_INLINE TgFloats
larger(TgFloats a, TgFloats b)
{
	return tg_select(TG_IS_NAN(b), b, tg_at_least(a, b));
}

TG_INLINE void
output_vector(int side, int64_t channels, const float *points, const TgWinogradOutput *output,
			  int64_t c, int64_t count)
{
	const TgWinogradOutput o = *output;
	TgFloats scale = o.scale != NULL ? tg_load_upto(o.scale + c, count) : tg_splat(1);
	TgFloats bias = o.bias != NULL ? tg_load_upto(o.bias + c, count) : tg_splat(0);
	TgFloats low = tg_splat(o.clamp.active ? o.clamp.low : -INFINITY);
	TgFloats high = tg_splat(o.clamp.active ? o.clamp.high : INFINITY);
	TgFloats rows[6][4];
	TgFloats columns[4][4];
	TgFloats from[6];

	points += c;
	EACH(y, side + 2)
	{
		EACH(x, side + 2)
		{
			from[x] = tg_load_upto(points, count);
			points += channels;
		}
		output_axis(side, from, rows[y]);
	}
	EACH(x, side)
	{
		EACH(y, side + 2)
			from[y] = rows[y][x];
		output_axis(side, from, columns[x]);
		EACH(y, side)
			columns[x][y] = tg_fma(columns[x][y], scale, bias);
	}

	if (o.pooled)
	{
		EACH(y, side / 2)
			EACH(x, side / 2)
				if (2 * y < o.height && 2 * x < o.width)
				{
					TgFloats value =
						larger(larger(columns[2 * x][2 * y], columns[2 * x][2 * y + 1]),
							   larger(columns[2 * x + 1][2 * y], columns[2 * x + 1][2 * y + 1]));

					tg_store_upto(o.out + y * o.line_stride + x * channels + c,
								  tg_at_most(tg_at_least(value, low), high), count);
				}
		return;
	}
	EACH(y, side)
		EACH(x, side)
			if (y < o.height && x < o.width)
			{
				ptrdiff_t at = y * o.line_stride + x * channels + c;
				TgFloats value = columns[x][y];

				if (o.addend != NULL)
					value += tg_load_upto(o.addend + at, count);
				tg_store_upto(o.out + at, tg_at_most(tg_at_least(value, low), high), count);
			}
}

/* Calls a transform with side as a constant, for each vector of the channels. */
#define TRANSFORM(function, from, to)                                                              \
	for (int64_t c = 0; c < channels; c += TG_LANES)                                               \
	{                                                                                              \
		int64_t tail = channels % TG_LANES;                                                        \
                                                                                                   \
		if (c + TG_LANES <= channels && side == 4)                                                 \
			function(4, channels, from, to, c, TG_LANES);                                          \
		else if (c + TG_LANES <= channels)                                                         \
			function(2, channels, from, to, c, TG_LANES);                                          \
		else if (side == 4)                                                                        \
			function(4, channels, from, to, c, tail);                                              \
		else                                                                                       \
			function(2, channels, from, to, c, tail);                                              \
	}

static void
inputs(int side, int64_t channels, const float *const *places, float *points)
{
	TRANSFORM(input_vector, places, points);
}

static void
outputs(int side, int64_t channels, const float *points, const TgWinogradOutput *to)
{
	TRANSFORM(output_vector, points, to);
}

const TgWinogradKernels TG_SIMD_NAME(tg_winograd) = {
	.filters = filters, .inputs = inputs, .outputs = outputs};
