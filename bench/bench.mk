WORKLOADS := .cache/workloads/.made

.PHONY: bench bench-scaling bench-site bench-gpu bench-webgl

$(WORKLOADS): $(wildcard bench/workloads/*.py) tests/cases/layout.py .cache/python-torch/.made
	@.cache/python-torch/bin/python -m bench.workloads $(@D)
	@touch $@

test-models: $(WORKLOADS)
bench bench-gpu: .cache/cases/quantised/.made

bench: build browser $(WORKLOADS) ## time Dunlin beside onnxruntime-web; ARGS=--help lists the options
	@node bench/run.mjs $(ARGS)
	@$(if $(ARGS),,node bench/first-answer.mjs)

bench-gpu: build $(WORKLOADS) ## the same on WebGPU, in Node, and then bench-webgl; needs a real GPU
	@$(NEED) vulkan
	@node bench/gpu.mjs $(ARGS)
	@$(if $(ARGS),,$(MAKE) bench-webgl)

bench-webgl: build browser $(WORKLOADS) ## the same on WebGL, in Chromium; needs a real GPU
	@node bench/run.mjs --provider webgl --threads 1 --json build/bench-webgl.json $(ARGS)

bench-site: build browser $(WORKLOADS) ## time a compiled site's first answer over a slow link
	@node bench/site.mjs $(ARGS)

bench-scaling: build ## how time and memory grow with a model's nodes and an input's size
	@node bench/scaling.mjs
