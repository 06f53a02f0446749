/*
 * hugging_face.c
 *	  Putting a tokenizer in front of a graph, and pooling or class names behind it.
 *
 * A text is never padded, so its attention mask is all ones. That is a constant once the length is
 * known, and whatever the graph does with it folds away.
 */
#include "postgres.h"

#include "frontend/text/folder.h"
#include "frontend/text/hugging_face.h"

/* A length of text that any model takes, and that shows its outputs' ranks and widths. */
#define SOME_TOKENS 5

#define SINGLE_LABEL "single_label_classification"

static bool
is_named(const TgValue *value, const char *name)
{
	return strcmp(value->name, name) == 0;
}

/* The graph's nodes, fed by the given values in place of its inputs. Returns its outputs. */
static List *
feed_graph(TgBuilder *builder, const TgGraph *graph, TgValue *ids, TgValue *type_ids)
{
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(graph->values));
	TgValue *shape = tg_emit(builder, "Shape", ids);
	TgValue *one = tg_builder_scalar(builder, TG_INT64, 1);
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgValue *input = lfirst(cell);
		const TgType *type = &input->declared->type;
		TgValue *fed;

		if (is_named(input, "input_ids") ||
			(list_length(graph->inputs) == 1 && tg_dtype_is_integer(type->dtype)))
			fed = ids;
		else if (is_named(input, "token_type_ids"))
			fed = type_ids;
		else if (is_named(input, "attention_mask"))
			fed = tg_emit(builder, "Expand", one, shape);
		else if (is_named(input, "position_ids"))
			fed = tg_emit(builder, "Reshape",
						  tg_emit(builder, "Range", tg_builder_scalar(builder, TG_INT64, 0),
								  tg_emit(builder, "Size", ids), one),
						  shape);
		else
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a tokenizer has nothing for the model's input \"%s\"",
					   tg_name_text(input->name)),
				errdetail("It gives input_ids, attention_mask, token_type_ids and position_ids."));
		if (type->rank != TG_UNKNOWN_RANK &&
			(type->rank != 2 || type->dims[0] > 1 || type->dims[1] != TG_UNKNOWN_DIM))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("input \"%s\" must take any number of tokens, found shape %s",
						   tg_name_text(input->name), tg_shape_text(type)),
					errhint("Export the model with dynamic axes for the batch and the sequence."));
		map[input->id] = tg_emit(builder, "Identity", tg_emit_cast(builder, fed, type->dtype));
		tg_graph_set_name(builder->graph, map[input->id], input->name);
	}
	tg_builder_replay(builder, graph, graph->outputs, map, true);
	foreach(cell, graph->outputs)
		outputs = lappend(outputs, map[((TgValue *) lfirst(cell))->id]);
	return outputs;
}

static const TgValue *
sample_output(const TgGraph *graph, int place, int64 tokens)
{
	TgBuilder *builder = tg_builder_create();
	TgValue *ids = tg_builder_input(builder, NULL, &(TgDeclared){TG_TYPE(TG_INT64, 1, tokens)});

	return list_nth(feed_graph(builder, graph, ids, ids), place);
}

/* An output's type for one text. The lengths that depend on the text are unknown. */
static TgType
output_type(const TgGraph *graph, int place)
{
	const TgDeclared *declared = ((TgValue *) list_nth(graph->outputs, place))->declared;
	const TgValue *sample = sample_output(graph, place, SOME_TOKENS);
	TgType type = sample->known.type;
	TgType longer;

	if (!tg_value_is_typed(sample))
		return declared ? declared->type : type;
	longer = sample_output(graph, place, SOME_TOKENS + 1)->known.type;
	for (int axis = 0; axis < type.rank; axis++)
		if (longer.dims[axis] != type.dims[axis])
			type.dims[axis] = TG_UNKNOWN_DIM;
	return type;
}

/* The place of the output that is the answer: sentence-transformers' own, or else the first. */
static int
choose_output(const TgImport *import)
{
	ListCell *cell;

	foreach(cell, import->builder->graph->outputs)
		if (is_named(lfirst(cell), "sentence_embedding") &&
			!tg_option_given(import->options, "pooling"))
			return foreach_current_index(cell);
	return 0;
}

/* Adds an output, under the name if that is free, and declares it as a batch of such rows. */
static const char *
add_output(TgBuilder *builder, TgValue *value, const char *name, TgType type)
{
	while (value->name == NULL && tg_graph_find(builder->graph, name) != NULL)
		name = psprintf("%s_", name);
	tg_builder_output(builder, value, value->name ? NULL : name);
	value->declared = palloc0(sizeof(TgDeclared));
	value->declared->type = type;
	return value->name;
}

static TgValue *
emit_pooling(TgBuilder *builder, TgValue *tokens, TgTokenPooling pooling)
{
	if (pooling == TG_POOLING_CLS)
		return tg_emit_with(builder, "Gather", list_make1(tg_attr_int("axis", 1)), tokens,
							tg_builder_scalar(builder, TG_INT64, 0));
	return tg_emit_with(builder, "ReduceMean", list_make1(tg_attr_int("keepdims", 0)), tokens,
						TG_INTS(builder, 1));
}

