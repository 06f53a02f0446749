/*
 * target.h
 *	  Storing elements in a model's input, which may be of another type.
 */
#ifndef TG_FEATURES_TARGET_H
#define TG_FEATURES_TARGET_H

#include "features/signature.h"

/* Elements of an input, and where they are to be written. */
typedef struct TgTarget
{
	const TgInput *input;
	int64 first;
	int64 count;
	char *elements; /* of the whole input */
} TgTarget;

static inline TgRowState
tg_row_state_worse(TgRowState a, TgRowState b)
{
	return Max(a, b);
}

/* Stores the tensor's elements from the given one on. Strings are not copied. */
extern TgRowState tg_target_store(const TgTarget *target, const TgTensor *tensor, int64 from,
								  const TgString *null_string);

/* Marks the elements as missing. */
extern TgRowState tg_target_store_null(const TgTarget *target, const TgString *null_string);

/* feature "age" or input "image", for a message. */
extern char *tg_target_name(const TgTarget *target);

/* Raises the error for a value that the target cannot take. */
extern TG_NORETURN void tg_target_refuse(const TgTarget *target, const char *found);

#endif /* TG_FEATURES_TARGET_H */
