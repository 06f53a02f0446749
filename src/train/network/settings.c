/*
 * settings.c
 *	  Reading tgraph.fit's options.
 */
#include "postgres.h"

#include <float.h>

#include "mb/pg_wchar.h"

#include "graph/spelling.h"
#include "model/meta.h"
#include "train/network/loss.h"
#include "train/network/settings.h"

#define MAX_EPOCHS 1000000

TgSchedule
tg_schedule_read(const Jsonb *options, TgSchedule defaults)
{
	static const char *const methods[] = {
		[TG_METHOD_ADAM] = "adam", [TG_METHOD_ADAMW] = "adamw", [TG_METHOD_SGD] = "sgd", NULL};
	static const char *const decays[] = {[TG_DECAY_NONE] = "none",
										 [TG_DECAY_STEP] = "step",
										 [TG_DECAY_EXPONENTIAL] = "exponential",
										 [TG_DECAY_INVERSE] = "inverse",
										 [TG_DECAY_COSINE] = "cosine",
										 NULL};
	TgSchedule s = {.method = tg_option_choice(options, "optimizer", methods)};
	bool is_sgd = s.method == TG_METHOD_SGD;

	s.epochs = (int) tg_option_int(options, "epochs", defaults.epochs, 1, MAX_EPOCHS);
	s.batch_size = (int) tg_option_int(options, "batch_size", defaults.batch_size, 1, PG_INT32_MAX);
	s.patience = (int) tg_option_int(options, "patience", 0, 1, MAX_EPOCHS);
	s.seed = tg_option_int(options, "seed", 0, PG_INT64_MIN, PG_INT64_MAX);
	s.learning_rate = tg_option_double(options, "learning_rate",
									   is_sgd ? 0.01 : defaults.learning_rate, 0, FLT_MAX);
	s.nesterov = tg_option_bool(options, "nesterov", false);
	s.momentum = tg_option_double(options, "momentum", is_sgd && !s.nesterov ? 0 : 0.9, 0, 0.9999);
	s.weight_decay =
		tg_option_double(options, "weight_decay",
						 s.method == TG_METHOD_ADAMW ? 0.01 : defaults.weight_decay, 0, FLT_MAX);
	s.decay = tg_option_given(options, "decay")
				  ? (TgDecay) tg_option_choice(options, "decay", decays)
				  : defaults.decay;
	s.decay_epochs = (int) tg_option_int(options, "decay_epochs", s.decay == TG_DECAY_STEP ? 10 : 1,
										 1, MAX_EPOCHS);
	if (s.decay == TG_DECAY_INVERSE)
		s.decay_rate = tg_option_double(options, "decay_rate", 0.1, 0, FLT_MAX);
	else
		s.decay_rate =
			tg_option_double(options, "decay_rate", s.decay == TG_DECAY_STEP ? 0.5 : 0.95, 0, 1);
	if (s.nesterov && !is_sgd)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"nesterov\" needs the optimizer \"sgd\""));
	return s;
}

/* The Sigmoid or Softmax node that a value comes from, perhaps reshaped; or NULL. */
static const TgNode *
final_link(const TgValue *value)
{
	const TgNode *node = value->producer;

	while (node != NULL && (node->op->flags & TG_OP_VIEW))
		node = node->inputs[0]->producer;
	if (node != NULL &&
		(strcmp(node->op_type, "Sigmoid") == 0 || strcmp(node->op_type, "Softmax") == 0))
		return node;
	return NULL;
}

/* False if the name is not that of a built-in loss. */
static bool
find_loss(const char *name, TgLoss *loss)
{
	static const char *const names[] = {[TG_LOSS_MSE] = "mse",
										[TG_LOSS_MAE] = "mae",
										[TG_LOSS_HUBER] = "huber",
										[TG_LOSS_BINARY_CROSS_ENTROPY] = "binary_cross_entropy",
										[TG_LOSS_CROSS_ENTROPY] = "cross_entropy"};

	for (*loss = 0; *loss < lengthof(names); (*loss)++)
		if (pg_strcasecmp(name, names[*loss]) == 0)
			return true;
	return false;
}

