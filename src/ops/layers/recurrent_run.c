/*
 * recurrent_run.c
 *	  Running a recurrent layer.
 *
 * The sequences of all hidden rows advance together, a block at a time, so that each step is a
 * matrix product. Each gate is a matrix of its own with a row for each sequence, which lets the
 * element-wise kernels take it whole. The inputs' share of the gates does not depend on the state,
 * and is computed for as many steps as fill a block.
 *
 * A sequence that has ended goes on being computed, but nothing more of it is written out.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/layers/recurrent.h"
#include "tensor/bulk.h"

#define BLOCK 48

/* The matrices in scratch: the inputs' share of each gate, the gates, and three more. */
#define MATRICES (2 * TG_CELL_LSTM + 3)

/* Some sequences, going in one direction. */
typedef struct Block
{
	const TgRun *run;
	const TgRecurrent *layer;
	int way;
	const TgActivation *activations;
	int64 first; /* counting through the hidden rows */
	int64 count;
	int64 size; /* of a matrix */
	int64 lengths[BLOCK];

	float *shares[TG_CELL_LSTM]; /* for several steps */
	int64 share_at;				 /* the current step's place in them */
	float *gates[TG_CELL_LSTM];
	float *hidden;
	float *cell;
	float *spare;
} Block;

size_t
tg_recurrent_scratch(const TgRecurrent *layer)
{
	return TG_PRODUCT_SCRATCH + sizeof(float) * MATRICES * BLOCK * layer->hidden;
}

static void
combine(const Block *block, TgMapFn function, float *out, const float *a, const float *b)
{
	function(out, &(TgMapInputs){.data = {a, b}}, block->size);
}

static void
apply(const Block *block, int which, float *out, const float *in)
{
	const TgActivation *activation = &block->activations[which];

	activation->function(
		out, &(TgMapInputs){.data = {in}, .alpha = activation->alpha, .beta = activation->beta},
		block->size);
}

static void
activate(const Block *block, int which, float *gate)
{
	float high = block->layer->clip;
	float low = -high;

	if (high > 0)
		block->layer->bound(gate, &(TgMapInputs){{gate, &low, &high}, {false, true, true}},
							block->size);
	apply(block, which, gate, gate);
}

/* The product with one gate's part of W or R, and its bias. The caller fills in A and C. */
static TgProduct
gate_product(const Block *block, TgRecurrentInput input, int gate)
{
	const TgRecurrent *layer = block->layer;
	const TgDirection *direction = &layer->directions[block->way];
	const float *bias = tg_run_optional(block->run, TG_RECURRENT_BIAS, 0);
	bool recurring = input == TG_RECURRENT_R;
	TgProduct p = {.a_depth.stride = 1,
				   .b = recurring ? direction->from_hidden[gate] : direction->from_input[gate],
				   .c_stride = layer->hidden,
				   .scratch = block->run->scratch,
				   .poll = tg_poll_interrupts};

	if (p.b.data == NULL)
		p.b.data = (const float *) block->run->in[input].data +
				   (block->way * layer->cell + gate) * p.b.depth * p.b.columns;
	if (bias != NULL)
		p.bias = bias + ((2 * block->way + recurring) * layer->cell + gate) * layer->hidden;
	return p;
}

/* Sets a gate to a state's share of it, and the inputs' if asked. */
static float *
recur(const Block *block, int gate, const float *state, bool with_inputs)
{
	TgProduct p = gate_product(block, TG_RECURRENT_R, gate);

	p.rows = block->count;
	p.a = state;
	p.a_rows.stride = block->layer->hidden;
	p.c = block->gates[gate];
	p.addend = with_inputs ? block->shares[gate] + block->share_at : NULL;
	block->layer->products->multiply(&p);
	return p.c;
}

static void
step_rnn(const Block *block)
{
	float *gate = recur(block, 0, block->hidden, true);

	activate(block, 0, gate);
	memcpy(block->hidden, gate, sizeof(float) * block->size);
}

