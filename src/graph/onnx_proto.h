/*
 * onnx_proto.h
 *	  The field numbers of onnx.proto, and what the files that read and write it share.
 */
#ifndef TG_GRAPH_ONNX_PROTO_H
#define TG_GRAPH_ONNX_PROTO_H

#include "graph/onnx.h"

/* clang-format off */
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_DOC = 6,
	   MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_PROPERTY = 14, MODEL_FUNCTION = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { PAIR_KEY = 1, PAIR_VALUE = 2 };
enum { FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT = 5, FUNCTION_NODE = 7,
	   FUNCTION_OPSET = 9, FUNCTION_DOMAIN = 10, FUNCTION_DEFAULT = 11, FUNCTION_OVERLOAD = 13 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12,
	   GRAPH_SPARSE_INITIALIZER = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5,
	   NODE_DOMAIN = 7, NODE_OVERLOAD = 8, NODE_PROPERTY = 9 };
enum { ATTR_NAME = 1, ATTR_FLOAT = 2, ATTR_INT = 3, ATTR_STRING = 4, ATTR_TENSOR = 5,
	   ATTR_GRAPH = 6, ATTR_FLOATS = 7, ATTR_INTS = 8, ATTR_STRINGS = 9, ATTR_KIND = 20,
	   ATTR_REFERENCE = 21, ATTR_SPARSE_TENSOR = 22 };
enum { INFO_NAME = 1, INFO_TYPE = 2 };
enum { TYPE_TENSOR = 1 };
enum { TENSOR_TYPE_DTYPE = 1, TENSOR_TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1 };
enum { DIM_LENGTH = 1, DIM_NAME = 2 };
enum { TENSOR_DIMS = 1, TENSOR_DTYPE = 2, TENSOR_FLOATS = 4, TENSOR_INT32S = 5, TENSOR_STRINGS = 6,
	   TENSOR_INT64S = 7, TENSOR_NAME = 8, TENSOR_RAW = 9, TENSOR_DOUBLES = 10, TENSOR_UINT64S = 11,
	   TENSOR_EXTERNAL = 13, TENSOR_IS_EXTERNAL = 14, TENSOR_PROPERTY = 16 };
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };
/* clang-format on */

/* Properties of nodes and of tensors. */
#define PROPERTY_DEVICE "tgraph.device"
#define PROPERTY_TRAINABLE "tgraph.trainable"

typedef struct TgOnnxReader
{
	TgOnnxExternalFn external;
	void *argument;

	/* Totals so far. A small file could otherwise ask for any amount of memory. */
	int64 nodes;
	int64 values;
	double tensor_bytes;
} TgOnnxReader;

/* The value under key in a repeated field of StringStringEntryProto, or NULL. */
extern const char *tg_onnx_find_pair(TgWire message, uint32 number, const char *key);

extern TgTensor tg_onnx_read_tensor(TgOnnxReader *reader, TgWire message);
extern TgTensor tg_onnx_read_sparse_tensor(TgOnnxReader *reader, TgWire message);

/*
 * A graph is left for the caller to read. NULL for the kinds that only unsupported ops have, so
 * that those are refused by name.
 */
extern TgAttr *tg_onnx_read_attribute(TgOnnxReader *reader, TgWire message);

#endif /* TG_GRAPH_ONNX_PROTO_H */
