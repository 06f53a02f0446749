/*
 * onnx_tensor.c
 *	  Reading ONNX's tensors (raw, typed, external and sparse), and attributes, which are held as
 *	  tensors.
 *
 * Elements are borrowed from the file where they can be, and otherwise allocated in the current
 * memory context.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "graph/onnx_proto.h"
#include "tensor/bulk.h"

/* ONNX's number for an attribute that is a sparse tensor. */
#define KIND_SPARSE_TENSOR 11

static bool
is_half(int64 code)
{
	return code == TG_ONNX_FLOAT16 || code == TG_ONNX_BFLOAT16;
}

TgDtype
tg_onnx_dtype(int64 code)
{
	if (is_half(code))
		return TG_FLOAT32;
	return tg_dtype_is_valid(code) ? (TgDtype) code : TG_UNTYPED;
}

size_t
tg_onnx_element_size(int64 code)
{
	return is_half(code) ? sizeof(uint16) : tg_dtype_size((TgDtype) code);
}

/* The bits of the float32 that equals a float16. */
static uint32
widen_float16(uint16 half)
{
	uint32 sign = (uint32) (half & 0x8000) << 16;
	uint32 bits = (uint32) (half & 0x7FFF) << 13;
	float value;

	if ((half & 0x7C00) == 0x7C00)
		return sign | 0x7F800000 | bits;

	/* Scaling by the difference of the exponents' biases is right for subnormals too. */
	memcpy(&value, &bits, sizeof(value));
	value *= 0x1p112f;
	memcpy(&bits, &value, sizeof(bits));
	return sign | bits;
}

static void *
widen(int64 code, const char *bytes, int64 count)
{
	uint32 *wide = tg_memory_allocate(count * sizeof(uint32));

	for (int64 i = 0; i < count; i++)
	{
		uint16 half;

		CHECK_FOR_INTERRUPTS();
		memcpy(&half, bytes + i * sizeof(half), sizeof(half));
		wide[i] = code == TG_ONNX_FLOAT16 ? widen_float16(half) : (uint32) half << 16;
	}
	return wide;
}

static bool
are_bools(const char *bytes, int64 count)
{
	uint8 seen = 0;

	for (int64 i = 0; i < count; i++)
		seen |= (uint8) bytes[i];
	return seen <= 1;
}

void *
tg_onnx_elements(int64 code, const char *bytes, int64 count)
{
	size_t size = tg_onnx_element_size(code);
	char *copy;

	if (count == 0)
		return palloc(0);
	if (is_half(code))
		return widen(code, bytes, count);
	if (code == TG_BOOL ? are_bools(bytes, count) : (uintptr_t) bytes % size == 0)
		return unconstify(char *, bytes);
	copy = tg_bulk_copy(tg_memory_allocate(count * size), bytes, count * size);
	if (code == TG_BOOL)
		for (int64 i = 0; i < count; i++)
			copy[i] = copy[i] != 0;
	return copy;
}

const char *
tg_onnx_find_pair(TgWire message, uint32 number, const char *key)
{
	TgField field;

	while (tg_wire_seek(&message, number, &field))
	{
		TgField found;

		if (tg_wire_find(tg_field_message(&field), PAIR_KEY, &found) &&
			tg_string_equal(tg_field_bytes(&found), tg_string(key)))
			return tg_wire_get_name(field.body, PAIR_VALUE);
	}
	return NULL;
}

static void
count_tensor(TgOnnxReader *reader, const TgType *type)
{
	tg_type_check(type);
	reader->tensor_bytes += tg_type_bytes(type);
	if (reader->tensor_bytes > MaxAllocSize)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("model is too large"),
				errdetail("Its tensors take more than 1 GB."));
}

static TgType
read_type(TgOnnxReader *reader, TgWire message, uint32 dims, TgDtype dtype)
{
	int64 rank = tg_wire_count(message, dims, TG_WIRE_VARINT);
	TgType type = {.dtype = dtype};

	tg_rank_check(rank);
	type.rank = (int) rank;
	tg_wire_fill(message, dims, TG_WIRE_VARINT, sizeof(int64), type.dims);
	count_tensor(reader, &type);
	return type;
}

static const char *
tensor_name(TgWire message)
{
	return tg_name_text(tg_wire_get_name(message, TENSOR_NAME));
}

