/*
 * svm.c
 *	  SVMClassifier and SVMRegressor, as matrix products.
 *
 * One product gives the kernel's value for every support vector, and a second weighs those into the
 * decisions: one for a regression, and one for each pair of classes, ordered (0,1), (0,2) ...
 * (1,2).
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/call.h"
#include "ops/ml/ml.h"

typedef enum Kernel
{
	KERNEL_LINEAR,
	KERNEL_POLY,
	KERNEL_RBF,
	KERNEL_SIGMOID
} Kernel;

/*
 * Distances come from |x|^2 - 2 x.s + |s|^2, whose terms cancel. They are taken from the support
 * vectors' centre; if gamma |s|^2 still exceeds this, float32 would lose too much.
 */
#define MAX_FLOAT32_EXPONENT 64

/* libsvm keeps each pair's probability this far from 0 and 1. */
#define MIN_PROBABILITY 1e-7

typedef struct Machine
{
	TgBuilder *builder;
	const TgNode *node;
	TgValue *x;
	int64 nfeatures;
	int64 nvectors;
	const float *vectors;
} Machine;

static TgValue *
constant_like(const Machine *machine, const TgTensor *tensor)
{
	return tg_emit_cast(machine->builder, tg_builder_constant(machine->builder, tensor),
						machine->x->known.type.dtype);
}

static TgValue *
scalar_like(const Machine *machine, double number)
{
	return tg_builder_scalar(machine->builder, machine->x->known.type.dtype, number);
}

static TgValue *
emit_rbf(Machine *machine, double gamma)
{
	TgBuilder *builder = machine->builder;
	int64 width = machine->nfeatures;
	TgTensor *centre = tg_tensor_create(TG_TYPE(TG_FLOAT64, width));
	TgTensor *weights = tg_tensor_create(TG_TYPE(TG_FLOAT64, machine->nvectors, width));
	TgTensor *offsets = tg_tensor_create(TG_TYPE(TG_FLOAT64, machine->nvectors));
	double *mean = centre->data;
	double *offset = offsets->data;
	double largest = 0;
	TgValue *centred;
	TgValue *exponent;

	for (int64 v = 0; v < machine->nvectors; v++)
		for (int64 f = 0; f < width; f++)
			mean[f] += machine->vectors[v * width + f];
	for (int64 f = 0; f < width; f++)
		mean[f] = (float) (mean[f] / machine->nvectors);
	for (int64 v = 0; v < machine->nvectors; v++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int64 f = 0; f < width; f++)
		{
			double element = machine->vectors[v * width + f] - mean[f];

			((double *) weights->data)[v * width + f] = 2 * gamma * element;
			offset[v] -= gamma * element * element;
		}
		largest = Max(largest, fabs(offset[v]));
	}
	if (largest > MAX_FLOAT32_EXPONENT)
		machine->x = tg_emit_cast(builder, machine->x, TG_FLOAT64);
	centred = tg_emit(builder, "Sub", machine->x, constant_like(machine, centre));
	exponent = tg_emit_with(builder, "Gemm", list_make1(tg_attr_int("transB", 1)), centred,
							constant_like(machine, weights), constant_like(machine, offsets));
	return tg_emit(
		builder, "Exp",
		tg_emit(builder, "Sub", exponent,
				tg_emit(builder, "Mul",
						tg_emit(builder, "ReduceSumSquare", centred, TG_INTS(builder, 1)),
						scalar_like(machine, gamma))));
}

static TgValue *
emit_kernel(Machine *machine, Kernel kernel)
{
	TgBuilder *builder = machine->builder;
	const float *params = tg_ml_list(machine->node, "kernel_params", 3); /* gamma, coef0, degree */
	TgValue *dots;

	if (kernel == KERNEL_RBF)
		return emit_rbf(machine, params[0]);
	dots = tg_emit_with(builder, "Gemm",
						list_make2(tg_attr_int("transB", 1), tg_attr_float("alpha", params[0])),
						machine->x,
						tg_ml_constant(builder, machine->node, "support_vectors",
									   TG_TYPE(machine->x->known.type.dtype, machine->nvectors,
											   machine->nfeatures)),
						scalar_like(machine, params[1]));
	if (kernel == KERNEL_SIGMOID)
		return tg_emit(builder, "Tanh", dots);
	return tg_emit(builder, "Pow", dots, scalar_like(machine, params[2]));
}

