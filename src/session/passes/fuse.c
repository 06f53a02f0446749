/*
 * fuse.c
 *	  Moves element-wise work into the product, convolution or normalisation that it follows.
 *
 * Those ops then finish each element while it is in a register. See ops/layers/fused.h for their
 * inputs.
 */
#include "postgres.h"

#include "ops/layers/conv.h"
#include "session/passes/match.h"

/* A node that is being added to, and the value as which the next node sees its output. */
typedef struct Host
{
	const TgNode *node;
	const TgType *type; /* of its own output */
	const TgType *seen;
	TgValue *inputs[TG_FUSED_INPUTS];
	List *attrs;
} Host;

/* Normalize's inputs. */
enum
{
	NORMALIZE_SCALE = 1,
	NORMALIZE_BIAS
};

static bool
is_convolution(const TgNode *node)
{
	return tg_node_is(node, "ConvChannelsLast");
}

static bool
find_host(const TgNode *guest, int input, Host *host)
{
	const TgValue *value = tg_behind_views(guest->inputs[input]);
	const TgNode *node = value->producer;

	if (value->uses != 1 || value->known.type.dtype != TG_FLOAT32 ||
		!(tg_node_is(node, "Dense") || is_convolution(node) || tg_node_is(node, "Normalize")) ||
		!tg_type_equal(tg_input_type(guest, input), &guest->outputs[0]->known.type))
		return false;
	*host = (Host){node, &value->known.type, tg_input_type(guest, input), {0}, node->attrs};
	memcpy(host->inputs, node->inputs, sizeof(TgValue *) * node->ninputs);
	return true;
}

static TgValue *
emit_host(TgBuilder *builder, const Host *host)
{
	const char *guest_name = builder->node_name;
	TgValue *result;

	if (host->node->name != NULL)
		builder->node_name = host->node->name;
	result = tg_builder_node(builder, host->node->op_type, host->attrs, TG_FUSED_INPUTS,
							 host->inputs, 1)[0];
	builder->node_name = guest_name;
	return tg_type_equal(host->type, host->seen) ? result
												 : tg_emit_reshape(builder, result, *host->seen);
}

/* How many elements a bias has; 0 if the host takes none. */
static int64
count_columns(const Host *host)
{
	const TgType *type = host->type;

	if (tg_node_is(host->node, "Normalize"))
		return tg_type_span(type, (int) tg_node_int(host->node, "axis", 0), type->rank);
	return tg_input_type(host->node, TG_FUSED_WEIGHTS)->rank > 1 ? type->dims[type->rank - 1] : 0;
}

/* Whether broadcasting repeats the value whole, once for each of the host's rows. */
static bool
is_per_column(const Host *host, const TgValue *value)
{
	const TgType *type = &value->known.type;

	for (int axis = type->rank - 1, seen = host->seen->rank - 1; axis >= 0; axis--, seen--)
		if (type->dims[axis] != host->seen->dims[seen] && tg_type_span(type, 0, axis + 1) != 1)
			return false;
	return tg_type_count(type) == count_columns(host);
}

/* Works a constant into one that the host has, or lacks. */
static TgValue *
combine(TgBuilder *builder, const char *op_type, TgValue *own, TgValue *other)
{
	return own ? tg_emit(builder, op_type, own, tg_emit_reshape(builder, other, own->known.type))
			   : other;
}

/*
 * Only convolutions have their constants rearranged, as batch normalisation needs. A product may
 * lie ahead of a tree, where arithmetic keeps its order.
 */
static bool
can_rearrange(const Host *host, const TgValue *other)
{
	const TgValue *bias = host->inputs[TG_FUSED_BIAS];

	return is_convolution(host->node) && tg_value_is_constant(other) &&
		   (bias == NULL || tg_value_is_constant(bias));
}

