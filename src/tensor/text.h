/*
 * text.h
 *	  The text form of a tensor, in the database's encoding.
 */
#ifndef TG_TENSOR_TEXT_H
#define TG_TENSOR_TEXT_H

#include "lib/stringinfo.h"

#include "tensor/tensor.h"

/* dtype applies where the text names none; TG_UNTYPED stands for the default. */
extern TgTensor *tg_tensor_parse(const char *text, TgDtype dtype);
extern void tg_tensor_print(StringInfo out, const TgTensor *tensor);

#endif /* TG_TENSOR_TEXT_H */
