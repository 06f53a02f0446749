/*
 * reduce_real.h
 *	  The kernels of one precision that work along an axis. The including file names the family as
 *	  FAMILY.
 *
 * Vectors lie across the inner axes if there are any, and otherwise along the axis itself. A run
 * too short to pay for folding a vector is walked one element at a time.
 */
#include "kernels/reduce.h"
#include "kernels/simd/real.h"

#define SHORT_RUN 8

/* Longer runs are halved, so that a sum's error grows with the logarithm of the length. */
#define PAIRWISE_RUN (128 * LANES)

/* How many rows are combined in registers before they are added to the result. */
#define ROW_GROUP 16

/* How far along each of those rows is fetched ahead: processors follow only a few streams. */
#define PREFETCH_BYTES 512

/* How many elements are kept in the first-level cache between passes. */
#define BLOCK 2048

TG_INLINE Mask
lane_numbers(void)
{
	static const RealBits numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
	Mask vector;

	memcpy(&vector, numbers, sizeof(vector));
	return vector;
}

TG_INLINE Reals
load_padded(const Real *from, size_t count, Real padding)
{
	if (__builtin_constant_p(count) && count == LANES)
		return load(from, LANES);
	return PICK(lane_numbers() < (RealBits) count, load(from, count), splat(padding));
}

/* Lane i gets lane i ^ distance. */
TG_INLINE Reals
exchange(Reals x, size_t distance)
{
#ifdef __clang__
	Reals result = x;

	for (size_t lane = 0; lane < LANES; lane++)
		result[lane] = x[lane ^ distance];
	return result;
#else
	return __builtin_shuffle(x, lane_numbers() ^ (RealBits) distance);
#endif
}

TG_INLINE Real
identity(TgReduction how)
{
	return how == TG_REDUCE_SUM		  ? 0
		   : how == TG_REDUCE_PRODUCT ? 1
		   : how == TG_REDUCE_MIN	  ? INFINITY
									  : -INFINITY;
}

TG_INLINE Reals
combine(TgReduction how, Reals a, Reals b)
{
	return how == TG_REDUCE_SUM		  ? a + b
		   : how == TG_REDUCE_PRODUCT ? a * b
		   : how == TG_REDUCE_MIN	  ? minimum(a, b)
									  : maximum(a, b);
}

TG_INLINE Real
combine_one(TgReduction how, Real a, Real b)
{
	Real extreme = how == TG_REDUCE_MIN ? (b < a ? b : a) : (b > a ? b : a);

	return how == TG_REDUCE_SUM ? a + b : how == TG_REDUCE_PRODUCT ? a * b : b != b ? b : extreme;
}

/* The more extreme of two. It is quicker than combine, but says nothing reliable about NaN. */
TG_INLINE Reals
outermost(TgReduction how, Reals a, Reals b)
{
	return how == TG_REDUCE_MIN ? at_most(a, b) : at_least(a, b);
}

TG_INLINE Reals
fold_outermost(TgReduction how, Reals x)
{
#pragma GCC unroll 4
	for (size_t distance = LANES / 2; distance > 0; distance /= 2)
		x = outermost(how, x, exchange(x, distance));
	return x;
}

/* Combines the lanes, and leaves the result in all of them. */
TG_INLINE Reals
fold(TgReduction how, Reals x)
{
#pragma GCC unroll 4
	for (size_t distance = LANES / 2; distance > 0; distance /= 2)
		x = combine(how, x, exchange(x, distance));
	return x;
}

/* What is left to fold of a run. */
TG_INLINE Reals
accumulate(TgReduction how, const Real *x, size_t length)
{
	Reals a = splat(identity(how));

	if (length >= 4 * LANES)
	{
		Reals b = a, c = a, d = a;

		for (; length >= 4 * LANES; length -= 4 * LANES, x += 4 * LANES)
		{
			a = combine(how, a, load(x, LANES));
			b = combine(how, b, load(x + LANES, LANES));
			c = combine(how, c, load(x + 2 * LANES, LANES));
			d = combine(how, d, load(x + 3 * LANES, LANES));
		}
		a = combine(how, combine(how, a, b), combine(how, c, d));
	}
	EACH_VECTOR(length, a = combine(how, a, load_padded(x + i, n, identity(how))));
	return a;
}

static Reals
sum_pairwise(const Real *x, size_t length)
{
	size_t half = length / (8 * LANES) * (4 * LANES);
	Reals front;

	if (length <= PAIRWISE_RUN)
		return accumulate(TG_REDUCE_SUM, x, length);
	front = sum_pairwise(x, half);
	return front + sum_pairwise(x + half, length - half);
}

