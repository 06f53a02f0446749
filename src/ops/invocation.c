/*
 * invocation.c
 *	  An op as a person calls it.
 *
 * People write axes = 1 and alpha = 2, where ONNX wants a list of int64 as an input and a float as
 * an attribute. The tables here hold what it takes to emit nodes that any ONNX runtime accepts.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "graph/spelling.h"
#include "ops/invocation.h"
#include "ops/registry.h"
#include "tensor/convert.h"
#include "tensor/text.h"

typedef struct Input
{
	const char *ops;
	int position;
	const char *name;
	TgDtype dtype; /* TG_UNTYPED for that of the data */
	bool is_list;
} Input;

#define REDUCTIONS                                                                                 \
	"ReduceSum ReduceProd ReduceMin ReduceMax ReduceMean ReduceL1 ReduceL2 ReduceLogSum "          \
	"ReduceLogSumExp ReduceSumSquare"

static const Input named_inputs[] = {
	{REDUCTIONS " Squeeze Unsqueeze", 1, "axes axis", TG_INT64, true},
	{"Reshape Expand CenterCropPad", 1, "shape", TG_INT64, true},
	{"ConstantOfShape", 0, "shape", TG_INT64, true},
	{"Tile", 1, "repeats", TG_INT64, true},
	{"Split", 1, "split", TG_INT64, true},
	{"TopK", 1, "k", TG_INT64, true},
	{"Slice", 1, "starts", TG_INT64, true},
	{"Slice", 2, "ends", TG_INT64, true},
	{"Slice Pad", 3, "axes", TG_INT64, true},
	{"Slice", 4, "steps", TG_INT64, true},
	{"Pad", 1, "pads", TG_INT64, true},
	{"Pad", 2, "constant_value value"},
	{"Clip", 1, "min"},
	{"Clip", 2, "max"},
	{"PRelu", 1, "slope"},
	{"Where", 0, "condition", TG_BOOL},
	{"Compress", 1, "condition", TG_BOOL},
	{"Gather GatherElements GatherND ScatterElements ScatterND", 1, "indices", TG_INT64},
	{"CumSum CumProd", 1, "axis", TG_INT64},
	{"Trilu", 1, "k", TG_INT64},
	{"OneHot", 1, "depth", TG_INT64},
	{"OneHot", 2, "values", TG_FLOAT32},
	{"Dropout", 1, "ratio", TG_FLOAT32},
	{"Dropout", 2, "training_mode", TG_BOOL},
	{"Resize", 2, "scales", TG_FLOAT32, true},
	{"Resize", 3, "sizes", TG_INT64, true},
};

/* Attributes whose kind their text does not show. */
static const char float_attributes[] =
	"activation_alpha activation_beta alpha beta bias clip coefficients cubic_coeff_a default_float "
	"epsilon extrapolation_value gamma high imputed_value_floats intercepts keys_floats lambd low "
	"mean momentum offset replaced_value_float scale softcap spatial_scale threshold value_float "
	"value_floats values_floats";
static const char list_attributes[] =
	"axes dilations kernel_shape output_padding pads perm strides";
static const char dtype_attributes[] = "dtype output_dtype to";
static const char tensor_attributes[] =
	"default_tensor keys_tensor leaf_weights membership_values nodes_hitrates nodes_modes "
	"nodes_splits value values_tensor";

const TgOp *
tg_op_lookup(const char *name, List *others)
{
	const TgOp *op = tg_registry_find(name);
	List *ops;
	ListCell *cell;

	if (op != NULL && !(op->flags & TG_OP_INTERNAL))
		return op;
	ops = tg_registry_list();
	foreach(cell, ops)
	{
		op = lfirst(cell);
		if (!(op->flags & TG_OP_INTERNAL) && tg_spelling_find(op->name, name) != NULL)
		{
			list_free(ops);
			return op;
		}
	}
	foreach(cell, ops)
		if (!(((const TgOp *) lfirst(cell))->flags & TG_OP_INTERNAL))
			others = lappend(others, unconstify(char *, ((const TgOp *) lfirst(cell))->name));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("unknown op \"%s\"", tg_name_text(name)),
			errdetail("It is neither built in nor from a plug-in that is loaded."),
			tg_spelling_errhint(name, others, "The view tgraph.ops lists the ops."));
}

/* Rows of changing shapes ask this dozens of times each, and strstr says no quickly. */
static bool
lists(const char *words, const char *name)
{
	return strstr(words, name) != NULL && tg_spelling_has(words, name);
}

static const Input *
find_input(const TgOp *op, int position)
{
	for (int i = 0; i < (int) lengthof(named_inputs); i++)
		if (named_inputs[i].position == position && lists(named_inputs[i].ops, op->name))
			return &named_inputs[i];
	return NULL;
}

int
tg_op_input_position(const TgOp *op, const char *name)
{
	for (int i = 0; i < (int) lengthof(named_inputs); i++)
		if (lists(named_inputs[i].ops, op->name) && tg_spelling_find(named_inputs[i].name, name))
			return named_inputs[i].position;
	return -1;
}

TgDtype
tg_op_input_dtype(const TgOp *op, int position)
{
	const Input *input = find_input(op, position);

	return input ? input->dtype : TG_UNTYPED;
}

