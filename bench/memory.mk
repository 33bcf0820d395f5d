MEMORY_WORKLOADS := .cache/memory-workloads/.made

.PHONY: bench-memory bench-memory-native

$(MEMORY_WORKLOADS): bench/memory/__main__.py bench/gpu/workloads/large.py bench/workloads/vision.py .cache/python-torch/.made
	@.cache/python-torch/bin/python -m bench.memory $(@D)
	@touch $@

test-models: $(MEMORY_WORKLOADS)

bench-memory: build $(MEMORY_WORKLOADS) ## time runs and training within a memory limit; ARGS=--help lists the options
	@node bench/memory/run.mjs $(ARGS)

bench-memory-native: native $(MEMORY_WORKLOADS) ## the same training natively, which has room for any size; ARGS is the side
	@$(CC) -O2 -Iinclude bench/memory/training.c build/native/libdunlin.a -lm -lpthread -o build/native/bench-training
	@build/native/bench-training .cache/memory-workloads/unet3d/model.onnx $(or $(ARGS),128)
