/*
 * number.c
 *	  Reading decimal numbers.
 *
 * Where a mantissa and a power of ten are both exact, one multiplication or division rounds
 * correctly. Rounding that result again, to a narrower type, is right unless the first rounding
 * made a tie. All other numbers are left to the C library.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "tensor/number.h"

/* The highest powers of ten that are exact in 53 and in 64 bits. */
#define MAX_DOUBLE_POWER 22
#define MAX_WIDE_POWER 27

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

const char *
tg_number_scan(const char *text, TgDecimal *decimal)
{
	const char *at = text + (*text == '-' || *text == '+');
	uint64 mantissa = 0;
	int exponent = 0;
	bool fraction = false;
	bool any = false;

	for (; is_digit(*at) || (*at == '.' && !fraction); at++)
	{
		uint64 next;

		if (*at == '.')
		{
			fraction = true;
			continue;
		}
		any = true;
		if (likely(!__builtin_mul_overflow(mantissa, 10, &next) &&
				   !__builtin_add_overflow(next, *at - '0', &next)))
		{
			mantissa = next;
			exponent -= fraction;
		}
		else if (*at != '0' || !fraction)
			return NULL;
	}
	if ((*at == 'e' || *at == 'E') && is_digit(at[1 + (at[1] == '-' || at[1] == '+')]))
	{
		int sign = at[1] == '-' ? -1 : 1;
		int power = 0;

		for (at += 1 + !is_digit(at[1]); is_digit(*at) && power < 1000; at++)
			power = power * 10 + (*at - '0');
		exponent += sign * power;
	}
	*decimal = (TgDecimal){*text == '-', mantissa, exponent};
	return any && !is_digit(*at) ? at : NULL;
}

/* False if that cannot be done exactly. */
static inline bool
round_magnitude(const TgDecimal *decimal, double *value)
{
	static const double powers[MAX_DOUBLE_POWER + 1] = {
		1e0,  1e1,	1e2,  1e3,	1e4,  1e5,	1e6,  1e7,	1e8,  1e9,	1e10, 1e11,
		1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
	int places = abs(decimal->exponent);
	long double wide;
	long double mirrored;

	if (decimal->mantissa >> DBL_MANT_DIG == 0 && places <= MAX_DOUBLE_POWER)
	{
		*value = (double) (int64) decimal->mantissa;
		*value = decimal->exponent < 0 ? *value / powers[places] : *value * powers[places];
		return true;
	}
	if (LDBL_MANT_DIG < 64 || places > MAX_WIDE_POWER)
		return false;
	wide = (long double) powers[places / 2] * powers[places - places / 2];
	wide = decimal->exponent < 0 ? decimal->mantissa / wide : decimal->mantissa * wide;
	*value = (double) wide;

	/* Only a tie has another double as far away on its other side. */
	mirrored = wide + (wide - *value);
	return mirrored == wide || (double) mirrored != mirrored;
}

/* Returns the end of the number, or NULL to leave it to the C library. */
static inline char *
read_plain(const char *text, double *value)
{
	TgDecimal decimal;
	const char *end = tg_number_scan(text + (*text == ' '), &decimal);

	if (end == NULL || *end == 'x' || *end == 'X' || !round_magnitude(&decimal, value))
		return NULL;
	*value = copysign(*value, -(int) decimal.negative);
	return unconstify(char *, end);
}

double
tg_strtod(const char *text, char **end)
{
	double value;

	*end = read_plain(text, &value);
	return *end != NULL ? value : strtod(text, end);
}

float
tg_strtof(const char *text, char **end)
{
	const uint64 tie = UINT64CONST(1) << (DBL_MANT_DIG - FLT_MANT_DIG - 1);
	double value = 0;
	uint64 bits;

	*end = read_plain(text, &value);
	memcpy(&bits, &value, sizeof(bits));
	if (*end == NULL || (bits & (2 * tie - 1)) == tie || fabs(value) > FLT_MAX)
		return strtof(text, end);
	return (float) value;
}
