/*
 * attend.c
 *	  Attend, the internal op that a pass makes of attention: softmax(q k * scale + mask) v.
 *
 * Its inputs are read where they lie. The attributes q, k, v and mask each give a start and four
 * steps, in elements, that view an input as
 *
 *		q		[batch, heads, queries, size]		k		[batch, heads, size, keys]
 *		v		[batch, heads, keys, value size]	mask	[batch, heads, queries, keys]
 *
 * and "shape" is batch, heads, queries, keys, size and value size. Each view has a step of 1 along
 * one of its last two axes; the mask along its keys, unless it is the same for every query. The
 * output is [batch, queries, heads, value size], which is how the next layer wants it.
 */
#include "postgres.h"

#include "kernels/attention.h"
#include "ops/layers/fused.h"

typedef enum Input
{
	QUERIES,
	KEYS,
	VALUES,
	MASK,
	INPUTS
} Input;

typedef struct Steps
{
	int64 start;
	int64 batch;
	int64 head;
	int64 row;
	int64 column;
} Steps;

typedef struct Attend
{
	int64 batch;
	int64 heads;
	int64 queries;
	int64 keys;
	int64 size;
	int64 value_size;
	Steps steps[INPUTS];
	float scale;
	float scales[TG_ATTENTION_QUERIES]; /* the same, for a product */
	bool nan_as_zero;
	const TgProductKernels *products;
	const TgAttentionKernels *kernels;
} Attend;

static bool
infer_attend(TgCall *call)
{
	static const char *const names[] = {"q", "k", "v", "mask"};
	int64 count;
	const int64 *shape = tg_node_ints(call->node, "shape", &count);
	Attend *attend = call->params = palloc(sizeof(Attend));

	*attend = (Attend){shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]};
	for (int i = 0; i < call->ninputs; i++)
	{
		const int64 *steps = tg_node_ints(call->node, names[i], &count);

		attend->steps[i] = (Steps){steps[0], steps[1], steps[2], steps[3], steps[4]};
	}
	call->out[0] =
		TG_TYPE(TG_FLOAT32, attend->batch, attend->queries, attend->heads, attend->value_size);
	return true;
}

static void
prepare_attend(TgCall *call)
{
	Attend *attend = call->params;
	double scores = (double) (attend->batch * attend->heads * attend->queries * attend->keys);

	attend->scale = tg_node_float(call->node, "scale", 1);
	for (int i = 0; i < TG_ATTENTION_QUERIES; i++)
		attend->scales[i] = attend->scale;
	attend->nan_as_zero = tg_node_int(call->node, "nan_as_zero", 0) != 0;
	attend->products = tg_product_kernels(call->isa);
	attend->kernels = tg_attention_kernels(call->isa);
	call->scratch_bytes = TG_PRODUCT_SCRATCH + sizeof(float) * TG_ATTENTION_QUERIES * attend->keys;
	call->cost = tg_product_cost(call, scores * (double) (attend->size + attend->value_size + 20));
	call->kernel = psprintf("%s attention", tg_isa_name(call->isa));
}

/* One head's matrices. The mask may be NULL. */
static void
attend_head(const TgRun *run, const float *const *in, float *out)
{
	const Attend *attend = run->params;
	const Steps *steps = attend->steps;
	bool mask_by_key = steps[MASK].row == 0;
	TgScores scores = {.data = (float *) ((char *) run->scratch + TG_PRODUCT_SCRATCH),
					   .keys = attend->keys,
					   .scale = attend->scale,
					   .mask = mask_by_key ? in[MASK] : NULL,
					   .mask_stride = steps[MASK].column,
					   .nan_as_zero = attend->nan_as_zero};
	TgProduct scoring = {.rows = attend->keys,
						 .a = in[KEYS],
						 .a_rows.stride = steps[KEYS].column,
						 .a_depth.stride = steps[KEYS].row,
						 .b = {.depth = attend->size,
							   .depth_stride = steps[QUERIES].column,
							   .column_stride = steps[QUERIES].row},
						 .c = scores.data,
						 .c_stride = TG_ATTENTION_QUERIES,
						 .scratch = run->scratch,
						 .poll = tg_poll_interrupts};
	TgProduct weighing = {.a = scores.data,
						  .a_rows.stride = 1,
						  .a_depth.stride = TG_ATTENTION_QUERIES,
						  .b = {in[VALUES], attend->keys, attend->value_size, TG_LAYOUT_STRIDED,
								steps[VALUES].row, steps[VALUES].column},
						  .c_stride = attend->heads * attend->value_size,
						  .scratch = run->scratch,
						  .poll = tg_poll_interrupts};

	for (int64 first = 0; first < attend->queries; first += TG_ATTENTION_QUERIES)
	{
		scores.queries = Min(TG_ATTENTION_QUERIES, attend->queries - first);
		if (in[MASK] != NULL && !mask_by_key)
		{
			attend->products->transpose(scores.queries, attend->keys,
										in[MASK] + first * steps[MASK].row, steps[MASK].row,
										scores.data, TG_ATTENTION_QUERIES);
			scoring.addend = scores.data;
			scoring.scale = attend->scales;
			scores.scale = 1;
		}
		scoring.b.data = in[QUERIES] + first * steps[QUERIES].row;
		scoring.b.columns = weighing.rows = scores.queries;
		weighing.c = out + first * weighing.c_stride;
		attend->products->multiply(&scoring);
		attend->kernels->softmax(&scores);
		attend->products->multiply(&weighing);
	}
}

/* A text without padding has such a mask. */
static bool
masks_nothing(const TgOperand *mask)
{
	return tg_bytes_are_zero(mask->data, tg_type_bytes(mask->type));
}

static void
run_attend(const TgRun *run)
{
	const Attend *attend = run->params;
	int ninputs = run->ninputs > MASK && !masks_nothing(&run->in[MASK]) ? INPUTS : MASK;

	for (int64 member = 0; member < attend->batch; member++)
		for (int64 head = 0; head < attend->heads; head++)
		{
			const float *in[INPUTS] = {0};

			for (int i = 0; i < ninputs; i++)
				in[i] = (const float *) run->in[i].data + attend->steps[i].start +
						member * attend->steps[i].batch + head * attend->steps[i].head;
			attend_head(run, in,
						(float *) run->out[0].data +
							(member * attend->queries * attend->heads + head) * attend->value_size);
		}
}

static const TgOp attend_ops[] = {
	{.name = "Attend",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = MASK,
	 .max_inputs = INPUTS,
	 .attributes = "shape q k v mask scale nan_as_zero",
	 .flags = TG_OP_INTERNAL,
	 .infer = infer_attend,
	 .prepare = prepare_attend,
	 .run = run_attend},
};

TG_REGISTER_OPS(attend_ops);
