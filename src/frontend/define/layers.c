/*
 * layers.c
 *	  Layers: calls that make their own parameters, and emit standard ONNX nodes.
 *
 * Only lengths that are known may shape a parameter or an attribute. Dropout and batch
 * normalisation are written in their inference form, which training switches.
 */
#include "postgres.h"

#include "frontend/define/internal.h"
#include "graph/spelling.h"
#include "ops/invocation.h"
#include "tensor/convert.h"

typedef struct Layer
{
	TgDefiner *definer;
	TgBuilder *builder;
	TgArguments arguments;
	TgValue *input;
	bool channels_last;
	const char *name; /* what its parameters' names start with; NULL until it has one */
} Layer;

typedef struct LayerKind
{
	const char *names;
	TgValue *(*emit)(Layer *layer);
	const char *parameters[TG_MAX_PARAMETERS + 1];
} LayerKind;

static const TgType *
input_type(const Layer *layer)
{
	return &layer->input->known.type;
}

static void
expect_floats(const Layer *layer, int min_rank, int max_rank)
{
	const TgType *type = input_type(layer);
	const char *name = tg_name_text(layer->arguments.call->text);

	tg_argument_optional(&layer->arguments, "x");
	if (!tg_value_is_typed(layer->input))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot take a value whose shape depends on the data", name));
	if (!tg_dtype_is_float(type->dtype))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for %s: expected float32 or float64, found %s", name,
					   tg_dtype_name(type->dtype)),
				errhint("Convert it with cast(x, to = float32)."));
	if (type->rank < min_rank || type->rank > max_rank)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("shape mismatch for %s: expected %s%d axes, found %s", name,
					   min_rank < max_rank ? "at least " : "", min_rank, tg_shape_text(type)));
}

static int64
known_length(const Layer *layer, int axis)
{
	tg_argument_optional(&layer->arguments, "x");
	if (!tg_define_length_is_known(layer->definer, layer->input, axis))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s cannot size its parameters: its input has an unknown length",
					   tg_name_text(layer->arguments.call->text)),
				errhint("Give the length in the graph's input, or reduce or pool over that axis."));
	return input_type(layer)->dims[axis];
}

static int64
length_argument(const Layer *layer, const char *name, int64 fallback)
{
	return *tg_argument_lengths(&layer->arguments, name, 1, fallback, 1);
}

/* The layers of the statement for h are h, h.2, h.3 and so on, the innermost first. */
static const char *
layer_name(Layer *layer)
{
	TgStatement *statement = llast(layer->definer->building);
	const TgExpr *given = tg_argument_optional(&layer->arguments, "name");
	const char *target = ((TgExpr *) linitial(statement->targets))->text;

	if (layer->name != NULL)
		return layer->name;
	if (given == NULL)
		layer->name =
			++statement->nlayers == 1 ? target : psprintf("%s.%d", target, statement->nlayers);
	else if ((layer->name = tg_argument_word(given)) == NULL)
		tg_argument_refuse(&layer->arguments, "name", "a name or a string");
	return layer->name;
}

/* argument names where the caller may give another initialiser than fallback. */
static TgValue *
parameter(Layer *layer, TgWeight weight, const char *argument, const char *fallback)
{
	TgValue *value;

	weight.name = psprintf("%s.%s", layer_name(layer), weight.name);
	weight.seed = tg_argument_optional(&layer->arguments, "seed")
					  ? (uint64) *tg_argument_lengths(&layer->arguments, "seed", 1, 0, 0)
					  : layer->definer->seed;
	value = tg_define_weight(layer->definer, &weight,
							 tg_argument_optional(&layer->arguments, argument), fallback);
	value->trainable = true;
	layer->definer->at = layer->arguments.call->at;
	return value;
}

/* NULL if the layer is to have none. */
static TgValue *
bias_parameter(Layer *layer, int64 length)
{
	TgWeight bias = {"bias", TG_TYPE(input_type(layer)->dtype, length), 1, (double) length};

	if (tg_argument_number(&layer->arguments, "bias", 1, 0, 1) == 0)
		return NULL;
	return parameter(layer, bias, "bias_init", "zeros");
}

