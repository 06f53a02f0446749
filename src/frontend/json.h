/*
 * json.h
 *	  JSON and UBJSON files as one read-only document.
 *
 * Unlike jsonb it keeps each number as the file has it, takes NaN and Infinity, and holds UTF-8
 * whatever the database's encoding. It lives in the current memory context, and borrows from the
 * file.
 */
#ifndef TG_FRONTEND_JSON_H
#define TG_FRONTEND_JSON_H

#include "tensor/tensor.h"

typedef enum TgJsonKind
{
	TG_JSON_NULL,
	TG_JSON_BOOL,
	TG_JSON_NUMBER,
	TG_JSON_STRING,
	TG_JSON_ARRAY,
	TG_JSON_OBJECT
} TgJsonKind;

typedef struct TgJson
{
	uint8 kind;
	char marker; /* of a number: its UBJSON type, or 0 if it is text */
	int count;	 /* of a string's bytes, an array's items or an object's members; a bool's value */
	union
	{
		const char *bytes;
		const struct TgJson *items; /* an object's are key, value, key, value and so on */
	};
} TgJson;

/* Both raise an error that says where the file is damaged. A byte order mark is skipped. */
extern const TgJson *tg_json_parse(const char *bytes, size_t size);
extern const TgJson *tg_ubjson_parse(const char *bytes, size_t size);

/* The length of a leading byte order mark. */
extern size_t tg_bom_length(const char *bytes, size_t size);

/* A member, by a linear search. NULL if it is absent or null, or if object is not an object. */
extern const TgJson *tg_json_find(const TgJson *object, const char *key);

/* A member that must be there, and of this kind. */
extern const TgJson *tg_json_get(const TgJson *object, const char *key, TgJsonKind kind);

/* The rest raise an error, which calls the value "what", if it is NULL or of another kind. */
extern const TgJson *tg_json_expect(const TgJson *value, const char *what, TgJsonKind kind);
extern TgString tg_json_string(const TgJson *value, const char *what);

/* A terminated copy. */
extern char *tg_json_cstring(const TgJson *value, const char *what);

/* A bool serves as 0 or 1. A number is rounded once, from the file's digits. */
extern double tg_json_double(const TgJson *value, const char *what);
extern float tg_json_float(const TgJson *value, const char *what);
extern int64 tg_json_int(const TgJson *value, const char *what, int64 min, int64 max);

#endif /* TG_FRONTEND_JSON_H */
