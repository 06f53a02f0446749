/*
 * window_real.h
 *	  The window kernels, for the precision that the including file chooses.
 *
 * All of them work a line at a time, and within it a tap at a time. The places of a line whose tap
 * lies within the image are consecutive, so the inner loops know nothing of edges, and the line
 * stays in the first-level cache from tap to tap.
 */
#include "kernels/simd/lanes.h"
#include "kernels/simd/real.h"
#include "kernels/window.h"

/* The elements that are worked on between polls. */
#define POLL_WORK (1 << 20)

/* The taps and the places that fold_line takes at a time. */
#define FOLDED_TAPS 32
#define FOLDED_PLACES 4
#define POLLED_PLACES 1024

#define EACH_PLACE(j, count) TG_UNROLLED for (int j = 0; j < (count); j++)
#define MULTIPLY_ADD(a, b, c) BY_PRECISION(tg_fma(a, b, c), (a) * (b) + (c))

/* One tap, for the places of a line where it lies within the image. */
typedef struct Stroke
{
	int64_t tap;
	int64_t first; /* along the line */
	int64_t count;
	int64_t in;		 /* the input place that the first reads */
	int64_t in_step; /* from that to the next */
} Stroke;

typedef struct Walk
{
	const TgSweep *sweep;
	int64_t work;
	int64_t origin[2]; /* the line's first tap, along the outer axes */
	int64_t first[2];  /* the range of their taps that lie within the image */
	int64_t end[2];
	int64_t tap[TG_WINDOW_AXES];
} Walk;

/* The range of i < count for which 0 <= origin + i * step < limit. */
TG_INLINE void
clip(int64_t origin, int64_t step, int64_t count, int64_t limit, int64_t *first, int64_t *end)
{
	*first = origin >= 0 ? 0 : (step - 1 - origin) / step;
	*end = origin + (count - 1) * step < limit ? count : (limit - origin + step - 1) / step;
	if (*end < *first)
		*end = *first;
}

TG_INLINE void
count_work(Walk *walk, int64_t work)
{
	walk->work += work + 16;
	if (walk->work >= POLL_WORK)
	{
		walk->work = 0;
		walk->sweep->poll();
	}
}

TG_INLINE void
begin_line(Walk *walk, int64_t line)
{
	const TgWindow *w = walk->sweep->window;

	for (int axis = 0; axis < 2; axis++)
	{
		int64_t plane = w->out[0] > 1 ? line / w->out[1] : 0;
		int64_t place = axis == 0 ? plane : line - plane * w->out[1];

		walk->origin[axis] = place * w->stride[axis] - w->pad[axis];
		clip(walk->origin[axis], w->dilation[axis], w->kernel[axis], w->in[axis],
			 &walk->first[axis], &walk->end[axis]);
		walk->tap[axis] = walk->first[axis];
	}
	if (walk->first[1] == walk->end[1])
		walk->tap[0] = walk->end[0];
	walk->tap[2] = 0;
	count_work(walk, w->out[2] * walk->sweep->channels);
}

static bool
next_stroke(Walk *walk, Stroke *stroke)
{
	const TgWindow *w = walk->sweep->window;
	int64_t *tap = walk->tap;
	int64_t origin = tap[2] * w->dilation[2] - w->pad[2];
	int64_t end;

	if (tap[0] == walk->end[0])
		return false;
	clip(origin, w->stride[2], w->out[2], w->in[2], &stroke->first, &end);
	stroke->count = end - stroke->first;
	stroke->tap = (tap[0] * w->kernel[1] + tap[1]) * w->kernel[2] + tap[2];
	stroke->in = ((walk->origin[0] + tap[0] * w->dilation[0]) * w->in[1] + walk->origin[1] +
				  tap[1] * w->dilation[1]) *
					 w->in[2] +
				 origin + stroke->first * w->stride[2];
	stroke->in_step = w->stride[2];

	if (++tap[2] == w->kernel[2])
	{
		tap[2] = 0;
		if (++tap[1] == walk->end[1])
		{
			tap[1] = walk->first[1];
			tap[0]++;
		}
	}
	count_work(walk, stroke->count * walk->sweep->channels);
	return true;
}

/*
 * Runs a statement for each tap of each place of a line, and each vector of the channels: n of
 * them from i on. p is the place along the line and q the input place.
 */
