/*
 * bulk.h
 *	  memcpy and memset for a whole tensor, which answer a cancel.
 *
 * Touching fresh memory is slow: hundreds of megabytes can take a second.
 */
#ifndef TG_TENSOR_BULK_H
#define TG_TENSOR_BULK_H

#include "miscadmin.h"

/* Bytes between checks for interrupts. */
#define TG_BULK_STEP ((size_t) 4 * 1024 * 1024)

/* Returns to. With no bytes to copy, either pointer may be NULL. */
static inline void *
tg_bulk_copy(void *to, const void *from, size_t bytes)
{
	for (size_t done = 0; done < bytes; done += TG_BULK_STEP)
	{
		CHECK_FOR_INTERRUPTS();
		memcpy((char *) to + done, (const char *) from + done, Min(bytes - done, TG_BULK_STEP));
	}
	return to;
}

static inline void *
tg_bulk_zero(void *to, size_t bytes)
{
	for (size_t done = 0; done < bytes; done += TG_BULK_STEP)
	{
		CHECK_FOR_INTERRUPTS();
		memset((char *) to + done, 0, Min(bytes - done, TG_BULK_STEP));
	}
	return to;
}

#endif /* TG_TENSOR_BULK_H */
