# Targets for trying, testing and measuring tgraph. The top-level Makefile includes this.

# The Python environment of the tools that tgraph is compared with.
PEERS ?= build/peers
PYTHON = $(PEERS)/bin/python

UNIT_TESTS = $(patsubst test/unit/%.c,build/unit/%,$(wildcard test/unit/*.c))
KERNEL_OBJS = $(filter src/kernels/%,$(OBJS))
TAP = $(wildcard test/t/*.pl)
BENCH = $(filter-out chart harness hub,$(basename $(notdir $(wildcard test/bench/*.py))))
CONFORMANCE = $(filter-out _%,$(basename $(notdir $(wildcard test/conformance/*.py))))

.PHONY: cancel fuzz sanitize demo test lint print-lint-flags unit unit-aarch64 tap clients bench conformance dist deb

# Installs what is missing, and gives the command after it the PostgreSQL to use.
SET_UP = PG_CONFIG=$$(test/set-up) && export PG_CONFIG &&

demo:
	@$(SET_UP) test/with-postgres psql -Xq -f test/demo/demo.sql

test:
	@$(SET_UP) test/with-postgres test/run

lint:
	@test/lint

print-lint-flags:
	@echo $(subst -I/,-isystem/,$(CPPFLAGS)) -DTG_SIMD_ISA=avx2 $(if $(filter avx2,$(ISAS)),$(ISA_FLAGS_avx2))

cancel:
	@$(SET_UP) test/with-postgres test/cancel/run '$(CANCEL)'

fuzz:
	@$(SET_UP) test/fuzz/run $(FUZZ)

sanitize:
	@$(SET_UP) test/fuzz/with-sanitizers test/run

dist:
	@mkdir -p build
	git archive --prefix=tgraph-$(EXTVERSION)/ --output=build/tgraph-$(EXTVERSION).tar.gz HEAD

deb:
	@$(SET_UP) test/make-deb $(EXTVERSION)

build/unit/%: test/unit/%.c $(KERNEL_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -o $@ $< $(KERNEL_OBJS) -lm

unit: $(UNIT_TESTS)
	prove --exec '' $^

# The generic kernels on another architecture, under emulation.
ARM_CC = aarch64-linux-gnu-gcc -O2 -Wall -Werror $(PG_CFLAGS) -Isrc -DTG_SIMD_ISA=generic
ARM_KERNEL_OBJS = $(patsubst %.c,build/aarch64/%.o,$(wildcard src/kernels/*.c) $(SIMD_SOURCES))
ARM_UNIT_TESTS = $(UNIT_TESTS:build/%=build/aarch64/%)

build/aarch64/%.o: %.c
	@mkdir -p $(@D)
	$(ARM_CC) -c -o $@ $<

$(ARM_UNIT_TESTS): build/aarch64/%: test/%.c $(ARM_KERNEL_OBJS)
	@mkdir -p $(@D)
	$(ARM_CC) -o $@ $< $(ARM_KERNEL_OBJS) -lm

-include $(ARM_KERNEL_OBJS:.o=.d)

unit-aarch64:
	@test/install-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@$(MAKE) -s $(ARM_UNIT_TESTS)
	prove --exec 'qemu-aarch64 -L /usr/aarch64-linux-gnu' $(ARM_UNIT_TESTS)

clients:
	@test/install-packages pgbouncer python3-psycopg default-jdk-headless libpostgresql-jdbc-java
	@$(MAKE) -s tap TAP=test/clients/applications.pl

tap:
	@$(SET_UP) test/with-postgres test/run-tap $(TAP)

$(PYTHON):
	test/install-packages python3-venv
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement test/requirements.txt || (rm -r $(PEERS); false)

run_python = $(SET_UP) PYTHONPATH=test test/with-postgres sh -ec 'for name in $(2); do $(PYTHON) -m $(1).$$name; done'

bench: | $(PYTHON)
	@export SERVER_OPTIONS='-c shared_buffers=4GB -c max_wal_size=8GB' && $(call run_python,bench,$(BENCH) chart)

conformance: | $(PYTHON)
	@$(call run_python,conformance,$(CONFORMANCE))

# Reports of progress come by the clock, so a slow server would add them to the output.
installcheck: export PGOPTIONS += -c tgraph.progress_interval=1h