static TgString
read_external(TgOnnxReader *reader, TgWire message, int64 size)
{
	const char *location = tg_onnx_find_pair(message, TENSOR_EXTERNAL, "location");
	const char *offset_text = tg_onnx_find_pair(message, TENSOR_EXTERNAL, "offset");
	const char *length_text = tg_onnx_find_pair(message, TENSOR_EXTERNAL, "length");
	int64 offset = offset_text ? pg_strtoint64(offset_text) : 0;
	int64 length = length_text ? pg_strtoint64(length_text) : 0;
	TgString file;

	if (location == NULL)
		tg_wire_damaged(&message, "external tensor \"%s\" names no file", tensor_name(message));
	file = reader->external(reader->argument, location);
	if (offset < 0 || offset > file.length || size > file.length - offset)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("external data file \"%s\" is too short", tg_name_text(location)),
				errdetail("Tensor \"%s\" needs %lld bytes at offset %lld, and the file has %lld.",
						  tensor_name(message), (long long) size, (long long) offset,
						  (long long) file.length));
	return (TgString){file.bytes + offset, length != 0 ? length : size};
}

static uint32
typed_field(int64 code)
{
	switch (code)
	{
		case TG_FLOAT32:
			return TENSOR_FLOATS;
		case TG_FLOAT64:
			return TENSOR_DOUBLES;
		case TG_STRING:
			return TENSOR_STRINGS;
		case TG_INT64:
			return TENSOR_INT64S;
		case TG_UINT32:
		case TG_UINT64:
			return TENSOR_UINT64S;
		default:
			return TENSOR_INT32S;
	}
}

static void *
read_typed(TgWire message, int64 code, int64 count)
{
	TgWireType type = is_half(code) ? TG_WIRE_VARINT : tg_wire_type_of((TgDtype) code);
	int64 found = tg_wire_count(message, typed_field(code), type);
	char *elements;

	if (found != count)
		tg_wire_damaged(&message, "expected %lld elements in tensor \"%s\", found %lld",
						(long long) count, tensor_name(message), (long long) found);
	elements = tg_memory_allocate(count * tg_onnx_element_size(code));
	tg_wire_fill(message, typed_field(code), type, tg_onnx_element_size(code), elements);
	return code == TG_STRING ? elements : tg_onnx_elements(code, elements, count);
}

TgTensor
tg_onnx_read_tensor(TgOnnxReader *reader, TgWire message)
{
	int64 code = tg_wire_get_int(message, TENSOR_DTYPE);
	TgType type;
	TgField field;
	TgString raw;
	int64 count;
	int64 size;

	if (tg_onnx_dtype(code) == TG_UNTYPED)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("tensor \"%s\" has ONNX element type %lld, which is not supported",
				   tensor_name(message), (long long) code),
			errhint(
				"Export the model with floats of at least 16 bits and integers of at least 8."));
	type = read_type(reader, message, TENSOR_DIMS, tg_onnx_dtype(code));
	count = tg_type_count(&type);
	size = count * tg_onnx_element_size(code);
	if (code != TG_STRING && tg_wire_get_int(message, TENSOR_IS_EXTERNAL))
		raw = read_external(reader, message, size);
	else if (code != TG_STRING && tg_wire_find(message, TENSOR_RAW, &field))
		raw = tg_field_bytes(&field);
	else
		return (TgTensor){type, read_typed(message, code, count)};
	if (raw.length != size)
		tg_wire_damaged(&message, "expected %lld bytes in tensor \"%s\", found %lld",
						(long long) size, tensor_name(message), (long long) raw.length);
	return (TgTensor){type, tg_onnx_elements(code, raw.bytes, count)};
}

/* The indices are either flat or one for each axis. Returns -1 for one outside the tensor. */
static int64
sparse_position(const TgType *type, const TgTensor *indices, int64 entry)
{
	const int64 *index = indices->data;
	int64 position = 0;

	if (indices->type.rank == 1)
		return index[entry] < tg_type_count(type) ? index[entry] : -1;
	index += entry * type->rank;
	for (int axis = 0; axis < type->rank; axis++)
	{
		if (index[axis] < 0 || index[axis] >= type->dims[axis])
			return -1;
		position = position * type->dims[axis] + index[axis];
	}
	return position;
}

TgTensor
tg_onnx_read_sparse_tensor(TgOnnxReader *reader, TgWire message)
{
	TgTensor values = tg_onnx_read_tensor(reader, tg_wire_get_message(message, SPARSE_VALUES));
	TgTensor indices = tg_onnx_read_tensor(reader, tg_wire_get_message(message, SPARSE_INDICES));
	TgType type = read_type(reader, message, SPARSE_DIMS, values.type.dtype);
	int64 count = tg_type_count(&values.type);
	size_t size = tg_dtype_size(type.dtype);
	TgTensor *dense;

	if (!tg_type_equal(&indices.type, &TG_TYPE(TG_INT64, count)) &&
		!tg_type_equal(&indices.type, &TG_TYPE(TG_INT64, count, type.rank)))
		tg_wire_damaged(&message, "a sparse tensor has %lld values and indices of type %s",
						(long long) count, tg_type_text(&indices.type));
	dense = tg_tensor_create(type);
	for (int64 i = 0; i < count; i++)
	{
		int64 position = sparse_position(&type, &indices, i);

		CHECK_FOR_INTERRUPTS();
		if (position < 0)
			tg_wire_damaged(&message, "a sparse tensor has an index outside its shape");
		memcpy((char *) dense->data + position * size, (char *) values.data + i * size, size);
	}
	return *dense;
}

