/*
 * weights.c
 *	  Making constants and parameters from literals and initialisers.
 *
 * A weight's random numbers depend only on the seed and its name, so adding a layer leaves the
 * others as they were.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/hashfn.h"
#include "miscadmin.h"

#include "frontend/define/internal.h"
#include "graph/spelling.h"
#include "model/model.h"
#include "tensor/random.h"

typedef enum Kind
{
	ZEROS,
	ONES,
	CONSTANT,
	NORMAL,
	UNIFORM,
	GLOROT,
	HE
} Kind;

static const struct
{
	const char *name;
	const char *parameters[4];
} initialisers[] = {
	[ZEROS] = {"zeros"},
	[ONES] = {"ones"},
	[CONSTANT] = {"constant", {"value"}},
	[NORMAL] = {"normal", {"mean", "std stddev", "seed"}},
	[UNIFORM] = {"uniform", {"low min", "high max", "seed"}},
	[GLOROT] = {"glorot", {"seed"}},
	[HE] = {"he", {"seed"}},
};

static Kind
find_initialiser(const char *name)
{
	List *names = NIL;

	for (int kind = 0; kind < (int) lengthof(initialisers); kind++)
	{
		if (tg_spelling_find(initialisers[kind].name, name) != NULL)
			return (Kind) kind;
		names = lappend(names, unconstify(char *, initialisers[kind].name));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("unknown initialiser \"%s\"", tg_name_text(name)),
			errdetail(
				"A weight is a literal, or zeros, ones, constant, normal, uniform, glorot or he."),
			tg_spelling_errhint(name, names, NULL));
}

/* One value stands for all; and a type without lengths takes the literal's. */
static void
fill_from_literal(TgDefiner *definer, TgTensor *tensor, const TgExpr *literal)
{
	TgTensor value = tg_define_constant(definer, literal, tensor->type.dtype);
	size_t size = tg_dtype_size(value.type.dtype);
	int64 count = tg_type_count(&tensor->type);

	if (value.type.dtype != tensor->type.dtype)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type: expected %s, found %s", tg_dtype_name(tensor->type.dtype),
					   tg_dtype_name(value.type.dtype)));
	if (value.type.rank > 0 && tensor->type.rank > 0 && !tg_shape_equal(&value.type, &tensor->type))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("shape mismatch: expected %s, found %s", tg_shape_text(&tensor->type),
					   tg_shape_text(&value.type)));
	if (value.type.rank > 0)
		*tensor = value;
	for (int64 i = 0; value.type.rank == 0 && i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		memcpy((char *) tensor->data + i * size, value.data, size);
	}
}

static void
fill_from_initialiser(TgDefiner *definer, TgTensor *tensor, const TgWeight *weight,
					  const TgExpr *call)
{
	Kind kind = find_initialiser(call->text);
	TgArguments arguments = tg_arguments_bind(definer, call, initialisers[kind].parameters);
	uint64 seed = tg_argument_optional(&arguments, "seed")
					  ? (uint64) *tg_argument_lengths(&arguments, "seed", 1, 0, 0)
					  : weight->seed;
	pg_prng_state random;
	double low;

	pg_prng_seed(&random, hash_bytes_extended((const unsigned char *) weight->name,
											  (int) strlen(weight->name), seed));
	switch (kind)
	{
		case ZEROS:
			break;
		case ONES:
			fill_from_literal(definer, tensor,
							  &(TgExpr){TG_EXPR_LITERAL, call->at, "1", .is_weak = true});
			break;
		case CONSTANT:
			fill_from_literal(definer, tensor, tg_argument_required(&arguments, "value"));
			break;
		case NORMAL:
			low = tg_argument_number(&arguments, "mean", 0, -FLT_MAX, FLT_MAX);
			tg_tensor_fill_normal(tensor, &random, low,
								  tg_argument_number(&arguments, "std", 1, 0, FLT_MAX));
			break;
		case UNIFORM:
			low = tg_argument_number(&arguments, "low", 0, -FLT_MAX,
									 tg_argument_optional(&arguments, "high") ? FLT_MAX : 1);
			tg_tensor_fill_uniform(tensor, &random, low,
								   tg_argument_number(&arguments, "high", 1, low, FLT_MAX));
			break;
		case GLOROT:
			low = -sqrt(6 / (weight->fan_in + weight->fan_out));
			tg_tensor_fill_uniform(tensor, &random, low, -low);
			break;
		case HE:
			tg_tensor_fill_normal(tensor, &random, 0, sqrt(2 / weight->fan_in));
			break;
	}
}

static TgTensor *
create_weight(TgDefiner *definer, const TgType *type)
{
	tg_type_check(type);
	definer->weight_bytes += (double) tg_type_bytes(type);
	if (definer->weight_bytes > TG_MAX_MODEL_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a weight of type %s takes the model past its limit of %d MB",
					   tg_type_text(type), TG_MAX_MODEL_BYTES / (1024 * 1024)));
	return tg_tensor_create(*type);
}

TgValue *
tg_define_weight(TgDefiner *definer, const TgWeight *weight, const TgExpr *initialiser,
				 const char *fallback)
{
	TgExpr named = {TG_EXPR_NAME, definer->at, fallback};
	bool is_literal;
	TgTensor tensor;
	TgValue *value;

	if (initialiser == NULL)
		initialiser = &named;
	is_literal = initialiser->kind == TG_EXPR_LITERAL || initialiser->kind == TG_EXPR_OPERATOR;
	definer->at = initialiser->at;
	if (weight->type.dtype != TG_UNTYPED)
	{
		tensor = *create_weight(definer, &weight->type);
		if (is_literal)
			fill_from_literal(definer, &tensor, initialiser);
		else
			fill_from_initialiser(definer, &tensor, weight, initialiser);
	}
	else if (is_literal)
		tensor = tg_define_constant(definer, initialiser, TG_UNTYPED);
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("initialiser %s needs a type",
					   initialisers[find_initialiser(initialiser->text)].name),
				errhint("Write one after the name, as in \"param w: float32[4, 3] = glorot\"."));

	definer->at = named.at;
	value = tg_builder_constant(definer->builder, &tensor);
	tg_graph_set_name(definer->builder->graph, value, weight->name);
	return value;
}
