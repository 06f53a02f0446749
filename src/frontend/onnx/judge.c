/*
 * judge.c
 *	  Deciding whether an ONNX model can run, before anything is built from it.
 *
 * Only what the outputs need is judged. Each function is visited once and its size remembered, so
 * functions that would multiply when inlined are refused at once.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/onnx/convert.h"
#include "ops/registry.h"

#define MIN_OPSET 7

/*
 * Before MIN_OPSET these meant something else with the same attributes. Other ops of that age,
 * which converters still declare, either mean the same or have attributes that are refused.
 */
#define CHANGED_BY_MIN_OPSET "BatchNormalization Dropout GRU LSTM PRelu RNN Selu Upsample"

/* Inlining copies values and inputs too, so they count towards a limit of their own. */
#define MAX_EDGES (16.0 * TG_MAX_NODES)

typedef struct Extent
{
	double nodes;
	double edges;
	int depth; /* of calls and subgraphs, counting the graph itself; 0 until it is known */
} Extent;

typedef struct Judge
{
	const TgOnnxModel *model;
	Extent *extents; /* for each function */
	List *unsupported;
} Judge;

static int
compare_function(const char *domain, const char *name, const TgOnnxFunction *function)
{
	int order = strcmp(name, function->name);

	return order != 0 ? order : strcmp(domain, function->domain);
}

static int
compare_functions(const ListCell *a, const ListCell *b)
{
	const TgOnnxFunction *function = lfirst(a);

	CHECK_FOR_INTERRUPTS();
	return compare_function(function->domain, function->name, lfirst(b));
}

static int
compare_call(const void *key, const void *cell)
{
	const TgNode *node = key;

	return compare_function(node->domain, node->op_type, lfirst((const ListCell *) cell));
}

static bool
is_supported(const TgNode *node)
{
	const TgOp *op = tg_registry_find(node->op_type);

	if (op != NULL && !(op->flags & TG_OP_INTERNAL) && strcmp(tg_op_domain(op), node->domain) == 0)
		return true;
	return tg_onnx_is_legacy(node);
}

static const ListCell *
find_function(const TgOnnxModel *model, const TgNode *node)
{
	if (model->functions == NIL || is_supported(node))
		return NULL;
	return bsearch(node, list_head(model->functions), list_length(model->functions),
				   sizeof(ListCell), compare_call);
}

const TgOnnxFunction *
tg_onnx_function_of(const TgOnnxModel *model, const TgNode *node)
{
	const ListCell *cell = find_function(model, node);

	return cell ? lfirst(cell) : NULL;
}

static void
check_version(const TgNode *node, TgOpsets opsets)
{
	bool is_ml = strcmp(node->domain, TG_DOMAIN_ML) == 0;
	int64 version = is_ml ? opsets.ml : opsets.onnx;
	int newest = is_ml ? TG_ONNX_ML_OPSET : TG_ONNX_OPSET;
	int oldest = !is_ml && tg_import_op_in(node, CHANGED_BY_MIN_OPSET) ? MIN_OPSET : 1;

	if (!is_ml && strcmp(node->domain, TG_DOMAIN_ONNX) != 0)
		return;
	if (version == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("model file is damaged or cut short"),
				errdetail("It does not say which opset its %s node is from.",
						  tg_name_text(node->op_type)));
	if (version < oldest || version > newest)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("opset %lld of %s is not supported", (long long) version,
					   is_ml ? TG_DOMAIN_ML : "ONNX"),
				errhint("Export the model with an opset from %d to %d.", is_ml ? 1 : MIN_OPSET,
						newest));
}

static void
check_depth(int depth)
{
	if (depth > TG_MAX_NESTING + 1)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("model has functions that call themselves, or are nested more than %d deep",
					   TG_MAX_NESTING));
}

static void
add_extent(Extent *whole, Extent part)
{
	whole->nodes += part.nodes;
	whole->edges += part.edges;
	whole->depth = Max(whole->depth, part.depth + 1);
	check_depth(whole->depth);
	if (whole->nodes > TG_MAX_NODES || whole->edges > MAX_EDGES)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("model is too large"),
			errdetail(
				"With its functions inlined it has more than %d nodes or %.0f values and uses of them.",
				TG_MAX_NODES, MAX_EDGES));
}

static Extent judge_graph(Judge *judge, TgGraph *graph, TgOpsets opsets, int depth);

static Extent
judge_call(Judge *judge, const ListCell *cell, TgOpsets opsets, int depth)
{
	TgOnnxFunction *function = lfirst(cell);
	Extent *extent = &judge->extents[list_cell_number(judge->model->functions, cell)];
	ListCell *value;

	if (extent->depth > 0)
		return *extent;
	if (function->opsets.onnx == 0)
		function->opsets.onnx = opsets.onnx;
	if (function->opsets.ml == 0)
		function->opsets.ml = opsets.ml;

	/* The names would clash between calls. */
	foreach(value, function->body->values)
		((TgValue *) lfirst(value))->name = NULL;
	*extent = judge_graph(judge, function->body, function->opsets, depth + 1);
	return *extent;
}

static Extent
judge_graph(Judge *judge, TgGraph *graph, TgOpsets opsets, int depth)
{
	Extent extent = {.depth = 1};
	ListCell *cell;

	check_depth(depth);
	tg_graph_prune(graph);
	extent.edges = list_length(graph->values) + list_length(graph->outputs);
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		const ListCell *function = find_function(judge->model, node);
		ListCell *attr;

		CHECK_FOR_INTERRUPTS();
		add_extent(&extent, (Extent){1, node->ninputs + list_length(node->attrs)});
		if (function != NULL)
			add_extent(&extent, judge_call(judge, function, opsets, depth));
		else if (is_supported(node))
			check_version(node, opsets);
		else
			judge->unsupported = tg_import_note_unsupported(
				judge->unsupported,
				node->domain[0] ? psprintf("%s.%s", node->domain, node->op_type) : node->op_type);
		foreach(attr, node->attrs)
			if (((TgAttr *) lfirst(attr))->kind == TG_ATTR_GRAPH)
				add_extent(&extent,
						   judge_graph(judge, ((TgAttr *) lfirst(attr))->graph, opsets, depth + 1));
	}
	return extent;
}

void
tg_onnx_judge(TgOnnxModel *model)
{
	Judge judge = {model, palloc0(list_length(model->functions) * sizeof(Extent))};

	list_sort(model->functions, compare_functions);
	judge_graph(&judge, model->graph, model->opsets, 1);
	tg_import_refuse_ops(
		judge.unsupported,
		"The view tgraph.ops lists the supported ops. Option \"outputs\" imports only a part of a model.");
}