/* A repeated field as a tensor of rank 1. */
static TgTensor
read_repeated(TgOnnxReader *reader, TgWire message, uint32 number, TgDtype dtype)
{
	TgWireType wire_type = tg_wire_type_of(dtype);
	TgTensor list = {.type = TG_TYPE(dtype, tg_wire_count(message, number, wire_type))};

	count_tensor(reader, &list.type);
	list.data = tg_memory_allocate(tg_type_bytes(&list.type));
	tg_wire_fill(message, number, wire_type, tg_dtype_size(dtype), list.data);
	return list;
}

/* A stored model keeps a long list as a tensor, which can be used where it lies. */
static TgTensor
read_list(TgOnnxReader *reader, TgWire attr, const TgField *tensor, uint32 number, TgDtype dtype)
{
	TgTensor list;

	if (tensor->number == 0)
		return read_repeated(reader, attr, number, dtype);
	list = tg_onnx_read_tensor(reader, tg_field_message(tensor));
	if (list.type.dtype != dtype || list.type.rank != 1)
		tg_wire_damaged(&attr, "expected a list, found %s", tg_type_text(&list.type));
	return list;
}

/* Writers may leave out a value that is 0 or empty. */
static TgTensor
read_single(TgOnnxReader *reader, TgWire attr, uint32 number, TgDtype dtype)
{
	TgTensor list = read_repeated(reader, attr, number, dtype);

	if (list.type.dims[0] > 1)
		tg_wire_damaged(&attr, "an attribute has several values");
	if (list.type.dims[0] == 0)
		return *tg_tensor_create(TG_SCALAR_TYPE(dtype));
	return (TgTensor){TG_SCALAR_TYPE(dtype), list.data};
}

TgAttr *
tg_onnx_read_attribute(TgOnnxReader *reader, TgWire message)
{
	TgAttr *attr = palloc0(sizeof(TgAttr));
	TgField fields[ATTR_REFERENCE + 1];
	const TgField *tensor = &fields[ATTR_TENSOR];
	int64 kind;

	/* A search for each would pass over all of a long list again. */
	tg_wire_find_each(message, lengthof(fields), fields);
	kind = fields[ATTR_KIND].number ? tg_field_int(&fields[ATTR_KIND]) : 0;
	attr->name = fields[ATTR_NAME].number ? tg_field_name(&fields[ATTR_NAME]) : "";
	if (fields[ATTR_REFERENCE].number && tg_field_bytes(&fields[ATTR_REFERENCE]).length > 0)
	{
		attr->kind = TG_ATTR_REFERENCE;
		attr->value = read_single(reader, message, ATTR_REFERENCE, TG_STRING);
		return attr;
	}
	attr->kind = (TgAttrKind) kind;
	switch (kind)
	{
		case TG_ATTR_FLOAT:
			attr->value = read_single(reader, message, ATTR_FLOAT, TG_FLOAT32);
			break;
		case TG_ATTR_INT:
			attr->value = read_single(reader, message, ATTR_INT, TG_INT64);
			break;
		case TG_ATTR_STRING:
			attr->value = read_single(reader, message, ATTR_STRING, TG_STRING);
			break;
		case TG_ATTR_FLOATS:
			attr->value = read_list(reader, message, tensor, ATTR_FLOATS, TG_FLOAT32);
			break;
		case TG_ATTR_INTS:
			attr->value = read_list(reader, message, tensor, ATTR_INTS, TG_INT64);
			break;
		case TG_ATTR_STRINGS:
			attr->value = read_list(reader, message, tensor, ATTR_STRINGS, TG_STRING);
			break;
		case TG_ATTR_TENSOR:
			attr->value = tg_onnx_read_tensor(reader, tg_wire_get_message(message, ATTR_TENSOR));
			break;
		case KIND_SPARSE_TENSOR:
			attr->kind = TG_ATTR_TENSOR;
			attr->value = tg_onnx_read_sparse_tensor(
				reader, tg_wire_get_message(message, ATTR_SPARSE_TENSOR));
			break;
		case TG_ATTR_GRAPH:
			break;
		case 0:
			tg_wire_damaged(&message, "attribute \"%s\" has no type", tg_name_text(attr->name));
		default:
			return NULL;
	}
	return attr;
}
