/*
 * fence.h
 *	  Telling AddressSanitizer which parts of one allocation may be touched.
 *
 * These do nothing but in the build of make sanitize and make fuzz. There every allocation is a
 * block of its own, so freeing it takes its fences down.
 */
#ifndef TG_TENSOR_FENCE_H
#define TG_TENSOR_FENCE_H

#ifdef TG_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

static inline void
tg_fence(const void *start, size_t bytes, bool closed)
{
#ifdef TG_SANITIZE
	if (closed)
		__asan_poison_memory_region(start, bytes);
	else
		__asan_unpoison_memory_region(start, bytes);
#endif
}

#endif /* TG_TENSOR_FENCE_H */