static void
step_gru(const Block *block)
{
	const TgRecurrent *layer = block->layer;
	float *update = recur(block, 0, block->hidden, true);
	float *reset = recur(block, 1, block->hidden, true);
	float *fresh;

	activate(block, 0, update);
	activate(block, 0, reset);
	if (layer->linear_before_reset)
	{
		fresh = recur(block, 2, block->hidden, false);
		combine(block, layer->multiply, fresh, fresh, reset);
		combine(block, layer->add, fresh, fresh, block->shares[2] + block->share_at);
	}
	else
	{
		combine(block, layer->multiply, reset, reset, block->hidden);
		fresh = recur(block, 2, reset, true);
	}
	activate(block, 1, fresh);

	/* (1 - update) * fresh + update * hidden */
	combine(block, layer->subtract, block->hidden, block->hidden, fresh);
	combine(block, layer->multiply, block->hidden, block->hidden, update);
	combine(block, layer->add, block->hidden, block->hidden, fresh);
}

/* One of LSTM's first three gates, which may look at the cell. */
static float *
lstm_gate(const Block *block, int gate)
{
	const TgRecurrent *layer = block->layer;
	const float *peepholes = tg_run_optional(block->run, TG_RECURRENT_PEEPHOLES, 0);
	float *values = recur(block, gate, block->hidden, true);

	if (peepholes != NULL)
	{
		peepholes += (3 * block->way + gate) * layer->hidden;
		for (int64 i = 0; i < block->size; i += layer->hidden)
			layer->multiply(block->spare + i, &(TgMapInputs){.data = {block->cell + i, peepholes}},
							layer->hidden);
		combine(block, layer->add, values, values, block->spare);
	}
	activate(block, 0, values);
	return values;
}

static void
step_lstm(const Block *block)
{
	const TgRecurrent *layer = block->layer;
	float *input = lstm_gate(block, 0);
	float *fresh = recur(block, 3, block->hidden, true);
	float *output;

	activate(block, 1, fresh);
	if (layer->input_forget)
		combine(block, layer->subtract, fresh, fresh, block->cell);
	else
		combine(block, layer->multiply, block->cell, block->cell, lstm_gate(block, 2));
	combine(block, layer->multiply, fresh, fresh, input);
	combine(block, layer->add, block->cell, block->cell, fresh);

	output = lstm_gate(block, 1);
	apply(block, 2, fresh, block->cell);
	combine(block, layer->multiply, block->hidden, output, fresh);
}

/* Where a sequence is at a step. One that has ended stays at its start. */
static int64
time_of(const Block *block, int64 sequence, int64 step)
{
	int64 length = block->lengths[sequence];

	if (step >= length)
		return 0;
	return block->layer->directions[block->way].reversed ? length - 1 - step : step;
}

/*
 * A sequence's vector in an operand of shape [times, ways, batch, width], or its batch-first form.
 */
static float *
vector_at(const Block *block, const TgOperand *operand, int64 sequence, int64 time, int64 times,
		  int ways)
{
	const TgRecurrent *layer = block->layer;
	int64 index = block->first + sequence;
	int64 row = layer->batch == 1 ? index : index / layer->batch;
	int64 member = index - row * layer->batch;
	int64 place = time * ways + (ways > 1 ? block->way : 0);

	place = layer->batch_first ? member * times * ways + place : place * layer->batch + member;
	return (float *) tg_operand_row(operand, row) +
		   place * operand->type->dims[operand->type->rank - 1];
}

static float *
state_at(const Block *block, const TgOperand *operand, int64 sequence)
{
	return vector_at(block, operand, sequence, 0, 1, block->layer->ndirections);
}

static void
project_inputs(Block *block, int64 first_step, int64 steps)
{
	const TgOperand *x = &block->run->in[TG_RECURRENT_X];
	ptrdiff_t offsets[BLOCK];
	int rows = 0;

	for (int64 step = first_step; step < first_step + steps; step++)
		for (int64 i = 0; i < block->count; i++)
			offsets[rows++] =
				vector_at(block, x, i, time_of(block, i, step), block->layer->steps, 1) -
				(float *) x->data;
	for (int gate = 0; gate < (int) block->layer->cell; gate++)
	{
		TgProduct p = gate_product(block, TG_RECURRENT_W, gate);

		p.rows = rows;
		p.a = x->data;
		p.a_rows.offsets = offsets;
		p.c = block->shares[gate];
		block->layer->products->multiply(&p);
	}
}

