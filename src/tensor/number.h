/*
 * number.h
 *	  Reading decimal numbers.
 */
#ifndef TG_TENSOR_NUMBER_H
#define TG_TENSOR_NUMBER_H

/* mantissa times ten to the exponent. */
typedef struct TgDecimal
{
	bool negative;
	uint64 mantissa;
	int exponent;
} TgDecimal;

/* The end of a plain decimal number. NULL if there is none, or its digits do not fit 64 bits. */
extern const char *tg_number_scan(const char *text, TgDecimal *decimal);

/* As strtod and strtof, bit for bit, and several times as fast on everyday numbers. */
extern double tg_strtod(const char *text, char **end);
extern float tg_strtof(const char *text, char **end);

#endif /* TG_TENSOR_NUMBER_H */
