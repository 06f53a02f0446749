/*
 * subwords.c
 *	  What the subword tokenizers share: added tokens, truncation and templates.
 *
 * The work is done in infer, since the outputs' length is its result. A tokenizer is read from its
 * node once for a runner, and kept in the call's memo.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/call.h"
#include "ops/text/subwords.h"
#include "ops/text/unicode.h"

typedef struct AddedToken
{
	TgString text;
	int64 id;
	int64 flags;
} AddedToken;

/* Those that are matched before normalisation, or those after; by first byte, the longest first. */
typedef struct AddedTokens
{
	AddedToken *tokens;
	int starts[256 + 1];
} AddedTokens;

typedef struct Template
{
	const int64 *items; /* an id or a text, then a type id */
	int64 count;
	int64 specials;
} Template;

typedef struct Tokenizer
{
	const TgSubwordMethod *method;
	const void *state;
	int normalize;
	AddedTokens raw;
	AddedTokens normalized;
	Template templates[2]; /* for one text, and for two */
	int64 max_tokens;
	bool truncate_left;
} Tokenizer;

void
tg_token_ids_grow(TgTokenIds *tokens)
{
	size_t bytes;

	tokens->capacity = Max(2 * tokens->capacity, 128);
	bytes = tokens->capacity * sizeof(int64);
	tg_memory_check((double) bytes);
	tokens->ids = tokens->ids ? repalloc_huge(tokens->ids, bytes) : palloc(bytes);
}

static int
compare_added(const void *left, const void *right)
{
	const TgString *a = &((const AddedToken *) left)->text;
	const TgString *b = &((const AddedToken *) right)->text;

	if (a->bytes[0] != b->bytes[0])
		return (uint8) a->bytes[0] - (uint8) b->bytes[0];
	return (a->length < b->length) - (a->length > b->length);
}

static void
read_added(const TgNode *node, int normalize, bool normalized, AddedTokens *added)
{
	int64 counts[3];
	const TgString *texts = tg_node_strings(node, "added", &counts[0]);
	const int64 *ids = tg_node_ints(node, "added_ids", &counts[1]);
	const int64 *flags = tg_node_ints(node, "added_flags", &counts[2]);
	int count = 0;

	if (counts[1] != counts[0] || counts[2] != counts[0])
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "each added token needs an id and flags");
	added->tokens = palloc(sizeof(AddedToken) * counts[0]);
	for (int64 i = 0; i < counts[0]; i++)
	{
		AddedToken token = {normalized ? tg_subwords_normalize(texts[i], normalize) : texts[i],
							ids[i], flags[i]};

		if (((flags[i] & TG_ADDED_NORMALIZED) != 0) != normalized || token.text.length == 0)
			continue;
		added->tokens[count++] = token;
		added->starts[(uint8) token.text.bytes[0] + 1]++;
	}
	qsort(added->tokens, count, sizeof(AddedToken), compare_added);
	for (int byte = 0; byte < 256; byte++)
		added->starts[byte + 1] += added->starts[byte];
}

static Template
read_template(const TgNode *node, const char *name, int ntexts)
{
	int64 length;
	const int64 *items = tg_node_ints(node, name, &length);
	Template template = {.items = items, .count = length / 2};
	int seen[2] = {0};
	bool valid = length % 2 == 0;

	for (int64 i = 0; i < template.count; i++)
	{
		int64 id = template.items[2 * i];

		if (id >= 0)
			template.specials++;
		else if (id >= -ntexts)
			seen[-id - 1]++;
		else
			valid = false;
	}
	if (!valid || seen[0] != 1 || seen[1] != ntexts - 1)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "the template \"%s\" must have each text once", name);
	return template;
}

static Tokenizer *
create_tokenizer(const TgCall *call, const TgSubwordMethod *method)
{
	const TgNode *node = call->node;
	Tokenizer *tokenizer = palloc0(sizeof(Tokenizer));

	tg_unicode_require(node);
	tokenizer->method = method;
	tokenizer->state = method->create(call);
	tokenizer->normalize = (int) tg_node_int(node, "normalize", 0);
	read_added(node, tokenizer->normalize, false, &tokenizer->raw);
	read_added(node, tokenizer->normalize, true, &tokenizer->normalized);
	tokenizer->templates[0] = read_template(node, "single", 1);
	tokenizer->templates[1] = read_template(node, "pair", 2);
	tokenizer->max_tokens = tg_node_int(node, "max_tokens", PG_INT64_MAX);
	tokenizer->truncate_left = tg_node_int(node, "truncate_left", 0) != 0;
	return tokenizer;
}

static pg_wchar
character_at(TgString text, int64 offset)
{
	return tg_utf8_next(text, &offset);
}

/* Where the character before offset starts, which is not before limit. */
static int64
step_back(TgString text, int64 offset, int64 limit)
{
	while (--offset > limit && ((uint8) text.bytes[offset] & 0xC0) == 0x80)
		;
	return offset;
}

static bool
is_word_character(pg_wchar character)
{
	const char *category = tg_unicode_category(character);

	return category[0] == 'L' || category[0] == 'M' || strstr("Nd Nl Pc", category) != NULL;
}

static const AddedToken *
added_token_at(const AddedTokens *added, TgString text, int64 offset)
{
	uint8 first = text.bytes[offset];

	for (int i = added->starts[first]; i < added->starts[first + 1]; i++)
	{
		const TgString *token = &added->tokens[i].text;

		CHECK_FOR_INTERRUPTS();
		if (token->length <= text.length - offset &&
			memcmp(token->bytes, text.bytes + offset, token->length) == 0)
			return &added->tokens[i];
	}
	return NULL;
}

