/*
 * unicode.h
 *	  What the text ops need to know of characters. No locale is consulted.
 *
 * It comes from utf8proc. In a build without that library tg_unicode_require refuses the node, and
 * the rest may not be called.
 */
#ifndef TG_OPS_TEXT_UNICODE_H
#define TG_OPS_TEXT_UNICODE_H

#include "mb/pg_wchar.h"

#include "graph/graph.h"

#define TG_LAST_CHARACTER 0x10FFFF

extern void tg_unicode_require(const TgNode *node);

/* A general category, as "Lu". */
extern const char *tg_unicode_category(pg_wchar character);

/* Python's \w, \d and \s. */
extern bool tg_unicode_is_word(pg_wchar character);
extern bool tg_unicode_is_digit(pg_wchar character);
extern bool tg_unicode_is_space(pg_wchar character);

#define TG_MAX_DECOMPOSITION 4

/* Each returns how many characters it wrote: the canonical decomposition, or at most two. */
extern int tg_unicode_decompose(pg_wchar character, pg_wchar *parts);
extern int tg_unicode_lower(pg_wchar character, pg_wchar *lower);

/* The text itself if nothing changes, or else a copy in the current memory context. */
extern TgString tg_unicode_change_case(TgString text, bool upper);

/* Reads the character at *offset and moves past it. A byte that starts none stands for itself. */
static inline pg_wchar
tg_utf8_next(TgString text, int64 *offset)
{
	const unsigned char *at = (const unsigned char *) text.bytes + *offset;
	int length = *at < 0x80 ? 1 : pg_utf_mblen(at);

	if (length == 1 || length > text.length - *offset)
	{
		++*offset;
		return *at;
	}
	*offset += length;
	return utf8_to_unicode(at);
}

#endif /* TG_OPS_TEXT_UNICODE_H */
