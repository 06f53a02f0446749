/*
 * distances.c
 *	  A Scan that measures distances, as one computation on all of its turns.
 *
 * skl2onnx writes nearest neighbours as a Scan over the M training points. Its state, the N
 * examples, never changes, and its body subtracts one point from them and sums over the features.
 * Given the examples as [N, features, 1] and the points as [features, M], that same body gives
 * [N, M] at once.
 */
#include "postgres.h"

#include "session/control/subgraph.h"
#include "session/pass.h"

/* Several examples at once may take this many differences. One example takes what the points do. */
#define MAX_DIFFERENCES (16 * 1024 * 1024)

static bool
is_one_number(const TgValue *value)
{
	return value != NULL && tg_value_is_constant(value) && value->known.type.rank <= 1 &&
		   tg_type_count(&value->known.type) == 1;
}

static const TgValue *
before_identities(const TgValue *value)
{
	while (tg_node_is(value->producer, "Identity") && value->producer->ninputs == 1 &&
		   value->producer->inputs[0] != NULL)
		value = value->producer->inputs[0];
	return value;
}

/* The node that makes a value, looking through those that take each element alone; may be NULL. */
static const TgNode *
before_maps(const TgValue *value)
{
	while (value != NULL)
	{
		const TgNode *node = before_identities(value)->producer;

		if (!((tg_node_is(node, "Abs") && node->ninputs == 1) ||
			  (tg_node_is(node, "Pow") && node->ninputs == 2 && is_one_number(node->inputs[1]))))
			return node;
		value = node->inputs[0];
	}
	return NULL;
}

static bool
measures_distance(const TgGraph *body)
{
	const TgValue *examples = linitial(body->inputs);
	const TgValue *point = lsecond(body->inputs);
	const TgNode *sum = before_maps(lsecond(body->outputs));
	const TgNode *difference;

	if (before_identities(linitial(body->outputs)) != examples ||
		!(tg_node_is(sum, "ReduceSum") || tg_node_is(sum, "ReduceSumSquare")) ||
		sum->ninputs != 2 || !is_one_number(sum->inputs[1]) ||
		tg_tensor_get_int(&sum->inputs[1]->known, 0) != 1 || tg_node_int(sum, "keepdims", 1) != 0)
		return false;
	difference = before_maps(sum->inputs[0]);
	return tg_node_is(difference, "Sub") && difference->ninputs == 2 &&
		   difference->inputs[0] == examples && difference->inputs[1] == point;
}

bool
tg_expand_distances(TgBuilder *builder, const TgNode *scan, const TgGraph *body, TgValue **outputs)
{
	const TgType *examples = &scan->inputs[0]->known.type;
	const TgType *points;
	TgValue **map;

	if (scan->ninputs != 2 || scan->ncaptures != 0 || scan->noutputs != 2 ||
		list_length(scan->attrs) != 2 || tg_node_int(scan, "num_scan_inputs", 0) != 1 ||
		!measures_distance(body))
		return false;
	points = &scan->inputs[1]->known.type;
	if (examples->rank != 2 || points->rank != 2 ||
		(examples->dims[0] > 1 &&
		 (double) examples->dims[0] * tg_type_count(points) > MAX_DIFFERENCES))
		return false;

	map = palloc0(list_length(body->values) * sizeof(TgValue *));
	map[((TgValue *) linitial(body->inputs))->id] =
		tg_emit(builder, "Unsqueeze", scan->inputs[0], TG_INTS(builder, 2));
	map[((TgValue *) lsecond(body->inputs))->id] = tg_emit(builder, "Transpose", scan->inputs[1]);
	tg_builder_replay(builder, body, list_make1(lsecond(body->outputs)), map, false);
	outputs[0] = scan->inputs[0];
	outputs[1] = tg_emit(builder, "Transpose", map[((TgValue *) lsecond(body->outputs))->id]);
	return true;
}
