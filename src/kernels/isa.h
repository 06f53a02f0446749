/*
 * isa.h
 *	  Instruction sets, and how a family of kernels is found for one.
 *
 * A family is a struct of function pointers, declared in a header of this folder with
 * TG_KERNEL_FAMILY. Its source lies in simd/, is compiled once for each set, and defines the
 * struct as TG_SIMD_NAME(tg_<family>).
 */
#ifndef TG_KERNELS_ISA_H
#define TG_KERNELS_ISA_H

#include <stdbool.h>

/* Each set includes the ones before it. */
typedef enum TgIsa
{
	TG_ISA_GENERIC, /* SSE2 or NEON */
	TG_ISA_AVX2,	/* with FMA */
	TG_ISA_AVX512	/* F, BW, DQ and VL */
} TgIsa;

/* The set that new plans use; the setting tgraph.kernels assigns it. */
extern TgIsa tg_isa;

extern TgIsa tg_isa_best(void);
extern const char *tg_isa_name(TgIsa isa);

#ifdef __x86_64__
#define TG_KERNEL_CHOICE(name, isa)                                                                \
	((isa) == TG_ISA_AVX512 ? &name##_avx512                                                       \
	 : (isa) == TG_ISA_AVX2 ? &name##_avx2                                                         \
							: &name##_generic)
#else
#define TG_KERNEL_CHOICE(name, isa) ((void) (isa), &name##_generic)
#endif

/* Declares "const Type *tg_<family>_kernels(TgIsa)". */
#define TG_KERNEL_FAMILY(Type, family)                                                             \
	extern const Type tg_##family##_generic, tg_##family##_avx2, tg_##family##_avx512;             \
	static inline const Type *tg_##family##_kernels(TgIsa isa)                                     \
	{                                                                                              \
		return TG_KERNEL_CHOICE(tg_##family, isa);                                                 \
	}

#endif /* TG_KERNELS_ISA_H */
