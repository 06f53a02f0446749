/*
 * attention.c
 *	  Fuses a product, a softmax and a second product into Attend. See ops/layers/attend.c.
 *
 * Exporters surround attention with reshapes, transposes and scalings, no two of them alike. None
 * of that is matched: each operand is followed back through whatever only moves or scales it, and
 * Attend is told the steps at which to read what lies behind.
 */
#include "postgres.h"

#include "ops/shapes/view.h"
#include "session/passes/match.h"

/* How many nodes an operand is followed through. */
#define MAX_DEPTH 24

/* A value, as a view of another times a factor. */
typedef struct Operand
{
	TgValue *source;
	TgView view;
	double factor;
} Operand;

static Operand
as_it_is(TgValue *value)
{
	return (Operand){value, tg_view_of(&value->known.type), 1};
}

/* False if the elements would have to be copied to take this shape. */
static bool
reshape_view(TgView *view, const TgType *shape)
{
	TgView runs = *view;

	tg_view_simplify(&runs, 1);
	view->rank = shape->rank;
	for (int axis = shape->rank - 1, run = runs.rank - 1; axis >= 0; axis--)
	{
		int64 length = view->dims[axis] = shape->dims[axis];

		view->steps[axis] = 0;
		if (length == 1)
			continue;
		if (runs.dims[run] % length != 0)
			return false;
		view->steps[axis] = runs.steps[run];
		runs.steps[run] *= length;
		runs.dims[run] /= length;
		run -= runs.dims[run] == 1;
	}
	return true;
}

static TgView
broadcast_view(const TgView *view, const TgType *shape)
{
	TgView wide = {.start = view->start};

	for (int axis = 0, own = view->rank - shape->rank; axis < shape->rank; axis++, own++)
		tg_view_append(&wide, shape->dims[axis],
					   own >= 0 && view->dims[own] > 1 ? view->steps[own] : 0);
	return wide;
}

/* Takes the one place that a Gather with a constant scalar index does. */
static TgView
gather_view(const TgView *view, const TgNode *node)
{
	int gathered = tg_expect_axis(node, tg_node_int(node, "axis", 0), view->rank);
	const TgTensor *index = &node->inputs[1]->known;
	TgView part = {.start = view->start};

	part.start += view->steps[gathered] *
				  tg_index_at(node, index->data, index->type.dtype, 0, view->dims[gathered]);
	for (int axis = 0; axis < view->rank; axis++)
		if (axis != gathered)
			tg_view_append(&part, view->dims[axis], view->steps[axis]);
	return part;
}

/* The value has elements. Scalings are passed only if asked. */
static Operand
follow(TgValue *value, bool scalings, int depth)
{
	const TgNode *node = depth < MAX_DEPTH ? value->producer : NULL;
	const TgType *type = &value->known.type;
	int64 perm[TG_MAX_RANK];
	TgValue *scaled;
	double factor;
	Operand operand;
	TgView inner;

	if (node == NULL)
		return as_it_is(value);
	if (scalings && (scaled = tg_match_scaled(value, &factor)) != NULL)
	{
		operand = follow(scaled, scalings, depth + 1);
		operand.factor *= factor;
		return operand;
	}
	if (!tg_node_is_view(node) && !tg_node_is(node, "Transpose") && !tg_node_is(node, "Expand") &&
		!(tg_node_is(node, "Gather") && tg_value_is_constant(node->inputs[1]) &&
		  tg_input_type(node, 1)->rank == 0))
		return as_it_is(value);
	if (tg_input_type(node, 0)->dtype != type->dtype)
		return as_it_is(value);

	operand = follow(node->inputs[0], scalings, depth + 1);
	inner = operand.view;
	if (tg_node_is_view(node))
		return reshape_view(&operand.view, type) ? operand : as_it_is(value);
	if (tg_match_transpose(value, perm))
		for (int axis = 0; axis < type->rank; axis++)
		{
			operand.view.dims[axis] = inner.dims[perm[axis]];
			operand.view.steps[axis] = inner.steps[perm[axis]];
		}
	else
		operand.view =
			tg_node_is(node, "Expand") ? broadcast_view(&inner, type) : gather_view(&inner, node);
	return operand;
}

