/*
 * formulas.c
 *	  Finds GELU, SiLU and layer normalisation where an exporter has spelt them out.
 *
 * Each then takes one pass over its data. The last bits change, so only float32 is touched: a graph
 * in float64 has asked for them.
 */
#include "postgres.h"

#include "session/passes/match.h"

#define MAX_FACTORS 4

/* A product, however it was bracketed. count goes past MAX_FACTORS if it has too many. */
typedef struct Factors
{
	double number;
	int count;
	TgValue *values[MAX_FACTORS];
} Factors;

static void
append_factor(Factors *factors, TgValue *value, int times)
{
	for (int i = 0; i < times; i++, factors->count++)
		if (factors->count < MAX_FACTORS)
			factors->values[factors->count] = value;
}

/* The parts of a product are taken apart only if nothing else uses them. */
static void
add_factors(Factors *factors, TgValue *value, int depth)
{
	const TgNode *node = value->producer;
	TgValue *scaled;
	double number;

	if (node == NULL || depth > MAX_FACTORS || (depth > 0 && value->uses > 1))
		append_factor(factors, value, 1);
	else if ((scaled = tg_match_scaled(value, &number)) != NULL)
	{
		factors->number *= number;
		add_factors(factors, scaled, depth + 1);
	}
	else if (tg_node_is(node, "Mul"))
	{
		add_factors(factors, node->inputs[0], depth + 1);
		add_factors(factors, node->inputs[1], depth + 1);
	}
	else if (tg_node_is(node, "Square"))
		append_factor(factors, node->inputs[0], 2);
	else if (tg_node_is(node, "Pow") && tg_match_number(node->inputs[1], &number) &&
			 (number == 2 || number == 3))
		append_factor(factors, node->inputs[0], (int) number);
	else
		append_factor(factors, value, 1);
}

static Factors
factors_of(TgValue *value)
{
	Factors factors = {.number = 1};

	add_factors(&factors, value, 0);
	return factors;
}

/* Whether the value is this number times a power of x. */
static bool
is_power(TgValue *value, double number, const TgValue *x, int power)
{
	Factors factors = factors_of(value);

	for (int i = 0; i < Min(factors.count, MAX_FACTORS); i++)
		if (factors.values[i] != x)
			return false;
	return factors.count == power && tg_nearly(factors.number, number);
}

/* sqrt(2 / pi) * (x + 0.044715 x^3) */
static bool
is_gelu_cubic(TgValue *value, const TgValue *x)
{
	Factors factors = factors_of(value);
	const TgNode *sum = factors.count == 1 ? tg_producer(factors.values[0], "Add") : NULL;

	return sum != NULL && tg_nearly(factors.number, M_2_SQRTPI * M_SQRT1_2) &&
		   (sum->inputs[0] == x || sum->inputs[1] == x) &&
		   is_power(sum->inputs[sum->inputs[0] == x], 0.044715, x, 3);
}

/* The activation that is number * x * gate, if there is one. */
static TgValue *
emit_gated(TgBuilder *builder, double number, TgValue *x, const TgValue *gate)
{
	const TgNode *sigmoid = tg_producer(gate, "Sigmoid");
	double one;
	const TgValue *curve = tg_match_beside_number(tg_producer(gate, "Add"), &one);

	if (number == 1 && sigmoid != NULL && sigmoid->inputs[0] == x)
		return tg_emit(builder, "Swish", x);
	if (number != 0.5 || curve == NULL || one != 1)
		return NULL;
	if (tg_producer(curve, "Erf") && is_power(curve->producer->inputs[0], M_SQRT1_2, x, 1))
		return tg_emit(builder, "Gelu", x);
	if (tg_producer(curve, "Tanh") && is_gelu_cubic(curve->producer->inputs[0], x))
		return tg_emit_with(builder, "Gelu", list_make1(tg_attr_string("approximate", "tanh")), x);
	return NULL;
}

