/*
 * allocator.c
 *	  Making the ends of palloc'd chunks visible to AddressSanitizer.
 *
 * The linker sends the extension's allocations here. Each goes to a child of the context that was
 * asked for, whose blocks are so small that every chunk gets a malloc'd block of its own. The child
 * goes with its parent, so lifetimes stay as they are, and a use after the end of one is reported.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "tensor/fence.h"

/* No chunk of MIN_CHUNK bytes shares such a block. A PostgreSQL with assertions refuses it. */
#define BLOCK_SIZE 136
#define MIN_CHUNK 24

/* What fresh memory holds: large as a number, and no valid address. */
#define GARBAGE 0x7e
#define MAX_GARBAGE 65536

static const char exact_name[] = "tgraph exact";

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
extern void *__real_MemoryContextAllocExtended(MemoryContext context, Size size, int flags);
extern void __real_MemoryContextRegisterResetCallback(MemoryContext, MemoryContextCallback *);
extern void __wrap_MemoryContextRegisterResetCallback(MemoryContext, MemoryContextCallback *);
extern void *__real_repalloc(void *chunk, Size size);
extern void *__real_repalloc_huge(void *chunk, Size size);
/* NOLINTEND(bugprone-reserved-identifier) */

/* It is kept last among the children, so that it outlives the others as its parent would. */
static MemoryContext
exact_child(MemoryContext context)
{
	MemoryContext last = context->firstchild;
	MemoryContext exact;

	if (context->name == exact_name)
		return context;
	while (last != NULL && last->nextchild != NULL)
		last = last->nextchild;
	if (last != NULL && last->name == exact_name)
		return last;
	exact = AllocSetContextCreateInternal(context, exact_name, 0, BLOCK_SIZE, BLOCK_SIZE);
	if (last != NULL)
	{
		context->firstchild = exact->nextchild;
		context->firstchild->prevchild = NULL;
		exact->nextchild = NULL;
		exact->prevchild = last;
		last->nextchild = exact;
	}
	return exact;
}

/* A callback must run while the memory that it looks at is still there. */
void
__wrap_MemoryContextRegisterResetCallback(MemoryContext context, MemoryContextCallback *callback)
{
	__real_MemoryContextRegisterResetCallback(exact_child(context), callback);
}

static void *
fence_tail(char *chunk, Size size)
{
	tg_fence(chunk, size, false);
	tg_fence(chunk + size, MAXALIGN(Max(size, MIN_CHUNK)) - size, true);
	return chunk;
}

static void *
allocate(MemoryContext context, Size size, int flags)
{
	char *chunk =
		__real_MemoryContextAllocExtended(exact_child(context), Max(size, MIN_CHUNK), flags);

	if (chunk == NULL)
		return NULL;
	if (!(flags & MCXT_ALLOC_ZERO))
		memset(chunk, GARBAGE, Min(size, MAX_GARBAGE));
	return fence_tail(chunk, size);
}

static void *
reallocate(void *(*function)(void *, Size), void *chunk, Size size)
{
	if (GetMemoryChunkContext(chunk)->name != exact_name)
		return function(chunk, size);
	return fence_tail(function(chunk, Max(size, MIN_CHUNK)), size);
}

#define WRAP(name, parameters, result)                                                             \
	extern void *__wrap_##name parameters;                                                         \
	void *__wrap_##name parameters                                                                 \
	{                                                                                              \
		return result;                                                                             \
	}                                                                                              \
	extern int no_such_variable

WRAP(palloc, (Size size), allocate(CurrentMemoryContext, size, 0));
WRAP(palloc0, (Size size), allocate(CurrentMemoryContext, size, MCXT_ALLOC_ZERO));
WRAP(palloc_extended, (Size size, int flags), allocate(CurrentMemoryContext, size, flags));
WRAP(MemoryContextAlloc, (MemoryContext in, Size size), allocate(in, size, 0));
WRAP(MemoryContextAllocZero, (MemoryContext in, Size size), allocate(in, size, MCXT_ALLOC_ZERO));
WRAP(MemoryContextAllocHuge, (MemoryContext in, Size size), allocate(in, size, MCXT_ALLOC_HUGE));
WRAP(MemoryContextAllocExtended, (MemoryContext in, Size size, int flags),
	 allocate(in, size, flags));
WRAP(repalloc, (void *chunk, Size size), reallocate(__real_repalloc, chunk, size));
WRAP(repalloc_huge, (void *chunk, Size size), reallocate(__real_repalloc_huge, chunk, size));
