/*
 * mlp.c
 *	  The algorithm mlp: a network of dense layers with ReLU between them.
 *
 * The network is trained as a graph of its own on encoded examples, and then appended to the model.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "tensor/random.h"
#include "train/algorithm.h"
#include "train/network/settings.h"

#define MAX_UNITS 65536

/* By default a small table gets more epochs, so that every network takes about this many steps. */
#define DEFAULT_STEPS 2000
#define MIN_DEFAULT_EPOCHS 20
#define MAX_DEFAULT_EPOCHS 200

static TgValue *
add_parameter(TgBuilder *builder, TgNetwork *network, const TgTensor *tensor)
{
	TgValue *parameter = tg_builder_constant(builder, tensor);

	parameter->trainable = true;
	network->parameters = lappend(network->parameters, parameter);
	return parameter;
}

/* The weights start as Glorot and Bengio propose. */
static TgValue *
add_layer(TgBuilder *builder, TgNetwork *network, TgValue *input, int units, pg_prng_state *random)
{
	int64 width = input->known.type.dims[1];
	TgTensor *weights = tg_tensor_create(TG_TYPE(TG_FLOAT32, width, units));
	double limit = sqrt(6.0 / (double) (width + units));
	TgValue *matrix;

	tg_tensor_fill_uniform(weights, random, -limit, limit);
	matrix = add_parameter(builder, network, weights);
	return tg_emit(builder, "Gemm", input, matrix,
				   add_parameter(builder, network, tg_tensor_create(TG_TYPE(TG_FLOAT32, units))));
}

static void
build_network(TgNetwork *network, const TgTraining *training)
{
	TgBuilder *builder = tg_builder_create();
	List *hidden = tg_option_ints(training->options, "hidden", 1, MAX_UNITS);
	TgValue *value = tg_builder_input(
		builder, NULL, &(TgDeclared){TG_TYPE(TG_FLOAT32, TG_UNKNOWN_DIM, training->width)});
	pg_prng_state random;
	ListCell *cell;

	network->graph = builder->graph;
	network->inputs = builder->graph->inputs;
	network->types = &value->known.type;
	pg_prng_seed(&random, training->seed);
	if (!tg_option_given(training->options, "hidden"))
		hidden = list_make1_int(128);
	foreach(cell, hidden)
		value =
			tg_emit(builder, "Relu", add_layer(builder, network, value, lfirst_int(cell), &random));
	network->prediction = tg_builder_output(
		builder, add_layer(builder, network, value, training->noutputs, &random), NULL);
}

/* A packed example is its features, its target and its weight. */
static void
unpack(const TgBatch *batch, const void *argument)
{
	const TgTraining *training = argument;
	const float *example = (const float *) batch->rows;
	float *targets = batch->target.data;
	int width = training->width;

	if (training->noutputs > 1)
		memset(targets, 0, tg_type_bytes(&batch->target.type));
	for (size_t row = 0; row < (size_t) batch->count; row++, example += width + 2)
	{
		memcpy((float *) batch->inputs[0] + row * width, example, width * sizeof(float));
		if (training->noutputs > 1)
			targets[row * training->noutputs + (size_t) example[width]] = 1;
		else
			targets[row] = example[width];
		batch->weights[row] = example[width + 1];
	}
}

static TgSchedule
read_schedule(const TgTraining *training)
{
	int64 rows = training->counts[TG_PART_TRAINING];
	TgSchedule defaults = {.learning_rate = 0.003, .decay = TG_DECAY_COSINE};
	int64 batches;

	defaults.batch_size = (int) tg_option_int(training->options, "batch_size",
											  Min(Max(rows / 16, 16), 256), 1, PG_INT32_MAX);
	batches = (rows - 1) / defaults.batch_size + 1;
	defaults.epochs =
		(int) Min(Max(DEFAULT_STEPS / batches, MIN_DEFAULT_EPOCHS), MAX_DEFAULT_EPOCHS);

	/*
	 * As for the linear models, the penalty is on the sum of the rows' losses, not on their mean.
	 */
	defaults.weight_decay =
		tg_option_double(training->options, "l2", training->task == TG_TASK_REGRESSION ? 10 : 1, 0,
						 FLT_MAX) /
		(double) rows;
	return tg_schedule_read(training->options, defaults);
}

/* The network measured a standardised target. */
static List *
history_in_units(const TgTraining *training, List *history)
{
	ListCell *cell;

	foreach(cell, history)
	{
		TgMeasurement *measurement = lfirst(cell);
		double scale =
			pow(training->target_scale, strcmp(measurement->metric, "loss") == 0 ? 2 : 1);

		measurement->training *= scale;
		measurement->validation *= scale;
	}
	return history;
}

static TgValue *
train_mlp(TgTraining *training)
{
	TgNetwork network = {
		.batched = true,
		.loss = training->task == TG_TASK_REGRESSION ? TG_LOSS_MSE
				: training->noutputs > 1			 ? TG_LOSS_CROSS_ENTROPY
													 : TG_LOSS_BINARY_CROSS_ENTROPY,
		.class_axis = -1,
		.weighted = true,
		.schedule = read_schedule(training),
		.rows = tg_examples_pack(training, TG_PART_TRAINING),
		.validation = tg_examples_pack(training, TG_PART_VALIDATION),
		.unpack = unpack,
		.argument = training,
	};
	TgValue *features = tg_emit_cast(training->builder, training->features, TG_FLOAT32);

	build_network(&network, training);
	tg_network_train(&network);
	training->history = history_in_units(training, tg_history_read(network.graph));
	return tg_training_link(training,
							tg_builder_inline(training->builder, network.graph, &features)[0]);
}

static const char *const mlp_options[] = {"batch_size",	   "epochs",   "hidden", "l2",
										  "learning_rate", "patience", NULL};

const TgAlgorithm tg_mlp = {
	.name = "mlp",
	.tasks = TG_SUPERVISED,
	.form = TG_FORM_DENSE,
	.options = mlp_options,
	.train = train_mlp,
};
