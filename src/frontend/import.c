/*
 * import.c
 *	  The list of importers, and the way from a set of files to a model.
 */
#include "postgres.h"

#include "common/string.h"

#include "frontend/booster.h"
#include "frontend/import.h"
#include "frontend/onnx/convert.h"
#include "frontend/tensorflow/convert.h"
#include "frontend/text/hugging_face.h"
#include "model/model.h"
#include "session/pass.h"

/* The first that recognises a file reads it. */
static const TgImporter *const importers[] = {
	&tg_xgboost_importer,
	&tg_lightgbm_importer,
	&tg_onnx_importer,
	&tg_tensorflow_importer,
};

#define FORMATS                                                                                    \
	"tgraph reads ONNX, XGBoost's JSON and UBJSON, LightGBM's text, and TensorFlow's GraphDef and SavedModel."

static const char *const option_keys[] = {"features",  "classes",		"positive",	 "inputs",
										  "outputs",   "tags",			"signature", "categorical",
										  "precision", TG_TEXT_OPTIONS, NULL};

static const char *const precisions[] = {"float32", "bfloat16", NULL};

/* Among several files, the model is looked for under the first of these groups that has one. */
static const char *const model_names[][6] = {
	{"/saved_model.pb"}, {"/model.onnx"}, {".onnx", ".pb", ".ubj", ".json", ".txt"}, {""}};

static const TgImporter *
recognise(const TgFile *file)
{
	for (int i = 0; i < lengthof(importers); i++)
		if (importers[i]->recognise(file))
			return importers[i];
	return NULL;
}

/* Weights could pass for anything, and a folder's hidden files are its file system's. */
static bool
may_be_model(const char *path, const char *const *endings)
{
	const char *rooted = psprintf("/%s", path);

	if (strrchr(rooted, '/')[1] == '.' || pg_str_endswith(path, "data") ||
		strstr(path, ".data-") != NULL)
		return false;
	for (; *endings != NULL; endings++)
		if (pg_str_endswith(rooted, *endings))
			return true;
	return false;
}

static List *
find_models(TgFileSet *files, const char *const *endings)
{
	List *models = NIL;
	ListCell *cell;

	foreach(cell, tg_files_candidates(files))
	{
		const TgFile *file =
			may_be_model(lfirst(cell), endings) ? tg_files_get(files, lfirst(cell)) : NULL;

		if (file != NULL && recognise(file) != NULL)
			models = lappend(models, lfirst(cell));
	}
	return models;
}

static const TgFile *
choose_file(TgFileSet *files)
{
	List *paths = tg_files_candidates(files);
	ListCell *cell;

	if (list_length(paths) == 1)
		return tg_files_get(files, linitial(paths));
	for (int i = 0; i < lengthof(model_names); i++)
	{
		List *models = find_models(files, model_names[i]);

		if (list_length(models) == 1)
			return tg_files_get(files, linitial(models));
		if (models != NIL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the files hold more than one model"),
					errdetail("Each of these is one: %s.", tg_import_join_names(models)),
					errhint("Import them one at a time."));
	}
	foreach(cell, paths)
	{
		const TgFile *file = tg_files_get(files, lfirst(cell));

		if (file != NULL && file->size > 0)
			tg_file_refuse_mistake(file);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("none of the files is a model"),
			paths ? errdetail("The files are: %s.", tg_import_join_names(paths))
				  : errdetail("There are no files."),
			errhint(FORMATS));
}

static void
read_model(const TgImporter *importer, TgImport *import)
{
	import->builder = tg_builder_create();
	import->meta = palloc0(sizeof(TgMeta));
	import->meta->source = importer->name;
	importer->read(import);
}

/*
 * An input's first axis is not always a batch, and then a length of 1 may not fit. Such a graph is
 * read again without types, and sealing looks for lengths that do. Reading holds nothing but memory
 * when it finds a mismatch, so the error is caught without a subtransaction.
 */
static void
read_with_any_batch(const TgImporter *importer, TgImport *import)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		read_model(importer, import);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (geterrcode() != ERRCODE_INVALID_PARAMETER_VALUE || import->builder->graph->nodes == NIL)
			PG_RE_THROW();
		FlushErrorState();
		import->needs_rows = true;
	}
	PG_END_TRY();
	if (import->needs_rows)
		read_model(importer, import);
}

Datum
tg_import(TgFileSet *files, const Jsonb *options)
{
	TgImport import = {.files = files, .options = options};
	const TgImporter *importer;

	tg_options_check(options, option_keys);
	import.file = choose_file(files);
	importer = import.file ? recognise(import.file) : NULL;
	if (importer == NULL)
	{
		if (import.file != NULL)
			tg_file_refuse_mistake(import.file);
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("model file is of an unknown format"), errhint(FORMATS));
	}
	if (importer != &tg_tensorflow_importer)
		tg_import_refuse_signature(&import);

	read_with_any_batch(importer, &import);

	tg_import_select(&import);
	tg_graph_name_values(import.builder->graph);
	tg_import_hugging_face(&import);
	tg_graph_name_values(import.builder->graph);
	if (import.meta->main_output == NULL && import.meta->task == TG_TASK_TENSOR)
		tg_import_describe(import.builder->graph, import.meta);
	tg_import_rename(&import);
	tg_graph_set_property(import.builder->graph, TG_PROPERTY_PRECISION,
						  tg_option_choice(options, "precision", precisions) ? "bfloat16" : NULL);
	tg_meta_write(import.builder->graph, import.meta);
	return tg_model_seal(import.builder->graph);
}
