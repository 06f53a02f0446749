/*
 * upgrade.c
 *	  Bringing a node from the opset of its file to the newest form of its op.
 *
 * Most ops have only gained element types, or attributes whose defaults keep the old meaning. The
 * rest have a rule here. A value's type may be unknown, or hold only for a batch of 1, so rules go
 * by ranks and element types at most, and manage without.
 */
#include "postgres.h"

#include "frontend/onnx/convert.h"
#include "ops/operands.h"

typedef struct Upgrade
{
	TgBuilder *builder;
	TgNode *node;
	TgValue **outputs;
} Upgrade;

/* A rule either changes the node, which is then emitted, or fills outputs itself. */
typedef struct Rule
{
	const char *ops;
	int before; /* applies to the versions below this */
	void (*apply)(Upgrade *upgrade);
} Rule;

#define ALWAYS INT_MAX

#define LEGACY_OPS "Scatter Upsample"
#define LEGACY_ML_OPS "TreeEnsembleClassifier TreeEnsembleRegressor ZipMap"

static TgValue *
input(const TgNode *node, int index)
{
	if (index >= node->ninputs || node->inputs[index] == NULL)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "input %d is missing", index + 1);
	return node->inputs[index];
}

static void
set_input(TgNode *node, int index, TgValue *value)
{
	if (index >= node->ninputs)
	{
		node->inputs = repalloc(node->inputs, (index + 1) * sizeof(TgValue *));
		while (node->ninputs <= index)
			node->inputs[node->ninputs++] = NULL;
	}
	node->inputs[index] = value;
}

static void
drop_attr(TgNode *node, const char *name)
{
	node->attrs = list_delete_ptr(node->attrs, tg_attr_find(node->attrs, name));
}

static void
set_attr(TgNode *node, TgAttr *attr)
{
	drop_attr(node, attr->name);
	node->attrs = lappend(node->attrs, attr);
}

static void
rename_choice(TgNode *node, const char *name, const char *from, const char *to)
{
	if (strcmp(tg_node_string(node, name, ""), from) == 0)
		set_attr(node, tg_attr_string(name, to));
}

static void
ints_to_input(Upgrade *upgrade, const char *name, int index)
{
	int64 count;
	const int64 *values = tg_node_ints(upgrade->node, name, &count);

	if (count > 0)
		set_input(upgrade->node, index, tg_builder_ints(upgrade->builder, count, values));
	drop_attr(upgrade->node, name);
}

/* The new input takes the first one's element type. */
static void
float_to_input(Upgrade *upgrade, const char *name, int index)
{
	TgBuilder *builder = upgrade->builder;
	TgValue *like = input(upgrade->node, 0);
	float number = tg_node_float(upgrade->node, name, 0);

	if (!tg_node_has(upgrade->node, name))
		return;
	set_input(
		upgrade->node, index,
		tg_value_is_typed(like)
			? tg_builder_scalar(builder, like->known.type.dtype, number)
			: tg_emit(builder, "CastLike", tg_builder_scalar(builder, TG_FLOAT32, number), like));
	drop_attr(upgrade->node, name);
}

static void
upgrade_constant(Upgrade *upgrade)
{
	const TgNode *node = upgrade->node;

	if (list_length(node->attrs) != 1)
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "expected one value, found %d",
					  list_length(node->attrs));
	upgrade->outputs[0] = tg_builder_constant(
		upgrade->builder, tg_node_tensor(node, ((TgAttr *) linitial(node->attrs))->name));
}

/* The labels become the model's classes. */
static void
upgrade_zip_map(Upgrade *upgrade)
{
	upgrade->outputs[0] = input(upgrade->node, 0);
}

static void
upgrade_trees(Upgrade *upgrade)
{
	tg_onnx_upgrade_trees(upgrade->builder, upgrade->node, upgrade->outputs);
}

static void
upgrade_axes(Upgrade *upgrade)
{
	ints_to_input(upgrade, "axes", 1);
}

static void
upgrade_split(Upgrade *upgrade)
{
	TgNode *node = upgrade->node;

	ints_to_input(upgrade, "split", 1);
	if (node->ninputs < 2 || node->inputs[1] == NULL)
		set_attr(node, tg_attr_int("num_outputs", node->noutputs));
}

static void
upgrade_top_k(Upgrade *upgrade)
{
	ints_to_input(upgrade, "k", 1);
}

static void
upgrade_slice(Upgrade *upgrade)
{
	ints_to_input(upgrade, "starts", 1);
	ints_to_input(upgrade, "ends", 2);
	ints_to_input(upgrade, "axes", 3);
}

static void
upgrade_pad(Upgrade *upgrade)
{
	ints_to_input(upgrade, "pads", 1);
	float_to_input(upgrade, "value", 2);
}

