/*
 * integers.c
 *	  How a missing value can be fed to an integer input, which has no NaN.
 *
 * If the graph only casts the integers to floats, floats can be fed in their place. If it only
 * hands them to an imputer, that says which integer it takes for missing.
 */
#include "postgres.h"

#include "features/integers.h"

#define AS_FLOAT32 0x01
#define AS_FLOAT64 0x02
#define AS_MARKER 0x04
#define AS_ANY (AS_FLOAT32 | AS_FLOAT64 | AS_MARKER)

static bool
is_one_of(const TgNode *node, const char *const *op_types)
{
	for (; *op_types != NULL; op_types++)
		if (strcmp(node->op_type, *op_types) == 0)
			return true;
	return false;
}

/* Whether the node's output has this input's elements, rearranged, whatever their type. */
static bool
moves_input(const TgNode *node, int input)
{
	static const char *const movers[] = {
		"Identity",	 "Reshape", "Flatten", "Squeeze", "Unsqueeze",
		"Transpose", "Gather",	"Slice",   "Split",	  "ArrayFeatureExtractor",
		NULL};

	return strcmp(node->op_type, "Concat") == 0 || (input == 0 && is_one_of(node, movers));
}

static bool
imputes_integers(const TgNode *node)
{
	return strcmp(node->op_type, "Imputer") == 0 && tg_node_has(node, "imputed_value_int64s");
}

static int64
marker_of(const TgNode *imputer)
{
	return tg_node_int(imputer, "replaced_value_int64", 0);
}

/* A float type is accepted if the node treats it just as it treats the same integers. */
static int
accepted_by(const TgNode *node, int64 marker)
{
	static const char *const in_float32[] = {"Scaler", "Normalizer", "LinearRegressor",
											 "LinearClassifier", NULL};
	int64 to =
		strcmp(node->op_type, "Cast") == 0 ? tg_node_int(node, "to", TG_UNTYPED) : TG_UNTYPED;

	if (strcmp(node->op_type, "Shape") == 0)
		return AS_ANY;
	if (imputes_integers(node))
		return marker_of(node) == marker ? AS_MARKER : 0;
	if (to == TG_FLOAT32)
		return AS_FLOAT32 | AS_FLOAT64;
	if (to == TG_FLOAT64)
		return AS_FLOAT64;
	return is_one_of(node, in_float32) ? AS_FLOAT32 : 0;
}

static int
find_group(int *groups, int id)
{
	while (groups[id] != id)
		id = groups[id] = groups[groups[id]];
	return id;
}

/*
 * For each value, by id, the ways in which a missing one could be fed. Values that ops move into
 * one another share their type, so they form a group. It must start at inputs, and allows what all
 * of its readers accept.
 */
static uint8 *
find_allowed(const TgGraph *graph, int64 marker)
{
	int count = list_length(graph->values);
	int *groups = palloc(sizeof(int) * count);
	uint8 *allowed = palloc0(count);
	ListCell *cell;

	for (int id = 0; id < count; id++)
		groups[id] = id;
	foreach(cell, graph->inputs)
		allowed[((TgValue *) lfirst(cell))->id] = AS_ANY;
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		for (int i = 0; i < node->ninputs; i++)
		{
			const TgValue *input = node->inputs[i];

			if (input != NULL && !moves_input(node, i))
				allowed[input->id] &= accepted_by(node, marker);
			else if (input != NULL)
				for (int j = 0; j < node->noutputs; j++)
				{
					allowed[node->outputs[j]->id] = AS_ANY;
					groups[find_group(groups, node->outputs[j]->id)] =
						find_group(groups, input->id);
				}
		}
	}
	foreach(cell, graph->outputs)
		allowed[((TgValue *) lfirst(cell))->id] = 0;

	for (int id = 0; id < count; id++)
		allowed[find_group(groups, id)] &= allowed[id];
	for (int id = 0; id < count; id++)
		allowed[id] = allowed[find_group(groups, id)];
	pfree(groups);
	return allowed;
}

static bool
is_integer_input(const TgInput *input)
{
	return !tg_dtype_is_float(input->declared) && input->declared != TG_STRING;
}

/* The first integer imputer's. scikit-learn's exporter writes INT64_MIN for NaN. */
static int64
find_marker(const TgGraph *graph)
{
	ListCell *cell;

	foreach(cell, graph->nodes)
		if (imputes_integers(lfirst(cell)))
			return marker_of(lfirst(cell));
	return 0;
}

void
tg_integers_allow_missing(TgSignature *signature, const TgGraph *graph)
{
	int64 marker = find_marker(graph);
	uint8 *allowed = NULL;
	ListCell *cell;

	foreach(cell, signature->values)
	{
		TgInput *input = &signature->inputs[foreach_current_index(cell)];
		int id = ((TgValue *) lfirst(cell))->id;

		if (!is_integer_input(input))
			continue;
		if (allowed == NULL)
			allowed = find_allowed(graph, marker);
		if (allowed[id] & (AS_FLOAT32 | AS_FLOAT64))
			input->type.dtype = allowed[id] & AS_FLOAT32 ? TG_FLOAT32 : TG_FLOAT64;
		else
			input->has_marker = (allowed[id] & AS_MARKER) && input->declared == TG_INT64;
		input->marker = marker;
	}
	if (allowed != NULL)
		pfree(allowed);
}
