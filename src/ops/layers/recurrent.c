/*
 * recurrent.c
 *	  RNN, GRU and LSTM: their attributes, shapes and weights.
 */
#include "postgres.h"

#include "ops/gradient.h"
#include "ops/layers/recurrent.h"

#define COMMON_ATTRIBUTES                                                                          \
	"activation_alpha activation_beta activations clip direction hidden_size layout"

/* NAN where the function takes no such parameter. */
static const struct
{
	const char *name;
	TgMap map;
	float alpha;
	float beta;
} functions[] = {
	{"Sigmoid", TG_MAP_SIGMOID, NAN, NAN},
	{"Tanh", TG_MAP_TANH, NAN, NAN},
	{"Relu", TG_MAP_RELU, NAN, NAN},
	{"LeakyRelu", TG_MAP_LEAKY_RELU, 0.01F, NAN},
	{"ThresholdedRelu", TG_MAP_THRESHOLDED_RELU, 1, NAN},
	{"HardSigmoid", TG_MAP_HARD_SIGMOID, 0.2F, 0.5F},
	{"Elu", TG_MAP_SELU, 1, NAN},
	{"Softsign", TG_MAP_SOFTSIGN, NAN, NAN},
	{"Softplus", TG_MAP_SOFTPLUS, NAN, NAN},
};

static int
find_function(const TgNode *node, TgString name)
{
	for (int i = 0; i < (int) lengthof(functions); i++)
		if (name.length == (int64) strlen(functions[i].name) &&
			pg_strncasecmp(name.bytes, functions[i].name, name.length) == 0)
			return i;
	tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED, "activation \"%s\" is not supported",
				  tg_name_text(pnstrdup(name.length ? name.bytes : "", Min(name.length, 64))));
}

/* The lists of parameters have an entry for just the functions that take one. */
static float
next_parameter(const TgNode *node, const char *name, float fallback, int *taken)
{
	int64 count;
	const float *values = tg_node_floats(node, name, &count);

	if (isnan(fallback))
		return 1;
	return *taken < count ? values[(*taken)++] : fallback;
}

static void
read_activations(const TgCall *call, TgRecurrent *layer)
{
	const TgNode *node = call->node;
	int each = layer->cell == TG_CELL_RNN ? 1 : layer->cell == TG_CELL_GRU ? 2 : 3;
	int64 count;
	const TgString *names = tg_node_strings(node, "activations", &count);
	int alphas = 0;
	int betas = 0;

	if (count > 0 && count < each * layer->ndirections)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "wrong number of activations: expected %d, found %lld",
					  each * layer->ndirections, (long long) count);
	for (int i = 0; i < each * layer->ndirections; i++)
	{
		const char *usual = each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
		int found = find_function(node, count > 0 ? names[i] : tg_string(usual));

		layer->directions[i / each].activations[i % each] = (TgActivation){
			tg_map_kernel(functions[found].map, TG_FLOAT32, call->isa),
			next_parameter(node, "activation_alpha", functions[found].alpha, &alphas),
			next_parameter(node, "activation_beta", functions[found].beta, &betas)};
	}
}

static void
expect_optional(const TgCall *call, TgRecurrentInput input, TgType type)
{
	if (tg_call_input(call, input) != NULL)
		tg_expect_type(call->node, input, type);
}

