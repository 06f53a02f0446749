/*
 * algebra.c
 *	  Linear systems and eigenvectors.
 *
 * LAPACK's drivers can run for a minute and cannot be cancelled, so their steps are called here one
 * at a time. Matrices are addressed as LAPACK does it, by column, and their lower triangle is used.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/pg_prng.h"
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
typedef void Dgttrf(Int, double *, double *, double *, double *, int *, int *);
typedef void Dgttrs(Flag, Int, Int, Real, Real, Real, Real, Int, double *, Int, int *, size_t);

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

/*
 * Eigenvectors come out orthogonal unless their values differ by less than this share of the norm.
 */
#define CLOSE_VALUES 1e-6
#define INVERSE_ITERATIONS 3

typedef struct Tridiagonal
{
	int size;
	double *diagonal;
	double *beside; /* the last is 0 */
	double norm;	/* no eigenvalue is larger, and it is at least 1 */
} Tridiagonal;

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

/* Of a matrix with no negative eigenvalue, which has it on the diagonal. */
static double
largest_element(size_t size, const double *matrix)
{
	double largest = 0;

	for (size_t i = 0; i < size; i++)
		largest = Max(largest, matrix[i * (size + 1)]);
	return largest;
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
	double largest = largest_element(size, matrix);

	tg_memory_check(2.0 * bytes);
	factors = tg_memory_allocate(bytes);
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

/* Brings the largest element near 1, so that no sum or square overflows. */
static void
normalize_matrix(size_t size, double *matrix)
{
	int exponent;

	frexp(largest_element(size, matrix), &exponent);
	for (size_t i = 0; i < size; i++)
	{
		CHECK_FOR_INTERRUPTS();
		for (size_t j = i; j < size; j++)
			matrix[i * size + j] = ldexp(matrix[i * size + j], -exponent);
	}
}

/* Householder's method. Each column keeps its reflector below the diagonal. */
static Tridiagonal
make_tridiagonal(int size, double *matrix, double *scales, double *work)
{
	Tridiagonal t = {size, palloc(size * sizeof(double)), palloc0(size * sizeof(double)), 1};

	for (int i = 0; i < size; i++)
	{
		double *corner = matrix + (size_t) i * (size + 1);
		int rest = size - i - 1;

		CHECK_FOR_INTERRUPTS();
		if (rest > 0)
		{
			ROUTINE(Dlarfg, "dlarfg_")(&rest, corner + 1, corner + 2, INT(1), &scales[i]);
			t.beside[i] = corner[1];
			corner[1] = 1;
			ROUTINE(Dlarfy, "dlarfy_")
			("L", &rest, corner + 1, INT(1), &scales[i], corner + size + 1, &size, work, 1);
		}
		t.diagonal[i] = corner[0];
		t.norm =
			Max(t.norm, fabs(corner[0]) + fabs(t.beside[i]) + (i > 0 ? fabs(t.beside[i - 1]) : 0));
	}
	return t;
}

/* The eigenvalue that rank others exceed, by bisection: T - x has a positive pivot for each above
 * x. */
static double
find_eigenvalue(const Tridiagonal *t, int rank)
{
	double x = 0;

	for (int halvings = 1; halvings <= DBL_MANT_DIG + 2; halvings++)
	{
		double carried = 0;
		int above = 0;

		for (int i = 0; i < t->size; i++)
		{
			double pivot = t->diagonal[i] - x - carried;

			above += pivot > 0;
			carried = t->beside[i] * t->beside[i] / (pivot != 0 ? pivot : -DBL_MIN);
		}
		x += ldexp(above > rank ? t->norm : -t->norm, -halvings);
	}
	return x;
}

/* Makes a vector orthogonal to the count that lie before it, and of length 1. */
static void
orthonormalize(int size, double *vector, int count, double *work)
{
	const double *others = vector - (size_t) count * size;
	double length;

	CHECK_FOR_INTERRUPTS();
	tg_blas()->dgemv(TG_BLAS_ROW_MAJOR, TG_BLAS_AS_IS, count, size, 1, others, size, vector, 1, 0,
					 work, 1);
	tg_blas()->dgemv(TG_BLAS_ROW_MAJOR, TG_BLAS_TRANSPOSED, count, size, -1, others, size, work, 1,
					 1, vector, 1);
	length = sqrt(tg_algebra_dot(size, vector, vector));
	if (!isnormal(length))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the search for eigenvectors did not converge"));
	for (int i = 0; i < size; i++)
		vector[i] /= length;
}

/* Inverse iteration, from the vector as it is. The nclose before it have about the same value. */
static void
find_eigenvector(const Tridiagonal *t, double value, double *vector, int nclose, double *work)
{
	int size = t->size;
	double *pivots = palloc(size * (4 * sizeof(double) + sizeof(int)));
	double *below = memcpy(pivots + size, t->beside, size * sizeof(double));
	double *above = memcpy(below + size, t->beside, size * sizeof(double));
	double *second_above = above + size;
	int *swaps = (int *) (second_above + size);
	int status;

	for (int i = 0; i < size; i++)
		pivots[i] = t->diagonal[i] - value;

	/* The status can only say that the matrix is singular, as it is meant to be. */
	ROUTINE(Dgttrf, "dgttrf_")(&size, below, pivots, above, second_above, swaps, &status);
	for (int i = 0; i < size; i++)
		pivots[i] = copysign(Max(fabs(pivots[i]), DBL_EPSILON * t->norm), pivots[i]);
	for (int round = 0; round < INVERSE_ITERATIONS; round++)
	{
		ROUTINE(Dgttrs, "dgttrs_")
		("N", &size, INT(1), below, pivots, above, second_above, swaps, vector, &size, &status, 1);
		orthonormalize(size, vector, nclose, work);
	}

	/* Much may have cancelled the last time. */
	orthonormalize(size, vector, nclose, work);
	pfree(pivots);
}

double *
tg_algebra_eigenvectors(int size, double *matrix, int count)
{
	double *scales = palloc0(size * sizeof(double));
	double *work = palloc0(size * sizeof(double));
	double *values = palloc(count * sizeof(double));
	double *vectors = tg_memory_allocate((size_t) size * count * sizeof(double));
	pg_prng_state random;
	Tridiagonal t;

	normalize_matrix(size, matrix);
	t = make_tridiagonal(size, matrix, scales, work);

	pg_prng_seed(&random, 0);
	for (int k = 0, first_close = 0; k < count; k++)
	{
		double *vector = vectors + (size_t) k * size;

		values[k] = find_eigenvalue(&t, k);
		while (values[first_close] - values[k] > CLOSE_VALUES * t.norm)
			first_close++;
		for (int i = 0; i < size; i++)
			vector[i] = pg_prng_double(&random) - 0.5;
		find_eigenvector(&t, values[k], vector, k - first_close, work);
	}

	for (int i = size - 2; i >= 0; i--)
	{
		CHECK_FOR_INTERRUPTS();
		ROUTINE(Dlarf, "dlarf_")
		("L", INT(size - i - 1), &count, matrix + (size_t) i * (size + 1) + 1, INT(1), &scales[i],
		 vectors + i + 1, &size, work, 1);
	}
	return vectors;
}
