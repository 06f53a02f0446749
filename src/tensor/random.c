/*
 * random.c
 *	  Filling float tensors with random numbers.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "tensor/random.h"

static int64
count_floats(const TgTensor *tensor)
{
	if (!tg_dtype_is_float(tensor->type.dtype))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for random numbers: expected float32 or float64, found %s",
					   tg_dtype_name(tensor->type.dtype)));
	return tg_type_count(&tensor->type);
}

/* What pg_prng_double gives, without its call of ldexp. */
static inline double
draw(pg_prng_state *random)
{
	return (double) (int64) (pg_prng_uint64(random) >> 12) * 0x1p-52;
}

static inline void
set_float(TgTensor *tensor, int64 index, double value)
{
	if (tensor->type.dtype == TG_FLOAT32)
		((float *) tensor->data)[index] = (float) value;
	else
		((double *) tensor->data)[index] = value;
}

void
tg_tensor_fill_uniform(TgTensor *tensor, pg_prng_state *random, double low, double high)
{
	int64 count = count_floats(tensor);
	double last = tensor->type.dtype == TG_FLOAT32 ? nextafterf((float) high, (float) low)
												   : nextafter(high, low);

	for (int64 i = 0; i < count; i++)
	{
		double value = low + (high - low) * draw(random);

		CHECK_FOR_INTERRUPTS();
		set_float(tensor, i, Min(value, last));
	}
}

/* By the transform of Box and Muller, which makes two numbers from two. */
void
tg_tensor_fill_normal(TgTensor *tensor, pg_prng_state *random, double mean, double deviation)
{
	int64 count = count_floats(tensor);

	for (int64 i = 0; i < count; i += 2)
	{
		double radius = deviation * sqrt(-2 * log(1 - draw(random)));
		double angle = 2 * M_PI * draw(random);

		CHECK_FOR_INTERRUPTS();
		set_float(tensor, i, mean + radius * cos(angle));
		if (i + 1 < count)
			set_float(tensor, i + 1, mean + radius * sin(angle));
	}
}
