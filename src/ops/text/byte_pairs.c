/*
 * byte_pairs.c
 *	  BytePairTokenizer: GPT-2's words, each starting as its bytes, which are merged pair by pair.
 *
 * Its own attributes are byte_ids, 256 of them, with -1 for a byte that is left out; merges, which
 * has the left, right and merged id of each, the first to apply first; prefix_space, which puts a
 * space before a text that has none; and split_words.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"

#include "ops/keys.h"
#include "ops/store.h"
#include "ops/text/subwords.h"
#include "ops/text/unicode.h"

#define NONE (-1)

/* A word's symbols, and the merges that are offered, must each fit in one allocation. */
#define MAX_WORD_BYTES (32 * 1024 * 1024)

typedef struct BytePairs
{
	const int64 *byte_ids;
	const int64 *merges;
	int64 nmerges;
	const TgKeyTable *ranks; /* of merges, by their pairs of ids */
	bool prefix_space;
	bool split_words;
} BytePairs;

/* A word is a linked list of symbols, by the places of their first bytes. */
typedef struct Symbol
{
	int32 id; /* NONE once it is merged into the one before */
	int32 previous;
	int32 next;
} Symbol;

typedef enum CharacterClass
{
	CLASS_LETTER,
	CLASS_NUMBER,
	CLASS_SPACE,
	CLASS_OTHER
} CharacterClass;

static uint64
pair_key(int64 left, int64 right)
{
	return (uint64) (uint32) left << 32 | (uint32) right;
}

static void
pack_ranks(TgPacker *packer, const void *argument)
{
	const BytePairs *method = argument;
	TgKeyTable *ranks = tg_keys_init(tg_packer_allocate(packer, tg_keys_size_for(method->nmerges)),
									 method->nmerges);

	for (int64 rank = 0; rank < method->nmerges; rank++)
	{
		CHECK_FOR_INTERRUPTS();
		*tg_keys_enter_number(
			ranks, pair_key(method->merges[3 * rank], method->merges[3 * rank + 1])) = (int32) rank;
	}
}

static const void *
create_byte_pairs(const TgCall *call)
{
	const TgNode *node = call->node;
	BytePairs *method = palloc(sizeof(BytePairs));
	int64 nbytes;

	method->byte_ids = tg_node_ints(node, "byte_ids", &nbytes);
	method->merges = tg_node_ints(node, "merges", &method->nmerges);
	if (nbytes != 256 || method->nmerges % 3 != 0)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it needs an id for each byte, and three for each merge");
	method->nmerges /= 3;
	method->ranks = tg_call_pack(call, 0, "ranks", pack_ranks, method);
	method->prefix_space = tg_node_int(node, "prefix_space", 0) != 0;
	method->split_words = tg_node_int(node, "split_words", 1) != 0;
	return method;
}

/* The rank of the merge of a symbol with the next, or TG_NO_KEY. */
static int32
merge_rank(const BytePairs *method, const Symbol *symbols, int32 place)
{
	if (place == NONE || symbols[place].id == NONE || symbols[place].next == NONE)
		return TG_NO_KEY;
	return tg_keys_find_number(method->ranks,
							   pair_key(symbols[place].id, symbols[symbols[place].next].id));
}

/* An offer is a rank and then a place, so the heap gives the first merge, leftmost, first. */
static int
compare_offers(Datum a, Datum b, void *argument)
{
	return (DatumGetInt64(a) < DatumGetInt64(b)) - (DatumGetInt64(a) > DatumGetInt64(b));
}

static void
offer(const BytePairs *method, binaryheap *offers, const Symbol *symbols, int32 place)
{
	int32 rank = merge_rank(method, symbols, place);

	if (rank != TG_NO_KEY)
		binaryheap_add(offers, Int64GetDatum((int64) pair_key(rank, place)));
}

