/*
 * spellings.h
 *	  Strings in fixed-width rows.
 *
 * A row holds a string's key, a hash that every worker agrees on. The strings themselves go to a
 * log, which can spill, and only the few that a model needs are ever looked up.
 */
#ifndef TG_TRAIN_SPELLINGS_H
#define TG_TRAIN_SPELLINGS_H

#include "kernels/dtype.h"
#include "train/key_map.h"
#include "train/rows.h"

/* Longer strings are prose, not categories. They all have one key, and no spelling. */
#define TG_MAX_SPELLING 1024
#define TG_KEY_TOO_LONG UINT64CONST(0)

typedef struct TgSpellings
{
	TgRows *log;	  /* of single bytes: a length, a string, and so on, with repeats */
	TgKeyMap *logged; /* forgotten when it grows large */
} TgSpellings;

/* They live in the state of the calling aggregate, whose context must be the current one. */
extern TgSpellings tg_spellings_create(FunctionCallInfo fcinfo);
extern uint64 tg_spellings_add(TgSpellings *spellings, TgString string);

/* Replaces the value of each key of wanted by a pointer to its string, terminated. */
extern void tg_spellings_find(const TgSpellings *spellings, TgKeyMap *wanted);

static inline const char *
tg_spelling(TgKeyMap *found, uint64 key)
{
	return (const char *) (intptr_t) tg_key_map_lookup(found, key)->value;
}

#endif /* TG_TRAIN_SPELLINGS_H */
