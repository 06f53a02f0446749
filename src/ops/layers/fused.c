/*
 * fused.c
 *	  What the ops that rest on the matrix product share.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/layers/fused.h"
#include "ops/store.h"

TgClamp
tg_fused_clamp(const TgNode *node)
{
	int64 count;
	const float *bounds = tg_node_floats(node, "clamp", &count);

	return count == 2 ? (TgClamp){true, bounds[0], bounds[1]} : (TgClamp){0};
}

void
tg_poll_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

typedef struct Packing
{
	const TgProductKernels *kernels;
	TgWeights matrix;
	TgWeights planned;
	size_t bytes;
} Packing;

static void
pack_matrix(TgPacker *packer, const void *argument)
{
	const Packing *packing = argument;

	CHECK_FOR_INTERRUPTS();
	tg_memory_check((double) packing->bytes);
	packing->kernels->pack(&packing->matrix, &packing->planned,
						   tg_packer_allocate(packer, packing->bytes));
}

TgWeights
tg_pack_weights(const TgCall *call, int input, TgWeights matrix, bool contiguous, bool bfloat16)
{
	Packing packing = {tg_product_kernels(call->isa), matrix};
	char layout[128];

	packing.planned = packing.kernels->plan(&matrix, contiguous, bfloat16, &packing.bytes);
	snprintf(layout, sizeof(layout), "%lldx%lld at %lld by %lld as %d", (long long) matrix.depth,
			 (long long) matrix.columns,
			 (long long) (matrix.data - (const float *) call->in[input]->data),
			 (long long) matrix.depth_stride, (int) packing.planned.layout);
	packing.planned.data = tg_call_pack(call, 1U << input, layout, pack_matrix, &packing);
	return packing.planned;
}
