/*
 * settings.h
 *	  What tgraph.fit's options say about a graph: its loss, its parameters and its schedule.
 */
#ifndef TG_TRAIN_NETWORK_SETTINGS_H
#define TG_TRAIN_NETWORK_SETTINGS_H

#include "train/network/network.h"

/* The options that tg_schedule_read knows, but for "seed" and "patience". */
#define TG_SCHEDULE_OPTIONS                                                                        \
	"batch_size", "decay", "decay_epochs", "decay_rate", "epochs", "learning_rate", "momentum",    \
		"nesterov", "optimizer", "weight_decay"

/* Of defaults, only the epochs, batch size, learning rate, decay and weight decay are read. */
extern TgSchedule tg_schedule_read(const Jsonb *options, TgSchedule defaults);

/*
 * Sets the loss, the prediction and the class axis. has_labels says that targets are not numbers.
 */
extern void tg_network_choose_loss(TgNetwork *network, const Jsonb *options, bool has_labels);

/* Sets the parameters: the trainable constants that the prediction needs, less the frozen. */
extern void tg_network_choose_parameters(TgNetwork *network, const Jsonb *options);

#endif /* TG_TRAIN_NETWORK_SETTINGS_H */