static void
load_state(const Block *block, TgRecurrentInput input, float *state)
{
	int64 hidden = block->layer->hidden;

	if (tg_run_optional(block->run, input, 0) == NULL)
		memset(state, 0, sizeof(float) * block->size);
	else
		for (int64 i = 0; i < block->count; i++)
			memcpy(state + i * hidden, state_at(block, &block->run->in[input], i),
				   sizeof(float) * hidden);
}

static void
write_outputs(const Block *block, int64 step)
{
	const TgRun *run = block->run;
	const TgRecurrent *layer = block->layer;
	size_t bytes = sizeof(float) * layer->hidden;

	for (int64 i = 0; i < block->count; i++)
	{
		const float *states[] = {block->hidden + i * layer->hidden,
								 block->cell + i * layer->hidden};

		if (step >= block->lengths[i])
			continue;
		memcpy(vector_at(block, &run->out[0], i, time_of(block, i, step), layer->steps,
						 layer->ndirections),
			   states[0], bytes);
		for (int output = 1; output < run->noutputs && step == block->lengths[i] - 1; output++)
			memcpy(state_at(block, &run->out[output], i), states[output - 1], bytes);
	}
}

static void
run_direction(Block *block, int64 longest)
{
	const TgRecurrent *layer = block->layer;
	int64 steps_at_once = BLOCK / block->count;

	block->activations = layer->directions[block->way].activations;
	load_state(block, TG_RECURRENT_HIDDEN, block->hidden);
	load_state(block, TG_RECURRENT_CELL, block->cell);
	for (int64 step = 0; step < longest; step++)
	{
		CHECK_FOR_INTERRUPTS();
		if (step % steps_at_once == 0)
			project_inputs(block, step, Min(steps_at_once, longest - step));
		block->share_at = step % steps_at_once * block->size;
		if (layer->cell == TG_CELL_LSTM)
			step_lstm(block);
		else if (layer->cell == TG_CELL_GRU)
			step_gru(block);
		else
			step_rnn(block);
		write_outputs(block, step);
	}
}

/* Returns the longest. */
static int64
read_lengths(Block *block)
{
	const TgRecurrent *layer = block->layer;
	int64 longest = 0;

	for (int64 i = 0; i < block->count; i++)
	{
		int64 index = block->first + i;
		const int32 *given =
			tg_run_optional(block->run, TG_RECURRENT_LENGTHS, index / layer->batch);
		int64 length = given ? given[index % layer->batch] : layer->steps;

		if (length < 0 || length > layer->steps)
			tg_node_error(block->run->node, ERRCODE_INVALID_PARAMETER_VALUE,
						  "sequence length is out of range: expected 0 to %lld, found %lld",
						  (long long) layer->steps, (long long) length);
		block->lengths[i] = length;
		longest = Max(longest, length);
	}
	return longest;
}

void
tg_recurrent_run(const TgRun *run)
{
	const TgRecurrent *layer = run->params;
	int64 sequences = run->rows * layer->batch;
	int64 room = BLOCK * layer->hidden;
	float *matrices = (float *) ((char *) run->scratch + TG_PRODUCT_SCRATCH);
	Block block = {.run = run, .layer = layer};

	for (int gate = 0; gate < TG_CELL_LSTM; gate++, matrices += 2 * room)
	{
		block.shares[gate] = matrices;
		block.gates[gate] = matrices + room;
	}
	block.hidden = matrices;
	block.cell = matrices + room;
	block.spare = matrices + 2 * room;

	/* What lies beyond a sequence's end is zero. */
	if (layer->steps == 0 || tg_run_optional(run, TG_RECURRENT_LENGTHS, 0) != NULL)
		for (int i = 0; i < run->noutputs; i++)
			tg_bulk_zero(run->out[i].data, run->rows * tg_type_bytes(run->out[i].type));

	for (; block.first < sequences; block.first += BLOCK)
	{
		int64 longest;

		block.count = Min(BLOCK, sequences - block.first);
		block.size = block.count * layer->hidden;
		longest = read_lengths(&block);
		for (block.way = 0; block.way < layer->ndirections; block.way++)
			run_direction(&block, longest);
	}
}
