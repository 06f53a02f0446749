/*
 * dense.c
 *	  Dense, the internal op that computes every matrix product. See fused.h.
 *
 * float32 takes our own kernel, which matches OpenBLAS on large matrices, beats it on small ones
 * and fuses what follows. OpenBLAS takes float64 and the largest float32 products, but never a
 * scored row: it sums in another order as the number of rows changes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/blas.h"
#include "ops/layers/fused.h"
#include "ops/shapes/view.h"
#include "ops/store.h"

/* The side of the cubes that a product is cut into between checks for interrupts. */
#define BLAS_BLOCK 1024
#define BLAS_DEPTH 512 /* half a cube; OpenBLAS cuts the depth finer than that anyway */
#define PLAIN_BLOCK 256

/* The multiply-adds from which OpenBLAS is worth its overhead. */
#define BLAS_FLOAT64_WORK 4096.0
#define BLAS_FLOAT32_WORK 5e8

typedef struct Dense
{
	TgDtype dtype;
	int64 rows; /* of each product */
	int64 depth;
	int64 columns;
	bool a_transposed;
	bool b_transposed;

	/* The axes that hold many products, and how many matrices each operand moves along each. */
	int64 products;
	int rank;
	int64 dims[TG_MAX_RANK];
	int64 a_steps[TG_MAX_RANK];
	int64 b_steps[TG_MAX_RANK];

	const TgProductKernels *kernels; /* NULL unless our float32 kernel runs it */
	const TgBlas *blas;				 /* else this, or else the next */
	void (*plainly)(const TgPlainProduct *product);
	const void *turned; /* float64 weights that came transposed, and no longer are */
	TgWeights weights;	/* with data if they are packed */
	TgClamp clamp;
} Dense;

/* Products never overlap, so they share this. Allocating it would outweigh a small one. */
static char scratch[TG_PRODUCT_SCRATCH] pg_attribute_aligned(TG_ALIGNMENT);

/* The last two axes of an operand after its transposition; a vector is a row or a column. */
static void
matrix_shape(const TgType *type, bool transposed, bool is_column, int64 *height, int64 *width)
{
	int64 last = type->dims[type->rank - 1];

	if (type->rank == 1)
	{
		*height = is_column ? last : 1;
		*width = is_column ? 1 : last;
		return;
	}
	*height = transposed ? last : type->dims[type->rank - 2];
	*width = transposed ? type->dims[type->rank - 2] : last;
}

static TgType
batch_shape(TgType type)
{
	type.rank = Max(type.rank - 2, 0);
	return type;
}

static void
batch_steps(const TgType *batch, int rank, int64 *steps)
{
	for (int axis = 0; axis < rank; axis++)
	{
		int own = axis - (rank - batch->rank);

		steps[axis] =
			own < 0 || batch->dims[own] == 1 ? 0 : tg_type_span(batch, own + 1, batch->rank);
	}
}

