/*
 * registry.h
 *	  The ops that this backend knows, by name.
 */
#ifndef TG_OPS_REGISTRY_H
#define TG_OPS_REGISTRY_H

#include "ops/op.h"

/* Grows whenever a name comes to mean another op, which outdates everything compiled before. */
extern uint64 tg_registry_generation;

/* NULL if there is none of exactly this name. */
extern const TgOp *tg_registry_find(const char *name);

/* Every op, sorted by name. */
extern List *tg_registry_list(void);

/* Makes op, which must last for good, the one of its name. Returns the one it replaces, or NULL. */
extern const TgOp *tg_registry_put(const TgOp *op);

static inline const char *
tg_op_domain(const TgOp *op)
{
	return op->domain ? op->domain : TG_DOMAIN_ONNX;
}

#endif /* TG_OPS_REGISTRY_H */