/* Moves the last axis to the second place, or back. */
static TgValue *
move_channels(TgBuilder *builder, TgValue *value, bool to_front)
{
	int rank = value->known.type.rank;
	int64 order[TG_MAX_RANK] = {0};

	for (int axis = 1; axis < rank; axis++)
		order[axis] = to_front ? (axis == 1 ? rank - 1 : axis - 1) : axis % (rank - 1) + 1;
	return tg_emit_with(builder, "Transpose", list_make1(tg_attr_ints("perm", rank, order)), value);
}

/* ONNX has channels first. The result is moved back when the layer is done. */
static void
put_channels_first(Layer *layer)
{
	static const char *const choices[] = {"first channels_first NCHW", "last channels_last NHWC",
										  NULL};

	layer->channels_last =
		tg_argument_choice(&layer->arguments, "channels", choices) && input_type(layer)->rank > 2;
	if (layer->channels_last)
		layer->input = move_channels(layer->builder, layer->input, true);
}

/* The attributes of a window that slides over the axes after the channels. */
static List *
window_attributes(const Layer *layer, const int64 *size, const int64 *stride, const int64 *dilation)
{
	static const char *const choices[] = {"valid", "same", NULL};
	const TgExpr *padding = tg_argument_optional(&layer->arguments, "padding");
	int axes = input_type(layer)->rank - 2;
	List *attrs =
		list_make2(tg_attr_ints("kernel_shape", axes, size), tg_attr_ints("strides", axes, stride));
	int64 pads[2 * TG_MAX_RANK];
	bool strided = false;

	if (dilation != NULL)
		attrs = lappend(attrs, tg_attr_ints("dilations", axes, dilation));
	if (padding != NULL && tg_argument_word(padding) == NULL)
	{
		const int64 *given = tg_argument_lengths(&layer->arguments, "padding", axes, 0, 0);

		for (int i = 0; i < axes; i++)
			pads[i] = pads[axes + i] = given[i];
		return lappend(attrs, tg_attr_ints("pads", 2 * axes, pads));
	}
	if (tg_argument_choice(&layer->arguments, "padding", choices) == 0)
		return attrs;

	/* Not every runtime takes auto_pad with dilation, so it is only for pads that vary. */
	for (int i = 0; i < axes; i++)
	{
		int64 total = (size[i] - 1) * (dilation ? dilation[i] : 1);

		pads[i] = total / 2;
		pads[axes + i] = total - pads[i];
		strided |= stride[i] > 1;
	}
	return lappend(attrs, strided ? tg_attr_string("auto_pad", "SAME_UPPER")
								  : tg_attr_ints("pads", 2 * axes, pads));
}

static TgValue *
emit_dense(Layer *layer)
{
	TgBuilder *builder = layer->builder;
	int64 units = length_argument(layer, "units", 0);
	bool flatten = tg_argument_number(&layer->arguments, "flatten", 1, 0, 1) != 0;
	int64 width;
	TgValue *weight;
	TgValue *bias;
	TgValue *product;

	/* A vector of unknown length is a batch of single numbers. */
	expect_floats(layer, 1, TG_MAX_RANK);
	if (flatten && (input_type(layer)->rank > 2 ||
					(input_type(layer)->rank == 1 &&
					 !tg_define_length_is_known(layer->definer, layer->input, 0))))
		layer->input = tg_emit(builder, "Flatten", layer->input);
	width = known_length(layer, input_type(layer)->rank - 1);
	weight = parameter(layer,
					   (TgWeight){"weight", TG_TYPE(input_type(layer)->dtype, width, units),
								  (double) width, (double) units},
					   "init", "glorot");
	bias = bias_parameter(layer, units);
	if (input_type(layer)->rank == 2)
		return tg_emit(builder, "Gemm", layer->input, weight, bias);
	product = tg_emit(builder, "MatMul", layer->input, weight);
	return bias ? tg_emit(builder, "Add", product, bias) : product;
}

