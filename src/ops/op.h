/*
 * op.h
 *	  The description of an op. SQL functions, constant folding, scoring and training all run ops
 *	  through it.
 *
 * An op always sees concrete shapes. When scoring, they are those of one row; a batch is a hidden
 * outer count that only run hears of, and only if it asks to.
 */
#ifndef TG_OPS_OP_H
#define TG_OPS_OP_H

#include <limits.h>

#include "graph/graph.h"
#include "kernels/isa.h"

struct TgBuilder;
struct TgGradient;

/* An input or output of a running op. */
typedef struct TgOperand
{
	const TgType *type; /* of one row; NULL for an input that is left out */
	void *data;
	size_t stride; /* bytes from row to row: the size of a row, or 0 for a constant */
} TgOperand;

typedef struct TgRun
{
	const void *params;
	int64 rows; /* 1 unless the call takes many_rows */
	int ninputs;
	int noutputs;
	const TgOperand *in;
	const TgOperand *out; /* uninitialised */
	void *scratch;		  /* scratch_bytes, uninitialised and aligned */
	const TgNode *node;	  /* for tg_node_error alone */
} TgRun;

/*
 * Computes the outputs. Whatever it allocates in the current context, the bytes of new strings for
 * example, lasts as long as they do. Indexes taken from data are checked before use, and long work
 * checks for interrupts.
 */
typedef void (*TgRunFn)(const TgRun *run);

/* What a call is compiled for. */
typedef enum TgPurpose
{
	TG_PURPOSE_ONCE,	/* a single run, on inputs that are all at hand: packing would not pay */
	TG_PURPOSE_TENSORS, /* many runs on whole tensors, as in tgraph.run and training */
	TG_PURPOSE_ROWS		/* scoring: a row's bits may not depend on the rows beside it */
} TgPurpose;

/* An op applied to inputs of known types. What it points to lasts as long as its runs. */
typedef struct TgCall
{
	const struct TgOp *op;
	const TgNode *node; /* for its attributes, and for tg_node_error */
	TgPurpose purpose;
	TgIsa isa;
	struct TgStore *store; /* where tg_call_pack keeps weights; may be NULL */
	int ninputs;
	int noutputs;
	const TgTensor **in; /* NULL if left out; data is NULL unless known by now */

	/*
	 * An op that is inferred anew for every row may keep what it likes here from row to row,
	 * allocated in memo_context. NULL while compiling.
	 */
	void **memo;
	MemoryContext memo_context;

	/* Filled in by infer and prepare. */
	TgType *out;
	void *params;		  /* read-only from then on */
	TgRunFn run;		  /* starts as the op's own */
	const char *kernel;	  /* shown by tgraph.plan; may be NULL */
	bool many_rows;		  /* run takes any number of rows; starts as TG_OP_MANY_ROWS says */
	size_t scratch_bytes; /* for any number of rows */
	double cost;		  /* nanoseconds a row in a batch, roughly; 0 to go by the sizes */
} TgCall;

/* The output is the first input's bytes in another shape. Such an op needs no run. */
#define TG_OP_VIEW 0x01

/* The first output may overwrite an input of the same shape and element size. */
#define TG_OP_IN_PLACE 0x02

/* run takes any number of rows. */
#define TG_OP_MANY_ROWS 0x04

/*
 * NaN stands for a missing feature. This op has a rule for it, or passes it on as NaN. A missing
 * feature that reaches any other op makes the prediction NULL.
 */
#define TG_OP_TAKES_MISSING 0x08

/* Only the inputs' types matter, so the op folds even where their elements are unknown. */
#define TG_OP_TYPES_ONLY 0x10

/* Only compiler passes emit it; files and users cannot. */
#define TG_OP_INTERNAL 0x20

/* As TG_OP_TAKES_MISSING, but only where the first output is of a float type. */
#define TG_OP_PASSES_MISSING 0x40

/* expand is tried on untyped inputs too, so that it can do without the nodes that made them so. */
#define TG_OP_EXPANDS_UNTYPED 0x80

/* For max_inputs and max_outputs. */
#define TG_VARIADIC INT_MAX

typedef struct TgOp
{
	const char *name;	/* unique across domains */
	const char *domain; /* NULL for ONNX's default domain */
	int min_inputs;		/* these are never left out, nor is any input of a variadic op */
	int max_inputs;
	int optional_first;		/* but this many leading inputs of a variadic op may be, as Loop's */
	int min_outputs;		/* 0 means 1 */
	int max_outputs;		/* 0 means min_outputs */
	const char *attributes; /* the valid names, separated by spaces; others are refused */
	int flags;
	int variant; /* tells ops apart that share their functions */

	/*
	 * Replaces the node by other ops, given typed inputs, and fills outputs. An op with expand
	 * alone is composite; it returns false if it needs elements that are not known yet, and is then
	 * expanded for each row. One that also has infer may return false to run as itself.
	 */
	bool (*expand)(struct TgBuilder *builder, const TgNode *node, TgValue **outputs);

	/*
	 * Checks inputs and attributes, and sets every output's type; it may set params as well.
	 * Returns false if the types depend on elements that are not known yet. The op is then
	 * inferred, prepared and run for each row, with all of them known.
	 */
	bool (*infer)(TgCall *call);

	/* Optional; follows infer on a call that will run. Picks kernels and packs weights. */
	void (*prepare)(TgCall *call);
	TgRunFn run;

	/* Optional: emits the gradients of the inputs from those of the outputs. See gradient.h. */
	void (*gradient)(struct TgGradient *gradient);
} TgOp;

/* Registers a file's array of ops when the library is loaded. */
#define TG_REGISTER_OPS(ops)                                                                       \
	static void __attribute__((constructor)) register_##ops(void)                                  \
	{                                                                                              \
		static TgOpFamily family = {ops, lengthof(ops), NULL};                                     \
		tg_registry_add_family(&family);                                                           \
	}                                                                                              \
	extern int no_such_variable

typedef struct TgOpFamily
{
	const TgOp *ops;
	int count;
	struct TgOpFamily *next;
} TgOpFamily;

extern void tg_registry_add_family(TgOpFamily *family);

#endif /* TG_OPS_OP_H */
