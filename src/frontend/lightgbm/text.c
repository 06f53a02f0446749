/*
 * text.c
 *	  LightGBM's model file, cut into sections of "key=value" lines.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "frontend/lightgbm/text.h"
#include "tensor/number.h"

#define BLANKS " \t"

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool
tg_lightgbm_recognise(const TgFile *file)
{
	size_t skipped = tg_bom_length(file->bytes, file->size);
	char head[64] = {0};
	const char *next = head;

	memcpy(head, file->bytes + skipped, Min(file->size - skipped, sizeof(head) - 1));
	next += strspn(next, BLANKS "\r\n");
	if (!starts_with(next, "tree"))
		return false;
	next += strlen("tree");
	return starts_with(next + strspn(next, BLANKS "\r\n"), "version=");
}

/* Cuts off the next line, without the blanks around it. */
static char *
take_line(char **rest)
{
	char *line = *rest + strspn(*rest, BLANKS "\r\n");
	char *end = line + strcspn(line, "\r\n");

	*rest = end + (*end != '\0');
	while (end > line && strchr(BLANKS, end[-1]) != NULL)
		end--;
	*end = '\0';
	return line;
}

TgLightgbmText
tg_lightgbm_split(const TgFile *file)
{
	TgLightgbmText text = {.header.name = "the header", .trailer.name = "the parameters"};
	TgLightgbmSection *section = &text.header;
	char *rest = palloc(file->size + 1);
	int valid = pg_encoding_verifymbstr(PG_UTF8, file->bytes, (int) file->size);

	if (valid < file->size)
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("LightGBM model is not UTF-8"),
				errdetail("Byte %d is not part of a valid character.", valid));
	memcpy(rest, file->bytes, file->size);
	rest[file->size] = '\0';
	rest += tg_bom_length(file->bytes, file->size);
	while (*rest != '\0')
	{
		char *line = take_line(&rest);

		CHECK_FOR_INTERRUPTS();
		if (section != &text.trailer && starts_with(line, "Tree="))
		{
			section = palloc0(sizeof(TgLightgbmSection));
			section->name = psprintf("tree %d", list_length(text.trees));
			text.trees = lappend(text.trees, section);
		}
		else if (strcmp(line, "end of trees") == 0)
			section = &text.trailer;
		else
			section->lines = lappend(section->lines, line);
	}
	if (section != &text.trailer || (tg_lightgbm_line(section, "parameters:") != NULL &&
									 tg_lightgbm_line(section, "end of parameters") == NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("LightGBM model is cut short"), errdetail("It ends in %s.", section->name));
	return text;
}

void
tg_lightgbm_damaged(const TgLightgbmSection *section, const char *key, const char *expected)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("LightGBM model is damaged"),
			errdetail("Expected %s for \"%s\" in %s.", expected, key, section->name));
}

const char *
tg_lightgbm_line(const TgLightgbmSection *section, const char *prefix)
{
	ListCell *cell;

	foreach(cell, section->lines)
		if (starts_with(lfirst(cell), prefix))
			return (const char *) lfirst(cell) + strlen(prefix);
	return NULL;
}

/* A key with no values may be left out. */
static const char *
values_of(const TgLightgbmSection *section, const char *key)
{
	char prefix[NAMEDATALEN];
	const char *values;

	snprintf(prefix, sizeof(prefix), "%s=", key);
	values = tg_lightgbm_line(section, prefix);
	return values != NULL ? values : "";
}

List *
tg_lightgbm_words(const TgLightgbmSection *section, const char *key, int count)
{
	const char *next = values_of(section, key);
	List *words = NIL;

	while (*(next += strspn(next, " ")) != '\0' && list_length(words) <= count)
	{
		words = lappend(words, pnstrdup(next, strcspn(next, " ")));
		next += strlen(llast(words));
	}
	if (list_length(words) != count)
		tg_lightgbm_damaged(section, key, psprintf("%d values", count));
	return words;
}

double *
tg_lightgbm_numbers(const TgLightgbmSection *section, const char *key, int64 count)
{
	const char *next = values_of(section, key);
	int64 room = Min(count, (int64) strlen(next));
	double *numbers = palloc_extended(sizeof(double) * room, MCXT_ALLOC_HUGE);
	int64 found = 0;

	for (char *end; found < room; next = end)
	{
		CHECK_FOR_INTERRUPTS();
		numbers[found] = tg_strtod(next, &end);
		if (end == next || strchr(BLANKS, *end) == NULL)
			break;
		found++;
	}
	if (found < count || *next != '\0')
		tg_lightgbm_damaged(section, key,
							count == 1 ? "a number" : psprintf(INT64_FORMAT " numbers", count));
	return numbers;
}

int64 *
tg_lightgbm_ints(const TgLightgbmSection *section, const char *key, int64 count, int64 min,
				 int64 max)
{
	double *numbers = tg_lightgbm_numbers(section, key, count);
	int64 *ints = palloc_extended(sizeof(int64) * count, MCXT_ALLOC_HUGE);

	for (int64 i = 0; i < count; i++)
	{
		if (!(numbers[i] >= min && numbers[i] <= max) || numbers[i] != floor(numbers[i]))
			tg_lightgbm_damaged(
				section, key,
				psprintf("integers from " INT64_FORMAT " to " INT64_FORMAT, min, max));
		ints[i] = (int64) numbers[i];
	}
	pfree(numbers);
	return ints;
}