static TgValue *
emit_convolution(Layer *layer)
{
	const TgArguments *arguments = &layer->arguments;
	int64 filters = length_argument(layer, "filters", 0);
	int64 groups = length_argument(layer, "groups", 1);
	const int64 *size = tg_argument_lengths(arguments, "kernel", 2, 0, 1);
	const int64 *stride = tg_argument_lengths(arguments, "stride", 2, 1, 1);
	const int64 *dilation = tg_argument_lengths(arguments, "dilation", 2, 1, 1);
	double area = (double) size[0] * (double) size[1];
	int64 channels;
	List *attrs;
	TgValue *weight;
	TgValue *bias;

	expect_floats(layer, 4, 4);
	put_channels_first(layer);
	channels = known_length(layer, 1);
	if (channels % groups != 0 || filters % groups != 0)
		tg_argument_refuse(arguments, "groups",
						   psprintf("a divisor of the %lld channels and the %lld filters",
									(long long) channels, (long long) filters));
	attrs = lappend(window_attributes(layer, size, stride, dilation), tg_attr_int("group", groups));
	weight = parameter(
		layer,
		(TgWeight){"weight",
				   TG_TYPE(input_type(layer)->dtype, filters, channels / groups, size[0], size[1]),
				   area * (double) channels / (double) groups,
				   area * (double) filters / (double) groups},
		"init", "glorot");
	bias = bias_parameter(layer, filters);
	return tg_emit_with(layer->builder, "Conv", attrs, layer->input, weight, bias);
}

static List *
pool_attributes(Layer *layer)
{
	const TgArguments *arguments = &layer->arguments;
	const int64 *size;
	List *attrs;
	int axes;

	expect_floats(layer, 3, TG_MAX_RANK);
	put_channels_first(layer);
	axes = input_type(layer)->rank - 2;
	size = tg_argument_lengths(arguments, "size", axes, 2, 1);
	attrs = window_attributes(layer, size,
							  tg_argument_optional(arguments, "stride")
								  ? tg_argument_lengths(arguments, "stride", axes, 1, 1)
								  : size,
							  NULL);
	layer->definer->at = arguments->call->at;
	return attrs;
}

static TgValue *
emit_max_pool(Layer *layer)
{
	List *attrs = pool_attributes(layer);

	return tg_emit_with(layer->builder, "MaxPool", attrs, layer->input);
}

static TgValue *
emit_average_pool(Layer *layer)
{
	List *attrs = pool_attributes(layer);

	return tg_emit_with(layer->builder, "AveragePool", attrs, layer->input);
}

/* Each channel is convolved with ones: an average times the window's size would not be exact. */
static TgValue *
emit_sum_pool(Layer *layer)
{
	List *attrs = pool_attributes(layer);
	const TgTensor *size = &tg_attr_find(attrs, "kernel_shape")->value;
	TgWeight ones = {psprintf("%s.ones", layer_name(layer)), *input_type(layer)};

	ones.type.dims[0] = known_length(layer, 1);
	ones.type.dims[1] = 1;
	memcpy(ones.type.dims + 2, size->data, tg_type_bytes(&size->type));
	layer->definer->at = layer->arguments.call->at;
	return tg_emit_with(layer->builder, "Conv",
						lappend(attrs, tg_attr_int("group", ones.type.dims[0])), layer->input,
						tg_define_weight(layer->definer, &ones, NULL, "ones"));
}

static TgValue *
emit_batch_norm(Layer *layer)
{
	static const char *const names[] = {"scale", "bias", "mean", "variance"};
	static const char *const starts[] = {"ones", "zeros", "zeros", "ones"};
	float epsilon = (float) tg_argument_number(&layer->arguments, "epsilon", 1e-5, 0, 1);
	float momentum = (float) tg_argument_number(&layer->arguments, "momentum", 0.9, 0, 1);
	TgValue *inputs[1 + lengthof(names)];
	TgType type;

	expect_floats(layer, 2, TG_MAX_RANK);
	put_channels_first(layer);
	type = TG_TYPE(input_type(layer)->dtype, known_length(layer, 1));
	inputs[0] = layer->input;
	for (int i = 0; i < (int) lengthof(names); i++)
		inputs[1 + i] = parameter(layer, (TgWeight){names[i], type}, "init", starts[i]);

	/* The running statistics are measured, not learnt. */
	inputs[3]->trainable = inputs[4]->trainable = false;
	return tg_builder_node(
		layer->builder, "BatchNormalization",
		list_make2(tg_attr_float("epsilon", epsilon), tg_attr_float("momentum", momentum)),
		lengthof(inputs), inputs, 1)[0];
}

static TgValue *
emit_embedding(Layer *layer)
{
	static const char *const dtypes[] = {"float32", "float64", NULL};
	int64 count = length_argument(layer, "count", 0);
	int64 units = length_argument(layer, "units", 0);
	TgDtype dtype = tg_dtype_parse(dtypes[tg_argument_choice(&layer->arguments, "dtype", dtypes)]);
	TgValue *table = parameter(
		layer, (TgWeight){"weight", TG_TYPE(dtype, count, units), (double) count, (double) units},
		"init", "glorot");
	TgValue *ids = layer->input;

	if (tg_dtype_is_integer(input_type(layer)->dtype) && input_type(layer)->dtype != TG_INT32)
		ids = tg_emit_cast(layer->builder, ids, TG_INT64);
	return tg_emit(layer->builder, "Gather", table, ids);
}

