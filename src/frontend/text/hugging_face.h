/*
 * hugging_face.h
 *	  Completing an imported graph from the files that come with a Hugging Face model.
 */
#ifndef TG_FRONTEND_TEXT_HUGGING_FACE_H
#define TG_FRONTEND_TEXT_HUGGING_FACE_H

#include "frontend/importer.h"

#define TG_TEXT_OPTIONS "pooling", "normalize", "max_tokens"

/*
 * With tokenizer.json the graph comes to take text, and to pool what it gives for each token. With
 * config.json its logits get their classes. Its values must be named.
 */
extern void tg_import_hugging_face(TgImport *import);

#endif /* TG_FRONTEND_TEXT_HUGGING_FACE_H */
