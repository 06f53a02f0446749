/*
 * importer.h
 *	  What an importer is given, what it must be, and what it can call. import.c lists them.
 */
#ifndef TG_FRONTEND_IMPORTER_H
#define TG_FRONTEND_IMPORTER_H

#include "model/meta.h"
#include "model/options.h"
#include "ops/builder.h"

typedef struct TgFile
{
	const char *path; /* relative to the model's folder; "" for bytes without a name */
	const char *bytes;
	size_t size;
} TgFile;

typedef struct TgImport
{
	const TgFile *file; /* the one that was recognised */
	struct TgFileSet *files;
	const Jsonb *options; /* may be NULL; its keys have been checked */
	bool needs_rows;	  /* a first attempt failed, perhaps only because it tried a batch of 1 */

	/*
	 * The importer fills these in from the file. The options features, classes, positive, inputs
	 * and outputs are applied afterwards, alike for all.
	 */
	TgBuilder *builder;
	TgMeta *meta;
} TgImport;

typedef struct TgImporter
{
	const char *name; /* becomes the model's source */

	/* A quick look at the content, which raises no error. */
	bool (*recognise)(const TgFile *file);
	void (*read)(TgImport *import);
} TgImporter;

/* Another of the model's files, by a path relative to the recognised one; NULL if there is none. */
extern const TgFile *tg_import_sibling(TgImport *import, const char *path);

/* A list of strings from the options, in UTF-8. */
extern List *tg_import_names(const TgImport *import, const char *key);

/* The value that the option of this key names, or an error. */
extern TgValue *tg_import_find_value(TgGraph *graph, const char *key, const char *name);

/*
 * What a builder's stand_in should be for these inputs. A batch of 1 suits any model that scores
 * rows, but no one length suits every other axis.
 */
extern int64 tg_import_stand_in(const TgImport *import, const List *inputs);

/* Adds an op's name to a list, unless it is there; and raises one error for any on the list. */
extern List *tg_import_note_unsupported(List *ops, const char *name);
extern void tg_import_refuse_ops(List *ops, const char *hint);

/* Sorts UTF-8 names, and lists them for a message. */
extern char *tg_import_join_names(List *names);

/* Raises an error if the options ask for a part of a SavedModel. */
extern void tg_import_refuse_signature(const TgImport *import);

/* A cast to one of ONNX's element types. Halves are held as float32, but are rounded as halves. */
extern TgValue *tg_import_emit_cast(TgBuilder *builder, TgValue *value, int code);

/* Marks as trainable the constants that serve as a layer's weights. */
extern void tg_import_mark_weights(TgGraph *graph);

/* The value that this one merely reshapes or casts, or itself. */
extern const TgValue *tg_import_origin(const TgValue *value);

/* Whether a node takes from a list of labels, its first input, the one that an ArgMax chooses. */
extern bool tg_import_picks_class(const TgNode *node);

/* Whether a node's op is among the names, which are separated by spaces. node may be NULL. */
extern bool tg_import_op_in(const TgNode *node, const char *names);

#endif /* TG_FRONTEND_IMPORTER_H */
