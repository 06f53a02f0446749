/*
 * array.c
 *	  Rules for TensorFlow's ops that make, reshape, split, join and pad tensors.
 */
#include "postgres.h"

#include "frontend/tensorflow/convert.h"

#define X tg_tf_in(node, 0)

TgValue *
tg_tf_pad_rank(const TgTfNode *node, TgValue *value, TgValue *like, int fewer)
{
	TgValue *shape = EMIT("Shape", value);
	TgValue *missing = EMIT("Sub", EMIT("Shape", EMIT("Shape", like)),
							EMIT("Add", EMIT("Shape", shape), INTS(fewer)));

	return RESHAPE(value, CONCAT(shape, EMIT("Expand", INTS(1), missing)));
}

TgValue *
tg_tf_places(const TgTfNode *node, TgValue *length)
{
	return EMIT("Range", tg_builder_scalar(node->builder, TG_INT64, 0), EMIT("Squeeze", length),
				tg_builder_scalar(node->builder, TG_INT64, 1));
}

/* Each gets a node of its own, which carries its name. */
static void
convert_identity(TgTfNode *node)
{
	for (int i = 0; i < (tg_tf_is(node, "IdentityN") ? tg_tf_count(node) : 1); i++)
	{
		if (tg_tf_input(node, i).kind == TG_TF_TENSOR)
			tg_tf_out(node, EMIT("Identity", tg_tf_in(node, i)));
		else
			tg_tf_give(node, node->in[i]);
	}
}

static void
convert_shape(TgTfNode *node)
{
	for (int i = 0; i < tg_tf_count(node); i++)
		tg_tf_out(node, tg_emit_cast(node->builder, EMIT(node->onnx_op, tg_tf_in(node, i)),
									 tg_tf_dtype(node, "out_type", TG_INT32)));
}

static void
convert_rank(TgTfNode *node)
{
	tg_tf_out(node, tg_emit_cast(node->builder, EMIT("Size", EMIT("Shape", X)), TG_INT32));
}

static void
convert_reshape(TgTfNode *node)
{
	tg_tf_out(node, RESHAPE(X, tg_tf_vector(node, 1)));
}

/* The second input is a list of integers, in ONNX too. */
static void
convert_with_list(TgTfNode *node)
{
	tg_tf_out(node, EMIT(node->onnx_op, X, tg_tf_vector(node, 1)));
}

static void
convert_squeeze(TgTfNode *node)
{
	const TgTensor *axes = tg_tf_list(node->def, "squeeze_dims", TG_INT64);

	tg_tf_out(node, EMIT("Squeeze", X,
						 axes->type.dims[0] > 0 ? tg_builder_constant(node->builder, axes) : NULL));
}

static void
convert_transpose(TgTfNode *node)
{
	const TgTensor *given = tg_tf_known_ints(node, 1, -1);
	int64 *order = given->data;
	int64 rank = given->type.dims[0];

	for (int i = 0; i < rank; i++)
		order[i] += order[i] < 0 ? rank : 0;
	tg_tf_out(node, rank < 2 ? X : EMIT_WITH("Transpose", tg_attr_ints("perm", rank, order), X));
}

static void
convert_fill(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Expand", tg_tf_in(node, 1), tg_tf_vector(node, 0)));
}

static void
convert_fill_like(TgTfNode *node)
{
	tg_tf_out(node,
			  EMIT("Expand", tg_tf_scalar(node, tg_tf_is(node, "OnesLike")), EMIT("Shape", X)));
}

static void
convert_concat(TgTfNode *node)
{
	bool packs = tg_tf_is(node, "Pack");
	int first = tg_tf_is(node, "Concat");
	int64 axis = packs ? tg_tf_int(node->def, "axis", 0)
					   : tg_tf_known_int(node, first ? 0 : tg_tf_count(node) - 1);
	int count = tg_tf_count(node) - !packs;
	TgValue **parts = palloc(count * sizeof(TgValue *));

	for (int i = 0; i < count; i++)
		parts[i] =
			packs ? EMIT("Unsqueeze", tg_tf_in(node, i), INTS(axis)) : tg_tf_in(node, first + i);
	tg_tf_out(node, tg_builder_node(node->builder, "Concat", list_make1(tg_attr_int("axis", axis)),
									count, parts, 1)[0]);
}

