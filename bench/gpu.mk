PEERS := bench/peers/node_modules/.package-lock.json

.PHONY: bench-gpu bench-gpu-training

$(PEERS): bench/peers/package-lock.json
	npm ci --prefix $(<D) --no-audit --no-fund

.cache/gpu-workloads/%/.made: $(wildcard bench/gpu/workloads/*.py bench/workloads/*.py) tests/generation/builder.py tests/generation/families.py .cache/builders/.made
	@PYTHONPATH=.cache/builders .cache/python-torch/bin/python -m bench.gpu.workloads $(@D)
	@touch $@

test-models: .cache/gpu-workloads/qwen3.5-layers/.made .cache/gpu-workloads/mixture-layers/.made

# Only the chosen workloads are made, since the largest takes over 20 GB of memory.
bench-gpu: build browser vulkan $(PEERS) ## time Dunlin on WebGPU beside its peers; needs a real GPU; ARGS=--help lists the options
	@targets=$$(node bench/gpu/run.mjs --prerequisites $(filter-out --help,$(ARGS))) && $(if $(filter --help,$(ARGS)),true,$(MAKE) -s $$targets)
	@node bench/gpu/run.mjs $(ARGS)

bench-gpu-training:
	@$(MAKE) bench-gpu ARGS="--workloads training $(ARGS)"
