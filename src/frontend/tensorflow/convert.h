/*
 * convert.h
 *	  The TensorFlow importer's own parts.
 *
 * Functions are inlined as they are met: a frame is one call of a function, and a node is one of
 * the file's definitions within one frame. Only the nodes that the outputs need are ever made.
 * Each is then replaced by standard ONNX ops, by a rule for its op. Everything is allocated in the
 * current memory context.
 *
 * A value's type may be unknown, or hold only for a batch of 1, so rules take lengths from Shape
 * nodes, which the compiler folds.
 */
#ifndef TG_FRONTEND_TENSORFLOW_CONVERT_H
#define TG_FRONTEND_TENSORFLOW_CONVERT_H

#include "frontend/importer.h"
#include "frontend/tensorflow/proto.h"

typedef enum TgTfKind
{
	TG_TF_TENSOR, /* a variable's handle is its value, too */
	TG_TF_DEAD,	  /* on the side of a Switch that is not taken */
	TG_TF_TABLE,
	TG_TF_UNIFORM,	  /* random numbers of the shape in tensor, plus extra if that is not NULL */
	TG_TF_LIST,		  /* its items are stacked in tensor */
	TG_TF_EMPTY_LIST, /* only its length is known, which is in tensor */
	TG_TF_LOOP_LIST /* one that a loop fills: this turn's item and its index, in tensor and extra */
} TgTfKind;

/* What flows along an edge. */
typedef struct TgTfValue
{
	TgTfKind kind;
	TgValue *tensor;
	TgValue *extra;
	const struct TgTfNode *table;
} TgTfValue;

/* An output of a node; or with no node, an argument of the outermost frame. */
typedef struct TgTfEdge
{
	struct TgTfNode *node;
	int index;
} TgTfEdge;

typedef struct TgTfFrame
{
	struct TgTfModel *model;
	const TgTfBody *body;
	struct TgTfNode *call; /* that is inlined here; NULL in an outermost frame */
	const char *prefix;	   /* of its nodes' names */
	int depth;
	struct TgTfNode **nodes; /* by the place of their definitions; NULL until needed */
	bool writes_judged;
} TgTfFrame;

typedef struct TgTfNode
{
	const TgTfDef *def;
	TgTfFrame *frame;
	const char *name;
	TgTfFrame *callee; /* of a call, once it is needed */
	List *fed;		   /* TgTfFeed, for those of its outputs that the user gives */

	/* Set while nodes are put in order. */
	TgTfEdge *inputs;
	int visited_inputs;
	bool placed;

	/* Set by tracing what TensorFlow runs when it loads the model. */
	bool traced;
	TgTfEdge restored_from;		  /* a variable's output of a RestoreV2 */
	struct TgTfNode *initializer; /* a table's */
	TgTensor constant;			  /* a Const's value, once it has been read */

	/* Set by its rule. */
	TgBuilder *builder;
	TgTfValue *in;
	TgTfValue *out;
	int noutputs;
	const char *onnx_op; /* the rule's */
} TgTfNode;

typedef struct TgTfFeed
{
	int index;
	TgValue *value;
} TgTfFeed;

typedef struct TgTfModel
{
	TgTfGraph *graph;
	TgTfBundle *bundle; /* may be NULL */
	List *unsupported;

	/* Totals, which bound what a small file can ask for. */
	double steps;
	double tensor_bytes;
} TgTfModel;

typedef struct TgTfRule
{
	const char *ops; /* separated by spaces */
	void (*convert)(TgTfNode *node);
	const char *onnx_op; /* for rules that serve several; NULL if it has the same name */
} TgTfRule;

/* Each list ends in an empty rule. */
extern const TgTfRule tg_tf_math_rules[];
extern const TgTfRule tg_tf_array_rules[];
extern const TgTfRule tg_tf_index_rules[];
extern const TgTfRule tg_tf_layer_rules[];
extern const TgTfRule tg_tf_control_rules[];
extern const TgTfRule tg_tf_state_rules[];

extern const TgImporter tg_tensorflow_importer;

/* walk.c */

/* Counts nodes or outputs against the limit on a model's size. */
extern void tg_tf_count_nodes(TgTfModel *model, int64 count);

extern TgTfFrame *tg_tf_frame_create(TgTfModel *model, const TgTfBody *body, const char *prefix,
									 int depth);

/* A frame for the function that an attribute names, with arguments that are not the node's. */
extern TgTfFrame *tg_tf_frame_for(const TgTfNode *node, const char *attribute);

/* The frame of a call's function; NULL if the node is not a call. */
extern TgTfFrame *tg_tf_callee(TgTfNode *node);

/* NULL if the frame has none of this name. */
extern TgTfNode *tg_tf_node_named(TgTfFrame *frame, const char *name);

