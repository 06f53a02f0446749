/*
 * fourier.c
 *	  The discrete Fourier transform.
 *
 * A power of two is halved again and again. Any other length becomes a convolution with a chirp,
 * done at a power of two (Bluestein's method). The tables hold the roots of unity, then the chirp,
 * then the transform of its conjugate.
 */
#include <math.h>

#include "kernels/fourier.h"

/* Numbers between polls, in the loops that are slow for each. */
#define POLL_STEP 65536

static size_t
padded_length(size_t length)
{
	size_t size = 1;

	if ((length & (length - 1)) == 0)
		return length;
	while (size < 2 * length - 1)
		size *= 2;
	return size;
}

size_t
tg_fourier_room(size_t length)
{
	return 3 * padded_length(length);
}

/* e^(-2 pi i part / whole), exact at the quarter turns. */
static double complex
root(size_t part, size_t whole)
{
	static const double complex quarters[] = {1, -I, -1, I};
	double rest = M_PI / 2 * (double) (4 * part % whole) / (double) whole;

	return quarters[4 * part / whole] * (cos(rest) - I * sin(rest));
}

static void
transform_power_of_two(double complex *data, const double complex *roots, size_t size,
					   TgFourierPoll poll)
{
	/* j is i with its bits reversed. */
	for (size_t i = 1, j = 0; i < size; i++)
	{
		double complex kept = data[i];
		size_t bit = size / 2;

		if (i % POLL_STEP == 0)
			poll();
		for (; j & bit; bit /= 2)
			j ^= bit;
		j |= bit;
		if (i < j)
		{
			data[i] = data[j];
			data[j] = kept;
		}
	}
	for (size_t half = 1, step = size / 2; half < size; half *= 2, step /= 2)
	{
		poll();
		for (double complex *low = data; low < data + size; low += 2 * half)
			for (size_t k = 0; k < half; k++)
			{
				double complex turned = low[k + half] * roots[k * step];

				low[k + half] = low[k] - turned;
				low[k] += turned;
			}
	}
}

void
tg_fourier_prepare(double complex *tables, size_t length, TgFourierPoll poll)
{
	size_t size = padded_length(length);
	double complex *chirp = tables + size, *filter = tables + 2 * size;

	for (size_t k = 0; k < size / 2; k++)
		tables[k] = root(k, size);
	if (size == length)
		return;
	poll();
	for (size_t k = 0; k < size; k++)
		filter[k] = 0;
	for (size_t k = 0; k < length; k++)
	{
		if (k % POLL_STEP == 0)
			poll();
		chirp[k] = root(k * k % (2 * length), 2 * length);
		filter[k] = filter[k > 0 ? size - k : 0] = conj(chirp[k]) / (double) size;
	}
	transform_power_of_two(filter, tables, size, poll);
}

void
tg_fourier_transform(double complex *data, const double complex *tables, size_t length,
					 TgFourierPoll poll)
{
	size_t size = padded_length(length);
	const double complex *chirp = tables + size, *filter = tables + 2 * size;

	if (size == length)
	{
		transform_power_of_two(data, tables, size, poll);
		return;
	}
	for (size_t k = 0; k < size; k++)
		data[k] = k < length ? data[k] * chirp[k] : 0;
	transform_power_of_two(data, tables, size, poll);

	/* Between two conjugations, the forward transform is the inverse. */
	for (size_t k = 0; k < size; k++)
		data[k] = conj(data[k] * filter[k]);
	transform_power_of_two(data, tables, size, poll);
	for (size_t k = 0; k < length; k++)
		data[k] = conj(data[k]) * chirp[k];
}
