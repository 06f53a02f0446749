/*
 * import.h
 *	  From a set of files to a model, and the steps that are alike for every format.
 */
#ifndef TG_FRONTEND_IMPORT_H
#define TG_FRONTEND_IMPORT_H

#include "frontend/files.h"

/* Returns a tgraph.model. What it takes to make it is left in the current memory context. */
extern Datum tg_import(TgFileSet *files, const Jsonb *options);

/* The rest are its steps after the importer's. */

/* Works out the task and the outputs' roles from a graph. Classes that meta has are kept. */
extern void tg_import_describe(const TgGraph *graph, TgMeta *meta);

/* The options inputs and outputs; and features, classes and positive. */
extern void tg_import_select(TgImport *import);
extern void tg_import_rename(TgImport *import);

/* The elements of one row of a value, or -1 if that is not known. */
extern int64 tg_import_row_width(const TgValue *value);

#endif /* TG_FRONTEND_IMPORT_H */
