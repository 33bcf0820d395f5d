# The tests of WebGPU. They run on SwiftShader, or with DUNLIN_GPU=real on the machine's own GPU.
.PHONY: vulkan other-compilers gpu-rig test-gpu

# Dawn needs it in Node.
vulkan: browser # whose SwiftShader is the driver
	@$(NEED) vulkan

other-compilers:
	@$(NEED) lavapipe naga

# The native tests of random graphs, and the player that takes their kernels to a device.
gpu-rig: build/relay-player.mjs
	@$(NEED) native cmocka
	@$(call configure,sanitize,-DDUNLIN_SIMD=$(SIMD) -DDUNLIN_SANITIZE=ON -DDUNLIN_TESTS=ON)
	@$(call compile,sanitize,test_random_graphs test_heavy_kernels test_scalar_ops)

build/relay-player.mjs: node_modules/.package-lock.json tests/gpu/relay-player.mjs $(wildcard js/*.ts js/*/*.ts)
	@$(BIN)/esbuild tests/gpu/relay-player.mjs --bundle --format=esm --define:DUNLIN_VERSION='""' \
		--log-level=warning --outfile=$@

test: test-gpu
test-slow: gpu-rig other-compilers
test-node test-gpu test-slow test-models: vulkan

test-gpu: build browser cases gpu-rig ## a sample of the cases and random graphs, and the API, on WebGPU
	$(NODE_TEST) tests/gpu/*.test.mjs
