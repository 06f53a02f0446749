/*
 * pattern.c
 *	  Reading regular expressions, and translating them for PostgreSQL's engine.
 *
 * The translation is pure ASCII, with every class spelt out in code points, so neither the
 * database's encoding nor a locale has a say. Nearly all patterns in models are a run of one class,
 * such as \w\w+; those are matched by a loop over a bitmap, which is many times faster.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "graph/spelling.h"
#include "ops/text/pattern_internal.h"

#define MAX_PATTERN_BYTES 4096

/* A \w takes 16 kB and a \b four times that, and the engine compiles a few megabytes a second. */
#define MAX_TRANSLATION_BYTES (1024 * 1024)

/* RE2's, in which an unassigned character has none. */
#define CATEGORIES                                                                                 \
	"C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs"

/* Each general category but those of surrogates and private use has a character below this. */
#define EVERY_CATEGORY_BELOW 0x2200

typedef struct Parser
{
	const TgNode *node;
	TgString source;
	int64 offset;
	bool ascii;
	List *spelt; /* escapes, since spelling one takes a pass over all of Unicode */
} Parser;

static TG_NORETURN void
refuse(const Parser *parser)
{
	tg_node_error(parser->node, ERRCODE_FEATURE_NOT_SUPPORTED,
				  "the pattern \"%s\" is not supported, at byte %lld",
				  tg_name_text(pnstrdup(parser->source.bytes, parser->source.length)),
				  (long long) parser->offset);
}

static bool
at_end(const Parser *parser)
{
	return parser->offset == parser->source.length;
}

static char
peek(const Parser *parser, int ahead)
{
	return parser->offset + ahead < parser->source.length
			   ? parser->source.bytes[parser->offset + ahead]
			   : '\0';
}

static bool
take(Parser *parser, const char *expected)
{
	for (int i = 0; expected[i] != '\0'; i++)
		if (peek(parser, i) != expected[i])
			return false;
	parser->offset += strlen(expected);
	return true;
}

static pg_wchar
take_character(Parser *parser)
{
	if (at_end(parser))
		refuse(parser);
	return tg_utf8_next(parser->source, &parser->offset);
}

/* Takes from 1 to max_digits digits; -1 if there is none. */
static int64
take_number(Parser *parser, int base, int max_digits)
{
	const char *digits = "0123456789abcdef";
	int64 number = -1;

	for (; max_digits > 0; max_digits--, parser->offset++)
	{
		const char *digit = memchr(digits, pg_ascii_tolower(peek(parser, 0)), base);

		if (digit == NULL)
			break;
		number = Max(number, 0) * base + (digit - digits);
	}
	return number;
}

static pg_wchar
take_code(Parser *parser, int digits)
{
	bool braced = take(parser, "{");
	int64 code = take_number(parser, 16, braced ? 6 : digits);

	if (code < 0 || code > TG_LAST_CHARACTER || (braced && !take(parser, "}")))
		refuse(parser);
	return (pg_wchar) code;
}

static void
take_category(Parser *parser, Part *part)
{
	bool braced = take(parser, "{");

	part->category[0] = (char) take_character(parser);
	if (braced && peek(parser, 0) != '}')
		part->category[1] = (char) take_character(parser);
	if (!tg_spelling_has(CATEGORIES, part->category) || (braced && !take(parser, "}")))
		refuse(parser);
}

/* One character, or an escape. */
static Part *
take_part(Parser *parser)
{
	static const char controls[] = "t\tn\nr\rf\fv\va\a";
	Part *part = palloc0(sizeof(Part));
	bool escaped = take(parser, "\\");
	pg_wchar character = take_character(parser);

	if (escaped && character < 128 && isalnum(character))
	{
		if (strchr("wWdDsSpP", character) != NULL)
		{
			tg_unicode_require(parser->node);
			part->ascii = parser->ascii && character != 'p' && character != 'P';
			part->escape = (char) character;
			if (character == 'p' || character == 'P')
				take_category(parser, part);
		}
		else if (strchr("xuU", character) != NULL)
			character = take_code(parser, character == 'x' ? 2 : character == 'u' ? 4 : 8);
		else if (strchr(controls, character) != NULL)
			character = (unsigned char) strchr(controls, character)[1];
		else
			refuse(parser);
	}
	part->first = part->last = character;
	return part;
}

/* A bracket expression, a dot, an escape or a character. */
static Class
take_class(Parser *parser)
{
	static const Part newline = {'\n', '\n'};
	Class class = {NIL};

	if (take(parser, "."))
		return (Class){list_make1(unconstify(Part *, &newline)), true};
	if (!take(parser, "["))
		return (Class){list_make1(take_part(parser))};
	class.negated = take(parser, "^");
	do
	{
		Part *part;

		if (take(parser, "[:"))
			refuse(parser);
		part = take_part(parser);
		if (part->escape == '\0' && peek(parser, 1) != ']' && take(parser, "-"))
		{
			const Part *end = take_part(parser);

			if (end->escape != '\0' || end->first < part->first)
				refuse(parser);
			part->last = end->first;
		}
		class.parts = lappend(class.parts, part);
	} while (!take(parser, "]"));
	return class;
}

