/*
 * pattern_match.c
 *	  Matching a compiled pattern: a run by a loop of our own, and any other by PostgreSQL's engine.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "miscadmin.h"

#include "ops/text/pattern_internal.h"

static bool
is_of_category(pg_wchar character, const char *category)
{
	const char *own = tg_unicode_category(character);

	return strncmp(own, category, strlen(category)) == 0 && strcmp(own, "Cn") != 0;
}

bool
tg_part_has(const Part *part, pg_wchar character)
{
	bool opposite = part->escape < 'a';

	if (part->ascii &&
		(character >= 128 || (character < ' ' && !strchr("\t\n\f\r", character)) || character == 0))
		return opposite;
	switch (pg_ascii_tolower(part->escape))
	{
		case 'w':
			return tg_unicode_is_word(character) != opposite;
		case 'd':
			return tg_unicode_is_digit(character) != opposite;
		case 's':
			return tg_unicode_is_space(character) != opposite;
		case 'p':
			return is_of_category(character, part->category) != opposite;
		default:
			return character >= part->first && character <= part->last;
	}
}

bool
tg_class_has(const Class *class, pg_wchar character)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, class->parts)
		if (tg_part_has(lfirst(cell), character))
			return !class->negated;
	return class->negated;
}

regex_t *
tg_pattern_engine(const TgPattern *pattern)
{
	return RE_compile_and_cache(pattern->translation, REG_ADVANCED, C_COLLATION_OID);
}

static bool
next_run(TgMatcher *matcher, TgString *match)
{
	const TgPattern *pattern = matcher->pattern;
	TgString text = matcher->text;
	int64 offset = matcher->offset;
	int64 start = offset;
	int64 end = offset;
	int64 length = 0;

	while (offset < text.length && length < pattern->max)
	{
		pg_wchar character = tg_utf8_next(text, &offset);

		if (character < lengthof(pattern->ascii) ? pattern->ascii[character]
												 : tg_class_has(&pattern->class, character))
		{
			length++;
			end = offset;
		}
		else if (length >= pattern->min)
			break;
		else
		{
			CHECK_FOR_INTERRUPTS();
			length = 0;
			start = offset;
		}
	}
	matcher->offset = offset;
	if (length < pattern->min)
		return false;
	*match = (TgString){text.bytes + start, end - start};
	return true;
}

/* Moves on to a later character, and returns where it is. */
static const char *
advance(TgMatcher *matcher, int64 place)
{
	for (; matcher->place < place; matcher->place++)
		tg_utf8_next(matcher->text, &matcher->offset);
	return matcher->text.bytes + matcher->offset;
}

static void
decode(TgMatcher *matcher)
{
	matcher->characters = palloc(matcher->text.length * sizeof(pg_wchar));
	for (int64 offset = 0; offset < matcher->text.length;)
		matcher->characters[matcher->ncharacters++] = tg_utf8_next(matcher->text, &offset);
}

/* Searches from the matcher's place on. The engine sees, and counts from, character base. */
static bool
search(const TgMatcher *matcher, int64 base, regmatch_t *found)
{
	int status = pg_regexec(tg_pattern_engine(matcher->pattern), matcher->characters + base,
							matcher->ncharacters - base, matcher->place - base, NULL, 1, found, 0);

	CHECK_FOR_INTERRUPTS();
	if (status != REG_OKAY && status != REG_NOMATCH)
		ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION),
				errmsg("a model's regular expression failed with code %d", status));
	return status == REG_OKAY;
}

static bool
next_match(TgMatcher *matcher, TgString *match)
{
	if (matcher->characters == NULL)
		decode(matcher);
	while (matcher->place < matcher->ncharacters)
	{
		/* \b needs one character before, and the engine would go over all that it is given. */
		int64 base = Max(matcher->place - 1, 0);
		regmatch_t found;

		if (!search(matcher, base, &found))
			break;
		match->bytes = advance(matcher, base + found.rm_so);
		match->length = advance(matcher, base + found.rm_eo) - match->bytes;
		if (match->length > 0)
			return true;
		advance(matcher, Min(matcher->place + 1, matcher->ncharacters));
	}
	pfree(matcher->characters);
	return false;
}

bool
tg_matcher_next(TgMatcher *matcher, TgString *match)
{
	return matcher->pattern->translation ? next_match(matcher, match) : next_run(matcher, match);
}

bool
tg_pattern_matches(const TgPattern *pattern, TgString text)
{
	TgMatcher matcher = tg_matcher(pattern, text);
	regmatch_t found;
	bool matches;

	decode(&matcher);
	matches = search(&matcher, 0, &found);
	pfree(matcher.characters);
	return matches;
}
