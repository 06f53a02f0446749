/*
 * blas.c
 *	  The errors of loading OpenBLAS.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "ops/blas.h"

const TgBlas *
tg_blas(void)
{
	const char *problem = NULL;
	const TgBlas *blas = tg_blas_load(&problem);

	if (blas == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FILE), errmsg("could not load OpenBLAS"),
				errdetail_internal("%s", problem),
				errhint("Install it on the server. Debian and Ubuntu call it libopenblas0."));
	return blas;
}

void *
tg_blas_routine(const char *symbol)
{
	void *routine = dlsym(tg_blas()->library, symbol);

	if (routine == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("OpenBLAS has no routine \"%s\"", symbol),
				errhint("Install a build of OpenBLAS that includes LAPACK."));
	return routine;
}
