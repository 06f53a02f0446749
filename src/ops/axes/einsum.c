/*
 * einsum.c
 *	  Einsum, as transposes, sums and matrix products, taken from left to right.
 *
 * Every axis has a label. Those that an ellipsis stands for are numbered from the right, below the
 * letters. Axes of length 1 are dropped at the start and put back at the end, which is all that
 * broadcasting needs.
 */
#include "postgres.h"

#include "ops/operands.h"

#define NLABELS (TG_MAX_RANK + 52)
#define BIT(label) (UINT64CONST(1) << (label))

typedef struct Term
{
	TgValue *value;
	int rank;
	int labels[TG_MAX_RANK];
} Term;

typedef struct Einsum
{
	TgBuilder *builder;
	const TgNode *node;
	const char *equation;
	const char *at;
	int64 lengths[NLABELS];
	int uses[NLABELS];
} Einsum;

static TG_NORETURN void
invalid(const Einsum *sum, const char *problem)
{
	tg_node_invalid(sum->node, "invalid equation \"%s\": %s", tg_name_text(sum->equation), problem);
}

static void
add_label(Term *term, int label)
{
	tg_rank_check(term->rank + 1);
	term->labels[term->rank++] = label;
}

static uint64
labels_of(const Term *term)
{
	uint64 labels = 0;

	for (int axis = 0; axis < term->rank; axis++)
		labels |= BIT(term->labels[axis]);
	return labels;
}

/* -1 if it is no letter. */
static int
label_of(char letter)
{
	return letter >= 'A' && letter <= 'Z'	? TG_MAX_RANK + letter - 'A'
		   : letter >= 'a' && letter <= 'z' ? TG_MAX_RANK + 26 + letter - 'a'
											: -1;
}

static bool
take(Einsum *sum, const char *token)
{
	bool found;

	sum->at += strspn(sum->at, " ");
	found = strncmp(sum->at, token, strlen(token)) == 0;
	sum->at += found ? strlen(token) : 0;
	return found;
}

static void
parse_letters(Einsum *sum, Term *term)
{
	for (; *sum->at == ' ' || label_of(*sum->at) >= 0; sum->at++)
		if (*sum->at != ' ')
			add_label(term, label_of(*sum->at));
}

static void
add_unnamed(Term *term, int count)
{
	while (count > 0)
		add_label(term, --count);
}

/* An ellipsis stands for what the letters leave of rank, or else for this many unnamed axes. */
static Term
parse_term(Einsum *sum, int rank, int unnamed)
{
	Term term = {0}, tail = {0};

	parse_letters(sum, &term);
	if (!take(sum, "..."))
		return term;
	parse_letters(sum, &tail);
	add_unnamed(&term, rank >= 0 ? rank - term.rank - tail.rank : unnamed);
	for (int axis = 0; axis < tail.rank; axis++)
		add_label(&term, tail.labels[axis]);
	return term;
}

static Term
parse_input(Einsum *sum, int input)
{
	const TgType *type = tg_input_type(sum->node, input);
	Term term;

	if (input > 0 && !take(sum, ","))
		invalid(sum, psprintf("expected terms for %d inputs", sum->node->ninputs));
	term = parse_term(sum, type->rank, 0);
	if (term.rank != type->rank)
		invalid(sum, psprintf("term %d does not fit shape %s", input + 1, tg_shape_text(type)));
	for (int axis = 0; axis < term.rank; axis++)
	{
		int64 *length = &sum->lengths[term.labels[axis]];

		if (sum->uses[term.labels[axis]]++ == 0 || *length == 1)
			*length = type->dims[axis];
		if (type->dims[axis] != *length && type->dims[axis] != 1)
			invalid(sum, psprintf("expected length %lld for axis %d of input %d, found shape %s",
								  (long long) *length, axis, input + 1, tg_shape_text(type)));
	}
	term.value = sum->node->inputs[input];
	return term;
}

