/*
 * versions.h
 *	  Creating a model's table, and adding, deploying and dropping its versions.
 *
 * All of this is ordinary SQL, run with the current user's rights.
 */
#ifndef TG_CATALOG_VERSIONS_H
#define TG_CATALOG_VERSIONS_H

#include "catalog/name.h"

/* Does nothing if the model exists. */
extern void tg_versions_create(const TgModelName *name);

/* Returns the new version's number. */
extern int32 tg_versions_save(const TgModelName *name, Datum model, bool deploy);

/* These two act on the version in the name. Without one, the whole table is dropped. */
extern void tg_versions_deploy(const TgModelName *name);
extern void tg_versions_drop(const TgModelName *name);

#endif /* TG_CATALOG_VERSIONS_H */