/* The edge that "name", "name:1" or "name:output:1" stands for. node is NULL if there is none. */
extern TgTfEdge tg_tf_edge_named(TgTfFrame *frame, const char *spelling);

/* The same, followed through calls and arguments; and also through Identity nodes. */
extern TgTfEdge tg_tf_follow(TgTfFrame *frame, const char *spelling);
extern TgTfEdge tg_tf_source(TgTfFrame *frame, const char *spelling);

/* The value that the user gives for an edge, or NULL. */
extern TgValue *tg_tf_fed(TgTfEdge edge);

/* Appends the nodes that an edge needs and that are not placed yet, each after its inputs. */
extern List *tg_tf_place(List *nodes, TgTfEdge edge);

/* convert.c */

extern bool tg_tf_is(const TgTfNode *node, const char *ops);
extern TG_NORETURN void tg_tf_refuse(const TgTfNode *node, const char *format, ...)
	pg_attribute_printf(2, 3);

/* Notes the unsupported ops among the nodes, and in the functions of their loops and branches. */
extern void tg_tf_judge(TgTfModel *model, const List *nodes);

/* arguments may be NULL for the main graph. */
extern void tg_tf_convert(TgBuilder *builder, const List *nodes, const TgTfValue *arguments);
extern TgTfValue tg_tf_value(TgTfEdge edge, const TgTfValue *arguments);

/* Converts the function that a node's attribute names, and returns its results. */
extern TgTfValue *tg_tf_call(TgBuilder *builder, const TgTfNode *node, const char *attribute,
							 const TgTfValue *arguments, int narguments, int *nresults);

/* A node's inputs: as they are, as tensors, as int64, and as an int64 vector. */
extern int tg_tf_count(const TgTfNode *node);
extern TgTfValue tg_tf_input(const TgTfNode *node, int index);
extern TgValue *tg_tf_in(const TgTfNode *node, int index);
extern TgValue *tg_tf_ints(const TgTfNode *node, int index);
extern TgValue *tg_tf_vector(const TgTfNode *node, int index);

/* An input that must be known by now; as one integer; and as count of them, or any number if -1. */
extern const TgTensor *tg_tf_known(const TgTfNode *node, int index);
extern int64 tg_tf_known_int(const TgTfNode *node, int index);
extern const TgTensor *tg_tf_known_ints(const TgTfNode *node, int index, int64 count);

/* The element type that an attribute gives, and a scalar of the type T. */
extern TgDtype tg_tf_dtype(const TgTfNode *node, const char *attribute, TgDtype fallback);
extern TgValue *tg_tf_scalar(const TgTfNode *node, double number);

/* Append an output. */
extern void tg_tf_give(TgTfNode *node, TgTfValue value);
extern void tg_tf_out(TgTfNode *node, TgValue *tensor);

/* Shorthand for rules, in which node is the node that is converted. */
#define EMIT(op_type, ...) tg_emit(node->builder, op_type, __VA_ARGS__)
#define EMIT_WITH(op_type, attr, ...)                                                              \
	tg_emit_with(node->builder, op_type, list_make1(attr), __VA_ARGS__)
#define CONCAT(...) EMIT_WITH("Concat", tg_attr_int("axis", 0), __VA_ARGS__)
#define RESHAPE(x, shape) EMIT_WITH("Reshape", tg_attr_int("allowzero", 1), x, shape)
#define INTS(...) TG_INTS(node->builder, __VA_ARGS__)

/* Lengths from <= axis < to of a value, as a vector. */
#define LENGTHS(x, from, to)                                                                       \
	tg_emit_with(node->builder, "Shape",                                                           \
				 list_make2(tg_attr_int("start", from), tg_attr_int("end", to)), x)

/* array.c */

/* Adds axes of length 1 at the end, until a value has the rank of like less fewer. */
extern TgValue *tg_tf_pad_rank(const TgTfNode *node, TgValue *value, TgValue *like, int fewer);

/* From 0 up to a length, which is a vector of one int64. */
extern TgValue *tg_tf_places(const TgTfNode *node, TgValue *length);

/* math.c */

/* Where, for elements of the type T. */
extern TgValue *tg_tf_where(const TgTfNode *node, TgValue *condition, TgValue *yes, TgValue *no);

/* state.c */

#define TG_TF_TABLE_INITIALIZERS "InitializeTableV2 LookupTableImportV2"

/* Notes which variables and tables are given values by running this node, and from what. */
extern void tg_tf_trace(TgTfNode *root);

/* Converts a node that has uniform random numbers as an input. */
extern void tg_tf_convert_uniform(TgTfNode *node);

#endif /* TG_FRONTEND_TENSORFLOW_CONVERT_H */
