/*
 * tree_ensemble.c
 *	  The op TreeEnsemble.
 *
 * The kernels sum trees that each have one target. An average and a post_transform become nodes of
 * their own. For anything else the kernels find the leaves, and they are combined here.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernels/forest.h"
#include "ops/call.h"
#include "ops/ml/forest.h"
#include "ops/ml/post_transform.h"
#include "ops/store.h"
#include "tensor/bulk.h"

/* The most work between two checks for interrupts, and what the cost estimate assumes. */
#define CHUNK_CYCLES 3e7
#define CYCLES_PER_NANOSECOND 3.5

/* How many rows' leaves are found before they are combined. */
#define NUMBERED_ROWS 64

/* These numbers are ONNX's. */
typedef enum Aggregate
{
	AGGREGATE_AVERAGE,
	AGGREGATE_SUM,
	AGGREGATE_MIN,
	AGGREGATE_MAX
} Aggregate;

typedef struct Params
{
	TgTrees trees;
	Aggregate aggregate;
	const TgForestKernels *kernels;
	const TgPackedForest *packed;
	int64 chunk_rows;
} Params;

static int
read_choice(const TgNode *node, const char *name, int fallback, int last)
{
	int64 choice = tg_node_int(node, name, fallback);

	if (choice < 0 || choice > last)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "attribute \"%s\" must be between 0 and %d, not " INT64_FORMAT, name, last,
					  choice);
	return (int) choice;
}

static Aggregate
read_aggregate(const TgNode *node)
{
	return read_choice(node, "aggregate_function", AGGREGATE_SUM, AGGREGATE_MAX);
}

static bool
expand_trees(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgPostTransform transform = read_choice(node, "post_transform", TG_POST_NONE, TG_POST_PROBIT);
	bool average = read_aggregate(node) == AGGREGATE_AVERAGE;
	TgDtype dtype = node->inputs[0]->known.type.dtype;
	List *attrs = list_copy(node->attrs);
	TgValue *scores;
	int64 ntrees;

	if (transform == TG_POST_NONE && !average)
		return false;
	attrs = list_delete_ptr(attrs, tg_attr_find(attrs, "post_transform"));
	if (average)
		attrs = list_delete_ptr(attrs, tg_attr_find(attrs, "aggregate_function"));
	scores = tg_emit_with(builder, "TreeEnsemble", attrs, node->inputs[0]);
	tg_node_ints(node, "tree_roots", &ntrees);
	if (average)
		scores = tg_emit(builder, "Div", scores, tg_builder_scalar(builder, dtype, ntrees));
	outputs[0] = tg_emit_post_transform(builder, scores, dtype, transform);
	return true;
}

static bool
infer_trees(TgCall *call)
{
	Params *params = palloc0(sizeof(Params));

	tg_expect_dtype(call->node, 0, TG_FLOAT_TYPES);
	tg_expect_rank(call->node, 0, 2, 2);
	params->trees = tg_forest_read(call->node);
	params->aggregate = read_aggregate(call->node);
	call->params = params;
	call->out[0] = call->in[0]->type;
	call->out[0].dims[1] = params->trees.ntargets;
	return true;
}

