/*
 * signature.h
 *	  What a model takes for one row. It is worked out once, and lives as long as the loaded model.
 */
#ifndef TG_FEATURES_SIGNATURE_H
#define TG_FEATURES_SIGNATURE_H

#include "model/cache.h"

typedef struct TgInput
{
	const char *name; /* in the database's encoding, as the features' names are */

	/*
	 * What is fed: a batch of one row. Lengths or the rank may be unknown. The element type is a
	 * float where the graph only casts declared integers to floats, so that NaN can pass.
	 */
	TgType type;
	TgDtype declared;
	bool has_marker; /* an int64 input whose imputer takes marker for missing */
	int64 marker;
	bool batched;		   /* the first axis is the batch */
	bool flattens;		   /* a value may have any shape with that count */
	int64 count;		   /* of elements; -1 if each row decides */
	const char **features; /* one for each element; NULL if they have no names */
} TgInput;

typedef struct TgSignature
{
	List *values; /* the graph's inputs, less any that only a loss or another side output needs */
	int ninputs;
	TgInput *inputs; /* one for each of values */
	int64 count;	 /* of all their elements; -1 if each row decides */

	/* What a NULL string is fed as; NULL if it makes the answer NULL. */
	const TgString *null_string;
	bool imputes; /* no missing number makes the answer NULL */
	bool batched; /* the main output's first axis, where that is 1, is the batch */
} TgSignature;

/* How much of it a row has. */
typedef enum TgRowState
{
	TG_ROW_COMPLETE,
	TG_ROW_MISSING, /* some element is NaN */
	TG_ROW_VOID		/* something is missing that cannot be fed: the answer is NULL */
} TgRowState;

extern const TgSignature *tg_signature_of(TgLoadedModel *model);

/* The input's type when it is given a value of this shape. False if the value does not fit. */
extern bool tg_input_fit(const TgInput *input, const TgType *value, TgType *type);

/* The shape of one example, for a message. */
extern char *tg_input_shape_text(const TgInput *input);

#endif /* TG_FEATURES_SIGNATURE_H */
