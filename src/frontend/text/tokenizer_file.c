/*
 * tokenizer_file.c
 *	  Reading tokenizer.json into the attributes that ops/text/subwords.h describes.
 *
 * Whatever would change the ids and has no attribute is refused by name.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "frontend/text/tokenizer_file.h"
#include "ops/keys.h"
#include "ops/text/subwords.h"
#include "tensor/text.h"

typedef struct Vocabulary
{
	TgTensor pieces;
	int64 *ids;
	TgKeyTable *table; /* of ids */
} Vocabulary;

bool
tg_json_flag(const TgJson *object, const char *key, bool fallback)
{
	const TgJson *value = tg_json_find(object, key);

	return value ? tg_json_expect(value, key, TG_JSON_BOOL)->count != 0 : fallback;
}

static TG_NORETURN void
refuse(const char *part, const char *name)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("the tokenizer's %s \"%s\" is not supported", part, tg_name_text(name)),
		errhint(
			"tgraph reads WordPiece with BERT's normalisation, and byte-level BPE. Without tokenizer.json, the model takes token ids."));
}

/* "none" for a part that is absent. */
static const char *
type_of(const TgJson *part)
{
	return part ? tg_json_cstring(tg_json_find(part, "type"), "type") : "none";
}

static bool
is_a(const TgJson *part, const char *type)
{
	return strcmp(type_of(part), type) == 0;
}

/* A part's steps: those of a Sequence, which lists them under key, or else the part itself. */
static List *
steps_of(const TgJson *part, const char *key)
{
	const TgJson *steps;
	List *list = NIL;

	if (part == NULL || !is_a(part, "Sequence"))
		return part ? list_make1(unconstify(TgJson *, part)) : NIL;
	steps = tg_json_get(part, key, TG_JSON_ARRAY);
	for (int i = 0; i < steps->count; i++)
		list = lappend(list, unconstify(TgJson *, &steps->items[i]));
	return list;
}

static int64
read_id(const TgJson *value)
{
	return tg_json_int(value, "a token's id", 0, PG_INT32_MAX);
}

static const TgJson *
item_of(const TgJson *array, const char *what, int index)
{
	return index < tg_json_expect(array, what, TG_JSON_ARRAY)->count ? &array->items[index] : NULL;
}

/*
 * A setting that tokenizer_config.json may have too, under config_key. Which file wins depends on
 * the tokenizer's class and the version of transformers, so they must agree.
 */
static bool
agreed_flag(const TgJson *part, const char *key, bool fallback, const TgJson *config,
			const char *config_key)
{
	bool flag = tg_json_flag(part, key, fallback);

	if (tg_json_flag(config, config_key, flag) != flag)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("tokenizer.json and tokenizer_config.json disagree on \"%s\"", config_key),
			errhint(
				"Load the tokenizer in transformers, and write both again with save_pretrained."));
	return flag;
}

static int
read_bert_normalizer(const TgJson *step, const TgJson *config)
{
	bool lower_case = agreed_flag(step, "lowercase", true, config, "do_lower_case");
	bool strips = agreed_flag(step, "strip_accents", lower_case, config, "strip_accents");
	bool spaces = agreed_flag(step, "handle_chinese_chars", true, config, "tokenize_chinese_chars");

	return (tg_json_flag(step, "clean_text", true) ? TG_NORMALIZE_CLEAN : 0) |
		   (spaces ? TG_NORMALIZE_SPACE_CHINESE : 0) | (strips ? TG_NORMALIZE_STRIP_ACCENTS : 0) |
		   (lower_case ? TG_NORMALIZE_LOWER_CASE : 0);
}

/* The op takes the steps in the order of their bits, so a file must too. */
static int
read_normalizer(const TgJson *file, const TgJson *config)
{
	List *steps = steps_of(tg_json_find(file, "normalizer"), "normalizers");
	int all = 0;
	ListCell *cell;

	foreach(cell, steps)
	{
		const TgJson *step = lfirst(cell);
		int bits;

		if (is_a(step, "NFC") && all == 0)
			bits = TG_NORMALIZE_COMPOSE;
		else if (is_a(step, "Lowercase"))
			bits = TG_NORMALIZE_LOWER_CASE;
		else if (is_a(step, "BertNormalizer") && all <= TG_NORMALIZE_COMPOSE)
			bits = read_bert_normalizer(step, config);
		else
			refuse("normalizer", type_of(step));
		all |= bits;
	}
	return all;
}