/* Views a value as [batch, heads, rows, columns], in a way that Attend can read. */
static Operand
operand_of(TgValue *value, TgType shape, bool is_mask)
{
	Operand operand = follow(value, !is_mask, 0);
	int64 *steps = operand.view.steps;

	operand.view = broadcast_view(&operand.view, &shape);
	if (steps[3] != 1 && (is_mask ? steps[2] != 0 : steps[2] != 1))
	{
		operand = as_it_is(value);
		operand.view = broadcast_view(&operand.view, &shape);
	}
	if (shape.dims[3] == 1)
		steps[3] = 1;
	return operand;
}

static TgAttr *
steps_attribute(const char *name, const Operand *operand)
{
	const int64 *steps = operand->view.steps;

	return TG_ATTR_INTS_OF(name, operand->view.start, steps[0], steps[1], steps[2], steps[3]);
}

/* A product of matrices as MatMul expands to it, with nothing fused or transposed. */
static bool
is_plain_product(const TgNode *node)
{
	return tg_node_is(node, "Dense") && node->ninputs == 2 && node->attrs == NIL &&
		   tg_input_type(node, 0)->rank >= 2 && tg_input_type(node, 1)->rank >= 2 &&
		   tg_type_count(tg_input_type(node, 0)) > 0 && tg_type_count(tg_input_type(node, 1)) > 0;
}

/* The parts of one attention. */
typedef struct Match
{
	const TgNode *scoring;
	const TgNode *masking; /* Add or Where; may be NULL */
	int scores_input;
	TgValue *bias; /* added before that, as relative positions are; may be NULL */
	double scale;
	bool nan_as_zero;
} Match;

static bool
match_scaled_product(TgValue *value, Match *match)
{
	double factor;
	TgValue *scaled = value->uses == 1 ? tg_match_scaled(value, &factor) : NULL;

	match->scale = scaled ? factor : 1;
	match->scoring = tg_sole_producer(scaled ? scaled : value, "Dense");
	return is_plain_product(match->scoring);
}

static bool
match_biased_product(TgValue *value, Match *match)
{
	const TgNode *sum = tg_sole_producer(value, "Add");

	for (int i = 0; sum != NULL && i < 2; i++)
		if (tg_type_equal(tg_input_type(sum, i), &value->known.type) &&
			match_scaled_product(sum->inputs[i], match))
		{
			match->bias = sum->inputs[1 - i];
			return true;
		}
	return match_scaled_product(value, match);
}

/* So low that adding a score to it changes nothing. */
#define MASKED_OUT (-1e30)

static bool
match_scores(TgValue *scores, Match *match)
{
	const TgNode *node = scores->uses == 1 ? scores->producer : NULL;
	bool selects = tg_node_is(node, "Where");

	if (!selects && !tg_node_is(node, "Add"))
		return match_scaled_product(scores, match);
	for (int i = 0; i < 2; i++)
	{
		TgValue *unmasked = node->inputs[selects + i];
		TgValue *other = node->inputs[selects + 1 - i];
		double filling;

		if ((!selects || (tg_match_number(other, &filling) && filling <= MASKED_OUT)) &&
			tg_type_equal(&unmasked->known.type, &scores->known.type) &&
			match_biased_product(unmasked, match))
		{
			match->masking = node;
			match->scores_input = selects + i;
			return true;
		}
	}
	return false;
}

/* The mask and the bias as one thing to add. */
static TgValue *
emit_mask(TgBuilder *builder, const Match *match)
{
	const TgNode *node = match->masking;
	TgValue *inputs[3];

	if (match->bias == NULL && tg_node_is(node, "Add"))
		return node->inputs[1 - match->scores_input];
	memcpy(inputs, node->inputs, sizeof(TgValue *) * node->ninputs);
	inputs[match->scores_input] =
		match->bias ? match->bias : tg_builder_scalar(builder, TG_FLOAT32, 0);
	return tg_builder_node(builder, node->op_type, NIL, node->ninputs, inputs, 1)[0];
}

static int64
last_length(const TgValue *value)
{
	return value->known.type.rank > 0 ? value->known.type.dims[value->known.type.rank - 1] : 1;
}

