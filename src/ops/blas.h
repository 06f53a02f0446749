/*
 * blas.h
 *	  OpenBLAS for callers that cannot go on without it.
 */
#ifndef TG_OPS_BLAS_H
#define TG_OPS_BLAS_H

#include "kernels/blas.h"

/* Raises an error if the library cannot be loaded, or has no room for its work space. */
extern const TgBlas *tg_blas(void);

/* Any other routine by its symbol, such as "cblas_dsyrk" or LAPACK's "dposv_". Never NULL. */
extern void *tg_blas_routine(const char *symbol);

#endif /* TG_OPS_BLAS_H */
