/*
 * signature.h
 *	  What a model takes for one row. It is worked out once, and lives as long as the loaded model.
 */
#ifndef TG_FEATURES_SIGNATURE_H
#define TG_FEATURES_SIGNATURE_H

#include "model/cache.h"

typedef struct TgInput
{
	const char *name; /* UTF-8, as the features' names are */

	/*
	 * What is fed: a batch of one row. Lengths or the rank may be unknown. The element type is a
	 * float where the graph only casts declared integers to floats, so that NaN can pass.
	 */
	TgType type;
	TgDtype declared;
	bool batched;		   /* the first axis is the batch */
	int64 count;		   /* of elements; -1 if each row decides */
	const char **features; /* one for each element; NULL if they have no names */
} TgInput;

typedef struct TgSignature
{
	int ninputs;
	TgInput *inputs;	/* in the order of the graph's */
	int64 count;		/* of all their elements; -1 if each row decides */
	bool null_is_empty; /* a NULL string is fed as '', and does not make the answer NULL */
} TgSignature;

extern const TgSignature *tg_signature_of(TgLoadedModel *model);

#endif /* TG_FEATURES_SIGNATURE_H */
