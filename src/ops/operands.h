/*
 * operands.h
 *	  Reading the inputs that steer an op: shapes, axes, counts and indexes.
 *
 * These take a node, so that they serve infer and expand alike. What they return is allocated in
 * the current memory context.
 */
#ifndef TG_OPS_OPERANDS_H
#define TG_OPS_OPERANDS_H

#include "ops/builder.h"
#include "ops/call.h"

#define TG_NUMBER_OR_BOOL_TYPES (TG_NUMERIC_TYPES | TG_DTYPE_BIT(TG_BOOL))

/* The flags of an op that only moves elements about. */
#define TG_OP_MOVES (TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING)

/* About how many elements to work through between checks for interrupts. */
#define TG_INTERRUPT_ELEMENTS (1 << 18)

#define tg_node_invalid(node, ...) tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, __VA_ARGS__)

/* NULL if it is left out. */
static inline TgValue *
tg_input(const TgNode *node, int input)
{
	return input < node->ninputs ? node->inputs[input] : NULL;
}

static inline const TgType *
tg_input_type(const TgNode *node, int input)
{
	return &node->inputs[input]->known.type;
}

/* Whether each input from first on is left out, empty or known. The readers below need that. */
extern bool tg_inputs_known(const TgNode *node, int first);
extern bool tg_input_known(const TgNode *node, int input);

/* The elements of an integer scalar or vector. NULL with a count of 0 if it is left out. */
extern const int64 *tg_input_ints(const TgNode *node, int input, int64 *count);

/* The same, for an input that must have this many. */
extern const int64 *tg_input_ints_exactly(const TgNode *node, int input, int64 count);

/* The one element of an input, or the fallback if it is left out. */
extern int64 tg_input_int(const TgNode *node, int input, int64 fallback);
extern double tg_input_double(const TgNode *node, int input, double fallback);
extern void tg_expect_single(const TgNode *node, int input);

/* A vector of lengths, none negative. */
extern TgType tg_input_shape(const TgNode *node, int input, TgDtype dtype);

/*
 * Checks that axes are in range and distinct. Fills resolved unless NULL; returns a bit for each.
 */
extern uint32 tg_expect_axes(const TgNode *node, const int64 *axes, int64 count, int rank,
							 int *resolved);

extern int64 tg_node_required_int(const TgNode *node, const char *name);

/* An attribute that names an element type. With TG_UNTYPED as the fallback it is required. */
extern TgDtype tg_node_dtype(const TgNode *node, const char *name, TgDtype fallback);

/* A product of lengths. One that overflows comes out too large for tg_type_check. */
static inline int64
tg_length_multiply(int64 a, int64 b)
{
	int64 product;

	return __builtin_mul_overflow(a, b, &product) ? PG_INT64_MAX : product;
}

/* Adds an axis at the end. */
extern void tg_type_append(TgType *type, int64 length);

/* Adds the axes from <= axis < to of another type. */
extern void tg_type_extend(TgType *type, const TgType *other, int from, int to);

/* The attributes of a node that has only this one. */
#define TG_AXIS(axis) list_make1(tg_attr_int("axis", axis))

/* A scalar 0, false or empty string. */
extern TgValue *tg_emit_zero(TgBuilder *builder, TgDtype dtype);

/* Gives a vector this rank, with its elements along this axis. */
extern TgValue *tg_emit_along(TgBuilder *builder, TgValue *vector, int axis, int rank);

extern TgValue *tg_emit_expand(TgBuilder *builder, TgValue *value, const TgType *shape);

/* The int64 vector 0, 1, ... length - 1. */
extern TgValue *tg_emit_iota(TgBuilder *builder, int64 length);

extern TG_NORETURN void tg_index_error(const TgNode *node, int64 index, int64 length);

/* Element i of int32 or int64 indexes, checked, and counted from the start if it was negative. */
static inline int64
tg_index_at(const TgNode *node, const void *indexes, TgDtype dtype, int64 i, int64 length)
{
	int64 index = dtype == TG_INT64 ? ((const int64 *) indexes)[i] : ((const int32 *) indexes)[i];

	if (unlikely(index < -length || index >= length))
		tg_index_error(node, index, length);
	return index < 0 ? index + length : index;
}

/* One row of an operand as a tensor. */
static inline TgTensor
tg_operand_tensor(const TgOperand *operand, int64 row)
{
	return (TgTensor){*operand->type, tg_operand_row(operand, row)};
}

#endif /* TG_OPS_OPERANDS_H */
