/*
 * jsonb.h
 *	  Tensors as nested jsonb arrays.
 */
#ifndef TG_TENSOR_JSONB_H
#define TG_TENSOR_JSONB_H

#include "utils/jsonb.h"

#include "tensor/tensor.h"

/* Nested arrays, or a scalar, as palloc'd text for the tensor parser. An object is an error. */
extern char *tg_jsonb_tensor_text(JsonbContainer *container);

/* NaN and the infinities become strings, as in to_jsonb. */
extern Jsonb *tg_jsonb_from_tensor(const TgTensor *tensor);

#endif /* TG_TENSOR_JSONB_H */