static Term
parse_output(Einsum *sum)
{
	Term term = {0};
	int unnamed = 0;
	uint64 seen = 0;

	while (unnamed < TG_MAX_RANK && sum->uses[unnamed] > 0)
		unnamed++;
	if (take(sum, "->"))
		term = parse_term(sum, -1, unnamed);
	else
	{
		add_unnamed(&term, unnamed);
		for (int label = TG_MAX_RANK; label < NLABELS; label++)
			if (sum->uses[label] == 1)
				add_label(&term, label);
	}
	if (*sum->at != '\0')
		invalid(sum, psprintf("unexpected text at byte %d", (int) (sum->at - sum->equation) + 1));
	for (int axis = 0; axis < term.rank; seen |= BIT(term.labels[axis++]))
		if (sum->uses[term.labels[axis]] == 0 || (seen & BIT(term.labels[axis])))
			invalid(sum, "each letter of the output must be in an input, and in the output once");
	return term;
}

static TgType
shape_of(const Einsum *sum, const Term *term)
{
	TgType shape = {0};

	for (int axis = 0; axis < term->rank; axis++)
		tg_type_append(&shape, sum->lengths[term->labels[axis]]);
	return shape;
}

/* Adds those labels of from that are in a set, and returns the product of their lengths. */
static int64
add_labels(const Einsum *sum, Term *term, const Term *from, uint64 set)
{
	int64 count = 1;

	for (int axis = 0; axis < from->rank; axis++)
		if (set & BIT(from->labels[axis]))
		{
			add_label(term, from->labels[axis]);
			count *= sum->lengths[from->labels[axis]];
		}
	return count;
}

/* order has the term's labels, each as often as the term has it. */
static TgValue *
emit_in_order(const Einsum *sum, const Term *term, const Term *order)
{
	int64 perm[TG_MAX_RANK];
	uint32 taken = 0;
	bool moves = false;

	for (int axis = 0; axis < order->rank; axis++)
	{
		int from = 0;

		while (term->labels[from] != order->labels[axis] || (taken & (1U << from)))
			from++;
		taken |= 1U << from;
		perm[axis] = from;
		moves |= from != axis;
	}
	if (!moves)
		return term->value;
	return tg_emit_with(sum->builder, "Transpose",
						list_make1(tg_attr_ints("perm", order->rank, perm)), term->value);
}

/* Of two axes of length n made one, every (n + 1)th element is on the diagonal. */
static Term
take_diagonal(const Einsum *sum, const Term *term, int label)
{
	TgBuilder *builder = sum->builder;
	Term order = {0};
	TgValue *moved;
	TgType joined;

	add_labels(sum, &order, term, ~BIT(label));
	add_labels(sum, &order, term, BIT(label));
	moved = emit_in_order(sum, term, &order);
	order.rank--;
	joined = shape_of(sum, &order);
	joined.dims[order.rank - 1] *= sum->lengths[label];
	order.value = tg_emit(builder, "Slice", tg_emit_reshape(builder, moved, joined),
						  TG_INTS(builder, 0), TG_INTS(builder, PG_INT64_MAX), TG_INTS(builder, -1),
						  TG_INTS(builder, sum->lengths[label] + 1));
	return order;
}

/* Leaves no axis of length 1 and no label twice. */
static Term
simplify(const Einsum *sum, const Term *given)
{
	Term term = {0};

	for (int axis = 0; axis < given->rank; axis++)
		if (given->value->known.type.dims[axis] != 1)
			add_label(&term, given->labels[axis]);
	term.value = tg_emit_reshape(sum->builder, given->value, shape_of(sum, &term));
	for (int axis = 0; axis < term.rank; axis++)
		for (int other = 0; other < axis; other++)
			if (term.labels[other] == term.labels[axis])
			{
				term = take_diagonal(sum, &term, term.labels[axis]);
				axis = 0;
			}
	return term;
}

