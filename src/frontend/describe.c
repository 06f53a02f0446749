/*
 * describe.c
 *	  Working out what a graph is for, where its file does not say.
 *
 * Converters of classical models agree on a shape: a label, then scores. Names are no guide:
 * skl2onnx calls an SVM's margins "probabilities".
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/import.h"
#include "graph/spelling.h"

/* More scores than this are not taken for classes. */
#define MAX_CLASSES 1000000

bool
tg_import_op_in(const TgNode *node, const char *names)
{
	return node != NULL && tg_spelling_has(names, node->op_type);
}

const TgValue *
tg_import_origin(const TgValue *value)
{
	while (tg_import_op_in(value->producer, "Identity Cast Reshape Flatten Squeeze Unsqueeze") &&
		   value->producer->ninputs > 0 && value->producer->inputs[0] != NULL)
		value = value->producer->inputs[0];
	return value;
}

/* What has been worked out, or else what the file declares. */
static TgType
likely_type(const TgValue *value)
{
	if (tg_value_is_typed(value))
		return value->known.type;
	return value->declared ? value->declared->type : (TgType){TG_UNTYPED, TG_UNKNOWN_RANK};
}

int64
tg_import_row_width(const TgValue *value)
{
	TgType type = likely_type(value);
	int64 width = 1;

	if (type.rank == TG_UNKNOWN_RANK)
		return -1;
	for (int axis = type.rank == 1 && type.dims[0] > 1 ? 0 : 1; axis < type.rank; axis++)
		if (type.dims[axis] < 0 || __builtin_mul_overflow(width, type.dims[axis], &width))
			return -1;
	return width;
}

static bool
has_negative(const TgTensor *tensor)
{
	int64 count = tensor ? tg_type_count(&tensor->type) : 0;

	for (int64 i = 0; i < count; i++)
		if (tg_tensor_get_double(tensor, i) < 0)
			return true;
	return false;
}

/* Whether a node makes unbounded scores, given which of the values before it are such. */
static bool
makes_margins(const TgNode *node, const bool *is_margin)
{
	bool transformed = tg_import_op_in(node, "LinearClassifier SVMClassifier") &&
					   strcmp(tg_node_string(node, "post_transform", "NONE"), "NONE") != 0;

	if (tg_import_op_in(node, "LinearClassifier SVMClassifier"))
		return !transformed && !tg_node_has(node, "prob_a");
	if (tg_import_op_in(node, "TreeEnsemble"))
		return tg_node_int(node, "post_transform", 0) == 0 &&
			   has_negative(tg_node_tensor(node, "leaf_weights"));
	if (tg_import_op_in(node, "MatMul Gemm LinearRegressor SVMRegressor Log LogSoftmax"))
		return true;
	if (tg_import_op_in(
			node, "Softmax Sigmoid Exp Normalizer Clip ArgMax ArgMin Equal Less Greater Shape"))
		return false;
	if (tg_import_op_in(node, "Div") &&
		tg_import_op_in(tg_import_origin(node->inputs[1])->producer, "ReduceSum"))
		return false;
	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && is_margin[node->inputs[i]->id] &&
			likely_type(node->inputs[i]).dtype != TG_INT64)
			return true;
	return false;
}

static bool
are_probabilities(const TgGraph *graph, const TgValue *scores)
{
	bool *is_margin = palloc0(list_length(graph->values) * sizeof(bool));
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		bool margins = makes_margins(node, is_margin);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < node->noutputs; i++)
			is_margin[node->outputs[i]->id] = margins;
	}
	return !is_margin[scores->id];
}

static void
number_classes(TgMeta *meta, int64 count)
{
	if (meta->classes == NIL && count <= MAX_CLASSES)
		for (int i = 0; i < count; i++)
			meta->classes = lappend(meta->classes, psprintf("%d", i));
}

bool
tg_import_picks_class(const TgNode *node)
{
	return tg_import_op_in(node, "ArrayFeatureExtractor Gather") && node->ninputs == 2 &&
		   node->inputs[0] != NULL && node->inputs[1] != NULL &&
		   tg_value_is_constant(node->inputs[0]) && node->inputs[0]->known.type.rank == 1 &&
		   !tg_dtype_is_float(node->inputs[0]->known.type.dtype) &&
		   tg_import_op_in(tg_import_origin(node->inputs[1])->producer, "ArgMax");
}

/* Where the number of features is open and the file declares nothing, only the ops tell. */
static bool
is_label(const TgValue *value)
{
	TgType type = likely_type(value);
	const TgValue *origin = tg_import_origin(value);

	if (tg_dtype_is_float(type.dtype))
		return false;
	if (type.dtype != TG_UNTYPED && type.rank != TG_UNKNOWN_RANK)
		return tg_import_row_width(value) == 1;
	if (tg_import_op_in(origin->producer, "LinearClassifier SVMClassifier"))
		return origin == origin->producer->outputs[0];
	return tg_import_picks_class(origin->producer);
}

