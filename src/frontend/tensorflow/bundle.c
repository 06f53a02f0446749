/*
 * bundle.c
 *	  A SavedModel's variables: an index in LevelDB's table format, and files of raw elements.
 *
 * The index ends in a footer that points to a block of handles, one for each block of entries.
 * Every block and every tensor has a checksum, and all that are used are checked.
 */
#include "postgres.h"

#ifdef TG_HAVE_SNAPPY
#include <snappy-c.h>
#endif

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_crc32c.h"

#include "frontend/tensorflow/proto.h"
#include "graph/onnx.h"

/* clang-format off */
enum { HEADER_SHARDS = 1, HEADER_BIG_ENDIAN = 2 };
enum { ENTRY_TYPE = 1, ENTRY_SHAPE = 2, ENTRY_SHARD = 3, ENTRY_OFFSET = 4, ENTRY_SIZE = 5,
	   ENTRY_CHECKSUM = 6, ENTRY_SLICES = 7 };
enum { BLOCK_RAW = 0, BLOCK_SNAPPY = 1 };
/* clang-format on */

#define INDEX_PATH "variables/variables.index"
#define FOOTER_BYTES 48
#define MAGIC UINT64CONST(0xdb4775248b80fb57)
#define TRAILER_BYTES 5 /* after a block: its kind and its checksum */
#define CHECKSUM_CHUNK (16 * 1024 * 1024)

/* Blocks may be compressed, and keys share prefixes, so the file's size does not bound this. */
#define MAX_INDEX_BYTES (256 * 1024 * 1024)

struct TgTfBundle
{
	TgImport *import;
	const TgFile *index;
	TgTfIndex entries; /* of TgWire; the header is under the empty key */
	uint64 unpacked;   /* bytes */
};

typedef void (*EntryFn)(TgTfBundle *bundle, TgString key, TgWire value);

static TG_NORETURN void
damaged(const TgFile *file, const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
			errmsg("file \"%s\" is damaged or cut short", tg_name_text(file->path)),
			errdetail("%s.", problem));
}

static uint32
read_uint32(const char *bytes)
{
	uint32 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* Finishes a CRC-32C with these bytes, and masks it as LevelDB does. */
static uint32
finish_checksum(pg_crc32c crc, const char *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += CHECKSUM_CHUNK)
	{
		CHECK_FOR_INTERRUPTS();
		COMP_CRC32C(crc, bytes + done, Min(size - done, CHECKSUM_CHUNK));
	}
	FIN_CRC32C(crc);
	return pg_rotate_right32(crc, 15) + 0xa282ead8;
}

static uint32
checksum(const char *bytes, size_t size)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	return finish_checksum(crc, bytes, size);
}

static void
count_unpacked(TgTfBundle *bundle, uint64 bytes)
{
	bundle->unpacked += bytes;
	if (bundle->unpacked > MAX_INDEX_BYTES)
		damaged(bundle->index, "It unpacks to more than any index could need");
}

static TgWire
decompress(TgTfBundle *bundle, const char *bytes, size_t size)
{
#ifdef TG_HAVE_SNAPPY
	size_t length;
	char *block;

	if (snappy_uncompressed_length(bytes, size, &length) == SNAPPY_OK)
	{
		count_unpacked(bundle, length);
		block = palloc(length);
		if (snappy_uncompress(bytes, size, block, &length) == SNAPPY_OK)
			return tg_wire_open(block, length);
	}
	damaged(bundle->index, "A compressed block cannot be unpacked");
#else
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("the model's variables need the library Snappy, and tgraph was built without it"));
#endif
}

/* A block's entries, without the offsets at its end that serve for searching it. */
static TgWire
read_block(TgTfBundle *bundle, TgWire *handle)
{
	const TgFile *file = bundle->index;
	uint64 offset = tg_wire_varint(handle);
	uint64 size = tg_wire_varint(handle);
	const char *bytes;
	TgWire block;
	uint64 tail;

	if (size > file->size - TRAILER_BYTES || offset > file->size - TRAILER_BYTES - size)
		damaged(file, "A block lies beyond its end");
	bytes = file->bytes + offset;
	count_unpacked(bundle, size);
	if (checksum(bytes, size + 1) != read_uint32(bytes + size + 1))
		damaged(file, "A block's checksum is wrong");
	if (bytes[size] != BLOCK_RAW && bytes[size] != BLOCK_SNAPPY)
		damaged(file, "A block is compressed in an unknown way");
	block = bytes[size] == BLOCK_RAW ? tg_wire_open(bytes, size) : decompress(bundle, bytes, size);
	size = block.end - block.next;
	tail = sizeof(uint32) *
		   (size < sizeof(uint32) ? 1 : (uint64) read_uint32(block.end - sizeof(uint32)) + 1);
	if (tail > size)
		damaged(file, "A block is too short");
	block.end -= tail;
	return block;
}

/* An entry has the length that it shares with the key before, the rest of its key, and a value. */
static void
visit_block(TgTfBundle *bundle, TgWire handle, EntryFn visit)
{
	TgWire block = read_block(bundle, &handle);
	TgString key = tg_string("");

	while (block.next < block.end)
	{
		uint64 shared = tg_wire_varint(&block);
		uint64 fresh = tg_wire_varint(&block);
		uint64 size = tg_wire_varint(&block);
		uint64 left = block.end - block.next;
		char *bytes;

		CHECK_FOR_INTERRUPTS();
		if (shared > (uint64) key.length || fresh > left || size > left - fresh)
			damaged(bundle->index, "An entry is longer than its block");
		count_unpacked(bundle, shared + fresh + sizeof(TgWire));
		bytes = palloc0(shared + fresh + 1);
		memcpy(bytes, key.bytes, shared);
		memcpy(bytes + shared, block.next, fresh);
		key = (TgString){bytes, (int64) (shared + fresh)};
		visit(bundle, key, tg_wire_open(block.next + fresh, size));
		block.next += fresh + size;
	}
}

