.PHONY: bench-training

bench-training: build browser $(WORKLOADS) ## time a training step on wasm
	@node bench/training/wasm.mjs $(ARGS)