static void
upgrade_clip(Upgrade *upgrade)
{
	float_to_input(upgrade, "min", 1);
	float_to_input(upgrade, "max", 2);
}

/* Nothing was ever dropped outside training, so the ratio does not matter. */
static void
upgrade_dropout(Upgrade *upgrade)
{
	drop_attr(upgrade->node, "ratio");
}

/* The mask had the data's type. */
static void
upgrade_dropout_mask(Upgrade *upgrade)
{
	const TgNode *node = upgrade->node;
	TgValue **results;

	if (node->noutputs != 2 || node->outputs[1]->uses == 0)
		return;
	input(node, 0);
	results = tg_builder_node(upgrade->builder, "Dropout", NIL, 1, node->inputs, 2);
	upgrade->outputs[0] = results[0];
	upgrade->outputs[1] = tg_emit(upgrade->builder, "CastLike", results[1], results[0]);
}

/* These worked across all axes from the given one on. */
static void
upgrade_softmax(Upgrade *upgrade)
{
	TgBuilder *builder = upgrade->builder;
	TgNode *node = upgrade->node;
	TgValue *x = input(node, 0);
	int64 axis = tg_node_int(node, "axis", 1);
	TgValue *rows;

	/* Flatten would take one axis more. */
	if (tg_value_is_typed(x))
		tg_expect_axis(node, axis, x->known.type.rank);
	set_attr(node, tg_attr_int("axis", axis));
	if (axis == -1 || (tg_value_is_typed(x) && axis == x->known.type.rank - 1))
		return;
	rows = tg_emit(builder, node->op_type, tg_emit_with(builder, "Flatten", node->attrs, x));
	upgrade->outputs[0] = tg_emit_with(builder, "Reshape", list_make1(tg_attr_int("allowzero", 1)),
									   rows, tg_emit(builder, "Shape", x));
}

static bool
only_enlarges(const TgValue *scales)
{
	if (!tg_value_is_constant(scales) || scales->known.type.dtype != TG_FLOAT32)
		return false;
	for (int64 i = 0; i < tg_type_count(&scales->known.type); i++)
		if (((const float *) scales->known.data)[i] < 1)
			return false;
	return true;
}

/* The nearest element was found by rounding up where an axis shrinks, and down where it grows. */
static void
upgrade_first_resize(Upgrade *upgrade)
{
	TgBuilder *builder = upgrade->builder;
	TgNode *node = upgrade->node;
	const TgTensor *attribute = tg_node_tensor(node, "scales");
	TgValue *scales = attribute ? tg_builder_constant(builder, attribute) : input(node, 1);

	drop_attr(node, "scales");
	rename_choice(node, "mode", "bilinear", "linear");
	set_attr(node, tg_attr_string("coordinate_transformation_mode", "asymmetric"));
	if (tg_import_op_in(node, "Resize") && !only_enlarges(scales) &&
		strcmp(tg_node_string(node, "mode", "nearest"), "nearest") == 0)
	{
		TgValue *one = tg_builder_scalar(builder, TG_FLOAT32, 1);
		List *attrs = lappend(list_copy(node->attrs), tg_attr_string("nearest_mode", "ceil"));

		node->inputs[0] = tg_emit_with(builder, "Resize", attrs, input(node, 0), NULL,
									   tg_emit(builder, "Min", scales, one));
		scales = tg_emit(builder, "Max", scales, one);
	}
	set_attr(node, tg_attr_string("nearest_mode", "floor"));
	set_input(node, 1, NULL);
	set_input(node, 2, scales);
	node->op_type = "Resize";
}

/* Inputs that did not apply had to be given as empty tensors. */
static void
upgrade_resize(Upgrade *upgrade)
{
	TgNode *node = upgrade->node;
	const char *mode = "coordinate_transformation_mode";

	for (int i = 1; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && tg_value_is_constant(node->inputs[i]) &&
			tg_type_count(&node->inputs[i]->known.type) == 0)
			node->inputs[i] = NULL;

	/* This mode was half a pixel ahead of half_pixel. */
	if (strcmp(tg_node_string(node, mode, ""), "tf_half_pixel_for_nn") == 0 &&
		strcmp(tg_node_string(node, "mode", "nearest"), "nearest") == 0 &&
		strcmp(tg_node_string(node, "nearest_mode", ""), "floor") == 0)
	{
		set_attr(node, tg_attr_string(mode, "half_pixel"));
		set_attr(node, tg_attr_string("nearest_mode", "round_prefer_ceil"));
	}
}

static void
upgrade_scatter(Upgrade *upgrade)
{
	upgrade->node->op_type = "ScatterElements";
}

