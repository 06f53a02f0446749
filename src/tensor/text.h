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

/* The same, also telling whether numbers lost digits by falling to the default, float32. */
extern TgTensor *tg_tensor_parse_literal(const char *text, TgDtype dtype, bool *rounded);

extern void tg_tensor_print(StringInfo out, const TgTensor *tensor);

/* Nested arrays without the element type. NaN and the infinities are strings, as in to_json. */
extern void tg_tensor_print_json(StringInfo out, const TgTensor *tensor);

/* Room for any number or bool, and its terminator. */
#define TG_NUMBER_TEXT_SIZE 32

/* Writes one element that is not a string, unterminated, and returns its length. */
extern int tg_tensor_print_number(char *out, const TgTensor *tensor, int64 index);

/* A string element from and to the database's encoding. The first may borrow the bytes. */
extern TgString tg_string_from_server(const char *bytes, int length);
extern char *tg_string_to_server(TgString string);

#endif /* TG_TENSOR_TEXT_H */
