/*
 * formula.h
 *	  A few ops applied to row after row of tensors, as SQL's operators and aggregates do.
 *
 * A formula keeps its ops prepared for as long as the inputs' types stay the same. Unlike a session
 * it has no buffers of its own, and writes its result where the caller wants it.
 */
#ifndef TG_OPS_FORMULA_H
#define TG_OPS_FORMULA_H

#include "ops/builder.h"

typedef struct TgFormula TgFormula;

/* Emits the ops and returns their result. An input that is left out is NULL. */
typedef TgValue *(*TgRecipe)(TgBuilder *builder, int ninputs, TgValue **inputs, void *argument);

/* The formula goes when context does. */
extern TgFormula *tg_formula_create(MemoryContext context, TgRecipe recipe, void *argument);

/* Says that the recipe would now emit other ops. */
extern void tg_formula_forget(TgFormula *formula);

/* In both, an input of type TG_UNTYPED is left out, and the current context holds what is made. */
extern Datum tg_formula_datum(TgFormula *formula, int ninputs, const TgTensor *inputs);

/* The same, replacing the first input's elements. The result must have that input's type. */
extern void tg_formula_update(TgFormula *formula, int ninputs, const TgTensor *inputs);

/* Computes a recipe once. The result may borrow from the inputs. */
extern TgTensor tg_recipe_evaluate(TgRecipe recipe, void *argument, int ninputs,
								   const TgTensor *inputs);

#endif /* TG_OPS_FORMULA_H */