static bool
is_operator(char c)
{
	return c != '\0' && strchr("()|*+?{^$", c) != NULL;
}

/* Reads the whole pattern as a run: a class, perhaps repeated, perhaps between \b and \b. */
static bool
parse_run(Parser parser, TgPattern *pattern)
{
	bool bounded = take(&parser, "\\b");
	int64 start = parser.offset;
	const char *spelling;

	if (at_end(&parser) || is_operator(peek(&parser, 0)) ||
		(peek(&parser, 0) == '\\' && strchr("ABZbz", peek(&parser, 1)) != NULL))
		return false;
	pattern->class = take_class(&parser);
	spelling = pnstrdup(parser.source.bytes + start, parser.offset - start);
	for (pattern->min = 1; take(&parser, spelling);)
		pattern->min++;
	pattern->max = PG_INT64_MAX;
	if (take(&parser, "{"))
	{
		pattern->min += take_number(&parser, 10, 3) - 1;
		if (pattern->min < 1 || !take(&parser, ",}"))
			return false;
	}
	else if (!take(&parser, "+"))
		pattern->max = pattern->min;

	/* A whole run of word characters has boundaries at both ends anyway. */
	bounded |= take(&parser, "\\b");
	if (bounded && (strcmp(spelling, "\\w") != 0 || pattern->max != PG_INT64_MAX))
		return false;
	for (pg_wchar character = 0; character < lengthof(pattern->ascii); character++)
		pattern->ascii[character] = tg_class_has(&pattern->class, character);
	return at_end(&parser);
}

static void
append_range(StringInfo out, pg_wchar first, pg_wchar last)
{
	appendStringInfo(out, "\\U%08x-\\U%08x", first, last);
}

static const char *
spell_escape(Parser *parser, const Part *escape)
{
	StringInfoData ranges;
	Part *spelt;
	ListCell *cell;

	foreach(cell, parser->spelt)
	{
		spelt = lfirst(cell);
		if (spelt->escape == escape->escape && strcmp(spelt->category, escape->category) == 0)
			return spelt->ranges;
	}
	initStringInfo(&ranges);
	for (pg_wchar first = 0; first <= TG_LAST_CHARACTER; first++)
	{
		pg_wchar end = first;

		CHECK_FOR_INTERRUPTS();
		while (end <= TG_LAST_CHARACTER && tg_part_has(escape, end))
			end++;
		if (end > first)
			append_range(&ranges, first, end - 1);
		first = end;
	}
	spelt = memcpy(palloc(sizeof(Part)), escape, sizeof(Part));
	spelt->ranges = ranges.data;
	parser->spelt = lappend(parser->spelt, spelt);
	return spelt->ranges;
}

static void
append_class(StringInfo out, Parser *parser, Class class)
{
	ListCell *cell;

	appendStringInfoString(out, class.negated ? "[^" : "[");
	foreach(cell, class.parts)
	{
		const Part *part = lfirst(cell);

		if (part->escape == '\0')
			append_range(out, part->first, part->last);
		else
			appendStringInfoString(out, spell_escape(parser, part));
	}
	appendStringInfoChar(out, ']');
}

static void
append_boundary(StringInfo out, Parser *parser)
{
	StringInfoData word;

	tg_unicode_require(parser->node);
	initStringInfo(&word);
	append_class(&word, parser,
				 (Class){list_make1((&(Part){.escape = 'w', .ascii = parser->ascii}))});
	appendStringInfo(out, "(?:(?<=%s)(?!%s)|(?<!%s)(?=%s))", word.data, word.data, word.data,
					 word.data);
}

/* Lazy quantifiers are refused: here one would change how the whole pattern matches. */
static void
append_quantifier(StringInfo out, Parser *parser)
{
	int64 start = parser->offset;

	if (take_character(parser) == '{')
	{
		if (take_number(parser, 10, 3) < 0)
			refuse(parser);
		if (take(parser, ","))
			take_number(parser, 10, 3);
		if (!take(parser, "}"))
			refuse(parser);
	}
	if (peek(parser, 0) == '?' || peek(parser, 0) == '+')
		refuse(parser);
	appendBinaryStringInfo(out, parser->source.bytes + start, parser->offset - start);
}