static TgType
describe(const TgNode *node, Dense *dense)
{
	const TgType *a = &node->inputs[TG_FUSED_DATA]->known.type;
	const TgType *b = &node->inputs[TG_FUSED_WEIGHTS]->known.type;
	TgType a_batch = batch_shape(*a);
	TgType b_batch = batch_shape(*b);
	TgType out = {.dtype = a->dtype};
	int64 b_depth;

	tg_expect_dtype(node, 0, TG_NUMERIC_TYPES);
	tg_expect_dtype(node, 1, TG_DTYPE_BIT(a->dtype));
	tg_expect_rank(node, 0, 1, TG_MAX_RANK);
	tg_expect_rank(node, 1, 1, TG_MAX_RANK);
	dense->dtype = a->dtype;
	dense->a_transposed = tg_node_int(node, "transA", 0) != 0;
	dense->b_transposed = tg_node_int(node, "transB", 0) != 0;
	matrix_shape(a, dense->a_transposed, false, &dense->rows, &dense->depth);
	matrix_shape(b, dense->b_transposed, true, &b_depth, &dense->columns);
	if (b_depth != dense->depth)
		tg_node_error(
			node, ERRCODE_INVALID_PARAMETER_VALUE,
			"shape mismatch in the product of %s%s and %s%s: expected %lld rows on the right, found %lld",
			tg_shape_text(a), dense->a_transposed ? " transposed" : "", tg_shape_text(b),
			dense->b_transposed ? " transposed" : "", (long long) dense->depth,
			(long long) b_depth);
	if (!tg_shape_broadcast(&a_batch, &b_batch, &out))
		tg_node_error(
			node, ERRCODE_INVALID_PARAMETER_VALUE,
			"shape mismatch in the product of %s and %s: the leading axes do not broadcast",
			tg_shape_text(a), tg_shape_text(b));

	dense->rank = out.rank;
	memcpy(dense->dims, out.dims, sizeof(out.dims));
	batch_steps(&a_batch, out.rank, dense->a_steps);
	batch_steps(&b_batch, out.rank, dense->b_steps);
	if (a->rank > 1)
		out.dims[out.rank++] = dense->rows;
	if (b->rank > 1)
		out.dims[out.rank++] = dense->columns;
	tg_type_check(&out);
	dense->products = tg_type_span(&out, 0, dense->rank);

	/* A single row or column is its own transpose, and the kernels like it contiguous. */
	dense->a_transposed &= dense->rows > 1 && dense->depth > 1;
	dense->b_transposed |= dense->columns == 1;

	/* Products that share their right-hand side are one taller product. */
	if (tg_type_count(&b_batch) == 1 && !dense->a_transposed)
	{
		dense->rows *= dense->products;
		dense->products = 1;
		dense->rank = 0;
	}
	return out;
}

TgType
tg_dense_type(const TgNode *node)
{
	Dense dense;

	return describe(node, &dense);
}

static bool
infer_dense(TgCall *call)
{
	call->params = palloc0(sizeof(Dense));
	call->out[0] = describe(call->node, call->params);
	return true;
}

static const TgBlas *
choose_blas(const TgCall *call, const Dense *dense)
{
	double work = (double) dense->rows * (double) dense->depth * (double) dense->columns;

	if (call->purpose == TG_PURPOSE_ROWS ||
		Max(dense->rows, Max(dense->depth, dense->columns)) > PG_INT32_MAX)
		return NULL;
	if (dense->dtype == TG_FLOAT64)
		return work >= BLAS_FLOAT64_WORK ? tg_blas() : NULL;
	if (dense->dtype != TG_FLOAT32 || work < BLAS_FLOAT32_WORK ||
		Min(dense->rows, Min(dense->depth, dense->columns)) < BLAS_BLOCK / 2 ||
		call->ninputs > TG_FUSED_BIAS || dense->clamp.active)
		return NULL;
	return tg_blas()->isa >= call->isa ? tg_blas() : NULL;
}

static void
prepare_float32(TgCall *call, Dense *dense, bool packs)
{
	const TgTensor *b = call->in[TG_FUSED_WEIGHTS];

	dense->kernels = tg_product_kernels(call->isa);
	dense->weights = tg_weights(NULL, dense->depth, dense->columns, dense->b_transposed);
	if (packs)
		dense->weights =
			tg_pack_weights(call, TG_FUSED_WEIGHTS,
							tg_weights(b->data, dense->depth, dense->columns, dense->b_transposed),
							!dense->a_transposed, tg_node_int(call->node, "bfloat16", 0) != 0);
	call->kernel = psprintf("%s %sproduct", tg_isa_name(call->isa),
							dense->weights.layout == TG_LAYOUT_BFLOAT16 ? "bfloat16 "
							: packs										? "packed "
																		: "");
}

static void
pack_turned(TgPacker *packer, const void *argument)
{
	const TgCall *call = argument;
	const Dense *dense = call->params;
	TgView view = {.rank = 2, .dims = {dense->depth, dense->columns}, .steps = {1, dense->depth}};
	const TgTensor *b = call->in[TG_FUSED_WEIGHTS];

	tg_copy_run(tg_copy_plan(view, TG_FLOAT64), tg_packer_allocate(packer, tg_type_bytes(&b->type)),
				b->data, 0, 1);
}

