/*
 * optimizer.c
 *	  Adam, AdamW and SGD, and the schedules of their learning rate.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "kernels/map.h"
#include "kernels/optimizer.h"
#include "train/network/optimizer.h"

#define ADAM_SECOND_MOMENTUM 0.999
#define ADAM_EPSILON 1e-8

typedef struct Parameter
{
	const TgVariable *variable;
	void *first;
	void *second;
	void *sum; /* of the gradients that are kept; NULL if the network takes whole batches */
} Parameter;

struct TgOptimizer
{
	const TgSchedule *schedule;
	double last_epoch;
	double steps;
	int kept;
	int nparameters;
	Parameter parameters[FLEXIBLE_ARRAY_MEMBER];
};

static void *
zeros_like(const TgVariable *variable)
{
	return tg_tensor_create(variable->value->known.type)->data;
}

TgOptimizer *
tg_optimizer_create(const TgNetwork *network, const List *variables, int first_epoch)
{
	int count = list_length(network->parameters);
	TgOptimizer *optimizer = palloc0(offsetof(TgOptimizer, parameters) + sizeof(Parameter) * count);

	optimizer->schedule = &network->schedule;
	optimizer->last_epoch = (double) first_epoch + network->schedule.epochs;
	optimizer->nparameters = count;
	for (int i = 0; i < count; i++)
	{
		Parameter *parameter = &optimizer->parameters[i];

		parameter->variable = list_nth(variables, i);
		parameter->first = zeros_like(parameter->variable);
		if (network->schedule.method != TG_METHOD_SGD)
			parameter->second = zeros_like(parameter->variable);
		if (!network->batched)
			parameter->sum = zeros_like(parameter->variable);
	}
	return optimizer;
}

void
tg_optimizer_accumulate(TgOptimizer *optimizer, const TgObjective *objective)
{
	for (int i = 0; i < optimizer->nparameters; i++)
	{
		const Parameter *parameter = &optimizer->parameters[i];
		const TgType *type = &parameter->variable->value->known.type;
		TgMapInputs terms = {{tg_objective_gradient(objective, i), parameter->sum}};

		if (terms.data[0] == NULL || tg_type_count(type) == 0)
			continue;
		if (optimizer->kept == 0)
			memcpy(parameter->sum, terms.data[0], parameter->variable->bytes);
		else
			tg_map_kernel(TG_MAP_ADD, type->dtype, tg_isa)(parameter->sum, &terms,
														   tg_type_count(type));
	}
	optimizer->kept++;
}

/* The cosine falls with every batch, so that it ends near 0; the others with every epoch. */
static double
learning_rate(const TgOptimizer *optimizer, double epoch)
{
	const TgSchedule *schedule = optimizer->schedule;
	double periods = floor(epoch) / schedule->decay_epochs;

	switch (schedule->decay)
	{
		case TG_DECAY_NONE:
			return schedule->learning_rate;
		case TG_DECAY_STEP:
			return schedule->learning_rate * pow(schedule->decay_rate, floor(periods));
		case TG_DECAY_EXPONENTIAL:
			return schedule->learning_rate * pow(schedule->decay_rate, periods);
		case TG_DECAY_INVERSE:
			return schedule->learning_rate / (1 + schedule->decay_rate * periods);
		case TG_DECAY_COSINE:
			return schedule->learning_rate * (1 + cos(M_PI * epoch / optimizer->last_epoch)) / 2;
	}
	pg_unreachable();
}

void
tg_optimizer_step(TgOptimizer *optimizer, const TgObjective *objective, double epoch)
{
	const TgSchedule *schedule = optimizer->schedule;
	const TgOptimizerKernels *kernels = tg_optimizer_kernels(tg_isa);
	const TgUpdateFn *methods = schedule->method == TG_METHOD_SGD ? kernels->sgd : kernels->adam;
	double rate = learning_rate(optimizer, epoch);
	TgUpdate update = {
		.rate = rate, .momentum = schedule->momentum, .nesterov = schedule->nesterov};

	if (optimizer->kept > 0)
		tg_optimizer_accumulate(optimizer, objective);
	update.scale = 1.0 / Max(optimizer->kept, 1);
	optimizer->steps++;
	if (schedule->method != TG_METHOD_SGD)
	{
		/* Adam's averages start from 0, and this undoes their bias towards it. */
		double spread = sqrt(1 - pow(ADAM_SECOND_MOMENTUM, optimizer->steps));

		update.second_momentum = ADAM_SECOND_MOMENTUM;
		update.rate *= spread / (1 - pow(schedule->momentum, optimizer->steps));
		update.epsilon = ADAM_EPSILON * spread;
	}

	for (int i = 0; i < optimizer->nparameters; i++)
	{
		const Parameter *parameter = &optimizer->parameters[i];
		const TgType *type = &parameter->variable->value->known.type;
		const void *gradient = tg_objective_gradient(objective, i);
		double decay = type->rank > 1 ? schedule->weight_decay : 0;

		CHECK_FOR_INTERRUPTS();
		update.l2 = schedule->method == TG_METHOD_ADAMW ? 0 : decay;
		update.keep = schedule->method == TG_METHOD_ADAMW ? 1 - rate * decay : 1;
		if (gradient != NULL)
			methods[type->dtype](&update, tg_type_count(type), parameter->variable->current,
								 parameter->first, parameter->second,
								 optimizer->kept > 0 ? parameter->sum : gradient);
	}
	optimizer->kept = 0;
}