/* With a linear kernel the support vectors add up to one weight for each feature. */
static TgTensor *
collapse(const Machine *machine, const TgTensor *coefficients)
{
	int64 ndecisions = coefficients->type.dims[0];
	TgTensor *weights = tg_tensor_create(TG_TYPE(TG_FLOAT64, ndecisions, machine->nfeatures));

	for (int64 d = 0; d < ndecisions; d++)
		for (int64 v = 0; v < machine->nvectors; v++)
		{
			double coefficient = ((const float *) coefficients->data)[d * machine->nvectors + v];
			double *sums = (double *) weights->data + d * machine->nfeatures;

			CHECK_FOR_INTERRUPTS();
			for (int64 f = 0; coefficient != 0 && f < machine->nfeatures; f++)
				sums[f] += coefficient * machine->vectors[v * machine->nfeatures + f];
		}
	return weights;
}

/*
 * coefficients has a row for each decision: over the support vectors, or without any the features.
 */
static TgValue *
emit_decisions(Machine *machine, const TgTensor *coefficients, int64 nrho)
{
	static const char *const kernels[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
	Kernel kernel = tg_node_choice(machine->node, "kernel_type", kernels);
	TgValue *terms = machine->x;

	if (machine->nvectors > 0)
	{
		TgType shape = TG_TYPE(TG_FLOAT32, machine->nvectors, machine->nfeatures);

		tg_type_check(&shape);
		machine->vectors = tg_ml_list(machine->node, "support_vectors", tg_type_count(&shape));
		if (kernel == KERNEL_LINEAR)
			coefficients = collapse(machine, coefficients);
		else
			terms = emit_kernel(machine, kernel);
	}
	return tg_emit_with(machine->builder, "Gemm", list_make1(tg_attr_int("transB", 1)), terms,
						constant_like(machine, coefficients),
						tg_ml_constant(machine->builder, machine->node, "rho",
									   TG_TYPE(machine->x->known.type.dtype, nrho)));
}

static Machine
machine_of(TgBuilder *builder, const TgNode *node)
{
	TgValue *x = tg_ml_examples(builder, node);

	return (Machine){builder, node, x, x->known.type.dims[1]};
}

static const TgTensor *
read_coefficients(const Machine *machine, int64 rows)
{
	TgType type =
		TG_TYPE(TG_FLOAT32, rows, machine->nvectors != 0 ? machine->nvectors : machine->nfeatures);

	return &tg_ml_constant(machine->builder, machine->node, "coefficients", type)->known;
}

static bool
expand_regressor(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	Machine machine = machine_of(builder, node);
	TgValue *value;

	machine.nvectors = tg_node_int(node, "n_supports", 0);
	value = emit_decisions(&machine, read_coefficients(&machine, 1), 1);
	if (tg_node_int(node, "one_class", 0))
		value =
			tg_emit(builder, "Where", tg_emit(builder, "Greater", value, scalar_like(&machine, 0)),
					scalar_like(&machine, 1), scalar_like(&machine, -1));
	outputs[0] = tg_ml_scores(builder, node, value);
	return true;
}

/* libsvm gives each support vector a coefficient against each class but its own. */
static TgTensor *
spread_coefficients(const Machine *machine, const int64 *starts, int64 classes)
{
	const float *packed = read_coefficients(machine, classes - 1)->data;
	TgTensor *spread =
		tg_tensor_create(TG_TYPE(TG_FLOAT32, classes * (classes - 1) / 2, machine->nvectors));
	float *row = spread->data;

	for (int64 i = 0; i < classes; i++)
		for (int64 j = i + 1; j < classes; j++, row += machine->nvectors)
		{
			CHECK_FOR_INTERRUPTS();
			memcpy(row + starts[i], packed + (j - 1) * machine->nvectors + starts[i],
				   (starts[i + 1] - starts[i]) * sizeof(float));
			memcpy(row + starts[j], packed + i * machine->nvectors + starts[j],
				   (starts[j + 1] - starts[j]) * sizeof(float));
		}
	return spread;
}

/* A positive decision is a vote for the first of its pair, and any other for the second. */
static TgValue *
emit_votes(const Machine *machine, TgValue *decisions, int64 classes)
{
	TgBuilder *builder = machine->builder;
	TgTensor *swings = tg_tensor_create(TG_TYPE(TG_FLOAT32, classes * (classes - 1) / 2, classes));
	TgTensor *otherwise = tg_tensor_create(TG_TYPE(TG_FLOAT32, classes));
	float *swing = swings->data;

	for (int64 i = 0; i < classes; i++)
	{
		((float *) otherwise->data)[i] = (float) i;
		for (int64 j = i + 1; j < classes; j++, swing += classes)
		{
			swing[i] = 1;
			swing[j] = -1;
		}
	}
	return tg_emit(builder, "Gemm",
				   tg_emit_cast(builder,
								tg_emit(builder, "Greater", decisions, scalar_like(machine, 0)),
								TG_FLOAT32),
				   tg_builder_constant(builder, swings), tg_builder_constant(builder, otherwise));
}

static TgValue *
emit_probabilities(const Machine *machine, TgValue *decisions, int64 classes)
{
	TgBuilder *builder = machine->builder;
	TgType pairs = TG_TYPE(decisions->known.type.dtype, decisions->known.type.dims[1]);
	TgValue *logits =
		tg_emit(builder, "Mul", decisions, tg_ml_constant(builder, machine->node, "prob_a", pairs));

	logits =
		tg_emit(builder, "Add", logits, tg_ml_constant(builder, machine->node, "prob_b", pairs));
	return tg_emit_with(builder, "CouplePairs", list_make1(tg_attr_int("classes", classes)),
						tg_emit_cast(builder, logits, TG_FLOAT32));
}

/* Where each class's support vectors start, and then their count; NULL if there are none. */
static int64 *
read_starts(const TgNode *node, int64 classes)
{
	int64 count;
	const int64 *sizes = tg_node_ints(node, "vectors_per_class", &count);
	int64 *starts = tg_tensor_create(TG_TYPE(TG_INT64, count + 1))->data;

	if (count == 0)
		return NULL;
	if (count != classes || classes < 2)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it has %lld classes, and support vectors for %lld", (long long) classes,
					  (long long) count);
	for (int64 i = 0; i < count; i++)
	{
		if (sizes[i] < 0 || sizes[i] > PG_INT32_MAX)
			tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "a class has %lld support vectors",
						  (long long) sizes[i]);
		starts[i + 1] = starts[i] + sizes[i];
	}
	return starts[count] > 0 ? starts : NULL;
}

