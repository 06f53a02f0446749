/*
 * forms.c
 *	  Handing bytes to the types' receive functions, which SQL cannot call, and making the hashes
 *	  and checksums in them fit, so that a changed byte gets past those.
 */
#include "postgres.h"

#include "common/cryptohash.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "port/pg_bitutils.h"
#include "port/pg_crc32c.h"
#include "utils/lsyscache.h"

#include "fuzz.h"
#include "graph/wire.h"
#include "model/model.h"
#include "tensor/datum.h"

/* Where the parts of a model's binary form start. Its value has a length in front. */
#define HASH_AT 4
#define SIZES_AT 36
#define GRAPH_AT 44

static Datum
receive(Oid type, char *bytes, int size)
{
	StringInfoData message = {bytes, size, size, 0};
	Oid function;
	Oid parameter;

	getTypeBinaryInputInfo(type, &function, &parameter);
	return OidReceiveFunctionCall(function, &message, parameter, -1);
}

PG_FUNCTION_INFO_V1(fuzz_receive_tensor);
Datum
fuzz_receive_tensor(PG_FUNCTION_ARGS)
{
	bytea *input = PG_GETARG_BYTEA_P(0);

	return receive(tg_tensor_type_oid(), VARDATA(input), VARSIZE(input) - VARHDRSZ);
}

/* Makes the size of the weights and the hash fit first, as a forger would. */
PG_FUNCTION_INFO_V1(fuzz_receive_model);
Datum
fuzz_receive_model(PG_FUNCTION_ARGS)
{
	bytea *input = PG_GETARG_BYTEA_P_COPY(0);
	uint8 *bytes = (uint8 *) VARDATA(input);
	int size = VARSIZE(input) - VARHDRSZ;

	if (size >= GRAPH_AT)
	{
		uint32 *sizes = (uint32 *) (bytes + SIZES_AT);
		pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);

		sizes[1] = VARSIZE(input) - TYPEALIGN(TG_ALIGNMENT, VARHDRSZ + GRAPH_AT + sizes[0]);
		pg_cryptohash_init(hash);
		pg_cryptohash_update(hash, bytes + SIZES_AT, size - SIZES_AT);
		pg_cryptohash_final(hash, bytes + HASH_AT, SIZES_AT - HASH_AT);
		pg_cryptohash_free(hash);
	}
	return receive(tg_model_type_oid(), (char *) bytes, size);
}

/* A table's block is followed by a byte for its compression, and by the masked CRC of both. */
#define TRAILER_SIZE 5
#define FOOTER_SIZE 48

static void
sign_block(bytea *table, uint64 offset, uint64 size)
{
	uint64 room = VARSIZE(table) - VARHDRSZ - TRAILER_SIZE;
	pg_crc32c crc;

	if (offset > room || size > room - offset)
		return;
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, VARDATA(table) + offset, size + 1);
	FIN_CRC32C(crc);
	crc = pg_rotate_right32(crc, 15) + 0xa282ead8;
	memcpy(VARDATA(table) + offset + size + 1, &crc, sizeof(crc));
}

/* For the index of TensorFlow's variables, taken to have one block of entries. */
PG_FUNCTION_INFO_V1(fuzz_sign_index);
Datum
fuzz_sign_index(PG_FUNCTION_ARGS)
{
	bytea *table = PG_GETARG_BYTEA_P_COPY(0);

	if (VARSIZE(table) >= VARHDRSZ + FOOTER_SIZE)
	{
		TgWire footer = tg_wire_open((char *) table + VARSIZE(table) - FOOTER_SIZE, FOOTER_SIZE);
		uint64 handles[4]; /* offset and size of the block after the entries, and of the last */

		for (int i = 0; i < lengthof(handles); i++)
			handles[i] = tg_wire_varint(&footer);
		sign_block(table, 0, handles[0] - TRAILER_SIZE);
		sign_block(table, handles[2], handles[3]);
	}
	PG_RETURN_BYTEA_P(table);
}