static bool
take_term(TgBuilder *builder, Host *host, TgValue *term)
{
	TgValue **inputs = host->inputs;

	if (tg_node_is(host->node, "Normalize"))
	{
		if (inputs[NORMALIZE_BIAS] != NULL || !is_per_column(host, term))
			return false;
		inputs[NORMALIZE_BIAS] = term;
	}
	else if (inputs[TG_FUSED_ADDEND] != NULL)
		return false;
	else if (!tg_value_is_constant(term) &&
			 tg_type_count(&term->known.type) == tg_type_count(host->type))
		inputs[TG_FUSED_ADDEND] = term;
	else if (is_per_column(host, term) &&
			 (inputs[TG_FUSED_BIAS] == NULL || can_rearrange(host, term)))
		inputs[TG_FUSED_BIAS] = combine(builder, "Add", inputs[TG_FUSED_BIAS], term);
	else
		return false;
	return true;
}

static bool
take_factor(TgBuilder *builder, Host *host, TgValue *factor)
{
	TgValue **inputs = host->inputs;

	if (!is_per_column(host, factor))
		return false;
	if (tg_node_is(host->node, "Normalize") && host->node->ninputs == 1)
	{
		inputs[NORMALIZE_SCALE] = factor;
		return true;
	}
	if (!can_rearrange(host, factor) || inputs[TG_FUSED_ADDEND] != NULL)
		return false;
	inputs[TG_FUSED_SCALE] = combine(builder, "Mul", inputs[TG_FUSED_SCALE], factor);
	if (inputs[TG_FUSED_BIAS] != NULL)
		inputs[TG_FUSED_BIAS] = combine(builder, "Mul", inputs[TG_FUSED_BIAS], factor);
	return true;
}

/* Whether the node keeps its first input within constant bounds. */
static bool
match_clamp(const TgNode *node, float bounds[2])
{
	double low = 0;
	double high = INFINITY;
	bool clamps =
		tg_node_is(node, "Relu") ||
		(tg_node_is(node, "Clip") && tg_match_number(tg_input(node, 1), &low) &&
		 tg_match_number(tg_input(node, 2), &high)) ||
		(tg_node_is(node, "Max") && node->ninputs == 2 && tg_match_number(node->inputs[1], &low));

	bounds[0] = (float) low;
	bounds[1] = (float) high;
	return clamps && low <= high;
}

/* Whether the node takes the largest of each two by two places, and has such places to take. */
static bool
halves_images(const TgNode *node)
{
	TgImages images = tg_images_of(node, 0, TG_FLOAT_TYPES);
	TgWindow w = tg_window_of(node, &images, NULL);

	for (int axis = 1; axis < TG_WINDOW_AXES; axis++)
		if (w.kernel[axis] != 2 || w.stride[axis] != 2 || w.dilation[axis] != 1 ||
			w.pad[axis] != 0 || w.out[axis] != w.in[axis] / 2)
			return false;
	return images.axes == 2 && images.dtype == TG_FLOAT32;
}

static TgValue *
fuse_pool(TgBuilder *builder, const TgNode *pool)
{
	const TgNode *node = tg_sole_producer(pool->inputs[0], "ConvChannelsLast");
	const TgType *type = &pool->outputs[0]->known.type;
	Host host = {node, type, type};

	if (node == NULL || !halves_images(pool) || !tg_conv_can_pool(node))
		return NULL;
	memcpy(host.inputs, node->inputs, sizeof(TgValue *) * node->ninputs);
	host.attrs = lappend(list_copy(node->attrs), tg_attr_int("pooled", 1));
	return emit_host(builder, &host);
}

TgValue *
tg_pass_fuse(TgBuilder *builder, const TgNode *node)
{
	bool adds = tg_node_is(node, "Add");
	float bounds[2];
	Host host;

	if (tg_node_is(node, "MaxPoolChannelsLast"))
		return fuse_pool(builder, node);
	if (match_clamp(node, bounds) && find_host(node, 0, &host) &&
		!tg_node_is(host.node, "Normalize") && !tg_node_has(host.node, "clamp"))
	{
		host.attrs = lappend(list_copy(host.attrs), tg_attr_floats("clamp", 2, bounds));
		return emit_host(builder, &host);
	}
	for (int i = 0; i < 2 && (adds || tg_node_is(node, "Mul")); i++)
		if (find_host(node, i, &host) && !tg_node_has(host.node, "clamp") &&
			!tg_node_has(host.node, "pooled") &&
			(adds ? take_term : take_factor)(builder, &host, node->inputs[1 - i]))
			return emit_host(builder, &host);
	return NULL;
}
