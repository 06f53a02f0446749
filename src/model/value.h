/*
 * value.h
 *	  The steps of sealing and verifying a model that deal in its bytes.
 */
#ifndef TG_MODEL_VALUE_H
#define TG_MODEL_VALUE_H

#include "model/model.h"

/* A graph whose values are named, as a datum. */
extern Datum tg_model_pack(const TgGraph *graph);

/* Raises an error unless the header and the hash fit the bytes. */
extern void tg_model_check_bytes(const struct varlena *bytes);

#endif /* TG_MODEL_VALUE_H */