static bool
expand_classifier(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	Machine machine = machine_of(builder, node);
	int64 classes = tg_ml_labels(node).type.dims[0];
	const int64 *starts = read_starts(node, classes);
	int64 nplatt;
	TgValue *scores;

	if (starts == NULL)
	{
		scores = emit_decisions(&machine, read_coefficients(&machine, classes), 1);
		outputs[0] = tg_ml_best_label(builder, node, scores);
		outputs[1] = tg_ml_scores(builder, node, scores);
		return true;
	}
	machine.nvectors = starts[classes];
	scores = emit_decisions(&machine, spread_coefficients(&machine, starts, classes),
							classes * (classes - 1) / 2);
	outputs[0] = tg_ml_best_label(builder, node, emit_votes(&machine, scores, classes));
	tg_node_floats(node, "prob_a", &nplatt);
	if (nplatt > 0)
		scores = emit_probabilities(&machine, scores, classes);
	else if (classes == 2)
		scores = tg_ml_both_margins(builder, scores);
	outputs[1] = tg_ml_scores(builder, node, scores);
	return true;
}

static bool
infer_couple(TgCall *call)
{
	int64 classes = tg_node_int(call->node, "classes", 0);

	call->out[0] = TG_TYPE(TG_FLOAT32, call->in[0]->type.dims[0], classes);
	call->scratch_bytes = (classes + 2) * classes * sizeof(double);
	return true;
}