void
tg_network_choose_loss(TgNetwork *network, const Jsonb *options, bool has_labels)
{
	const TgMeta *meta = tg_meta_read(network->graph);
	const char *name = tg_option_string(options, "loss", NULL);
	const TgNode *link;

	network->prediction = tg_graph_find(network->graph, meta->main_output);
	network->class_axis = -1;
	link = final_link(network->prediction);
	if (name == NULL)
		network->loss = link || has_labels || meta->task == TG_TASK_CLASSIFICATION
							? TG_LOSS_CROSS_ENTROPY
							: TG_LOSS_MSE;
	else if (!find_loss(name, &network->loss))
	{
		network->loss = TG_LOSS_OF_GRAPH;
		network->prediction =
			tg_graph_find(network->graph, pg_server_to_any(name, (int) strlen(name), PG_UTF8));
		if (network->prediction == NULL)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown loss \"%s\"", name),
				errhint(
					"Name a value of the graph, or one of mse, mae, huber, binary_cross_entropy and cross_entropy."));
	}

	network->from_probabilities = link == NULL && tg_loss_classifies(network->loss) &&
								  meta->proba_output != NULL &&
								  strcmp(meta->proba_output, meta->main_output) == 0;

	/* Where the graph ends in a link, that decides which of the two cross-entropies it is. */
	if (link == NULL || !tg_loss_classifies(network->loss))
		return;
	network->prediction = link->inputs[0];
	network->class_axis = tg_node_int(link, "axis", -1);
	network->loss = strcmp(link->op_type, "Softmax") == 0 ? TG_LOSS_CROSS_ENTROPY
														  : TG_LOSS_BINARY_CROSS_ENTROPY;
}

/* "fc1" stands for "fc1.weight" and "fc1/kernel" too, and "fc*" for all that start with "fc". */
static bool
matches(const char *pattern, const char *name)
{
	size_t length = strlen(pattern);

	if (length > 0 && pattern[length - 1] == '*')
		return strncmp(pattern, name, length - 1) == 0;
	return strncmp(pattern, name, length) == 0 && strchr("./", name[length]) != NULL;
}

static void
freeze(TgGraph *graph, const char *name, bool *trained)
{
	const char *pattern = pg_server_to_any(name, (int) strlen(name), PG_UTF8);
	const bool *behind;
	bool found = false;
	ListCell *cell;

	foreach(cell, graph->values)
	{
		const TgValue *value = lfirst(cell);

		if (value->trainable && matches(pattern, value->name))
		{
			trained[value->id] = false;
			found = true;
		}
	}
	if (found)
		return;

	/* Any other value stands for all that it is computed from. */
	behind = tg_graph_needed(graph, list_make1(tg_graph_lookup(graph, name)), NIL);
	for (int id = 0; id < list_length(graph->values); id++)
		trained[id] &= !behind[id];
}

void
tg_network_choose_parameters(TgNetwork *network, const Jsonb *options)
{
	bool *trained = tg_graph_needed(network->graph, list_make1(network->prediction), NIL);
	List *frozen = tg_option_strings(options, "freeze");
	ListCell *cell;

	foreach(cell, frozen)
		freeze(network->graph, lfirst(cell), trained);
	foreach(cell, network->graph->values)
	{
		TgValue *value = lfirst(cell);

		if (trained[value->id] && value->trainable && tg_value_is_constant(value) &&
			tg_dtype_is_float(value->known.type.dtype))
			network->parameters = lappend(network->parameters, value);
	}
	if (network->parameters == NIL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the model has no parameters to train"),
			errhint("tgraph.weights() shows which are trainable. Check the option \"freeze\"."));
}
