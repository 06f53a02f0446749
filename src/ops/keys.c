/*
 * keys.c
 *	  A hash table without pointers: open addressing, at most half full, with strings' bytes after
 *	  the slots.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "ops/keys.h"
#include "ops/store.h"

typedef struct Slot
{
	uint64 code; /* a number; or a string's length, then its hash */
	uint32 text; /* where a string's bytes start in the table; not 0 in any slot that is taken */
	int32 value;
} Slot;

struct TgKeyTable
{
	uint32 mask;
	uint32 used; /* bytes */
	Slot slots[FLEXIBLE_ARRAY_MEMBER];
};

static uint64
count_slots(int64 count)
{
	return pg_nextpower2_64(2 * count + 2);
}

static size_t
checked_size(uint64 bytes)
{
	if (bytes > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a table of categories or words is too large"));
	return bytes;
}

size_t
tg_keys_size_for(int64 count)
{
	return checked_size(offsetof(TgKeyTable, slots) + count_slots(count) * sizeof(Slot));
}

size_t
tg_keys_size(const TgTensor *keys)
{
	int64 count = tg_type_count(&keys->type);
	uint64 bytes = tg_keys_size_for(count);

	for (int64 i = 0; i < count && keys->type.dtype == TG_STRING; i++)
		bytes += ((const TgString *) keys->data)[i].length;
	return checked_size(MAXALIGN(bytes));
}

TgKeyTable *
tg_keys_init(void *block, int64 count)
{
	TgKeyTable *table = block;

	table->mask = count_slots(count) - 1;
	table->used = tg_keys_size_for(count);
	return table;
}

/* The key's slot, or the free one where it would go. string is NULL for a number. */
static inline const Slot *
probe(const TgKeyTable *table, uint64 code, const TgString *string)
{
	/* Fibonacci hashing. The fold lets a float's bits, which are all high, reach every slot. */
	uint32 place = (uint32) (((code ^ code >> 32) * UINT64CONST(0x9E3779B97F4A7C15)) >> 32);

	for (;; place++)
	{
		const Slot *slot = &table->slots[place & table->mask];

		if (slot->text == 0)
			return slot;
		if (slot->code == code &&
			(string == NULL || string->length == 0 ||
			 memcmp((const char *) table + slot->text, string->bytes, string->length) == 0))
			return slot;
		CHECK_FOR_INTERRUPTS();
	}
}

static inline uint64
float_code(double number)
{
	uint64 code;

	/* Adding 0 turns -0 into 0. */
	number = isnan(number) ? NAN : number + 0.0;
	memcpy(&code, &number, sizeof(code));
	return code;
}

static inline uint64
code_of(TgDtype dtype, const void *elements, int64 index)
{
	const TgString *strings = elements;

	switch (dtype)
	{
		case TG_STRING:
			return (uint64) strings[index].length << 32 |
				   hash_bytes((const unsigned char *) strings[index].bytes,
							  (int) strings[index].length);
		case TG_FLOAT32:
			return float_code(((const float *) elements)[index]);
		case TG_FLOAT64:
			return float_code(((const double *) elements)[index]);
		case TG_INT64:
			return ((const int64 *) elements)[index];
		default:
			return tg_tensor_get_int(&(TgTensor){{dtype}, unconstify(void *, elements)}, index);
	}
}

static int32 *
enter(TgKeyTable *table, uint64 code, const TgString *string)
{
	Slot *slot = unconstify(Slot *, probe(table, code, string));

	CHECK_FOR_INTERRUPTS();
	if (slot->text != 0)
		return &slot->value;
	*slot = (Slot){code, table->used, TG_NO_KEY};
	if (string != NULL && string->length > 0)
	{
		memcpy((char *) table + table->used, string->bytes, string->length);
		table->used += string->length;
	}
	return &slot->value;
}

int32 *
tg_keys_enter(TgKeyTable *table, const TgTensor *keys, int64 index)
{
	return enter(table, code_of(keys->type.dtype, keys->data, index),
				 keys->type.dtype == TG_STRING ? (const TgString *) keys->data + index : NULL);
}

int32 *
tg_keys_enter_number(TgKeyTable *table, uint64 number)
{
	return enter(table, number, NULL);
}

static inline int32
value_of(const Slot *slot)
{
	return slot->text != 0 ? slot->value : TG_NO_KEY;
}

void
tg_keys_find(const TgKeyTable *table, TgDtype dtype, const void *elements, int64 count,
			 int32 *values)
{
	for (int64 i = 0; i < count; i++)
	{
		const TgString *string = dtype == TG_STRING ? (const TgString *) elements + i : NULL;

		CHECK_FOR_INTERRUPTS();
		values[i] = value_of(probe(table, code_of(dtype, elements, i), string));
	}
}

int32
tg_keys_find_number(const TgKeyTable *table, uint64 number)
{
	return value_of(probe(table, number, NULL));
}

static void
pack_places(TgPacker *packer, const void *argument)
{
	const TgTensor *keys = argument;
	int64 count = tg_type_count(&keys->type);
	TgKeyTable *table = tg_keys_init(tg_packer_allocate(packer, tg_keys_size(keys)), count);

	for (int64 i = 0; i < count; i++)
		*tg_keys_enter(table, keys, i) = (int32) i;
}

const TgKeyTable *
tg_call_key_places(const TgCall *call, const TgTensor *keys)
{
	return tg_call_pack(call, 0, tg_dtype_name(keys->type.dtype), pack_places, keys);
}

TgTensor
tg_node_one_list(const TgNode *node, const char *const *names)
{
	const TgTensor *chosen = NULL;

	for (int i = 0; names[i] != NULL; i++)
	{
		const TgTensor *list = tg_node_tensor(node, names[i]);

		/* Converters write empty lists for the kinds that do not apply. */
		if (list == NULL || (chosen != NULL && tg_type_count(&list->type) == 0))
			continue;
		if (chosen != NULL && tg_type_count(&chosen->type) > 0)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "attribute \"%s\" is given beside another of its kind", names[i]);
		chosen = list;
	}
	if (chosen == NULL)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "attribute \"%s\", or another of its kind, is required", names[0]);
	return (TgTensor){TG_TYPE(chosen->type.dtype, tg_type_count(&chosen->type)), chosen->data};
}