void
tg_invocation_set_input(TgInvocation *invocation, int position, TgValue *value)
{
	CHECK_FOR_INTERRUPTS();
	while (list_length(invocation->inputs) <= position)
		invocation->inputs = lappend(invocation->inputs, NULL);
	if (list_nth(invocation->inputs, position) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("input %d of %s is given twice", position + 1, invocation->op->name));
	lfirst(list_nth_cell(invocation->inputs, position)) = value;
}

TgDtype
tg_invocation_literal_dtype(const TgInvocation *invocation, int position)
{
	TgDtype dtype = tg_op_input_dtype(invocation->op, position);

	for (int i = 0; dtype == TG_UNTYPED && i < list_length(invocation->inputs); i++)
	{
		const TgValue *input = list_nth(invocation->inputs, i);

		if (input != NULL && tg_op_input_dtype(invocation->op, i) == TG_UNTYPED)
			dtype = input->known.type.dtype;
	}
	return dtype;
}

void
tg_invocation_set_literal(TgInvocation *invocation, int position, const char *text)
{
	const Input *input = find_input(invocation->op, position);
	TgTensor *tensor = tg_tensor_parse(text, tg_invocation_literal_dtype(invocation, position));

	if (input != NULL && input->is_list && tensor->type.rank == 0)
		tensor->type = TG_TYPE(tensor->type.dtype, 1);
	tg_invocation_set_input(invocation, position, tg_builder_constant(invocation->builder, tensor));
}

/* Has room for the numbers of any attribute: as int64 where they are written as integers. */
static TgTensor *
parse_attribute_value(const char *text)
{
	bool integers = text[strspn(text, "0123456789+-[]{}, \t\r\n")] == '\0';

	return tg_tensor_parse(text, integers ? TG_INT64 : TG_UNTYPED);
}

static TgAttr *
parse_attribute(const char *name, const char *text)
{
	TgAttr *attr = tg_attr_tensor(name, parse_attribute_value(text));
	TgTensor *value = &attr->value;
	bool is_string = value->type.dtype == TG_STRING;
	const char *word =
		is_string && value->type.rank == 0 ? tg_string_to_server(*(TgString *) value->data) : NULL;
	bool is_list = value->type.rank == 1 || lists(list_attributes, name);

	if (lists(tensor_attributes, name) || value->type.rank > 1)
	{
		/* JSON can name an element type only inside a string. */
		return tg_attr_tensor(name,
							  tg_tensor_parse(word && strchr(word, ':') ? word : text, TG_UNTYPED));
	}
	if (word != NULL && lists(dtype_attributes, name))
		return tg_attr_int(name, tg_dtype_parse(word));

	if (is_string)
		attr->kind = is_list ? TG_ATTR_STRINGS : TG_ATTR_STRING;
	else if (tg_dtype_is_float(value->type.dtype) || lists(float_attributes, name))
	{
		*value = tg_tensor_convert(value, TG_FLOAT32);
		attr->kind = is_list ? TG_ATTR_FLOATS : TG_ATTR_FLOAT;
	}
	else
	{
		*value = tg_tensor_convert(value, TG_INT64);
		attr->kind = is_list ? TG_ATTR_INTS : TG_ATTR_INT;
	}
	if (is_list)
		value->type = TG_TYPE(value->type.dtype, tg_type_count(&value->type));
	return attr;
}

void
tg_invocation_set(TgInvocation *invocation, const char *name, const char *text)
{
	const char *attribute = tg_spelling_find(invocation->op->attributes, name);
	int position = attribute ? -1 : tg_op_input_position(invocation->op, name);

	/* The builder refuses an unknown attribute, and lists the valid ones. */
	if (position >= 0)
		tg_invocation_set_literal(invocation, position, text);
	else
		invocation->attrs =
			lappend(invocation->attrs, parse_attribute(attribute ? attribute : name, text));
}

/* Split has as many results as it is asked for, and ONNX wants that said. */
static int
settle_split(TgInvocation *invocation, int noutputs)
{
	const TgAttr *count = tg_attr_find(invocation->attrs, "num_outputs");
	const TgValue *lengths =
		list_length(invocation->inputs) > 1 ? lsecond(invocation->inputs) : NULL;

	if (lengths != NULL)
		return (int) Min(Max(tg_type_count(&lengths->known.type), noutputs), PG_INT32_MAX);
	if (count == NULL)
		invocation->attrs = lappend(invocation->attrs, tg_attr_int("num_outputs", noutputs));
	else if (count->kind == TG_ATTR_INT)
		return (int) Min(Max(tg_tensor_get_int(&count->value, 0), noutputs), PG_INT32_MAX);
	return noutputs;
}

TgValue **
tg_invocation_emit(TgInvocation *invocation, int noutputs)
{
	int ninputs = list_length(invocation->inputs);
	TgValue **inputs = palloc(ninputs * sizeof(TgValue *));

	for (int i = 0; i < ninputs; i++)
		inputs[i] = list_nth(invocation->inputs, i);
	if (strcmp(invocation->op->name, "Split") == 0)
		noutputs = settle_split(invocation, noutputs);
	return tg_builder_node(invocation->builder, invocation->op->name, invocation->attrs, ninputs,
						   inputs, Max(noutputs, invocation->op->min_outputs));
}
