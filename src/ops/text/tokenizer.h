/*
 * tokenizer.h
 *	  Cutting text into tokens as com.microsoft's Tokenizer does, for the ops that count them.
 *
 * Tokens point into the text. Everything else is allocated in the current memory context.
 */
#ifndef TG_OPS_TEXT_TOKENIZER_H
#define TG_OPS_TEXT_TOKENIZER_H

#include "graph/graph.h"

#define TG_TOKENIZER_ATTRIBUTES "mark mincharnum pad_value separators tokenexp"

typedef struct TgTokenizer TgTokenizer;

/* A growing array, which starts as all zeros. */
typedef struct TgTokens
{
	TgString *items;
	int64 count;
	int64 capacity;
} TgTokens;

/* From a node's attributes. */
extern const TgTokenizer *tg_tokenizer_create(const TgNode *node);

/* Appends a text's tokens. */
extern void tg_tokenizer_split(const TgTokenizer *tokenizer, TgString text, TgTokens *tokens);

#endif /* TG_OPS_TEXT_TOKENIZER_H */
