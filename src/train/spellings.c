/*
 * spellings.c
 *	  The log of the strings that an aggregate has seen.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "tensor/tensor.h"
#include "train/spellings.h"

#define READ_BYTES (64 * 1024)

typedef uint16 Length;

static uint64
key_of(const char *bytes, int length)
{
	uint64 key = hash_bytes_extended((const unsigned char *) bytes, length, 0);

	return key == TG_KEY_TOO_LONG ? key + 1 : key;
}

TgSpellings
tg_spellings_create(FunctionCallInfo fcinfo)
{
	return (TgSpellings){tg_rows_create_for_aggregate(1, fcinfo),
						 tg_key_map_create(CurrentMemoryContext, 8, NULL)};
}

uint64
tg_spellings_add(TgSpellings *spellings, TgString string)
{
	Length length = string.length;
	uint64 key;
	bool found;
	char *entry;

	if (string.length > TG_MAX_SPELLING)
		return TG_KEY_TOO_LONG;

	key = key_of(string.bytes, length);
	tg_key_map_insert(spellings->logged, key, &found);
	if (found)
		return key;

	entry = tg_rows_add(spellings->log, sizeof(length) + length);
	memcpy(entry, &length, sizeof(length));
	if (length > 0)
		memcpy(entry + sizeof(length), string.bytes, length);

	/* This holds the table to a twentieth of tgraph.work_mem. */
	if (spellings->logged->members >= (uint32) tg_work_mem)
		tg_key_map_reset(spellings->logged);
	return key;
}

/* Returns the bytes of the block that whole entries take up. */
static int64
find_in_block(const char *block, int64 size, TgKeyMap *wanted)
{
	int64 used = 0;
	Length length;

	while (used + (int64) sizeof(length) <= size)
	{
		const char *string = block + used + sizeof(length);
		TgKeyEntry *entry;

		memcpy(&length, block + used, sizeof(length));
		if (length > block + size - string)
			break;
		entry = tg_key_map_lookup(wanted, key_of(string, length));
		if (entry != NULL && entry->value == 0)
			entry->value = (intptr_t) pnstrdup(string, length);
		used += sizeof(length) + length;
	}
	return used;
}

void
tg_spellings_find(const TgSpellings *spellings, TgKeyMap *wanted)
{
	int64 total = tg_rows_count(spellings->log);
	char *space = palloc(READ_BYTES);
	tg_key_map_iterator iterator;
	TgKeyEntry *entry;

	tg_key_map_start_iterate(wanted, &iterator);
	while ((entry = tg_key_map_iterate(wanted, &iterator)) != NULL)
		entry->value = 0;

	for (int64 done = 0, used = 1; done < total && used > 0; done += used)
	{
		int64 size = Min(total - done, READ_BYTES);

		CHECK_FOR_INTERRUPTS();
		used = find_in_block(tg_rows_read(spellings->log, done, size, space), size, wanted);
	}
	pfree(space);

	tg_key_map_start_iterate(wanted, &iterator);
	while ((entry = tg_key_map_iterate(wanted, &iterator)) != NULL)
		if (entry->value == 0)
			elog(ERROR, "a category's spelling was not logged");
}
