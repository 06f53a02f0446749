/*
 * files.h
 *	  The files that a model comes in: given by the client, or in a folder of the server.
 *
 * A set and what it reads live in the current memory context. Paths within it are UTF-8.
 */
#ifndef TG_FRONTEND_FILES_H
#define TG_FRONTEND_FILES_H

#include "frontend/importer.h"

typedef struct TgFileSet TgFileSet;

extern TgFileSet *tg_files_create(void);

/* Counts a file against the limit on a model's size. Call it before fetching the content. */
extern void tg_files_reserve(TgFileSet *files, int64 size);

/* Borrows the bytes. */
extern void tg_files_add(TgFileSet *files, const char *path, const char *bytes, size_t size);

/* A file or folder of the server. The caller has checked that the user may read those. */
extern TgFileSet *tg_files_open(const char *path);

/* The paths (char *) among which the model itself is to be found. */
extern List *tg_files_candidates(const TgFileSet *files);

/* NULL if there is none. A path that leads out of the set is an error. */
extern const TgFile *tg_files_get(TgFileSet *files, const char *path);

/* Raises an error if the file is of a kind that people mistake for a model's. */
extern void tg_file_refuse_mistake(const TgFile *file);
extern void tg_file_refuse_pointer(const TgFile *file);

#endif /* TG_FRONTEND_FILES_H */
