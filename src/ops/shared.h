/*
 * shared.h
 *	  Immutable blocks of bytes that all backends map from one file.
 */
#ifndef TG_OPS_SHARED_H
#define TG_OPS_SHARED_H

/* The setting tgraph.shared_size, in kilobytes. */
extern int tg_shared_size;

/*
 * Gives the bytes of a block from offset on: at least one, and at most the rest. What it allocates
 * in the current memory context is freed once they are written.
 */
typedef const void *(*TgSharedReadFn)(const void *argument, size_t offset, size_t *count);

typedef struct TgShared
{
	const void *bytes; /* read-only, aligned to TG_ALIGNMENT */
	size_t size;
} TgShared;

/*
 * Both map the block under key until the current memory context is reset, and wait while another
 * backend writes it. The second writes it if nobody has. NULL if there is no such block, or no room
 * for it: the caller then keeps its own copy.
 */
extern const TgShared *tg_shared_find(const char *key);
extern const TgShared *tg_shared_publish(const char *key, size_t size, TgSharedReadFn read,
										 const void *argument);

/* Takes the block's pages out of this process until they are next read. */
extern void tg_shared_rest(const TgShared *block);

#endif /* TG_OPS_SHARED_H */
