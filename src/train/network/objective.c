/*
 * objective.c
 *	  Building and running the graph that one step of training computes.
 *
 * It is the network's graph with its variables turned into inputs, dropout and batch normalisation
 * in their training forms, the loss after it, and the gradients after that.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "kernels/optimizer.h"
#include "session/session.h"
#include "train/backward.h"
#include "train/network/loss.h"
#include "train/network/objective.h"

/* BatchNormalization's inputs. */
enum
{
	NORM_DATA,
	NORM_SCALE,
	NORM_BIAS,
	NORM_MEAN,
	NORM_VARIANCE
};

typedef struct Mask
{
	int feed;
	int64 count;
	float ratio;
} Mask;

struct TgObjective
{
	const TgNetwork *network;
	const List *variables;
	TgRunner *runner;
	TgBatch batch;
	List *masks;
	int loss_fetch;
	int metric_fetch; /* like those below, -1 if there is none */
	int *fetches;	  /* for each variable: a parameter's gradient, or a statistic's next value */

	/* While it is being built. */
	TgBuilder *builder;
	TgValue **map; /* by the ids of the network's values */
};

static bool
is_op(const TgNode *node, const char *op_type)
{
	return strcmp(node->op_type, op_type) == 0;
}

/* A layer that is frozen keeps its statistics too. */
static bool
learns_statistics(const TgNetwork *network, const TgNode *node)
{
	return is_op(node, "BatchNormalization") && node->noutputs == 1 &&
		   node->ninputs > NORM_VARIANCE &&
		   list_member_ptr(network->parameters, node->inputs[NORM_SCALE]) &&
		   tg_value_is_constant(node->inputs[NORM_MEAN]) &&
		   tg_value_is_constant(node->inputs[NORM_VARIANCE]);
}

List *
tg_variables_create(const TgNetwork *network)
{
	List *values = list_copy(network->parameters);
	List *variables = NIL;
	ListCell *cell;

	foreach(cell, network->graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		for (int i = NORM_MEAN; i <= NORM_VARIANCE && learns_statistics(network, node); i++)
			values = list_append_unique_ptr(values, node->inputs[i]);
	}
	foreach(cell, values)
	{
		TgVariable *variable = palloc(sizeof(TgVariable));
		TgValue *value = lfirst(cell);

		*variable = (TgVariable){value, tg_type_bytes(&value->known.type),
								 tg_tensor_copy(&value->known)->data};
		variables = lappend(variables, variable);
	}
	return variables;
}

static TgValue *
add_feed(TgObjective *objective, TgType type)
{
	return tg_builder_input(objective->builder, NULL, &(TgDeclared){type});
}

static int
add_fetch(TgObjective *objective, TgValue *value)
{
	if (value == NULL)
		return -1;
	tg_builder_output(objective->builder, value, NULL);
	return list_length(objective->builder->graph->outputs) - 1;
}

/* The counterpart of one of the network's values, built if need be. */
static TgValue *
counterpart(TgObjective *objective, TgValue *value)
{
	if (objective->map[value->id] == NULL)
		tg_builder_replay(objective->builder, objective->network->graph, list_make1(value),
						  objective->map, true);
	if (!tg_value_is_typed(objective->map[value->id]))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot train a graph whose shapes depend on the data"));
	return objective->map[value->id];
}

static TgValue *
emit_dropout(TgObjective *objective, const TgNode *node)
{
	TgValue *data = counterpart(objective, node->inputs[0]);
	TgType type = data->known.type;
	Mask *mask = palloc(sizeof(Mask));
	double ratio = 0.5;

	if (node->ninputs > 1 && node->inputs[1] != NULL)
	{
		const TgTensor *given = &counterpart(objective, node->inputs[1])->known;

		ratio = given->data != NULL && tg_type_count(&given->type) == 1
					? tg_tensor_get_double(given, 0)
					: -1;
	}
	if (!(ratio >= 0 && (float) ratio < 1))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "the ratio must be a constant from 0 to below 1");

	*mask =
		(Mask){list_length(objective->builder->graph->inputs), tg_type_count(&type), (float) ratio};
	objective->masks = lappend(objective->masks, mask);
	type.dtype = TG_FLOAT32;
	return tg_emit(
		objective->builder, "Mul", data,
		tg_emit_cast(objective->builder, add_feed(objective, type), data->known.type.dtype));
}

