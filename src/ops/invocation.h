/*
 * invocation.h
 *	  An op as a person calls it, in SQL or in tgraph.define: by a loosely spelled name, with
 *	  attributes and constant inputs given as "name = text".
 *
 * Names are UTF-8, and texts are tensors' text forms in the database's encoding.
 */
#ifndef TG_OPS_INVOCATION_H
#define TG_OPS_INVOCATION_H

#include "ops/builder.h"

typedef struct TgInvocation
{
	TgBuilder *builder;
	const TgOp *op;
	List *attrs;
	List *inputs; /* NULL where one is left out */
} TgInvocation;

/* Ignores case and underscores. The error's hint may also suggest one of others (char *). */
extern const TgOp *tg_op_lookup(const char *name, List *others);

/* The place of the input with this name, or -1. */
extern int tg_op_input_position(const TgOp *op, const char *name);

/* The element type that an input has whatever the others are, or TG_UNTYPED. */
extern TgDtype tg_op_input_dtype(const TgOp *op, int position);

extern void tg_invocation_set_input(TgInvocation *invocation, int position, TgValue *value);

/* What numbers without a type of their own should be at this place, given the inputs so far. */
extern TgDtype tg_invocation_literal_dtype(const TgInvocation *invocation, int position);
extern void tg_invocation_set_literal(TgInvocation *invocation, int position, const char *text);

/* Sets the attribute, or else the input, of this name. */
extern void tg_invocation_set(TgInvocation *invocation, const char *name, const char *text);

/* Adds the node with noutputs results, or more if the op must have more. */
extern TgValue **tg_invocation_emit(TgInvocation *invocation, int noutputs);

#endif /* TG_OPS_INVOCATION_H */