static void
prepare_plainly(TgCall *call, Dense *dense, bool packs)
{
	call->kernel = "plain product";
	dense->plainly = tg_product_plain;
	if (dense->dtype != TG_FLOAT64)
		return;
	if (dense->b_transposed && dense->columns > 1)
	{
		if (!packs)
			return;
		dense->turned = tg_call_pack(call, 1U << TG_FUSED_WEIGHTS, "turned", pack_turned, call);
	}
	dense->b_transposed = false;
	dense->plainly = tg_product_float64_kernels(call->isa)->multiply;
	call->kernel = psprintf("%s product", tg_isa_name(call->isa));
}

static void
prepare_dense(TgCall *call)
{
	Dense *dense = call->params;
	const TgTensor *b = call->in[TG_FUSED_WEIGHTS];
	double work = (double) tg_type_count(&call->out[0]) * (double) dense->depth;
	bool packs = tg_call_can_pack(call, TG_FUSED_WEIGHTS) &&
				 tg_type_count(&b->type) == dense->depth * dense->columns;

	dense->clamp = tg_fused_clamp(call->node);
	dense->blas = packs && dense->dtype == TG_FLOAT32 ? NULL : choose_blas(call, dense);
	call->cost = dense->dtype == TG_FLOAT32 ? tg_product_cost(call, work) + 2 : work / 2;
	if (dense->blas != NULL)
		call->kernel = "openblas";
	else if (dense->dtype == TG_FLOAT32)
		prepare_float32(call, dense, packs);
	else
		prepare_plainly(call, dense, packs);
}

static void
multiply_by_blas(const Dense *dense, const TgPlainProduct *p)
{
	int a_form = dense->a_transposed ? TG_BLAS_TRANSPOSED : TG_BLAS_AS_IS;
	int b_form = dense->b_transposed ? TG_BLAS_TRANSPOSED : TG_BLAS_AS_IS;
	int lda = (int) p->a_strides[dense->a_transposed];
	int ldb = (int) p->b_strides[dense->b_transposed];

	if (dense->dtype == TG_FLOAT32)
		dense->blas->sgemm(TG_BLAS_ROW_MAJOR, a_form, b_form, (int) p->rows, (int) p->columns,
						   (int) p->depth, 1, p->a, lda, p->b, ldb, p->accumulate, p->c,
						   (int) p->c_stride);
	else if (p->columns == 1 && !dense->a_transposed)
		dense->blas->dgemv(TG_BLAS_ROW_MAJOR, a_form, (int) p->rows, (int) p->depth, 1, p->a, lda,
						   p->b, (int) p->b_strides[0], p->accumulate, p->c, (int) p->c_stride);
	else
		dense->blas->dgemm(TG_BLAS_ROW_MAJOR, a_form, b_form, (int) p->rows, (int) p->columns,
						   (int) p->depth, 1, p->a, lda, p->b, ldb, p->accumulate, p->c,
						   (int) p->c_stride);
}

static void
multiply_in_blocks(const Dense *dense, int64 rows, const char *a, const char *b, char *c)
{
	int64 block = dense->blas ? BLAS_BLOCK : PLAIN_BLOCK;
	int64 depth = dense->blas && dense->columns > 1 ? BLAS_DEPTH : block;
	int64 size = (int64) tg_dtype_size(dense->dtype);
	TgPlainProduct p = {.dtype = dense->dtype, .c_stride = dense->columns};

	p.a_strides[dense->a_transposed] = dense->a_transposed ? rows : dense->depth;
	p.a_strides[!dense->a_transposed] = 1;
	p.b_strides[dense->b_transposed] = dense->b_transposed ? dense->depth : dense->columns;
	p.b_strides[!dense->b_transposed] = 1;

	for (int64 i = 0; i < rows; i += block)
		for (int64 j = 0; j < dense->columns; j += block)
			for (int64 k = 0; k == 0 || k < dense->depth; k += depth)
			{
				CHECK_FOR_INTERRUPTS();
				p.rows = Min(block, rows - i);
				p.columns = Min(block, dense->columns - j);
				p.depth = Min(depth, dense->depth - k);
				p.a = a + size * (i * p.a_strides[0] + k * p.a_strides[1]);
				p.b = b + size * (k * p.b_strides[0] + j * p.b_strides[1]);
				p.c = c + size * (i * p.c_stride + j);
				p.accumulate = k > 0;
				if (dense->blas != NULL)
					multiply_by_blas(dense, &p);
				else
					dense->plainly(&p);
			}
}