/* NULL if the batch has a single value for each channel, and so no spread to measure. */
static TgValue *
emit_batch_norm(TgObjective *objective, const TgNode *node)
{
	List *attrs =
		list_delete_ptr(list_copy(node->attrs), tg_attr_find(node->attrs, "training_mode"));
	TgValue *inputs[NORM_VARIANCE + 1];
	const TgType *type;
	TgValue **outputs;
	ListCell *cell;

	for (int i = 0; i <= NORM_VARIANCE; i++)
		inputs[i] = counterpart(objective, node->inputs[i]);
	type = &inputs[NORM_DATA]->known.type;
	if (type->rank < 2 || tg_type_count(type) <= type->dims[1])
		return NULL;

	outputs = tg_builder_node(objective->builder, node->op_type,
							  lappend(attrs, tg_attr_int("training_mode", 1)), lengthof(inputs),
							  inputs, 3);
	for_each_from(cell, objective->variables, list_length(objective->network->parameters))
		for (int i = NORM_MEAN; i <= NORM_VARIANCE; i++)
			if (((TgVariable *) lfirst(cell))->value == node->inputs[i])
				objective->fetches[foreach_current_index(cell)] =
					add_fetch(objective, outputs[1 + i - NORM_MEAN]);
	return outputs[0];
}

static void
emit_training_layers(TgObjective *objective)
{
	const TgNetwork *network = objective->network;
	const bool *needed =
		tg_graph_needed(network->graph, list_make1(network->prediction), network->inputs);
	ListCell *cell;

	foreach(cell, network->graph->nodes)
	{
		const TgNode *node = lfirst(cell);
		int id = node->outputs[0]->id;

		if (!needed[id] || objective->map[id] != NULL)
			continue;
		if (is_op(node, "Dropout"))
			objective->map[id] = emit_dropout(objective, node);
		else if (learns_statistics(network, node))
			objective->map[id] = emit_batch_norm(objective, node);
	}
}

static void
emit_gradients(TgObjective *objective, TgValue *loss)
{
	const List *parameters = objective->network->parameters;
	List *wrt = NIL;
	TgValue **gradients;
	bool any = false;

	for (int i = 0; i < list_length(parameters); i++)
		wrt = lappend(wrt, counterpart(objective, list_nth(parameters, i)));
	gradients = tg_backward(objective->builder, loss, wrt, true);
	for (int i = 0; i < list_length(parameters); i++)
		any |= (objective->fetches[i] = add_fetch(objective, gradients[i])) >= 0;
	if (!any)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the loss does not depend on any parameter that may be trained"),
			errhint(
				"tgraph.weights() shows which are trainable. Check the options \"loss\" and \"freeze\"."));
}

/* The feeds are the rows' inputs, the variables, any masks, and then the target and the weights. */
static void
build(TgObjective *objective, bool training)
{
	const TgNetwork *network = objective->network;
	TgValue *prediction;
	TgValue *target = NULL;
	TgValue *weights = NULL;
	TgValue *loss;
	ListCell *cell;

	foreach(cell, network->inputs)
	{
		TgType type = network->types[foreach_current_index(cell)];

		if (network->batched)
			type.dims[0] = objective->batch.count;
		objective->map[((TgValue *) lfirst(cell))->id] = add_feed(objective, type);
	}
	foreach(cell, objective->variables)
	{
		const TgValue *value = ((TgVariable *) lfirst(cell))->value;

		objective->map[value->id] = add_feed(objective, value->known.type);
		objective->fetches[foreach_current_index(cell)] = -1;
	}
	if (training)
		emit_training_layers(objective);
	prediction = counterpart(objective, network->prediction);
	if (network->from_probabilities)
		prediction = tg_loss_emit_logits(objective->builder, network->loss, prediction);
	if (network->loss != TG_LOSS_OF_GRAPH)
	{
		objective->batch.target.type = prediction->known.type;
		target = add_feed(objective, prediction->known.type);
	}
	if (network->weighted)
		weights = add_feed(objective, TG_TYPE(TG_FLOAT32, objective->batch.count, 1));

	loss = tg_loss_emit(objective->builder, network, prediction, target, weights);
	objective->loss_fetch = add_fetch(objective, loss);
	objective->metric_fetch = add_fetch(
		objective,
		target ? tg_loss_emit_metric(objective->builder, network, prediction, target) : NULL);
	if (training)
		emit_gradients(objective, loss);
}

