/*
 * word_pieces.c
 *	  WordPieceTokenizer: BERT's words, each split greedily into the longest pieces that are known.
 *
 * Its own attributes are the vocabulary with its ids, the prefix of a piece that continues a word,
 * the id for a word that cannot be split, and the most characters of a word that can.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/keys.h"
#include "ops/store.h"
#include "ops/text/subwords.h"
#include "ops/text/unicode.h"

/* A longer piece is never found, which bounds the search for the longest. */
#define MAX_PIECE_BYTES 1024

typedef struct WordPieces
{
	const TgKeyTable *places; /* in the vocabulary */
	const int64 *ids;
	TgString prefix;
	int64 unknown;
	int64 max_characters;
} WordPieces;

static const void *
create_word_pieces(const TgCall *call)
{
	const TgNode *node = call->node;
	WordPieces *method = palloc(sizeof(WordPieces));
	int64 counts[2];
	TgTensor vocabulary = {
		.data = unconstify(TgString *, tg_node_strings(node, "vocabulary", &counts[0]))};

	method->ids = tg_node_ints(node, "ids", &counts[1]);
	method->prefix = tg_string(tg_node_string(node, "prefix", "##"));
	method->unknown = tg_node_int(node, "unknown", 0);
	method->max_characters = tg_node_int(node, "max_characters", 100);
	if (counts[0] != counts[1] || counts[0] == 0 || method->prefix.length >= MAX_PIECE_BYTES)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it needs a vocabulary with an id for each piece, and a short prefix");
	vocabulary.type = TG_TYPE(TG_STRING, counts[0]);
	method->places = tg_call_key_places(call, &vocabulary);
	return method;
}

/* Adds the longest piece that rest starts with, and returns its length; 0 if there is none. */
static int64
add_longest_piece(const WordPieces *method, TgString rest, bool continues, TgTokenIds *tokens)
{
	char buffer[MAX_PIECE_BYTES];
	int64 skipped = continues ? method->prefix.length : 0;
	int64 length = Min(rest.length, MAX_PIECE_BYTES - skipped);

	memcpy(buffer, method->prefix.bytes, skipped);
	memcpy(buffer + skipped, rest.bytes, length);
	for (; length > 0; length--)
	{
		TgString piece = {buffer, skipped + length};
		int32 place;

		if (length < rest.length && ((uint8) rest.bytes[length] & 0xC0) == 0x80)
			continue;
		tg_keys_find(method->places, TG_STRING, &piece, 1, &place);
		if (place != TG_NO_KEY)
		{
			tg_token_ids_add(tokens, method->ids[place]);
			break;
		}
	}
	return length;
}

static void
add_word(const WordPieces *method, TgString word, int64 characters, TgTokenIds *tokens)
{
	int64 before = tokens->count;

	for (int64 done = 0, length; done < word.length; done += length)
	{
		CHECK_FOR_INTERRUPTS();
		length = characters > method->max_characters
					 ? 0
					 : add_longest_piece(method, (TgString){word.bytes + done, word.length - done},
										 done > 0, tokens);
		if (length == 0)
		{
			tokens->count = before;
			tg_token_ids_add(tokens, method->unknown);
			return;
		}
	}
}

/* White space separates words, and each mark of punctuation is a word of its own. */
static void
split_word_pieces(const void *method, TgString text, TgTokenIds *tokens)
{
	int64 start = 0;
	int64 characters = 0;

	for (int64 offset = 0; offset < text.length && tokens->count < tokens->enough;)
	{
		int64 end = offset;
		pg_wchar character = tg_utf8_next(text, &offset);
		bool is_space = tg_subwords_is_space(character);

		CHECK_FOR_INTERRUPTS();
		if (!is_space && !tg_subwords_is_punctuation(character))
		{
			characters++;
			if (offset == text.length)
				add_word(method, (TgString){text.bytes + start, offset - start}, characters,
						 tokens);
			continue;
		}
		add_word(method, (TgString){text.bytes + start, end - start}, characters, tokens);
		if (!is_space)
			add_word(method, (TgString){text.bytes + end, offset - end}, 1, tokens);
		start = offset;
		characters = 0;
	}
}

static bool
infer_word_pieces(TgCall *call)
{
	static const TgSubwordMethod method = {create_word_pieces, split_word_pieces};

	return tg_subwords_infer(call, &method);
}

static const TgOp word_piece_ops[] = {
	{.name = "WordPieceTokenizer",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .max_outputs = 2,
	 .attributes = TG_SUBWORD_ATTRIBUTES " ids max_characters prefix unknown vocabulary",
	 .infer = infer_word_pieces,
	 .run = tg_subwords_run},
};

TG_REGISTER_OPS(word_piece_ops);
