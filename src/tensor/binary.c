/*
 * binary.c
 *	  The binary form of a tensor.
 *
 * It is one byte for the element type, by ONNX's number, one for the rank, an int32 for each axis,
 * and the elements, all in network byte order. A string is an int32 length and that much UTF-8.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "tensor/binary.h"
#include "tensor/bulk.h"

void
tg_copy_elements(void *to, const void *from, int64 count, size_t size, bool swap)
{
#define SWAP(bits)                                                                                 \
	for (int64 i = 0; i < count; i++)                                                              \
	{                                                                                              \
		uint##bits element;                                                                        \
                                                                                                   \
		if (i % 65536 == 0)                                                                        \
			CHECK_FOR_INTERRUPTS();                                                                \
		memcpy(&element, (const char *) from + i * sizeof(element), sizeof(element));              \
		element = pg_bswap##bits(element);                                                         \
		memcpy((char *) to + i * sizeof(element), &element, sizeof(element));                      \
	}

	if (swap && size == 2)
		SWAP(16)
	else if (swap && size == 4)
		SWAP(32)
	else if (swap && size == 8)
		SWAP(64)
	else
		tg_bulk_copy(to, from, count * size);
#undef SWAP
}

void
tg_tensor_write(StringInfo out, const TgTensor *tensor)
{
	const TgType *type = &tensor->type;
	int64 count = tg_type_count(type);

	pq_sendbyte(out, type->dtype);
	pq_sendbyte(out, type->rank);
	for (int axis = 0; axis < type->rank; axis++)
		pq_sendint32(out, (uint32) type->dims[axis]);
	if (type->dtype == TG_STRING)
	{
		const TgString *strings = tensor->data;

		for (int64 i = 0; i < count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			pq_sendint32(out, (uint32) strings[i].length);
			pq_sendbytes(out, strings[i].bytes, (int) strings[i].length);
		}
		return;
	}
	enlargeStringInfo(out, (int) Min(tg_type_bytes(type), PG_INT32_MAX));
	tg_copy_elements(out->data + out->len, tensor->data, count, tg_dtype_size(type->dtype),
					 !TG_BIG_ENDIAN);
	out->len += (int) tg_type_bytes(type);
}

TgTensor
tg_tensor_read(StringInfo in)
{
	TgTensor tensor = {0};
	TgType *type = &tensor.type;
	int64 count;
	int64 least_bytes;

	type->dtype = pq_getmsgbyte(in);
	type->rank = pq_getmsgbyte(in);
	tg_rank_check(type->rank);
	for (int axis = 0; axis < type->rank; axis++)
		type->dims[axis] = (int32) pq_getmsgint(in, sizeof(int32));
	tg_type_check(type);

	count = tg_type_count(type);
	least_bytes = type->dtype == TG_STRING ? count * sizeof(int32) : tg_type_bytes(type);
	if (least_bytes > in->len - in->cursor)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a binary tensor of type %s is cut short", tg_type_text(type)),
				errdetail("Expected at least %lld bytes of elements, found %d.",
						  (long long) least_bytes, in->len - in->cursor));
	tensor.data = MemoryContextAllocHuge(CurrentMemoryContext, tg_type_bytes(type));

	if (type->dtype == TG_STRING)
	{
		for (int64 i = 0; i < count; i++)
		{
			int length = (int) pq_getmsgint(in, sizeof(int32));

			CHECK_FOR_INTERRUPTS();
			((TgString *) tensor.data)[i] = (TgString){pq_getmsgbytes(in, length), length};
		}
		return tensor;
	}
	tg_copy_elements(tensor.data, pq_getmsgbytes(in, (int) least_bytes), count,
					 tg_dtype_size(type->dtype), !TG_BIG_ENDIAN);
	if (type->dtype == TG_BOOL)
		for (int64 i = 0; i < count; i++)
			((uint8 *) tensor.data)[i] = ((uint8 *) tensor.data)[i] != 0;
	return tensor;
}
