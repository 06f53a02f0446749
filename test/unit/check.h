/*
 * check.h
 *	  What the kernels' unit tests share. Each is a program that prints TAP.
 */
#ifndef TG_TEST_CHECK_H
#define TG_TEST_CHECK_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

static int checks_run;
static int checks_failed;

static inline void __attribute__((format(printf, 2, 3))) check(bool passed, const char *format, ...)
{
	va_list arguments;

	checks_failed += !passed;
	printf("%s %d - ", passed ? "ok" : "not ok", ++checks_run);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

/* main's result. */
static inline int
checks_done(void)
{
	printf("1..%d\n", checks_run);
	return checks_failed > 0;
}

/* The same sequence in every run. */
static inline uint32_t
random_bits(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t) (state >> 32);
}

static inline float
random_between(float low, float high)
{
	return low + (high - low) * (float) (random_bits() >> 8) / (1 << 24);
}

#endif /* TG_TEST_CHECK_H */
