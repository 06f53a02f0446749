/*
 * tfidf.c
 *	  TfIdfVectorizer: counts the n-grams of a pool in rows of words or numbers.
 *
 * The pool is a trie. One table numbers its words, and another leads from a trie node and a word to
 * the next node; a unigram's node is its word's number. Behind a Tokenizer the two become one op,
 * CountTokens, whose shape no longer depends on the text, so that rows run as a batch.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/builder.h"
#include "ops/call.h"
#include "ops/keys.h"
#include "ops/store.h"
#include "ops/text/tokenizer.h"

typedef enum Weighting
{
	MODE_TF,
	MODE_IDF,
	MODE_TFIDF
} Weighting;

/* The packed pool: this, the columns, the table of words and the table of edges. */
typedef struct Trie
{
	size_t words; /* offsets */
	size_t edges;
	int32 columns[FLEXIBLE_ARRAY_MEMBER]; /* by node: 1 + the output's column, or 0 */
} Trie;

typedef struct Vectorizer
{
	const TgNode *node;
	Weighting mode;
	int64 min_length;
	int64 max_length;
	int64 max_skip;
	TgTensor pool;
	const int64 *starts; /* in the pool, of the n-grams of each length */
	int64 nlengths;
	const int64 *columns; /* for each n-gram */
	int64 ngrams;
	const float *weights; /* by column; may be NULL */
	int64 width;
	const Trie *trie;
	const TgTokenizer *tokenizer; /* CountTokens' */
} Vectorizer;

static int64
end_of_length(const Vectorizer *vectorizer, int64 length)
{
	return length < vectorizer->nlengths ? vectorizer->starts[length]
										 : vectorizer->pool.type.dims[0];
}

static void
check_pool(Vectorizer *vectorizer)
{
	const TgNode *node = vectorizer->node;
	int64 count = 0;

	for (int64 length = 1; length <= vectorizer->nlengths; length++)
	{
		int64 start = vectorizer->starts[length - 1];
		int64 end = end_of_length(vectorizer, length);

		if (start < 0 || end < start || end > vectorizer->pool.type.dims[0] ||
			(end - start) % length != 0)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "attribute \"ngram_counts\" does not fit the pool");
		count += (end - start) / length;
	}
	if (count > vectorizer->ngrams)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "the pool has %lld n-grams, and there are indexes for %lld",
					  (long long) count, (long long) vectorizer->ngrams);
	for (int64 i = 0; i < vectorizer->ngrams; i++)
	{
		if (vectorizer->columns[i] < 0 || vectorizer->columns[i] >= PG_INT32_MAX)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "n-gram index %lld is out of range", (long long) vectorizer->columns[i]);
		vectorizer->width = Max(vectorizer->width, vectorizer->columns[i] + 1);
	}
}

/* The attribute has one for each n-gram. */
static const float *
weights_by_column(const Vectorizer *vectorizer)
{
	int64 count;
	const float *given = tg_node_floats(vectorizer->node, "weights", &count);
	float *weights;

	if (count == 0 || vectorizer->mode == MODE_TF)
		return NULL;
	if (count != vectorizer->ngrams)
		tg_node_error(vectorizer->node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "expected %lld weights, found %lld", (long long) vectorizer->ngrams,
					  (long long) count);
	weights = tg_tensor_create(TG_TYPE(TG_FLOAT32, vectorizer->width))->data;
	for (int64 i = 0; i < count; i++)
		weights[vectorizer->columns[i]] = given[i];
	return weights;
}