static TgRunner *
compile(const TgGraph *graph)
{
	TgType *types = palloc(sizeof(TgType) * list_length(graph->inputs));
	TgRequest request = {TG_PURPOSE_TENSORS, graph->inputs, types, graph->outputs};

	for (int i = 0; i < list_length(graph->inputs); i++)
		types[i] = ((TgValue *) list_nth(graph->inputs, i))->known.type;
	return tg_runner_create(tg_session_plan(tg_session_create(graph, NULL), &request), 1);
}

TgObjective *
tg_objective_create(const TgNetwork *network, const List *variables, int count, bool training)
{
	TgObjective *objective = palloc(sizeof(TgObjective));
	TgBatch *batch = &objective->batch;
	int feed = 0;
	ListCell *cell;

	*objective = (TgObjective){
		.network = network,
		.variables = variables,
		.batch = {.count = count, .inputs = palloc(sizeof(void *) * list_length(network->inputs))},
		.fetches = palloc(sizeof(int) * list_length(variables)),
		.builder = tg_builder_create(),
		.map = palloc0(sizeof(TgValue *) * list_length(network->graph->values)),
	};
	objective->builder->transient = true;
	build(objective, training);
	objective->runner = compile(objective->builder->graph);

	for (; feed < list_length(network->inputs); feed++)
		batch->inputs[feed] = tg_runner_input(objective->runner, feed);
	foreach(cell, variables)
		tg_runner_borrow(objective->runner, feed++, ((TgVariable *) lfirst(cell))->current);
	feed += list_length(objective->masks);
	if (network->loss != TG_LOSS_OF_GRAPH)
		batch->target.data = tg_runner_input(objective->runner, feed++);
	if (network->weighted)
		batch->weights = tg_runner_input(objective->runner, feed);
	return objective;
}

static double
fetch_number(const TgObjective *objective, int fetch)
{
	TgTensor number = tg_runner_output(objective->runner, fetch, 0);

	return tg_tensor_get_double(&number, 0);
}

static const void *
fetch_elements(const TgObjective *objective, int variable)
{
	int fetch = objective->fetches[variable];

	return fetch < 0 ? NULL : tg_runner_output(objective->runner, fetch, 0).data;
}

void
tg_objective_run(TgObjective *objective, const char *rows, uint64 seed, TgTally *tally)
{
	const TgNetwork *network = objective->network;
	int count = objective->batch.count;
	ListCell *cell;

	objective->batch.rows = rows;
	network->unpack(&objective->batch, network->argument);
	foreach(cell, objective->masks)
	{
		const Mask *mask = lfirst(cell);

		seed = hash_bytes_uint32_extended(mask->feed, seed);
		tg_optimizer_kernels(tg_isa)->dropout_mask(tg_runner_input(objective->runner, mask->feed),
												   mask->count, mask->ratio, seed);
	}
	tg_runner_run(objective->runner, 1, NULL);

	tally->rows += count;
	tally->loss += count * fetch_number(objective, objective->loss_fetch);
	if (objective->metric_fetch >= 0)
		tally->metric += count * fetch_number(objective, objective->metric_fetch);
	for_each_from(cell, objective->variables, list_length(network->parameters))
	{
		TgVariable *statistic = lfirst(cell);
		const void *next = fetch_elements(objective, foreach_current_index(cell));

		if (next != NULL)
			memcpy(statistic->current, next, statistic->bytes);
	}
}

const void *
tg_objective_gradient(const TgObjective *objective, int parameter)
{
	return fetch_elements(objective, parameter);
}