#define EACH_TAP(walk, line, channels, ...)                                                        \
	do                                                                                             \
	{                                                                                              \
		Stroke next;                                                                               \
                                                                                                   \
		for (begin_line(walk, line); next_stroke(walk, &next);)                                    \
		{                                                                                          \
			const Stroke stroke = next;                                                            \
                                                                                                   \
			EACH_VECTOR((size_t) (channels), for (int64_t p = stroke.first, q = stroke.in;         \
												  p < stroke.first + stroke.count;                 \
												  p++, q += stroke.in_step) __VA_ARGS__);          \
		}                                                                                          \
	} while (0)

/* Within EACH_TAP, the current channels of a place. */
#define GET(image, place) load((image) + (place) *channels + i, n)
#define PUT(image, place, value) store((image) + (place) *channels + i, value, n)

static int64_t
count_lines(const TgWindow *w)
{
	return w->out[0] * w->out[1];
}

static int64_t
count_taps(const TgWindow *w, TgPooling pooling, int axis, int64_t place)
{
	int64_t origin = place * w->stride[axis];
	int64_t first;
	int64_t end;

	if (pooling == TG_POOL_PADDED_MEAN)
		clip(origin, w->dilation[axis], w->kernel[axis],
			 w->pad[axis] + w->in[axis] + w->pad_end[axis], &first, &end);
	else
		clip(origin - w->pad[axis], w->dilation[axis], w->kernel[axis], w->in[axis], &first, &end);
	return end - first;
}

/* Divides a line of sums by their numbers of taps. */
static void
average_line(const TgSweep *sweep, TgPooling pooling, int64_t line, const Real *sums, Real *means)
{
	const TgWindow *w = sweep->window;
	int64_t channels = sweep->channels;
	Real outer = (Real) count_taps(w, pooling, 0, line / w->out[1]) *
				 (Real) count_taps(w, pooling, 1, line % w->out[1]);

	for (int64_t p = 0; p < w->out[2]; p++)
	{
		Real taps = outer * (Real) count_taps(w, pooling, 2, p);

		EACH_VECTOR((size_t) channels, PUT(means, p, GET(sums, p) / (taps > 0 ? taps : 1)));
	}
}

typedef enum Fold
{
	FOLD_MAX,
	FOLD_SUM,
	FOLD_WEIGHTED
} Fold;

typedef struct Taps
{
	int count;
	int64_t origins[FOLDED_TAPS]; /* where each would read for the line's first place */
	int64_t weights[FOLDED_TAPS]; /* where its weights start */
} Taps;

/* A line that taps are folded into. */
typedef struct Folding
{
	const Real *in;
	const Real *weights;
	Real *out;
	int64_t channels;
	bool resumes; /* the line holds earlier taps */
	int64_t step; /* in the input, from place to place */
} Folding;

/* Folds a vector of channels for count places from p on, which have all of the taps. */
TG_INLINE void
fold_vector(const Folding *f, const Taps *taps, Fold fold, int64_t p, int count, size_t i, size_t n)
{
	int64_t channels = f->channels;
	Reals held[FOLDED_PLACES];

	EACH_PLACE(j, count)
		held[j] = f->resumes ? GET(f->out, p + j) : splat(fold == FOLD_MAX ? -INFINITY : 0);
	for (int tap = 0; tap < taps->count; tap++)
	{
		const Real *in = f->in + (taps->origins[tap] + p * f->step);

		EACH_PLACE(j, count)
		{
			Reals x = load(in + j * f->step + i, n);

			if (fold == FOLD_WEIGHTED)
				held[j] = MULTIPLY_ADD(x, load(f->weights + taps->weights[tap] + i, n), held[j]);
			else
				held[j] = fold == FOLD_MAX ? maximum(held[j], x) : held[j] + x;
		}
	}
	EACH_PLACE(j, count)
		PUT(f->out, p + j, held[j]);
}

/* Folds those of the taps that a place near the edge has. */
TG_INLINE void
fold_edge(const Folding *f, const Taps *taps, const Stroke *strokes, Fold fold, int64_t p)
{
	Taps inside;

	inside.count = 0;
	for (int tap = 0; tap < taps->count; tap++)
	{
		inside.origins[inside.count] = taps->origins[tap];
		inside.weights[inside.count] = taps->weights[tap];
		inside.count += p >= strokes[tap].first && p < strokes[tap].first + strokes[tap].count;
	}
	EACH_VECTOR((size_t) f->channels, fold_vector(f, &inside, fold, p, 1, i, n));
}

