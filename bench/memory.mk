MEMORY_WORKLOADS := .cache/memory-workloads/.made

.PHONY: bench-memory

$(MEMORY_WORKLOADS): bench/memory/__main__.py bench/gpu/workloads/large.py bench/workloads/vision.py .cache/python-torch/.made
	@.cache/python-torch/bin/python -m bench.memory $(@D)
	@touch $@

test-models: $(MEMORY_WORKLOADS)

bench-memory: build $(MEMORY_WORKLOADS) ## time runs and training within a memory limit; ARGS=--help lists the options
	@node bench/memory/run.mjs $(ARGS)