static Vectorizer *
read_vectorizer(const TgNode *node)
{
	static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
	Vectorizer *vectorizer = palloc0(sizeof(Vectorizer));

	vectorizer->node = node;
	vectorizer->mode = tg_node_choice(node, "mode", modes);
	vectorizer->min_length = tg_node_int(node, "min_gram_length", 0);
	vectorizer->max_length = tg_node_int(node, "max_gram_length", 0);
	vectorizer->max_skip = tg_node_int(node, "max_skip_count", 0);
	if (vectorizer->min_length < 1 || vectorizer->max_length < vectorizer->min_length ||
		vectorizer->max_skip < 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it needs 1 <= min_gram_length <= max_gram_length, and max_skip_count >= 0");
	vectorizer->pool = TG_ONE_LIST(node, "pool_strings", "pool_int64s");
	vectorizer->starts = tg_node_ints(node, "ngram_counts", &vectorizer->nlengths);
	vectorizer->columns = tg_node_ints(node, "ngram_indexes", &vectorizer->ngrams);
	tg_expect_dtype(node, 0,
					vectorizer->pool.type.dtype == TG_STRING ? TG_DTYPE_BIT(TG_STRING)
															 : TG_INDEX_TYPES);
	tg_expect_rank(node, 0, 1, 2);
	check_pool(vectorizer);
	vectorizer->weights = weights_by_column(vectorizer);
	return vectorizer;
}

static bool
infer_vectorizer(TgCall *call)
{
	Vectorizer *vectorizer = read_vectorizer(call->node);

	call->params = vectorizer;
	call->out[0] = call->in[0]->type;
	call->out[0].dtype = TG_FLOAT32;
	call->out[0].dims[call->out[0].rank - 1] = vectorizer->width;
	return true;
}

static uint64
edge(int32 from, int32 word)
{
	return (uint64) from << 32 | (uint32) word;
}

static int32
number_if_new(int32 *number, int32 *count)
{
	if (*number == TG_NO_KEY)
		*number = (*count)++;
	return *number;
}

static void
pack_trie(TgPacker *packer, const void *argument)
{
	const Vectorizer *vectorizer = argument;
	const TgTensor *pool = &vectorizer->pool;
	int64 count = pool->type.dims[0];
	int64 nedges = count - end_of_length(vectorizer, 1);
	size_t words_at = MAXALIGN(offsetof(Trie, columns) + (count + nedges) * sizeof(int32));
	size_t edges_at = words_at + tg_keys_size(pool);
	Trie *trie = tg_packer_allocate(packer, edges_at + tg_keys_size_for(nedges));
	TgKeyTable *words = tg_keys_init((char *) trie + words_at, count);
	TgKeyTable *edges = tg_keys_init((char *) trie + edges_at, nedges);
	const int64 *column = vectorizer->columns;
	int32 nnodes = 0;

	trie->words = words_at;
	trie->edges = edges_at;
	for (int64 length = 1; length <= vectorizer->nlengths; length++)
		for (int64 at = vectorizer->starts[length - 1]; at < end_of_length(vectorizer, length);
			 at += length)
		{
			int32 node = number_if_new(tg_keys_enter(words, pool, at), &nnodes);

			for (int64 i = 1; i < length; i++)
			{
				int32 word = number_if_new(tg_keys_enter(words, pool, at + i), &nnodes);

				node = number_if_new(tg_keys_enter_number(edges, edge(node, word)), &nnodes);
			}
			trie->columns[node] = (int32) (1 + *column++);
		}
}

static void
prepare_vectorizer(TgCall *call)
{
	Vectorizer *vectorizer = call->params;

	vectorizer->trie = tg_call_pack(call, 0, "trie", pack_trie, vectorizer);
}

/* Counts the n-grams whose words lie step apart, from the length given on. */
static void
count_grams(const Vectorizer *vectorizer, const int32 *words, int64 count, int64 step,
			int64 min_length, float *out)
{
	const Trie *trie = vectorizer->trie;
	const TgKeyTable *edges = (const TgKeyTable *) ((const char *) trie + trie->edges);

	for (int64 start = 0; start < count; start++)
	{
		int32 node = words[start];

		CHECK_FOR_INTERRUPTS();
		for (int64 length = 1, next = start + step; node != TG_NO_KEY; length++, next += step)
		{
			if (length >= min_length && trie->columns[node] != 0)
				out[trie->columns[node] - 1]++;
			if (length == vectorizer->max_length || next >= count || words[next] == TG_NO_KEY)
				break;
			node = tg_keys_find_number(edges, edge(node, words[next]));
		}
	}
}

static void
vectorize(const Vectorizer *vectorizer, TgDtype dtype, const void *elements, int64 count,
		  float *out)
{
	const Trie *trie = vectorizer->trie;
	int32 *words = palloc_extended(count * sizeof(int32), MCXT_ALLOC_HUGE);

	CHECK_FOR_INTERRUPTS();
	memset(out, 0, vectorizer->width * sizeof(float));
	tg_keys_find((const TgKeyTable *) ((const char *) trie + trie->words), dtype, elements, count,
				 words);
	count_grams(vectorizer, words, count, 1, vectorizer->min_length, out);
	for (int64 skip = 1; vectorizer->max_length > 1 && skip <= Min(vectorizer->max_skip, count);
		 skip++)
		count_grams(vectorizer, words, count, skip + 1, Max(vectorizer->min_length, 2), out);
	pfree(words);
	for (int64 i = 0; vectorizer->mode == MODE_IDF && i < vectorizer->width; i++)
		out[i] = out[i] > 0;
	for (int64 i = 0; vectorizer->weights != NULL && i < vectorizer->width; i++)
		out[i] *= vectorizer->weights[i];
}

static void
run_vectorizer(const TgRun *run)
{
	const Vectorizer *vectorizer = run->params;
	const TgType *type = run->in[0].type;
	int64 count = type->dims[type->rank - 1];

	for (int64 row = 0; row < run->rows * tg_type_span(type, 0, type->rank - 1); row++)
		vectorize(vectorizer, type->dtype,
				  (const char *) run->in[0].data + row * count * tg_dtype_size(type->dtype), count,
				  (float *) run->out[0].data + row * vectorizer->width);
}

/* The Tokenizer that gives each row of a value the tokens of one text, or NULL. */
static const TgNode *
find_tokenizer(const TgValue *value)
{
	const TgNode *node = value->producer;
	bool flattened =
		node != NULL && strcmp(node->op_type, "Flatten") == 0 && tg_node_int(node, "axis", 1) == 1;
	const TgType *texts;

	if (flattened)
		node = node->inputs[0]->producer;
	if (node == NULL || strcmp(node->op_type, "Tokenizer") != 0 ||
		!tg_value_is_typed(node->inputs[0]))
		return NULL;
	texts = &node->inputs[0]->known.type;
	return texts->rank == 1 || (flattened && texts->rank == 2 && texts->dims[1] == 1) ? node : NULL;
}

/* Padding is left out, which changes nothing unless it is a word of the pool. */
static bool
expand_vectorizer(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const TgNode *tokenizer = find_tokenizer(node->inputs[0]);
	int64 count;
	const TgString *pool = tg_node_strings(node, "pool_strings", &count);
	TgString padding;

	if (tokenizer == NULL)
		return false;
	padding = tg_string(tg_node_string(tokenizer, "pad_value", ""));
	for (int64 i = 0; i < count; i++)
		if (tg_string_equal(pool[i], padding))
			return false;
	outputs[0] =
		tg_emit_with(builder, "CountTokens", list_concat_copy(node->attrs, tokenizer->attrs),
					 tokenizer->inputs[0]);
	return true;
}

static bool
infer_count_tokens(TgCall *call)
{
	Vectorizer *vectorizer = read_vectorizer(call->node);

	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING));
	vectorizer->tokenizer = tg_tokenizer_create(call->node);
	call->params = vectorizer;
	call->out[0] = TG_TYPE(TG_FLOAT32, tg_type_count(&call->in[0]->type), vectorizer->width);
	return true;
}

