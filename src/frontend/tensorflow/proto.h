/*
 * proto.h
 *	  TensorFlow's messages: graphs, functions, attributes, tensors and checkpoints.
 *
 * What is read borrows from the files, and is otherwise in the current memory context.
 */
#ifndef TG_FRONTEND_TENSORFLOW_PROTO_H
#define TG_FRONTEND_TENSORFLOW_PROTO_H

#include "frontend/importer.h"
#include "graph/wire.h"

/* Items by name, in the order that they were added. It starts as all zeros. */
typedef struct TgTfIndex
{
	TgGraph *names; /* a value's id is its item's place */
	List *items;
} TgTfIndex;

extern void tg_tf_index_add(TgTfIndex *index, const char *name, void *item);
extern int tg_tf_index_place(const TgTfIndex *index, const char *name);	 /* or -1 */
extern void *tg_tf_index_find(const TgTfIndex *index, const char *name); /* or NULL */

/* A NodeDef. */
typedef struct TgTfDef
{
	const char *name;
	const char *op;
	const char *device; /* may be NULL */
	List *inputs;		/* as the file spells them */
	List *controls;		/* names of the nodes that only have to run first */
	TgWire message;
} TgTfDef;

/* A FunctionDef, or the main graph. */
typedef struct TgTfBody
{
	TgTfIndex defs;
	TgTfIndex arguments;
	List *results; /* spelt as inputs are */
	bool judged;
} TgTfBody;

/* A GraphDef. */
typedef struct TgTfGraph
{
	TgTfBody main;
	TgTfIndex functions;
	int64 producer;
} TgTfGraph;

extern TgTfGraph *tg_tf_read_graph(TgWire message);

/* The value under key in a map of messages; false if there is none. */
extern bool tg_tf_map_find(TgWire message, uint32 number, const char *key, TgWire *value);

/* ONNX's code for one of TensorFlow's element types; 0 if there is none. */
extern int tg_tf_onnx_type(int64 code);

/* A TensorShapeProto, whose lengths and rank may be unknown. */
extern TgType tg_tf_read_shape(TgWire message, TgDtype dtype);

/* The concrete type of a tensor that is called name, or an error. Adds its size to *total. */
extern TgType tg_tf_stored_type(const char *name, int code, TgWire shape, double *total);

/* Attributes. Files leave out those that have their default. */
extern bool tg_tf_has(const TgTfDef *def, const char *name);
extern int64 tg_tf_int(const TgTfDef *def, const char *name, int64 fallback);
extern bool tg_tf_bool(const TgTfDef *def, const char *name, bool fallback);
extern float tg_tf_float(const TgTfDef *def, const char *name, float fallback);
extern const char *tg_tf_string(const TgTfDef *def, const char *name, const char *fallback);
extern const char *tg_tf_function_name(const TgTfDef *def, const char *name);
extern int tg_tf_type(const TgTfDef *def, const char *name, int fallback); /* ONNX's code */
extern TgTensor *tg_tf_list(const TgTfDef *def, const char *name,
							TgDtype dtype); /* int64, float32 */
extern TgTensor tg_tf_tensor(const TgTfDef *def, const char *name, double *total);

/* A placeholder's shape, or what TensorFlow noted of an output. It has no element type. */
extern TgType tg_tf_noted_shape(const TgTfGraph *graph, const TgTfDef *def, int output);

/* A SavedModel's checkpoint; NULL if it has none. */
typedef struct TgTfBundle TgTfBundle;

extern TgTfBundle *tg_tf_bundle_open(TgImport *import);

/* False if there is no such key. */
extern bool tg_tf_bundle_read(TgTfBundle *bundle, const char *key, TgTensor *tensor, double *total);

#endif /* TG_FRONTEND_TENSORFLOW_PROTO_H */
