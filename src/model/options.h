/*
 * options.h
 *	  The jsonb options that many SQL functions take.
 *
 * A value of the wrong kind is an error that names the key. JSON's null is the same as no value.
 * Strings come back in the database's encoding.
 */
#ifndef TG_MODEL_OPTIONS_H
#define TG_MODEL_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* Raises an error, which lists the NULL-terminated valid keys, unless options has only those. */
extern void tg_options_check(const Jsonb *options, const char *const *keys);

/* options may be NULL in all of these. */
extern bool tg_option_given(const Jsonb *options, const char *key);
extern bool tg_option_bool(const Jsonb *options, const char *key, bool fallback);
extern int64 tg_option_int(const Jsonb *options, const char *key, int64 fallback, int64 min,
						   int64 max);
extern double tg_option_double(const Jsonb *options, const char *key, double fallback, double min,
							   double max);

/* A number or boolean serves as its text. */
extern const char *tg_option_string(const Jsonb *options, const char *key, const char *fallback);

/* The place of the value in the NULL-terminated choices; the first is the default. */
extern int tg_option_choice(const Jsonb *options, const char *key, const char *const *choices);

/* A list of char *, or of int; one value alone is a list of one. NIL if not given. */
extern List *tg_option_strings(const Jsonb *options, const char *key);
extern List *tg_option_ints(const Jsonb *options, const char *key, int min, int max);

#endif /* TG_MODEL_OPTIONS_H */
