/*
 * value.c
 *	  The bytes of a tgraph.model.
 *
 * A value is a header, an ONNX ModelProto, zeros up to a multiple of TG_ALIGNMENT, and the weights,
 * which the ModelProto refers to as external data. Numbers are little-endian. The hash covers
 * everything after itself. The binary form is the value without its varlena length.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/cryptohash.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "graph/onnx_proto.h"
#include "model/value.h"
#include "tensor/datum.h"

#define MAGIC "TGM"
#define FORMAT 1

/* How much is moved or hashed between checks for interrupts. */
#define STEP (1024 * 1024)

typedef struct Header
{
	int32 vl_len_;
	char magic[3];
	uint8 format;
	TgModelHash hash;
	uint32 graph_size;
	uint32 weights_size;
} Header;

#define HASHED_FROM offsetof(Header, graph_size)

static uint64
weights_offset(uint64 graph_size)
{
	return TYPEALIGN64(TG_ALIGNMENT, sizeof(Header) + graph_size);
}

Oid
tg_model_type_oid(void)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("model"),
						   ObjectIdGetDatum(get_namespace_oid("tgraph", false)));
}

static TgModelHash
compute_hash(const Header *header)
{
	pg_cryptohash_ctx *state = pg_cryptohash_create(PG_SHA256);
	size_t size = VARSIZE(header);
	TgModelHash hash;
	int status = pg_cryptohash_init(state);

	for (size_t done = HASHED_FROM; status == 0 && done < size; done += STEP)
	{
		CHECK_FOR_INTERRUPTS();
		status = pg_cryptohash_update(state, (const uint8 *) header + done, Min(STEP, size - done));
	}
	if (status < 0 || pg_cryptohash_final(state, hash.bytes, sizeof(hash.bytes)) < 0)
		elog(ERROR, "could not hash a model: %s", pg_cryptohash_error(state));
	pg_cryptohash_free(state);
	return hash;
}

char *
tg_model_hash_text(const TgModelHash *hash)
{
	char *text = palloc0(2 * sizeof(hash->bytes) + 1);

	hex_encode((const char *) hash->bytes, sizeof(hash->bytes), text);
	return text;
}

static void
check_size(uint64 size)
{
	if (size > TG_MAX_MODEL_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("model is too large"),
				errdetail("It takes %llu bytes, and the limit is %d.", (unsigned long long) size,
						  TG_MAX_MODEL_BYTES));
}

static uint64
constants_size(const TgGraph *graph)
{
	uint64 size = 0;
	ListCell *cell;

	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);

		if (tg_value_is_constant(value) && value->known.type.dtype != TG_STRING)
			size += tg_type_bytes(&value->known.type);
	}
	return size;
}

Datum
tg_model_pack(const TgGraph *graph)
{
	StringInfoData file;
	StringInfoData weights;
	Header *header;
	uint64 expected = constants_size(graph);
	uint64 offset;

	/* This refuses most graphs that are too large before any weight is copied. */
	check_size(expected);
	initStringInfo(&file);
	initStringInfo(&weights);
	enlargeStringInfo(&weights, (int) expected);
	tg_memory_advise(weights.data, weights.maxlen);
	tg_onnx_write(graph, &file, &weights);
	offset = weights_offset(file.len);
	check_size(offset + weights.len);

	/* The weights move up where they lie, so that there is never a second copy of them. */
	header = repalloc(weights.data, offset + weights.len);
	for (size_t left = weights.len, step; left > 0; left -= step)
	{
		CHECK_FOR_INTERRUPTS();
		step = Min(STEP, left);
		memmove((char *) header + offset + left - step, (char *) header + left - step, step);
	}
	memset(header, 0, offset);
	SET_VARSIZE(header, offset + weights.len);
	memcpy(header->magic, MAGIC, sizeof(header->magic));
	header->format = FORMAT;
	header->graph_size = file.len;
	header->weights_size = weights.len;
	memcpy(header + 1, file.data, file.len);
	pfree(file.data);
	header->hash = compute_hash(header);
	return PointerGetDatum(header);
}

void
tg_model_check_bytes(const struct varlena *bytes)
{
	const Header *header = (const Header *) bytes;
	size_t size = VARSIZE(bytes);
	TgModelHash hash;
	uint64 expected;

	if (size < sizeof(Header) || memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("the bytes are not a value of type tgraph.model"),
				errhint("Use tgraph.import for a model file."));
	if (header->format != FORMAT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("model has format %d, and this release reads format %d", header->format, FORMAT),
			errhint("Install the release of tgraph that made it, or a later one."));
	check_size(size);
	expected = weights_offset(header->graph_size) + header->weights_size;
	if (size != expected)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION), errmsg("model is damaged"),
				errdetail("Expected %llu bytes, found %zu.",
						  (unsigned long long) (expected - VARHDRSZ), size - VARHDRSZ));
	hash = compute_hash(header);
	if (!tg_model_hash_equal(&hash, &header->hash))
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION), errmsg("model is damaged"),
				errdetail("Its hash is not that of its content."));
}

/* size bytes at offset, which counts from the start of a Header. They may be unaligned. */
static const char *
read_part(Datum model, size_t offset, size_t size)
{
	TgString part = tg_varlena_part(model, offset, size);

	if ((size_t) part.length < size)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored model is cut short"));
	return part.bytes;
}

TgModelHash
tg_model_hash(Datum model)
{
	TgModelHash hash;

	memcpy(&hash, read_part(model, offsetof(Header, hash), sizeof(hash)), sizeof(hash));
	return hash;
}

static List *
input_names(TgWire file)
{
	TgWire graph = tg_wire_get_message(file, MODEL_GRAPH);
	List *names = NIL;
	TgField field;

	while (tg_wire_seek(&graph, GRAPH_INPUT, &field))
		names = lappend(names, tg_wire_get_name(tg_field_message(&field), INFO_NAME));
	return names;
}

TgMeta *
tg_model_meta(Datum model, List **inputs)
{
	TgGraph *properties = tg_graph_create();
	uint32 size;
	TgWire file;
	TgField field;

	memcpy(&size, read_part(model, offsetof(Header, graph_size), sizeof(size)), sizeof(size));
	file = tg_wire_open(read_part(model, sizeof(Header), size), size);
	*inputs = input_names(file);
	while (tg_wire_seek(&file, MODEL_PROPERTY, &field))
		tg_graph_set_property(properties, tg_wire_get_name(field.body, PAIR_KEY),
							  tg_wire_get_name(field.body, PAIR_VALUE));
	return tg_meta_read(properties);
}

TgGraph *
tg_model_open(Datum model)
{
	const Header *header = (const Header *) PG_DETOAST_DATUM(model);

	return tg_onnx_read_stored((const char *) (header + 1), header->graph_size,
							   (const char *) header + weights_offset(header->graph_size),
							   header->weights_size);
}
