/*
 * mistakes.c
 *	  Files that people take for a model that can be imported, and what to do instead.
 */
#include "postgres.h"

#include "frontend/files.h"

typedef struct Mistake
{
	size_t offset;
	const char *magic;
	const char *within; /* must also be near the start or the end; may be NULL */
	const char *what;
	const char *hint;
} Mistake;

#define HINT_PICKLE                                                                                \
	"Export it from Python: skl2onnx.to_onnx(model, X[:1]) for scikit-learn, or save_model() of an XGBoost or LightGBM booster."
#define HINT_TORCH "Export it with torch.onnx.export(model, example_inputs, \"model.onnx\")."
#define HINT_KERAS "Export it with model.export(\"folder\"), and import that folder."
#define HINT_UNPACK "Unpack it first. If joblib wrote it, it is a pickle. " HINT_PICKLE
#define HINT_ORIGINAL "Import the model that it was converted from."
#define HINT_DOWNLOAD "Download the raw file, not the page about it."

/* PyTorch's older format is a pickle that starts with this number. */
#define TORCH_MAGIC "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"

static const Mistake mistakes[] = {
	{0, TORCH_MAGIC, NULL, "a PyTorch checkpoint", HINT_TORCH},
	{0, "PK\3\4", "data.pkl", "a PyTorch checkpoint", HINT_TORCH},
	{0, "PK\3\4", "archive_format", "a PyTorch archive", HINT_TORCH},
	{0, "PK\3\4", "model.weights", "a Keras archive", HINT_KERAS},
	{0, "PK\3\4", NULL, "a ZIP archive", "Unpack it first."},
	{0, "\x89HDF", NULL, "an HDF5 file", HINT_KERAS},
	{8, "{\"", "data_offsets", "a safetensors file, which has weights but no graph", HINT_TORCH},
	{0, "\x80\x02", NULL, "a Python pickle or joblib file", HINT_PICKLE},
	{0, "\x80\x03", NULL, "a Python pickle or joblib file", HINT_PICKLE},
	{0, "\x80\x04", NULL, "a Python pickle or joblib file", HINT_PICKLE},
	{0, "\x80\x05", NULL, "a Python pickle or joblib file", HINT_PICKLE},
	{0, "ccopy_reg\n", NULL, "a Python pickle or joblib file", HINT_PICKLE},
	{0, "\x78\x01", NULL, "a compressed joblib file", HINT_PICKLE},
	{0, "\x78\x5e", NULL, "a compressed joblib file", HINT_PICKLE},
	{0, "\x78\x9c", NULL, "a compressed joblib file", HINT_PICKLE},
	{0, "\x78\xda", NULL, "a compressed joblib file", HINT_PICKLE},
	{0, "\x1f\x8b", NULL, "compressed with gzip", HINT_UNPACK},
	{0, "BZh", NULL, "compressed with bzip2", HINT_UNPACK},
	{0, "\3757zXZ", NULL, "compressed with xz", HINT_UNPACK},
	{0, "\x04\x22\x4d\x18", NULL, "compressed with LZ4", HINT_UNPACK},
	{257, "ustar", NULL, "a tar archive", "Unpack it first."},
	{0, "CBM1", NULL, "in CatBoost's own format",
	 "Export it with model.save_model(\"model.onnx\", format=\"onnx\")."},
	{0, "{", "\"oblivious_trees\"", "in CatBoost's JSON format",
	 "Export it with model.save_model(\"model.onnx\", format=\"onnx\")."},
	{0, "binf", NULL, "in XGBoost's old binary format", "Save it with save_model(\"model.json\")."},
	{0, "{", "\"tree_info\"", "a JSON dump of a LightGBM model",
	 "Save it with booster.save_model(\"model.txt\")."},
	{4, "TFL3", NULL, "a TensorFlow Lite model", HINT_ORIGINAL},
	{4, "ORTM", NULL, "in ONNX Runtime's own format", HINT_ORIGINAL},
	{0, "GGUF", NULL, "a GGUF file", HINT_ORIGINAL},
	{0, "<", "<PMML", "a PMML file", HINT_ORIGINAL},
	{0, "node {", NULL, "a TensorFlow graph as text",
	 "Write it with tf.io.write_graph(..., as_text=False)."},
	{0, "", "<html", "a web page", HINT_DOWNLOAD},
};

#define SEARCHED_BYTES 65536

static bool
has_at(const TgFile *file, size_t offset, const char *magic)
{
	return offset + strlen(magic) <= file->size &&
		   memcmp(file->bytes + offset, magic, strlen(magic)) == 0;
}

static bool
has_near_ends(const TgFile *file, const char *text)
{
	for (size_t i = 0; i < Min(file->size, SEARCHED_BYTES); i++)
		if (has_at(file, i, text) || has_at(file, file->size - 1 - i, text))
			return true;
	return false;
}

static TG_NORETURN void
refuse(const TgFile *file, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			file->path[0] ? errmsg("file \"%s\" is %s", tg_name_text(file->path), what)
						  : errmsg("model file is %s", what),
			errhint("%s", hint));
}

void
tg_file_refuse_pointer(const TgFile *file)
{
	if (has_at(file, 0, "version https://git-lfs"))
		refuse(file, "a Git LFS pointer", "Fetch the real file with \"git lfs pull\".");
}

static bool
looks_like_path(const TgFile *file)
{
	if (file->size > 255 || memchr(file->bytes, '.', file->size) == NULL)
		return false;
	for (size_t i = 0; i < file->size; i++)
		if ((uint8) file->bytes[i] < ' ' || file->bytes[i] == '{')
			return false;
	return true;
}

void
tg_file_refuse_mistake(const TgFile *file)
{
	if (file->size == 0)
		refuse(file, "empty", "Check that the export and the upload finished.");
	tg_file_refuse_pointer(file);
	for (int i = 0; i < lengthof(mistakes); i++)
	{
		const Mistake *mistake = &mistakes[i];

		if (has_at(file, mistake->offset, mistake->magic) &&
			(mistake->within == NULL || has_near_ends(file, mistake->within)))
			refuse(file, mistake->what, mistake->hint);
	}
	if (file->path[0] == '\0' && looks_like_path(file))
		refuse(file, "only a file's name",
			   "Pass the file's content, or use tgraph.import_path for a file on the server.");
}
