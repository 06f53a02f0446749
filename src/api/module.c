/*
 * module.c
 *	  What happens when the library is loaded: settings are defined and kernels chosen.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "features/scorer.h"
#include "kernels/isa.h"
#include "model/cache.h"
#include "scoring/cost.h"
#include "scoring/rewrite.h"
#include "tensor/tensor.h"
#include "train/progress.h"
#include "train/rows.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

#define KERNELS_AUTO (-1)

static int kernels_setting = KERNELS_AUTO;

static const struct config_enum_entry kernels_choices[] = {
	{"auto", KERNELS_AUTO, false},
	{"avx512", TG_ISA_AVX512, false},
	{"avx2", TG_ISA_AVX2, false},
	{"generic", TG_ISA_GENERIC, false},
	{NULL, 0, false},
};

static bool
check_kernels(int *value, void **extra, GucSource source)
{
	if (*value <= (int) tg_isa_best())
		return true;
	GUC_check_errdetail("The best kernels that this processor can run are \"%s\".",
						tg_isa_name(tg_isa_best()));
	return false;
}

static void
assign_kernels(int value, void *extra)
{
	tg_isa = value == KERNELS_AUTO ? tg_isa_best() : (TgIsa) value;
}

void
_PG_init(void)
{
	DefineCustomEnumVariable("tgraph.kernels", "Selects the instruction set that kernels use.",
							 NULL, &kernels_setting, KERNELS_AUTO, kernels_choices, PGC_USERSET, 0,
							 check_kernels, assign_kernels, NULL);
	DefineCustomIntVariable(
		"tgraph.work_mem", "Sets the most memory that one run or one training may hold.", NULL,
		&tg_work_mem, tg_work_mem, 1024, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("tgraph.progress_interval",
							"Sets the time between reports on a long training.",
							"-1 turns them off.", &tg_progress_interval, tg_progress_interval, -1,
							INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("tgraph.cache_size",
							"Sets the most memory that a connection's loaded models may take.",
							NULL, &tg_cache_size, tg_cache_size, 0, MAX_KILOBYTES, PGC_USERSET,
							GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("tgraph.shared_size",
							"Sets the most space that weights shared by all connections may take.",
							"0 turns sharing off.", &tg_shared_size, tg_shared_size, 0,
							MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("tgraph.batch_size", "Sets the most rows that are scored at a time.",
							"1 turns batching off.", &tg_batch_size, tg_batch_size, 1, 65536,
							PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	MarkGUCPrefixReserved("tgraph");
	tg_cost_init();
	tg_rewrite_init();
	tg_rows_init();
}
