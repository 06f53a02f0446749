/*
 * name.c
 *	  Reading and writing the names of models.
 *
 * PostgreSQL's own readers of identifiers either raise errors, which the planner must not, or cut
 * long names short, which would make two models one.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"

#include "catalog/name.h"

#define MAX_VERSION_DIGITS 10

static size_t
plain_length(const char *text)
{
	size_t length = 0;

	for (char c; (c = text[length]) != '\0'; length++)
		if (!((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c) ||
			  (length > 0 && ((c >= '0' && c <= '9') || c == '$'))))
			break;
	return length;
}

static const char *
read_identifier(const char **text, char *identifier)
{
	static const char too_long[] = "An identifier is longer than PostgreSQL allows.";
	const char *next = *text;
	size_t length = 0;

	if (*next == '"')
	{
		for (next++; *next != '"' || next[1] == '"'; next += *next == '"' ? 2 : 1)
		{
			if (*next == '\0')
				return "A double quote is not closed.";
			if (length == NAMEDATALEN - 1)
				return too_long;
			identifier[length++] = *next;
		}
		identifier[length] = '\0';
		*text = next + 1;
	}
	else
	{
		length = plain_length(next);
		if (length >= NAMEDATALEN)
			return too_long;
		strcpy(identifier, downcase_identifier(next, (int) length, false, false));
		*text = next + length;
	}
	return length == 0 ? "An identifier is missing." : NULL;
}

const char *
tg_model_name_read(const char *text, TgModelName *name)
{
	const char *problem = read_identifier(&text, name->table);

	strcpy(name->schema, TG_MODELS_SCHEMA);
	name->version = TG_LIVE_VERSION;
	if (problem == NULL && *text == '.')
	{
		text++;
		strcpy(name->schema, name->table);
		problem = read_identifier(&text, name->table);
	}
	if (problem == NULL && *text == '@')
	{
		size_t digits = strspn(++text, "0123456789");
		int64 version = digits > 0 && digits <= MAX_VERSION_DIGITS ? strtoll(text, NULL, 10) : 0;

		if (version < 1 || version > PG_INT32_MAX)
			return "A version is a positive integer.";
		name->version = (int32) version;
		text += digits;
	}
	if (problem == NULL && *text != '\0')
		return "It has characters that an unquoted identifier cannot have.";
	return problem;
}

TgModelName
tg_model_name_parse(const char *text)
{
	TgModelName name;
	const char *problem = tg_model_name_read(text, &name);

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid model name \"%s\"", text),
				errdetail_internal("%s", problem),
				errhint("Write name, schema.name or name@version, with double quotes as in SQL."));
	return name;
}

/* Unlike quote_identifier, this leaves key words alone. */
static void
append_identifier(StringInfo out, const char *identifier)
{
	size_t length = strlen(identifier);

	if (plain_length(identifier) == length &&
		strcmp(downcase_identifier(identifier, (int) length, false, false), identifier) == 0)
	{
		appendStringInfoString(out, identifier);
		return;
	}
	appendStringInfoChar(out, '"');
	for (; *identifier != '\0'; identifier++)
	{
		if (*identifier == '"')
			appendStringInfoChar(out, '"');
		appendStringInfoChar(out, *identifier);
	}
	appendStringInfoChar(out, '"');
}

char *
tg_model_name_base(const TgModelName *name)
{
	StringInfoData out;

	initStringInfo(&out);
	if (strcmp(name->schema, TG_MODELS_SCHEMA) != 0)
	{
		append_identifier(&out, name->schema);
		appendStringInfoChar(&out, '.');
	}
	append_identifier(&out, name->table);
	return out.data;
}

char *
tg_model_name_text(const TgModelName *name)
{
	char *base = tg_model_name_base(name);

	return name->version == TG_LIVE_VERSION ? base : psprintf("%s@%d", base, name->version);
}
