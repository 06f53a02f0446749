/*
 * json.h
 *	  Reading JSON values and untyped literals as features. Neither has a type of its own, so each
 *	  is read as what the model wants.
 *
 * What is returned may point into the value, or be allocated in the current memory context.
 */
#ifndef TG_FEATURES_JSON_H
#define TG_FEATURES_JSON_H

#include "utils/jsonb.h"

#include "tensor/tensor.h"

/* A value of type json or jsonb, or else a C string that holds JSON. */
extern JsonbValue tg_json_from_datum(Datum value, Oid type);

/* The value, which is not null, as numbers or strings. False if it is something else. */
extern bool tg_json_read(const JsonbValue *value, TgDtype wanted, TgTensor *tensor);

/* "a JSON object", for example. */
extern char *tg_json_describe(const JsonbValue *value);

/* A tensor's text form. */
extern TgTensor tg_literal_read_tensor(const char *text, TgDtype wanted);

/* Tells {"a": 1} from the array {"a", "b"}. */
extern bool tg_literal_is_object(const char *text);

#endif /* TG_FEATURES_JSON_H */
