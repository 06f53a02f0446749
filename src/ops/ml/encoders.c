/*
 * encoders.c
 *	  The ops of ai.onnx.ml that look up categories: LabelEncoder, CategoryMapper and OneHotEncoder.
 *
 * Strings that come out point into the node's attributes.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/builder.h"
#include "ops/call.h"
#include "ops/keys.h"

/* Elements are looked up this many at a time. */
#define CHUNK 256

typedef struct Encoder
{
	TgTensor keys;
	TgTensor values;
	const void *fallback; /* one value; for OneHotEncoder, NULL if an unknown key is an error */
	const TgKeyTable *places;
} Encoder;

static void
expect_kind_of_keys(const TgNode *node, TgDtype keys)
{
	tg_expect_dtype(node, 0,
					keys == TG_STRING		  ? TG_DTYPE_BIT(TG_STRING)
					: tg_dtype_is_float(keys) ? TG_FLOAT_TYPES
											  : TG_INTEGER_TYPES);
}

static const void *
read_fallback(const TgNode *node, TgDtype dtype)
{
	const TgTensor *given = tg_node_tensor(node, "default_tensor");
	TgTensor *fallback = tg_tensor_create(TG_SCALAR_TYPE(dtype));

	if (given != NULL)
	{
		if (given->type.dtype != dtype || tg_type_count(&given->type) != 1)
			tg_node_error(node, ERRCODE_DATATYPE_MISMATCH,
						  "expected one %s as the default, found %s", tg_dtype_name(dtype),
						  tg_type_text(&given->type));
		return given->data;
	}
	if (dtype == TG_STRING)
	{
		int64 count;
		const TgString *strings = tg_node_strings(node, "default_string", &count);

		*(TgString *) fallback->data = count > 0 ? strings[0] : tg_string("_Unused");
	}
	else if (dtype == TG_INT64)
		*(int64 *) fallback->data = tg_node_int(node, "default_int64", -1);
	else
		tg_tensor_set_double(fallback, 0,
							 tg_dtype_is_float(dtype)
								 ? tg_node_float(node, "default_float", -0.0f)
								 : (double) tg_node_int(node, "default_int64", -1));
	return fallback->data;
}

static bool
infer_mapping(TgCall *call, TgTensor keys, TgTensor values)
{
	Encoder *encoder = palloc(sizeof(Encoder));

	if (keys.type.dims[0] != values.type.dims[0])
		tg_node_error(call->node, ERRCODE_INVALID_PARAMETER_VALUE,
					  "it has %lld keys and %lld values", (long long) keys.type.dims[0],
					  (long long) values.type.dims[0]);
	expect_kind_of_keys(call->node, keys.type.dtype);
	*encoder = (Encoder){keys, values, read_fallback(call->node, values.type.dtype)};
	call->params = encoder;
	call->out[0] = call->in[0]->type;
	call->out[0].dtype = values.type.dtype;
	return true;
}

static TgTensor
label_encoder_keys(const TgNode *node)
{
	return TG_ONE_LIST(node, "keys_strings", "keys_int64s", "keys_floats", "keys_tensor");
}

static bool
infer_label_encoder(TgCall *call)
{
	return infer_mapping(call, label_encoder_keys(call->node),
						 TG_ONE_LIST(call->node, "values_strings", "values_int64s", "values_floats",
									 "values_tensor"));
}

/* With NaN among its keys an encoder has a rule for missing features, and runs as an op that says
 * so. */
static bool
expand_label_encoder(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgTensor keys = label_encoder_keys(node);

	for (int64 i = 0; tg_dtype_is_float(keys.type.dtype) && i < keys.type.dims[0]; i++)
		if (isnan(tg_tensor_get_double(&keys, i)))
		{
			outputs[0] =
				tg_emit_with(builder, "LabelEncoderWithMissing", node->attrs, node->inputs[0]);
			return true;
		}
	return false;
}

static bool
infer_category_mapper(TgCall *call)
{
	TgTensor strings = TG_ONE_LIST(call->node, "cats_strings");
	TgTensor numbers = TG_ONE_LIST(call->node, "cats_int64s");

	if (call->in[0]->type.dtype == TG_STRING)
		return infer_mapping(call, strings, numbers);
	return infer_mapping(call, numbers, strings);
}

static void
prepare_encoder(TgCall *call)
{
	Encoder *encoder = call->params;

	encoder->places = tg_call_key_places(call, &encoder->keys);
}

/* Inlined for each size, so that an element is one move. */
static pg_attribute_always_inline void
copy_values(const Encoder *encoder, const int32 *places, int64 count, size_t size, char *out)
{
	const char *values = encoder->values.data;

	for (int64 i = 0; i < count; i++)
		memcpy(out + i * size,
			   places[i] == TG_NO_KEY ? encoder->fallback : values + places[i] * size, size);
}