static int
count_parts(const TgTfNode *node, const char *attribute)
{
	int64 count = tg_tf_int(node->def, attribute, 0);

	if (count < 1 || count > TG_MAX_NODES)
		tg_tf_refuse(node, "it cannot have %lld outputs", (long long) count);
	tg_tf_count_nodes(node->frame->model, count);
	return (int) count;
}

static void
convert_unpack(TgTfNode *node)
{
	TgAttr *axis = tg_attr_int("axis", tg_tf_int(node->def, "axis", 0));
	int count = count_parts(node, "num");

	for (int i = 0; i < count; i++)
		tg_tf_out(node,
				  EMIT_WITH("Gather", axis, X, tg_builder_scalar(node->builder, TG_INT64, i)));
}

static void
emit_split(TgTfNode *node, TgValue *x, int64 axis, TgValue *sizes)
{
	int count = count_parts(node, "num_split");
	List *attrs = list_make1(tg_attr_int("axis", axis));
	TgValue **parts = tg_builder_node(
		node->builder, "Split", sizes ? attrs : lappend(attrs, tg_attr_int("num_outputs", count)),
		2, (TgValue *[]){x, sizes}, count);

	for (int i = 0; i < count; i++)
		tg_tf_out(node, parts[i]);
}

static void
convert_split(TgTfNode *node)
{
	emit_split(node, tg_tf_in(node, 1), tg_tf_known_int(node, 0), NULL);
}

/* One size may be -1, for whatever the others leave. */
static void
convert_split_sizes(TgTfNode *node)
{
	int64 axis = tg_tf_known_int(node, 2);
	TgValue *sizes = tg_tf_vector(node, 1);
	TgValue *length = EMIT("Gather", EMIT("Shape", X), INTS(axis));
	TgValue *rest = EMIT("Sub", length, EMIT("Add", EMIT("ReduceSum", sizes), INTS(1)));

	emit_split(node, X, axis, EMIT("Where", EMIT("Less", sizes, INTS(0)), rest, sizes));
}

/* ONNX lists what goes before every axis, and then what goes after. */
static TgValue *
onnx_pads(const TgTfNode *node, TgValue *pairs)
{
	return EMIT("Reshape", EMIT("Transpose", pairs), INTS(-1));
}

/* Mirroring one element with the edge is the same as repeating the edge. */
static const char *
padding_mode(const TgTfNode *node)
{
	const TgTensor *pads;

	if (!tg_tf_is(node, "MirrorPad"))
		return "constant";
	if (strcmp(tg_tf_string(node->def, "mode", ""), "REFLECT") == 0)
		return "reflect";
	pads = tg_tf_known_ints(node, 1, -1);
	for (int i = 0; i < pads->type.dims[0]; i++)
		if (((const int64 *) pads->data)[i] > 1)
			tg_tf_refuse(node, "SYMMETRIC padding of more than 1 is not supported");
	return "edge";
}

static void
convert_pad(TgTfNode *node)
{
	tg_tf_out(node, EMIT_WITH("Pad", tg_attr_string("mode", padding_mode(node)), X,
							  onnx_pads(node, tg_tf_ints(node, 1)),
							  tg_tf_is(node, "PadV2") ? tg_tf_in(node, 2) : NULL));
}

/* A negative count keeps that whole triangle. */
static void
convert_band_part(TgTfNode *node)
{
	int64 below = tg_tf_known_int(node, 1);
	TgValue *x = X;

	if (below >= 0)
		x = EMIT_WITH("Trilu", tg_attr_int("upper", 1), x,
					  tg_builder_scalar(node->builder, TG_INT64, (double) -below));
	if (tg_tf_known_int(node, 2) >= 0)
		x = EMIT_WITH("Trilu", tg_attr_int("upper", 0), x, tg_tf_ints(node, 2));
	tg_tf_out(node, x);
}

/*
 * The blocks of SpaceToBatchND and BatchToSpaceND, through which TensorFlow dilates a convolution.
 */
typedef struct Blocks
{
	int count;
	TgValue *sizes;
	TgValue *total;
	TgValue *axes;
	TgValue *pads;

	/* From [batch, length 1, block 1, ..., rest] to [block 1, ..., batch, length 1, ..., rest]. */
	int64 order[TG_MAX_RANK];
} Blocks;

