/*
 * tokenizer.c
 *	  com.microsoft's Tokenizer, which scikit-learn's converter puts before TfIdfVectorizer.
 *
 * Tokens are either the matches of one pattern, or what is left between the matches of each
 * separator in turn. The output has one more axis, padded to the longest text's tokens.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/onnx.h"
#include "ops/call.h"
#include "ops/text/pattern.h"
#include "ops/text/tokenizer.h"
#include "ops/text/unicode.h"

struct TgTokenizer
{
	const TgPattern *token; /* NULL if there are separators */
	List *separators;
	int64 min_characters;
	bool mark; /* with ASCII's start and end of text */
	TgString padding;
};

const TgTokenizer *
tg_tokenizer_create(const TgNode *node)
{
	TgTokenizer *tokenizer = palloc0(sizeof(TgTokenizer));
	const char *token = tg_node_string(node, "tokenexp", "");
	int64 count;
	const TgString *separators = tg_node_strings(node, "separators", &count);

	if ((count > 0) == (token[0] != '\0'))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it needs either \"tokenexp\" or \"separators\"");
	if (count == 1 && separators[0].length == 0)
		token = "[\\x00-\\U0010ffff]";
	if (token[0] != '\0')
		tokenizer->token = tg_pattern_compile(node, tg_string(token));
	for (int64 i = 0; i < count && tokenizer->token == NULL; i++)
		tokenizer->separators =
			lappend(tokenizer->separators,
					unconstify(TgPattern *, tg_pattern_compile(node, separators[i])));
	tokenizer->min_characters = tg_node_int(node, "mincharnum", 1);
	tokenizer->mark = tg_node_int(node, "mark", 0) != 0;
	tokenizer->padding = tg_string(tg_node_string(node, "pad_value", ""));
	return tokenizer;
}

static inline void
append(TgTokens *tokens, TgString token)
{
	CHECK_FOR_INTERRUPTS();
	if (tokens->count == tokens->capacity)
	{
		size_t bytes;

		tokens->capacity = Max(2 * tokens->capacity, 64);
		bytes = tokens->capacity * sizeof(TgString);
		tg_memory_check((double) bytes);
		tokens->items = tokens->items ? repalloc_huge(tokens->items, bytes) : palloc(bytes);
	}
	tokens->items[tokens->count++] = token;
}

static inline void
append_if_long_enough(const TgTokenizer *tokenizer, TgTokens *tokens, TgString token)
{
	int64 offset = 0;

	for (int64 n = 1; n < tokenizer->min_characters && offset < token.length; n++)
		tg_utf8_next(token, &offset);
	if (offset < token.length)
		append(tokens, token);
}

static void
separate(const TgTokenizer *tokenizer, int separator, TgString text, TgTokens *tokens)
{
	TgMatcher matcher;
	TgString match;
	const char *start = text.bytes;

	if (separator == list_length(tokenizer->separators) || text.length == 0)
	{
		append_if_long_enough(tokenizer, tokens, text);
		return;
	}
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	matcher = tg_matcher(list_nth(tokenizer->separators, separator), text);
	for (; tg_matcher_next(&matcher, &match); start = match.bytes + match.length)
		separate(tokenizer, separator + 1, (TgString){start, match.bytes - start}, tokens);
	separate(tokenizer, separator + 1, (TgString){start, text.bytes + text.length - start}, tokens);
}

void
tg_tokenizer_split(const TgTokenizer *tokenizer, TgString text, TgTokens *tokens)
{
	TgMatcher matcher = tg_matcher(tokenizer->token, text);
	TgString match;

	if (tokenizer->mark)
		append(tokens, tg_string("\2"));
	if (tokenizer->token == NULL)
		separate(tokenizer, 0, text, tokens);
	else
		while (tg_matcher_next(&matcher, &match))
			append_if_long_enough(tokenizer, tokens, match);
	if (tokenizer->mark)
		append(tokens, tg_string("\3"));
}

typedef struct Tokenized
{
	const TgTokenizer *tokenizer;
	TgTokens tokens;
	int64 *ends; /* of each text's tokens */
} Tokenized;

/* Translating a pattern can take milliseconds, so it is kept from row to row. */
static const TgTokenizer *
tokenizer_for(const TgCall *call)
{
	if (call->memo == NULL)
		return tg_tokenizer_create(call->node);
	if (*call->memo == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(call->memo_context);

		*call->memo = unconstify(TgTokenizer *, tg_tokenizer_create(call->node));
		MemoryContextSwitchTo(previous);
	}
	return *call->memo;
}

/* The shape is known only once the work is done, which leaves run to lay the tokens out. */
static bool
infer_tokenizer(TgCall *call)
{
	const TgTensor *x = call->in[0];
	int64 count = tg_type_count(&x->type);
	Tokenized *result = palloc0(sizeof(Tokenized));
	int64 longest = 0;

	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING));
	tg_expect_rank(call->node, 0, 1, 2);
	result->tokenizer = tokenizer_for(call);
	if (x->data == NULL)
		return false;
	result->ends = tg_memory_allocate(count * sizeof(int64));
	for (int64 i = 0; i < count; i++)
	{
		int64 start = result->tokens.count;

		tg_tokenizer_split(result->tokenizer, ((const TgString *) x->data)[i], &result->tokens);
		result->ends[i] = result->tokens.count;
		longest = Max(longest, result->tokens.count - start);
	}
	call->params = result;
	call->out[0] = x->type;
	call->out[0].dims[call->out[0].rank++] = longest;
	return true;
}

static void
run_tokenizer(const TgRun *run)
{
	const Tokenized *result = run->params;
	int64 count = tg_type_count(run->in[0].type);
	int64 width = run->out[0].type->dims[run->out[0].type->rank - 1];
	TgString *out = run->out[0].data;
	int64 next = 0;

	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int64 column = 0; column < width; column++)
			*out++ =
				next < result->ends[i] ? result->tokens.items[next++] : result->tokenizer->padding;
	}
}

static const TgOp tokenizer_ops[] = {
	{.name = "Tokenizer",
	 .domain = TG_DOMAIN_MICROSOFT,
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = TG_TOKENIZER_ATTRIBUTES,
	 .infer = infer_tokenizer,
	 .run = run_tokenizer},
};

TG_REGISTER_OPS(tokenizer_ops);
