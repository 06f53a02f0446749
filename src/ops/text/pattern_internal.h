/*
 * pattern_internal.h
 *	  A compiled pattern: what pattern.c makes, and pattern_match.c runs.
 */
#ifndef TG_OPS_TEXT_PATTERN_INTERNAL_H
#define TG_OPS_TEXT_PATTERN_INTERNAL_H

#include "regex/regex.h"

#include "ops/text/pattern.h"
#include "ops/text/unicode.h"

/* A class of characters: the union of its parts, or all that are in none of them. */
typedef struct Class
{
	List *parts;
	bool negated;
} Class;

/* A range, an escape such as \w, or with the escape 'p' a general category. */
typedef struct Part
{
	pg_wchar first;
	pg_wchar last;
	char escape; /* in upper case for the opposite */
	char category[3];
	bool ascii;			/* \w, \d and \s are as in RE2 */
	const char *ranges; /* of an escape that has been spelt */
} Part;

struct TgPattern
{
	text *translation; /* NULL for a run */

	/* A run is from min to max characters of one class. */
	Class class;
	bool ascii[128];
	int64 min;
	int64 max;
};

extern bool tg_part_has(const Part *part, pg_wchar character);
extern bool tg_class_has(const Class *class, pg_wchar character);

/* Raises an error if the engine does not take the translation. Valid until the next call. */
extern regex_t *tg_pattern_engine(const TgPattern *pattern);

#endif /* TG_OPS_TEXT_PATTERN_INTERNAL_H */
