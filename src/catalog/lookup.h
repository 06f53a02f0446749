/*
 * lookup.h
 *	  From a MODEL argument, a name or a value, to its session.
 */
#ifndef TG_CATALOG_LOOKUP_H
#define TG_CATALOG_LOOKUP_H

#include "fmgr.h"

#include "model/cache.h"

/* What one call site remembers, so that asking for the same model again is nearly free. */
typedef struct TgModelRef TgModelRef;

/* It lives in context, and holds its pins there. */
extern TgModelRef *tg_model_ref_create(MemoryContext context);

/*
 * Resolves 'churn', 'churn@3' or 'acme.churn' under the active snapshot, with the rights of role.
 * The result stays pinned until the reference is next used, or goes. version may be NULL.
 */
extern TgLoadedModel *tg_model_by_name(TgModelRef *ref, const text *name, Oid role, int32 *version);
extern TgLoadedModel *tg_model_by_value(TgModelRef *ref, Datum model);

/* A value's content hash, without loading it. That of a toasted one is remembered. */
extern TgModelHash tg_model_value_hash(Datum model);

/*
 * For the planner: as the current user, and NULL instead of any error of naming or privilege. It
 * runs no policy of row security.
 */
extern TgLoadedModel *tg_model_peek(TgModelRef *ref, const text *name);

/* Whether a MODEL argument of this type is a name, and not a value. */
extern bool tg_model_type_is_name(Oid type);

/* A reference, in the current context, for the values that a function's MODEL argument takes. */
extern TgModelRef *tg_model_ref_for_argument(FunctionCallInfo fcinfo, int argument);
extern TgLoadedModel *tg_model_by_argument(TgModelRef *ref, Datum model);

/* Both at once. The model stays pinned while the current context lasts. */
extern TgLoadedModel *tg_model_argument(FunctionCallInfo fcinfo, int argument);

/* The same as a detoasted value, which is not loaded into the cache. */
extern Datum tg_model_argument_value(FunctionCallInfo fcinfo, int argument);

#endif /* TG_CATALOG_LOOKUP_H */