static bool
is_within_word(TgString text, int64 start, int64 end)
{
	return (start > 0 && is_word_character(character_at(text, step_back(text, start, 0)))) ||
		   (end < text.length && is_word_character(character_at(text, end)));
}

static void split_at_added(const Tokenizer *tokenizer, const AddedTokens *added, TgString text,
						   TgTokenIds *tokens);

/* Takes what lies between added tokens one step further. */
static void
split_between(const Tokenizer *tokenizer, const AddedTokens *added, TgString text,
			  TgTokenIds *tokens)
{
	if (text.length == 0 || tokens->count >= tokens->enough)
		return;
	if (added == &tokenizer->raw)
		split_at_added(tokenizer, &tokenizer->normalized,
					   tg_subwords_normalize(text, tokenizer->normalize), tokens);
	else
		tokenizer->method->split(tokenizer->state, text, tokens);
}

static void
split_at_added(const Tokenizer *tokenizer, const AddedTokens *added, TgString text,
			   TgTokenIds *tokens)
{
	int64 done = 0;

	for (int64 at = 0;
		 at < text.length && added->starts[256] > 0 && tokens->count < tokens->enough;)
	{
		const AddedToken *token = added_token_at(added, text, at);
		int64 start = at;

		CHECK_FOR_INTERRUPTS();
		at += token ? token->text.length : 1;
		if (token == NULL ||
			((token->flags & TG_ADDED_SINGLE_WORD) && is_within_word(text, start, at)))
			continue;
		while ((token->flags & TG_ADDED_STRIP_LEFT) && start > done &&
			   tg_subwords_is_space(character_at(text, step_back(text, start, done))))
			start = step_back(text, start, done);
		while ((token->flags & TG_ADDED_STRIP_RIGHT) && at < text.length &&
			   tg_subwords_is_space(character_at(text, at)))
			tg_utf8_next(text, &at);
		split_between(tokenizer, added, (TgString){text.bytes + done, start - done}, tokens);
		tg_token_ids_add(tokens, token->id);
		done = at;
	}
	if (done < text.length)
		split_between(tokenizer, added, (TgString){text.bytes + done, text.length - done}, tokens);
}

/* The longer text gives way until the two are alike, and then keeps any odd token. */
static void
truncate_texts(TgTokenIds *texts, int64 room, bool from_left)
{
	int longer = texts[0].count <= texts[1].count;
	int64 kept[2];

	kept[!longer] = Min(texts[!longer].count, room / 2);
	kept[longer] = Min(texts[longer].count, room - kept[!longer]);
	for (int i = 0; i < 2; i++)
	{
		if (from_left && kept[i] > 0)
			texts[i].ids += texts[i].count - kept[i];
		texts[i].count = kept[i];
	}
}

/* The ids, and then as many type ids. */
static int64 *
fill_template(const Template *template, const TgTokenIds *texts, int64 length)
{
	int64 *ids = tg_memory_allocate(2 * length * sizeof(int64));
	int64 place = 0;

	for (const int64 *item = template->items; item < template->items + 2 * template->count;
		 item += 2)
	{
		const TgTokenIds *text = item[0] < 0 ? &texts[-item[0] - 1] : NULL;

		for (int64 i = 0; i < (text ? text->count : 1); i++, place++)
		{
			ids[place] = text ? text->ids[i] : item[0];
			ids[length + place] = item[1];
		}
	}
	return ids;
}

static const Tokenizer *
tokenizer_of(const TgCall *call, const TgSubwordMethod *method)
{
	MemoryContext previous;

	if (call->memo == NULL)
		return create_tokenizer(call, method);
	previous = MemoryContextSwitchTo(call->memo_context);
	if (*call->memo == NULL)
		*call->memo = create_tokenizer(call, method);
	MemoryContextSwitchTo(previous);
	return *call->memo;
}

bool
tg_subwords_infer(TgCall *call, const TgSubwordMethod *method)
{
	const TgString *strings = call->in[0]->data;
	int64 ntexts = tg_type_count(&call->in[0]->type);
	TgTokenIds texts[2] = {{0}};
	const Tokenizer *tokenizer;
	const Template *template;
	int64 room;
	int64 length;

	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING));
	if (strings == NULL)
		return false;
	if (ntexts != 1 && ntexts != 2)
		tg_node_error(call->node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected one text or a pair, found %lld texts", (long long) ntexts);
	tokenizer = tokenizer_of(call, method);
	template = &tokenizer->templates[ntexts - 1];
	if (tokenizer->max_tokens < template->specials)
		tg_node_error(call->node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "max_tokens leaves no room for the %lld special tokens",
					  (long long) template->specials);

	room = tokenizer->max_tokens - template->specials;
	for (int i = 0; i < ntexts; i++)
	{
		texts[i].enough = ntexts == 1 && !tokenizer->truncate_left ? room : PG_INT64_MAX;
		split_at_added(tokenizer, &tokenizer->raw, strings[i], &texts[i]);
	}
	truncate_texts(texts, room, tokenizer->truncate_left);
	length = template->specials + texts[0].count + texts[1].count;
	call->params = fill_template(template, texts, length);
	for (int i = 0; i < call->noutputs; i++)
		call->out[i] = TG_TYPE(TG_INT64, 1, length);
	return true;
}

void
tg_subwords_run(const TgRun *run)
{
	size_t bytes = tg_type_bytes(run->out[0].type);

	for (int i = 0; i < run->noutputs; i++)
		memcpy(run->out[i].data, (const char *) run->params + i * bytes, bytes);
}