static void
merge_symbols(const BytePairs *method, Symbol *symbols, int32 count)
{
	/* Each merge takes one offer and makes at most two. */
	binaryheap *offers = binaryheap_allocate(2 * count, compare_offers, NULL);

	for (int32 place = 0; place < count; place++)
	{
		CHECK_FOR_INTERRUPTS();
		offer(method, offers, symbols, place);
	}
	while (!binaryheap_empty(offers))
	{
		int64 first = DatumGetInt64(binaryheap_remove_first(offers));
		int64 rank = first >> 32;
		int32 place = (int32) first;
		Symbol *left = &symbols[place];

		CHECK_FOR_INTERRUPTS();
		if (merge_rank(method, symbols, place) != rank)
			continue;
		left->id = (int32) method->merges[3 * rank + 2];
		symbols[left->next].id = NONE;
		left->next = symbols[left->next].next;
		if (left->next != NONE)
			symbols[left->next].previous = place;
		offer(method, offers, symbols, left->previous);
		offer(method, offers, symbols, place);
	}
	binaryheap_free(offers);
}

static void
add_word(const BytePairs *method, TgString word, TgTokenIds *tokens)
{
	Symbol *symbols;
	int32 count = 0;

	if (word.length > MAX_WORD_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a word can have at most %d bytes, found %lld", MAX_WORD_BYTES,
					   (long long) word.length));
	tg_memory_check((double) word.length * (sizeof(Symbol) + 2 * sizeof(Datum)));
	symbols = palloc(sizeof(Symbol) * word.length);
	for (int64 i = 0; i < word.length; i++)
	{
		int32 id = (int32) method->byte_ids[(uint8) word.bytes[i]];

		if (id == NONE)
			continue;
		symbols[count] = (Symbol){id, count - 1, count + 1};
		count++;
	}
	if (count > 0)
	{
		symbols[count - 1].next = NONE;
		merge_symbols(method, symbols, count);
		for (int32 place = 0; place != NONE; place = symbols[place].next)
			tg_token_ids_add(tokens, symbols[place].id);
	}
	pfree(symbols);
}

/* The class of the character at *offset, which is moved past it. */
static CharacterClass
next_class(TgString text, int64 *offset)
{
	pg_wchar character = tg_utf8_next(text, offset);
	char kind = tg_unicode_category(character)[0];

	if (kind == 'L' || kind == 'N')
		return kind == 'L' ? CLASS_LETTER : CLASS_NUMBER;
	return tg_subwords_is_space(character) ? CLASS_SPACE : CLASS_OTHER;
}

/*
 * The length of the first word: an English contraction's ending; a run of one class, with the space
 * before it; or white space, short of its last character if something follows.
 */
static int64
word_length(TgString text)
{
	static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
	int64 end = text.bytes[0] == ' ' && text.length > 1;
	int64 last = end;
	CharacterClass class = next_class(text, &end);

	for (size_t i = 0; text.bytes[0] == '\'' && i < lengthof(endings); i++)
		if (text.length >= (int64) strlen(endings[i]) &&
			memcmp(text.bytes, endings[i], strlen(endings[i])) == 0)
			return (int64) strlen(endings[i]);
	for (int64 next = end; end < text.length && next_class(text, &next) == class; end = next)
	{
		CHECK_FOR_INTERRUPTS();
		last = end;
	}
	return class == CLASS_SPACE && end < text.length && last > 0 ? last : end;
}

static void
split_byte_pairs(const void *state, TgString text, TgTokenIds *tokens)
{
	const BytePairs *method = state;

	if (method->prefix_space && text.bytes[0] != ' ')
	{
		char *spaced = tg_memory_allocate(text.length + 1);

		spaced[0] = ' ';
		memcpy(spaced + 1, text.bytes, text.length);
		text = (TgString){spaced, text.length + 1};
	}
	while (text.length > 0 && tokens->count < tokens->enough)
	{
		int64 length = method->split_words ? word_length(text) : text.length;

		CHECK_FOR_INTERRUPTS();
		add_word(method, (TgString){text.bytes, length}, tokens);
		text = (TgString){text.bytes + length, text.length - length};
	}
}

static bool
infer_byte_pairs(TgCall *call)
{
	static const TgSubwordMethod method = {create_byte_pairs, split_byte_pairs};

	return tg_subwords_infer(call, &method);
}

static const TgOp byte_pair_ops[] = {
	{.name = "BytePairTokenizer",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .max_outputs = 2,
	 .attributes = TG_SUBWORD_ATTRIBUTES " byte_ids merges prefix_space split_words",
	 .infer = infer_byte_pairs,
	 .run = tg_subwords_run},
};

TG_REGISTER_OPS(byte_pair_ops);
