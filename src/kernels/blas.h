/*
 * blas.h
 *	  OpenBLAS and its LAPACK, loaded on first use and held to one thread.
 */
#ifndef TG_KERNELS_BLAS_H
#define TG_KERNELS_BLAS_H

#include "kernels/isa.h"

/* CBLAS's numbers. */
#define TG_BLAS_ROW_MAJOR 101
#define TG_BLAS_AS_IS 111
#define TG_BLAS_TRANSPOSED 112
#define TG_BLAS_UPPER 121

typedef struct TgBlas
{
	void *library;
	TgIsa isa; /* what its kernels use, which may be less than the processor has */
	void (*sgemm)(int order, int a_form, int b_form, int m, int n, int k, float alpha,
				  const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
	void (*dgemm)(int order, int a_form, int b_form, int m, int n, int k, double alpha,
				  const double *a, int lda, const double *b, int ldb, double beta, double *c,
				  int ldc);
	void (*dgemv)(int order, int a_form, int m, int n, double alpha, const double *a, int lda,
				  const double *x, int x_step, double beta, double *y, int y_step);
	const char *(*config)(void); /* its version and the processor that it chose kernels for */
} TgBlas;

/* NULL if the library cannot be loaded; *problem then says why. */
extern const TgBlas *tg_blas_load(const char **problem);

#endif /* TG_KERNELS_BLAS_H */