static void
run_count_tokens(const TgRun *run)
{
	const Vectorizer *vectorizer = run->params;
	TgTokens tokens = {0};

	for (int64 i = 0; i < run->rows * run->out[0].type->dims[0]; i++)
	{
		tokens.count = 0;
		tg_tokenizer_split(vectorizer->tokenizer, ((const TgString *) run->in[0].data)[i], &tokens);
		vectorize(vectorizer, TG_STRING, tokens.items, tokens.count,
				  (float *) run->out[0].data + i * vectorizer->width);
	}
	if (tokens.items != NULL)
		pfree(tokens.items);
}

#define VECTORIZER_ATTRIBUTES                                                                      \
	"max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s pool_strings weights"

static const TgOp tfidf_ops[] = {
	{.name = "TfIdfVectorizer",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = VECTORIZER_ATTRIBUTES,
	 .flags = TG_OP_MANY_ROWS | TG_OP_EXPANDS_UNTYPED,
	 .expand = expand_vectorizer,
	 .infer = infer_vectorizer,
	 .prepare = prepare_vectorizer,
	 .run = run_vectorizer},
	{.name = "CountTokens",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = VECTORIZER_ATTRIBUTES " " TG_TOKENIZER_ATTRIBUTES,
	 .flags = TG_OP_MANY_ROWS | TG_OP_INTERNAL,
	 .infer = infer_count_tokens,
	 .prepare = prepare_vectorizer,
	 .run = run_count_tokens},
};

TG_REGISTER_OPS(tfidf_ops);
