/*
 * sort.c
 *	  Ops that put elements in order: TopK and Unique.
 *
 * Numbers of every type are compared as unsigned keys. NaN is above all else, and among equals the
 * earlier comes first.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/gradient.h"
#include "ops/operands.h"

#define TOP_BIT (UINT64CONST(1) << 63)

static inline uint64
key_of_float(double number)
{
	uint64 bits;

	/* This makes the two zeros one. */
	number += 0.0;
	memcpy(&bits, &number, sizeof(bits));
	return isnan(number) ? PG_UINT64_MAX : bits ^ (-(bits >> 63) | TOP_BIT);
}

static pg_attribute_always_inline uint64
key_at(const void *data, TgDtype dtype, int64 i)
{
	switch (dtype)
	{
#define FLOAT_KEY(dtype, T, name)                                                                  \
	case dtype:                                                                                    \
		return key_of_float(((const T *) data)[i]);
#define SIGNED_KEY(dtype, T, name)                                                                 \
	case dtype:                                                                                    \
		return (uint64) ((const T *) data)[i] ^ TOP_BIT;
#define UNSIGNED_KEY(dtype, T, name)                                                               \
	case dtype:                                                                                    \
		return ((const T *) data)[i];
		TG_FLOAT_DTYPES(FLOAT_KEY)
		TG_SIGNED_DTYPES(SIGNED_KEY)
		TG_UNSIGNED_DTYPES(UNSIGNED_KEY)
		default:
			return ((const uint8 *) data)[i];
	}
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

typedef struct Candidate
{
	uint64 key;
	int64 index;
} Candidate;

#define ST_SORT sort_candidates
#define ST_ELEMENT_TYPE Candidate
#define ST_COMPARE(a, b)                                                                           \
	((a)->key != (b)->key ? ORDER((a)->key, (b)->key) : ORDER((a)->index, (b)->index))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Up to this many winners are kept in order as they are found. */
#define FEW 32

typedef struct TopK
{
	int64 outer;
	int64 length;
	int64 inner;
	int64 k;
	int64 room;	 /* for candidates */
	uint64 flip; /* of a key's bits, so that the winners have the smallest */
} TopK;

static bool
infer_top_k(TgCall *call)
{
	const TgNode *node = call->node;
	const TgType *in = &call->in[0]->type;
	int axis = tg_expect_axis(node, tg_node_int(node, "axis", -1), in->rank);
	TopK *plan = palloc(sizeof(TopK));

	tg_expect_dtype(node, 0, TG_NUMBER_OR_BOOL_TYPES);
	tg_expect_dtype(node, 1, TG_INTEGER_TYPES);
	if (!tg_input_known(node, 1))
		return false;
	*plan = (TopK){
		.outer = tg_type_span(in, 0, axis),
		.length = in->dims[axis],
		.inner = tg_type_span(in, axis + 1, in->rank),
		.k = tg_input_int(node, 1, 0),
		.flip = tg_node_int(node, "largest", 1) ? PG_UINT64_MAX : 0,
	};
	if (plan->k < 0 || plan->k > plan->length)
		tg_node_invalid(node, "cannot take %lld elements from an axis of length %lld",
						(long long) plan->k, (long long) plan->length);
	plan->room = Min(2 * plan->k, plan->length);
	call->params = plan;
	call->scratch_bytes = plan->room * sizeof(Candidate);
	for (int i = 0; i < call->noutputs; i++)
	{
		call->out[i] = *in;
		call->out[i].dtype = i == 0 ? in->dtype : TG_INT64;
		call->out[i].dims[axis] = plan->k;
	}
	return true;
}

/* Leaves the winners of a line first in best. Once k are known, most elements fail one test. */
static pg_attribute_always_inline void
select_line(const TopK *plan, Candidate *best, const void *line, TgDtype dtype)
{
	const int64 k = plan->k, length = plan->length, inner = plan->inner;
	const uint64 flip = plan->flip;
	uint64 bar = 0;
	bool barred = false;
	int64 count = 0;

	for (int64 i = 0; i < length; i++)
	{
		Candidate next = {key_at(line, dtype, i * inner) ^ flip, i};

		if (likely(barred && next.key >= bar))
			continue;
		if (k <= FEW)
		{
			int64 place = count < k ? count++ : k - 1;

			for (; place > 0 && best[place - 1].key > next.key; place--)
				best[place] = best[place - 1];
			best[place] = next;
			if (count < k)
				continue;
		}
		else
		{
			best[count++] = next;
			if (count < plan->room)
				continue;
			sort_candidates(best, count);
			count = k;
		}
		bar = best[k - 1].key;
		barred = true;
	}
	if (count > k)
		sort_candidates(best, count);
}

static void
run_top_k(const TgRun *run)
{
	const TopK *plan = run->params;
	TgDtype dtype = run->in[0].type->dtype;
	size_t size = tg_dtype_size(dtype);
	Candidate *best = run->scratch;

	for (int64 slice = 0; slice < run->rows * plan->outer; slice++)
		for (int64 column = 0; column < plan->inner; column++)
		{
			const char *line =
				(char *) run->in[0].data + (slice * plan->length * plan->inner + column) * size;

			CHECK_FOR_INTERRUPTS();
			if (dtype == TG_FLOAT32)
				select_line(plan, best, line, TG_FLOAT32);
			else
				select_line(plan, best, line, dtype);
			for (int64 i = 0; i < plan->k; i++)
			{
				int64 at = (slice * plan->k + i) * plan->inner + column;

				memcpy((char *) run->out[0].data + at * size,
					   line + best[i].index * plan->inner * size, size);
				if (run->noutputs > 1)
					((int64 *) run->out[1].data)[at] = best[i].index;
			}
		}
}

/* A tensor as [outer, length, inner], whose length slices are compared. */
typedef struct Slices
{
	const TgTensor *tensor;
	int64 outer;
	int64 length;
	int64 inner;
} Slices;

static int
compare_elements(const TgTensor *tensor, int64 i, int64 j)
{
	const TgString *strings = tensor->data;
	int order = 0;

	if (tensor->type.dtype != TG_STRING)
	{
		uint64 a = key_at(tensor->data, tensor->type.dtype, i);
		uint64 b = key_at(tensor->data, tensor->type.dtype, j);

		return ORDER(a, b);
	}
	if (strings[i].length > 0 && strings[j].length > 0)
		order =
			memcmp(strings[i].bytes, strings[j].bytes, Min(strings[i].length, strings[j].length));
	return order != 0 ? order : ORDER(strings[i].length, strings[j].length);
}

static int
compare_slices(const void *left, const void *right, void *argument)
{
	const Slices *slices = argument;
	int64 a = *(const int64 *) left * slices->inner, b = *(const int64 *) right * slices->inner;
	int64 line = slices->length * slices->inner;
	int order = 0;

	CHECK_FOR_INTERRUPTS();
	for (int64 start = 0; order == 0 && start < slices->outer * line; start += line)
		for (int64 i = start; order == 0 && i < start + slices->inner; i++)
			order = compare_elements(slices->tensor, i + a, i + b);
	return order;
}

static int64 *
create_numbers(int64 count)
{
	return tg_tensor_create(TG_TYPE(TG_INT64, count))->data;
}

/*
 * Returns the slices' numbers in sorted order, and gives each slice the first one that equals it.
 */
static int64 *
group_slices(Slices *slices, int64 *leaders)
{
	int64 *order = create_numbers(slices->length);

	for (int64 i = 0; i < slices->length; i++)
		order[i] = i;
	qsort_arg(order, slices->length, sizeof(int64), compare_slices, slices);
	for (int64 start = 0, end; start < slices->length; start = end)
	{
		int64 leader = order[start];

		for (end = start + 1;
			 end < slices->length && compare_slices(&order[start], &order[end], slices) == 0; end++)
			leader = Min(leader, order[end]);
		for (int64 i = start; i < end; i++)
			leaders[order[i]] = leader;
	}
	return order;
}

static void
emit_unique(TgBuilder *builder, const TgNode *node, Slices *slices, TgValue **outputs)
{
	bool sorted = tg_node_int(node, "sorted", 1) != 0;
	int64 *leaders = create_numbers(slices->length), *firsts = create_numbers(slices->length);
	int64 *groups = create_numbers(slices->length), *counts = create_numbers(slices->length);
	int64 *order = group_slices(slices, leaders);
	int64 ngroups = 0;

	for (int64 i = 0; i < slices->length; i++)
	{
		int64 slice = sorted ? order[i] : i;

		if (leaders[slice] == slice)
		{
			groups[slice] = ngroups;
			firsts[ngroups++] = slice;
		}
	}
	for (int64 i = 0; i < slices->length; i++)
		counts[groups[i] = groups[leaders[i]]]++;
	outputs[1] = tg_builder_ints(builder, ngroups, firsts);
	outputs[2] = tg_builder_ints(builder, slices->length, groups);
	outputs[3] = tg_builder_ints(builder, ngroups, counts);
}

static bool
expand_unique(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	TgValue *x = node->inputs[0];
	TgValue *all[4];
	const TgType *type;
	int axis = 0;

	if (tg_node_has(node, "axis"))
		axis = tg_expect_axis(node, tg_node_int(node, "axis", 0), x->known.type.rank);
	if (!tg_input_known(node, 0))
		return false;
	if (!tg_node_has(node, "axis"))
		x = tg_emit_along(builder, x, 0, 1);
	type = &x->known.type;
	emit_unique(builder, node,
				&(Slices){&node->inputs[0]->known, tg_type_span(type, 0, axis), type->dims[axis],
						  tg_type_span(type, axis + 1, type->rank)},
				all);
	all[0] = tg_emit_with(builder, "Gather", TG_AXIS(axis), x, all[1]);
	memcpy(outputs, all, node->noutputs * sizeof(TgValue *));
	return true;
}

static const TgOp sort_ops[] = {
	{.name = "TopK",
	 .min_inputs = 2,
	 .max_inputs = 2,
	 .max_outputs = 2,
	 .attributes = "axis largest sorted",
	 .flags = TG_OP_MANY_ROWS,
	 .infer = infer_top_k,
	 .run = run_top_k,
	 .gradient = tg_gradient_top_k},
	{.name = "Unique",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .max_outputs = 4,
	 .attributes = "axis sorted",
	 .expand = expand_unique},
};

TG_REGISTER_OPS(sort_ops);
