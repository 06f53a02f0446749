/*
 * signal.c
 *	  Signal processing: Fourier transforms, windows and the mel scale.
 *
 * A signal's last axis has length 1 if it is real, and 2 if it is complex.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "kernels/fourier.h"
#include "ops/operands.h"

/* One transform cannot be interrupted, so it must be quick. */
#define MAX_TRANSFORM_LENGTH (1 << 20)

typedef struct Transform
{
	int axis;
	int64 length;
	bool inverse;
	bool mirrored; /* the input is the first half of a real signal's spectrum */
	double complex *tables;
} Transform;

static void
check_for_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

static bool
infer_dft(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	bool one_sided = tg_node_int(node, "onesided", 0) != 0;
	Transform *plan = palloc(sizeof(Transform));
	int last = in->rank - 1;

	tg_expect_dtype(node, 0, TG_FLOAT_TYPES);
	tg_expect_rank(node, 0, 2, TG_MAX_RANK);
	if (!tg_inputs_known(node, 1))
		return false;
	plan->axis = tg_expect_axis(node, tg_input_int(node, 2, -2), in->rank);
	if (plan->axis == last || (in->dims[last] != 1 && in->dims[last] != 2))
		tg_node_invalid(node, "the last axis of shape %s must hold the 1 or 2 parts of a number",
						tg_shape_text(in));
	plan->inverse = tg_node_int(node, "inverse", 0) != 0;
	plan->mirrored = plan->inverse && one_sided;
	plan->length = tg_input_int(
		node, 1, plan->mirrored ? 2 * (in->dims[plan->axis] - 1) : in->dims[plan->axis]);
	if (plan->length < 1 || plan->length > MAX_TRANSFORM_LENGTH)
		tg_node_invalid(node, "the length of a transform must be from 1 to %d, found %lld",
						MAX_TRANSFORM_LENGTH, (long long) plan->length);

	call->params = plan;
	call->scratch_bytes = tg_fourier_room(plan->length) * sizeof(double complex);
	call->out[0] = *in;
	call->out[0].dims[plan->axis] =
		one_sided && !plan->inverse ? plan->length / 2 + 1 : plan->length;
	call->out[0].dims[last] = plan->mirrored ? 1 : 2;
	return true;
}

static void
prepare_dft(TgCall *call)
{
	Transform *plan = call->params;

	plan->tables = tg_memory_allocate(call->scratch_bytes);
	tg_fourier_prepare(plan->tables, plan->length, check_for_interrupts);
}

/* Where element k of a line starts. Lines are numbered by the other axes but the last. */
static int64
number_at(const TgType *type, int axis, int64 inner, int64 line, int64 k)
{
	return ((line / inner * type->dims[axis] + k) * inner + line % inner) *
		   type->dims[type->rank - 1];
}

static void
run_dft(const TgRun *run)
{
	const Transform *plan = run->params;
	TgTensor in = tg_operand_tensor(&run->in[0], 0), out = tg_operand_tensor(&run->out[0], 0);
	int axis = plan->axis, last = in.type.rank - 1;
	int64 inner = tg_type_span(&in.type, axis + 1, last);
	int64 lines = tg_type_span(&in.type, 0, axis) * inner;
	double complex *data = run->scratch;

	/* Between two conjugations, the forward transform is the inverse. */
	double sign = plan->inverse ? -1 : 1;
	double scale = plan->inverse ? 1.0 / (double) plan->length : 1;

	for (int64 line = 0; line < lines; line++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int64 k = 0; k < plan->length; k++)
		{
			int64 at = number_at(&in.type, axis, inner, line, k);

			CHECK_FOR_INTERRUPTS();
			if (plan->mirrored && k > plan->length / 2)
				data[k] = conj(data[plan->length - k]);
			else if (k >= in.type.dims[axis])
				data[k] = 0;
			else
				data[k] =
					tg_tensor_get_double(&in, at) +
					(in.type.dims[last] == 2 ? sign * tg_tensor_get_double(&in, at + 1) : 0) * I;
		}
		tg_fourier_transform(data, plan->tables, plan->length, check_for_interrupts);
		for (int64 k = 0; k < out.type.dims[axis]; k++)
		{
			int64 at = number_at(&out.type, axis, inner, line, k);

			CHECK_FOR_INTERRUPTS();
			tg_tensor_set_double(&out, at, scale * creal(data[k]));
			if (!plan->mirrored)
				tg_tensor_set_double(&out, at + 1, sign * scale * cimag(data[k]));
		}
	}
}

