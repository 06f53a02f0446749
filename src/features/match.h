/*
 * match.h
 *	  Deciding which column feeds which part of a model's inputs, by name or by position.
 *
 * What is returned is allocated in the current memory context.
 */
#ifndef TG_FEATURES_MATCH_H
#define TG_FEATURES_MATCH_H

#include "features/columns.h"
#include "features/signature.h"

/* For TgMatch.element: the column is the whole input. */
#define TG_WHOLE_INPUT (-1)

/* For TgMatch.input: the column has the elements of all inputs, one input after the other. */
#define TG_ALL_INPUTS (-1)

typedef struct TgMatch
{
	int column;
	int input;
	int element;
} TgMatch;

/*
 * Covers every input, in order, or raises an error. single says which columns hold one value
 * and not a tensor.
 */
extern TgMatch *tg_match_columns(const TgSignature *signature, const TgColumns *columns,
								 const bool *single, int *count);

/* Raises the error for this many values, where the model takes another number. */
extern TG_NORETURN void tg_match_wrong_count(const TgSignature *signature, int64 found);

/* Like tg_input_fit, but raises an error if the value does not fit. */
extern void tg_match_shape(const TgSignature *signature, const TgInput *input, const TgType *given,
						   TgType *type);

#endif /* TG_FEATURES_MATCH_H */
