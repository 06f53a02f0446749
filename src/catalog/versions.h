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

/* Makes the version in the name live. */
extern void tg_versions_deploy(const TgModelName *name);

/* May refuse a drop by raising an error. It is called once the model's table is locked. */
typedef void (*TgDropCheck)(const TgModelName *name, Oid table);

/* Drops the version in the name or, without one, the whole table. */
extern void tg_versions_drop(const TgModelName *name, TgDropCheck check);

#endif /* TG_CATALOG_VERSIONS_H */