/* Further outputs meant training. Left unfilled, they are refused if anything uses them. */
static void
upgrade_batch_norm(Upgrade *upgrade)
{
	TgNode *node = upgrade->node;

	if (tg_node_int(node, "spatial", 1) == 0 && input(node, 1)->known.type.rank != 1)
		tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED, "spatial = 0 is not supported");
	for (int i = 1; i < node->noutputs; i++)
		if (node->outputs[i]->name != NULL)
			tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED, "it was exported in training mode");
	drop_attr(node, "spatial");
	node->noutputs = 1;
}

/* Scale and bias had one element for each group, not for each channel. */
static void
upgrade_group_norm(Upgrade *upgrade)
{
	TgBuilder *builder = upgrade->builder;
	TgNode *node = upgrade->node;
	TgValue *channels =
		tg_emit_with(builder, "Shape", list_make2(tg_attr_int("start", 1), tg_attr_int("end", 2)),
					 input(node, 0));
	TgValue *per_group = tg_emit(builder, "Div", channels,
								 TG_INTS(builder, Max(tg_node_int(node, "num_groups", 1), 1)));

	for (int i = 1; i <= 2; i++)
	{
		TgValue *column = tg_emit(builder, "Reshape", input(node, i), TG_INTS(builder, -1, 1));

		node->inputs[i] =
			tg_emit(builder, "Reshape", tg_emit(builder, "Expand", column, per_group), channels);
	}
}

static TgValue *
emit_key_count(TgBuilder *builder, TgValue *keys)
{
	return tg_emit_with(builder, "Shape",
						list_make2(tg_attr_int("start", -2), tg_attr_int("end", -1)), keys);
}

/* A mask with one key was broadcast to all of them, where it is now padded. */
static void
upgrade_attention(Upgrade *upgrade)
{
	TgBuilder *builder = upgrade->builder;
	TgNode *node = upgrade->node;
	TgValue *mask = tg_input(node, 3);
	TgValue *past_keys = tg_input(node, 4);
	TgValue *count;

	if (mask == NULL)
		return;
	count = emit_key_count(builder, input(node, 1));
	if (past_keys != NULL)
		count = tg_emit(builder, "Add", count, emit_key_count(builder, past_keys));
	node->inputs[3] = tg_emit(builder, "Expand", mask, count);
}

/* These two ops run only if a plug-in brings them. */
static void
upgrade_grid_sample(Upgrade *upgrade)
{
	rename_choice(upgrade->node, "mode", "bilinear", "linear");
	rename_choice(upgrade->node, "mode", "bicubic", "cubic");
}

static void
upgrade_roi_align(Upgrade *upgrade)
{
	set_attr(upgrade->node, tg_attr_string("coordinate_transformation_mode", "output_half_pixel"));
}

static void
upgrade_dft(Upgrade *upgrade)
{
	set_input(upgrade->node, 2,
			  tg_builder_scalar(upgrade->builder, TG_INT64,
								(double) tg_node_int(upgrade->node, "axis", 1)));
	drop_attr(upgrade->node, "axis");
}

/* It only concerns the types that are widened anyway. */
static void
upgrade_range(Upgrade *upgrade)
{
	drop_attr(upgrade->node, "stash_type");
}

/* Every input and output had a batch axis, which a Scan around the new one now walks. */
static void
upgrade_scan(Upgrade *upgrade)
{
	TgNode *node = upgrade->node;
	TgBuilder *each = tg_builder_create();
	const TgTensor *directions = tg_node_tensor(node, "directions");
	TgValue **inputs = palloc(node->ninputs * sizeof(TgValue *));
	TgValue **outputs;

	if (node->ninputs <= node->ncaptures || node->inputs[0] != NULL)
		tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED, "sequence_lens is not supported");
	node->inputs++;
	node->ninputs--;
	if (directions != NULL)
	{
		int64 count;
		const int64 *values = tg_node_ints(node, "directions", &count);

		set_attr(node, tg_attr_ints("scan_input_directions", count, values));
		drop_attr(node, "directions");
	}
	for (int i = 0; i < node->ninputs; i++)
		inputs[i] = tg_builder_input(each, NULL, NULL);
	outputs = tg_builder_copy_node(each, node, inputs);
	for (int i = 0; i < node->noutputs; i++)
		tg_builder_output(each, outputs[i], NULL);
	node->attrs = list_make2(tg_attr_graph("body", each->graph),
							 tg_attr_int("num_scan_inputs", node->ninputs - node->ncaptures));
}

/* It mapped between a list's strings and their places. */
static void
upgrade_label_encoder(Upgrade *upgrade)
{
	TgNode *node = upgrade->node;
	int64 count;
	const TgString *classes = tg_node_strings(node, "classes_strings", &count);
	int64 *places = tg_memory_allocate(count * sizeof(int64));

	/* Some converters declare version 1 and use the later attributes. */
	if (!tg_node_has(node, "classes_strings"))
		return;
	for (int64 i = 0; i < count; i++)
		places[i] = i;
	drop_attr(node, "classes_strings");
	set_attr(node, tg_attr_strings("cats_strings", count, classes));
	set_attr(node, tg_attr_ints("cats_int64s", count, places));
	node->op_type = "CategoryMapper";
}

