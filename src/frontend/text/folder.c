/*
 * folder.c
 *	  Reading the settings of transformers and sentence-transformers.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/files.h"
#include "frontend/text/folder.h"

/* transformers writes a huge number for a tokenizer that has no limit. */
#define MAX_TOKEN_LIMIT 10000000

static const char *const poolings[] = {
	[TG_POOLING_MEAN] = "mean", [TG_POOLING_CLS] = "cls", [TG_POOLING_NONE] = "none", NULL};

static void
name_file(void *path)
{
	errcontext("reading \"%s\"", tg_name_text(path));
}

const TgJson *
tg_folder_json(TgImport *import, const char *name)
{
	const TgFile *file = tg_import_sibling(import, name);
	ErrorContextCallback context = {error_context_stack, name_file, unconstify(char *, name)};
	const TgJson *json;

	if (file == NULL && strchr(import->file->path, '/') != NULL)
	{
		char *above = pstrdup(import->file->path);

		get_parent_directory(above);
		get_parent_directory(above);
		file = tg_files_get(import->files, above[0] ? psprintf("%s/%s", above, name) : name);
	}
	if (file == NULL || file == import->file)
		return NULL;
	error_context_stack = &context;
	tg_file_refuse_pointer(file);
	json = tg_json_parse(file->bytes, file->size);
	error_context_stack = context.previous;
	return json;
}

/* 0 if there is none. */
static int64
read_limit(const TgJson *object, const char *key)
{
	double limit = tg_json_find(object, key) ? tg_json_double(tg_json_find(object, key), key) : 0;

	return limit >= 1 && limit <= MAX_TOKEN_LIMIT ? (int64) limit : 0;
}

/* RoBERTa and its kin count their positions from 2. */
static int64
position_count(const TgJson *config)
{
	int64 count =
		Max(read_limit(config, "max_position_embeddings"), read_limit(config, "n_positions"));
	const char *type = tg_json_find(config, "model_type")
						   ? tg_json_cstring(tg_json_find(config, "model_type"), "model_type")
						   : "";

	if (count > 2 && (strstr(type, "roberta") != NULL || strcmp(type, "mpnet") == 0 ||
					  strcmp(type, "camembert") == 0))
		return count - 2;
	return count;
}

static TgTokenizing
read_tokenizing(TgImport *import, const TgJson *tokenizer)
{
	const TgJson *sentence_config = tg_folder_json(import, "sentence_bert_config.json");
	TgTokenizing settings = {.config = tg_folder_json(import, "tokenizer_config.json"),
							 .lower_case = tg_json_flag(sentence_config, "do_lower_case", false)};
	int64 limit = read_limit(sentence_config, "max_seq_length");
	int64 positions = position_count(tg_folder_json(import, "config.json"));

	if (limit == 0)
		limit = read_limit(settings.config, "model_max_length");
	if (limit == 0)
		limit = read_limit(tg_json_find(tokenizer, "truncation"), "max_length");
	if (positions > 0 && (limit == 0 || positions < limit))
		limit = positions;
	settings.max_tokens = tg_option_int(import->options, "max_tokens", limit, 1, MAX_TOKEN_LIMIT);
	if (positions > 0 && settings.max_tokens > positions)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"max_tokens\" is too large: the model has %lld positions",
					   (long long) positions));
	return settings;
}

static TG_NORETURN void
refuse(const char *part, const char *name)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("the sentence-transformers %s \"%s\" is not supported", part, tg_name_text(name)),
		errhint(
			"Export the whole model, with an output named \"sentence_embedding\"; or set the option \"pooling\"."));
}

/* Older files have a flag for each mode, and newer ones name it. */
static TgTokenPooling
read_pooling(const TgJson *config)
{
	const char *mode = tg_json_find(config, "pooling_mode")
						   ? tg_json_cstring(tg_json_find(config, "pooling_mode"), "pooling_mode")
						   : NULL;

	for (int i = 0; config != NULL && config->kind == TG_JSON_OBJECT && i < config->count; i++)
	{
		const char *key = tg_json_cstring(&config->items[2 * i], "a key");
		const TgJson *value = &config->items[2 * i + 1];

		if (strncmp(key, "pooling_mode_", strlen("pooling_mode_")) != 0 ||
			value->kind != TG_JSON_BOOL || !value->count)
			continue;
		if (mode != NULL)
			refuse("second pooling", key);
		mode = key + strlen("pooling_mode_");
	}
	if (mode == NULL || strcmp(mode, "mean") == 0 || strcmp(mode, "mean_tokens") == 0)
		return TG_POOLING_MEAN;
	if (strcmp(mode, "cls") != 0 && strcmp(mode, "cls_token") != 0)
		refuse("pooling", mode);
	return TG_POOLING_CLS;
}