static bool
infer_recurrent(TgCall *call)
{
	static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
	const TgNode *node = call->node;
	TgRecurrent *layer = call->params = palloc0(sizeof(TgRecurrent));
	const int64 *dims = call->in[TG_RECURRENT_X]->type.dims;
	int direction = tg_node_choice(node, "direction", directions);
	int64 ways = direction == 2 ? 2 : 1;
	int64 hidden;
	TgType state;

	tg_expect_dtype(node, TG_RECURRENT_X, TG_DTYPE_BIT(TG_FLOAT32));
	tg_expect_rank(node, TG_RECURRENT_X, 3, 3);
	tg_expect_rank(node, TG_RECURRENT_R, 3, 3);
	layer->cell = (TgCell) call->op->variant;
	layer->batch_first = tg_node_int(node, "layout", 0) != 0;
	layer->steps = dims[layer->batch_first];
	layer->batch = dims[!layer->batch_first];
	layer->inputs = dims[2];
	layer->hidden = hidden = call->in[TG_RECURRENT_R]->type.dims[2];
	layer->linear_before_reset = tg_node_int(node, "linear_before_reset", 0) != 0;
	layer->input_forget = tg_node_int(node, "input_forget", 0) != 0;
	layer->clip = tg_node_float(node, "clip", 0);
	layer->ndirections = (int) ways;
	layer->directions[ways - 1].reversed = direction != 0;
	read_activations(call, layer);
	if (tg_node_int(node, "hidden_size", hidden) != hidden)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "hidden_size does not match the weights: expected %lld, found %lld",
					  (long long) hidden, (long long) tg_node_int(node, "hidden_size", 0));

	state = layer->batch_first ? TG_TYPE(TG_FLOAT32, layer->batch, ways, hidden)
							   : TG_TYPE(TG_FLOAT32, ways, layer->batch, hidden);
	tg_expect_type(node, TG_RECURRENT_W, TG_TYPE(TG_FLOAT32, ways, layer->cell * hidden, dims[2]));
	tg_expect_type(node, TG_RECURRENT_R, TG_TYPE(TG_FLOAT32, ways, layer->cell * hidden, hidden));
	expect_optional(call, TG_RECURRENT_BIAS, TG_TYPE(TG_FLOAT32, ways, 2 * hidden * layer->cell));
	expect_optional(call, TG_RECURRENT_LENGTHS, TG_TYPE(TG_INT32, layer->batch));
	expect_optional(call, TG_RECURRENT_HIDDEN, state);
	expect_optional(call, TG_RECURRENT_CELL, state);
	expect_optional(call, TG_RECURRENT_PEEPHOLES, TG_TYPE(TG_FLOAT32, ways, 3 * hidden));

	call->out[0] = layer->batch_first
					   ? TG_TYPE(TG_FLOAT32, layer->batch, layer->steps, ways, hidden)
					   : TG_TYPE(TG_FLOAT32, layer->steps, ways, layer->batch, hidden);
	for (int i = 1; i < call->noutputs; i++)
		call->out[i] = state;
	return true;
}

static TgWeights
gate_weights(const TgCall *call, TgRecurrentInput input, int index)
{
	const TgRecurrent *layer = call->params;
	int64 depth = call->in[input]->type.dims[2];
	TgWeights matrix = tg_weights(NULL, depth, layer->hidden, true);

	if (!tg_call_can_pack(call, input))
		return matrix;
	matrix.data = (const float *) call->in[input]->data + index * depth * layer->hidden;
	return tg_pack_weights(call, input, matrix, true, false);
}

static void
prepare_recurrent(TgCall *call)
{
	static const TgRecurrentInput shared[] = {TG_RECURRENT_W, TG_RECURRENT_R, TG_RECURRENT_BIAS,
											  TG_RECURRENT_PEEPHOLES};
	TgRecurrent *layer = call->params;
	int gates = (int) layer->cell;

	for (int i = 0; i < layer->ndirections * gates; i++)
	{
		TgDirection *direction = &layer->directions[i / gates];

		direction->from_input[i % gates] = gate_weights(call, TG_RECURRENT_W, i);
		direction->from_hidden[i % gates] = gate_weights(call, TG_RECURRENT_R, i);
	}
	for (size_t i = 0; i < lengthof(shared); i++)
		call->many_rows &= !tg_call_input(call, shared[i]) || call->in[shared[i]]->data != NULL;

	layer->products = tg_product_kernels(call->isa);
	layer->add = tg_map_kernel(TG_MAP_ADD, TG_FLOAT32, call->isa);
	layer->subtract = tg_map_kernel(TG_MAP_SUB, TG_FLOAT32, call->isa);
	layer->multiply = tg_map_kernel(TG_MAP_MUL, TG_FLOAT32, call->isa);
	layer->bound = tg_map_kernel(TG_MAP_CLIP, TG_FLOAT32, call->isa);
	call->scratch_bytes = tg_recurrent_scratch(layer);
	call->cost = tg_product_cost(call, (double) tg_type_count(&call->out[0]) * gates *
										   (double) (layer->inputs + layer->hidden + 32));
	call->kernel = psprintf("%s recurrence", tg_isa_name(call->isa));
}

#define RECURRENT(op_name, cell, inputs, outputs, names)                                           \
	.name = (op_name), .min_inputs = 3, .max_inputs = (inputs), .max_outputs = (outputs),          \
	.attributes = COMMON_ATTRIBUTES names, .flags = TG_OP_MANY_ROWS, .variant = (cell),            \
	.infer = infer_recurrent, .prepare = prepare_recurrent, .run = tg_recurrent_run,               \
	.gradient = tg_gradient_recurrent

static const TgOp recurrent_ops[] = {
	{RECURRENT("RNN", TG_CELL_RNN, 6, 2, "")},
	{RECURRENT("GRU", TG_CELL_GRU, 6, 2, " linear_before_reset")},
	{RECURRENT("LSTM", TG_CELL_LSTM, 8, 3, " input_forget")},
};

TG_REGISTER_OPS(recurrent_ops);
