# An example plug-in. It needs only tgraph's installed header.
MODULES = tgraph_example
EXTENSION = tgraph_example
DATA = tgraph_example--1.0.sql
PG_CONFIG ?= pg_config

PG_CPPFLAGS = -I$(DESTDIR)$(includedir_server)/extension
REGRESS = example
REGRESS_OPTS = --encoding=UTF8 --no-locale
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

tgraph_example.o: $(wildcard ../../src/ops/tgraph_plugin.h ../../build/configuration)