TG_INLINE Real
reduce_run(TgReduction how, const Real *x, size_t length)
{
	if (length < SHORT_RUN)
	{
		Real result = length > 0 ? x[0] : identity(how);

		for (size_t i = 1; i < length; i++)
			result = combine_one(how, result, x[i]);
		return result;
	}
	if (how == TG_REDUCE_SUM && length > PAIRWISE_RUN)
		return fold(how, sum_pairwise(x, length))[0];
	return fold(how, accumulate(how, x, length))[0];
}

/* Combines count neighbouring columns of a matrix. */
TG_INLINE Reals
reduce_columns(TgReduction how, const Real *x, size_t rows, size_t stride, size_t count)
{
	Reals result = splat(identity(how));

	for (size_t row = 0; row < rows; row++)
	{
		__builtin_prefetch((const void *) ((uintptr_t) (x + row * stride) + PREFETCH_BYTES));
		result = combine(how, result, load(x + row * stride, count));
	}
	return result;
}

TG_INLINE void
reduce(TgReduction how, Real *out, const Real *in, size_t outer, size_t length, size_t inner)
{
	if (inner == 1)
	{
		for (size_t slice = 0; slice < outer; slice++)
			out[slice] = reduce_run(how, in + slice * length, length);
		return;
	}
	for (; outer > 0; outer--, out += inner, in += length * inner)
		for (size_t first = 0; first == 0 || first < length; first += ROW_GROUP)
		{
			const Real *x = in + first * inner;
			size_t rows = length - first < ROW_GROUP ? length - first : ROW_GROUP;

			EACH_VECTOR(inner, {
				Reals part = reduce_columns(how, x + i, rows, inner, n);

				store(out + i, first > 0 ? combine(how, load(out + i, n), part) : part, n);
			});
		}
}

/* One bit for each lane. */
TG_INLINE unsigned
lane_bits(Mask mask)
{
#if TG_VECTOR_BYTES == 64
	return BY_PRECISION(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i) mask);
#elif TG_VECTOR_BYTES == 32
	return INTRINSIC(movemask)((Reals) mask);
#else
	unsigned bits = 0;

	for (size_t lane = 0; lane < LANES; lane++)
		bits |= (mask[lane] & 1) << lane;
	return bits;
#endif
}

/* Whether a later element displaces the best so far, NaN aside. It serves vectors too. */
#define DISPLACES(later, best)                                                                     \
	(how == TG_REDUCE_MAX ? (last ? (later) >= (best) : (later) > (best))                          \
						  : (last ? (later) <= (best) : (later) < (best)))

/* For a run that holds a NaN. The others look for one as they go, and then leave it to this. */
static size_t
place_of_nan(bool last, const Real *x, size_t length, size_t stride)
{
	size_t place = last ? length - 1 : 0;

	while (x[place * stride] == x[place * stride])
		place = last ? place - 1 : place + 1;
	return place;
}

TG_INLINE size_t
place_by_steps(TgReduction how, bool last, const Real *x, size_t length, size_t stride)
{
	Real best = x[0];
	size_t place = 0;

	for (size_t i = 1; i < length; i++)
	{
		Real later = x[i * stride];

		if (__builtin_expect(isunordered(later, best), false))
			return place_of_nan(last, x, length, stride);

		/* Arithmetic, because a branch here could not be predicted. */
		place += (i - place) & -(size_t) DISPLACES(later, best);
		best = how == TG_REDUCE_MAX ? (best > later ? best : later) : (best < later ? best : later);
	}
	return place;
}

/* The best that each lane has seen, and where; a Real counts exactly up to MAX_PLACE. */
typedef struct Race
{
	Reals best;
	Reals place;
	Mask nan;
} Race;

#define MAX_PLACE (1 << 24)
#define NAN_LANES(x) ((Mask) ~((x) <= (Real) INFINITY))

TG_INLINE void
enter(TgReduction how, bool last, Race *race, Reals later, Reals place)
{
	race->place = PICK(DISPLACES(later, race->best), place, race->place);
	race->best = outermost(how, race->best, later);
	race->nan |= NAN_LANES(later);
}

/* Of a run of at most BLOCK elements. */
TG_INLINE size_t
place_in_block(TgReduction how, bool last, const Real *x, size_t length)
{
	Reals places = __builtin_convertvector(lane_numbers(), Reals);
	Reals first = length < LANES ? load_padded(x, length, identity(how)) : load(x, LANES);
	Race race = {first, places, NAN_LANES(first)};
	Mask winners;
	unsigned lanes;

	/* The last vector may overlap the one before. */
	for (size_t next = LANES; next < length; next += LANES)
	{
		size_t i = next < length - LANES ? next : length - LANES;

		enter(how, last, &race, load(x + i, LANES), places + (Real) (int32_t) i);
	}
	if (__builtin_expect(lane_bits(race.nan) != 0, false))
		return place_of_nan(last, x, length, 1);
	winners = (Mask) (race.best == fold_outermost(how, race.best));
	if (length > LANES)
		return (int32_t) fold_outermost(last ? TG_REDUCE_MAX : TG_REDUCE_MIN,
										PICK(winners, race.place, splat(last ? 0 : BLOCK)))[0];
	lanes = lane_bits(winners) & ((1U << length) - 1);
	return last ? 31 - __builtin_clz(lanes) : __builtin_ctz(lanes);
}

