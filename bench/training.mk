TFJS := bench/training/tfjs/node_modules/.package-lock.json

.PHONY: bench-training bench-gpu-training

$(TFJS): bench/training/tfjs/package-lock.json
	npm ci --prefix $(<D) --no-audit --no-fund

bench-training: build browser $(WORKLOADS) ## time a training step on wasm
	@node bench/training/wasm.mjs $(ARGS)

bench-gpu-training: build $(WORKLOADS) $(TFJS) ## the same on a real GPU, beside TF.js; part of bench-gpu
	@$(NEED) vulkan
	@node bench/training/gpu.mjs $(ARGS)

bench-gpu: $(if $(ARGS),,bench-gpu-training)