static const TgJson *
sole_pre_tokenizer(const TgJson *file, const char *expected)
{
	List *steps = steps_of(tg_json_find(file, "pre_tokenizer"), "pretokenizers");
	ListCell *cell;

	foreach(cell, steps)
		if (!is_a(lfirst(cell), expected) || foreach_current_index(cell) > 0)
			refuse("pre-tokenizer", type_of(lfirst(cell)));
	if (steps == NIL)
		refuse("pre-tokenizer", type_of(NULL));
	return linitial(steps);
}

static Vocabulary
read_vocabulary(const TgJson *model)
{
	const TgJson *entries = tg_json_get(model, "vocab", TG_JSON_OBJECT);
	Vocabulary vocabulary = {*tg_tensor_create(TG_TYPE(TG_STRING, entries->count)),
							 palloc(sizeof(int64) * entries->count)};
	size_t bytes;

	for (int i = 0; i < entries->count; i++)
	{
		((TgString *) vocabulary.pieces.data)[i] =
			tg_json_string(&entries->items[2 * i], "a token");
		vocabulary.ids[i] = read_id(&entries->items[2 * i + 1]);
	}
	bytes = tg_keys_size(&vocabulary.pieces);
	vocabulary.table = tg_keys_init(memset(tg_memory_allocate(bytes), 0, bytes), entries->count);
	for (int i = 0; i < entries->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		*tg_keys_enter(vocabulary.table, &vocabulary.pieces, i) = (int32) vocabulary.ids[i];
	}
	return vocabulary;
}

static int32
find_id(const Vocabulary *vocabulary, TgString piece)
{
	int32 id;

	tg_keys_find(vocabulary->table, TG_STRING, &piece, 1, &id);
	return id;
}

static int32
get_id(const Vocabulary *vocabulary, TgString piece)
{
	int32 id = find_id(vocabulary, piece);

	if (id == TG_NO_KEY)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the tokenizer uses \"%s\", which is not in its vocabulary",
					   tg_string_to_server(piece)));
	return id;
}

static List *
read_word_pieces(const TgJson *file, const TgJson *model)
{
	Vocabulary vocabulary = read_vocabulary(model);
	const TgString *pieces = vocabulary.pieces.data;
	int64 count = vocabulary.pieces.type.dims[0];
	int64 *lengths = palloc(sizeof(int64) * count);
	StringInfoData bytes;
	List *attrs;

	sole_pre_tokenizer(file, "BertPreTokenizer");
	initStringInfo(&bytes);
	for (int64 i = 0; i < count; i++)
	{
		lengths[i] = pieces[i].length;
		appendBinaryStringInfo(&bytes, pieces[i].bytes, (int) lengths[i]);
	}
	attrs = list_make3(
		tg_attr_tensor("pieces", &(TgTensor){TG_TYPE(TG_UINT8, bytes.len), bytes.data}),
		tg_attr_ints("lengths", count, lengths), tg_attr_ints("ids", count, vocabulary.ids));
	return list_concat(
		attrs,
		list_make3(tg_attr_string("prefix",
								  tg_json_cstring(tg_json_find(model, "continuing_subword_prefix"),
												  "continuing_subword_prefix")),
				   tg_attr_int("unknown",
							   get_id(&vocabulary, tg_json_string(tg_json_find(model, "unk_token"),
																  "unk_token"))),
				   tg_attr_int("max_characters",
							   tg_json_int(tg_json_find(model, "max_input_chars_per_word"),
										   "max_input_chars_per_word", 0, PG_INT64_MAX))));
}

/* The vocabulary spells a byte as itself if Latin-1 prints it, and the others from U+0100 on. */
static TgAttr *
read_byte_ids(const Vocabulary *vocabulary, const TgJson *model)
{
	const TgJson *unknown = tg_json_find(model, "unk_token");
	pg_wchar next_spare = 0x100;
	int64 ids[256];

	for (int byte = 0; byte < 256; byte++)
	{
		bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
		unsigned char spelling[MAX_MULTIBYTE_CHAR_LEN];

		unicode_to_utf8(prints ? (pg_wchar) byte : next_spare++, spelling);
		ids[byte] =
			find_id(vocabulary, (TgString){(const char *) spelling, pg_utf_mblen(spelling)});
		if (ids[byte] != TG_NO_KEY)
			continue;
		if (tg_json_flag(model, "fuse_unk", false) || tg_json_flag(model, "byte_fallback", false))
			refuse("setting",
				   tg_json_flag(model, "fuse_unk", false) ? "fuse_unk" : "byte_fallback");
		if (unknown != NULL)
			ids[byte] = get_id(vocabulary, tg_json_string(unknown, "unk_token"));
	}
	return tg_attr_ints("byte_ids", 256, ids);
}

