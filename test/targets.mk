# Targets for trying, testing and measuring tgraph. The top-level Makefile includes this.

# The Python environment of the tools that tgraph is compared with.
PEERS ?= build/peers
PYTHON = $(PEERS)/bin/python

UNIT_TESTS = $(patsubst test/unit/%.c,build/unit/%,$(wildcard test/unit/*.c))
KERNEL_OBJS = $(filter src/kernels/%,$(OBJS))
TAP = $(wildcard test/t/*.pl)
BENCH = $(filter-out harness,$(basename $(notdir $(wildcard test/bench/*.py))))
CONFORMANCE = $(basename $(notdir $(wildcard test/conformance/*.py)))

.PHONY: unit tap bench conformance

build/unit/%: test/unit/%.c $(KERNEL_OBJS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -o $@ $< $(KERNEL_OBJS) -lm

unit: $(UNIT_TESTS)
	prove --exec '' $^

tap:
	test/with-postgres test/run-tap $(TAP)

$(PYTHON):
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement test/requirements.txt || (rm -r $(PEERS); false)

run_python = PYTHONPATH=test test/with-postgres sh -ec 'for name in $(2); do $(PYTHON) -m $(1).$$name; done'

bench: | $(PYTHON)
	SERVER_OPTIONS='-c shared_buffers=4GB -c max_wal_size=8GB' $(call run_python,bench,$(BENCH))

conformance: | $(PYTHON)
	$(call run_python,conformance,$(CONFORMANCE))
