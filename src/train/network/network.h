/*
 * network.h
 *	  Training a graph's parameters by backpropagation. tgraph.fit and the algorithm mlp both
 *	  describe their work as a TgNetwork, and hand it to tg_network_train.
 */
#ifndef TG_TRAIN_NETWORK_NETWORK_H
#define TG_TRAIN_NETWORK_NETWORK_H

#include "graph/graph.h"
#include "model/options.h"
#include "train/rows.h"

typedef enum TgLoss
{
	TG_LOSS_MSE,
	TG_LOSS_MAE,
	TG_LOSS_HUBER,
	TG_LOSS_BINARY_CROSS_ENTROPY,
	TG_LOSS_CROSS_ENTROPY,
	TG_LOSS_OF_GRAPH /* the graph computes it, and takes the target as one of its inputs */
} TgLoss;

typedef enum TgMethod
{
	TG_METHOD_ADAM,
	TG_METHOD_ADAMW,
	TG_METHOD_SGD
} TgMethod;

typedef enum TgDecay
{
	TG_DECAY_NONE,
	TG_DECAY_STEP,
	TG_DECAY_EXPONENTIAL,
	TG_DECAY_INVERSE,
	TG_DECAY_COSINE
} TgDecay;

typedef struct TgSchedule
{
	TgMethod method;
	double learning_rate;
	double momentum;
	bool nesterov;
	double weight_decay; /* of matrices and filters, not of biases and scales */
	TgDecay decay;
	double decay_rate;
	int decay_epochs;
	int epochs;
	int batch_size;
	int patience; /* 0 never stops early */
	uint64 seed;
} TgSchedule;

/* Where a batch of rows is unpacked to. */
typedef struct TgBatch
{
	int count;
	const char *rows;
	void **inputs;	 /* count elements of each input's type */
	TgTensor target; /* in the shape and type of the prediction; absent for TG_LOSS_OF_GRAPH */
	float *weights;	 /* NULL unless the rows are weighted */
} TgBatch;

typedef struct TgNetwork
{
	TgGraph *graph;	  /* its parameters' elements and its history are replaced */
	List *parameters; /* the constants to train */
	List *inputs;	  /* the values that rows feed */
	TgType *types;	  /* of those, for one row */
	bool batched;	  /* their first axes take any number of rows */

	TgLoss loss;
	TgValue *prediction;	 /* what the loss is taken of: logits for the cross-entropies */
	int64 class_axis;		 /* of TG_LOSS_CROSS_ENTROPY */
	bool from_probabilities; /* a cross-entropy is given those, not logits */
	bool weighted;			 /* the weights should average 1 */

	TgSchedule schedule;
	TgRows *rows;		/* ordered */
	TgRows *validation; /* may be NULL */
	void (*unpack)(const TgBatch *batch, const void *argument);
	const void *argument;
} TgNetwork;

/* The trained elements are allocated in the current memory context. */
extern void tg_network_train(const TgNetwork *network);

#endif /* TG_TRAIN_NETWORK_NETWORK_H */