/* A merge is two strings, or in older files one with a space between them. */
static TgAttr *
read_merges(const Vocabulary *vocabulary, const TgJson *model)
{
	const TgJson *merges = tg_json_get(model, "merges", TG_JSON_ARRAY);
	int64 *ids = palloc(sizeof(int64) * 3 * merges->count);
	StringInfoData merged;

	initStringInfo(&merged);
	for (int i = 0; i < merges->count; i++)
	{
		const TgJson *merge = &merges->items[i];
		TgString parts[2];

		CHECK_FOR_INTERRUPTS();
		if (merge->kind == TG_JSON_STRING)
		{
			const char *space = memchr(merge->bytes, ' ', merge->count);

			parts[0] = (TgString){merge->bytes, space ? space - merge->bytes : merge->count};
			parts[1] =
				space ? (TgString){space + 1, merge->count - parts[0].length - 1} : tg_string("");
		}
		else
			for (int side = 0; side < 2; side++)
				parts[side] = tg_json_string(item_of(merge, "a merge", side), "a merge");

		resetStringInfo(&merged);
		for (int side = 0; side < 2; side++)
		{
			ids[3 * i + side] = get_id(vocabulary, parts[side]);
			appendBinaryStringInfo(&merged, parts[side].bytes, (int) parts[side].length);
		}
		ids[3 * i + 2] = get_id(vocabulary, (TgString){merged.data, merged.len});
	}
	return tg_attr_ints("merges", (int64) 3 * merges->count, ids);
}

static List *
read_byte_pairs(const TgJson *file, const TgJson *model, const TgJson *config)
{
	static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
	const TgJson *words = sole_pre_tokenizer(file, "ByteLevel");
	const TgJson *dropout = tg_json_find(model, "dropout");
	Vocabulary vocabulary = read_vocabulary(model);

	for (size_t i = 0; i < lengthof(affixes); i++)
		if (tg_json_find(model, affixes[i]) != NULL &&
			tg_json_get(model, affixes[i], TG_JSON_STRING)->count > 0)
			refuse("setting", affixes[i]);
	if (dropout != NULL && tg_json_double(dropout, "dropout") != 0)
		refuse("setting", "dropout");
	if (tg_json_flag(model, "ignore_merges", false))
		refuse("setting", "ignore_merges");
	return list_make4(read_byte_ids(&vocabulary, model), read_merges(&vocabulary, model),
					  tg_attr_int("prefix_space", agreed_flag(words, "add_prefix_space", true,
															  config, "add_prefix_space")),
					  tg_attr_int("split_words", tg_json_flag(words, "use_regex", true)));
}

static List *
read_added_tokens(const TgJson *file)
{
	const TgJson *added = tg_json_find(file, "added_tokens");
	int count = added ? tg_json_expect(added, "added_tokens", TG_JSON_ARRAY)->count : 0;
	TgString *texts = palloc(sizeof(TgString) * count);
	int64 *ids = palloc(sizeof(int64) * count);
	int64 *flags = palloc(sizeof(int64) * count);

	for (int i = 0; i < count; i++)
	{
		const TgJson *token = &added->items[i];

		texts[i] = tg_json_string(tg_json_find(token, "content"), "an added token");
		ids[i] = read_id(tg_json_find(token, "id"));
		flags[i] = (tg_json_flag(token, "single_word", false) ? TG_ADDED_SINGLE_WORD : 0) |
				   (tg_json_flag(token, "lstrip", false) ? TG_ADDED_STRIP_LEFT : 0) |
				   (tg_json_flag(token, "rstrip", false) ? TG_ADDED_STRIP_RIGHT : 0) |
				   (tg_json_flag(token, "normalized", true) ? TG_ADDED_NORMALIZED : 0);
	}
	return count == 0 ? NIL
					  : list_make3(tg_attr_strings("added", count, texts),
								   tg_attr_ints("added_ids", count, ids),
								   tg_attr_ints("added_flags", count, flags));
}

static TgAttr *
read_template(const TgJson *processor, const char *name)
{
	const TgJson *items = tg_json_get(processor, name, TG_JSON_ARRAY);
	StringInfoData pairs;

	initStringInfo(&pairs);
	for (int i = 0; i < items->count; i++)
	{
		const TgJson *text = tg_json_find(&items->items[i], "Sequence");
		const TgJson *item =
			text ? text : tg_json_get(&items->items[i], "SpecialToken", TG_JSON_OBJECT);
		const char *id = tg_json_cstring(tg_json_find(item, "id"), "id");
		const TgJson *ids =
			text ? NULL
				 : tg_json_get(tg_json_get(tg_json_get(processor, "special_tokens", TG_JSON_OBJECT),
										   id, TG_JSON_OBJECT),
							   "ids", TG_JSON_ARRAY);

		for (int j = 0; j < (text ? 1 : ids->count); j++)
		{
			int64 pair[2] = {ids					? read_id(&ids->items[j])
							 : strcmp(id, "A") == 0 ? TG_TEMPLATE_FIRST_TEXT
													: TG_TEMPLATE_SECOND_TEXT,
							 read_id(tg_json_find(item, "type_id"))};

			CHECK_FOR_INTERRUPTS();
			appendBinaryStringInfo(&pairs, (const char *) pair, sizeof(pair));
		}
	}
	return tg_attr_ints(name, pairs.len / (int) sizeof(int64), (const int64 *) pairs.data);
}

