/*
 * internal.h
 *	  What the files that build a definition share.
 */
#ifndef TG_FRONTEND_DEFINE_INTERNAL_H
#define TG_FRONTEND_DEFINE_INTERNAL_H

#include "frontend/define/syntax.h"
#include "ops/builder.h"

typedef struct TgDefiner
{
	const char *source;
	const char *at; /* what an error raised now is about */
	TgBuilder *builder;
	TgGraph *base;	/* until it has been copied into the builder */
	List *targets;	/* every name that a statement gives, sorted */
	List *building; /* the statements under way, each waiting for the next */
	uint64 seed;
	double weight_bytes;

	/* The same graph with another stand-in for unknown lengths, and its values by id. */
	TgBuilder *shadow;
	List *shadow_values;
} TgDefiner;

/* The arguments of a layer or an initialiser, in the order of its parameters. */
#define TG_MAX_PARAMETERS 14

typedef struct TgArguments
{
	TgDefiner *definer;
	const TgExpr *call;

	/* NULL-terminated. Other names for one follow its own, after spaces. */
	const char *const *parameters;
	const TgExpr *given[TG_MAX_PARAMETERS];
} TgArguments;

/* A weight that is to be made. */
typedef struct TgWeight
{
	const char *name;
	TgType type; /* TG_UNTYPED if a literal is to say */
	double fan_in;
	double fan_out;
	uint64 seed;
} TgWeight;

/* define.c. The number of the line that has this place, and where that line starts. */
extern int tg_define_line(const char *source, const char *at, const char **line_start);

/* statements.c */
extern void tg_define_build(TgDefiner *definer, TgGraph *base);
extern TgValue *tg_define_resolve(TgDefiner *definer, const TgExpr *name);

/* lengths.c */
extern int64 tg_define_stand_in(const TgGraph *base);
extern bool tg_define_length_is_known(TgDefiner *definer, const TgValue *value, int axis);
extern char *tg_define_hide_stand_ins(const TgDefiner *definer, const char *message);

/* expressions.c. Weak numbers get the given element type, or the default for TG_UNTYPED. */
extern TgValue *tg_define_value(TgDefiner *definer, const TgExpr *expression, TgDtype dtype);
extern TgValue **tg_define_results(TgDefiner *definer, const TgExpr *expression, int count);
extern TgTensor tg_define_constant(TgDefiner *definer, const TgExpr *expression, TgDtype dtype);

/* arguments.c. Each getter points errors at its argument. */
extern TgArguments tg_arguments_bind(TgDefiner *definer, const TgExpr *call,
									 const char *const *parameters);
extern const TgExpr *tg_argument_optional(const TgArguments *arguments, const char *name);
extern const TgExpr *tg_argument_required(const TgArguments *arguments, const char *name);
extern TG_NORETURN void tg_argument_refuse(const TgArguments *arguments, const char *name,
										   const char *expected);
extern double tg_argument_number(const TgArguments *arguments, const char *name, double fallback,
								 double min, double max);

/* One integer for each of count axes, or one for all. A fallback below min makes it required. */
extern int64 *tg_argument_lengths(const TgArguments *arguments, const char *name, int count,
								  int64 fallback, int64 min);

/* A bare word or a string; NULL for anything else. */
extern const char *tg_argument_word(const TgExpr *expression);

/* The place of the word among NULL-terminated choices, whose first is the default. */
extern int tg_argument_choice(const TgArguments *arguments, const char *name,
							  const char *const *choices);

/* weights.c. The initialiser may be NULL, for the one that fallback names. */
extern TgValue *tg_define_weight(TgDefiner *definer, const TgWeight *weight,
								 const TgExpr *initialiser, const char *fallback);

/* layers.c. NULL if the call is not of a layer. */
extern TgValue *tg_define_layer(TgDefiner *definer, const TgExpr *call);
extern List *tg_define_layer_names(void);

#endif /* TG_FRONTEND_DEFINE_INTERNAL_H */