static text *
translate_pattern(Parser *parser)
{
	StringInfoData out;
	int open_groups = 0;

	initStringInfo(&out);
	while (!at_end(parser))
	{
		char next = peek(parser, 0);

		if (take(parser, "(?:") || take(parser, "("))
		{
			if (peek(parser, 0) == '?')
				refuse(parser);
			appendStringInfoString(&out, "(?:");
			open_groups++;
		}
		else if (next == ')' && --open_groups < 0)
			refuse(parser);
		else if (take(parser, "\\b"))
			append_boundary(&out, parser);
		else if (next == ')' || next == '|' || next == '^' || next == '$')
			appendStringInfoChar(&out, (char) take_character(parser));
		else if (is_operator(next))
			append_quantifier(&out, parser);
		else
			append_class(&out, parser, take_class(parser));
		if (out.len > MAX_TRANSLATION_BYTES)
			tg_node_error(parser->node, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
						  "the pattern has too many Unicode classes and word boundaries");
	}
	return cstring_to_text_with_len(out.data, out.len);
}

/* What a piece of a pattern can start with, and whether it can be empty. */
typedef struct Start
{
	List *classes;
	bool optional;
} Start;

static bool
can_start_with(const Start *start, pg_wchar character)
{
	ListCell *cell;

	foreach(cell, start->classes)
		if (tg_class_has(lfirst(cell), character))
			return true;
	return false;
}

/* Whether a class of one starts a range at a character that both can start with. */
static bool
share_range(const Start *one, const Start *other)
{
	ListCell *class;
	ListCell *cell;

	foreach(class, one->classes)
		foreach(cell, ((Class *) lfirst(class))->parts)
		{
			pg_wchar first = ((Part *) lfirst(cell))->first;

			if (can_start_with(one, first) && can_start_with(other, first))
				return true;
		}
	return false;
}

static bool
overlap(const Start *one, const Start *other)
{
	for (pg_wchar character = 0; character < EVERY_CATEGORY_BELOW; character++)
		if (can_start_with(other, character) && can_start_with(one, character))
			return true;
	return share_range(one, other) || share_range(other, one);
}

static Start read_alternatives(Parser *parser);

static Start
read_sequence(Parser *parser)
{
	Start start = {NIL, true};

	while (!at_end(parser) && peek(parser, 0) != '|' && peek(parser, 0) != ')')
	{
		Start item = {NIL, true};

		if (take(parser, "(?:") || take(parser, "("))
		{
			item = read_alternatives(parser);
			take(parser, ")");
		}
		else if (!take(parser, "\\b") && !take(parser, "^") && !take(parser, "$"))
		{
			Class *class = palloc(sizeof(Class));

			*class = take_class(parser);
			item = (Start){list_make1(class), false};
		}
		if (take(parser, "{"))
		{
			item.optional |= take_number(parser, 10, 3) == 0;
			while (take_character(parser) != '}')
				;
		}
		else if (!take(parser, "+"))
			item.optional |= take(parser, "?") || take(parser, "*");
		if (start.optional)
			start = (Start){list_concat(start.classes, item.classes), item.optional};
	}
	return start;
}

/*
 * Python takes the first alternative that matches, and the engine the longest. So a pattern is
 * refused unless the next character decides among them.
 */
static Start
read_alternatives(Parser *parser)
{
	Start start;

	check_stack_depth();
	start = read_sequence(parser);
	while (take(parser, "|"))
	{
		Start next = read_sequence(parser);

		if (start.optional || overlap(&start, &next))
			tg_node_error(
				parser->node, ERRCODE_FEATURE_NOT_SUPPORTED,
				"the pattern \"%s\" has alternatives that can start with the same character",
				tg_name_text(pnstrdup(parser->source.bytes, parser->source.length)));
		start = (Start){list_concat(start.classes, next.classes), next.optional};
	}
	return start;
}

static void
check_length(const TgNode *node, TgString source)
{
	if (source.length > MAX_PATTERN_BYTES)
		tg_node_error(node, ERRCODE_PROGRAM_LIMIT_EXCEEDED, "a pattern can have at most %d bytes",
					  MAX_PATTERN_BYTES);
}

const TgPattern *
tg_pattern_compile(const TgNode *node, TgString source)
{
	TgPattern *pattern = palloc0(sizeof(TgPattern));
	Parser parser = {node, source};

	check_length(node, source);
	take(&parser, "(?u)");
	if (!parse_run(parser, pattern))
	{
		Parser again = parser;

		pattern->translation = translate_pattern(&parser);
		tg_pattern_engine(pattern);
		read_alternatives(&again);
	}
	return pattern;
}

const TgPattern *
tg_pattern_compile_whole(const TgNode *node, TgString source)
{
	TgPattern *pattern = palloc0(sizeof(TgPattern));
	Parser parser = {node, source, .ascii = true};

	check_length(node, source);
	pattern->translation =
		cstring_to_text(psprintf("^(?:%s)$", text_to_cstring(translate_pattern(&parser))));
	tg_pattern_engine(pattern);
	return pattern;
}
