/*
 * onnx.h
 *	  Graphs to and from ONNX's ModelProto.
 */
#ifndef TG_GRAPH_ONNX_H
#define TG_GRAPH_ONNX_H

#include "graph/graph.h"
#include "graph/wire.h"

/* The newest version of each domain that is understood. */
#define TG_ONNX_OPSET 27
#define TG_ONNX_ML_OPSET 5

#define TG_DOMAIN_MICROSOFT "com.microsoft"

/* ONNX's codes for the element types that are widened to float32. */
#define TG_ONNX_FLOAT16 10
#define TG_ONNX_BFLOAT16 16

/*
 * Writes a graph whose values are named, in the one opset that graphs are held in. With weights,
 * the elements of large tensors, those in attributes too, are appended there at aligned offsets and
 * referred to as external data. Without, the file is self-contained.
 */
extern void tg_onnx_write(const TgGraph *graph, StringInfo file, StringInfo weights);

/*
 * Reads what tg_onnx_write wrote, trusting none of it. Elements are borrowed from weights, and not
 * touched unless they need checking. No op is looked up, and only constants are typed.
 */
extern TgGraph *tg_onnx_read_stored(const char *file, size_t file_size, const char *weights,
									size_t weights_size);

/* The rest is for importers. */

/* In a function, an attribute that takes the value of the caller's; its string names that one. */
#define TG_ATTR_REFERENCE ((TgAttrKind) 0)

typedef struct TgOpsets
{
	int64 onnx; /* 0 if the domain is not imported */
	int64 ml;
} TgOpsets;

/* An overload's name, in a function and in the nodes that call it, is "name:overload". */
typedef struct TgOnnxFunction
{
	const char *domain;
	const char *name;
	TgOpsets opsets;
	List *defaults; /* attributes */
	TgGraph *body;
} TgOnnxFunction;

typedef struct TgOnnxModel
{
	const char *producer;
	TgOpsets opsets;
	List *functions;
	TgGraph *graph;
} TgOnnxModel;

/* The whole file of external data at location, or an error. */
typedef TgString (*TgOnnxExternalFn)(void *argument, const char *location);

/*
 * Reads any ModelProto, leaving its nodes in their own opsets but sorted. A declared type that is
 * not a tensor of our element types is TG_UNTYPED.
 */
extern TgOnnxModel *tg_onnx_read(const char *file, size_t size, TgOnnxExternalFn external,
								 void *argument);

/* What elements of one of ONNX's types are held as; TG_UNTYPED if they cannot be. */
extern TgDtype tg_onnx_dtype(int64 code);

/*
 * Makes elements of one of ONNX's numeric types, as they lie in a file, fit for use. They are
 * borrowed unless they need aligning or widening, or are bools other than 0 and 1.
 */
extern void *tg_onnx_elements(int64 code, const char *bytes, int64 count);

/* The size of one such element in a file. */
extern size_t tg_onnx_element_size(int64 code);

#endif /* TG_GRAPH_ONNX_H */
