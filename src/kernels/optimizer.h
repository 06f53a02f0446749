/*
 * optimizer.h
 *	  Updating weights from their gradients, and drawing dropout's masks.
 */
#ifndef TG_KERNELS_OPTIMIZER_H
#define TG_KERNELS_OPTIMIZER_H

#include <stddef.h>

#include "kernels/dtype.h"
#include "kernels/isa.h"

/*
 * Both methods take g = gradient * scale + weight * l2, and multiply the weight by keep first.
 *
 *		sgd:  first = momentum * first + g
 *			  weight -= rate * (nesterov ? g + momentum * first : first)
 *		adam: first and second move towards g and g^2, keeping momentum and second_momentum
 *			  weight -= rate * first / (sqrt(second) + epsilon)
 */
typedef struct TgUpdate
{
	double rate;
	double scale;
	double l2;
	double keep;
	double momentum;
	double second_momentum;
	double epsilon;
	bool nesterov;
} TgUpdate;

/* The four arrays are distinct. sgd does not use second. */
typedef void (*TgUpdateFn)(const TgUpdate *update, size_t count, void *weights, void *first,
						   void *second, const void *gradient);

typedef struct TgOptimizerKernels
{
	TgUpdateFn sgd[TG_DTYPE_LIMIT]; /* for the float types */
	TgUpdateFn adam[TG_DTYPE_LIMIT];

	/* Each element is 0 with probability ratio < 1, and otherwise 1 / (1 - ratio). */
	void (*dropout_mask)(float *mask, size_t count, float ratio, uint64_t seed);
} TgOptimizerKernels;

TG_KERNEL_FAMILY(TgOptimizerKernels, optimizer)

#endif /* TG_KERNELS_OPTIMIZER_H */