static Term
sum_all_but(const Einsum *sum, const Term *term, uint64 kept)
{
	Term result = {term->value};
	int64 axes[TG_MAX_RANK];
	int count = 0;

	add_labels(sum, &result, term, kept);
	for (int axis = 0; axis < term->rank; axis++)
		if (!(kept & BIT(term->labels[axis])))
			axes[count++] = axis;
	if (count > 0)
		result.value =
			tg_emit_with(sum->builder, "ReduceSum", list_make1(tg_attr_int("keepdims", 0)),
						 term->value, tg_builder_ints(sum->builder, count, axes));
	return result;
}

/* As [batch, rows, depth] times [batch, depth, columns]. */
static Term
multiply(const Einsum *sum, const Term *first, const Term *second, uint64 kept)
{
	TgBuilder *builder = sum->builder;
	Term a = sum_all_but(sum, first, kept | labels_of(second));
	Term b = sum_all_but(sum, second, kept | labels_of(first));
	uint64 shared = labels_of(&a) & labels_of(&b);
	Term a_order = {0}, b_order, result;
	int64 batch, rows, depth, columns;
	TgValue *left, *right;

	batch = add_labels(sum, &a_order, &a, shared & kept);
	b_order = a_order;
	rows = add_labels(sum, &a_order, &a, ~shared);
	result = a_order;
	depth = add_labels(sum, &a_order, &a, shared & ~kept);
	add_labels(sum, &b_order, &a, shared & ~kept);
	columns = add_labels(sum, &b_order, &b, ~shared);
	add_labels(sum, &result, &b, ~shared);

	left =
		tg_emit_reshape(builder, emit_in_order(sum, &a, &a_order), TG_TYPE(0, batch, rows, depth));
	right = tg_emit_reshape(builder, emit_in_order(sum, &b, &b_order),
							batch == 1 ? TG_TYPE(0, depth, columns)
									   : TG_TYPE(0, batch, depth, columns));
	result.value =
		tg_emit_reshape(builder, tg_emit(builder, depth == 1 ? "Mul" : "MatMul", left, right),
						shape_of(sum, &result));
	return result;
}

static bool
expand_einsum(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	Einsum sum = {builder, node, tg_node_string(node, "equation", NULL)};
	Term *terms = palloc(sizeof(Term) * node->ninputs);
	uint64 *needed = palloc(sizeof(uint64) * node->ninputs); /* after each term is taken in */
	Term output, result, order = {0};

	if ((sum.at = sum.equation) == NULL)
		tg_node_invalid(node, "attribute \"equation\" is required");
	for (int i = 0; i < node->ninputs; i++)
	{
		tg_expect_dtype(node, i,
						i == 0 ? TG_NUMERIC_TYPES : TG_DTYPE_BIT(tg_input_type(node, 0)->dtype));
		terms[i] = parse_input(&sum, i);
	}
	output = parse_output(&sum);
	for (int i = node->ninputs - 1; i >= 0; i--)
	{
		needed[i] =
			i == node->ninputs - 1 ? labels_of(&output) : needed[i + 1] | labels_of(&terms[i + 1]);
		terms[i] = simplify(&sum, &terms[i]);
	}
	result = sum_all_but(&sum, &terms[0], node->ninputs > 1 ? PG_UINT64_MAX : needed[0]);
	for (int i = 1; i < node->ninputs; i++)
		result = multiply(&sum, &result, &terms[i], needed[i]);
	add_labels(&sum, &order, &output, labels_of(&result));
	outputs[0] =
		tg_emit_reshape(builder, emit_in_order(&sum, &result, &order), shape_of(&sum, &output));
	return true;
}

static const TgOp einsum_ops[] = {
	{.name = "Einsum",
	 .min_inputs = 1,
	 .max_inputs = TG_VARIADIC,
	 .attributes = "equation",
	 .expand = expand_einsum},
};

TG_REGISTER_OPS(einsum_ops);
