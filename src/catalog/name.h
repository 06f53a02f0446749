/*
 * name.h
 *	  Names of models: 'churn', 'churn@3', 'acme.churn', '"Acme"."Churn"@3'.
 */
#ifndef TG_CATALOG_NAME_H
#define TG_CATALOG_NAME_H

#define TG_MODELS_SCHEMA "tgraph_models"

/* In place of a version's number. */
#define TG_LIVE_VERSION 0

/* No valid name is longer: two identifiers full of doubled quotes, and a version. */
#define TG_MAX_NAME_TEXT (4 * NAMEDATALEN + 12)

typedef struct TgModelName
{
	char schema[NAMEDATALEN];
	char table[NAMEDATALEN];
	int32 version;
} TgModelName;

/* NULL, or else a sentence on what is wrong with the text. */
extern const char *tg_model_name_read(const char *text, TgModelName *name);

/* The same, raising an error. */
extern TgModelName tg_model_name_parse(const char *text);

/* The shortest text that names it, with and without the version. */
extern char *tg_model_name_text(const TgModelName *name);
extern char *tg_model_name_base(const TgModelName *name);

#endif /* TG_CATALOG_NAME_H */