static void *
allocate_temporary(void *packer, size_t bytes)
{
	return palloc_extended(bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void *
allocate_result(void *packer, size_t bytes)
{
	tg_memory_check((double) bytes);
	return tg_packer_allocate(packer, bytes);
}

static void
poll_interrupts(void *packer)
{
	CHECK_FOR_INTERRUPTS();
}

static void
pack_trees(TgPacker *packer, const void *argument)
{
	const TgCall *call = argument;
	const Params *params = call->params;
	TgForestHost host = {allocate_temporary, allocate_result, poll_interrupts, packer};

	tg_forest_check(call->node, &params->trees);
	if (tg_forest_pack(&params->trees, params->aggregate != AGGREGATE_SUM, call->isa, &host) ==
		NULL)
		tg_node_error(call->node, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
					  "has too many splits on too many categories");
}

static void
prepare_trees(TgCall *call)
{
	Params *params = call->params;
	const TgTrees *trees = &params->trees;
	const char *layout = psprintf("trees " INT64_FORMAT, (int64) trees->nfeatures);
	const TgPackedForest *packed = tg_call_pack(call, 0, layout, pack_trees, call);

	params->packed = packed;
	params->kernels = tg_forest_kernels(call->isa);
	params->chunk_rows = Min(CHUNK_CYCLES / packed->worst_cycles + 1,
							 packed->numbered ? NUMBERED_ROWS : TG_FOREST_BLOCK);
	call->scratch_bytes = packed->scratch_bytes;
	if (packed->numbered)
		call->scratch_bytes +=
			sizeof(double) * params->chunk_rows * trees->ntrees + sizeof(bool) * trees->ntargets;
	call->cost = packed->cycles / CYCLES_PER_NANOSECOND;
	call->kernel = psprintf("forest_%s_%s_%s",
							packed->nswept == 0	   ? "walk"
							: packed->nwalked == 0 ? "sweep"
												   : "mixed",
							tg_dtype_name(call->out[0].dtype), tg_isa_name(call->isa));
}

/* Combines one row's leaves. A target that none of them has is 0. */
static void
combine_leaves(const Params *params, const void *leaves, bool *reached, TgTensor output)
{
	const TgTrees *trees = &params->trees;

	memset(reached, false, sizeof(bool) * trees->ntargets);
	tg_bulk_zero(output.data, tg_type_bytes(&output.type));
	for (int64 tree = 0; tree < trees->ntrees; tree++)
	{
		int64 leaf = (int64) tg_trees_number(trees, leaves, tree);
		int64 target = trees->targets[leaf];
		double value = tg_trees_number(trees, trees->values, leaf);
		double so_far = tg_trees_number(trees, output.data, target);

		if (reached[target])
			value = params->aggregate == AGGREGATE_MIN	 ? Min(so_far, value)
					: params->aggregate == AGGREGATE_MAX ? Max(so_far, value)
														 : so_far + value;
		tg_tensor_set_double(&output, target, value);
		reached[target] = true;
	}
}

static void
run_trees(const TgRun *run)
{
	const Params *params = run->params;
	const TgTrees *trees = &params->trees;
	const TgPackedForest *packed = params->packed;
	TgDtype dtype = run->in[0].type->dtype;
	size_t size = trees->wide ? sizeof(double) : sizeof(float);
	int64 total = run->rows * run->in[0].type->dims[0];
	char *leaves = (char *) run->scratch + packed->scratch_bytes;

	for (int64 first = 0; first < total; first += params->chunk_rows)
	{
		int64 rows = Min(total - first, params->chunk_rows);
		const char *input = (const char *) run->in[0].data + first * trees->nfeatures * size;
		char *output = (char *) run->out[0].data + first * trees->ntargets * size;

		CHECK_FOR_INTERRUPTS();
		params->kernels->score(packed, input, rows, packed->numbered ? leaves : output,
							   run->scratch);
		for (int64 row = 0; packed->numbered && row < rows; row++)
			combine_leaves(
				params, leaves + row * trees->ntrees * size,
				(bool *) leaves + rows * trees->ntrees * size,
				(TgTensor){TG_TYPE(dtype, trees->ntargets), output + row * trees->ntargets * size});
	}
}

static const TgOp tree_ops[] = {{
	.name = "TreeEnsemble",
	.domain = TG_DOMAIN_ML,
	.min_inputs = 1,
	.max_inputs = 1,
	.attributes = "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
				  "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
				  "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
				  "nodes_truenodeids post_transform tree_roots " TG_ATTR_TREE_SHARES,
	.flags = TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING,
	.expand = expand_trees,
	.infer = infer_trees,
	.prepare = prepare_trees,
	.run = run_trees,
}};

TG_REGISTER_OPS(tree_ops);
