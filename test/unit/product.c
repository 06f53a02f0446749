/*
 * product.c
 *	  Every set's matrix product against sums in double precision, around the tile and block sizes.
 */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "kernels/product.h"

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))

/* Lies between C's rows, and must still be there afterwards. */
#define GUARD 12345.0F

typedef enum Form
{
	STRIDED,
	TRANSPOSED_A,
	TRANSPOSED_B,
	PACKED,
	GATHERED,
	BFLOAT16,
	FORMS
} Form;

static const char *const form_names[] = {"strided", "transposed A", "transposed B",
										 "packed",	"gathered",		"bfloat16"};

static void *scratch;

static float *
random_floats(int64_t count)
{
	float *values = malloc(sizeof(float) * count + 1);

	for (int64_t i = 0; i < count; i++)
		values[i] = random_between(-1, 1);
	return values;
}

static ptrdiff_t *
backwards(int64_t count, ptrdiff_t stride)
{
	ptrdiff_t *offsets = malloc(sizeof(ptrdiff_t) * count + 1);

	for (int64_t i = 0; i < count; i++)
		offsets[i] = (count - 1 - i) * stride;
	return offsets;
}

static ptrdiff_t
offset(TgAxis axis, int64_t index)
{
	return axis.offsets ? axis.offsets[index] : index * axis.stride;
}

static bool
element_is_right(const TgProduct *p, const TgWeights *b, int64_t i, int64_t j, double precision)
{
	double sum = 0;
	double size = 2;

	for (int64_t k = 0; k < b->depth; k++)
	{
		double term = (double) p->a[offset(p->a_rows, i) + offset(p->a_depth, k)] *
					  b->data[k * b->depth_stride + j * b->column_stride];

		sum += term;
		size += term * term;
	}
	sum = sum * (p->scale ? p->scale[j] : 1) + (p->bias ? p->bias[j] : 0) +
		  (p->addend ? p->addend[i * p->c_stride + j] : 0);
	if (p->clamp.active)
		sum = fmin(fmax(sum, p->clamp.low), p->clamp.high);
	return fabs(p->c[i * p->c_stride + j] - sum) <= precision * sqrt(size);
}

/* Whether a row comes out with the same bits when it is the only one. */
static bool
row_stands_alone(const TgProductKernels *kernels, const TgProduct *p, int64_t row)
{
	TgProduct alone = *p;
	bool same;

	alone.rows = 1;
	alone.a += offset(p->a_rows, row);
	alone.a_rows = (TgAxis){0};
	alone.addend = p->addend ? p->addend + row * p->c_stride : NULL;
	alone.c = random_floats(p->b.columns);
	kernels->multiply(&alone);
	same = memcmp(alone.c, p->c + row * p->c_stride, sizeof(float) * p->b.columns) == 0;
	free(alone.c);
	return same;
}

static bool
product_is_right(const TgProductKernels *kernels, Form form, int64_t m, int64_t k, int64_t n)
{
	uint32_t options = random_bits();
	TgWeights b = tg_weights(random_floats(k * n), k, n,
							 form == TRANSPOSED_B || (form >= PACKED && (options & 8)));
	TgProduct p = {.rows = m,
				   .a = random_floats(m * k),
				   .a_rows = {form == TRANSPOSED_A ? 1 : k},
				   .a_depth = {form == TRANSPOSED_A ? m : 1},
				   .b = b,
				   .c = random_floats(m * (n + 1)),
				   .c_stride = n + 1,
				   .scale = options & 16 ? random_floats(n) : NULL,
				   .bias = options & 1 ? random_floats(n) : NULL,
				   .addend = options & 2 ? random_floats(m * (n + 1)) : NULL,
				   .clamp = {(options & 4) != 0, -0.5F, 2},
				   .scratch = scratch};
	float *packed = NULL;
	bool right = true;

	if (form == GATHERED)
	{
		p.a_rows.offsets = backwards(m, k);
		p.a_depth.offsets = backwards(k, 1);
	}
	if (form >= PACKED)
	{
		size_t bytes;

		p.b = kernels->plan(&b, form != GATHERED, form == BFLOAT16, &bytes);
		p.b.data = packed = malloc(bytes + 1);
		kernels->pack(&b, &p.b, packed);
	}
	for (int64_t i = 0; i < m; i++)
		p.c[i * p.c_stride + n] = GUARD;

	kernels->multiply(&p);
	for (int64_t i = 0; i < m; i++)
	{
		for (int64_t j = 0; j < n; j++)
			right &= element_is_right(&p, &b, i, j, p.b.layout == TG_LAYOUT_BFLOAT16 ? 2e-2 : 2e-5);
		right &= p.c[i * p.c_stride + n] == GUARD && row_stands_alone(kernels, &p, i);
	}
	if (!right)
		printf("# wrong for %d x %d x %d\n", (int) m, (int) k, (int) n);

	free((void *) p.a);
	free((void *) p.a_rows.offsets);
	free((void *) p.a_depth.offsets);
	free((void *) b.data);
	free(packed);
	free(p.c);
	free((void *) p.scale);
	free((void *) p.bias);
	free((void *) p.addend);
	return right;
}

static bool
form_is_right(const TgProductKernels *kernels, Form form)
{
	static const int rows[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 13};
	static const int depths[] = {0, 1, 2, 15, 16, 17, 33, 70};
	static const int columns[] = {1,  2,  3,  4,  5,  7,  8,  9,  10, 15,
								  16, 17, 32, 33, 48, 63, 64, 65, 130};
	static const int large[][3] = {{7, 1024, 17},  {7, 1025, 65}, {5, 2051, 10},
								   {70, 2100, 20}, {1030, 3, 20}, {4100, 9, 17}};
	bool right = true;

	for (size_t i = 0; i < lengthof(rows); i++)
		for (size_t k = 0; k < lengthof(depths); k++)
			for (size_t j = 0; j < lengthof(columns); j++)
				right &= product_is_right(kernels, form, rows[i], depths[k], columns[j]);
	for (size_t i = 0; i < lengthof(large); i++)
		right &= product_is_right(kernels, form, large[i][0], large[i][1], large[i][2]);
	return right;
}

static bool
clamp_keeps_nan(const TgProductKernels *kernels, int64_t columns)
{
	float a[20] = {NAN};
	float b[20 * 20] = {0};
	float c[20];

	kernels->multiply(&(TgProduct){.rows = 1,
								   .a = a,
								   .a_depth = {1},
								   .b = tg_weights(b, 20, columns, true),
								   .c = c,
								   .clamp = {true, 0, INFINITY},
								   .scratch = scratch});
	return isnan(c[0]) && isnan(c[columns - 1]);
}

int
main(void)
{
	scratch = aligned_alloc(64, TG_PRODUCT_SCRATCH);
	for (TgIsa isa = TG_ISA_GENERIC; isa <= tg_isa_best(); isa++)
	{
		const TgProductKernels *kernels = tg_product_kernels(isa);

		for (Form form = 0; form < FORMS; form++)
			check(form_is_right(kernels, form), "%s: %s", tg_isa_name(isa), form_names[form]);
		check(clamp_keeps_nan(kernels, 1) && clamp_keeps_nan(kernels, 20), "%s: NaN passes a clamp",
			  tg_isa_name(isa));
	}
	free(scratch);
	return checks_done();
}
