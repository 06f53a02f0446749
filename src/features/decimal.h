/*
 * decimal.h
 *	  Values of type numeric as machine numbers.
 */
#ifndef TG_FEATURES_DECIMAL_H
#define TG_FEATURES_DECIMAL_H

/* The same bits as the cast to float8 gives. */
extern double tg_decimal_to_double(Datum value);

/* False unless the value is exactly an integer that fits. */
extern bool tg_decimal_to_integer(Datum value, int64 *result);

#endif /* TG_FEATURES_DECIMAL_H */
