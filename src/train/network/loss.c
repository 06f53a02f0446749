/*
 * loss.c
 *	  The losses and their metrics. The cross-entropies start from logits, where they cannot
 *	  overflow.
 */
#include "postgres.h"

#include "train/network/loss.h"

static TgValue *
emit_mean(TgBuilder *builder, TgValue *value)
{
	return tg_emit_with(builder, "ReduceMean", list_make1(tg_attr_int("keepdims", 0)), value);
}

/* Half the squared error up to 1, and growing linearly from there. */
static TgValue *
emit_huber(TgBuilder *builder, TgValue *error)
{
	TgDtype dtype = error->known.type.dtype;
	TgValue *size = tg_emit(builder, "Abs", error);
	TgValue *inner = tg_emit(builder, "Min", size, tg_builder_scalar(builder, dtype, 1));

	return tg_emit(builder, "Mul", inner,
				   tg_emit(builder, "Sub", size,
						   tg_emit(builder, "Mul", inner, tg_builder_scalar(builder, dtype, 0.5))));
}

static TgValue *
emit_losses(TgBuilder *builder, const TgNetwork *network, TgValue *prediction, TgValue *target)
{
	TgValue *part;

	switch (network->loss)
	{
		case TG_LOSS_MSE:
			return tg_emit(builder, "Square", tg_emit(builder, "Sub", prediction, target));
		case TG_LOSS_MAE:
			return tg_emit(builder, "Abs", tg_emit(builder, "Sub", prediction, target));
		case TG_LOSS_HUBER:
			return emit_huber(builder, tg_emit(builder, "Sub", prediction, target));
		case TG_LOSS_BINARY_CROSS_ENTROPY:
			part = tg_emit(builder, "Softplus", prediction);
			return tg_emit(builder, "Sub", part, tg_emit(builder, "Mul", prediction, target));
		case TG_LOSS_CROSS_ENTROPY:
			part = tg_emit_with(builder, "LogSoftmax",
								list_make1(tg_attr_int("axis", network->class_axis)), prediction);
			part = tg_emit(builder, "Mul", part, target);
			return tg_emit(
				builder, "Neg",
				tg_emit(builder, "ReduceSum", part, TG_INTS(builder, network->class_axis)));
		case TG_LOSS_OF_GRAPH:
			return prediction;
	}
	pg_unreachable();
}

/* The small term keeps a probability of 0 from giving an infinite loss. */
static TgValue *
emit_log(TgBuilder *builder, TgValue *probabilities)
{
	TgValue *small = tg_builder_scalar(builder, probabilities->known.type.dtype, 1e-20);

	return tg_emit(builder, "Log", tg_emit(builder, "Add", probabilities, small));
}

TgValue *
tg_loss_emit_logits(TgBuilder *builder, TgLoss loss, TgValue *probabilities)
{
	TgValue *logits = emit_log(builder, probabilities);
	TgValue *one;

	if (loss == TG_LOSS_CROSS_ENTROPY)
		return logits;
	one = tg_builder_scalar(builder, probabilities->known.type.dtype, 1);
	return tg_emit(builder, "Sub", logits,
				   emit_log(builder, tg_emit(builder, "Sub", one, probabilities)));
}

TgValue *
tg_loss_emit(TgBuilder *builder, const TgNetwork *network, TgValue *prediction, TgValue *target,
			 TgValue *weights)
{
	TgValue *losses = emit_losses(builder, network, prediction, target);

	if (weights != NULL)
		losses = tg_emit(
			builder, "Mul",
			tg_emit(builder, "Reshape", losses, TG_INTS(builder, weights->known.type.dims[0], -1)),
			tg_emit_cast(builder, weights, losses->known.type.dtype));
	return emit_mean(builder, losses);
}

TgValue *
tg_loss_emit_metric(TgBuilder *builder, const TgNetwork *network, TgValue *prediction,
					TgValue *target)
{
	TgDtype dtype = prediction->known.type.dtype;
	List *axis = list_make1(tg_attr_int("axis", network->class_axis));

	if (!tg_loss_classifies(network->loss))
		return emit_mean(builder,
						 tg_emit(builder, "Square", tg_emit(builder, "Sub", prediction, target)));
	if (network->loss == TG_LOSS_CROSS_ENTROPY)
	{
		prediction = tg_emit_with(builder, "ArgMax", axis, prediction);
		target = tg_emit_with(builder, "ArgMax", axis, target);
	}
	else
	{
		prediction = tg_emit(builder, "Greater", prediction, tg_builder_scalar(builder, dtype, 0));
		target = tg_emit(builder, "Greater", target, tg_builder_scalar(builder, dtype, 0.5));
	}
	return emit_mean(
		builder, tg_emit_cast(builder, tg_emit(builder, "Equal", prediction, target), TG_FLOAT64));
}
