/*
 * anatomy.c
 *	  Finding, in a model's graph, the trees or the linear map that its answers come from.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/import.h"
#include "session/pass.h"
#include "train/explain/anatomy.h"

#define CORE_OPS "TreeEnsemble Gemm MatMul LinearRegressor LinearClassifier"

void
tg_anatomy_refuse(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot attribute the model's answers to its features"),
			errdetail("%s", reason));
}

/* A copy of the graph with the types of one row. */
static TgGraph *
copy_typed(const TgLoadedModel *model, const TgSignature *signature)
{
	TgBuilder *builder = tg_builder_create();
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(model->graph->values));
	ListCell *cell;

	if (signature->ninputs != list_length(model->graph->inputs))
		tg_anatomy_refuse("It has an input that is not a feature.");
	foreach(cell, model->graph->inputs)
	{
		const TgValue *input = lfirst(cell);
		TgDeclared *declared = palloc0(sizeof(TgDeclared));

		declared->type = signature->inputs[foreach_current_index(cell)].type;
		map[input->id] = tg_builder_input(builder, input->name, declared);
	}
	tg_builder_replay(builder, model->graph, model->graph->outputs, map, true);
	foreach(cell, model->graph->outputs)
		builder->graph->outputs =
			lappend(builder->graph->outputs, map[((TgValue *) lfirst(cell))->id]);
	return builder->graph;
}

/* A trained model's inputs are columns. Those of a file without names are mere vectors. */
static bool
inputs_are_columns(const TgMeta *meta)
{
	static const char *const others[] = {"onnx", "xgboost", "lightgbm", "tensorflow", "define"};

	for (int i = 0; meta->source != NULL && i < lengthof(others); i++)
		if (strcmp(meta->source, others[i]) == 0)
			return false;
	return true;
}

/* Lists the features, and returns the origins of the graph's inputs. */
static const int32 **
list_features(TgAnatomy *anatomy, TgLoadedModel *model, const TgGraph *graph)
{
	const int32 **origins = palloc0(sizeof(int32 *) * list_length(graph->values));
	bool columns = inputs_are_columns(model->meta);
	ListCell *cell;

	foreach(cell, graph->inputs)
	{
		const TgInput *input = &tg_signature_of(model)->inputs[foreach_current_index(cell)];
		int32 *elements = palloc(sizeof(int32) * input->count);

		for (int i = 0; i < input->count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			if (input->features != NULL)
				anatomy->features = lappend(anatomy->features, pstrdup(input->features[i]));
			else if (!columns && input->count > 1)
				anatomy->features =
					lappend(anatomy->features, psprintf("%s[%d]", input->name, i + 1));
			else if (i == 0)
				anatomy->features = lappend(anatomy->features, pstrdup(input->name));
			elements[i] = list_length(anatomy->features) - 1;
		}
		origins[((TgValue *) lfirst(cell))->id] = elements;
	}
	return origins;
}

static const TgNode *
find_core(const TgGraph *graph)
{
	const TgNode *core = NULL;
	const TgType *type;
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		if (!tg_import_op_in(lfirst(cell), CORE_OPS))
			continue;
		if (core != NULL)
			tg_anatomy_refuse("It has more than one tree ensemble or linear layer.");
		core = lfirst(cell);
	}
	if (core == NULL)
		tg_anatomy_refuse("It is neither a tree ensemble nor a linear model.");
	type = &core->inputs[0]->known.type;
	if (!tg_value_is_typed(core->outputs[0]) || type->rank != 2 || type->dims[0] != 1 ||
		type->dims[1] < 1 || type->dims[1] > TG_TREES_LIMIT)
		tg_anatomy_refuse("Its trees or weights are not applied to one vector a row.");
	return core;
}

static void
set_targets(TgAnatomy *anatomy, int64 ntargets)
{
	if (ntargets < 1 || ntargets > TG_TREES_LIMIT)
		tg_anatomy_refuse("It has no targets, or too many.");
	anatomy->ntargets = (int) ntargets;
	anatomy->scales = palloc(sizeof(double) * ntargets);
	anatomy->offsets = palloc0(sizeof(double) * ntargets);
	for (int i = 0; i < ntargets; i++)
		anatomy->scales[i] = 1;
}

static bool
is_by_target(const TgAnatomy *anatomy, const TgValue *value)
{
	const TgType *type = &value->known.type;

	return value->known.data != NULL &&
		   (tg_type_count(type) == 1 || (tg_type_count(type) == anatomy->ntargets &&
										 type->dims[type->rank - 1] == anatomy->ntargets));
}

