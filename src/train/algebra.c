/*
 * algebra.c
 *	  Linear systems and eigenvectors.
 *
 * LAPACK's drivers can run for a minute and cannot be cancelled, so their steps are called here one
 * at a time. Matrices are addressed as LAPACK does it, by column, and their lower triangle is used.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/blas.h"
#include "tensor/tensor.h"
#include "train/algebra.h"

/* Fortran takes everything by address, and then the length of each string. */
typedef const char *Flag;
typedef const int *Int;
typedef const double *Real;
typedef void Dsyrk(Flag, Flag, Int, Int, Real, Real, Int, Real, double *, Int, size_t, size_t);
typedef void Dpotrf(Flag, Int, double *, Int, int *, size_t);
typedef void Dpotrs(Flag, Int, Int, Real, Int, double *, Int, int *, size_t);
typedef void Dtrsm(Flag, Flag, Flag, Flag, Int, Int, Real, Real, Int, double *, Int, size_t, size_t,
				   size_t, size_t);
typedef void Dlarfg(Int, double *, double *, Int, double *);
typedef void Dlarfy(Flag, Int, Real, Int, Real, double *, Int, double *, size_t);
typedef void Dlarf(Flag, Int, Int, Real, Int, Real, double *, Int, double *, size_t);
typedef void Dstevr(Flag, Flag, Int, double *, double *, Real, Real, Int, Int, Real, int *,
					double *, double *, Int, int *, double *, Int, int *, Int, int *, size_t,
					size_t);

#define ROUTINE(Type, symbol) ((Type *) tg_blas_routine(symbol))
#define INT(value) (&(int){value})
#define REAL(value) (&(double){value})

/* The columns that one step of a factorisation takes. */
#define PANEL 32

/*
 * A singular matrix is factored with this much of its largest element added to its diagonal. Each
 * refinement then removes that bias wherever an eigenvalue is well above it.
 */
#define SHIFT 1e-12
#define REFINEMENTS 8

void
tg_algebra_add_products(int size, int count, const double *x, int x_stride, double *sums,
						int sums_stride)
{
	ROUTINE(Dsyrk, "dsyrk_")
	("U", "N", &size, &count, REAL(1), x, &x_stride, REAL(1), sums, &sums_stride, 1, 1);
}

void
tg_algebra_row_products(int size, int count, const double *x, double *products)
{
	ROUTINE(Dsyrk, "dsyrk_")
	("U", "T", &size, &count, REAL(1), x, &count, REAL(0), products, &size, 1, 1);
}

/* Cholesky's method. False if the matrix is not positive definite. */
static bool
factor(int size, double *matrix)
{
	for (int first = 0; first < size; first += PANEL)
	{
		int width = Min(PANEL, size - first);
		int rest = size - first - width;
		double *corner = matrix + (size_t) first * (size + 1);
		int status;

		CHECK_FOR_INTERRUPTS();
		ROUTINE(Dpotrf, "dpotrf_")("L", &width, corner, &size, &status, 1);
		if (status != 0)
			return false;
		if (rest == 0)
			break;
		ROUTINE(Dtrsm, "dtrsm_")
		("R", "L", "T", "N", &rest, &width, REAL(1), corner, &size, corner + width, &size, 1, 1, 1,
		 1);
		ROUTINE(Dsyrk, "dsyrk_")
		("L", "N", &rest, &width, REAL(-1), corner + width, &size, REAL(1),
		 corner + (size_t) width * (size + 1), &size, 1, 1);
	}
	return true;
}

double *
tg_algebra_solve(int size, const double *matrix, double ridge, const double *right)
{
	size_t bytes = (size_t) size * size * sizeof(double);
	double *solution = palloc0(size * sizeof(double));
	double *step = palloc(size * sizeof(double));
	double *factors;
	double largest = 0;

	tg_memory_check(2.0 * bytes);
	factors = tg_memory_allocate(bytes);
	for (size_t i = 0; i < (size_t) size; i++)
		largest = Max(largest, matrix[i * (size + 1)]);
	if (!isnormal(largest * SHIFT))
		return solution;

	for (double shift = largest * SHIFT;; shift *= 100)
	{
		for (size_t i = 0; i < (size_t) size; i++)
		{
			CHECK_FOR_INTERRUPTS();
			memcpy(factors + i * size, matrix + i * size, size * sizeof(double));
			factors[i * (size + 1)] += ridge + shift;
		}
		if (factor(size, factors))
			break;
		if (shift > largest)
			return solution; /* the matrix is rounding errors and nothing else */
	}

	for (int round = 0; round < REFINEMENTS; round++)
	{
		int status;

		for (size_t i = 0; i < (size_t) size; i++)
		{
			CHECK_FOR_INTERRUPTS();
			step[i] =
				right[i] - ridge * solution[i] - tg_algebra_dot(size, matrix + i * size, solution);
		}
		ROUTINE(Dpotrs, "dpotrs_")("L", &size, INT(1), factors, &size, step, &size, &status, 1);
		for (int i = 0; i < size; i++)
			solution[i] += step[i];
	}
	return solution;
}

/* Householder's method. Each column keeps its reflector below the diagonal. */
static void
make_tridiagonal(int size, double *matrix, double *diagonal, double *beside, double *scales,
				 double *work)
{
	for (int i = 0; i < size; i++)
	{
		double *corner = matrix + (size_t) i * (size + 1);
		int rest = size - i - 1;

		CHECK_FOR_INTERRUPTS();
		diagonal[i] = corner[0];
		if (rest == 0)
			break;
		ROUTINE(Dlarfg, "dlarfg_")(&rest, corner + 1, corner + 2, INT(1), &scales[i]);
		beside[i] = corner[1];
		corner[1] = 1;
		ROUTINE(Dlarfy, "dlarfy_")
		("L", &rest, corner + 1, INT(1), &scales[i], corner + size + 1, &size, work, 1);
	}
}

double *
tg_algebra_eigenvectors(int size, double *matrix, int count)
{
	int work_size = 20 * size;
	double *diagonal = palloc0((4 * size + work_size) * sizeof(double));
	double *beside = diagonal + size;
	double *scales = beside + size;
	double *values = scales + size;
	double *work = values + size;
	int *support = palloc((2 * size + work_size) * sizeof(int));
	double *vectors = tg_memory_allocate((size_t) size * count * sizeof(double));
	int found;
	int status;

	make_tridiagonal(size, matrix, diagonal, beside, scales, work);

	/* Negated, so that LAPACK's ascending order is the one that is wanted. */
	for (int i = 0; i < 2 * size; i++)
		diagonal[i] = -diagonal[i];
	ROUTINE(Dstevr, "dstevr_")
	("V", "I", &size, diagonal, beside, REAL(0), REAL(0), INT(1), &count, REAL(0), &found, values,
	 vectors, &size, support, work, &work_size, support + 2 * size, &work_size, &status, 1, 1);
	if (status != 0 || found != count)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the search for eigenvectors did not converge"));

	for (int i = size - 2; i >= 0; i--)
	{
		CHECK_FOR_INTERRUPTS();
		ROUTINE(Dlarf, "dlarf_")
		("L", INT(size - i - 1), &count, matrix + (size_t) i * (size + 1) + 1, INT(1), &scales[i],
		 vectors + i + 1, &size, work, 1);
	}
	return vectors;
}