/* Whether an output is a vector for each token, and not scores for each, which are not pooled. */
static bool
can_pool(const TgImport *import, const TgJson *config, const TgValue *output, TgType type)
{
	return type.rank == 3 &&
		   (tg_option_given(import->options, "pooling") ||
			!(is_named(output, "logits") || tg_folder_has_scores(config, type.dims[2])));
}

static void
add_tokenizer(TgImport *import, const TgJson *tokenizer, const TgJson *config)
{
	const TgGraph *graph = import->builder->graph;
	int place = choose_output(import);
	TgType type = output_type(graph, place);
	TgTextSettings settings = tg_folder_settings(
		import, tokenizer, can_pool(import, config, list_nth(graph->outputs, place), type));
	TgBuilder *builder = tg_builder_create();
	TgValue *texts = tg_builder_input(
		builder, "text", &(TgDeclared){TG_TYPE(TG_STRING, 1, TG_UNKNOWN_DIM), {NULL, "texts"}});
	TgValue **tokens = tg_tokenizer_emit(builder, tokenizer, texts, &settings.tokenizing);
	TgValue *answer = list_nth(feed_graph(builder, graph, tokens[0], tokens[1]), place);

	builder->graph->description = graph->description;
	builder->graph->properties = graph->properties;
	tg_graph_set_property(builder->graph, TG_PROPERTY_NEEDS_TEXT, "true");
	if (settings.pooling != TG_POOLING_NONE)
	{
		answer = emit_pooling(builder, answer, settings.pooling);
		type = TG_TYPE(type.dtype, 1, type.dims[2]);
	}
	if (settings.normalize)
		answer = tg_emit(builder, "LpNormalization", answer);

	/* As in sentence-transformers, a cut embedding is not normalised again. */
	if (settings.max_width > 0 && type.rank == 2)
	{
		answer = tg_emit(builder, "Slice", answer, TG_INTS(builder, 0),
						 TG_INTS(builder, settings.max_width), TG_INTS(builder, 1));
		type.dims[1] = Min(type.dims[1], settings.max_width);
	}
	*import->meta = (TgMeta){.source = import->meta->source};
	import->meta->main_output = add_output(builder, answer, "embedding", type);
	import->builder = builder;
}

static void
add_classes(TgImport *import, const TgJson *config)
{
	TgBuilder *builder = import->builder;
	TgMeta *meta = import->meta;
	TgValue *logits = linitial(builder->graph->outputs);
	const TgNode *last = tg_import_origin(logits)->producer;
	const TgJson *given = tg_json_find(config, "problem_type");
	const char *problem = given ? tg_json_cstring(given, "problem_type") : SINGLE_LABEL;
	TgType type = tg_value_is_typed(logits) || logits->declared == NULL ? logits->known.type
																		: logits->declared->type;

	if (type.rank != 2 || type.dims[1] < 2 || meta->classes != NIL ||
		strstr(logits->name, "embedding") != NULL || strcmp(problem, "regression") == 0)
		return;
	meta->classes = tg_folder_classes(config, type.dims[1]);
	if (meta->classes == NIL)
		return;
	meta->task = TG_TASK_CLASSIFICATION;
	meta->main_output = logits->name;

	/* With several labels to a text there is no one distribution. */
	if (strcmp(problem, SINGLE_LABEL) != 0 || tg_import_op_in(last, "Sigmoid"))
		return;
	if (tg_import_op_in(last, "Softmax"))
		meta->proba_output = logits->name;
	else
		meta->proba_output =
			add_output(builder, tg_emit(builder, "Softmax", logits), "probabilities", type);
}

/* A folder's tokenizer may be for another model in it, as CLIP's is not for its image encoder. */
static bool
takes_integers(const TgGraph *graph)
{
	ListCell *cell;

	foreach(cell, graph->inputs)
		if (tg_dtype_is_integer(((TgValue *) lfirst(cell))->declared->type.dtype))
			return true;
	return false;
}

void
tg_import_hugging_face(TgImport *import)
{
	static const char *const options[] = {TG_TEXT_OPTIONS};
	const TgJson *tokenizer =
		takes_integers(import->builder->graph) ? tg_folder_json(import, "tokenizer.json") : NULL;
	const TgJson *config = tg_folder_json(import, "config.json");

	if (import->builder->graph->outputs == NIL)
		return;
	for (size_t i = 0; tokenizer == NULL && i < lengthof(options); i++)
		if (tg_option_given(import->options, options[i]))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" needs a model of token ids, with its tokenizer.json",
					   options[i]),
				errhint("Import the model's folder, or give both files to tgraph.import_files."));
	if (tokenizer != NULL)
		add_tokenizer(import, tokenizer, config);
	if (config != NULL)
		add_classes(import, config);
}
