/*
 * blas.c
 *	  The errors of loading OpenBLAS.
 */
#include "postgres.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "ops/blas.h"

/* OpenBLAS's work space is 128 MB on x86-64, and no more elsewhere. */
#define WORK_SPACE_BYTES (129 * 1024 * 1024)

typedef void Dsyrk(int order, int triangle, int a_form, int n, int k, double alpha, const double *a,
				   int lda, double beta, double *c, int ldc);

static void *
find_routine(const TgBlas *blas, const char *symbol)
{
	void *routine = dlsym(blas->library, symbol);

	if (routine == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("OpenBLAS has no routine \"%s\"", symbol),
				errhint("Install a build of OpenBLAS that includes LAPACK."));
	return routine;
}

/*
 * OpenBLAS maps its work space on first use and keeps it. If that is refused, as it can be without
 * overcommit, it tries again for ever. So make sure of the room, and have it taken at once.
 */
static void
take_work_space(const TgBlas *blas)
{
	Dsyrk *dsyrk = (Dsyrk *) find_routine(blas, "cblas_dsyrk");
	void *room =
		mmap(NULL, WORK_SPACE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	double numbers[2] = {1, 0};

	if (room == MAP_FAILED)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
				errdetail("OpenBLAS needs %d MB of address space.", WORK_SPACE_BYTES >> 20));
	munmap(room, WORK_SPACE_BYTES);
	dsyrk(TG_BLAS_ROW_MAJOR, TG_BLAS_UPPER, TG_BLAS_AS_IS, 1, 1, 1, numbers, 1, 0, numbers + 1, 1);
}

const TgBlas *
tg_blas(void)
{
	static bool has_work_space = false;
	const char *problem = NULL;
	const TgBlas *blas = tg_blas_load(&problem);

	if (blas == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE), errmsg("could not load OpenBLAS"),
				errdetail_internal("%s", problem),
				errhint("Install it on the server. Debian and Ubuntu call it libopenblas0."));
	if (!has_work_space)
		take_work_space(blas);
	has_work_space = true;
	return blas;
}

void *
tg_blas_routine(const char *symbol)
{
	return find_routine(tg_blas(), symbol);
}
