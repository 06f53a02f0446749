/*
 * algorithm.c
 *	  What algorithms share: reading examples, emitting constants and links, and keeping a history.
 */
#include "postgres.h"

#include <math.h>

#include "utils/float.h"

#include "train/encoding.h"
#include "train/goal.h"

/* A block of examples is this large, so that it stays in cache and suits a matrix product. */
#define BLOCK_BYTES (128 * 1024)
#define MIN_BLOCK_ROWS 64

static TgExamples
begin_examples(const TgTraining *training, TgPart part, int64 limit, int width)
{
	size_t row_bytes = (width + 2) * sizeof(double);
	TgExamples examples = {.width = width, .training = training};

	examples.scan =
		tg_scan_begin(training->parts[part], Max(BLOCK_BYTES / row_bytes, MIN_BLOCK_ROWS));
	examples.scan.end = Min(examples.scan.end, limit);
	tg_memory_check((double) examples.scan.capacity * row_bytes);
	examples.targets = palloc(examples.scan.capacity * row_bytes);
	examples.weights = examples.targets + examples.scan.capacity;
	examples.features = examples.weights + examples.scan.capacity;
	return examples;
}

TgExamples
tg_examples_begin(const TgTraining *training, TgPart part, int64 limit)
{
	return begin_examples(training, part, limit, training->width);
}

TgExamples
tg_examples_begin_sparse(const TgTraining *training, TgPart part)
{
	TgExamples examples =
		begin_examples(training, part, TG_ALL, training->nnumbers + training->ncategories);

	examples.sparse = true;
	return examples;
}

bool
tg_examples_next(TgExamples *examples)
{
	const TgTraining *training = examples->training;

	if (!tg_scan_next(&examples->scan))
	{
		pfree(examples->targets);
		return false;
	}

	examples->first = examples->scan.first;
	examples->count = examples->scan.count;
	for (size_t i = 0; i < (size_t) examples->count; i++)
	{
		const char *row = examples->scan.block + i * training->encoding->layout->width;

		tg_encoding_apply(training->encoding, row, examples->sparse,
						  examples->features + i * examples->width);
		tg_goal_encode(training, row, &examples->targets[i], &examples->weights[i]);
	}
	return true;
}

TgRows *
tg_training_buffer(TgTraining *training, size_t width)
{
	TgRows *rows = tg_rows_create(width);

	training->buffers = lappend(training->buffers, rows);
	return rows;
}

TgRows *
tg_examples_pack(TgTraining *training, TgPart part)
{
	int width = training->width;
	TgRows *rows = tg_training_buffer(training, (width + 2) * sizeof(float));

	for (TgExamples block = tg_examples_begin(training, part, TG_ALL); tg_examples_next(&block);)
	{
		float *to = tg_rows_add(rows, block.count);
		const double *from = block.features;

		for (int i = 0; i < block.count; i++)
		{
			for (int j = 0; j < width; j++)
				*to++ = (float) *from++;
			*to++ = (float) block.targets[i];
			*to++ = (float) block.weights[i];
		}
	}
	return rows;
}

double *
tg_training_base(const TgTraining *training, int64 limit)
{
	TgRows *rows = training->parts[TG_PART_TRAINING];
	double *sums = palloc0((training->noutputs + 1) * sizeof(double));
	double total = 0;
	double mean = 0;
	TgScan scan = tg_scan_begin(rows, 0);

	scan.end = Min(scan.end, limit);
	while (tg_scan_next(&scan))
		for (int i = 0; i < scan.count; i++)
		{
			double target;
			double weight;

			tg_goal_encode(training, scan.block + i * tg_rows_width(rows), &target, &weight);
			total += weight;
			mean += weight * target;
			if (training->task == TG_TASK_CLASSIFICATION)
				sums[(int) target] += weight;
		}

	/* A class that was not among them counts as half an example. */
	for (int k = 0; k <= training->noutputs; k++)
		if (sums[k] == 0)
			sums[k] = total / scan.end / 2;

	if (training->task == TG_TASK_REGRESSION)
		sums[0] = mean / total;
	else if (training->noutputs == 1)
		sums[0] = log(sums[1]) - log(sums[0]);
	else
		for (int k = 0; k < training->noutputs; k++)
			sums[k] = log(sums[k]) - log(total);
	return sums;
}

void
tg_training_check_sum(double sum)
{
	if (!isfinite(sum))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the features are too large to be used without standardizing"));
}

TgValue *
tg_training_constant(TgTraining *training, TgType type, const double *elements)
{
	TgTensor *tensor = tg_tensor_create(type);
	int64 count = tg_type_count(&type);

	for (int64 i = 0; i < count; i++)
	{
		tg_tensor_set_double(tensor, i, elements[i]);
		if (!isfinite(tg_tensor_get_double(tensor, i)))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("training gave a weight that is not a finite number"),
					errhint("Scale down the columns that hold very large values."));
	}
	return tg_builder_constant(training->builder, tensor);
}

TgValue *
tg_training_affine(TgTraining *training, TgDtype dtype, int count, const double *weights,
				   const double *bias)
{
	return tg_emit_with(
		training->builder, "Gemm", list_make1(tg_attr_int("transB", 1)),
		tg_emit_cast(training->builder, training->features, dtype),
		tg_training_constant(training, TG_TYPE(dtype, count, training->width), weights),
		tg_training_constant(training, TG_TYPE(dtype, count), bias));
}

TgValue *
tg_training_link(TgTraining *training, TgValue *margins)
{
	TgBuilder *builder = training->builder;

	if (training->task == TG_TASK_REGRESSION)
	{
		margins = tg_emit(builder, "Mul", tg_emit_cast(builder, margins, TG_FLOAT64),
						  tg_builder_scalar(builder, TG_FLOAT64, training->target_scale));
		return tg_emit(builder, "Add", margins,
					   tg_builder_scalar(builder, TG_FLOAT64, training->target_mean));
	}
	if (training->noutputs == 1)
		return tg_emit(builder, "Sigmoid", margins);
	return tg_emit_with(builder, "Softmax", list_make1(tg_attr_int("axis", 1)), margins);
}

static double
mean_of(double sum, TgScore score)
{
	return score.weight > 0 ? sum / score.weight : get_float8_nan();
}

double
tg_training_loss(const TgTraining *training, TgScore score)
{
	return mean_of(score.loss, score) * training->target_scale * training->target_scale;
}

static double
metric_of(const TgTraining *training, TgScore score)
{
	if (training->task == TG_TASK_CLASSIFICATION)
		return mean_of(score.correct, score);
	return sqrt(mean_of(score.loss, score)) * training->target_scale;
}

void
tg_training_record(TgTraining *training, int step, const TgScore *scores)
{
	training->history = tg_history_add(training->history, step, "loss",
									   tg_training_loss(training, scores[TG_PART_TRAINING]),
									   tg_training_loss(training, scores[TG_PART_VALIDATION]));
	training->history = tg_history_add(
		training->history, step, training->task == TG_TASK_CLASSIFICATION ? "accuracy" : "rmse",
		metric_of(training, scores[TG_PART_TRAINING]),
		metric_of(training, scores[TG_PART_VALIDATION]));
}