static double
for_target(const TgTensor *tensor, int target)
{
	return tg_tensor_get_double(tensor, target % tg_type_count(&tensor->type));
}

static void
read_weights(TgAnatomy *anatomy, const TgTensor *weights, bool by_target, double factor)
{
	int ncolumns = anatomy->ncolumns;

	set_targets(anatomy, tg_type_count(&weights->type) / ncolumns);
	anatomy->weights = tg_memory_allocate(sizeof(double) * anatomy->ntargets * ncolumns);
	for (int64 target = 0; target < anatomy->ntargets; target++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int64 column = 0; column < ncolumns; column++)
			anatomy->weights[target * ncolumns + column] =
				factor * tg_tensor_get_double(weights, by_target
														   ? target * ncolumns + column
														   : column * anatomy->ntargets + target);
	}
}

/* LinearRegressor and LinearClassifier have checked their lengths. */
static void
read_coefficients(TgAnatomy *anatomy)
{
	int64 count;
	const float *values = tg_node_floats(anatomy->core, "coefficients", &count);

	read_weights(anatomy, &(TgTensor){TG_TYPE(TG_FLOAT32, count), unconstify(float *, values)},
				 true, 1);
	values = tg_node_floats(anatomy->core, "intercepts", &count);
	for (int i = 0; i < count && i < anatomy->ntargets; i++)
		anatomy->offsets[i] = values[i];
}

static void
read_product(TgAnatomy *anatomy)
{
	const TgNode *core = anatomy->core;
	const TgTensor *weights = &core->inputs[1]->known;
	const TgValue *bias = core->ninputs > 2 ? core->inputs[2] : NULL;

	if (weights->data == NULL || weights->type.rank > 2 || tg_node_int(core, "transA", 0))
		tg_anatomy_refuse("Its product is not with a constant matrix.");
	read_weights(anatomy, weights, tg_node_int(core, "transB", 0), tg_node_float(core, "alpha", 1));
	if (bias != NULL && !is_by_target(anatomy, bias))
		tg_anatomy_refuse("Its bias is not a constant.");
	for (int i = 0; bias != NULL && i < anatomy->ntargets; i++)
		anatomy->offsets[i] = tg_node_float(core, "beta", 1) * for_target(&bias->known, i);
}

/* By value id, the only node that reads it; NULL if there is none, or anything else needs it. */
static const TgNode **
find_sole_readers(const TgGraph *graph)
{
	const TgNode **readers = palloc0(sizeof(TgNode *) * list_length(graph->values));
	int *uses = palloc0(sizeof(int) * list_length(graph->values));
	ListCell *cell;

	foreach(cell, graph->outputs)
		uses[((TgValue *) lfirst(cell))->id]++;
	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		for (int i = 0; i < node->ninputs; i++)
			if (node->inputs[i] != NULL)
				readers[node->inputs[i]->id] = uses[node->inputs[i]->id]++ == 0 ? node : NULL;
	}
	return readers;
}

/* Returns the sums: the ensemble's output, or that of the look-up which tg_forest_emit adds. */
static TgValue *
read_trees(TgAnatomy *anatomy, const TgNode **readers)
{
	TgValue *output = anatomy->core->outputs[0];
	const TgNode *cast = readers[output->id];
	const TgNode *gather = tg_node_is(cast, "Cast") ? readers[cast->outputs[0]->id] : NULL;
	const TgNode *sum = tg_node_is(gather, "Gather") ? readers[gather->outputs[0]->id] : NULL;
	const TgTensor *table = sum != NULL ? &gather->inputs[0]->known : NULL;

	anatomy->trees = tg_forest_read(anatomy->core);
	tg_forest_check(anatomy->core, &anatomy->trees);
	if (!tg_node_is(sum, "ReduceSum") || table->data == NULL || table->type.rank != 2 ||
		tg_node_int(gather, "axis", 0) != 0 ||
		!tg_shape_equal(&sum->outputs[0]->known.type, &TG_TYPE(TG_UNTYPED, 1, table->type.dims[1])))
	{
		set_targets(anatomy, anatomy->trees.ntargets);
		return output;
	}
	anatomy->table = table;
	set_targets(anatomy, table->type.dims[1]);
	return sum->outputs[0];
}

static void
negate(TgAnatomy *anatomy)
{
	for (int i = 0; i < anatomy->ntargets; i++)
	{
		anatomy->scales[i] = -anatomy->scales[i];
		anatomy->offsets[i] = -anatomy->offsets[i];
	}
}

