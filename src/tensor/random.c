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

void
tg_tensor_fill_uniform(TgTensor *tensor, pg_prng_state *random, double low, double high)
{
	int64 count = count_floats(tensor);
	double last = tensor->type.dtype == TG_FLOAT32 ? nextafterf((float) high, (float) low)
												   : nextafter(high, low);

	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		tg_tensor_set_double(tensor, i, fmin(low + (high - low) * pg_prng_double(random), last));
	}
}

/* By the transform of Box and Muller, which makes two numbers from two. */
void
tg_tensor_fill_normal(TgTensor *tensor, pg_prng_state *random, double mean, double deviation)
{
	int64 count = count_floats(tensor);

	for (int64 i = 0; i < count; i += 2)
	{
		double radius = deviation * sqrt(-2 * log(1 - pg_prng_double(random)));
		double angle = 2 * M_PI * pg_prng_double(random);

		CHECK_FOR_INTERRUPTS();
		tg_tensor_set_double(tensor, i, mean + radius * cos(angle));
		if (i + 1 < count)
			tg_tensor_set_double(tensor, i + 1, mean + radius * sin(angle));
	}
}
