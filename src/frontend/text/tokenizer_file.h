/*
 * tokenizer_file.h
 *	  Hugging Face's tokenizer.json, as a node.
 */
#ifndef TG_FRONTEND_TEXT_TOKENIZER_FILE_H
#define TG_FRONTEND_TEXT_TOKENIZER_FILE_H

#include "frontend/json.h"
#include "ops/builder.h"

/* Returns the ids and the type ids. A max_tokens of 0 sets no limit. */
extern TgValue **tg_tokenizer_emit(TgBuilder *builder, const TgJson *file, TgValue *texts,
								   int64 max_tokens, bool lower_case);

/* A member that is true or false, or else absent. object may be NULL. */
extern bool tg_json_flag(const TgJson *object, const char *key, bool fallback);

#endif /* TG_FRONTEND_TEXT_TOKENIZER_FILE_H */
