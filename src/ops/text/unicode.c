/*
 * unicode.c
 *	  Characters' classes and cases, as Python has them: that is where the models were trained.
 */
#include "postgres.h"

#ifdef TG_HAVE_LIBUTF8PROC
#include <utf8proc.h>
#else
#define utf8proc_category_string(character) ""
#define utf8proc_decompose_char(character, parts, count, options, state) 0
#define utf8proc_tolower(character) (character)
#define utf8proc_toupper(character) (character)
#endif

#include "miscadmin.h"

#include "ops/text/unicode.h"

#define SHARP_S 0xDF
#define DOTTED_CAPITAL_I 0x130
#define COMBINING_DOT 0x307
#define CAPITAL_SIGMA 0x3A3
#define FINAL_SIGMA 0x3C2
#define NEXT_LINE 0x85

void
tg_unicode_require(const TgNode *node)
{
#ifndef TG_HAVE_LIBUTF8PROC
	tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
				  "it needs the library utf8proc, and tgraph was built without it");
#endif
}

const char *
tg_unicode_category(pg_wchar character)
{
	return utf8proc_category_string(character);
}

bool
tg_unicode_is_word(pg_wchar character)
{
	char kind = tg_unicode_category(character)[0];

	return kind == 'L' || kind == 'N' || character == '_';
}

bool
tg_unicode_is_digit(pg_wchar character)
{
	return strcmp(tg_unicode_category(character), "Nd") == 0;
}

bool
tg_unicode_is_space(pg_wchar character)
{
	return tg_unicode_category(character)[0] == 'Z' || (character >= '\t' && character <= '\r') ||
		   (character >= 0x1C && character <= 0x1F) || character == NEXT_LINE;
}

int
tg_unicode_decompose(pg_wchar character, pg_wchar *parts)
{
	ssize_t count = utf8proc_decompose_char((int32) character, (int32 *) parts,
											TG_MAX_DECOMPOSITION, UTF8PROC_DECOMPOSE, NULL);

	if (count >= 1 && count <= TG_MAX_DECOMPOSITION)
		return (int) count;
	parts[0] = character;
	return 1;
}

int
tg_unicode_lower(pg_wchar character, pg_wchar *lower)
{
	lower[0] = character == DOTTED_CAPITAL_I ? 'i' : utf8proc_tolower(character);
	lower[1] = COMBINING_DOT;
	return character == DOTTED_CAPITAL_I ? 2 : 1;
}

static bool
is_cased(pg_wchar character)
{
	const char *category = tg_unicode_category(character);

	return category[0] == 'L' && strchr("ult", category[1]) != NULL;
}

/* Marks, and the punctuation that can lie within a word, neither have a case nor end the word. */
static bool
is_case_ignorable(pg_wchar character)
{
	return strstr("Mn Me Cf Lm Sk", tg_unicode_category(character)) != NULL || character == '\'' ||
		   character == '.' || character == ':' || character == 0x2019;
}

static bool
cased_follows(TgString text, int64 offset)
{
	while (offset < text.length)
	{
		pg_wchar character = tg_utf8_next(text, &offset);

		if (!is_case_ignorable(character))
			return is_cased(character);
	}
	return false;
}

static unsigned char *
put(unsigned char *out, pg_wchar character)
{
	return out + pg_utf_mblen(unicode_to_utf8(character, out));
}

static TgString
change_any_case(TgString text, bool upper)
{
	/* No character's other case takes more than twice its bytes. */
	unsigned char *start = palloc(2 * text.length);
	unsigned char *out = start;
	bool after_cased = false;

	for (int64 offset = 0; offset < text.length;)
	{
		pg_wchar character = tg_utf8_next(text, &offset);
		pg_wchar lower[2];

		CHECK_FOR_INTERRUPTS();
		if (upper)
			out = put(out, character == SHARP_S ? character : utf8proc_toupper(character));
		else if (character == CAPITAL_SIGMA && after_cased && !cased_follows(text, offset))
			out = put(out, FINAL_SIGMA);
		else
			for (int i = 0, count = tg_unicode_lower(character, lower); i < count; i++)
				out = put(out, lower[i]);
		if (!upper && !is_case_ignorable(character))
			after_cased = is_cased(character);
	}
	return (TgString){(const char *) start, out - start};
}

TgString
tg_unicode_change_case(TgString text, bool upper)
{
	uint8 first = upper ? 'a' : 'A';
	uint8 bits = 0;
	bool changes = false;
	char *copy;

	for (int64 i = 0; i < text.length; i++)
	{
		bits |= (uint8) text.bytes[i];
		changes |= (uint8) (text.bytes[i] - first) < 26;
	}
	if (IS_HIGHBIT_SET(bits))
		return change_any_case(text, upper);
	if (!changes)
		return text;
	copy = palloc(text.length);
	for (int64 i = 0; i < text.length; i++)
		copy[i] = (char) (text.bytes[i] ^ ((uint8) (text.bytes[i] - first) < 26) << 5);
	return (TgString){copy, text.length};
}
