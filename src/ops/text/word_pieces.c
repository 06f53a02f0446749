/*
 * word_pieces.c
 *	  WordPieceTokenizer: BERT's words, each split greedily into the longest pieces that are known.
 *
 * Its own attributes are the vocabulary, as the bytes of all pieces with the length and id of each;
 * the prefix of a piece that continues a word; the id for a word that cannot be split; and the most
 * characters of a word that can. A list of strings would be copied into every backend.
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
	const TgKeyTable *ids;
	TgString prefix;
	int64 unknown;
	int64 max_characters;
} WordPieces;

static void
pack_vocabulary(TgPacker *packer, const void *argument)
{
	const TgNode *node = argument;
	const TgTensor *bytes = tg_node_tensor(node, "pieces");
	int64 counts[2];
	const int64 *lengths = tg_node_ints(node, "lengths", &counts[0]);
	const int64 *ids = tg_node_ints(node, "ids", &counts[1]);
	TgTensor *pieces = tg_tensor_create(TG_TYPE(TG_STRING, counts[0]));
	bool valid = bytes != NULL && bytes->type.dtype == TG_UINT8 && counts[0] == counts[1];
	TgKeyTable *table;

	for (int64 i = 0, start = 0; valid && i < counts[0]; i++)
	{
		valid = lengths[i] >= 0 && lengths[i] <= tg_type_count(&bytes->type) - start &&
				ids[i] >= 0 && ids[i] <= PG_INT32_MAX;
		((TgString *) pieces->data)[i] = (TgString){(const char *) bytes->data + start, lengths[i]};
		start += valid ? lengths[i] : 0;
	}
	if (!valid)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it needs the bytes, the length and the id of each piece");
	table = tg_keys_init(tg_packer_allocate(packer, tg_keys_size(pieces)), counts[0]);
	for (int64 i = 0; i < counts[0]; i++)
	{
		CHECK_FOR_INTERRUPTS();
		*tg_keys_enter(table, pieces, i) = (int32) ids[i];
	}
}

static const void *
create_word_pieces(const TgCall *call)
{
	const TgNode *node = call->node;
	WordPieces *method = palloc(sizeof(WordPieces));

	method->ids = tg_call_pack(call, 0, "vocabulary", pack_vocabulary, node);
	method->prefix = tg_string(tg_node_string(node, "prefix", "##"));
	method->unknown = tg_node_int(node, "unknown", 0);
	method->max_characters = tg_node_int(node, "max_characters", 100);
	if (method->prefix.length >= MAX_PIECE_BYTES)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "the prefix is too long");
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
		int32 id;

		if (length < rest.length && ((uint8) rest.bytes[length] & 0xC0) == 0x80)
			continue;
		tg_keys_find(method->ids, TG_STRING, &piece, 1, &id);
		if (id != TG_NO_KEY)
		{
			tg_token_ids_add(tokens, id);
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
	 .attributes = TG_SUBWORD_ATTRIBUTES " ids lengths max_characters pieces prefix unknown",
	 .infer = infer_word_pieces,
	 .run = tg_subwords_run},
};

TG_REGISTER_OPS(word_piece_ops);