/* Whether the mask has an element for each key, as Attend needs. */
static bool
mask_is_readable(const Match *match, int64 keys)
{
	const TgNode *node = match->masking;
	const TgValue *mask = node->inputs[tg_node_is(node, "Add") ? 1 - match->scores_input : 0];

	return last_length(mask) == keys;
}

static bool
match_weights(TgValue *weights, Match *match)
{
	const TgNode *guard = tg_sole_producer(weights, "Where");
	const TgType *type = &weights->known.type;
	const TgNode *softmax;
	TgValue *scores;
	int rank;

	/* PyTorch gives no weight at all to a query that may attend to nothing. */
	if (guard != NULL)
	{
		const TgNode *test = tg_sole_producer(guard->inputs[0], "IsNaN");

		weights = guard->inputs[2];
		match->nan_as_zero = true;
		if (test == NULL || test->inputs[0] != weights || !tg_is_number(guard->inputs[1], 0))
			return false;
	}
	if (weights->uses != 1 + match->nan_as_zero)
		return false;

	/* The Softmax of an old opset sees its input as a matrix. */
	if (tg_node_is_view(weights->producer))
	{
		weights = tg_behind_views(weights->producer->inputs[0]);
		if (weights->uses != 1)
			return false;
	}
	if ((softmax = tg_producer(weights, "Softmax")) == NULL)
		return false;
	rank = weights->known.type.rank;
	scores = tg_behind_views(softmax->inputs[0]);
	return tg_expect_axis(softmax, tg_node_int(softmax, "axis", -1), rank) == rank - 1 &&
		   last_length(weights) == last_length(scores) &&
		   tg_type_equal(&scores->known.type, type) && match_scores(scores, match) &&
		   (match->masking == NULL || mask_is_readable(match, last_length(scores)));
}

static TgValue *
emit_attend(TgBuilder *builder, const TgNode *node, const Match *match)
{
	const TgType *type = &node->outputs[0]->known.type;
	int64 batch = tg_type_span(type, 0, Max(type->rank - 3, 0));
	int64 heads = type->rank > 2 ? type->dims[type->rank - 3] : 1;
	int64 queries = type->dims[type->rank - 2];
	int64 keys = last_length(node->inputs[0]);
	int64 size = last_length(match->scoring->inputs[0]);
	int64 value_size = last_length(node->inputs[1]);
	Operand q =
		operand_of(match->scoring->inputs[0], TG_TYPE(0, batch, heads, queries, size), false);
	Operand k = operand_of(match->scoring->inputs[1], TG_TYPE(0, batch, heads, size, keys), false);
	Operand v = operand_of(node->inputs[1], TG_TYPE(0, batch, heads, keys, value_size), false);
	Operand mask = {0};
	List *attrs;
	TgValue *result;

	if (v.factor != 1)
		return NULL;
	if (match->masking != NULL)
		mask = operand_of(emit_mask(builder, match), TG_TYPE(0, batch, heads, queries, keys), true);

	attrs = list_make5(TG_ATTR_INTS_OF("shape", batch, heads, queries, keys, size, value_size),
					   steps_attribute("q", &q), steps_attribute("k", &k), steps_attribute("v", &v),
					   tg_attr_float("scale", (float) (match->scale * q.factor * k.factor)));
	if (match->masking != NULL)
		attrs = lappend(attrs, steps_attribute("mask", &mask));
	if (match->nan_as_zero)
		attrs = lappend(attrs, tg_attr_int("nan_as_zero", 1));
	result = tg_emit_with(builder, "Attend", attrs, q.source, k.source, v.source, mask.source);
	result =
		tg_emit_with(builder, "Transpose", list_make1(TG_ATTR_INTS_OF("perm", 0, 2, 1, 3)), result);
	return type->rank == 4 ? result : tg_emit_reshape(builder, result, *type);
}

TgValue *
tg_pass_attention(TgBuilder *builder, const TgNode *node)
{
	const TgType *type = &node->outputs[0]->known.type;
	Match match = {0};

	/* With constant weights, this is two layers with a softmax between: they batch better so. */
	if (!is_plain_product(node) || type->dtype != TG_FLOAT32 || type->rank > 4 ||
		tg_value_is_constant(node->inputs[1]) || !match_weights(node->inputs[0], &match) ||
		tg_value_is_constant(match.scoring->inputs[1]))
		return NULL;
	return emit_attend(builder, node, &match);
}
