/*
 * key_map.h
 *	  A growing hash table from a 64-bit key, of a category or a class, to a number.
 */
#ifndef TG_TRAIN_KEY_MAP_H
#define TG_TRAIN_KEY_MAP_H

#include "common/hashfn.h"

typedef struct TgKeyEntry
{
	uint64 key;
	int64 value;
	char status;
} TgKeyEntry;

#define SH_PREFIX tg_key_map
#define SH_ELEMENT_TYPE TgKeyEntry
#define SH_KEY_TYPE uint64
#define SH_KEY key
#define SH_HASH_KEY(table, key) murmurhash32((uint32) ((key) ^ (key) >> 32))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef tg_key_map_hash TgKeyMap;

/* A number's key is its bits. */
static inline uint64
tg_key_of_number(double number)
{
	uint64 key;

	memcpy(&key, &number, sizeof(key));
	return key;
}

/* Counts an occurrence, unless the key is new and the table already has limit keys. */
static inline bool
tg_key_map_count(TgKeyMap *table, uint64 key, uint32 limit)
{
	bool found = true;
	TgKeyEntry *entry = table->members < limit ? tg_key_map_insert(table, key, &found)
											   : tg_key_map_lookup(table, key);

	if (entry != NULL)
		entry->value = found ? entry->value + 1 : 1;
	return entry != NULL;
}

#endif /* TG_TRAIN_KEY_MAP_H */
