/*
 * tokenizer_file.h
 *	  Hugging Face's tokenizer.json, as a node.
 */
#ifndef TG_FRONTEND_TEXT_TOKENIZER_FILE_H
#define TG_FRONTEND_TEXT_TOKENIZER_FILE_H

#include "frontend/json.h"
#include "ops/builder.h"

/* What a model's other files add to tokenizer.json. */
typedef struct TgTokenizing
{
	const TgJson *config; /* tokenizer_config.json, or NULL */
	int64 max_tokens;	  /* 0 for no limit */
	bool lower_case;
} TgTokenizing;

/* Returns the ids and the type ids. */
extern TgValue **tg_tokenizer_emit(TgBuilder *builder, const TgJson *file, TgValue *texts,
								   const TgTokenizing *settings);

/* A member that is true or false, or else absent. object may be NULL. */
extern bool tg_json_flag(const TgJson *object, const char *key, bool fallback);

#endif /* TG_FRONTEND_TEXT_TOKENIZER_FILE_H */
