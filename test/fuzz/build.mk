# What SANITIZE=1 adds to the build. test/fuzz/with-sanitizers sets it, in a copy of the tree.

override CC = $(CLANG)
OBJS += $(patsubst %.c,%.o,$(wildcard test/fuzz/*.c))

# Assertions in the extension, and in PostgreSQL's inline functions, need no special server.
PG_CPPFLAGS += -DTG_SANITIZE -DUSE_ASSERT_CHECKING -U_FORTIFY_SOURCE
PG_CFLAGS += $(or $(SANITIZE_FLAGS),-O1) -gline-tables-only -fno-omit-frame-pointer -w
PG_CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all

# Kernels hardly branch on what a file says, and tracing their comparisons would cost the most.
PG_CFLAGS += $(if $(filter src/kernels/simd/% test/%,$@),,-fsanitize=fuzzer-no-link)

WRAPPED = palloc palloc0 palloc_extended repalloc repalloc_huge MemoryContextAlloc \
	MemoryContextAllocZero MemoryContextAllocExtended MemoryContextAllocHuge \
	MemoryContextRegisterResetCallback
SHLIB_LINK += $(foreach name,$(WRAPPED),-Xlinker --wrap=$(name))