/* With strict, a module that we would leave out is refused. */
static void
read_modules(TgImport *import, TgTextSettings *settings, bool strict)
{
	const TgJson *modules = tg_folder_json(import, "modules.json");
	const char *pooling_folder = "1_Pooling";

	for (int i = 0;
		 modules != NULL && i < tg_json_expect(modules, "modules.json", TG_JSON_ARRAY)->count; i++)
	{
		const char *type =
			tg_json_cstring(tg_json_find(&modules->items[i], "type"), "a module's type");
		const char *name = strrchr(type, '.') ? strrchr(type, '.') + 1 : type;

		if (strcmp(name, "Normalize") == 0)
			settings->normalize = true;
		else if (strcmp(name, "Pooling") == 0)
			pooling_folder =
				tg_json_cstring(tg_json_find(&modules->items[i], "path"), "a module's path");
		else if (strcmp(name, "Transformer") != 0 && strict)
			refuse("module", name);
	}
	if (strict)
		settings->pooling =
			read_pooling(tg_folder_json(import, psprintf("%s/config.json", pooling_folder)));
}

TgTextSettings
tg_folder_settings(TgImport *import, const TgJson *tokenizer, bool pools)
{
	const TgJson *config = tg_folder_json(import, "config_sentence_transformers.json");
	const TgJson *prompt = tg_json_find(config, "default_prompt_name");
	bool pooling_given = tg_option_given(import->options, "pooling");
	TgTextSettings settings = {
		.pooling = (TgTokenPooling) tg_option_choice(import->options, "pooling", poolings),
		.max_width = read_limit(config, "truncate_dim"),
		.tokenizing = read_tokenizing(import, tokenizer),
	};

	if (prompt != NULL && !pooling_given)
		refuse("default prompt", tg_json_cstring(prompt, "default_prompt_name"));
	if (pools)
		read_modules(import, &settings, !pooling_given);
	else if (pooling_given && settings.pooling != TG_POOLING_NONE)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"pooling\" needs a model that gives a vector for each token"));
	else
		settings.pooling = TG_POOLING_NONE;
	settings.normalize = tg_option_bool(import->options, "normalize", settings.normalize);
	return settings;
}

static int
compare_classes(const void *a, const void *b)
{
	char *const *left = *(char **const *) a;
	char *const *right = *(char **const *) b;
	int order = strcmp(*left, *right);

	return order != 0 ? order : (left > right) - (left < right);
}

/* ImageNet has two classes named "crane". The later of such twins gets its number added. */
static void
number_twins(char **names, int count)
{
	char ***sorted = palloc(sizeof(char **) * count);

	for (int i = 0; i < count; i++)
		sorted[i] = &names[i];
	qsort(sorted, count, sizeof(char **), compare_classes);
	for (int i = count - 1; i > 0; i--)
		if (strcmp(*sorted[i], *sorted[i - 1]) == 0)
			*sorted[i] = psprintf("%s (%d)", *sorted[i], (int) (sorted[i] - names));
}

bool
tg_folder_has_scores(const TgJson *config, int64 width)
{
	const TgJson *labels = tg_json_find(config, "id2label");

	return width != read_limit(config, "hidden_size") &&
		   (width == read_limit(config, "vocab_size") ||
			(labels != NULL && width == labels->count));
}

List *
tg_folder_classes(const TgJson *config, int64 count)
{
	const TgJson *labels = tg_json_find(config, "id2label");
	List *classes = NIL;
	char **names;

	if (labels == NULL || labels->kind != TG_JSON_OBJECT || labels->count != count)
		return NIL;
	names = palloc0(sizeof(char *) * count);
	for (int i = 0; i < count; i++)
	{
		const char *key = tg_json_cstring(&labels->items[2 * i], "a class's number");
		char *end;
		long number = strtol(key, &end, 10);

		CHECK_FOR_INTERRUPTS();
		if (end == key || *end != '\0' || number < 0 || number >= count || names[number] != NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("config.json must number its classes from 0, found \"%s\"",
						   tg_name_text(key)));
		names[number] = tg_json_cstring(&labels->items[2 * i + 1], "a class");
	}
	number_twins(names, (int) count);
	for (int i = 0; i < count; i++)
		classes = lappend(classes, names[i]);
	return classes;
}
