/*
 * isa.c
 *	  Which instruction sets this processor has.
 */
#include "kernels/isa.h"

TgIsa tg_isa = TG_ISA_GENERIC;

TgIsa
tg_isa_best(void)
{
#ifdef __x86_64__
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
		return TG_ISA_GENERIC;
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
		return TG_ISA_AVX512;
	return TG_ISA_AVX2;
#else
	return TG_ISA_GENERIC;
#endif
}

const char *
tg_isa_name(TgIsa isa)
{
	static const char *const names[] = {
		[TG_ISA_GENERIC] = "generic", [TG_ISA_AVX2] = "avx2", [TG_ISA_AVX512] = "avx512"};

	return names[isa];
}
