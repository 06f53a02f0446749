/*
 * builder.h
 *	  The one way that nodes enter a graph. Importers, define, gradients, trainers and the compiler
 *	  all use it.
 *
 * Each node is checked against its op's description. Where its inputs are typed its outputs are
 * inferred, and where they are known its outputs are computed, so shape arithmetic resolves as the
 * graph is built. A node with an untyped input has untyped outputs, and is judged when compiled.
 *
 * Everything is allocated in the current memory context, which must be the graph's.
 */
#ifndef TG_OPS_BUILDER_H
#define TG_OPS_BUILDER_H

#include "ops/op.h"

typedef struct TgBuilder
{
	TgGraph *graph;

	/* Stands in for unknown lengths of inputs; 1 at first. With 0, such inputs stay untyped. */
	int64 stand_in;

	/* Given to the nodes that are emitted from now on. Both may be NULL. */
	const char *node_name;
	const char *node_device;

	/*
	 * The compiler's mode. Composite ops are replaced by their expansions, and nodes with known
	 * inputs by constants. Otherwise every node is kept as it is given.
	 */
	bool lowering;
	struct TgStore *store;

	/*
	 * The graph is only to be compiled, for the lengths that it has, so it may have internal ops.
	 */
	bool transient;

	/* The builder's own. */
	bool probing; /* expanding an op only to learn its outputs' types */
	double folded_bytes;
} TgBuilder;

/* A builder on a new, empty graph. */
extern TgBuilder *tg_builder_create(void);

/* A builder on a copy of a graph, with types worked out for stand_in. */
extern TgBuilder *tg_builder_from(const TgGraph *graph, int64 stand_in);

extern TgValue *tg_builder_input(TgBuilder *builder, const char *name, const TgDeclared *declared);

/* Makes a value an output under this name, through an Identity if it has another. */
extern TgValue *tg_builder_output(TgBuilder *builder, TgValue *value, const char *name);

/* An unnamed constant that borrows the tensor's elements. */
extern TgValue *tg_builder_constant(TgBuilder *builder, const TgTensor *tensor);
extern TgValue *tg_builder_scalar(TgBuilder *builder, TgDtype dtype, double value);
extern TgValue *tg_builder_ints(TgBuilder *builder, int64 count, const int64 *values);

/* TG_INTS(builder, -1, 4) is the constant int64:[-1,4]. */
#define TG_INTS(builder, ...)                                                                      \
	tg_builder_ints(builder, lengthof(((int64[]){__VA_ARGS__})), (int64[]){__VA_ARGS__})

/* Adds a node and returns its outputs, which are unnamed. */
extern TgValue **tg_builder_node(TgBuilder *builder, const char *op_type, List *attrs, int ninputs,
								 TgValue *const *inputs, int noutputs);

/* The same for a node like one of another graph, with its name, captures and outputs' names. */
extern TgValue **tg_builder_copy_node(TgBuilder *builder, const TgNode *node,
									  TgValue *const *inputs);

/*
 * Adds the nodes of another graph that wanted needs; all of them if it is NIL. map is indexed by
 * that graph's value ids: the caller fills in the values that are given, inputs at least, and this
 * fills in the rest. Names are kept if keep_names.
 */
extern void tg_builder_replay(TgBuilder *builder, const TgGraph *graph, const List *wanted,
							  TgValue **map, bool keep_names);

/* The same for a whole graph, with its outputs and properties. Inputs that map lacks are added. */
extern void tg_builder_copy_graph(TgBuilder *builder, const TgGraph *graph, TgValue **map);

/* The same, given all of a graph's inputs in order. Returns its outputs, and keeps no names. */
extern TgValue **tg_builder_inline(TgBuilder *builder, const TgGraph *graph,
								   TgValue *const *inputs);

/*
 * Nodes with one output:
 *
 *		sum = tg_emit(builder, "Add", x, y);
 *		p = tg_emit_with(builder, "Softmax", list_make1(tg_attr_int("axis", 1)), sum);
 */
#define tg_emit_with(builder, op_type, attrs, ...)                                                 \
	(tg_builder_node(builder, op_type, attrs, lengthof(((TgValue *[]){__VA_ARGS__})),              \
					 (TgValue *[]){__VA_ARGS__}, 1)[0])
#define tg_emit(builder, op_type, ...) tg_emit_with(builder, op_type, NIL, __VA_ARGS__)

/* Computes a node of any graph, a composite one too, from these inputs; NULL where left out. */
extern void tg_builder_evaluate(const TgNode *node, const TgTensor *const *inputs,
								TgTensor *outputs);

/* Reshapes to a concrete shape, lengths of 0 included. */
extern TgValue *tg_emit_reshape(TgBuilder *builder, TgValue *value, TgType shape);

/* Emits nothing if the value is known to have this element type. */
extern TgValue *tg_emit_cast(TgBuilder *builder, TgValue *value, TgDtype dtype);

#endif /* TG_OPS_BUILDER_H */
