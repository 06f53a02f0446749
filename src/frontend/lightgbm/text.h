/*
 * text.h
 *	  LightGBM's model file, cut into sections of "key=value" lines.
 *
 * All of it points into one copy of the file, in the current memory context.
 */
#ifndef TG_FRONTEND_LIGHTGBM_TEXT_H
#define TG_FRONTEND_LIGHTGBM_TEXT_H

#include "frontend/booster.h"

typedef struct TgLightgbmSection
{
	const char *name; /* for errors */
	List *lines;
} TgLightgbmSection;

typedef struct TgLightgbmText
{
	TgLightgbmSection header;
	List *trees;			   /* of sections */
	TgLightgbmSection trailer; /* importances, parameters and pandas' categories */
} TgLightgbmText;

extern bool tg_lightgbm_recognise(const TgFile *file);
extern TgLightgbmText tg_lightgbm_split(const TgFile *file);

extern TG_NORETURN void tg_lightgbm_damaged(const TgLightgbmSection *section, const char *key,
											const char *expected);

/* The rest of the first line that starts with prefix, or NULL. */
extern const char *tg_lightgbm_line(const TgLightgbmSection *section, const char *prefix);

/* Each raises an error unless the key has exactly count values, which spaces separate. */
extern List *tg_lightgbm_words(const TgLightgbmSection *section, const char *key, int count);
extern double *tg_lightgbm_numbers(const TgLightgbmSection *section, const char *key, int64 count);
extern int64 *tg_lightgbm_ints(const TgLightgbmSection *section, const char *key, int64 count,
							   int64 min, int64 max);

/* Finds which features the categories that the Python package saved belong to. */
extern void tg_lightgbm_read_categories(const TgLightgbmText *text, TgBooster *booster);

#endif /* TG_FRONTEND_LIGHTGBM_TEXT_H */