/* A race between groups of vectors costs little more than finding the extreme does. */
#define GROUP (4 * LANES)

/* Of a run of GROUP to BLOCK elements: finds the group, and then the extreme within it. */
TG_INLINE size_t
place_by_groups(TgReduction how, bool last, const Real *x, size_t length)
{
	Race race = {splat(identity(how)), {0}, {0}};
	Mask winners;
	size_t start;

	/* The last group may overlap the one before. */
	for (size_t next = 0; next < length; next += GROUP)
	{
		const size_t i = next < length - GROUP ? next : length - GROUP;
		Reals front = combine(how, load(x + i, LANES), load(x + i + LANES, LANES));
		Reals back = combine(how, load(x + i + 2 * LANES, LANES), load(x + i + 3 * LANES, LANES));

		enter(how, last, &race, combine(how, front, back), splat((Real) (int32_t) i));
	}
	if (__builtin_expect(lane_bits(race.nan) != 0, false))
		return place_of_nan(last, x, length, 1);
	winners = (Mask) (race.best == fold_outermost(how, race.best));
	start = (int32_t) fold_outermost(last ? TG_REDUCE_MAX : TG_REDUCE_MIN,
									 PICK(winners, race.place, splat(last ? 0 : BLOCK)))[0];
	return start + place_in_block(how, last, x + start, GROUP);
}

/* Finds the block that holds the extreme, and then the extreme within it. */
TG_INLINE size_t
place_in_run(TgReduction how, bool last, const Real *x, size_t length)
{
	Real best = identity(how);
	size_t start = 0;

	for (size_t next = 0; length > BLOCK && next < length; next += BLOCK)
	{
		Real extreme = reduce_run(how, x + next, length - next < BLOCK ? length - next : BLOCK);

		if (extreme != extreme)
			return place_of_nan(last, x, length, 1);
		if (DISPLACES(extreme, best))
		{
			best = extreme;
			start = next;
		}
	}
	length = length - start < BLOCK ? length - start : BLOCK;
	return start + (length >= 4 * GROUP ? place_by_groups(how, last, x + start, length)
										: place_in_block(how, last, x + start, length));
}

TG_INLINE void
place_in_columns(TgReduction how, bool last, int64_t *out, const Real *x, size_t length,
				 size_t stride, size_t count)
{
	Race race = {splat(identity(how)), {0}, {0}};
	Reals place = {0};

	for (size_t row = 0; row < length; row++, place += 1)
		enter(how, last, &race, load(x + row * stride, count), place);
	for (size_t lane = 0; lane < count; lane++)
		out[lane] = race.nan[lane] ? (int64_t) place_of_nan(last, x + lane, length, stride)
								   : (int64_t) race.place[lane];
}

TG_INLINE void
place(TgReduction how, bool last, int64_t *out, const Real *in, size_t outer, size_t length,
	  size_t inner)
{
	for (; outer > 0; outer--, out += inner, in += length * inner)
	{
		if (inner == 1 && length >= SHORT_RUN)
			*out = place_in_run(how, last, in, length);
		else if (inner == 1 || length > MAX_PLACE)
			for (size_t i = 0; i < inner; i++)
				out[i] = place_by_steps(how, last, in + i, length, inner);
		else
			EACH_VECTOR(inner, place_in_columns(how, last, out + i, in + i, length, inner, n));
	}
}

/* In passes over many runs, so that the exponentials fill whole vectors. */
TG_INLINE void
softmax_short_runs(Real *out, const Real *in, size_t runs, size_t length)
{
	for (size_t start = 0; start < runs * length; start += length)
	{
		Real top = reduce_run(TG_REDUCE_MAX, in + start, length);

		for (size_t i = start; i < start + length; i++)
			out[i] = in[i] - top;
	}
	EACH_VECTOR(runs * length, store(out + i, each_exp(load(out + i, n)), n));
	for (size_t start = 0; start < runs * length; start += length)
	{
		Real scale = 1 / reduce_run(TG_REDUCE_SUM, out + start, length);

		for (size_t i = start; i < start + length; i++)
			out[i] *= scale;
	}
}