static void
run_mapping(const TgRun *run)
{
	const Encoder *encoder = run->params;
	TgDtype dtype = run->in[0].type->dtype;
	size_t size = tg_dtype_size(encoder->values.type.dtype);
	int64 total = run->rows * tg_type_count(run->in[0].type);
	int32 places[CHUNK];

	for (int64 done = 0; done < total; done += CHUNK)
	{
		int64 count = Min(total - done, CHUNK);
		char *out = (char *) run->out[0].data + done * size;

		tg_keys_find(encoder->places, dtype,
					 (const char *) run->in[0].data + done * tg_dtype_size(dtype), count, places);
		if (size == sizeof(float))
			copy_values(encoder, places, count, sizeof(float), out);
		else if (size == sizeof(int64))
			copy_values(encoder, places, count, sizeof(int64), out);
		else
			copy_values(encoder, places, count, size, out);
	}
}

static bool
infer_one_hot(TgCall *call)
{
	Encoder *encoder = palloc0(sizeof(Encoder));
	TgType *out = &call->out[0];

	encoder->keys = TG_ONE_LIST(call->node, "cats_strings", "cats_int64s");
	encoder->fallback = tg_node_int(call->node, "zeros", 1) ? "" : NULL;
	expect_kind_of_keys(call->node, encoder->keys.type.dtype);
	tg_expect_rank(call->node, 0, 0, TG_MAX_RANK - 1);
	call->params = encoder;
	*out = call->in[0]->type;
	out->dtype = TG_FLOAT32;
	out->dims[out->rank++] = encoder->keys.type.dims[0];
	return true;
}

/*
 * Floats are looked up as the integers that they are cut to. NaN has no category, but is no error
 * either: it becomes the first, and the cast makes the row's answer NULL.
 */
static bool
expand_one_hot(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgTensor keys = TG_ONE_LIST(node, "cats_strings", "cats_int64s");
	TgValue *x = node->inputs[0];
	TgValue *whole;

	if (!tg_dtype_is_float(x->known.type.dtype) || keys.type.dtype != TG_INT64 ||
		keys.type.dims[0] == 0)
		return false;
	whole = tg_emit(builder, "Where", tg_emit(builder, "IsNaN", x),
					tg_builder_constant(builder, &(TgTensor){TG_SCALAR_TYPE(TG_INT64), keys.data}),
					tg_emit_cast(builder, x, TG_INT64));
	outputs[0] = tg_emit_with(builder, "OneHotEncoder", node->attrs, whole);
	return true;
}

static TG_NORETURN void
unknown_category(const TgRun *run, int64 index)
{
	TgTensor input = {*run->in[0].type, run->in[0].data};
	const TgString *strings = input.data;

	tg_node_error(
		run->node, ERRCODE_INVALID_PARAMETER_VALUE,
		"unknown category \"%s\"; an encoder made with handle_unknown='ignore' would take it",
		input.type.dtype != TG_STRING ? psprintf(INT64_FORMAT, tg_tensor_get_int(&input, index))
		: strings[index].length > 0
			? tg_name_text(pnstrdup(strings[index].bytes, strings[index].length))
			: "");
}

static void
run_one_hot(const TgRun *run)
{
	const Encoder *encoder = run->params;
	TgDtype dtype = run->in[0].type->dtype;
	int64 width = encoder->keys.type.dims[0];
	int64 total = run->rows * tg_type_count(run->in[0].type);
	int32 places[CHUNK];

	for (int64 done = 0; done < total; done += CHUNK)
	{
		int64 count = Min(total - done, CHUNK);
		float *out = (float *) run->out[0].data + done * width;

		tg_keys_find(encoder->places, dtype,
					 (const char *) run->in[0].data + done * tg_dtype_size(dtype), count, places);
		memset(out, 0, count * width * sizeof(float));
		for (int64 i = 0; i < count; i++)
		{
			if (places[i] != TG_NO_KEY)
				out[i * width + places[i]] = 1;
			else if (encoder->fallback == NULL)
				unknown_category(run, done + i);
		}
	}
}

#define ENCODER(op_name)                                                                           \
	.name = (op_name), .domain = TG_DOMAIN_ML, .min_inputs = 1, .max_inputs = 1,                   \
	.prepare = prepare_encoder

#define LABEL_ENCODER_ATTRIBUTES                                                                   \
	"default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"

static const TgOp encoder_ops[] = {
	{ENCODER("LabelEncoder"), .attributes = LABEL_ENCODER_ATTRIBUTES, .flags = TG_OP_MANY_ROWS,
	 .expand = expand_label_encoder, .infer = infer_label_encoder, .run = run_mapping},
	{ENCODER("LabelEncoderWithMissing"), .attributes = LABEL_ENCODER_ATTRIBUTES,
	 .flags = TG_OP_MANY_ROWS | TG_OP_TAKES_MISSING | TG_OP_INTERNAL, .infer = infer_label_encoder,
	 .run = run_mapping},
	{ENCODER("CategoryMapper"),
	 .attributes = "cats_int64s cats_strings default_int64 default_string",
	 .flags = TG_OP_MANY_ROWS, .infer = infer_category_mapper, .run = run_mapping},
	{ENCODER("OneHotEncoder"), .attributes = "cats_int64s cats_strings zeros",
	 .flags = TG_OP_MANY_ROWS, .expand = expand_one_hot, .infer = infer_one_hot,
	 .run = run_one_hot},
};

TG_REGISTER_OPS(encoder_ops);
