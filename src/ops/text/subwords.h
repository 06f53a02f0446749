/*
 * subwords.h
 *	  The ops WordPieceTokenizer and BytePairTokenizer, which give the token ids that Hugging Face's
 *	  library tokenizers does.
 *
 * Each takes one text or a pair, and gives ids and type ids as int64[1, length], never padded. A
 * text is cut at its added tokens, normalised, cut at those added tokens that are matched after
 * normalisation, and then split into words, which the op's own method splits further.
 *
 * Attributes of both:
 *		normalize					TgNormalizeStep bits
 *		added, added_ids, added_flags	the added tokens; their flags are TgAddedFlag bits
 *		single, pair				the templates: an id or a TG_TEMPLATE_ text, then a type id
 *		max_tokens, truncate_left	the limit, template included, and which end is cut
 */
#ifndef TG_OPS_TEXT_SUBWORDS_H
#define TG_OPS_TEXT_SUBWORDS_H

#include "ops/op.h"

#define TG_SUBWORD_ATTRIBUTES                                                                      \
	"added added_flags added_ids max_tokens normalize pair single truncate_left"

#define TG_TEMPLATE_FIRST_TEXT (-1)
#define TG_TEMPLATE_SECOND_TEXT (-2)

typedef enum TgNormalizeStep
{
	TG_NORMALIZE_COMPOSE = 1,		/* NFC */
	TG_NORMALIZE_CLEAN = 2,			/* drop control characters, and make all white space a space */
	TG_NORMALIZE_SPACE_CHINESE = 4, /* put spaces around each ideograph */
	TG_NORMALIZE_STRIP_ACCENTS = 8,
	TG_NORMALIZE_LOWER_CASE = 16
} TgNormalizeStep;

typedef enum TgAddedFlag
{
	TG_ADDED_SINGLE_WORD = 1,
	TG_ADDED_STRIP_LEFT = 2,
	TG_ADDED_STRIP_RIGHT = 4,
	TG_ADDED_NORMALIZED = 8
} TgAddedFlag;

typedef struct TgTokenIds
{
	int64 *ids;
	int64 count;
	int64 capacity;
	int64 enough; /* no more are needed, though more may be added */
} TgTokenIds;

extern void tg_token_ids_grow(TgTokenIds *tokens);

static inline void
tg_token_ids_add(TgTokenIds *tokens, int64 id)
{
	if (tokens->count == tokens->capacity)
		tg_token_ids_grow(tokens);
	tokens->ids[tokens->count++] = id;
}

typedef struct TgSubwordMethod
{
	/* Reads the op's own attributes, in the current memory context. */
	const void *(*create)(const TgCall *call);

	/* Adds the tokens of a normalised text that has no added tokens. */
	void (*split)(const void *method, TgString text, TgTokenIds *tokens);
} TgSubwordMethod;

extern bool tg_subwords_infer(TgCall *call, const TgSubwordMethod *method);
extern void tg_subwords_run(const TgRun *run);

/* subwords_normalize.c: the text itself, or a copy in the current memory context. */
extern TgString tg_subwords_normalize(TgString text, int steps);

/* Characters' classes, as that library has them. */
extern bool tg_subwords_is_space(uint32 character);
extern bool tg_subwords_is_punctuation(uint32 character);

#endif /* TG_OPS_TEXT_SUBWORDS_H */