/* Zero in the lanes from count on. Those are not computed from -Infinity: underflow is slow. */
TG_INLINE Reals
exp_of_first(Reals x, Reals top, size_t count)
{
	Mask used = (Mask) (lane_numbers() < (RealBits) count);

	return (Reals) (used & (Mask) each_exp((Reals) (used & (Mask) (x - top))));
}

/* In every lane. A NaN may be passed over, as it will reach the sum of the exponentials anyway. */
TG_INLINE Reals
largest_of(const Real *x, size_t length)
{
	Reals top =
		length < LANES ? load_padded(x, length, -INFINITY) : load(x + length - LANES, LANES);

	for (size_t i = 0; i + LANES < length; i += LANES)
		top = at_least(top, load(x + i, LANES));
	return fold_outermost(TG_REDUCE_MAX, top);
}

TG_INLINE void
softmax_run(bool logarithm, Real *out, const Real *x, size_t length)
{
	/* The last vector stays in a register: loading what a masked store wrote would stall. */
	size_t body = (length - 1) / LANES * LANES;
	Reals top = largest_of(x, length);
	Reals tail = exp_of_first(load(x + body, length - body), top, length - body);
	Reals total = tail;

	for (size_t i = 0; i < body; i += LANES)
	{
		Reals term = each_exp(load(x + i, LANES) - top);

		store(out + i, term, LANES);
		if (body <= PAIRWISE_RUN)
			total += term;
	}
	if (body > PAIRWISE_RUN)
		total += sum_pairwise(out, body);
	total = fold(TG_REDUCE_SUM, total);

	if (logarithm)
	{
		total = each_log(total);
		EACH_VECTOR(length, store(out + i, load(x + i, n) - top - total, n));
		return;
	}
	total = splat(1 / total[0]);
	for (size_t i = 0; i < body; i += LANES)
		store(out + i, load(out + i, LANES) * total, LANES);
	store(out + body, tail * total, length - body);
}

TG_INLINE void
softmax_columns(bool logarithm, Real *out, const Real *x, size_t length, size_t stride,
				size_t count)
{
	Reals top = reduce_columns(TG_REDUCE_MAX, x, length, stride, count);
	Reals total = {0};

	for (size_t at = 0; at < length * stride; at += stride)
	{
		Reals shifted = load(x + at, count) - top;
		Reals term = each_exp(shifted);

		store(out + at, logarithm ? shifted : term, count);
		total += term;
	}
	total = logarithm ? each_log(total) : 1 / total;
	for (size_t at = 0; at < length * stride; at += stride)
		store(out + at, logarithm ? load(out + at, count) - total : load(out + at, count) * total,
			  count);
}

TG_INLINE void
softmax(bool logarithm, Real *out, const Real *in, size_t outer, size_t length, size_t inner)
{
	const size_t group = BLOCK / SHORT_RUN;

	if (length == 0)
		return;
	if (inner > 1)
		for (; outer > 0; outer--, out += length * inner, in += length * inner)
			EACH_VECTOR(inner, softmax_columns(logarithm, out + i, in + i, length, inner, n));
	else if (logarithm || length >= SHORT_RUN)
		for (; outer > 0; outer--, out += length, in += length)
			softmax_run(logarithm, out, in, length);
	else
		for (size_t done = 0; done < outer; done += group)
			softmax_short_runs(out + done * length, in + done * length,
							   outer - done < group ? outer - done : group, length);
}

/* clang-format off */
#define REDUCTIONS(X) \
	X(SUM, reduce, TG_REDUCE_SUM) \
	X(PRODUCT, reduce, TG_REDUCE_PRODUCT) \
	X(MIN, reduce, TG_REDUCE_MIN) \
	X(MAX, reduce, TG_REDUCE_MAX) \
	X(FIRST_MIN, place, TG_REDUCE_MIN, false) \
	X(FIRST_MAX, place, TG_REDUCE_MAX, false) \
	X(LAST_MIN, place, TG_REDUCE_MIN, true) \
	X(LAST_MAX, place, TG_REDUCE_MAX, true) \
	X(SOFTMAX, softmax, false) \
	X(LOG_SOFTMAX, softmax, true)
/* clang-format on */

#define DEFINE(name, function, ...)                                                                \
	static void reduce_##name(void *out, const void *in, size_t outer, size_t length,              \
							  size_t inner)                                                        \
	{                                                                                              \
		function(__VA_ARGS__, out, in, outer, length, inner);                                      \
	}
#define ENTRY(name, ...) [TG_REDUCE_##name] = reduce_##name,

REDUCTIONS(DEFINE)

const TgReduceKernels FAMILY = {{REDUCTIONS(ENTRY)}};