/* Unlike EACH_TAP, this keeps each output in a register through many taps. */
TG_INLINE void
fold_line(Walk *walk, Fold fold, int64_t line, const Real *in, const Real *weights, Real *out)
{
	int64_t width = walk->sweep->window->out[2];
	Folding f = {.in = in, .weights = weights, .out = out, .channels = walk->sweep->channels};
	Stroke strokes[FOLDED_TAPS];
	Taps taps;

	f.step = walk->sweep->window->stride[2] * f.channels;
	begin_line(walk, line);
	do
	{
		/* The places that have all of these taps. */
		int64_t first = 0;
		int64_t end = width;

		for (taps.count = 0; taps.count < FOLDED_TAPS && next_stroke(walk, &strokes[taps.count]);
			 taps.count++)
		{
			const Stroke *stroke = &strokes[taps.count];

			taps.origins[taps.count] = stroke->in * f.channels - stroke->first * f.step;
			taps.weights[taps.count] = stroke->tap * f.channels;
			first = stroke->first > first ? stroke->first : first;
			end = stroke->first + stroke->count < end ? stroke->first + stroke->count : end;
		}
		for (int64_t p = 0; p < width; p++)
		{
			if (p % POLLED_PLACES >= POLLED_PLACES - FOLDED_PLACES)
				walk->sweep->poll();
			if (p >= first && p < end && (f.resumes ? p : first) + FOLDED_PLACES <= end)
			{
				/* The last few are quicker done with some before them over again. */
				if (p + FOLDED_PLACES > end)
					p = end - FOLDED_PLACES;
				EACH_VECTOR((size_t) f.channels,
							fold_vector(&f, &taps, fold, p, FOLDED_PLACES, i, n));
				p += FOLDED_PLACES - 1;
			}
			else
				fold_edge(&f, &taps, strokes, fold, p);
		}
		f.resumes = true;
	} while (taps.count == FOLDED_TAPS);
}

static void
maximize_line(Walk *walk, int64_t line, const Real *in, Real *out)
{
	fold_line(walk, FOLD_MAX, line, in, NULL, out);
}

static void
pool(const TgSweep *sweep, TgPooling pooling, const void *input, void *output)
{
	int64_t channels = sweep->channels;
	int64_t length = sweep->window->out[2] * channels;
	const Real *in = input;
	Real *out = output;
	Walk walk = {sweep};

	for (int64_t line = 0; line < count_lines(sweep->window); line++, out += length)
	{
		if (pooling == TG_POOL_MAX)
		{
			maximize_line(&walk, line, in, out);
			continue;
		}
		fold_line(&walk, FOLD_SUM, line, in, NULL, out);
		if (pooling != TG_POOL_SUM)
			average_line(sweep, pooling, line, out, out);
	}
}

static void
pool_gradient(const TgSweep *sweep, TgPooling pooling, const void *input, const void *of_output,
			  void *of_input, void *scratch)
{
	int64_t channels = sweep->channels;
	int64_t length = sweep->window->out[2] * channels;
	const Real *in = input;
	const Real *of_out = of_output;
	Real *of_in = of_input;
	Real *owed = scratch;
	Real *maxima = owed + length;
	Walk walk = {sweep};

	memset(of_in, 0, sizeof(Real) * tg_volume(sweep->window->in) * channels);
	for (int64_t line = 0; line < count_lines(sweep->window); line++, of_out += length)
	{
		if (pooling != TG_POOL_MAX)
		{
			average_line(sweep, pooling, line, of_out, owed);
			EACH_TAP(&walk, line, channels, PUT(of_in, q, GET(of_in, q) + GET(owed, p)));
			continue;
		}
		maximize_line(&walk, line, in, maxima);
		memcpy(owed, of_out, sizeof(Real) * length);
		EACH_TAP(&walk, line, channels, {
			Reals x = GET(in, q);
			Reals due = GET(owed, p);
			Mask wins = (Mask) (x == GET(maxima, p)) | (Mask) (x != x);

			PUT(of_in, q, GET(of_in, q) + PICK(wins, due, splat(0)));
			PUT(owed, p, PICK(wins, splat(0), due));
		});
	}
}

static void
find_maxima(const TgSweep *sweep, const void *input, const void *output, int64_t *places)
{
	int64_t channels = sweep->channels;
	int64_t length = sweep->window->out[2] * channels;
	const Real *in = input;
	const Real *maxima = output;
	Walk walk = {sweep};

	for (int64_t line = 0; line < count_lines(sweep->window); line++)
	{
		memset(places, -1, sizeof(int64_t) * length);
		EACH_TAP(&walk, line, channels, {
			for (size_t c = i; c < i + n; c++)
			{
				Real x = in[q * channels + c];

				if (places[p * channels + c] < 0 && (x == maxima[p * channels + c] || x != x))
					places[p * channels + c] = q;
			}
		});
		maxima += length;
		places += length;
	}
}