static TgValue *
fuse_activation(TgBuilder *builder, TgValue *output)
{
	Factors factors = factors_of(output);
	TgValue *fused = NULL;

	for (int i = 0; factors.count == 2 && i < 2 && fused == NULL; i++)
		if (tg_type_equal(&factors.values[i]->known.type, &output->known.type))
			fused = emit_gated(builder, factors.number, factors.values[i], factors.values[1 - i]);
	return fused;
}

/* If the value is the mean of another over its last axes, and keeps them, that other. */
static TgValue *
match_mean(const TgValue *value, int *first_axis)
{
	const TgNode *node = tg_producer(value, "ReduceMean");
	const TgType *kept = &value->known.type;
	const TgType *whole;

	if (node == NULL || (whole = tg_input_type(node, 0))->rank != kept->rank)
		return NULL;
	for (*first_axis = 0; *first_axis < kept->rank; ++*first_axis)
		if (kept->dims[*first_axis] != whole->dims[*first_axis])
			return tg_type_span(kept, *first_axis, kept->rank) == 1 ? node->inputs[0] : NULL;
	return NULL;
}

/* If the value is another less its mean from this axis on, that other. */
static TgValue *
match_centered(const TgValue *value, int axis)
{
	const TgNode *node = tg_producer(value, "Sub");
	int first_axis;

	return node && match_mean(node->inputs[1], &first_axis) == node->inputs[0] && first_axis == axis
			   ? node->inputs[0]
			   : NULL;
}

/* x / sqrt(mean(x^2) + epsilon), given what is under the root. x is usually centered. */
static TgValue *
emit_normalized(TgBuilder *builder, TgValue *x, const TgValue *radicand)
{
	double epsilon;
	TgValue *variance = tg_match_beside_number(tg_producer(radicand, "Add"), &epsilon);
	int axis = 0;
	TgValue *squares = variance ? match_mean(variance, &axis) : NULL;
	TgValue *original;
	TgValue *squared;

	if (squares == NULL || !tg_type_equal(&squares->known.type, &x->known.type))
		return NULL;
	squared = factors_of(squares).values[0];
	original = match_centered(x, axis);

	/* Some exporters take the mean away twice over, once for each use. */
	if (!is_power(squares, 1, squared, 2) ||
		(squared != x && (original == NULL || match_centered(squared, axis) != original)))
		return NULL;
	return tg_emit_with(builder, "Normalize",
						list_make3(tg_attr_int("axis", axis),
								   tg_attr_float("epsilon", (float) epsilon),
								   tg_attr_int("centered", original != NULL)),
						original ? original : x);
}

/* If the value is one over a square root, what is under it. */
static const TgValue *
match_inverse_root(const TgValue *value)
{
	const TgNode *node = value->producer;
	const TgNode *root = NULL;

	if (tg_node_is(node, "Rsqrt"))
		root = node;
	else if (tg_node_is(node, "Reciprocal"))
		root = tg_producer(node->inputs[0], "Sqrt");
	else if (tg_node_is(node, "Div") && tg_is_number(node->inputs[0], 1) &&
			 tg_type_equal(tg_input_type(node, 1), &value->known.type))
		root = tg_producer(node->inputs[1], "Sqrt");
	return root ? root->inputs[0] : NULL;
}

TgValue *
tg_pass_formulas(TgBuilder *builder, const TgNode *node)
{
	const TgValue *radicand;

	if (node->outputs[0]->known.type.dtype != TG_FLOAT32)
		return NULL;
	if (tg_node_is(node, "Div") && tg_producer(node->inputs[1], "Sqrt"))
		return emit_normalized(builder, node->inputs[0], node->inputs[1]->producer->inputs[0]);
	if (!tg_node_is(node, "Mul") && !tg_node_is(node, "Div"))
		return NULL;
	for (int i = 0; i < 2 && tg_node_is(node, "Mul"); i++)
		if ((radicand = match_inverse_root(node->inputs[i])) != NULL)
			return emit_normalized(builder, node->inputs[1 - i], radicand);
	return fuse_activation(builder, node->outputs[0]);
}