static TgValue *
emit_dropout(Layer *layer)
{
	double rate = tg_argument_number(&layer->arguments, "rate", 0.5, 0, 1);

	if ((float) rate == 1)
		tg_argument_refuse(&layer->arguments, "rate", "less than 1");
	layer->definer->at = layer->arguments.call->at;
	return tg_emit(layer->builder, "Dropout", layer->input,
				   tg_builder_scalar(layer->builder, TG_FLOAT32, rate));
}

#define CHANNELS "channels data_format layout"
#define POOL_PARAMETERS                                                                            \
	{                                                                                              \
		"x", "size kernel kernel_size pool_size", "stride strides", "padding", CHANNELS            \
	}

static const LayerKind layer_kinds[] = {
	{"dense",
	 emit_dense,
	 {"x", "units", "activation", "bias use_bias", "flatten", "init", "bias_init", "name", "seed"}},
	{"conv2d",
	 emit_convolution,
	 {"x", "filters", "kernel kernel_size size", "stride strides", "padding", "dilation dilations",
	  "groups group", CHANNELS, "activation", "bias use_bias", "init", "bias_init", "name",
	  "seed"}},
	{"max_pool max_pool2d", emit_max_pool, POOL_PARAMETERS},
	{"average_pool average_pool2d avg_pool avg_pool2d", emit_average_pool, POOL_PARAMETERS},
	{"sum_pool sum_pool2d", emit_sum_pool, POOL_PARAMETERS},
	{"batch_norm", emit_batch_norm, {"x", "epsilon", "momentum", CHANNELS, "name"}},
	{"embedding",
	 emit_embedding,
	 {"x", "count vocabulary vocab_size", "units dim", "dtype", "init", "name", "seed"}},
	{"dropout", emit_dropout, {"x", "rate ratio p"}},
};

/* Some layers are spelled like ONNX's ops. What only the op takes says which is meant. */
static bool
means_op(const TgExpr *call, const LayerKind *kind)
{
	ListCell *cell;

	foreach(cell, call->operands)
	{
		const TgExpr *argument = lfirst(cell);

		if (kind->emit == emit_dropout && foreach_current_index(cell) > 0 && !argument->is_weak)
			return true;
		if (argument->keyword != NULL && tg_spelling_find("kernel_shape", argument->keyword))
			return kind->emit == emit_max_pool || kind->emit == emit_average_pool;
	}
	return false;
}

static TgValue *
activate(const Layer *layer, TgValue *value)
{
	const TgExpr *activation = tg_argument_optional(&layer->arguments, "activation");
	const char *name = activation ? tg_argument_word(activation) : "linear";

	if (name == NULL)
		tg_argument_refuse(&layer->arguments, "activation", "the name of an op");
	if (tg_spelling_find("linear none", name) != NULL)
		return value;
	return tg_emit(layer->builder, tg_op_lookup(name, NIL)->name, value);
}

TgValue *
tg_define_layer(TgDefiner *definer, const TgExpr *call)
{
	for (int i = 0; i < (int) lengthof(layer_kinds); i++)
	{
		const LayerKind *kind = &layer_kinds[i];
		Layer layer = {definer, definer->builder};
		TgValue *result;

		if (tg_spelling_find(kind->names, call->text) == NULL || means_op(call, kind))
			continue;
		layer.arguments = tg_arguments_bind(definer, call, kind->parameters);
		layer.input = tg_define_value(definer, tg_argument_required(&layer.arguments, "x"),
									  kind->emit == emit_embedding ? TG_INT64 : TG_UNTYPED);
		result = kind->emit(&layer);
		if (layer.channels_last)
			result = move_channels(layer.builder, result, false);
		return activate(&layer, result);
	}
	return NULL;
}

List *
tg_define_layer_names(void)
{
	List *names = NIL;

	for (int i = 0; i < (int) lengthof(layer_kinds); i++)
		names = lappend(names, pnstrdup(layer_kinds[i].names, strcspn(layer_kinds[i].names, " ")));
	return names;
}
