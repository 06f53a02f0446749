/*
 * import.h
 *	  From a set of files to a model, and the steps that are alike for every format.
 */
#ifndef TG_FRONTEND_IMPORT_H
#define TG_FRONTEND_IMPORT_H

#include "frontend/files.h"

/* Returns a tgraph.model. What it takes to make it is left in the current memory context. */
extern Datum tg_import(TgFileSet *files, const Jsonb *options);

/* The rest is for importers. */

/* A list of strings from the options, in UTF-8. */
extern List *tg_import_names(const TgImport *import, const char *key);

/* The value that the option of this key names, or an error. */
extern TgValue *tg_import_find_value(TgGraph *graph, const char *key, const char *name);

/*
 * What a builder's stand_in should be for these inputs. A batch of 1 suits any model that scores
 * rows, but no one length suits every other axis.
 */
extern int64 tg_import_stand_in(const TgImport *import, const List *inputs);

/* Adds an op's name to a list, unless it is there; and raises one error for all, if there are any.
 */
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

/* Works out the task and the outputs' roles from a graph. Classes that meta has are kept. */
extern void tg_import_describe(const TgGraph *graph, TgMeta *meta);

/* The options inputs and outputs; and features, classes and positive. */
extern void tg_import_select(TgImport *import);
extern void tg_import_rename(TgImport *import);

/* The elements of one row of a value, or -1 if that is not known. */
extern int64 tg_import_row_width(const TgValue *value);

/* The value that this one merely reshapes or casts, or itself. */
extern const TgValue *tg_import_origin(const TgValue *value);

/* Whether a node's op is among the names, which are separated by spaces. node may be NULL. */
extern bool tg_import_op_in(const TgNode *node, const char *names);

#endif /* TG_FRONTEND_IMPORT_H */
