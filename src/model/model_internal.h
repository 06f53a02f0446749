/*
 * model_internal.h
 *	  The steps of sealing a model, and of verifying one.
 */
#ifndef TG_MODEL_MODEL_INTERNAL_H
#define TG_MODEL_MODEL_INTERNAL_H

#include "model/model.h"

/* value.c: a graph whose values are named, as a datum. */
extern Datum tg_model_pack(const TgGraph *graph);

/* value.c: raises an error unless the header and the hash fit the bytes. */
extern void tg_model_check_bytes(const struct varlena *bytes);

/*
 * trial.c: raises an error if the graph cannot run, and corrects its outputs' declared types. width
 * is a likely length for unknown axes, or 0.
 */
extern void tg_trial_compile(TgGraph *graph, int64 width);

/* trial.c: checks the nodes, as far as that does not depend on this server's plug-ins and limits.
 */
extern void tg_trial_check_nodes(const TgGraph *graph);

#endif /* TG_MODEL_MODEL_INTERNAL_H */
