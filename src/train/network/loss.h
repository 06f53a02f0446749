/*
 * loss.h
 *	  The losses, as nodes, and the metric that is reported beside each.
 */
#ifndef TG_TRAIN_NETWORK_LOSS_H
#define TG_TRAIN_NETWORK_LOSS_H

#include "ops/builder.h"
#include "train/network/network.h"

static inline bool
tg_loss_classifies(TgLoss loss)
{
	return loss == TG_LOSS_BINARY_CROSS_ENTROPY || loss == TG_LOSS_CROSS_ENTROPY;
}

/* The batch's mean loss. weights, one for each row, may be NULL. */
extern TgValue *tg_loss_emit(TgBuilder *builder, const TgNetwork *network, TgValue *prediction,
							 TgValue *target, TgValue *weights);

/* The batch's share of right classes, or else its mean squared error. */
extern TgValue *tg_loss_emit_metric(TgBuilder *builder, const TgNetwork *network,
									TgValue *prediction, TgValue *target);

/* Logits that give these probabilities under one of the cross-entropies. */
extern TgValue *tg_loss_emit_logits(TgBuilder *builder, TgLoss loss, TgValue *probabilities);

#endif /* TG_TRAIN_NETWORK_LOSS_H */