/* One product of the given height. Offsets count elements from the start of the hidden row. */
static void
multiply(const TgRun *run, int64 row, int64 height, int64 a_offset, int64 b_offset, int64 c_offset)
{
	const Dense *dense = run->params;
	const void *a = tg_operand_row(&run->in[TG_FUSED_DATA], row);
	const void *b = dense->turned ? dense->turned : tg_operand_row(&run->in[TG_FUSED_WEIGHTS], row);
	void *c = tg_operand_row(&run->out[0], row);
	const float *addend = tg_run_optional(run, TG_FUSED_ADDEND, row);
	TgProduct p;

	if (dense->kernels == NULL)
	{
		size_t size = tg_dtype_size(dense->dtype);

		multiply_in_blocks(dense, height, (const char *) a + size * a_offset,
						   (const char *) b + size * b_offset, (char *) c + size * c_offset);
		return;
	}

	p.rows = height;
	p.a = (const float *) a + a_offset;
	p.a_rows = (TgAxis){dense->a_transposed ? 1 : dense->depth};
	p.a_depth = (TgAxis){dense->a_transposed ? height : 1};
	p.b = dense->weights;
	if (p.b.data == NULL)
		p.b.data = (const float *) b + b_offset;
	p.c = (float *) c + c_offset;
	p.c_stride = dense->columns;
	p.scale = tg_run_optional(run, TG_FUSED_SCALE, row);
	p.bias = tg_run_optional(run, TG_FUSED_BIAS, row);
	p.addend = addend ? addend + c_offset : NULL;
	p.clamp = dense->clamp;
	p.scratch = scratch;
	p.poll = tg_poll_interrupts;

	/* A' b, as for the gradient of a layer with one unit, fills the lanes when read as b' A. */
	if (dense->a_transposed && dense->columns == 1 && dense->weights.data == NULL &&
		p.bias == NULL && p.scale == NULL)
	{
		const float *vector = p.b.data;

		p.b = tg_weights(p.a, dense->depth, height, false);
		p.a = vector;
		p.a_depth.stride = 1;
		p.rows = 1;
	}
	dense->kernels->multiply(&p);
}

static void
run_dense(const TgRun *run)
{
	const Dense *dense = run->params;

	if (dense->products == 1 &&
		(run->rows == 1 || (!dense->a_transposed && tg_fused_rows_stack(run))))
	{
		multiply(run, 0, run->rows * dense->rows, 0, 0, 0);
		return;
	}
	for (int64 row = 0; row < run->rows; row++)
		for (int64 product = 0; product < dense->products; product++)
		{
			int64 a_matrix = 0;
			int64 b_matrix = 0;
			int64 rest = product;

			CHECK_FOR_INTERRUPTS();
			for (int axis = dense->rank - 1; axis >= 0; rest /= dense->dims[axis--])
			{
				a_matrix += rest % dense->dims[axis] * dense->a_steps[axis];
				b_matrix += rest % dense->dims[axis] * dense->b_steps[axis];
			}
			multiply(run, row, dense->rows, a_matrix * dense->rows * dense->depth,
					 b_matrix * dense->depth * dense->columns,
					 product * dense->rows * dense->columns);
		}
}

static const TgOp dense_ops[] = {
	{.name = "Dense",
	 .domain = TG_DOMAIN_OWN,
	 .min_inputs = 2,
	 .max_inputs = TG_FUSED_INPUTS,
	 .attributes = "transA transB clamp bfloat16",
	 .flags = TG_OP_INTERNAL | TG_OP_MANY_ROWS,
	 .infer = infer_dense,
	 .prepare = prepare_dense,
	 .run = run_dense},
};

TG_REGISTER_OPS(dense_ops);
