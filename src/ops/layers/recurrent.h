/*
 * recurrent.h
 *	  A recurrent layer, as recurrent.c reads it from a node and recurrent_run.c runs it.
 */
#ifndef TG_OPS_RECURRENT_H
#define TG_OPS_RECURRENT_H

#include "kernels/map.h"
#include "ops/layers/fused.h"

/* The value is the number of gates. */
typedef enum TgCell
{
	TG_CELL_RNN = 1,
	TG_CELL_GRU = 3, /* update, reset, hidden */
	TG_CELL_LSTM = 4 /* input, output, forget, cell */
} TgCell;

typedef enum TgRecurrentInput
{
	TG_RECURRENT_X,
	TG_RECURRENT_W,
	TG_RECURRENT_R,
	TG_RECURRENT_BIAS,
	TG_RECURRENT_LENGTHS,
	TG_RECURRENT_HIDDEN,
	TG_RECURRENT_CELL,
	TG_RECURRENT_PEEPHOLES
} TgRecurrentInput;

typedef struct TgActivation
{
	TgMapFn function;
	float alpha;
	float beta;
} TgActivation;

typedef struct TgDirection
{
	bool reversed;
	TgActivation activations[3];

	/* For each gate. They have data only if they are packed. */
	TgWeights from_input[TG_CELL_LSTM];
	TgWeights from_hidden[TG_CELL_LSTM];
} TgDirection;

typedef struct TgRecurrent
{
	TgCell cell;
	int64 steps;
	int64 batch;
	int64 inputs;
	int64 hidden;
	bool batch_first;
	bool linear_before_reset;
	bool input_forget;
	float clip; /* 0 for none */
	int ndirections;
	TgDirection directions[2];

	const TgProductKernels *products;
	TgMapFn add;
	TgMapFn subtract;
	TgMapFn multiply;
	TgMapFn bound;
} TgRecurrent;

extern size_t tg_recurrent_scratch(const TgRecurrent *layer);
extern void tg_recurrent_run(const TgRun *run);

#endif /* TG_OPS_RECURRENT_H */
