/*
 * attr.h
 *	  The attributes of a node, as in ONNX.
 *
 * An attribute is immutable, so graphs share them. It borrows what it is made from.
 */
#ifndef TG_GRAPH_ATTR_H
#define TG_GRAPH_ATTR_H

#include "nodes/pg_list.h"

#include "tensor/tensor.h"

/* These numbers are ONNX's. */
typedef enum TgAttrKind
{
	TG_ATTR_FLOAT = 1,
	TG_ATTR_INT = 2,
	TG_ATTR_STRING = 3,
	TG_ATTR_TENSOR = 4,
	TG_ATTR_GRAPH = 5,
	TG_ATTR_FLOATS = 6,
	TG_ATTR_INTS = 7,
	TG_ATTR_STRINGS = 8
} TgAttrKind;

typedef struct TgAttr
{
	const char *name;
	TgAttrKind kind;

	/* All but a graph: a single value has rank 0 and a list rank 1, of float32, int64 or string. */
	TgTensor value;
	struct TgGraph *graph;
} TgAttr;

extern TgAttr *tg_attr_int(const char *name, int64 value);
extern TgAttr *tg_attr_float(const char *name, float value);
extern TgAttr *tg_attr_string(const char *name, const char *value);
extern TgAttr *tg_attr_tensor(const char *name, const TgTensor *value);
extern TgAttr *tg_attr_graph(const char *name, struct TgGraph *graph);

/* These three copy the array. */
extern TgAttr *tg_attr_ints(const char *name, int64 count, const int64 *values);
extern TgAttr *tg_attr_floats(const char *name, int64 count, const float *values);
extern TgAttr *tg_attr_strings(const char *name, int64 count, const TgString *values);

/* TG_ATTR_INTS_OF("perm", 1, 0) */
#define TG_ATTR_INTS_OF(name, ...)                                                                 \
	tg_attr_ints(name, lengthof(((int64[]){__VA_ARGS__})), (int64[]){__VA_ARGS__})

/* NULL if absent. */
extern TgAttr *tg_attr_find(const List *attrs, const char *name);

#endif /* TG_GRAPH_ATTR_H */
