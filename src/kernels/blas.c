/*
 * blas.c
 *	  Loading OpenBLAS.
 *
 * Linked the ordinary way it would start a thread for each processor, with PostgreSQL's signals
 * unblocked, before any code of ours could stop it. It stays loaded for the life of the process.
 */
#include "kernels/blas.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#define LIBRARY "libopenblas.dylib"
#else
#define LIBRARY "libopenblas.so.0"
#endif

static TgIsa
isa_of(const char *config)
{
	if (strstr(config, "SkylakeX") || strstr(config, "Cooperlake") ||
		strstr(config, "SapphireRapids"))
		return TG_ISA_AVX512;
	return strstr(config, "Haswell") || strstr(config, "Zen") ? TG_ISA_AVX2 : TG_ISA_GENERIC;
}

const TgBlas *
tg_blas_load(const char **problem)
{
	static TgBlas blas;
	void *library;
	void (*set_threads)(int);

	if (blas.library != NULL)
		return &blas;

	setenv("OPENBLAS_NUM_THREADS", "1", 1);
	if ((library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL)) == NULL ||
		(blas.sgemm = dlsym(library, "cblas_sgemm")) == NULL ||
		(blas.dgemm = dlsym(library, "cblas_dgemm")) == NULL ||
		(blas.dgemv = dlsym(library, "cblas_dgemv")) == NULL ||
		(blas.config = dlsym(library, "openblas_get_config")) == NULL ||
		(set_threads = dlsym(library, "openblas_set_num_threads")) == NULL)
	{
		*problem = dlerror();
		return NULL;
	}

	/* The OpenMP build ignores the variable, and another extension may have loaded any build. */
	set_threads(1);
	blas.isa = isa_of(blas.config());
	blas.library = library;
	return &blas;
}
