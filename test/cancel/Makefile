MODULES = probe
PG_CONFIG ?= pg_config
override with_llvm = no
include $(shell $(PG_CONFIG) --pgxs)