static bool
expand_stft(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *window = tg_input(node, 2);
	int64 samples, step, length;
	TgValue *starts, *frames;

	tg_expect_rank(node, 0, 3, 3);
	if (!tg_input_known(node, 1) || !tg_input_known(node, 3))
		return false;
	samples = tg_input_type(node, 0)->dims[1];
	step = tg_input_int(node, 1, 0);
	length = tg_input_int(node, 3, window ? tg_type_count(&window->known.type) : samples);
	if (step < 1 || length < 1 || length > samples)
		tg_node_invalid(node,
						"cannot take frames of length %lld at steps of %lld from %lld samples",
						(long long) length, (long long) step, (long long) samples);
	starts = tg_emit(builder, "Range", TG_INTS(builder, 0), TG_INTS(builder, samples - length + 1),
					 TG_INTS(builder, step));
	frames = tg_emit_with(builder, "Gather", TG_AXIS(1), node->inputs[0],
						  tg_emit(builder, "Add", tg_emit_along(builder, starts, 0, 2),
								  tg_emit_iota(builder, length)));
	if (window != NULL)
	{
		tg_expect_type(node, 2, TG_TYPE(tg_input_type(node, 0)->dtype, length));
		frames = tg_emit(builder, "Mul", frames, tg_emit_along(builder, window, 0, 2));
	}
	outputs[0] =
		tg_emit_with(builder, "DFT",
					 list_make1(tg_attr_int("onesided", tg_node_int(node, "onesided", 1))), frames);
	return true;
}

static TgValue *
emit_table(TgBuilder *builder, const TgNode *node, const TgTensor *table)
{
	return tg_emit_cast(builder, tg_builder_constant(builder, table),
						tg_node_dtype(node, "output_datatype", TG_FLOAT32));
}

/* The weights of the cosines of 0, 1 and 2 times the angle, by variant. */
static const double window_weights[][3] = {
	{0.5, -0.5, 0}, {25.0 / 46, -21.0 / 46, 0}, {0.42, -0.5, 0.08}};

static bool
expand_window(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const double *weights = window_weights[node->op->variant];
	TgTensor *window;
	int64 period;

	if (!tg_input_known(node, 0))
		return false;
	window = tg_tensor_create(TG_TYPE(TG_FLOAT64, tg_input_int(node, 0, 0)));
	period = window->type.dims[0] - (tg_node_int(node, "periodic", 1) == 0);
	for (int64 i = 0; i < window->type.dims[0]; i++)
	{
		double angle = 2 * M_PI * (double) i / (double) period;

		CHECK_FOR_INTERRUPTS();
		((double *) window->data)[i] =
			weights[0] + weights[1] * cos(angle) + weights[2] * cos(2 * angle);
	}
	outputs[0] = emit_table(builder, node, window);
	return true;
}

/* The spectrum's bin at which band number edge starts, and the band before it peaks. */
static double
mel_edge(const TgNode *node, int64 edge)
{
	double low = log10(1 + tg_input_double(node, 3, 0) / 700);
	double high = log10(1 + tg_input_double(node, 4, 0) / 700);
	double mel = low + (double) edge * (high - low) / (tg_input_double(node, 0, 0) + 2);

	return floor((tg_input_double(node, 1, 0) + 1) * 700 * (pow(10, mel) - 1) /
				 tg_input_double(node, 2, 0));
}

static bool
expand_mel_weights(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	int64 bands, bins;
	TgTensor *weights;

	if (!tg_inputs_known(node, 0))
		return false;
	bands = tg_input_int(node, 0, 0);
	bins = tg_input_int(node, 1, 0) / 2 + 1;
	weights = tg_tensor_create(TG_TYPE(TG_FLOAT64, bins, bands));
	for (int64 band = 0; band < bands; band++)
	{
		double low = mel_edge(node, band), peak = mel_edge(node, band + 1),
			   high = mel_edge(node, band + 2);

		CHECK_FOR_INTERRUPTS();
		if (!(0 <= low && low <= peak && peak <= high && peak < (double) bins &&
			  high <= (double) bins))
			tg_node_invalid(node, "the edges must rise from 0 to at most half the sample rate");
		for (double bin = low; bin < high || bin == peak; bin++)
			((double *) weights->data)[(int64) bin * bands + band] =
				bin == peak	 ? 1
				: bin < peak ? (bin - low) / (peak - low)
							 : (high - bin) / (high - peak);
	}
	outputs[0] = emit_table(builder, node, weights);
	return true;
}

#define WINDOW(op_name, number)                                                                    \
	.name = op_name, .min_inputs = 1, .max_inputs = 1, .attributes = "output_datatype periodic",   \
	.variant = number, .expand = expand_window

static const TgOp signal_ops[] = {
	{.name = "DFT",
	 .min_inputs = 1,
	 .max_inputs = 3,
	 .attributes = "inverse onesided",
	 .infer = infer_dft,
	 .prepare = prepare_dft,
	 .run = run_dft},
	{.name = "STFT",
	 .min_inputs = 2,
	 .max_inputs = 4,
	 .attributes = "onesided",
	 .expand = expand_stft},
	{WINDOW("HannWindow", 0)},
	{WINDOW("HammingWindow", 1)},
	{WINDOW("BlackmanWindow", 2)},
	{.name = "MelWeightMatrix",
	 .min_inputs = 5,
	 .max_inputs = 5,
	 .attributes = "output_datatype",
	 .expand = expand_mel_weights},
};

TG_REGISTER_OPS(signal_ops);
