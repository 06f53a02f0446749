/*
 * decimal.c
 *	  Values of type numeric as machine numbers.
 *
 * PostgreSQL's cast prints the number and parses the text, which costs more than a small model
 * does. So everyday values are converted straight from the stored form, which pg_upgrade keeps
 * fixed: a 16-bit header with the sign and the weight of the first digit, then digits of base
 * 10,000, with no zeros at either end.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"
#include "fmgr.h"
#include "port/pg_bitutils.h"
#include "utils/fmgrprotos.h"

#include "compat.h"
#include "features/decimal.h"

#define BASE 10000

#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000
#define FORM_LONG_NEGATIVE 0x4000
#define SHORT_NEGATIVE 0x2000
#define SHORT_WEIGHT_SIGN 0x0040
#define SHORT_WEIGHT_MASK 0x003F

typedef struct Decimal
{
	bool negative;
	int count;
	int fraction;		/* how many of the digits follow the point; negative for left-out zeros */
	const char *digits; /* not aligned */
} Decimal;

static inline int16
load_int16(const char *bytes)
{
	int16 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static inline int
digit(const Decimal *decimal, int i)
{
	return load_int16(decimal->digits + i * sizeof(int16));
}

/* False for NaN and the infinities. */
static inline bool
unpack(Datum value, Decimal *decimal)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(value);
	const char *next;
	uint16 header;
	int weight;

	if (VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored))
		stored = PG_DETOAST_DATUM(value);
	next = VARDATA_ANY(stored);
	header = load_int16(next);
	next += sizeof(int16);
	if ((header & FORM_MASK) == FORM_SPECIAL)
		return false;
	if ((header & FORM_MASK) == FORM_SHORT)
	{
		decimal->negative = (header & SHORT_NEGATIVE) != 0;
		weight = (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_SIGN);
	}
	else
	{
		decimal->negative = (header & FORM_MASK) == FORM_LONG_NEGATIVE;
		weight = load_int16(next);
		next += sizeof(int16);
	}
	decimal->digits = next;
	decimal->count = ((const char *) stored + VARSIZE_ANY(stored) - next) / sizeof(int16);
	decimal->fraction = decimal->count > 0 ? decimal->count - 1 - weight : 0;
	return true;
}

/* The magnitude, rounded once and to nearest. False if the digits are too many for that. */
static inline bool
round_magnitude(const Decimal *decimal, double *result)
{
	/* All of these are exact. */
	static const double powers[] = {1e0, 1e4, 1e8, 1e12, 1e16, 1e20};
	uint64 mantissa = 0;
	int used = Min(decimal->count, 4);

	for (int i = 0; i < used; i++)
		mantissa = mantissa * BASE + digit(decimal, i);
	if (used == decimal->count && mantissa < UINT64CONST(1) << 53 &&
		abs(decimal->fraction) < (int) lengthof(powers))
	{
		*result = decimal->fraction < 0 ? (double) (int64) mantissa * powers[-decimal->fraction]
										: (double) (int64) mantissa / powers[decimal->fraction];
		return true;
	}

#ifdef HAVE_INT128

	/*
	 * The 17 digits of a printed float8. 10,000^n is 625^n * 16^n, so only a division by 625^n
	 * rounds. The dividend is shifted to give a quotient of 62 or 63 bits, the last of which
	 * records whether anything was left over.
	 */
	if (decimal->count <= 6 && decimal->fraction > 0 && decimal->fraction <= 6)
	{
		uint128 dividend = mantissa;
		uint64 divisor = 1;
		uint64 quotient;
		int top;
		int shift;

		for (int i = used; i < decimal->count; i++)
			dividend = dividend * BASE + digit(decimal, i);
		for (int i = 0; i < decimal->fraction; i++)
			divisor *= 625;
		top = dividend >> 64 != 0 ? 64 + pg_leftmost_one_pos64(dividend >> 64)
								  : pg_leftmost_one_pos64(dividend | 1);
		shift = 62 + pg_leftmost_one_pos64(divisor) - top;
		if (shift < 0)
			return false;
		dividend <<= shift;
		quotient = dividend / divisor;
		quotient |= (uint128) quotient * divisor != dividend;
		*result = ldexp((double) (int64) quotient, -shift - 4 * decimal->fraction);
		return true;
	}
#endif
	return false;
}

double
tg_decimal_to_double(Datum value)
{
	Decimal decimal;
	double magnitude;

	if (unpack(value, &decimal) && round_magnitude(&decimal, &magnitude))
		return copysign(magnitude, -(int) decimal.negative);
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8, value));
}

bool
tg_decimal_to_integer(Datum value, int64 *result)
{
	Decimal decimal;

	if (!unpack(value, &decimal) || decimal.fraction > 0)
		return false;
	*result = 0;
	for (int i = 0; i < decimal.count - decimal.fraction; i++)
	{
		int next = i < decimal.count ? digit(&decimal, i) : 0;

		if (pg_mul_s64_overflow(*result, BASE, result) ||
			pg_add_s64_overflow(*result, decimal.negative ? -next : next, result))
			return false;
	}
	return true;
}
