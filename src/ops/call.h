/*
 * call.h
 *	  Taking an op through infer, prepare and run; and the checks that many ops share.
 *
 * A call is allocated in the current memory context.
 */
#ifndef TG_OPS_CALL_H
#define TG_OPS_CALL_H

#include "ops/op.h"

/* The inputs are what the node's values are known to be. They must all be typed. */
extern TgCall *tg_call_create(const TgNode *node, TgPurpose purpose, struct TgStore *store);

/* False if the outputs' types depend on elements that are not known. */
extern bool tg_call_infer(TgCall *call);
extern void tg_call_prepare(TgCall *call);

/* Runs a prepared call whose inputs are all known, into one buffer for each output. */
extern void tg_call_run(const TgCall *call, void *const *outputs);

/* Prepares and runs an inferred call whose inputs are all known. A view borrows its input. */
extern void tg_call_evaluate(TgCall *call, TgTensor *outputs);

/* An inferred call whose outputs have no elements is never prepared or run. */
extern bool tg_call_is_empty(const TgCall *call);

/* The rest is for ops. */

/* Sets of element types. */
#define TG_DTYPE_BIT(dtype) (1U << (dtype))
#define TG_FLOAT_TYPES (TG_DTYPE_BIT(TG_FLOAT32) | TG_DTYPE_BIT(TG_FLOAT64))
#define TG_INDEX_TYPES (TG_DTYPE_BIT(TG_INT32) | TG_DTYPE_BIT(TG_INT64))
#define TG_SIGNED_TYPES (TG_DTYPE_BIT(TG_INT8) | TG_DTYPE_BIT(TG_INT16) | TG_INDEX_TYPES)
#define TG_UNSIGNED_TYPES                                                                          \
	(TG_DTYPE_BIT(TG_UINT8) | TG_DTYPE_BIT(TG_UINT16) | TG_DTYPE_BIT(TG_UINT32) |                  \
	 TG_DTYPE_BIT(TG_UINT64))
#define TG_INTEGER_TYPES (TG_SIGNED_TYPES | TG_UNSIGNED_TYPES)
#define TG_NUMERIC_TYPES (TG_FLOAT_TYPES | TG_INTEGER_TYPES)

/* An optional input, or NULL. */
static inline const TgTensor *
tg_call_input(const TgCall *call, int index)
{
	return index < call->ninputs ? call->in[index] : NULL;
}

/* Each raises an error that names the node, what was expected and what was found. */
extern void tg_expect_dtype(const TgNode *node, int input, uint32 dtypes);
extern void tg_expect_rank(const TgNode *node, int input, int min_rank, int max_rank);
extern void tg_expect_type(const TgNode *node, int input, TgType type);

/* Checks an axis, which may count from the end, and returns it counted from the start. */
extern int tg_expect_axis(const TgNode *node, int64 axis, int rank);

/* One row of an operand. */
static inline void *
tg_operand_row(const TgOperand *operand, int64 row)
{
	return (char *) operand->data + row * operand->stride;
}

#endif /* TG_OPS_CALL_H */
