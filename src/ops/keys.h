/*
 * keys.h
 *	  A hash table from numbers or strings to small integers, for ops that look up categories.
 *
 * It is one block without pointers, so that it can lie in a store. It never grows.
 */
#ifndef TG_OPS_KEYS_H
#define TG_OPS_KEYS_H

#include "ops/op.h"

typedef struct TgKeyTable TgKeyTable;

#define TG_NO_KEY (-1)

/* The bytes that a table of a tensor's elements needs, or one of so many numbers. */
extern size_t tg_keys_size(const TgTensor *keys);
extern size_t tg_keys_size_for(int64 count);

/* Sets up an empty table in zeroed memory of that size. */
extern TgKeyTable *tg_keys_init(void *block, int64 count);

/* Where a key's value goes. It is TG_NO_KEY if the key is new. */
extern int32 *tg_keys_enter(TgKeyTable *table, const TgTensor *keys, int64 index);
extern int32 *tg_keys_enter_number(TgKeyTable *table, uint64 number);

/*
 * Elements must be of the keys' kind: strings, floats or integers. NaN equals NaN. What is absent
 * gives TG_NO_KEY.
 */
extern void tg_keys_find(const TgKeyTable *table, TgDtype dtype, const void *elements, int64 count,
						 int32 *values);
extern int32 tg_keys_find_number(const TgKeyTable *table, uint64 number);

/* A table, from a call's attributes, of each key's last place in the tensor. */
extern const TgKeyTable *tg_call_key_places(const TgCall *call, const TgTensor *keys);

/* The one of the NULL-terminated attributes that a node has, as a list. */
extern TgTensor tg_node_one_list(const TgNode *node, const char *const *names);

#define TG_ONE_LIST(node, ...) tg_node_one_list(node, (const char *const[]){__VA_ARGS__, NULL})

#endif /* TG_OPS_KEYS_H */
