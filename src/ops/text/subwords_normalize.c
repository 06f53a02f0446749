/*
 * subwords_normalize.c
 *	  BERT's normalisation, NFC, and the classes of characters that subword tokenizers go by.
 */
#include "postgres.h"

#include "common/unicode_norm.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "ops/text/subwords.h"
#include "ops/text/unicode.h"

#define REPLACEMENT_CHARACTER 0xFFFD
#define NEXT_LINE 0x85
#define CANADIAN_CHI_SIGN 0x166D
#define HANUNOO_PAMUDPOD 0x1734
#define SHARADA_SANDHI_MARK 0x111C9

/* No character below the first combining mark joins the one before it, nor does an ideograph. */
#define FIRST_COMBINING_MARK 0x300

/* Ordering marks takes quadratic time, so a longer run is composed in pieces. */
#define MAX_COMPOSED_RUN 1024

typedef struct Range
{
	pg_wchar first;
	pg_wchar last;
} Range;

/* What BERT counts as Chinese. */
static const Range ideographs[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
								   {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
								   {0x2F800, 0x2FA1F}};

/* The marks, punctuation and format characters in these came after Unicode 8. */
static const Range newer[] = {
	{0x61D, 0x61D},		{0x7FD, 0x7FD},		{0x890, 0x8E2},		{0x9FD, 0x9FE},
	{0xA76, 0xA76},		{0xAFA, 0xAFF},		{0xB55, 0xB55},		{0xC04, 0xC3C},
	{0xC77, 0xC77},		{0xC84, 0xC84},		{0xD00, 0xD00},		{0xD3B, 0xD3C},
	{0xD81, 0xD81},		{0xEBA, 0xEBA},		{0xECE, 0xECE},		{0x180F, 0x1886},
	{0x1ABF, 0x1ACE},	{0x1B7D, 0x1B7E},	{0x1DF6, 0x1DFB},	{0x2E43, 0x2E5D},
	{0xA82C, 0xA82C},	{0xA8C5, 0xA8C5},	{0xA8FF, 0xA8FF},	{0xA9BD, 0xA9BD},
	{0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF},
	{0x1123E, 0x11241}, {0x1133B, 0x1133B}, {0x11438, 0x1145E}, {0x11660, 0x1166C},
	{0x116B9, 0x116B9}, {0x1182F, 0x11FFF}, {0x12FF1, 0x13455}, {0x16E97, 0x16F4F},
	{0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E95F}};

static int
compare_with_range(const void *character, const void *range)
{
	pg_wchar value = *(const pg_wchar *) character;

	return (value > ((const Range *) range)->last) - (value < ((const Range *) range)->first);
}

#define IS_AMONG(character, ranges)                                                                \
	(bsearch(&(character), ranges, lengthof(ranges), sizeof(Range), compare_with_range) != NULL)

/* The library's BERT code goes by the categories of Unicode 8, so the ids do too. */
static const char *
category(pg_wchar character)
{
	if (character == CANADIAN_CHI_SIGN || character == SHARADA_SANDHI_MARK)
		return "Po";
	if (character == HANUNOO_PAMUDPOD)
		return "Mn";
	return IS_AMONG(character, newer) ? "Cn" : tg_unicode_category(character);
}

bool
tg_subwords_is_space(uint32 character)
{
	if (character < 0x80)
		return character == ' ' || (character >= '\t' && character <= '\r');
	return character == NEXT_LINE || tg_unicode_category(character)[0] == 'Z';
}

bool
tg_subwords_is_punctuation(uint32 character)
{
	if (character < 0x80)
		return character > ' ' && character < 0x7F && !(character >= '0' && character <= '9') &&
			   (character | 0x20) - 'a' >= 26;
	return category(character)[0] == 'P';
}

static bool
is_control(pg_wchar character)
{
	const char *kind = category(character);

	return kind[0] == 'C' && kind[1] != 'n' && character != '\t' && character != '\n' &&
		   character != '\r';
}

static void
append_character(StringInfo out, pg_wchar character)
{
	unsigned char bytes[MAX_MULTIBYTE_CHAR_LEN];

	appendBinaryStringInfo(out, (const char *) bytes,
						   pg_utf_mblen(unicode_to_utf8(Min(character, TG_LAST_CHARACTER), bytes)));
}

static void
append_composed(StringInfo out, pg_wchar *run, int count)
{
	pg_wchar *composed = run;

	run[count] = 0;
	if (count > 1 || run[0] >= FIRST_COMBINING_MARK)
		composed = unicode_normalize(UNICODE_NFC, run);
	if (count > 0 && run[0] == 0)
		appendStringInfoChar(out, '\0');
	for (const pg_wchar *next = composed; *next != 0; next++)
		append_character(out, *next);
	if (composed != run)
		pfree(composed);
}

static TgString
compose(TgString text)
{
	pg_wchar run[MAX_COMPOSED_RUN + 1];
	StringInfoData out;
	int count = 0;

	initStringInfo(&out);
	for (int64 offset = 0; offset < text.length;)
	{
		pg_wchar character = tg_utf8_next(text, &offset);

		CHECK_FOR_INTERRUPTS();
		if (count == MAX_COMPOSED_RUN || character < FIRST_COMBINING_MARK ||
			IS_AMONG(character, ideographs))
		{
			append_composed(&out, run, count);
			count = 0;
		}
		run[count++] = character;
	}
	append_composed(&out, run, count);
	return (TgString){out.data, out.len};
}

static void
append_normalized(StringInfo out, pg_wchar character, int steps)
{
	pg_wchar parts[TG_MAX_DECOMPOSITION] = {character};
	bool strips = (steps & TG_NORMALIZE_STRIP_ACCENTS) != 0;
	bool spaced = (steps & TG_NORMALIZE_SPACE_CHINESE) && IS_AMONG(character, ideographs);
	int count = strips ? tg_unicode_decompose(character, parts) : 1;

	if (spaced)
		appendStringInfoChar(out, ' ');
	for (int i = 0; i < count; i++)
	{
		pg_wchar lower[2] = {parts[i]};
		int nlower = (steps & TG_NORMALIZE_LOWER_CASE) ? tg_unicode_lower(parts[i], lower) : 1;

		for (int j = 0; j < nlower && !(strips && strcmp(category(parts[i]), "Mn") == 0); j++)
			append_character(out, lower[j]);
	}
	if (spaced)
		appendStringInfoChar(out, ' ');
}

TgString
tg_subwords_normalize(TgString text, int steps)
{
	bool cleans = (steps & TG_NORMALIZE_CLEAN) != 0;
	StringInfoData out;

	if (steps & TG_NORMALIZE_COMPOSE)
		text = compose(text);
	if ((steps & ~TG_NORMALIZE_COMPOSE) == 0)
		return text;
	initStringInfo(&out);
	for (int64 offset = 0; offset < text.length;)
	{
		pg_wchar character = tg_utf8_next(text, &offset);

		CHECK_FOR_INTERRUPTS();
		if (character >= ' ' && character < 0x7F)
			appendStringInfoCharMacro(
				&out,
				(char) ((steps & TG_NORMALIZE_LOWER_CASE) && character - 'A' < 26 ? character | 0x20
																				  : character));
		else if (!cleans || !(is_control(character) || character == REPLACEMENT_CHARACTER))
			append_normalized(&out, cleans && tg_subwords_is_space(character) ? ' ' : character,
							  steps);
	}
	return (TgString){out.data, out.len};
}