static void
upgrade_cast(Upgrade *upgrade)
{
	int64 to = tg_node_int(upgrade->node, "to", TG_UNTYPED);

	if (to == TG_ONNX_FLOAT16 || to == TG_ONNX_BFLOAT16)
		upgrade->outputs[0] =
			tg_import_emit_cast(upgrade->builder, input(upgrade->node, 0), (int) to);
}

/* ONNX Runtime has no GlobalLpPool in the opset of an export, and the usual norms need none. */
static void
upgrade_global_norm(Upgrade *upgrade)
{
	TgBuilder *builder = upgrade->builder;
	TgValue *x = input(upgrade->node, 0);
	float p = tg_node_float(upgrade->node, "p", 2);

	if (p == 1 || p == 2)
		upgrade->outputs[0] =
			tg_emit_with(builder, p == 1 ? "ReduceL1" : "ReduceL2",
						 list_make1(tg_attr_int("noop_with_empty_axes", 1)), x,
						 tg_emit(builder, "Range", tg_builder_scalar(builder, TG_INT64, 2),
								 tg_emit(builder, "Size", tg_emit(builder, "Shape", x)),
								 tg_builder_scalar(builder, TG_INT64, 1)));
}

static void
widen_dtypes(TgNode *node)
{
	static const char *const names[] = {"dtype",	  "output_dtype",	   "output_datatype",
										"stash_type", "softmax_precision", "precision"};

	for (int i = 0; i < lengthof(names) && node->domain[0] == '\0'; i++)
		if (tg_onnx_dtype(tg_node_int(node, names[i], TG_UNTYPED)) == TG_FLOAT32)
			set_attr(node, tg_attr_int(names[i], TG_FLOAT32));
}

static const Rule rules[] = {
	{"Constant", ALWAYS, upgrade_constant},
	{"ZipMap", ALWAYS, upgrade_zip_map},
	{"TreeEnsembleClassifier TreeEnsembleRegressor", ALWAYS, upgrade_trees},
	{"LabelEncoder", 2, upgrade_label_encoder},
	{"ReduceSum Squeeze Unsqueeze", 13, upgrade_axes},
	{"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
	 18, upgrade_axes},
	{"Split", 18, upgrade_split},
	{"TopK", 10, upgrade_top_k},
	{"Slice", 10, upgrade_slice},
	{"Pad", 11, upgrade_pad},
	{"Clip", 11, upgrade_clip},
	{"Dropout", 12, upgrade_dropout},
	{"Dropout", 10, upgrade_dropout_mask},
	{"Softmax LogSoftmax Hardmax", 13, upgrade_softmax},
	{"Resize", 11, upgrade_first_resize},
	{"Upsample", ALWAYS, upgrade_first_resize},
	{"Resize", ALWAYS, upgrade_resize},
	{"Scatter", ALWAYS, upgrade_scatter},
	{"BatchNormalization", 14, upgrade_batch_norm},
	{"GroupNormalization", 21, upgrade_group_norm},
	{"Attention", 24, upgrade_attention},
	{"GlobalLpPool", ALWAYS, upgrade_global_norm},
	{"GridSample", 20, upgrade_grid_sample},
	{"RoiAlign", 16, upgrade_roi_align},
	{"DFT", 20, upgrade_dft},
	{"Range", ALWAYS, upgrade_range},
	{"Scan", 9, upgrade_scan},
	{"Cast", ALWAYS, upgrade_cast},
};

bool
tg_onnx_is_legacy(const TgNode *node)
{
	if (strcmp(node->domain, TG_DOMAIN_ML) == 0)
		return tg_import_op_in(node, LEGACY_ML_OPS);
	return strcmp(node->domain, TG_DOMAIN_ONNX) == 0 && tg_import_op_in(node, LEGACY_OPS);
}

void
tg_onnx_upgrade(TgBuilder *builder, TgNode *node, int64 version, TgValue **outputs)
{
	Upgrade upgrade = {builder, node, outputs};
	TgValue **results;

	if (node->ncaptures > 0 && !tg_import_op_in(node, "If Loop Scan"))
		tg_node_error(node, ERRCODE_INVALID_PARAMETER_VALUE, "this op takes no subgraph");
	widen_dtypes(node);
	for (int i = 0; i < lengthof(rules) && outputs[0] == NULL; i++)
		if (version < rules[i].before && tg_import_op_in(node, rules[i].ops))
			rules[i].apply(&upgrade);
	if (outputs[0] != NULL)
		return;
	results = tg_builder_copy_node(builder, node, node->inputs);
	memcpy(outputs, results, node->noutputs * sizeof(TgValue *));
}
