/*
 * fourier.h
 *	  The discrete Fourier transform, of any length in O(n log n).
 */
#ifndef TG_KERNELS_FOURIER_H
#define TG_KERNELS_FOURIER_H

#include <complex.h>
#include <stddef.h>

/* How many numbers the tables of a transform of this length, and its data, each need room for. */
extern size_t tg_fourier_room(size_t length);

/* Called every few milliseconds. It need not return. */
typedef void (*TgFourierPoll)(void);

extern void tg_fourier_prepare(double complex *tables, size_t length, TgFourierPoll poll);

/* The forward transform of the first length numbers of data, in place. */
extern void tg_fourier_transform(double complex *data, const double complex *tables, size_t length,
								 TgFourierPoll poll);

#endif /* TG_KERNELS_FOURIER_H */