/* The matrix Q of the second method of Wu, Lin and Weng (2004), which minimises p'Qp. */
static void
fill_coupling(const float *logits, int64 k, double *q)
{
	for (int64 i = 0; i < k; i++)
		q[i * k + i] = 0;
	for (int64 i = 0; i < k; i++)
		for (int64 j = i + 1; j < k; j++)
		{
			double first = 1 / (1 + exp(*logits++));

			first = first < MIN_PROBABILITY		  ? MIN_PROBABILITY
					: first > 1 - MIN_PROBABILITY ? 1 - MIN_PROBABILITY
												  : first;
			q[i * k + j] = q[j * k + i] = -first * (1 - first);
			q[i * k + i] += (1 - first) * (1 - first);
			q[j * k + j] += first * first;
		}
}

/*
 * Its coordinate descent. It stops far from the optimum, so libsvm's tolerance decides the answer.
 */
static void
couple(const double *q, int64 k, double *p, double *qp)
{
	for (int64 i = 0; i < k; i++)
		p[i] = 1.0 / k;
	for (int64 round = 0; round < Max(100, k); round++)
	{
		double pqp = 0;
		bool settled = true;

		CHECK_FOR_INTERRUPTS();
		for (int64 i = 0; i < k; i++)
		{
			qp[i] = 0;
			for (int64 j = 0; j < k; j++)
				qp[i] += q[i * k + j] * p[j];
			pqp += p[i] * qp[i];
		}
		for (int64 i = 0; i < k; i++)
			settled &= !(fabs(qp[i] - pqp) >= 0.005 / k);
		if (settled)
			return;
		for (int64 i = 0; i < k; i++)
		{
			double step = (pqp - qp[i]) / q[i * k + i];
			double shrink = 1 / (1 + step);

			p[i] += step;
			pqp = (pqp + step * (step * q[i * k + i] + 2 * qp[i])) * shrink * shrink;
			for (int64 j = 0; j < k; j++)
			{
				qp[j] = (qp[j] + step * q[i * k + j]) * shrink;
				p[j] *= shrink;
			}
		}
	}
}

/* From the logit of the second of each pair to one probability for each class. */
static void
run_couple(const TgRun *run)
{
	int64 k = run->out[0].type->dims[1];
	double *q = run->scratch;
	double *p = q + k * k;

	for (int64 row = 0; row < run->rows * run->out[0].type->dims[0]; row++)
	{
		fill_coupling((const float *) run->in[0].data + row * run->in[0].type->dims[1], k, q);
		couple(q, k, p, p + k);
		for (int64 i = 0; i < k; i++)
			((float *) run->out[0].data)[row * k + i] = (float) p[i];
	}
}

#define SVM_ATTRIBUTES "coefficients kernel_params kernel_type post_transform rho support_vectors "

static const TgOp svm_ops[] = {
	{TG_ML_OP("SVMClassifier"), .min_outputs = 2,
	 .attributes =
		 SVM_ATTRIBUTES "classlabels_ints classlabels_strings prob_a prob_b vectors_per_class",
	 .expand = expand_classifier},
	{TG_ML_OP("SVMRegressor"), .attributes = SVM_ATTRIBUTES "n_supports one_class",
	 .expand = expand_regressor},
	{TG_ML_OP("CouplePairs"), .attributes = "classes", .flags = TG_OP_MANY_ROWS | TG_OP_INTERNAL,
	 .infer = infer_couple, .run = run_couple},
};

TG_REGISTER_OPS(svm_ops);