/* Takes in the margins' reader if it scales, shifts or merely passes them on. False otherwise. */
static bool
absorb(TgAnatomy *anatomy, const TgNode **readers, const TgValue *margins)
{
	const TgNode *node = readers[margins->id];
	const TgValue *other;
	bool first;

	if (node == NULL || !tg_dtype_is_float(node->outputs[0]->known.type.dtype) ||
		tg_type_count(&node->outputs[0]->known.type) != anatomy->ntargets)
		return false;
	if (tg_import_op_in(node, "Cast Flatten Identity Reshape Squeeze Unsqueeze"))
		return true;

	/* Ahead of Exp it is part of a sigmoid that is written out. */
	if (tg_node_is(node, "Neg") && !tg_node_is(readers[node->outputs[0]->id], "Exp"))
	{
		negate(anatomy);
		return true;
	}
	if (!tg_import_op_in(node, "Add Sub Mul Div"))
		return false;
	first = node->inputs[0] == margins;
	other = node->inputs[first];
	if (!is_by_target(anatomy, other) || (!first && tg_node_is(node, "Div")))
		return false;
	if (!first && tg_node_is(node, "Sub"))
		negate(anatomy);
	for (int i = 0; i < anatomy->ntargets; i++)
	{
		double constant = for_target(&other->known, i);

		if (tg_import_op_in(node, "Add Sub"))
			anatomy->offsets[i] += tg_node_is(node, "Add") || !first ? constant : -constant;
		else
		{
			anatomy->scales[i] *= tg_node_is(node, "Mul") ? constant : 1 / constant;
			anatomy->offsets[i] *= tg_node_is(node, "Mul") ? constant : 1 / constant;
		}
	}
	return true;
}

static bool
outputs_need_only(const TgGraph *graph, const TgNode *last)
{
	List *given = NIL;
	const bool *needed;
	ListCell *cell;

	for (int i = 0; i < last->noutputs; i++)
		given = lappend(given, last->outputs[i]);
	needed = tg_graph_needed(graph, graph->outputs, given);
	foreach(cell, graph->inputs)
		if (needed[((TgValue *) lfirst(cell))->id])
			return false;
	return true;
}

/* Looks for where a margin, or its sigmoid, is put beside its complement. */
static void
read_classes(TgAnatomy *anatomy, const TgGraph *graph, const TgValue *margins)
{
	ListCell *cell;

	foreach(cell, graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		for (int i = 0; tg_node_is(node, "Concat") && node->ninputs == 2 && i < 2; i++)
		{
			const TgValue *own = node->inputs[i];
			bool linked = tg_node_is(own->producer, "Sigmoid");

			if ((linked ? own->producer->inputs[0] : own) != margins)
				continue;
			anatomy->for_first_class = i == 0;
			anatomy->is_probability = !linked && tg_node_is(node->inputs[!i]->producer, "Sub");
		}
	}
}

TgAnatomy *
tg_anatomy_of(TgLoadedModel *model)
{
	TgAnatomy *anatomy = palloc0(sizeof(TgAnatomy));
	const TgSignature *signature = tg_signature_of(model);
	const TgGraph *graph;
	const TgNode *core;
	const TgNode **readers;
	const TgValue *margins;

	if (signature->count < 0 || signature->count > TG_TREES_LIMIT)
		tg_anatomy_refuse("It does not take a fixed number of features.");
	if (model->meta->task == TG_TASK_CLUSTERING)
		tg_anatomy_refuse("It is a clustering.");
	graph = copy_typed(model, signature);
	readers = find_sole_readers(graph);
	core = anatomy->core = find_core(graph);
	anatomy->ncolumns = (int) core->inputs[0]->known.type.dims[1];
	anatomy->origins =
		tg_trace_origins(graph, core->inputs[0], list_features(anatomy, model, graph));
	for (int i = 0; i < anatomy->ncolumns; i++)
		if (anatomy->origins[i] == TG_ORIGIN_MIXED)
			tg_anatomy_refuse("It mixes its features before its trees or weights see them.");

	margins = core->outputs[0];
	if (tg_node_is(core, "TreeEnsemble"))
		margins = read_trees(anatomy, readers);
	else if (tg_import_op_in(core, "Gemm MatMul"))
		read_product(anatomy);
	else
		read_coefficients(anatomy);
	while (!tg_node_is(core, "LinearClassifier") && absorb(anatomy, readers, margins))
		margins = readers[margins->id]->outputs[0];
	anatomy->has_margins = outputs_need_only(graph, margins->producer);
	read_classes(anatomy, graph, margins);
	return anatomy;
}