static List *
read_templates(const TgJson *file)
{
	List *steps = steps_of(tg_json_find(file, "post_processor"), "processors");
	const int64 a = TG_TEMPLATE_FIRST_TEXT;
	const int64 b = TG_TEMPLATE_SECOND_TEXT;
	const TgJson *processor = NULL;
	int64 cls;
	int64 sep;
	ListCell *cell;

	/* ByteLevel changes only offsets. */
	foreach(cell, steps)
	{
		if (is_a(lfirst(cell), "ByteLevel"))
			continue;
		if (processor != NULL)
			refuse("second post-processor", type_of(lfirst(cell)));
		processor = lfirst(cell);
	}
	if (processor == NULL)
		return list_make2(TG_ATTR_INTS_OF("single", a, 0), TG_ATTR_INTS_OF("pair", a, 0, b, 1));
	if (is_a(processor, "TemplateProcessing"))
		return list_make2(read_template(processor, "single"), read_template(processor, "pair"));
	if (!is_a(processor, "BertProcessing") && !is_a(processor, "RobertaProcessing"))
		refuse("post-processor", type_of(processor));

	cls = read_id(item_of(tg_json_find(processor, "cls"), "cls", 1));
	sep = read_id(item_of(tg_json_find(processor, "sep"), "sep", 1));
	return list_make2(TG_ATTR_INTS_OF("single", cls, 0, a, 0, sep, 0),
					  is_a(processor, "BertProcessing")
						  ? TG_ATTR_INTS_OF("pair", cls, 0, a, 0, sep, 0, b, 1, sep, 1)
						  : TG_ATTR_INTS_OF("pair", cls, 0, a, 0, sep, 0, sep, 0, b, 0, sep, 0));
}

/* Older files do not say, and are told by what they have. */
static const char *
model_type(const TgJson *model)
{
	if (tg_json_find(model, "type") != NULL)
		return type_of(model);
	if (tg_json_find(model, "merges") != NULL)
		return "BPE";
	if (tg_json_find(model, "max_input_chars_per_word") != NULL)
		return "WordPiece";
	return tg_json_find(model, "unk_token") != NULL ? "WordLevel" : "Unigram";
}

/* transformers goes by its own setting, and the library tokenizers by the file's. */
static bool
truncates_left(const TgJson *file, const TgJson *config)
{
	const TgJson *side = tg_json_find(config, "truncation_side");

	if (side == NULL)
		side = tg_json_find(tg_json_find(file, "truncation"), "direction");
	return side != NULL && pg_strcasecmp(tg_json_cstring(side, "the side to cut"), "left") == 0;
}

TgValue **
tg_tokenizer_emit(TgBuilder *builder, const TgJson *file, TgValue *texts,
				  const TgTokenizing *settings)
{
	const TgJson *model = tg_json_get(file, "model", TG_JSON_OBJECT);
	bool has_word_pieces = strcmp(model_type(model), "WordPiece") == 0;
	List *attrs;

	if (!has_word_pieces && strcmp(model_type(model), "BPE") != 0)
		refuse("model", model_type(model));
	attrs = has_word_pieces ? read_word_pieces(file, model)
							: read_byte_pairs(file, model, settings->config);
	attrs = list_concat(list_concat(attrs, read_added_tokens(file)), read_templates(file));
	attrs = lappend(
		attrs, tg_attr_int("normalize", read_normalizer(file, settings->config) |
											(settings->lower_case ? TG_NORMALIZE_LOWER_CASE : 0)));
	if (settings->max_tokens > 0)
		attrs = lappend(attrs, tg_attr_int("max_tokens", settings->max_tokens));
	if (truncates_left(file, settings->config))
		attrs = lappend(attrs, tg_attr_int("truncate_left", 1));
	return tg_builder_node(builder, has_word_pieces ? "WordPieceTokenizer" : "BytePairTokenizer",
						   attrs, 1, &texts, 2);
}
