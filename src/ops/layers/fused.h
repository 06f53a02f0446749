/*
 * fused.h
 *	  What the ops that rest on the matrix product share, with each other and with the passes.
 *
 * MatMul and Gemm expand to the internal op Dense, and Conv to ConvChannelsLast. Passes then move
 * what follows into them. Both take the inputs below, and compute
 *
 *		clamp(product * scale + bias + addend)
 *
 * with the bounds in the attribute "clamp". All after the weights is optional, and float32 only.
 */
#ifndef TG_OPS_FUSED_H
#define TG_OPS_FUSED_H

#include "kernels/product.h"
#include "ops/call.h"

typedef enum TgFusedInput
{
	TG_FUSED_DATA,
	TG_FUSED_WEIGHTS,
	TG_FUSED_BIAS,	 /* one element for each place on the output's last axis */
	TG_FUSED_ADDEND, /* as many elements as the output */
	TG_FUSED_SCALE,	 /* like the bias */
	TG_FUSED_INPUTS
} TgFusedInput;

extern TgClamp tg_fused_clamp(const TgNode *node);

/* The shape of a product as NumPy's matmul has it, after the node's transA and transB. */
extern TgType tg_dense_type(const TgNode *node);

/* For TgProduct's poll. */
extern void tg_poll_interrupts(void);

/* Whether packing this input once will pay. */
static inline bool
tg_call_can_pack(const TgCall *call, int input)
{
	return call->purpose != TG_PURPOSE_ONCE && call->memo == NULL && call->in[input]->data != NULL;
}

/* Packs a matrix that lies within a constant input. The other arguments are those of plan. */
extern TgWeights tg_pack_weights(const TgCall *call, int input, TgWeights matrix, bool contiguous,
								 bool bfloat16);

/* One row of an input that may be left out. */
static inline const void *
tg_run_optional(const TgRun *run, int input, int64 row)
{
	return input < run->ninputs && run->in[input].type != NULL
			   ? tg_operand_row(&run->in[input], row)
			   : NULL;
}

/* Whether the hidden rows differ in their data and addend alone, and so can be taken as one. */
static inline bool
tg_fused_rows_stack(const TgRun *run)
{
	for (int i = 0; i < run->ninputs; i++)
		if (run->in[i].type != NULL &&
			(run->in[i].stride != 0) != (i == TG_FUSED_DATA || i == TG_FUSED_ADDEND))
			return false;
	return true;
}

static inline bool
tg_bytes_are_zero(const void *data, size_t size)
{
	const char *bytes = data;

	return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Nanoseconds for so many multiply-adds at the kernel set's full speed. */
static inline double
tg_product_cost(const TgCall *call, double work)
{
	return work / (call->isa == TG_ISA_AVX512 ? 100 : call->isa == TG_ISA_AVX2 ? 45 : 12);
}

#endif /* TG_OPS_FUSED_H */