static Blocks
read_blocks(const TgTfNode *node)
{
	const TgTensor *sizes = tg_tf_known_ints(node, 1, -1);
	Blocks blocks = {(int) sizes->type.dims[0], tg_builder_constant(node->builder, sizes)};

	tg_rank_check(2 * blocks.count + 2);
	blocks.total = EMIT("ReduceProd", blocks.sizes);
	blocks.axes = tg_builder_ints(node->builder, blocks.count, (int64[]){1, 2, 3});
	blocks.pads = onnx_pads(node, tg_tf_ints(node, 2));
	for (int i = 0; i < blocks.count; i++)
	{
		blocks.order[i] = 2 * i + 2;
		blocks.order[blocks.count + 1 + i] = 2 * i + 1;
	}
	blocks.order[2 * blocks.count + 1] = 2 * blocks.count + 1;
	return blocks;
}

static void
convert_space_to_batch(TgTfNode *node)
{
	Blocks blocks = read_blocks(node);
	TgValue *x = EMIT("Pad", X, blocks.pads, NULL, blocks.axes);
	TgValue *batch = LENGTHS(x, 0, 1);
	TgValue *lengths = EMIT("Div", LENGTHS(x, 1, blocks.count + 1), blocks.sizes);
	TgValue *rest = LENGTHS(x, blocks.count + 1, TG_MAX_RANK);
	TgValue *pairs =
		EMIT_WITH("Concat", tg_attr_int("axis", 1), EMIT("Unsqueeze", lengths, INTS(1)),
				  EMIT("Unsqueeze", blocks.sizes, INTS(1)));

	x = RESHAPE(x, CONCAT(batch, EMIT("Reshape", pairs, INTS(-1)), INTS(-1)));
	x = EMIT_WITH("Transpose", tg_attr_ints("perm", 2 * blocks.count + 2, blocks.order), x);
	tg_tf_out(node, RESHAPE(x, CONCAT(EMIT("Mul", batch, blocks.total), lengths, rest)));
}

static void
convert_batch_to_space(TgTfNode *node)
{
	Blocks blocks = read_blocks(node);
	TgValue *batch = EMIT("Div", LENGTHS(X, 0, 1), blocks.total);
	TgValue *lengths = LENGTHS(X, 1, blocks.count + 1);
	TgValue *x = RESHAPE(X, CONCAT(blocks.sizes, batch, lengths, INTS(-1)));
	int64 back[TG_MAX_RANK];

	for (int i = 0; i < 2 * blocks.count + 2; i++)
		back[blocks.order[i]] = i;
	x = EMIT_WITH("Transpose", tg_attr_ints("perm", 2 * blocks.count + 2, back), x);
	x = RESHAPE(x, CONCAT(batch, EMIT("Mul", lengths, blocks.sizes),
						  LENGTHS(X, blocks.count + 1, TG_MAX_RANK)));
	tg_tf_out(node, EMIT("Pad", x, EMIT("Neg", blocks.pads), NULL, blocks.axes));
}

static void
convert_where(TgTfNode *node)
{
	tg_tf_out(node, EMIT("Transpose", EMIT("NonZero", X)));
}

const TgTfRule tg_tf_array_rules[] = {
	{"CheckNumerics EnsureShape Identity IdentityN PlaceholderWithDefault PreventGradient ReadVariableOp Snapshot StopGradient",
	 convert_identity},
	{"Shape ShapeN VariableShape", convert_shape, "Shape"},
	{"Size", convert_shape},
	{"Rank", convert_rank},
	{"Reshape", convert_reshape},
	{"BroadcastTo", convert_with_list, "Expand"},
	{"ExpandDims", convert_with_list, "Unsqueeze"},
	{"Tile", convert_with_list},
	{"Squeeze", convert_squeeze},
	{"Transpose", convert_transpose},
	{"Fill", convert_fill},
	{"OnesLike ZerosLike", convert_fill_like},
	{"Concat ConcatV2 Pack", convert_concat},
	{"Unpack", convert_unpack},
	{"Split", convert_split},
	{"SplitV", convert_split_sizes},
	{"MirrorPad Pad PadV2", convert_pad},
	{"MatrixBandPart", convert_band_part},
	{"SpaceToBatchND", convert_space_to_batch},
	{"BatchToSpaceND", convert_batch_to_space},
	{"Where", convert_where},
	{NULL},
};