/* The keys of a partitioned variable's slices are not text. */
static void
keep_entry(TgTfBundle *bundle, TgString key, TgWire value)
{
	if (pg_verify_mbstr(PG_UTF8, key.bytes, (int) key.length, true))
		tg_tf_index_add(&bundle->entries, key.bytes,
						memcpy(palloc(sizeof(TgWire)), &value, sizeof(TgWire)));
}

static void
follow_handle(TgTfBundle *bundle, TgString key, TgWire handle)
{
	visit_block(bundle, handle, keep_entry);
}

static TgWire
header_of(const TgTfBundle *bundle)
{
	const TgWire *header = tg_tf_index_find(&bundle->entries, "");

	if (header == NULL)
		damaged(bundle->index, "It has no header");
	return *header;
}

TgTfBundle *
tg_tf_bundle_open(TgImport *import)
{
	const TgFile *index = tg_import_sibling(import, INDEX_PATH);
	const uint64 magic = MAGIC;
	TgTfBundle *bundle;
	TgWire footer;

	if (index == NULL)
		return NULL;
	if (index->size < FOOTER_BYTES ||
		memcmp(index->bytes + index->size - sizeof(magic), &magic, sizeof(magic)) != 0)
		damaged(index, "It does not end as an index of variables does");
	bundle = palloc(sizeof(TgTfBundle));
	*bundle = (TgTfBundle){import, index};

	/* The first handle is of a block that is always empty. */
	footer = tg_wire_open(index->bytes + index->size - FOOTER_BYTES, FOOTER_BYTES);
	tg_wire_varint(&footer);
	tg_wire_varint(&footer);
	visit_block(bundle, footer, follow_handle);
	if (tg_wire_get_int(header_of(bundle), HEADER_BIG_ENDIAN))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the model's variables are big-endian, which is not supported"));
	return bundle;
}

static const TgFile *
open_shard(TgTfBundle *bundle, int64 shard)
{
	const char *path = psprintf("variables/variables.data-%05lld-of-%05lld", (long long) shard,
								(long long) tg_wire_get_int(header_of(bundle), HEADER_SHARDS));
	const TgFile *file = tg_import_sibling(bundle->import, path);

	if (file == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("the model's weights are in \"%s\", which is missing", path),
				errhint("Import the whole folder of the SavedModel."));
	return file;
}

/*
 * Strings are their lengths as varints, a checksum of those, and their bytes. Checksums take each
 * length as four bytes. Returns that of the whole.
 */
static uint32
read_strings(const TgFile *file, TgWire stored, int64 count, TgString *strings)
{
	const char *next;
	pg_crc32c crc;

	INIT_CRC32C(crc);
	for (int64 i = 0; i < count; i++)
	{
		uint32 length = (uint32) tg_wire_varint(&stored);

		CHECK_FOR_INTERRUPTS();
		COMP_CRC32C(crc, &length, sizeof(length));
		strings[i].length = length;
	}
	if (stored.end - stored.next < (int64) sizeof(uint32))
		damaged(file, "A tensor of strings is too short");
	next = stored.next + sizeof(uint32);
	for (int64 i = 0; i < count; next += strings[i++].length)
	{
		CHECK_FOR_INTERRUPTS();
		strings[i].bytes = next;
		if (strings[i].length > stored.end - next ||
			!pg_verify_mbstr(PG_UTF8, next, (int) strings[i].length, true))
			damaged(file, "A string is not UTF-8 text");
	}
	return finish_checksum(crc, stored.next, stored.end - stored.next);
}

bool
tg_tf_bundle_read(TgTfBundle *bundle, const char *key, TgTensor *tensor, double *total)
{
	const TgWire *entry = tg_tf_index_find(&bundle->entries, key);
	const TgFile *file;
	TgField field;
	uint64 offset;
	uint64 size;
	int64 count;
	uint32 found;
	int code;

	if (entry == NULL)
		return false;
	if (tg_wire_find(*entry, ENTRY_SLICES, &field))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("variable \"%s\" is partitioned, which is not supported", tg_name_text(key)),
				errhint("Freeze the graph, or save it without a partitioner."));
	code = tg_tf_onnx_type(tg_wire_get_int(*entry, ENTRY_TYPE));
	tensor->type = tg_tf_stored_type(key, code, tg_wire_get_message(*entry, ENTRY_SHAPE), total);
	count = tg_type_count(&tensor->type);
	file = open_shard(bundle, tg_wire_get_int(*entry, ENTRY_SHARD));
	offset = tg_wire_get_int(*entry, ENTRY_OFFSET);
	size = tg_wire_get_int(*entry, ENTRY_SIZE);
	if (size > file->size || offset > file->size - size ||
		(code != TG_STRING && size != count * tg_onnx_element_size(code)))
		damaged(file, psprintf("It does not hold all of variable \"%s\"", tg_name_text(key)));
	if (code == TG_STRING)
	{
		tensor->data = tg_memory_allocate(count * sizeof(TgString));
		found = read_strings(file, tg_wire_open(file->bytes + offset, size), count, tensor->data);
	}
	else
	{
		tensor->data = tg_onnx_elements(code, file->bytes + offset, count);
		found = checksum(file->bytes + offset, size);
	}
	if (found != (tg_wire_find(*entry, ENTRY_CHECKSUM, &field) ? field.bits : 0))
		damaged(file, psprintf("The checksum of variable \"%s\" is wrong", tg_name_text(key)));
	return true;
}
