EXTENSION = tgraph
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" tgraph.control)
PG_CONFIG ?= pg_config

MODULE_big = tgraph
DATA_built = tgraph--$(EXTVERSION).sql
HEADERS = src/ops/tgraph_plugin.h
SCRIPTS = src/client/tgraph-push

# Files in src/kernels/simd are compiled once for each instruction set.
ISAS := generic $(if $(findstring x86_64,$(shell $(or $(filter-out cc,$(CC)),cc) -dumpmachine 2>/dev/null || true)),avx2 avx512)
ISA_FLAGS_avx2 = -mavx2 -mfma
ISA_FLAGS_avx512 = $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl

SIMD_SOURCES := $(sort $(wildcard src/kernels/simd/*.c))
SOURCES := $(filter-out $(SIMD_SOURCES),$(sort $(shell find src -name '*.c')))
OBJS = $(SOURCES:.c=.o) $(foreach isa,$(ISAS),$(SIMD_SOURCES:.c=.$(isa).o))

PG_CPPFLAGS = -Isrc -DTG_VERSION='"$(EXTVERSION)"'
# Contraction would let the compiler round a row's tail differently from its body.
PG_CFLAGS = -ffp-contract=off -fno-math-errno -MMD -MP
SHLIB_LINK = -lm

# PostgreSQL 15 exports all of a module's functions, whose calls would then go through a table.
PG_CFLAGS += -fno-semantic-interposition
SHLIB_LINK += -Wl,-Bsymbolic-functions

# Libraries that are used if they are there. Each defines TG_HAVE_NAME; LIBRARIES= builds with none.
PKG_CONFIG ?= pkg-config
LIBRARIES ?= libjpeg libpng libutf8proc snappy
FOUND := $(foreach name,$(LIBRARIES),$(shell $(PKG_CONFIG) --exists $(name) 2>/dev/null && echo $(name)))
ifneq ($(strip $(FOUND)),)
PG_CPPFLAGS += $(addprefix -DTG_HAVE_,$(shell echo $(FOUND) | tr a-z A-Z)) $(shell $(PKG_CONFIG) --cflags $(FOUND))
SHLIB_LINK += $(shell $(PKG_CONFIG) --libs $(FOUND))
endif

REGRESS = $(sort $(basename $(notdir $(wildcard test/sql/*.sql))))
REGRESS_OPTS = --inputdir=test --load-extension=tgraph --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
# With this outputdir, their expected output is found beside that of the others.
ISOLATION_OPTS = --inputdir=test --outputdir=. --load-extension=tgraph

EXTRA_CLEAN = $(OBJS:.o=.d) build $(wildcard test/*/*.o test/*/*.so)

# JIT has nothing to inline here, and bitcode would double the build.
override with_llvm = no

ifdef SANITIZE
include test/fuzz/build.mk
endif

PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
ifneq ($(wildcard $(PGXS)),)
include $(PGXS)
else
all install installcheck:
	$(error no PGXS from "$(PG_CONFIG)": install PostgreSQL's server headers, or set PG_CONFIG)
endif

define simd_rule
src/kernels/simd/%.$(1).o: src/kernels/simd/%.c
	$$(COMPILE.c) $$(ISA_FLAGS_$(1)) -DTG_SIMD_ISA=$(1) -o $$@ $$<
endef
$(foreach isa,$(ISAS),$(eval $(call simd_rule,$(isa))))

# Objects are built again for another server, or when a library comes or goes.
CONFIGURATION = $(VERSION) $(includedir_server) $(FOUND)
$(OBJS): build/configuration
build/configuration: FORCE
	@mkdir -p build && echo '$(CONFIGURATION)' | cmp -s - $@ || echo '$(CONFIGURATION)' > $@
.PHONY: FORCE

# PGXS looks for an installed script under its path in the sources.
uninstall: uninstall-scripts
uninstall-scripts:
	rm -f $(addprefix '$(DESTDIR)$(bindir)'/,$(notdir $(SCRIPTS)))
.PHONY: uninstall-scripts

$(DATA_built): $(sort $(wildcard sql/*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)
include test/targets.mk
