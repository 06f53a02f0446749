/*
 * epochs.c
 *	  The training loop: shuffled epochs of minibatches, validation, and early stopping.
 *
 * All but the trained elements and the history is allocated in a context that goes at the end.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "kernels/product.h"
#include "train/history.h"
#include "train/network/loss.h"
#include "train/network/optimizer.h"
#include "train/progress.h"

/* An epoch's loss has diverged once it is this many times the untrained network's. */
#define DIVERGENCE 1e6

/* What a pass over the rows runs. Its last batch may be smaller, and needs a plan of its own. */
typedef struct Pass
{
	bool training;
	int counts[2];
	TgObjective *objectives[2];
} Pass;

typedef struct Trainer
{
	const TgNetwork *network;
	MemoryContext context;
	List *variables;
	TgOptimizer *optimizer;
	Pass learning;
	Pass judging;
	int nobjectives;
	int batch_size;
	char *batch;
	double first_loss;
} Trainer;

static TgObjective *
objective_for(Trainer *trainer, Pass *pass, int count)
{
	int place = pass->objectives[0] != NULL && pass->counts[0] != count;

	if (pass->objectives[place] == NULL)
	{
		pass->counts[place] = count;
		pass->objectives[place] =
			tg_objective_create(trainer->network, trainer->variables, count, pass->training);

		/* Fixed work space does not count: four of them would fill the lowest tgraph.work_mem. */
		trainer->nobjectives++;
		tg_memory_check((double) MemoryContextMemAllocated(trainer->context, true) -
						(double) trainer->nobjectives * TG_PRODUCT_SCRATCH);
	}
	Assert(pass->counts[place] == count);
	return pass->objectives[place];
}

static TG_NORETURN void
diverged(const Trainer *trainer, int epoch)
{
	if (!isfinite(trainer->first_loss))
		ereport(
			ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("the loss is not finite before any training"),
			errhint(
				"Scale the inputs and the target, and check the graph for a logarithm, root or quotient that is undefined for some rows."));
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("the loss diverged in epoch %d", epoch + 1),
			errhint("Lower \"learning_rate\" from %g, or scale the inputs and the target.",
					trainer->network->schedule.learning_rate));
}

/* Runs a batch whole, or else row by row. Returns the objective that ran last. */
static const TgObjective *
run_batch(Trainer *trainer, Pass *pass, const char *rows, int count, uint64 seed, TgTally *tally)
{
	int step = trainer->network->batched ? count : 1;
	TgObjective *objective = objective_for(trainer, pass, step);

	for (int row = 0; row < count; row += step)
	{
		if (row > 0 && pass->training)
			tg_optimizer_accumulate(trainer->optimizer, objective);
		tg_objective_run(objective, rows + row * tg_rows_width(trainer->network->rows),
						 seed + (uint64) tally->rows, tally);
	}
	return objective;
}

static TgTally
learn(Trainer *trainer, int epoch)
{
	const TgNetwork *network = trainer->network;
	TgEpoch order = tg_epoch_begin(network->rows, network->schedule.seed, epoch);
	uint64 seed = hash_bytes_uint32_extended(epoch, network->schedule.seed);
	TgTally tally = {0};
	int count;

	while ((count = tg_epoch_next(&order, trainer->batch_size, trainer->batch)) > 0)
	{
		double done = tally.rows / (double) tg_rows_count(network->rows);
		const TgObjective *objective =
			run_batch(trainer, &trainer->learning, trainer->batch, count, seed, &tally);

		if (trainer->first_loss < 0)
			trainer->first_loss = fabs(tally.loss / tally.rows);
		if (!isfinite(tally.loss))
			diverged(trainer, epoch);
		tg_optimizer_step(trainer->optimizer, objective, epoch + done);
	}
	if (tally.loss / tally.rows > DIVERGENCE * Max(trainer->first_loss, 1))
		diverged(trainer, epoch);
	return tally;
}

