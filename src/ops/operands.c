/*
 * operands.c
 *	  Reading the inputs that steer an op: shapes, axes, counts and indexes.
 */
#include "postgres.h"

#include "ops/operands.h"

bool
tg_input_known(const TgNode *node, int input)
{
	const TgValue *value = tg_input(node, input);

	return value == NULL || value->known.data != NULL || tg_type_count(&value->known.type) == 0;
}

bool
tg_inputs_known(const TgNode *node, int first)
{
	for (int input = first; input < node->ninputs; input++)
		if (!tg_input_known(node, input))
			return false;
	return true;
}

const int64 *
tg_input_ints(const TgNode *node, int input, int64 *count)
{
	const TgValue *value = tg_input(node, input);
	int64 *numbers;

	*count = value ? tg_type_count(&value->known.type) : 0;
	if (value == NULL)
		return NULL;

	/* The literal [] is of the default type. */
	if (*count > 0)
		tg_expect_dtype(node, input, TG_INTEGER_TYPES);
	tg_expect_rank(node, input, 0, 1);
	if (value->known.type.dtype == TG_INT64 && *count > 0)
		return value->known.data;
	numbers = tg_memory_allocate(*count * sizeof(int64));
	for (int64 i = 0; i < *count; i++)
		numbers[i] = tg_tensor_get_int(&value->known, i);
	return numbers;
}

const int64 *
tg_input_ints_exactly(const TgNode *node, int input, int64 count)
{
	int64 found;
	const int64 *numbers = tg_input_ints(node, input, &found);

	if (numbers != NULL && found != count)
		tg_node_invalid(node, "wrong length for input %d: expected %lld, found %lld", input + 1,
						(long long) count, (long long) found);
	return numbers;
}

void
tg_expect_single(const TgNode *node, int input)
{
	if (tg_type_count(tg_input_type(node, input)) != 1)
		tg_node_invalid(node, "shape mismatch for input %d: expected one element, found shape %s",
						input + 1, tg_shape_text(tg_input_type(node, input)));
}

static const TgTensor *
single_number(const TgNode *node, int input)
{
	tg_expect_dtype(node, input, TG_NUMBER_OR_BOOL_TYPES);
	tg_expect_single(node, input);
	return &node->inputs[input]->known;
}

int64
tg_input_int(const TgNode *node, int input, int64 fallback)
{
	return tg_input(node, input) ? tg_tensor_get_int(single_number(node, input), 0) : fallback;
}

double
tg_input_double(const TgNode *node, int input, double fallback)
{
	return tg_input(node, input) ? tg_tensor_get_double(single_number(node, input), 0) : fallback;
}

TgType
tg_input_shape(const TgNode *node, int input, TgDtype dtype)
{
	TgType type = {.dtype = dtype};
	int64 rank;
	const int64 *lengths = tg_input_ints(node, input, &rank);

	tg_rank_check(rank);
	for (int axis = 0; axis < rank; axis++)
	{
		if (lengths[axis] < 0)
			tg_node_invalid(node, "input %d holds the negative length %lld", input + 1,
							(long long) lengths[axis]);
		tg_type_append(&type, lengths[axis]);
	}
	tg_type_check(&type);
	return type;
}

uint32
tg_expect_axes(const TgNode *node, const int64 *axes, int64 count, int rank, int *resolved)
{
	uint32 seen = 0;

	for (int64 i = 0; i < count; i++)
	{
		int axis = tg_expect_axis(node, axes[i], rank);

		if (seen & (1U << axis))
			tg_node_invalid(node, "axis %d is given twice", axis);
		seen |= 1U << axis;
		if (resolved != NULL)
			resolved[i] = axis;
	}
	return seen;
}

int64
tg_node_required_int(const TgNode *node, const char *name)
{
	if (!tg_node_has(node, name))
		tg_node_invalid(node, "attribute \"%s\" is required", name);
	return tg_node_int(node, name, 0);
}

TgDtype
tg_node_dtype(const TgNode *node, const char *name, TgDtype fallback)
{
	int64 code =
		fallback == TG_UNTYPED ? tg_node_required_int(node, name) : tg_node_int(node, name, 0);

	if (code == TG_UNTYPED && fallback != TG_UNTYPED)
		return fallback;
	if (!tg_dtype_is_valid(code))
		tg_node_error(node, ERRCODE_FEATURE_NOT_SUPPORTED,
					  "attribute \"%s\" names element type %lld, which is not supported", name,
					  (long long) code);
	return (TgDtype) code;
}

void
tg_type_append(TgType *type, int64 length)
{
	tg_rank_check(type->rank + 1);
	type->dims[type->rank++] = length;
}

void
tg_type_extend(TgType *type, const TgType *other, int from, int to)
{
	for (int axis = from; axis < to; axis++)
		tg_type_append(type, other->dims[axis]);
}

TgValue *
tg_emit_zero(TgBuilder *builder, TgDtype dtype)
{
	return tg_builder_constant(builder, tg_tensor_create(TG_SCALAR_TYPE(dtype)));
}

TgValue *
tg_emit_along(TgBuilder *builder, TgValue *vector, int axis, int rank)
{
	TgType shape = {0};

	while (shape.rank < rank)
		tg_type_append(&shape, shape.rank == axis ? -1 : 1);
	return tg_emit_reshape(builder, vector, shape);
}

TgValue *
tg_emit_expand(TgBuilder *builder, TgValue *value, const TgType *shape)
{
	return tg_emit(builder, "Expand", value, tg_builder_ints(builder, shape->rank, shape->dims));
}

TgValue *
tg_emit_iota(TgBuilder *builder, int64 length)
{
	return tg_emit(builder, "Range", TG_INTS(builder, 0), TG_INTS(builder, length),
				   TG_INTS(builder, 1));
}

void
tg_index_error(const TgNode *node, int64 index, int64 length)
{
	tg_node_error(node, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
				  "index %lld is out of range for an axis of length %lld", (long long) index,
				  (long long) length);
}
