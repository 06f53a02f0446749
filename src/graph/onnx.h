/*
 * onnx.h
 *	  Graphs to and from ONNX's ModelProto.
 */
#ifndef TG_GRAPH_ONNX_H
#define TG_GRAPH_ONNX_H

#include "lib/stringinfo.h"

#include "graph/graph.h"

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

#endif /* TG_GRAPH_ONNX_H */