/* With no rows, the means come out as NaN, which is how the history says so. */
static TgTally
judge(Trainer *trainer)
{
	TgTally tally = {0};

	if (trainer->network->validation == NULL || tg_rows_count(trainer->network->validation) == 0)
		return (TgTally){1, get_float8_nan(), get_float8_nan()};
	for (TgScan scan = tg_scan_begin(trainer->network->validation, trainer->batch_size);
		 tg_scan_next(&scan);)
		run_batch(trainer, &trainer->judging, scan.block, scan.count, 0, &tally);
	return tally;
}

static List *
record(List *history, TgLoss loss, int step, TgTally training, TgTally validation)
{
	history = tg_history_add(history, step, "loss", training.loss / training.rows,
							 validation.loss / validation.rows);
	if (tg_loss_classifies(loss))
		return tg_history_add(history, step, "accuracy", training.metric / training.rows,
							  validation.metric / validation.rows);
	if (loss != TG_LOSS_OF_GRAPH)
		return tg_history_add(history, step, "rmse", sqrt(training.metric / training.rows),
							  sqrt(validation.metric / validation.rows));
	return history;
}

/* Copies the variables to the graph. No loss has yet seen the last step, so they are checked. */
static void
keep_variables(const Trainer *trainer, int epoch)
{
	ListCell *cell;

	foreach(cell, trainer->variables)
	{
		const TgVariable *variable = lfirst(cell);
		TgTensor *kept = &variable->value->known;

		memcpy(kept->data, variable->current, variable->bytes);
		for (int64 i = tg_type_count(&kept->type) - 1; i >= 0; i--)
			if (!isfinite(tg_tensor_get_double(kept, i)))
				diverged(trainer, epoch);
	}
}

void
tg_network_train(const TgNetwork *network)
{
	const TgSchedule *schedule = &network->schedule;
	MemoryContext outer = CurrentMemoryContext;
	Trainer trainer = {
		.network = network,
		.context = AllocSetContextCreate(outer, "tgraph network", ALLOCSET_DEFAULT_SIZES),
		.learning.training = true,
		.batch_size = (int) Min(schedule->batch_size, tg_rows_count(network->rows)),
		.first_loss = -1,
	};
	List *history = tg_history_read(network->graph);
	int first = tg_history_last_step(history);
	TgProgress progress = tg_progress_begin("epoch", schedule->epochs);
	double best_loss = get_float8_infinity();
	int best_epoch = first;
	ListCell *cell;

	if (first > PG_INT32_MAX - schedule->epochs)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many epochs"));
	MemoryContextSwitchTo(trainer.context);
	trainer.variables = tg_variables_create(network);
	trainer.optimizer = tg_optimizer_create(network, trainer.variables, first);
	trainer.batch = tg_memory_allocate(trainer.batch_size * tg_rows_width(network->rows));
	MemoryContextSwitchTo(outer);
	foreach(cell, trainer.variables)
	{
		TgValue *value = ((TgVariable *) lfirst(cell))->value;

		value->known = *tg_tensor_copy(&value->known);
	}

	for (int epoch = first; epoch < first + schedule->epochs; epoch++)
	{
		TgTally training;
		TgTally validation;
		double loss;

		MemoryContextSwitchTo(trainer.context);
		training = learn(&trainer, epoch);
		validation = judge(&trainer);
		MemoryContextSwitchTo(outer);
		history = record(history, network->loss, epoch + 1, training, validation);
		tg_progress_report(&progress, epoch + 1 - first, training.loss / training.rows,
						   validation.loss / validation.rows);

		loss = isnan(validation.loss) ? training.loss / training.rows
									  : validation.loss / validation.rows;
		if (schedule->patience > 0 ? loss < best_loss || epoch == first
								   : epoch == first + schedule->epochs - 1)
		{
			best_loss = loss;
			best_epoch = epoch;
			keep_variables(&trainer, epoch);
		}
		if (schedule->patience > 0 && epoch - best_epoch >= schedule->patience)
			break;
	}
	tg_history_write(network->graph, history);
	MemoryContextDelete(trainer.context);
}