static bool
is_scores(const TgValue *value)
{
	TgType type = likely_type(value);

	return type.dtype == TG_UNTYPED || (tg_dtype_is_float(type.dtype) && type.rank <= 2);
}

/* False if the pair is none of those that converters make. */
static bool
describe_pair(const TgGraph *graph, const TgValue *label, const TgValue *scores, TgMeta *meta)
{
	const TgNode *chooser = tg_import_origin(label)->producer;
	int64 width = tg_import_row_width(scores);

	if (meta->classes == NIL && tg_import_op_in(chooser, "ArgMin"))
		meta->task = TG_TASK_CLUSTERING;
	else if (meta->classes != NIL || tg_import_op_in(chooser, "ArgMax"))
		meta->task = TG_TASK_CLASSIFICATION;
	else if (width == 1 && strcmp(label->name, "label") == 0)
		meta->task = TG_TASK_ANOMALY;
	else
		return false;

	/* skl2onnx's one-against-one classifier gives the place of a class, not its label. */
	if (meta->classes == NIL || !tg_import_op_in(chooser, "ArgMax") ||
		tg_import_origin(chooser->inputs[0]) != tg_import_origin(scores))
		meta->label_output = label->name;
	meta->main_output = scores->name;
	if (meta->task == TG_TASK_CLASSIFICATION)
	{
		number_classes(meta, width);
		if (are_probabilities(graph, scores))
			meta->proba_output = scores->name;
	}
	return true;
}

/* Not so in a model for a fixed batch of several rows, which only tgraph.run can use. */
static bool
scores_classes(const TgValue *value, const List *classes)
{
	return is_scores(value) &&
		   (!tg_value_is_typed(value) || tg_type_count(&value->known.type) == list_length(classes));
}

/* Sealing recognises the rest: networks that end in a sigmoid or a softmax, and regressions. */
static void
describe_single(const TgGraph *graph, const TgValue *output, TgMeta *meta)
{
	const TgNode *last = tg_import_origin(output)->producer;

	meta->main_output = output->name;
	if (is_label(output) && (meta->classes != NIL || tg_import_op_in(last, "ArgMax")))
		meta->label_output = output->name;
	else if (meta->classes != NIL && scores_classes(output, meta->classes))
		meta->proba_output = are_probabilities(graph, output) ? output->name : NULL;
	else
	{
		meta->classes = NIL;
		if (tg_import_op_in(last, "LogSoftmax") && likely_type(output).rank == 2)
			meta->task = TG_TASK_CLASSIFICATION;
	}
}

void
tg_import_describe(const TgGraph *graph, TgMeta *meta)
{
	const TgValue *first = linitial(graph->outputs);
	const TgValue *second = list_length(graph->outputs) > 1 ? lsecond(graph->outputs) : NULL;

	if (second != NULL && is_label(first) && is_scores(second) &&
		describe_pair(graph, first, second, meta))
		return;
	if (second != NULL && is_label(second) && is_scores(first) &&
		describe_pair(graph, second, first, meta))
		return;
	describe_single(graph, first, meta);
}

/* Which inputs of a node may be a layer's weights, as bits. */
static uint32
weight_inputs(const TgNode *node)
{
	if (tg_import_op_in(node, "MatMul Einsum Gemm"))
		return 0x7;
	if (tg_import_op_in(
			node,
			"Conv ConvTranspose PRelu BatchNormalization InstanceNormalization GroupNormalization LayerNormalization RMSNormalization"))
		return 0x6;
	if (tg_import_op_in(node, "LSTM GRU RNN"))
		return 0xE;
	if (tg_import_op_in(node, "Gather"))
		return 0x1;

	/* A bias. A convolution may be followed by a change of layout. */
	for (int i = 0; i < 2 && tg_import_op_in(node, "Add"); i++)
		if (tg_import_op_in(tg_import_origin(node->inputs[i])->producer,
							"MatMul Conv Einsum Transpose Pad"))
			return 0x3;
	return 0;
}

void
tg_import_mark_weights(TgGraph *graph)
{
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		uint32 weights = weight_inputs(node);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < node->ninputs && weights != 0; i++, weights >>= 1)
		{
			TgValue *value = node->inputs[i];

			if (value == NULL || !(weights & 1))
				continue;
			for (int hops = 0;
				 hops < 4 &&
				 tg_import_op_in(value->producer, "Identity Transpose Reshape Squeeze Unsqueeze");
				 hops++)
				value = value->producer->inputs[0];
			if (tg_value_is_constant(value) && tg_dtype_is_float(value->known.type.dtype) &&
				value->known.type.rank > 0)
				value->trainable = true;
		}
	}
}
