/*
 * algebra.h
 *	  Symmetric matrices of float64, through BLAS and LAPACK.
 */
#ifndef TG_TRAIN_ALGEBRA_H
#define TG_TRAIN_ALGEBRA_H

static inline double
tg_algebra_dot(int64 count, const double *a, const double *b)
{
	double sum = 0;

	for (int64 i = 0; i < count; i++)
		sum += a[i] * b[i];
	return sum;
}

/* Adds X'X, for X of [count, size], to the triangle of sums where column <= row. */
extern void tg_algebra_add_products(int size, int count, const double *x, int x_stride,
									double *sums, int sums_stride);

/* Sets the triangle of products where column <= row to XX', for X of [size, count]. */
extern void tg_algebra_row_products(int size, int count, const double *x, double *products);

/*
 * Solves (matrix + ridge I) x = right, for a matrix with no negative eigenvalue. Of many solutions
 * it gives the shortest.
 */
extern double *tg_algebra_solve(int size, const double *matrix, double ridge, const double *right);

/* The eigenvectors of the count largest eigenvalues, largest first. Destroys the matrix. */
extern double *tg_algebra_eigenvectors(int size, double *matrix, int count);

#endif /* TG_TRAIN_ALGEBRA_H */
