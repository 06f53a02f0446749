/*
 * fuzz.h
 *	  What the parts of the fuzzer share.
 */
#ifndef TG_FUZZ_H
#define TG_FUZZ_H

#include "common/pg_prng.h"

#include "tensor/tensor.h"

/* Ends the process, so that libFuzzer keeps the input. */
extern void fuzz_fail(const char *format, ...) pg_attribute_printf(1, 2);

/* Returns the message of the step's error, or NULL. A cancel or a fault of ours is raised. */
extern char *fuzz_attempt(void (*step)(void *), void *argument);

static inline int
fuzz_below(pg_prng_state *random, int limit)
{
	return (int) pg_prng_uint64_range(random, 0, limit - 1);
}

static inline bool
fuzz_one_in(pg_prng_state *random, int count)
{
	return fuzz_below(random, count) == 0;
}

/* Mostly small, so that they serve as axes, lengths and indexes. One in odds is extreme. */
extern int64 fuzz_integer(pg_prng_state *random, int odds);
extern double fuzz_real(pg_prng_state *random, int odds);
extern TgTensor *fuzz_tensor(pg_prng_state *random, TgType type, int odds);

#endif /* TG_FUZZ_H */
