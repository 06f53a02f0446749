/*
 * margins.c
 *	  Setting up a boosted model's examples, scoring them, and deriving their loss.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "train/margins.h"

/* Pairs are scaled so that their sums stay below 2^30. Rounding may add 1 for each row. */
#define SUM_BITS 30
#define MAX_ROWS (1 << 30)

/* Chunks that are read from a file are kept small enough to stay in cache. */
#define MAX_CHUNK_ROWS 32768

static TgObjective
objective_of(const TgMargins *margins, const TgChunks *chunks)
{
	const TgTraining *training = margins->training;

	return (TgObjective){.classes = training->task == TG_TASK_CLASSIFICATION,
						 .noutputs = training->noutputs,
						 .stride = chunks->capacity,
						 .margins = tg_margins_of(chunks, 0),
						 .targets = chunks->targets,
						 .weights = chunks->weights,
						 .normalizers = tg_margins_of(chunks, training->noutputs)};
}

static void
fill_extra(const TgMargins *margins, TgChunks *chunks, const double *base, bool bin_rows)
{
	uint8 *rows = tg_margins_bins(margins, chunks);

	for (int64 first = 0; first < chunks->count; first += TG_OBJECTIVE_BLOCK)
	{
		int64 end = first + TG_OBJECTIVE_BLOCK;

		CHECK_FOR_INTERRUPTS();
		for (int output = 0; output < margins->training->noutputs; output++)
			for (int64 row = first; row < end; row++)
				tg_margins_of(chunks, output)[row] = (float) base[output];
		for (int feature = 0; bin_rows && feature < margins->binning->width; feature++)
		{
			const uint8 *column = chunks->columns + feature * chunks->capacity;

			for (int64 row = first, width = margins->row_width; row < end; row++)
				rows[row * width + feature] = column[row];
		}
	}
}

TgMargins *
tg_margins_create(TgTraining *training, const double *base)
{
	TgMargins *margins = palloc0(sizeof(TgMargins));

	if (training->counts[TG_PART_TRAINING] >= MAX_ROWS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("boosted trees cannot be trained on %d rows or more", MAX_ROWS),
				errhint("Train on a sample."));

	margins->training = training;
	margins->binning = tg_binning_learn(training);
	margins->objective = tg_objective_kernels(tg_isa);
	margins->row_width = TYPEALIGN(TG_BIN_ROW_UNIT, training->width);
	for (int part = 0; part < TG_NPARTS; part++)
	{
		bool bin_rows = part == TG_PART_TRAINING;
		TgChunkNeeds needs = {(training->noutputs + 1) * sizeof(float) +
								  bin_rows * margins->row_width,
							  sizeof(TgPair), MAX_CHUNK_ROWS};
		TgChunks *chunks = tg_chunks_create(training, part, margins->binning, needs);

		margins->chunks[part] = chunks;
		for (int64 index = 0; index < chunks->nchunks; index++)
		{
			tg_chunks_load(chunks, index);
			fill_extra(margins, chunks, base, bin_rows);
			tg_chunks_save(chunks);
		}
	}
	margins->pairs =
		tg_memory_allocate(margins->chunks[TG_PART_TRAINING]->capacity * sizeof(TgPair));
	return margins;
}

void
tg_margins_measure(TgMargins *margins, TgScore *scores)
{
	for (int part = 0; part < TG_NPARTS; part++)
	{
		TgChunks *chunks = margins->chunks[part];
		TgObjective objective = objective_of(margins, chunks);

		scores[part] = (TgScore){0};
		for (int64 index = 0; index < chunks->nchunks; index++)
		{
			tg_chunks_load(chunks, index);
			margins->objective->measure(&objective, chunks->count, &scores[part]);
			if (objective.noutputs > 1)
				tg_chunks_save(chunks);
		}
	}
}

/* Adds the loaded chunk's derivatives to sums, or if that is NULL, makes its pairs. */
static void
derive_chunk(TgMargins *margins, double *sums)
{
	const TgChunks *chunks = margins->chunks[TG_PART_TRAINING];
	const TgHistogramKernels *kernels = margins->binning->kernels;
	TgObjective objective = objective_of(margins, chunks);
	uint32 phase = murmurhash32(margins->number) + chunks->index * chunks->capacity;

	for (int64 first = 0; first < chunks->count; first += TG_OBJECTIVE_BLOCK)
	{
		int64 count = Min(TG_OBJECTIVE_BLOCK, chunks->count - first);
		float gradients[TG_OBJECTIVE_BLOCK];
		float second[TG_OBJECTIVE_BLOCK];

		margins->objective->derive(&objective, margins->output, first, count, gradients, second);
		if (sums != NULL)
			kernels->magnitudes(gradients, second, count, sums);
		else
			kernels->quantize(gradients, second, count, margins->scales, phase + first,
							  margins->pairs + first);
	}
}

void
tg_margins_make_pairs(TgMargins *margins)
{
	derive_chunk(margins, NULL);
}

void
tg_margins_begin_tree(TgMargins *margins, int output)
{
	TgChunks *chunks = margins->chunks[TG_PART_TRAINING];
	double sums[2] = {0};

	margins->number++;
	margins->output = output;
	for (int64 index = 0; index < chunks->nchunks; index++)
	{
		tg_chunks_load(chunks, index);
		derive_chunk(margins, sums);
	}
	for (int i = 0; i < 2; i++)
	{
		int exponent;

		if (!isfinite(sums[i]))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("boosting diverged"),
					errhint("Lower the option \"learning_rate\", or raise \"l2\"."));
		frexp(Max(sums[i] * 1.001, 1e-9), &exponent);
		margins->scales[i] = ldexpf(1, SUM_BITS - exponent);
	}
}