static void
depthwise(const TgSweep *sweep, const void *input, const void *filters, void *output)
{
	int64_t channels = sweep->channels;
	int64_t length = sweep->window->out[2] * channels;
	const Real *in = input;
	const Real *weights = filters;
	Real *out = output;
	Walk walk = {sweep};

	for (int64_t line = 0; line < count_lines(sweep->window); line++, out += length)
		fold_line(&walk, FOLD_WEIGHTED, line, in, weights, out);
}

static void
spread(const TgSweep *sweep, int64_t first_line, int64_t count, const void *source, void *input)
{
	int64_t channels = sweep->channels;
	int64_t width = channels / sweep->groups;
	int64_t ntaps = tg_volume(sweep->window->kernel);
	const Real *taps = source;
	Real *in = input;
	Walk walk = {sweep};

	for (int64_t line = first_line; line < first_line + count; line++)
	{
		EACH_TAP(&walk, line, width,
				 PUT(in, q, GET(in, q) + load(taps + (p * ntaps + stroke.tap) * width + i, n)));
		taps += sweep->window->out[2] * ntaps * width;
	}
}

/* What one tap joins: a place of the input, a place of the output, and every ntaps-th weight. */
static void
convolve_tap(Walk *walk, TgConvRole role, Real *in, Real *weights, Real *out)
{
	const TgSweep *sweep = walk->sweep;
	int64_t ntaps = tg_volume(sweep->window->kernel);
	int64_t width = sweep->channels / sweep->groups;

	for (int64_t o = 0; o < sweep->out_channels; o++)
	{
		Real *x = in + o / (sweep->out_channels / sweep->groups) * width;

		for (int64_t c = 0; c < width; c++, weights += ntaps)
			if (role == TG_CONV_OUTPUT)
				out[o] += x[c] * *weights;
			else if (role == TG_CONV_INPUT)
				x[c] += out[o] * *weights;
			else
				*weights += x[c] * out[o];
		count_work(walk, width);
	}
}

static void
convolve(const TgSweep *sweep, TgConvRole role, void *in, void *weights, void *output)
{
	Real *out = output;
	Walk walk = {sweep};
	Stroke stroke;

	for (int64_t line = 0; line < count_lines(sweep->window); line++)
	{
		for (begin_line(&walk, line); next_stroke(&walk, &stroke);)
			for (int64_t i = 0; i < stroke.count; i++)
				convolve_tap(
					&walk, role, (Real *) in + (stroke.in + i * stroke.in_step) * sweep->channels,
					(Real *) weights + stroke.tap, out + (stroke.first + i) * sweep->out_channels);
		out += sweep->window->out[2] * sweep->out_channels;
	}
}

static void
interpolate(const TgInterpolation *shape, const int64_t *places, const void *factors,
			const void *input, void *output)
{
	int64_t channels = shape->inner;
	const Real *weights = factors;
	const Real *in = input;
	Real *out = output;
	TgSweep sweep = {.poll = shape->poll};
	Walk walk = {&sweep};

	for (int64_t image = 0; image < shape->outer; image++, in += shape->in * channels)
		for (int64_t p = 0; p < shape->out; p++, out += channels)
		{
			EACH_VECTOR((size_t) channels, {
				Reals sum = splat(0);

				for (int64_t tap = p * shape->taps; tap < (p + 1) * shape->taps; tap++)
					sum += GET(in, places[tap]) * weights[tap];
				PUT(out, 0, sum);
			});
			count_work(&walk, shape->taps * channels);
		}
}

static void
finish(int64_t places, int64_t channels, void *data, const void *scale, const void *bias,
	   const void *addend, TgClamp clamp)
{
	for (int64_t p = 0; p < places; p++)
		EACH_VECTOR((size_t) channels, {
			Reals x = GET((Real *) data, p);

			if (scale != NULL)
				x *= GET((const Real *) scale, 0);
			if (bias != NULL)
				x += GET((const Real *) bias, 0);
			if (addend != NULL)
				x += GET((const Real *) addend, p);
			if (clamp.active)
				x = at_most(at_least(x, splat(clamp.low)), splat(clamp.high));
			PUT((Real *) data, p, x);
		});
}

#define WINDOW_KERNELS                                                                             \
	{                                                                                              \
		.pool = pool, .pool_gradient = pool_gradient, .find_maxima = find_maxima,                  \
		.depthwise = depthwise, .spread = spread, .convolve = convolve,                            \
		.interpolate = interpolate, .finish = finish                                               \
	}
