/*
 * folder.h
 *	  What the other files of a Hugging Face model's folder say about it.
 */
#ifndef TG_FRONTEND_TEXT_FOLDER_H
#define TG_FRONTEND_TEXT_FOLDER_H

#include "frontend/importer.h"
#include "frontend/text/tokenizer_file.h"

typedef enum TgTokenPooling
{
	TG_POOLING_MEAN,
	TG_POOLING_CLS,
	TG_POOLING_NONE
} TgTokenPooling;

/* The import options, or else the folder's settings, or else the defaults. */
typedef struct TgTextSettings
{
	TgTokenPooling pooling;
	bool normalize;
	int64 max_width; /* an embedding is cut to this; 0 for no limit */
	TgTokenizing tokenizing;
} TgTextSettings;

/* A JSON file beside the model, or else in the folder above; NULL if there is none. */
extern const TgJson *tg_folder_json(TgImport *import, const char *name);

/* pools says that the model gives a vector for each token, so that the folder's pooling matters. */
extern TgTextSettings tg_folder_settings(TgImport *import, const TgJson *tokenizer, bool pools);

/* Whether config.json has this many classes, or words, so that such a vector holds their scores. */
extern bool tg_folder_has_scores(const TgJson *config, int64 width);

/* The names of config.json's classes, if it has this many; else NIL. */
extern List *tg_folder_classes(const TgJson *config, int64 count);

#endif /* TG_FRONTEND_TEXT_FOLDER_H */
