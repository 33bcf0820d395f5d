WORKLOADS := .cache/workloads/.made

.PHONY: bench bench-others bench-operators bench-architectures bench-native bench-scaling bench-site bench-webgl

$(WORKLOADS): $(wildcard bench/workloads/*.py) tests/cases/layout.py .cache/python-torch/.made
	@.cache/python-torch/bin/python -m bench.workloads $(@D)
	@touch $@

test-models: $(WORKLOADS)
bench: .cache/cases/quantised/.made

bench: build browser $(WORKLOADS) ## time Dunlin beside onnxruntime-web; ARGS=--help lists the options
	@node bench/run.mjs $(ARGS)
	@$(if $(ARGS),,node bench/first-answer.mjs)

bench-webgl: build browser $(WORKLOADS) ## the same on WebGL; needs a real GPU
	@node bench/run.mjs --provider webgl --threads 1 --json build/bench-webgl.json $(ARGS)

bench-site: build browser $(WORKLOADS) ## time a compiled site's first answer over a slow link
	@node bench/site.mjs $(ARGS)

bench-operators: build browser ## time each operator beside onnxruntime-web, and list the worst ratios
	@node bench/operators/run.mjs $(ARGS)

bench-scaling: build ## how time and memory grow with a model's nodes and an input's size
	@node bench/scaling.mjs

bench-others: build browser $(WORKLOADS) .cache/cases/trained/.made ## a tiny model, and networks that nothing was tuned for
	@node bench/run.mjs --threads 1 --json build/bench-others.json \
		--workloads silero-vad,efficientnet-b0,densenet-121,convnext-tiny,minilm-37 $(ARGS)

ARCHITECTURES := .cache/architectures/.made

$(ARCHITECTURES): $(wildcard bench/architectures/*.py bench/workloads/*.py) bench/gpu/workloads/large.py .cache/python-torch/.made
	@.cache/python-torch/bin/python -m bench.architectures $(@D)
	@touch $@

bench-architectures: build browser $(ARCHITECTURES) ## twelve kinds of network, then five of them in int8
	@node bench/run.mjs --threads 1 --json build/bench-architectures.json --workloads $$(ls $(dir $(ARCHITECTURES)) | grep -v int8 | paste -sd,) $(ARGS)
	@node bench/run.mjs --threads 1 --json build/bench-int8.json --workloads $$(ls $(dir $(ARCHITECTURES)) | grep int8 | paste -sd,) $(ARGS)

bench-native: $(WORKLOADS) ## time the C library beside native onnxruntime
	@$(NEED) native
	@$(call configure,shared,-DBUILD_SHARED_LIBS=ON)
	@$(call compile,shared,dunlin)
	@.cache/python-torch/bin/python -m bench.native build/shared/libdunlin.$(if $(filter Darwin,$(shell uname)),dylib,so) $(ARGS)
