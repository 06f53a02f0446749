/*
 * importer.h
 *	  What an importer is given, and what it must be. import.c lists them.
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

#endif /* TG_FRONTEND_IMPORTER_H */
