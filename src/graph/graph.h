/*
 * graph.h
 *	  A compute graph as data: values, and the nodes that make them.
 *
 * A graph lives in the memory context that it was created in and is freed with it. Names are
 * UTF-8. Names and elements are borrowed, and must outlive the graph.
 */
#ifndef TG_GRAPH_GRAPH_H
#define TG_GRAPH_GRAPH_H

#include "compat.h"
#include "graph/attr.h"

#define TG_MAX_NODES 1000000
#define TG_MAX_NESTING 32

#define TG_DOMAIN_ONNX ""
#define TG_DOMAIN_ML "ai.onnx.ml"
#define TG_DOMAIN_OWN "tgraph"

/* What a graph says of an input or output. */
typedef struct TgDeclared
{
	TgType type;						/* rank and lengths may be unknown */
	const char *dim_names[TG_MAX_RANK]; /* of unknown lengths; may be NULL */
} TgDeclared;

typedef struct TgValue
{
	const char *name; /* NULL until named */
	int id;			  /* its place in the graph's values */

	/*
	 * What has been worked out: a concrete type, or TG_UNTYPED, and the elements, or NULL. A value
	 * with elements and no producer is a constant. With a producer they hold only for the lengths
	 * that stood in for the inputs' unknown ones.
	 */
	TgTensor known;
	struct TgNode *producer;
	TgDeclared *declared; /* inputs have one; outputs may */
	bool trainable;		  /* a constant that training may change */

	/* Set by the compiler, in its own copy of a graph. */
	bool stable; /* a constant that this name stands for in every plan of the session */
	int uses;	 /* by nodes and as an output */
} TgValue;

typedef struct TgNode
{
	const char *name;	/* may be NULL */
	const char *device; /* where TensorFlow placed it; may be NULL */
	const char *domain;
	const char *op_type;
	const struct TgOp *op; /* set by the builder */
	List *attrs;
	int ninputs;
	int noutputs;
	TgValue **inputs;  /* NULL where an optional one is left out */
	TgValue **outputs; /* never NULL; one that is left out has no name and no uses */

	/*
	 * Subgraphs are closed. The outer values that they use are the node's last ncaptures inputs,
	 * and each subgraph receives all of these as its own last inputs.
	 */
	int ncaptures;
	bool stable; /* set by the compiler: the same attributes in every plan of the session */
} TgNode;

typedef struct TgProperty
{
	const char *key;
	const char *value;
} TgProperty;

typedef struct TgGraph
{
	MemoryContext context;
	const char *description; /* may be NULL */
	List *values;
	List *nodes; /* each after those that it reads from */
	List *inputs;
	List *outputs;
	List *properties;		   /* ONNX's metadata_props */
	struct TgNameIndex *index; /* of values; made on first use */
	bool lowered;			   /* the compiler made it, so its stable flags hold */
} TgGraph;

extern TgGraph *tg_graph_create(void);

/* Adds an untyped value. Names are not checked here: see tg_graph_find. */
extern TgValue *tg_graph_add_value(TgGraph *graph, const char *name);

/* Appends a node with a copy of inputs, and noutputs new unnamed values. Nothing is checked. */
extern TgNode *tg_graph_add_node(TgGraph *graph, const char *domain, const char *op_type,
								 List *attrs, int ninputs, TgValue *const *inputs, int noutputs);

/* NULL if no value has this name. */
extern TgValue *tg_graph_find(TgGraph *graph, const char *name);

/* Names or renames a value. Raises an error if another has the name. */
extern void tg_graph_set_name(TgGraph *graph, TgValue *value, const char *name);

/* Gives every unnamed value a name of its own. */
extern void tg_graph_name_values(TgGraph *graph);

/*
 * Which values, by id, the given ones depend on, themselves included. The search does not go
 * behind the values in given, which may be NIL.
 */
extern bool *tg_graph_needed(const TgGraph *graph, const List *wanted, const List *given);

/* Drops the nodes and values that no output needs, renumbers the rest and counts their uses. */
extern void tg_graph_prune(TgGraph *graph);

/* NULL if absent. Setting NULL removes it. */
extern const char *tg_graph_property(const TgGraph *graph, const char *key);
extern void tg_graph_set_property(TgGraph *graph, const char *key, const char *value);

static inline bool
tg_value_is_typed(const TgValue *value)
{
	return value->known.type.dtype != TG_UNTYPED;
}

static inline bool
tg_value_is_constant(const TgValue *value)
{
	return value->producer == NULL && value->known.data != NULL;
}

extern bool tg_node_inputs_are_typed(const TgNode *node);

/* A UTF-8 name in the database's encoding, for a message or a result. */
extern const char *tg_name_text(const char *name);

/* Raises an error whose message starts with the node, as in: MatMul node "h": ... */
extern TG_NORETURN void tg_node_error(const TgNode *node, int sqlstate, const char *format, ...)
	pg_attribute_printf(3, 4);

/*
 * A node's attributes. One of the wrong kind is an error; but an integer serves as a float, and a
 * single value as a list. An absent list is NULL with a count of 0.
 */
extern bool tg_node_has(const TgNode *node, const char *name);
extern int64 tg_node_int(const TgNode *node, const char *name, int64 fallback);
extern float tg_node_float(const TgNode *node, const char *name, float fallback);
extern const char *tg_node_string(const TgNode *node, const char *name, const char *fallback);
extern const int64 *tg_node_ints(const TgNode *node, const char *name, int64 *count);
extern const float *tg_node_floats(const TgNode *node, const char *name, int64 *count);
extern const TgString *tg_node_strings(const TgNode *node, const char *name, int64 *count);
extern const TgTensor *tg_node_tensor(const TgNode *node, const char *name); /* or NULL */
extern TgGraph *tg_node_graph(const TgNode *node, const char *name);		 /* required */

/* The place of a string attribute in the NULL-terminated choices; the first is the default. */
extern int tg_node_choice(const TgNode *node, const char *name, const char *const *choices);

#endif /* TG_GRAPH_GRAPH_H */
