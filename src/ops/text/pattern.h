/*
 * pattern.h
 *	  Regular expressions as models have them, in the syntax that Python and RE2 share.
 *
 * The longest match wins, as in ONNX Runtime, and alternatives among which Python might choose
 * otherwise are refused. \w, \d, \s and \b cover all of Unicode, as in Python.
 * Everything is allocated in the current memory context.
 */
#ifndef TG_OPS_TEXT_PATTERN_H
#define TG_OPS_TEXT_PATTERN_H

#include "graph/graph.h"

typedef struct TgPattern TgPattern;

/* What cannot be matched as it was meant is an error that names the node. */
extern const TgPattern *tg_pattern_compile(const TgNode *node, TgString source);

/* The same for a test of whole texts, in which \w, \d, \s and \b are RE2's: ASCII alone. */
extern const TgPattern *tg_pattern_compile_whole(const TgNode *node, TgString source);
extern bool tg_pattern_matches(const TgPattern *whole, TgString text);

/* A search through one text. */
typedef struct TgMatcher
{
	const TgPattern *pattern;
	TgString text;
	int64 offset; /* where the search goes on */

	/* For the general engine: the text's characters, and the one at offset. */
	unsigned int *characters;
	int64 ncharacters;
	int64 place;
} TgMatcher;

static inline TgMatcher
tg_matcher(const TgPattern *pattern, TgString text)
{
	return (TgMatcher){pattern, text};
}

/* The next match that is not empty. Once it returns false, the matcher holds no memory. */
extern bool tg_matcher_next(TgMatcher *matcher, TgString *match);

#endif /* TG_OPS_TEXT_PATTERN_H */
